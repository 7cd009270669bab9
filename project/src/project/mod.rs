//! An open project: its folder, configuration, keys, database and file store.

mod config_files;
mod init;
mod listing;
mod opening;
mod private_paths;
mod terms;
mod tools;
mod triggers;

use crate::error::{Outage, Result, bail, ensure};
use crate::files::suspects::DamageTracker;
use crate::files::{DiskReserve, FileStore, StoreLocation};
use crate::folder::Keys;
use muster_config::{CONFIG_FILE, Config, Diagnostic};
use muster_db::{Database, Location};
use muster_model::{App, ProjectConfig};
use muster_protocol::AppId;
use opening::Announce;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;
pub use terms::TermsOfUse;
pub use triggers::Trigger;

/// The file that is in the project folder until an import has finished.
pub const UNFINISHED_IMPORT: &str = "import-unfinished";
const OPEN_RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub struct Project {
    pub database: Database,
    pub folder: PathBuf,
    pub files: FileStore,
    pub keys: Keys,
    pub damage: DamageTracker,
    project_config: Arc<RwLock<Arc<ProjectConfig>>>,
    is_imported: bool,
    /// The problems found in the project's files when it was opened. Errors here do not stop commands that need no
    /// job limits or plan classes.
    pub diagnostics: Vec<Diagnostic>,
}

impl Project {
    /// Opens a project. A database in an older format is upgraded first, and `announce` is told where its copy is.
    pub async fn open(folder: &Path, announce: Announce) -> Result<Arc<Project>> {
        ensure!(
            !folder.join(UNFINISHED_IMPORT).exists(),
            Internal,
            "the import into {} is not finished; run the same `muster import` again. To use the project as it is, \
             remove the file {UNFINISHED_IMPORT} there",
            folder.display()
        );
        Project::open_unfinished(folder, announce).await
    }

    /// Like [`Project::open`], but also while an import is unfinished.
    pub async fn open_unfinished(folder: &Path, announce: Announce) -> Result<Arc<Project>> {
        let config_path = folder.join(CONFIG_FILE);
        ensure!(
            config_path.exists(),
            Internal,
            "{} is not a muster project, because it has no {CONFIG_FILE}; name one with -C DIR, or make one with `muster init DIR`",
            std::path::absolute(folder).as_deref().unwrap_or(folder).display()
        );
        let (project_config, diagnostics) = config_files::load(folder)?;
        let config = &project_config.config;
        let keys = Keys::load(folder)?;
        let location = Location::parse(config.database_url.as_deref(), folder)?;
        let database = opening::open_database(folder, &location, &keys, announce).await?;
        let mut files = FileStore::open(StoreLocation::parse(config.storage_url.as_deref(), folder)?)?;
        files.check_owner(&keys.fingerprint()).await?;
        let is_imported = listing::is_imported(&database).await?;
        let project_config = Arc::new(RwLock::new(Arc::new(listing::with_policy(project_config, is_imported))));
        files.reserve = DiskReserve::new(&files.location, &location, project_config.clone());
        Ok(Arc::new(Project {
            is_imported,
            database,
            folder: folder.into(),
            files,
            keys,
            damage: DamageTracker::default(),
            project_config,
            diagnostics,
        }))
    }

    /// Opens a project, waiting for the database and the file store, since a server may be started before them.
    pub async fn open_when_available(folder: &Path) -> Result<Arc<Project>> {
        loop {
            match Project::open(folder, |notice| tracing::warn!(%notice, "opening the project")).await {
                Err(error) if matches!(error.outage(), Some(Outage::Database | Outage::Store)) => {
                    tracing::warn!(error = %format_args!("{error:#}"), "waiting to start")
                }
                outcome => return outcome,
            }
            tokio::time::sleep(OPEN_RETRY_INTERVAL).await;
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.project_config().config.clone()
    }

    pub fn project_config(&self) -> Arc<ProjectConfig> {
        self.project_config.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn stats_folder(&self) -> PathBuf {
        self.folder.join(crate::folder::STATS_FOLDER)
    }

    /// Returns the paths whose disks are full: the project folder if it has almost no room, and the database and file
    /// store if they are down to the reserve. Workers cannot report this, since their failures may be stored on that
    /// disk.
    pub fn full_disks(&self) -> Vec<PathBuf> {
        self.files.reserve.full_paths(&self.folder).flat_map(std::path::absolute).collect()
    }

    pub async fn app(&self, name: &str) -> Result<App> {
        app_named(&self.database.snapshot().await?.apps().await?, name).cloned()
    }
}

pub(crate) fn app_named<'a>(apps: &'a BTreeMap<AppId, App>, name: &str) -> Result<&'a App> {
    match apps.values().find(|app| app.name == name) {
        Some(app) => Ok(app),
        None if apps.is_empty() => bail!(NotFound, "there is no app {name:?}; add it with `muster app add`"),
        None => {
            let names = Vec::from_iter(apps.values().map(|app| app.name.as_str())).join(", ");
            bail!(NotFound, "there is no app {name:?}; choose from {names}, or add it with `muster app add`")
        }
    }
}

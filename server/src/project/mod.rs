//! A project's folder, opened.

mod init;
mod keys;
mod reload;

use crate::files::FileStore;
use anyhow::{Context, Result, bail, ensure};
pub(crate) use keys::Keys;
use muster_config::{CONFIG_FILE, Config, Diagnostics};
use muster_db::{Database, Location};
use muster_scheduler::App;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

pub struct Project {
    pub database: Database,
    pub(crate) folder: PathBuf,
    pub(crate) files: FileStore,
    pub(crate) keys: Keys,
    config: RwLock<Arc<Config>>,
    /// What was odd in `config.xml` when the project was opened.
    pub warnings: Diagnostics,
}

impl Project {
    pub async fn open(folder: &Path) -> Result<Arc<Project>> {
        let config_path = folder.join(CONFIG_FILE);
        ensure!(
            config_path.exists(),
            "{} is not a muster project, having no {CONFIG_FILE}; name one with -C DIR, or make one with `muster init DIR`",
            std::path::absolute(folder).as_deref().unwrap_or(folder).display()
        );
        let (config, warnings) = muster_config::load(&config_path)?;
        let keys = Keys::load(folder)?;
        let location = Location::parse(config.database_url.as_deref(), folder)?;
        let database = Database::open(&location).await.with_context(|| format!("cannot open {location}"))?;
        ensure!(
            database.read().await?.key_fingerprint().await? == keys.fingerprint(),
            "the keys in {} are not those of the project in {location}; copy that project's keys folder here",
            Keys::folder(folder).display()
        );
        let files = FileStore::open(config.storage_url.as_deref(), folder)?;
        files.check_owner(&keys.fingerprint()).await?;
        let config = RwLock::new(Arc::new(config));
        Ok(Arc::new(Project { database, folder: folder.into(), files, keys, config, warnings }))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn app(&self, name: &str) -> Result<App> {
        let apps = self.database.snapshot().await?.apps().await?;
        let names: Vec<_> = apps.values().map(|app| app.name.as_str()).collect();
        match apps.values().find(|app| app.name == name) {
            Some(app) => Ok(app.clone()),
            None if names.is_empty() => bail!("there is no app {name:?}; add it with `muster app add`"),
            None => {
                bail!("there is no app {name:?}; choose from {}, or add it with `muster app add`", names.join(", "))
            }
        }
    }
}

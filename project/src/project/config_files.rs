//! Reads the configuration, job limit and plan class files, and reloads them while the server runs.

use crate::Project;
use crate::error::{Result, ensure};
use futures::FutureExt;
use muster_config::{
    CLASSES_FILE, CONFIG_FILE, Config, DUMP_FILE, Diagnostic, Diagnostics, DumpSpec, JobLimits, LIMITS_FILE, Severity,
};
use muster_model::ProjectConfig;
use muster_plan_classes::PlanClasses;
use muster_scheduler::{Catalog, RoundContext};
use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use tracing::{error, info, warn};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

type FileContent = Result<Vec<u8>, std::io::ErrorKind>;

/// Fails only for a broken `config.xml`, without which the project cannot be found.
pub(super) fn load(folder: &Path) -> Result<(ProjectConfig, Vec<Diagnostic>)> {
    let (config, found) = muster_config::load(&folder.join(CONFIG_FILE), Config::read)?;
    let mut diagnostics: Vec<_> = found.iter().cloned().collect();
    let mut loaded = ProjectConfig { config: config.into(), limits: JobLimits::default(), classes: Arc::default() };
    for file in [LIMITS_FILE, CLASSES_FILE] {
        diagnostics.extend(read_into(&mut loaded, folder, file).unwrap_or_else(|errors| errors).iter().cloned());
    }
    let dump_spec = folder.join(DUMP_FILE);
    if dump_spec.exists() {
        // Only the export needs this file, so its errors stop nothing else.
        let found =
            muster_config::load(&dump_spec, DumpSpec::read).map_or_else(|errors| errors, |(_, warnings)| warnings);
        diagnostics.extend(found.iter().cloned());
    }
    Ok((loaded, diagnostics))
}

/// Reads one file into `project_config`, and returns its warnings. A file with errors changes nothing.
fn read_into(project_config: &mut ProjectConfig, folder: &Path, file: &str) -> Result<Diagnostics, Diagnostics> {
    let path = &folder.join(file);
    match file {
        LIMITS_FILE => {
            let (limits, warnings) = load_optional(path, JobLimits::read)?;
            project_config.limits = limits;
            Ok(warnings)
        }
        CLASSES_FILE => {
            let (classes, warnings) = load_optional(path, PlanClasses::read)?;
            project_config.classes = classes.into();
            Ok(warnings)
        }
        _ => {
            let (read, warnings) = muster_config::load(path, Config::read)?;
            let Config { master_url, database_url, storage_url, .. } = Config::clone(&project_config.config);
            project_config.config = Config { master_url, database_url, storage_url, ..read.clone() }.into();
            if *project_config.config != read {
                warn!("a change of <master_url>, <database_url> or <storage_url> takes effect only after a restart");
            }
            Ok(warnings)
        }
    }
}

/// Loads a file, or returns the defaults if it does not exist.
fn load_optional<T: Default>(
    path: &Path,
    read: fn(&str, &mut Diagnostics) -> Option<T>,
) -> Result<(T, Diagnostics), Diagnostics> {
    match path.symlink_metadata() {
        Ok(_) => muster_config::load(path, read),
        Err(_) => Ok((T::default(), Diagnostics::new(String::new()))),
    }
}

impl Project {
    /// Fails if the job limits or plan classes had errors when the project was opened. Call it before relying on them.
    pub fn check_config_files(&self) -> Result<()> {
        let is_fatal = |found: &&Diagnostic| found.severity == Severity::Error && !found.file.ends_with(DUMP_FILE);
        let errors: Vec<_> = self.diagnostics.iter().filter(is_fatal).map(ToString::to_string).collect();
        ensure!(errors.is_empty(), Internal, "{}", errors.join("\n"));
        Ok(())
    }

    pub(crate) fn round_context<'a>(&'a self, config: &'a ProjectConfig, catalog: &'a Catalog) -> RoundContext<'a> {
        RoundContext { project_config: config, catalog, code_sign_key: &self.keys.code_sign_text, now: crate::now() }
    }

    /// Reads a file in the project folder that admins may edit while the server runs.
    pub(super) async fn read_file(&self, name: &str) -> std::io::Result<Vec<u8>> {
        let path = self.folder.join(name);
        tokio::task::spawn_blocking(|| muster_config::read_small(path)).await?
    }

    /// Applies any edits made since the project was opened. The returned future applies later edits, and never ends.
    pub async fn watch_config_files(self: Arc<Project>) -> impl Future<Output = ()> {
        let mut watchers = Vec::new();
        for file in [CONFIG_FILE, LIMITS_FILE, CLASSES_FILE] {
            watchers.push(self.clone().watch_file(file, self.read_content(file).await));
            self.reload(file);
        }
        futures::future::join_all(watchers).map(drop)
    }

    async fn read_content(&self, file: &str) -> FileContent {
        self.read_file(file).await.map_err(|error| error.kind())
    }

    async fn watch_file(self: Arc<Project>, file: &str, mut applied: FileContent) {
        let mut seen = applied.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let text = self.read_content(file).await;
            // Require the same content in two polls in a row, to avoid an editor's half-written file.
            if text == seen && text != applied {
                applied.clone_from(&text);
                if let Some(found) = self.reload(file) {
                    let mismatches = self.setup_warnings().await.unwrap_or_default();
                    for warning in found.iter().map(ToString::to_string).chain(mismatches) {
                        warn!(%warning, "check the project's setup");
                    }
                    info!(%file, "reread the configuration");
                }
            }
            seen = text;
        }
    }

    /// Reloads one file and returns its warnings. If it has errors, keeps the old configuration and returns `None`.
    fn reload(&self, file: &str) -> Option<Diagnostics> {
        let mut project_config = ProjectConfig::clone(&self.project_config());
        let warnings = read_into(&mut project_config, &self.folder, file)
            .inspect_err(|errors| error!(%file, error = %errors, "keeping the last good configuration"))
            .ok()?;
        *self.project_config.write().unwrap_or_else(PoisonError::into_inner) =
            super::listing::with_policy(project_config, self.is_imported).into();
        Some(warnings)
    }
}

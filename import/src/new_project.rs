//! Prepares the folder that the project is imported into. Each step can be repeated after an interruption.

use super::{ImportDestination, ImportReport};
use crate::source_project::SourceProject;
use anyhow::{Context, Result, anyhow, ensure};
use muster_config::{CLASSES_FILE, CONFIG_FILE, DUMP_FILE, LIMITS_FILE, TERMS_FILE, with_options};
use muster_db::{Database, Location};
use muster_project::files::{FileStore, OWNER_FILE, StoreLocation};
use muster_project::folder::{Keys, write_new};
use muster_project::{Project, UNFINISHED_IMPORT};
use muster_protocol::md5_hex;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

const REPORT_FILE: &str = "import-report.txt";
/// The files and folders that are copied unchanged.
pub(super) const COPIED_PATHS: [&str; 9] =
    [CLASSES_FILE, LIMITS_FILE, DUMP_FILE, TERMS_FILE, "project.xml", "templates", "bin", "apps", "py"];

/// The destination project while the import runs.
pub(super) struct NewProject {
    pub(super) project: Arc<Project>,
    /// The marker file of an unfinished import, which stays locked while the import runs.
    _marker: File,
    _temporary: Option<TempDir>,
}

impl NewProject {
    pub(super) async fn prepare(
        destination: Option<&ImportDestination>,
        source: &SourceProject,
        options: &[(&str, String)],
        notes: &mut Vec<String>,
    ) -> Result<NewProject> {
        let temporary = destination.is_none().then(|| TempDir::with_prefix("muster-dry-run-")).transpose()?;
        let folder =
            destination.map(|destination| destination.folder.as_path()).or(temporary.as_ref().map(TempDir::path));
        let folder = std::path::absolute(folder.context("there is no folder to import into")?)?;
        let database = destination.and_then(|destination| destination.database_url.as_deref());
        let storage = destination.and_then(|destination| destination.storage_url.as_deref());
        let location = Location::parse(database, &folder)?;
        let store = StoreLocation::parse(storage, &folder)?;
        for written in [folder.as_path()].into_iter().chain(store.folder()) {
            ensure_outside_source(written, source)?;
        }
        let mut marker = lock_marker(&folder)?;
        let choices = md5_hex(format!("{location} {store}"));
        let mut earlier = String::new();
        marker.read_to_string(&mut earlier)?;
        ensure!(
            earlier.is_empty() || earlier == choices,
            "the import into {} was begun with another --database or --storage; give the same values again",
            folder.display()
        );

        let keys = Keys::import(&folder, &source.keys)?;
        if keys.code_signer()?.is_none() {
            notes.push("the private code-signing key is kept elsewhere, so new versions need `muster sign`".into());
        }
        let config =
            with_options(&source.config_for_new_folder(notes), (database, storage), is_dropped_option, options)
                .with_context(|| {
                    format!("cannot rewrite its {CONFIG_FILE}; write each option as <name>value</name>")
                })?;
        let _ = fs::remove_file(folder.join(CONFIG_FILE));
        write_new(&folder.join(CONFIG_FILE), &config, 0o600)?;
        copy_project_files(&source.folder, &folder, notes)?;
        rustix::fs::syncfs(&marker)?;

        create_store_and_database(&location, store, &keys).await?;
        if earlier.is_empty() {
            marker.write_all(choices.as_bytes())?;
        }
        let project =
            Project::open_unfinished(&folder, |notice| tracing::warn!(%notice, "opening the project")).await?;
        let advice = || format!("correct the file of that name in {}, then run this again", source.folder.display());
        project.check_config_files().map_err(|errors| anyhow!("{errors}\n{}", advice()))?;
        Ok(NewProject { project, _marker: marker, _temporary: temporary })
    }

    /// Writes the report. If the report shows no fault or mismatch, removes the marker so that the project can be
    /// opened.
    pub(super) fn finish(&self, report: &ImportReport) -> Result<()> {
        let folder = &self.project.folder;
        fs::write(folder.join(REPORT_FILE), format!("{report}\n")).context("cannot write the report")?;
        if report.is_complete() {
            fs::remove_file(folder.join(UNFINISHED_IMPORT))?;
        }
        Ok(File::open(folder)?.sync_all()?)
    }
}

/// Whether an option points to BOINC's database or folders, or controls its processes.
fn is_dropped_option(name: &str) -> bool {
    let folders = ["download", "upload", "key", "app", "log", "project", "bin", "cgi_bin"];
    ["db_name", "db_user", "db_host"].contains(&name.trim_start_matches("replica_"))
        || name.strip_suffix("_dir").is_some_and(|folder| folders.contains(&folder))
        || name.starts_with("fuh_")
        || name == "httpd_user"
}

fn ensure_outside_source(written: &Path, source: &SourceProject) -> Result<()> {
    let existing = written.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
    for read in [&source.folder, &source.downloads, &source.uploads] {
        let problem = format!("{} is inside {}", written.display(), read.display());
        ensure!(!existing.starts_with(read), "{problem}, which the import must not change; choose a folder outside it");
    }
    Ok(())
}

fn lock_marker(folder: &Path) -> Result<File> {
    let path = folder.join(UNFINISHED_IMPORT);
    let shown = folder.display();
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {shown}"))?;
    if !path.exists() {
        ensure!(
            !folder.join(REPORT_FILE).exists(),
            "the import into {shown} is finished; its report is {REPORT_FILE} there"
        );
        let is_empty = folder.read_dir()?.flatten().all(|entry| entry.file_name() == "lost+found");
        ensure!(is_empty, "{shown} is not empty; nothing was changed. Choose a new folder");
    }
    let marker = File::options().read(true).append(true).create(true).open(&path);
    let marker = marker.with_context(|| format!("cannot write {}", path.display()))?;
    marker.try_lock().map_err(|_| anyhow!("another import into {shown} is running; wait for it, or stop it"))?;
    Ok(marker)
}

/// Copies the entries in `COPIED_PATHS`. Links are followed, because their targets may disappear with the old server.
fn copy_project_files(from: &Path, to: &Path, notes: &mut Vec<String>) -> Result<()> {
    for top in COPIED_PATHS.into_iter().map(|name| from.join(name)).filter(|path| path.symlink_metadata().is_ok()) {
        for entry in walkdir::WalkDir::new(top).follow_links(true) {
            let Ok(entry) = entry.inspect_err(|error| notes.push(format!("a file was not copied: {error}"))) else {
                continue;
            };
            let copy: PathBuf = to.join(entry.path().strip_prefix(from)?);
            let copied = if entry.file_type().is_dir() {
                fs::create_dir_all(&copy)
            } else if entry.file_type().is_file() {
                // A copy from an earlier run may be read-only.
                let _ = fs::remove_file(&copy);
                fs::copy(entry.path(), &copy).map(drop)
            } else {
                Ok(())
            };
            copied.with_context(|| format!("cannot copy {} to {}", entry.path().display(), copy.display()))?;
        }
    }
    for boinc_tool in Project::install_tools(to)? {
        fs::rename(&boinc_tool, boinc_tool.with_added_extension("boinc"))?;
    }
    Project::install_tools(to).map(drop)
}

async fn create_store_and_database(location: &Location, store: StoreLocation, keys: &Keys) -> Result<()> {
    if let Some(folder) = store.folder() {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    let files = FileStore::open(store)?;
    let fingerprint = keys.fingerprint();
    if files.size(OWNER_FILE).await?.is_none() || files.check_owner(&fingerprint).await.is_err() {
        files.claim(&fingerprint).await?;
    }
    let database = Database::create(location).await.with_context(|| format!("cannot set up {location}"))?;
    let mut session = database.write().await?;
    session.create_project(&fingerprint, muster_project::now()).await?;
    let is_ours = session.key_fingerprint().await? == fingerprint;
    session.commit().await?;
    database.close().await;
    ensure!(is_ours, "{location} holds a project already; give an empty database");
    Ok(())
}

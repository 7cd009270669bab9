//! Restores a project from a backup, completely or not at all. The last step is the database's single commit.

use super::archive::{CHUNK_BYTES, DIGEST_ENTRY, verify};
use super::folder::{config_with_urls, data_paths};
use super::store::StoreWriter;
use super::target::RestoreTarget;
use super::{
    BackupMonitor, BackupSummary, MANIFEST_ENTRY, Manifest, PROJECT_FOLDER, STORE_FOLDER, TABLES_FOLDER, tables,
};
use crate::files::{DOWNLOAD_FOLDER, FileStore, OWNER_FILE, StoreLocation, UPLOAD_FOLDER};
use crate::folder::{Keys, write_new};
use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use muster_config::CONFIG_FILE;
use muster_db::{Location, RestoreTransaction};
use muster_protocol::Time;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};
use tar::Entry;

pub struct RestoreOptions {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
    /// How many batch, host, team and user ids to skip, since the project may have issued them after the backup.
    pub ids_to_skip: u64,
}

/// Restores the backup at `path`. If `options` is `None`, only checks that it is intact and of a known format.
pub async fn restore(
    path: &Path,
    options: Option<&RestoreOptions>,
    monitor: &BackupMonitor<'_>,
) -> Result<BackupSummary> {
    let restored = async {
        if let Some(options) = options {
            RestoreTarget::check_empty(&options.folder)?;
        }
        let file = File::open(path)?;
        let manifest = verify(&file, monitor)?;
        let bytes = file.metadata()?.len();
        let mut summary =
            BackupSummary { taken_at: Time::from_unix_seconds(manifest.taken_at), bytes, ..BackupSummary::default() };
        if manifest.database_only {
            let warning = "this is the copy that an upgrade saved: it holds the database, but no programs, inputs or \
                           large outputs. Use the restored database in the project's own folder";
            summary.warnings.push(warning.into());
        }
        if let Some(options) = options {
            create_project(&file, &manifest, options, &mut summary, monitor).await?;
        }
        anyhow::Ok(summary)
    };
    restored.await.with_context(|| format!("nothing was restored from {}", path.display()))
}

async fn create_project(
    file: &File,
    manifest: &Manifest,
    options: &RestoreOptions,
    summary: &mut BackupSummary,
    monitor: &BackupMonitor<'_>,
) -> Result<()> {
    let location = Location::parse(options.database_url.as_deref(), &options.folder)?;
    let store_location = StoreLocation::parse(options.storage_url.as_deref(), &options.folder)?;
    let mut target = RestoreTarget::create(&options.folder, &location, store_location.folder())?;
    let begun = RestoreTransaction::begin(&location, &manifest.migrations).await;
    let begun = begun.with_context(|| format!("cannot set up {location}"))?;
    let (database, restoring) =
        begun.with_context(|| format!("{location} holds a project already; give an empty database"))?;
    let reserved_paths = data_paths(&options.folder, &location, &store_location)?;
    let mut store = StoreWriter::new(claim_store(store_location, manifest, &mut target).await?);

    let mut unpacker = Unpacker { target: &mut target, restoring, store: &mut store, reserved_paths, summary, monitor };
    let outcome = async move {
        unpacker.unpack_all(file).await?;
        unpacker.finish(options).await
    };
    let outcome = outcome.await;
    database.close().await;
    match outcome {
        Ok(()) => target.keep(),
        // A cleanup error is ignored, so that the original error is reported.
        Err(_) => {
            let _ = store.wait_for_writes().await;
            let _ = clear_store(&store.files).await;
        }
    }
    outcome
}

async fn claim_store(
    store_location: StoreLocation,
    manifest: &Manifest,
    target: &mut RestoreTarget,
) -> Result<FileStore> {
    let files = FileStore::open(store_location)?;
    files.claim(&manifest.key_fingerprint).await?;
    for name in [DOWNLOAD_FOLDER, UPLOAD_FOLDER] {
        let first = files.list(name, Time::NEVER).try_next().await;
        if !matches!(first, Ok(None)) {
            files.delete(OWNER_FILE).await?;
            let path = first?.unwrap_or_default();
            bail!("the file store {} holds {path} already; choose an empty one", files.location);
        }
    }
    if let Some(folder) = files.location.folder() {
        for path in [DOWNLOAD_FOLDER, UPLOAD_FOLDER].map(|name| folder.join(name)) {
            if !path.exists() {
                target.remove_on_failure(path);
            }
        }
    }
    Ok(files)
}

async fn clear_store(files: &FileStore) -> Result<()> {
    for name in [DOWNLOAD_FOLDER, UPLOAD_FOLDER] {
        files.list(name, Time::NEVER).try_for_each_concurrent(16, async |path| files.delete(&path).await).await?;
    }
    Ok(files.delete(OWNER_FILE).await?)
}

struct Unpacker<'a> {
    target: &'a mut RestoreTarget,
    restoring: RestoreTransaction,
    store: &'a mut StoreWriter,
    /// The paths in the project folder that the new database and file store occupy.
    reserved_paths: Vec<PathBuf>,
    summary: &'a mut BackupSummary,
    monitor: &'a BackupMonitor<'a>,
}

impl Unpacker<'_> {
    async fn unpack_all(&mut self, file: &File) -> Result<()> {
        for entry in tar::Archive::new(BufReader::with_capacity(CHUNK_BYTES, file)).entries()? {
            let mut entry = entry?;
            self.monitor.report_progress("bytes restored", entry.raw_file_position(), self.summary.bytes)?;
            let name = entry.path()?.into_owned();
            self.unpack(&name, &mut entry).await.with_context(|| format!("at its entry {name:?}"))?;
        }
        self.store.wait_for_writes().await
    }

    async fn unpack(&mut self, name: &Path, entry: &mut Entry<'_, impl Read>) -> Result<()> {
        let is_inside = name.components().all(|component| matches!(component, Component::Normal(_)));
        ensure!(is_inside, "its path is outside the project");
        let below = |folder| name.strip_prefix(folder).ok().filter(|rest| !rest.as_os_str().is_empty());
        let is_stored = |path: &&Path| path.starts_with(DOWNLOAD_FOLDER) || path.starts_with(UPLOAD_FOLDER);
        if let Some(table) = below(TABLES_FOLDER).and_then(|piece| piece.parent()?.to_str()) {
            self.summary.rows += tables::load(&mut self.restoring, table, entry).await?;
        } else if let Some(path) = below(STORE_FOLDER).filter(is_stored).and_then(Path::to_str) {
            self.store.put(path.into(), entry.size(), entry, self.monitor).await?;
            self.summary.stored_files += 1;
        } else if let Some(relative) = below(PROJECT_FOLDER) {
            match self.reserved_paths.iter().filter(|reserved| relative.starts_with(reserved)).min() {
                None => self.summary.project_files += u64::from(self.target.unpack(relative, entry, self.monitor)?),
                Some(reserved) if reserved == relative => {
                    let path = relative.display();
                    let warning = format!("{path} is left out, since the new database or file store has that name");
                    self.summary.warnings.push(warning);
                }
                Some(_) => {}
            }
        } else {
            ensure!(name == MANIFEST_ENTRY || name == DIGEST_ENTRY, "this entry does not belong in a backup");
        }
        Ok(())
    }

    async fn finish(mut self, options: &RestoreOptions) -> Result<()> {
        let folder = &self.target.folder;
        let fingerprint = self.restoring.migrate().await?;
        ensure!(Keys::load(folder)?.fingerprint() == fingerprint, "the keys in the backup do not match its database");
        let path = folder.join(CONFIG_FILE);
        let config = config_with_urls(&path, options.database_url.as_deref(), options.storage_url.as_deref())?;
        fs::remove_file(&path)?;
        write_new(&path, &config, 0o600)?;
        self.summary.warnings.extend(self.target.finish()?);
        Ok(self.restoring.commit(options.ids_to_skip).await?)
    }
}

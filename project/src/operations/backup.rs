//! Takes a backup: first the hold on deletions, then the snapshot, then the files that the snapshot references.

use crate::Project;
use crate::backup::archive::{BackupWriter, is_backup};
use crate::backup::folder::{FolderCopier, data_paths};
use crate::backup::hold::DeletionHold;
use crate::backup::store::StoredFileList;
use crate::backup::{BackupMonitor, BackupSummary, Manifest, tables};
use anyhow::{Context, Result, ensure};
use muster_db::{Location, MIGRATIONS};
use muster_protocol::Time;
use std::fs::File;
use std::path::Path;
use tempfile::NamedTempFile;

/// Writes a backup to `path`. An earlier backup there is replaced only once the new one is complete.
pub async fn back_up(project: &Project, path: &Path, monitor: &BackupMonitor<'_>) -> Result<BackupSummary> {
    let failed = || format!("no backup was written to {}", path.display());
    // If `path` is a symlink, its target is replaced.
    let path = &path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let written = async {
        let is_free = path.metadata().ok().is_none_or(|metadata| {
            metadata.is_file() && (metadata.len() == 0 || File::open(path).is_ok_and(|file| is_backup(&file)))
        });
        ensure!(is_free, "the path exists and is not a backup; name a new file");
        let (parent, name) = path.parent().zip(path.file_name()).context("the path has no file name; name a file")?;
        let parent = &parent.canonicalize().with_context(|| format!("cannot use the folder {}", parent.display()))?;
        let draft = tempfile::Builder::new().prefix(&format!(".{}.", name.display())).tempfile_in(parent)?;

        let hold = DeletionHold::take(&project.database).await?;
        let summary = write(project, &draft, parent, monitor).await;
        let was_held = hold.release().await;
        let summary = summary?;
        ensure!(
            was_held || summary.missing_files == 0,
            "the backup could not write to the database to stop file deletion, and files that it needs are gone; run `muster \
             check`, then try again"
        );
        draft.as_file().sync_all()?;
        draft.persist(path).map_err(|failure| failure.error)?;
        File::open(parent)?.sync_all()?;
        Ok(summary)
    };
    written.await.with_context(failed)
}

async fn write(
    project: &Project,
    draft: &NamedTempFile,
    scratch: &Path,
    monitor: &BackupMonitor<'_>,
) -> Result<BackupSummary> {
    let mut snapshot = project.database.snapshot().await?;
    let manifest = Manifest::from_snapshot(&mut snapshot, MIGRATIONS.len()).await?;
    let mut archive = BackupWriter::new(draft.as_file(), &manifest)?;
    let rows = tables::write(&mut snapshot, MIGRATIONS.len(), &mut archive, monitor).await?;
    let list = StoredFileList::from_snapshot(&mut snapshot, scratch).await?;
    drop(snapshot);

    let mut summary =
        BackupSummary { taken_at: Time::from_unix_seconds(manifest.taken_at), rows, ..BackupSummary::default() };
    list.write(&project.files, &mut archive, &mut summary, monitor).await?;
    let folder = &project.folder.canonicalize()?;
    let database = Location::parse(project.config().database_url.as_deref(), folder)?;
    let mut excluded = data_paths(folder, &database, &project.files.location)?;
    excluded.extend(draft.path().strip_prefix(folder).map(Into::into));
    FolderCopier { folder, excluded, archive: &mut archive, summary: &mut summary, monitor }.write()?;
    Ok(BackupSummary { bytes: archive.finish()?, ..summary })
}

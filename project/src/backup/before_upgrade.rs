//! The copy of the database that an upgrade saves first. It is a backup in the old format, so the older release can
//! restore it. It leaves out the file store, which may be huge and which no migration changes.

use super::archive::BackupWriter;
use super::folder::FolderCopier;
use super::{BackupMonitor, BackupSummary, Manifest, tables};
use crate::error::{Context, ProjectError, Result};
use muster_db::Upgrade;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use tokio_util::sync::CancellationToken;

/// Saves and syncs the copy, replacing that of an earlier attempt. Returns its path.
pub async fn copy_before_upgrade(folder: &Path, upgrade: &mut Upgrade) -> Result<PathBuf> {
    let name = format!("database-format-{}.tar", upgrade.from);
    let path = folder.join(&name);
    // Upgrades run one at a time, so a fixed name is safe, and the next attempt overwrites a killed one's draft.
    let draft = folder.join(format!(".{name}.draft"));
    let saved = async {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        write(folder, upgrade, &file).await?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        Ok::<_, ProjectError>(File::open(folder)?.sync_all()?)
    };
    let saved = saved.await.inspect_err(|_| drop(fs::remove_file(&draft)));
    saved.with_context(|| {
        format!("the database was not upgraded, because its copy {} cannot be saved", path.display())
    })?;
    Ok(path)
}

async fn write(folder: &Path, upgrade: &mut Upgrade, file: &File) -> Result<()> {
    let monitor = &BackupMonitor { progress: &|_, _, _| {}, stop: &CancellationToken::new() };
    let manifest =
        Manifest { database_only: true, ..Manifest::from_snapshot(&mut upgrade.session, upgrade.from).await? };
    let mut archive = BackupWriter::new(file, &manifest)?;
    tables::write(&mut upgrade.session, upgrade.from, &mut archive, monitor).await?;
    let summary = &mut BackupSummary::default();
    FolderCopier { folder, excluded: Vec::new(), archive: &mut archive, summary, monitor }.write_essential()?;
    archive.finish()?;
    Ok(())
}

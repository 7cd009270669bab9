//! Writes an export into a draft folder beside the target, and then swaps the two atomically.

use super::{SPEC_COPY_FILE, SUMMARY_FILE};
use crate::error::{Context, Result, ensure};
use muster_config::DumpSpec;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct ExportDraft {
    target: PathBuf,
    folder: PathBuf,
    /// A lock that serialises exports to one folder, so that the later snapshot is also published later.
    _lock: File,
}

impl ExportDraft {
    pub(super) async fn begin(target: &Path, stop: &CancellationToken) -> Result<ExportDraft> {
        // If `target` is a symlink, the folder that it points to is replaced.
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let (parent, name) = target.parent().zip(target.file_name()).context("give a folder that has a name")?;
        if target.exists() {
            let entries = fs::read_dir(&target)?.collect::<Result<Vec<_>, _>>()?;
            let is_export = target.join(SUMMARY_FILE).exists() && entries.iter().all(|entry| !entry.path().is_dir());
            ensure!(
                entries.is_empty() || is_export,
                Internal,
                "it holds something other than an export, or has a folder inside; move that, or give an empty or new folder"
            );
        }
        fs::create_dir_all(parent)?;
        let beside = |suffix| parent.join(format!(".{}.{suffix}", name.display()));
        let folder = beside("draft");
        let lock = File::options().create(true).append(true).open(beside("lock"))?;
        while let Err(error) = lock.try_lock() {
            if let TryLockError::Error(error) = error {
                return Err(error.into());
            }
            stop.run_until_cancelled(tokio::time::sleep(LOCK_POLL_INTERVAL)).await.context("it was interrupted")?;
        }
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        Ok(ExportDraft { target, folder, _lock: lock })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Publishes the draft. The previous export is copied into `archive` if that is given, and is then removed.
    pub(super) fn publish(self, texts: &[(&str, &str)], spec: &DumpSpec, archive: Option<&Path>) -> Result<()> {
        for (name, text) in texts {
            let mut file = File::create_new(self.folder.join(name))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        }
        if !self.target.exists() {
            return Ok(File::open(&self.folder)?.sync_all().and_then(|()| fs::rename(&self.folder, &self.target))?);
        }
        self.copy_admin_files(spec)?;
        if let Some(archive) = archive {
            self.copy_to(&archive.join(crate::utc(crate::now(), "stats_%Y_%-m_%-d_%-H_%-M_%-S")))?;
        }
        File::open(&self.folder)?.sync_all()?;
        match renameat_with(CWD, &self.folder, CWD, &self.target, RenameFlags::EXCHANGE) {
            // Some network file systems cannot swap, so there the folder is absent for a moment.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                Ok(fs::remove_dir_all(&self.target).and_then(|()| fs::rename(&self.folder, &self.target))?)
            }
            exchanged => Ok(exchanged.map_err(std::io::Error::from)?),
        }
    }

    /// Copies files that the admin put in the export folder, such as an index page, into the draft.
    fn copy_admin_files(&self, spec: &DumpSpec) -> Result<()> {
        let earlier = muster_config::load(&self.target.join(SPEC_COPY_FILE), DumpSpec::read).ok().map(|(spec, _)| spec);
        for entry in fs::read_dir(&self.target)? {
            let name = entry?.file_name();
            if !earlier.iter().chain([spec]).any(|spec| spec.may_write(&name.to_string_lossy())) {
                fs::copy(self.target.join(&name), self.folder.join(&name))?;
            }
        }
        Ok(())
    }

    /// Copies the previous export into the folder `copy`.
    fn copy_to(&self, copy: &Path) -> Result<()> {
        fs::create_dir_all(copy).with_context(|| format!("cannot make {}", copy.display()))?;
        for entry in fs::read_dir(&self.target)? {
            let name = entry?.file_name();
            fs::copy(self.target.join(&name), copy.join(&name))?;
        }
        Ok(())
    }
}

impl Drop for ExportDraft {
    /// Removes the unfinished or the replaced export. If that fails, the next export removes it.
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

//! Creates files and folders that must not exist yet, and removes them again if the operation fails.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub fn write_new(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Newly created paths. Dropping this removes them, so a successful caller must `mem::forget` it.
#[derive(Default)]
pub struct CleanupGuard {
    pub paths: Vec<PathBuf>,
    /// The folders that were created, innermost first.
    folders: Vec<PathBuf>,
}

impl CleanupGuard {
    pub(crate) fn make_folder(&mut self, needed: &Path) -> Result<()> {
        let absent = needed.ancestors().filter(|path| !path.as_os_str().is_empty() && !path.exists());
        self.folders.splice(..0, absent.map(Path::to_path_buf));
        fs::create_dir_all(needed).with_context(|| format!("cannot make the folder {}", needed.display()))
    }
}

impl Drop for CleanupGuard {
    // Errors are ignored: most of the paths were never created, and the original error is the one to report.
    fn drop(&mut self) {
        for path in &self.paths {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

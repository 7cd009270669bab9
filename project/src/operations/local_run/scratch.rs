//! The temporary folders that stand in for a project's own: a file store, and where there is no project, a whole one.

use crate::Project;
use crate::error::{Context, Result};
use crate::files::{FileStore, StoreLocation};
use muster_config::StarterConfig;
use muster_protocol::files::Download;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;
use walkdir::WalkDir;

/// A new project with the default settings, which is removed when this value is dropped.
pub struct ScratchProject {
    pub project: Arc<Project>,
    _folder: TempDir,
}

impl ScratchProject {
    pub async fn create() -> Result<ScratchProject> {
        let folder = temporary_folder("muster-project-")?;
        let starter = StarterConfig {
            master_url: "http://127.0.0.1:8080/".parse().map_err(anyhow::Error::from)?,
            name: "try".into(),
            database_url: None,
            storage_url: None,
            trusted: false,
        };
        Ok(ScratchProject { project: Project::init(folder.path(), &starter).await?, _folder: folder })
    }
}

/// A temporary folder for one task. It holds a file store, beside which the client's folder is made.
pub(super) struct Scratch {
    pub(super) files: FileStore,
    /// The folder's path without links, which is how the system names the programs in it.
    pub(super) path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub(super) async fn create() -> Result<Scratch> {
        let folder = temporary_folder("muster-task-")?;
        let path = folder.path().canonicalize()?;
        fs::create_dir(path.join("store"))?;
        let files = FileStore::open(StoreLocation::Folder(path.join("store")))?;
        files.claim("").await?;
        Ok(Scratch { files, path, _folder: folder })
    }

    /// Returns where the store keeps the file of this route, and makes the folders above it.
    pub(super) fn path_in_store(&self, route: &str) -> Result<PathBuf> {
        let path = self.path.join("store").join(route);
        make_parent(&path)?;
        Ok(path)
    }

    /// Makes a file of the project's store readable in this one, unless it is here already.
    pub(super) async fn borrow(&self, project: &Project, file: &Download) -> Result<()> {
        let path = self.path_in_store(&file.route())?;
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        let is_there = project.files.size(&file.route()).await? == Some(file.size);
        crate::ensure!(
            is_there,
            Conflict,
            "{} is missing from the file store, or damaged; see `muster audit`",
            file.name
        );
        project.files.link_or_copy(file, &path).await
    }
}

/// A program, or the wrapper's copy of an archive, may leave folders that cannot be emptied as they are.
impl Drop for Scratch {
    fn drop(&mut self) {
        make_removable(&self.path);
    }
}

fn make_removable(folder: &Path) {
    for entry in WalkDir::new(folder).min_depth(1).max_depth(1).into_iter().flatten() {
        if entry.file_type().is_dir() {
            let _ = fs::set_permissions(entry.path(), PermissionsExt::from_mode(0o700));
            make_removable(entry.path());
        }
    }
}

pub(super) fn temporary_folder(prefix: &str) -> Result<TempDir> {
    let made = tempfile::Builder::new().prefix(prefix).permissions(PermissionsExt::from_mode(0o700)).tempdir();
    made.with_context(|| format!("cannot make a folder in {}; set TMPDIR to another", std::env::temp_dir().display()))
}

pub(super) fn make_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

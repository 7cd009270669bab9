//! Creates a new project, completely or not at all.

use crate::Project;
use crate::files::{FileStore, OWNER_FILE, StoreLocation};
use crate::folder::{CleanupGuard, Keys, PROGRAM_FOLDER, write_new};
use anyhow::{Context, Result, bail, ensure};
use muster_config::{CLASSES_FILE, CONFIG_FILE, StarterConfig};
use muster_db::{Database, Location};
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

impl Project {
    /// `folder` may exist, as long as it holds nothing that a project would overwrite.
    pub async fn init(folder: &Path, starter: &StarterConfig) -> Result<Arc<Project>> {
        ensure!(!starter.name.contains(char::is_control), "the project's name must be one line of text");
        let config_path = folder.join(CONFIG_FILE);
        let location = Location::parse(starter.database_url.as_deref(), folder)?;
        let store = StoreLocation::parse(starter.storage_url.as_deref(), folder)?;
        let mut new_paths = vec![config_path.clone(), Keys::folder(folder)];
        new_paths.extend(store.folder().map(|store| store.join(OWNER_FILE)));
        if let Location::Sqlite(path) = &location {
            new_paths.extend(Location::sqlite_files(path));
        }
        if let Some(taken) = new_paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            let taken = taken.display();
            bail!("{taken} exists, so there is a project here already; nothing was changed. Choose another folder");
        }

        let mut cleanup = CleanupGuard::default();
        for needed in [folder, &folder.join(PROGRAM_FOLDER)].into_iter().chain(store.folder()) {
            cleanup.make_folder(needed)?;
        }
        // Only one of two concurrent runs can create this folder. The other must not remove the winner's files.
        let keys_folder = Keys::folder(folder);
        let made = DirBuilder::new().mode(0o700).create(&keys_folder);
        made.with_context(|| format!("cannot make the folder {}", keys_folder.display()))?;
        cleanup.paths = new_paths;
        // An existing plan class file is the admin's, and is kept.
        let classes_path = folder.join(CLASSES_FILE);
        if !classes_path.exists() {
            write_new(&classes_path, muster_plan_classes::STARTER_SPEC, 0o644)?;
            cleanup.paths.push(classes_path);
        }
        cleanup.paths.extend(Project::tool_paths(folder).filter(|path| path.symlink_metadata().is_err()));
        Project::install_tools(folder)?;
        let keys = Keys::generate(folder)?;
        // The file is private because the database and mail server URLs may contain passwords.
        write_new(&config_path, &starter.config_xml(), 0o600)?;
        for made in [&keys_folder, folder] {
            File::open(made)?.sync_all()?;
        }
        let files = FileStore::open(store)?;
        files.claim(&keys.fingerprint()).await?;
        if let Err(error) = create_database(&location, &keys).await {
            // A cleanup error is ignored, so that the original error is reported.
            let _ = files.delete(OWNER_FILE).await;
            return Err(error);
        }
        std::mem::forget(cleanup);
        Ok(Project::open(folder, |_| {}).await?)
    }
}

async fn create_database(location: &Location, keys: &Keys) -> Result<()> {
    let advice = match location {
        Location::Sqlite(_) => "",
        Location::Postgres(_) => ", which must be a running server's empty database",
    };
    let database = Database::create(location).await.with_context(|| format!("cannot set up {location}{advice}"))?;
    let mut session = database.write().await?;
    let is_new = session.create_project(&keys.fingerprint(), crate::now()).await?;
    session.commit().await?;
    database.close().await;
    ensure!(is_new, "{location} holds a project already; give an empty database, or copy that project's folder");
    Ok(())
}

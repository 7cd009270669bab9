//! Restores a project from a backup, completely or not at all. The last step is the database's single commit.

use super::archive::{PIECE, SEAL, verify};
use super::folder::{config_with_places, data_paths};
use super::store::Filler;
use super::target::Target;
use super::{Contents, MANIFEST, Manifest, PROJECT, STORE, TABLES, Watch, tables};
use crate::files::{DOWNLOADS, FileStore, OWNER_FILE, Place, UPLOADS};
use crate::project::{Keys, write_new};
use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use muster_config::CONFIG_FILE;
use muster_db::{Location, Restoring};
use muster_protocol::Time;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};
use tar::Entry;

pub struct RestoreOrders {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub storage_url: Option<String>,
    /// How many batch, host, team and user ids to skip, since the project may have issued them after the backup.
    pub ids_to_skip: u64,
}

/// Restores the backup at `path`. If `orders` is `None`, only checks that it is intact and of a known format.
pub async fn restore(path: &Path, orders: Option<&RestoreOrders>, watch: &Watch<'_>) -> Result<Contents> {
    let restored = async {
        orders.map(|orders| Target::check_empty(&orders.folder)).transpose()?;
        let file = File::open(path)?;
        let manifest = verify(&file, watch)?;
        let bytes = file.metadata()?.len();
        let mut contents =
            Contents { taken_at: Time::from_unix_seconds(manifest.taken_at), bytes, ..Contents::default() };
        if manifest.database_only {
            let warning = "this is the copy that an upgrade saved: it holds the database, but no programs, inputs or \
                           large outputs. Use the restored database in the project's own folder";
            contents.warnings.push(warning.into());
        }
        if let Some(orders) = orders {
            make(&file, &manifest, orders, &mut contents, watch).await?;
        }
        anyhow::Ok(contents)
    };
    restored.await.with_context(|| format!("nothing was restored from {}", path.display()))
}

async fn make(
    file: &File,
    manifest: &Manifest,
    orders: &RestoreOrders,
    contents: &mut Contents,
    watch: &Watch<'_>,
) -> Result<()> {
    let location = Location::parse(orders.database_url.as_deref(), &orders.folder)?;
    let place = Place::parse(orders.storage_url.as_deref(), &orders.folder)?;
    let mut target = Target::make(&orders.folder, &location, place.folder())?;
    let begun = Restoring::begin(&location, &manifest.migrations).await;
    let begun = begun.with_context(|| format!("cannot set up {location}"))?;
    let (database, restoring) =
        begun.with_context(|| format!("{location} holds a project already; give an empty database"))?;
    let taken = data_paths(&orders.folder, &location, &place)?;
    let mut store = Filler::new(claim(place, manifest, &mut target).await?);

    let mut unpacker = Unpacker { target: &mut target, restoring, store: &mut store, taken, contents, watch };
    let made = async move {
        unpacker.unpack_all(file).await?;
        unpacker.finish(orders).await
    };
    let made = made.await;
    database.close().await;
    match made {
        Ok(()) => target.keep(),
        // A cleanup error is ignored, so that the original error is reported.
        Err(_) => _ = (store.settle().await, empty(&store.files).await),
    }
    made
}

async fn claim(place: Place, manifest: &Manifest, target: &mut Target) -> Result<FileStore> {
    let files = FileStore::open(place)?;
    files.claim(&manifest.key_fingerprint).await?;
    for name in [DOWNLOADS, UPLOADS] {
        let first = files.list(name, Time::NEVER).try_next().await;
        if !matches!(first, Ok(None)) {
            files.delete(OWNER_FILE).await?;
            bail!("the file store {} holds {} already; choose an empty one", files.place, first?.unwrap_or_default());
        }
    }
    let own = files.place.folder().into_iter().flat_map(|folder| [DOWNLOADS, UPLOADS].map(|name| folder.join(name)));
    own.filter(|path| !path.exists()).for_each(|path| target.own(path));
    Ok(files)
}

async fn empty(files: &FileStore) -> Result<()> {
    for name in [DOWNLOADS, UPLOADS] {
        files.list(name, Time::NEVER).try_for_each_concurrent(16, async |path| files.delete(&path).await).await?;
    }
    files.delete(OWNER_FILE).await
}

struct Unpacker<'a> {
    target: &'a mut Target,
    restoring: Restoring,
    store: &'a mut Filler,
    /// The paths in the project folder that the new database and file store occupy.
    taken: Vec<PathBuf>,
    contents: &'a mut Contents,
    watch: &'a Watch<'a>,
}

impl Unpacker<'_> {
    async fn unpack_all(&mut self, file: &File) -> Result<()> {
        for entry in tar::Archive::new(BufReader::with_capacity(PIECE, file)).entries()? {
            let mut entry = entry?;
            self.watch.reach("bytes restored", entry.raw_file_position(), self.contents.bytes)?;
            let name = entry.path()?.into_owned();
            self.unpack(&name, &mut entry).await.with_context(|| format!("at its entry {name:?}"))?;
        }
        self.store.settle().await
    }

    async fn unpack(&mut self, name: &Path, entry: &mut Entry<'_, impl Read>) -> Result<()> {
        ensure!(name.components().all(|it| matches!(it, Component::Normal(_))), "it would lie outside the project");
        let below = |folder| name.strip_prefix(folder).ok().filter(|rest| !rest.as_os_str().is_empty());
        let is_stored = |path: &&Path| path.starts_with(DOWNLOADS) || path.starts_with(UPLOADS);
        if let Some(table) = below(TABLES).and_then(|piece| piece.parent()?.to_str()) {
            self.contents.rows += tables::load(&mut self.restoring, table, entry).await?;
        } else if let Some(path) = below(STORE).filter(is_stored).and_then(Path::to_str) {
            self.store.put(path.into(), entry.size(), entry, self.watch).await?;
            self.contents.stored_files += 1;
        } else if let Some(own) = below(PROJECT) {
            match self.taken.iter().filter(|taken| own.starts_with(taken)).min() {
                None => self.contents.own_files += u64::from(self.target.unpack(own, entry, self.watch)?),
                Some(taken) if taken == own => {
                    let warning =
                        format!("{} is left out, since the new database or file store has that name", own.display());
                    self.contents.warnings.push(warning);
                }
                Some(_) => {}
            }
        } else {
            ensure!(name == MANIFEST || name == SEAL, "a backup has no such entry");
        }
        Ok(())
    }

    async fn finish(mut self, orders: &RestoreOrders) -> Result<()> {
        let folder = &self.target.folder;
        let fingerprint = self.restoring.migrate().await?;
        ensure!(Keys::load(folder)?.fingerprint() == fingerprint, "its keys are not those of its database");
        let path = folder.join(CONFIG_FILE);
        let config = config_with_places(&path, orders.database_url.as_deref(), orders.storage_url.as_deref())?;
        fs::remove_file(&path)?;
        write_new(&path, &config, 0o600)?;
        self.contents.warnings.extend(self.target.finish()?);
        Ok(self.restoring.commit(orders.ids_to_skip).await?)
    }
}

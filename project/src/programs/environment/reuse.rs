//! Finds an environment that was built from the same recipe: among a project's versions, or in the user's cache.

use super::contents::Contents;
use super::{BuildContext, BuiltEnvironment};
use crate::error::{Context, Result, bail};
use crate::files::FileStore;
use crate::files::archive::PackedArchive;
use crate::files::source::FileSource;
use flate2::read::GzDecoder;
use futures::TryStreamExt;
use muster_model::App;
use muster_protocol::files::{Archive, Download};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, path};
use tempfile::{NamedTempFile, TempPath};

/// The environments of a project's versions.
pub struct StoredEnvironments {
    files: FileStore,
    /// Each archive, with the app and number of its version. The newest version comes first.
    archives: Vec<(String, Download)>,
}

impl StoredEnvironments {
    pub(crate) fn new<'a>(files: FileStore, apps: impl Iterator<Item = &'a App>) -> StoredEnvironments {
        let mut versions: Vec<_> =
            apps.flat_map(|app| app.versions.iter().map(move |version| (app, version))).collect();
        versions.sort_by_key(|(_, version)| std::cmp::Reverse(version.id));
        let mut archives = Vec::new();
        for (app, version) in versions {
            let packed = version.package.files().filter(|signed| signed.file.archive.is_some());
            archives.extend(packed.map(|signed| (format!("{} {}", app.name, version.number), signed.file.clone())));
        }
        StoredEnvironments { files, archives }
    }

    /// Returns a copy of an intact archive with this recipe, and the name of its version.
    pub(super) async fn find(&self, digest: &str) -> Result<Option<(&str, BuiltEnvironment)>> {
        for (version, download) in &self.archives {
            let same = download.archive.as_deref().filter(|archive| archive.recipe.as_deref() == Some(digest));
            if let Some(archive) = same
                && self.files.has_intact_download(&download.sha256).await?
            {
                let mut copy = NamedTempFile::with_prefix("muster-archive-")?;
                let mut pieces = self.files.read(&download.route(), None).await?;
                while let Some(piece) = pieces.try_next().await? {
                    copy.write_all(&piece)?;
                }
                return Ok(Some((version, open(copy.into_temp_path(), archive.clone())?)));
            }
        }
        Ok(None)
    }
}

impl std::fmt::Debug for StoredEnvironments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(&self.archives).finish()
    }
}

/// The user's folder of downloaded packages and built environments, which only one process at a time may change.
pub(super) struct Cache {
    pub(super) folder: PathBuf,
    /// The path of one recipe's archive.
    archive: PathBuf,
    _lock: File,
}

impl Cache {
    pub(super) fn lock(digest: &str, context: &BuildContext) -> Result<Cache> {
        let named = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let Some(base) = named.or_else(|| Some(env::home_dir()?.join(".cache"))) else {
            bail!(Invalid, "building an environment needs a folder for its downloads; set XDG_CACHE_HOME to one");
        };
        let folder = path::absolute(base.join("muster/conda"))?;
        let lock = fs::create_dir_all(folder.join("archives"))
            .and_then(|()| File::create(folder.join("lock")))
            .with_context(|| format!("cannot write in {}; set XDG_CACHE_HOME to another folder", folder.display()))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            context.report("Waiting for another muster to finish building an environment.");
            lock.lock()?;
        }
        Ok(Cache { archive: folder.join(format!("archives/{digest}.tar.gz")), folder, _lock: lock })
    }

    pub(super) fn find(&self) -> Option<BuiltEnvironment> {
        let (size, archive): (u64, _) = serde_json::from_slice(&fs::read(self.description()).ok()?).ok()?;
        (self.archive.metadata().ok()?.len() == size).then_some(())?;
        let mut path = TempPath::try_from_path(&self.archive).ok()?;
        path.disable_cleanup(true);
        open(path, archive).ok()
    }

    pub(super) fn keep(&self, environment: BuiltEnvironment) -> Result<BuiltEnvironment> {
        if let FileSource::Archive(packed) = &environment.source {
            let size = fs::copy(&packed.path, &self.archive)?;
            File::open(&self.archive)?.sync_all()?;
            // The description is written last, so that it shows the archive to be complete.
            fs::write(self.description(), serde_json::to_vec(&(size, &packed.archive))?)?;
        }
        Ok(environment)
    }

    fn description(&self) -> PathBuf {
        self.archive.with_added_extension("json")
    }
}

fn open(path: TempPath, archive: Archive) -> Result<BuiltEnvironment> {
    let contents = read_contents(&path)?;
    Ok(BuiltEnvironment {
        source: FileSource::Archive(Arc::new(PackedArchive { path, archive, origin: None })),
        contents,
    })
}

fn read_contents(path: &Path) -> Result<Contents> {
    for entry in tar::Archive::new(GzDecoder::new(File::open(path)?)).entries()? {
        let entry = entry?;
        if *entry.path_bytes() == *Contents::FILE.as_bytes() {
            return Ok(serde_json::from_reader(std::io::BufReader::new(entry))?);
        }
    }
    bail!(Internal, "the environment's archive has no {}", Contents::FILE)
}

//! Keeps part of the disks of the database and the file store free, so that the project can always commit and delete.

use super::StoreLocation;
use muster_db::Location;
use muster_model::ProjectConfig;
use muster_protocol::units::size_text;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

const MIN_DEFAULT_RESERVE_BYTES: u64 = 256 << 20;
const MAX_DEFAULT_RESERVE_BYTES: u64 = 2 << 30;
/// New work is refused at this multiple of the reserve, which leaves room for the outputs of what is running.
const INPUT_RESERVE_FACTOR: u64 = 2;
const OUTPUT_RESERVE_FACTOR: u64 = 1;
/// The approximate database space that a new job takes.
const BYTES_PER_JOB: u64 = 500;

/// The project folder's disk counts as full below this much free space.
const MIN_FOLDER_FREE_BYTES: u64 = 4 << 20;

const DATABASE: &str = "database";
const STORE: &str = "file store";

/// Checks writes against the free-space reserve. The `Default` value checks no disk.
#[derive(Clone, Default)]
pub struct DiskReserve {
    /// The file store's folder, or `None` for a bucket.
    store: Option<PathBuf>,
    /// The SQLite file, or `None` for PostgreSQL, whose disk muster cannot see.
    database: Option<PathBuf>,
    /// Whether the file store and the database are on one disk, so that one check covers both.
    is_one_disk: bool,
    project_config: Option<Arc<RwLock<Arc<ProjectConfig>>>>,
}

impl DiskReserve {
    pub fn new(store: &StoreLocation, database: &Location, config: Arc<RwLock<Arc<ProjectConfig>>>) -> DiskReserve {
        let database = match database {
            Location::Sqlite(file) => Some(file.clone()),
            Location::Postgres(_) => None,
        };
        let store = store.folder().map(Path::to_owned);
        let device = |path: &Option<PathBuf>| Some(path.as_ref()?.metadata().ok()?.dev());
        let is_one_disk = device(&store).is_some_and(|disk| Some(disk) == device(&database));
        DiskReserve { store, database, is_one_disk, project_config: Some(config) }
    }

    /// Checks that there is room for a program or an input.
    pub fn check_input(&self, bytes: u64) -> Result<(), DiskFull> {
        self.check(STORE, self.store.as_deref(), bytes, INPUT_RESERVE_FACTOR)?;
        self.check_jobs(0, 0)
    }

    /// Checks that there is room for an input that is kept in `folder` until its request is complete.
    pub fn check_spooled_input(&self, folder: &Path, bytes: u64) -> Result<(), DiskFull> {
        self.check("folder", Some(folder), bytes, INPUT_RESERVE_FACTOR)?;
        self.check_input(bytes)
    }

    /// Checks that the database has room for new jobs. `text_bytes` is the total size of their arguments and cells.
    pub(crate) fn check_jobs(&self, jobs: u64, text_bytes: u64) -> Result<(), DiskFull> {
        let bytes = jobs.saturating_mul(BYTES_PER_JOB).saturating_add(text_bytes);
        self.check(DATABASE, self.database.as_deref(), bytes, INPUT_RESERVE_FACTOR)
    }

    pub fn check_output(&self, bytes: u64) -> Result<(), DiskFull> {
        self.check(STORE, self.store.as_deref(), bytes, OUTPUT_RESERVE_FACTOR)?;
        if self.is_one_disk { Ok(()) } else { self.check_inline_output(0) }
    }

    /// Checks that there is room for an output that is kept in the database.
    pub fn check_inline_output(&self, bytes: u64) -> Result<(), DiskFull> {
        self.check(DATABASE, self.database.as_deref(), bytes, OUTPUT_RESERVE_FACTOR)
    }

    /// Returns `project_folder` if its disk is almost full, and the paths whose disks are down to their reserve.
    pub(crate) fn full_paths<'a>(&'a self, project_folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let is_folder_full = DiskSpace::of(project_folder).is_some_and(|disk| disk.free_bytes < MIN_FOLDER_FREE_BYTES);
        let reserved = [self.database.as_deref(), self.store.as_deref()].into_iter().flatten();
        let full = reserved.filter(|&path| self.check("", Some(path), 0, OUTPUT_RESERVE_FACTOR).is_err());
        is_folder_full.then_some(project_folder).into_iter().chain(full)
    }

    /// Returns the size of the file store's disk, or `None` for a bucket.
    pub(crate) fn store_disk_bytes(&self) -> Option<u64> {
        Some(DiskSpace::of(self.store.as_deref()?)?.total_bytes)
    }

    fn check(&self, part: &'static str, path: Option<&Path>, bytes: u64, reserve_factor: u64) -> Result<(), DiskFull> {
        let Some(DiskSpace { free_bytes, total_bytes }) = path.and_then(DiskSpace::of) else { return Ok(()) };
        let current = self.project_config.as_ref().map(|lock| lock.read().unwrap_or_else(PoisonError::into_inner));
        let configured = current.and_then(|current| current.config.capacity.disk_reserve);
        let kept_bytes = reserve_factor * configured.unwrap_or_else(|| default_reserve(total_bytes));
        match free_bytes.checked_sub(bytes) {
            Some(left) if left >= kept_bytes => Ok(()),
            _ => Err(DiskFull { part, free_bytes, needed_bytes: kept_bytes.saturating_add(bytes) }),
        }
    }
}

/// Returns a twentieth of the disk, clamped to the default bounds, but at most an eighth of a small disk.
fn default_reserve(disk_bytes: u64) -> u64 {
    (disk_bytes / 20).clamp(MIN_DEFAULT_RESERVE_BYTES, MAX_DEFAULT_RESERVE_BYTES).min(disk_bytes / 8)
}

struct DiskSpace {
    free_bytes: u64,
    total_bytes: u64,
}

impl DiskSpace {
    /// Returns `None` if the file system does not report its size.
    fn of(path: &Path) -> Option<DiskSpace> {
        let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(DiskSpace {
            free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
            total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }
}

/// The error for a write that would use up the reserve. It names no path, because submitters see it.
#[derive(Debug)]
pub struct DiskFull {
    part: &'static str,
    free_bytes: u64,
    /// The bytes to be written plus the bytes that must stay free afterwards.
    needed_bytes: u64,
}

impl fmt::Display for DiskFull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the disk of the project's {} is too full: it has {} free, and needs {} to keep its reserve; retire batches, \
             or have the admin make room or lower <disk_reserve>",
            self.part,
            size_text(self.free_bytes),
            size_text(self.needed_bytes)
        )
    }
}

impl std::error::Error for DiskFull {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_reserve_suits_small_and_huge_disks() {
        let reserves = [64 << 20, 4 << 30, 20 << 30, 100 << 40].map(default_reserve);
        assert_eq!(reserves, [8 << 20, 256 << 20, 1 << 30, 2 << 30]);
    }
}

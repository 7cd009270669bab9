//! A copy of a live project as one tar file, and a project made again from it.
//!
//! The entries are part of the stored format. In order:
//!
//! | Entry | Holds |
//! |---|---|
//! | `muster-backup.json` | The [`Manifest`] |
//! | `tables/NAME/N.jsonl.gz` | A piece of a table: its columns' names, then a row a line, each a JSON array |
//! | `store/PATH` | A file of the file store |
//! | `project/PATH` | A file, folder or link of the project's folder |
//! | `sha256` | The digest of all the bytes before its own |

pub(crate) mod archive;
mod before_upgrade;
pub(crate) mod folder;
pub(crate) mod hold;
mod restore;
pub(crate) mod store;
pub(crate) mod tables;
mod target;

pub use before_upgrade::copy_before_upgrade;
pub use restore::{RestoreOptions, restore};

use anyhow::{Result, ensure};
use muster_db::{RestoreTransaction, Session};
use muster_protocol::Time;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

const MANIFEST_ENTRY: &str = "muster-backup.json";
const TABLES_FOLDER: &str = "tables";
const STORE_FOLDER: &str = "store";
const PROJECT_FOLDER: &str = "project";
/// The version of the entry layout above. It is independent of the tables' format.
const LAYOUT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    layout: u32,
    /// The muster release that made the backup.
    muster: String,
    /// The database format, as the digest of each migration that had been applied.
    migrations: Vec<String>,
    /// Unix seconds.
    pub(crate) taken_at: i64,
    key_fingerprint: String,
    /// Whether the backup omits the stored files, and all of the project folder except what a restore needs.
    #[serde(default)]
    database_only: bool,
}

impl Manifest {
    pub(crate) async fn from_snapshot(snapshot: &mut Session, format: usize) -> Result<Manifest> {
        Ok(Manifest {
            layout: LAYOUT_VERSION,
            muster: env!("CARGO_PKG_VERSION").into(),
            migrations: RestoreTransaction::digests_of(format),
            taken_at: crate::now().unix_seconds(),
            key_fingerprint: snapshot.key_fingerprint().await?,
            database_only: false,
        })
    }
}

/// A summary of what a backup contains or what a restore has put back.
#[derive(Default)]
pub struct BackupSummary {
    pub taken_at: Time,
    /// The size of the backup file.
    pub bytes: u64,
    pub rows: u64,
    pub stored_files: u64,
    /// The number of files and links from the project folder.
    pub project_files: u64,
    /// The number of needed files that were already missing when the backup was taken.
    pub missing_files: u64,
    /// Programs, inputs and outputs that do not match their digest. They are copied as they are.
    pub damaged_files: u64,
    pub warnings: Vec<String>,
}

/// The progress callback and cancellation token of a backup or restore.
pub struct BackupMonitor<'a> {
    /// Called with the name of what is being counted, the number done, and the total.
    pub progress: &'a dyn Fn(&'static str, u64, u64),
    pub stop: &'a CancellationToken,
}

impl BackupMonitor<'_> {
    fn report_progress(&self, counted: &'static str, done: u64, total: u64) -> Result<()> {
        (self.progress)(counted, done, total);
        self.check_cancelled()
    }

    fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.stop.is_cancelled(), "it was interrupted");
        Ok(())
    }
}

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

mod archive;
mod before_upgrade;
mod folder;
mod hold;
mod restore;
mod store;
mod tables;
mod take;
mod target;

pub(crate) use before_upgrade::copy_before_upgrade;
pub use restore::{RestoreOrders, restore};
pub use take::back_up;

use anyhow::{Result, ensure};
use muster_db::{Restoring, Session};
use muster_protocol::Time;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

const MANIFEST: &str = "muster-backup.json";
const TABLES: &str = "tables";
const STORE: &str = "store";
const PROJECT: &str = "project";
/// Of the entries above, whatever the format of the tables.
const LAYOUT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    layout: u32,
    /// The release that made it.
    muster: String,
    /// The stored format: a digest of each migration that the database had had.
    migrations: Vec<String>,
    /// Unix seconds.
    taken_at: i64,
    key_fingerprint: String,
    /// It holds no stored files, and of the project's folder only what a restore needs.
    #[serde(default)]
    database_only: bool,
}

impl Manifest {
    async fn of(snapshot: &mut Session, format: usize) -> Result<Manifest> {
        Ok(Manifest {
            layout: LAYOUT,
            muster: env!("CARGO_PKG_VERSION").into(),
            migrations: Restoring::digests_of(format),
            taken_at: crate::now().unix_seconds(),
            key_fingerprint: snapshot.key_fingerprint().await?,
            database_only: false,
        })
    }
}

/// What a backup holds, or a restore has put back.
#[derive(Default)]
pub struct Contents {
    pub taken_at: Time,
    /// Of the backup itself.
    pub bytes: u64,
    pub rows: u64,
    pub stored_files: u64,
    /// Files and links of the project's folder.
    pub own_files: u64,
    /// Files that the project needs, and had lost before the backup.
    pub missing_files: u64,
    /// Programs, inputs and outputs that do not match their digest. They are copied as they are.
    pub damaged_files: u64,
    pub warnings: Vec<String>,
}

/// Is told how far the work has come, and may stop it.
pub struct Watch<'a> {
    /// What is being counted, how many are done, and of how many.
    pub progress: &'a dyn Fn(&'static str, u64, u64),
    pub stop: &'a CancellationToken,
}

impl Watch<'_> {
    fn reach(&self, counted: &'static str, done: u64, total: u64) -> Result<()> {
        (self.progress)(counted, done, total);
        self.go_on()
    }

    fn go_on(&self) -> Result<()> {
        ensure!(!self.stop.is_cancelled(), "it was interrupted");
        Ok(())
    }
}

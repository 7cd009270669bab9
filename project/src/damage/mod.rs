//! Notices programs and inputs that are missing from the file store or damaged, and notices their repair.
//!
//! A round (one transaction that serves many scheduler requests) looks for the files of the instances that it is
//! about to send, if the store is a folder. A download that finds no file, and a host that reports a failed download,
//! make a file a suspect, which the monitor reads. Damage is recorded in the database, and the scheduler sends no job
//! that needs such a file.

mod before_sending;
mod monitor;

pub use before_sending::{find_missing_files, record_missing_files};
pub use monitor::monitor_damage;

use crate::Project;
use crate::error::{Result, ensure};
use crate::files::source::FileSource;
use muster_protocol::files::download_route;
use muster_protocol::text::counted;
use std::path::Path;

impl Project {
    /// Stores the file at `path` in place of a missing or damaged copy. Returns false if the stored copy is sound.
    pub async fn repair_download(&self, path: &Path) -> Result<bool> {
        let source = FileSource::Path(path.into());
        let download = crate::files::hash_file(&path.display().to_string(), &source).await?;
        let unused = self.database.read().await?.unused_downloads(std::slice::from_ref(&download.sha256)).await?;
        ensure!(
            unused.is_empty(),
            Invalid,
            "no task or version uses a file with the content of {}; give an exact copy of the original",
            path.display()
        );
        let is_intact = self.files.has_intact_download(&download.sha256).await?;
        if !is_intact {
            self.files.publish_hashed(&download, &source).await?;
        }
        Ok(!is_intact)
    }

    /// Returns a warning if missing or damaged files are holding up jobs.
    pub(crate) async fn damage_warning(&self) -> Result<Option<String>> {
        let damaged = self.database.read().await?.damaged_downloads().await?;
        Ok(damaged.first().map(|first| {
            format!(
                "tasks wait for {} missing or damaged, such as {}/{}; `muster audit --contents` names their owners. \
                 Run `muster repair FILE` with a good copy, or submit it again",
                counted(damaged.len() as u64, "stored file")
                    + if damaged.len() == 1 { " that is" } else { " that are" },
                self.files.location,
                download_route(&first.sha256)
            )
        }))
    }
}

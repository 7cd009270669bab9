//! Notices programs and inputs that are missing from the file store or damaged, and notices their repair.
//!
//! A round looks for the files of the instances that it is about to send, if the store is a folder. A download that
//! finds no file, and a host that reports a failed download, make a file a suspect, which the monitor reads. Damage is
//! recorded in the database, and the scheduler sends no job that needs such a file.

mod before_sending;
mod monitor;

pub(crate) use before_sending::{look_for_files, record_missing_files};
pub(crate) use monitor::monitor_damage;

use crate::Project;
use crate::source::Source;
use anyhow::{Result, ensure};
use muster_protocol::Time;
use muster_protocol::codes::exit_status::DOWNLOAD_FAILED;
use muster_protocol::files::{Download, download_route};
use muster_protocol::words::counted;
use muster_scheduler::Catalog;
use muster_validator::Job;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Semaphore;

/// Suspects beyond this number are dropped. The next failed download reports the file again.
const MAX_SUSPECTS: usize = 10_000;

/// What one server knows of damaged downloads, by their SHA-256.
pub(crate) struct Damage {
    suspects: Mutex<BTreeSet<String>>,
    /// The monitor's copy of the database's list.
    known: Mutex<HashSet<String>>,
    /// Allows one check at a time, so that a hanging folder, such as a network mount, blocks only one thread.
    looking: Arc<Semaphore>,
}

impl Default for Damage {
    fn default() -> Damage {
        Damage { suspects: Mutex::default(), known: Mutex::default(), looking: Semaphore::new(1).into() }
    }
}

impl Damage {
    pub(crate) fn is_known(&self, sha256: &str) -> bool {
        locked(&self.known).contains(sha256)
    }

    pub(crate) fn suspect(&self, sha256: &str) {
        let mut suspects = locked(&self.suspects);
        if suspects.len() < MAX_SUSPECTS {
            suspects.insert(sha256.into());
        }
    }

    /// Suspects every file of each instance whose host has reported, at `now`, that a download failed.
    pub(crate) fn note_reports<'a>(&self, jobs: impl Iterator<Item = &'a Job>, catalog: &Catalog, now: Time) {
        for job in jobs {
            for instance in &job.instances {
                if !instance
                    .returned
                    .as_ref()
                    .is_some_and(|report| report.at == now && report.exit_status == DOWNLOAD_FAILED)
                {
                    continue;
                }
                let sent_with = instance.assignment.as_ref().and_then(|assignment| assignment.version);
                let versions = catalog.apps.get(&job.app).into_iter().flat_map(|app| &app.versions);
                let programs = versions
                    .filter(|version| Some(version.id) == sent_with)
                    .flat_map(|version| version.package.files());
                let files =
                    programs.map(|signed| &signed.file).chain(&job.layout.inputs).chain(&job.particulars.inputs);
                files.flat_map(Download::contents).for_each(|sha256| self.suspect(sha256));
            }
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Project {
    /// Stores the file at `path` in place of a missing or damaged copy. Returns false if the stored copy is sound.
    pub async fn repair_download(&self, path: &Path) -> Result<bool> {
        let source = Source::Path(path.into());
        let download = crate::files::describe(&path.display().to_string(), &source).await?;
        let unused = self.database.read().await?.unused_downloads(std::slice::from_ref(&download.sha256)).await?;
        ensure!(
            unused.is_empty(),
            "no task or version uses a file with the content of {}; give an exact copy of the original",
            path.display()
        );
        let is_intact = self.files.has_sound_download(&download.sha256).await?;
        if !is_intact {
            self.files.publish_described(&download, &source).await?;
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
                self.files.place,
                download_route(&first.sha256)
            )
        }))
    }
}

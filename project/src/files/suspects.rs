//! Remembers which downloads may be damaged, until the damage monitor has checked them.

use crate::transactions::MAX_CONCURRENT_ROUNDS;
use muster_protocol::Time;
use muster_protocol::codes::exit_status::DOWNLOAD_FAILED;
use muster_protocol::files::Download;
use muster_scheduler::Catalog;
use muster_validator::Job;
use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Semaphore;

/// Suspects beyond this number are dropped. The next failed download reports the file again.
const MAX_SUSPECTS: usize = 10_000;

/// What one server knows of damaged downloads, by their SHA-256.
pub struct DamageTracker {
    pub suspects: Mutex<BTreeSet<String>>,
    /// The monitor's copy of the database's list.
    pub known: Mutex<HashSet<String>>,
    /// Allows one check for each round, so that a hanging folder, such as a network mount, blocks only a few threads.
    pub(crate) check_permit: Arc<Semaphore>,
}

impl Default for DamageTracker {
    fn default() -> DamageTracker {
        DamageTracker {
            suspects: Mutex::default(),
            known: Mutex::default(),
            check_permit: Semaphore::new(MAX_CONCURRENT_ROUNDS).into(),
        }
    }
}

impl DamageTracker {
    pub fn is_known(&self, sha256: &str) -> bool {
        locked(&self.known).contains(sha256)
    }

    pub fn mark_suspect(&self, sha256: &str) {
        let mut suspects = locked(&self.suspects);
        if suspects.len() < MAX_SUSPECTS {
            suspects.insert(sha256.into());
        }
    }

    /// Suspects every file of each instance whose host has reported, at `now`, that a download failed.
    pub fn note_reports<'a>(&self, jobs: impl Iterator<Item = &'a Job>, catalog: &Catalog, now: Time) {
        for job in jobs {
            for instance in &job.instances {
                let Some(report) = &instance.returned else { continue };
                if report.at != now || report.exit_status != DOWNLOAD_FAILED {
                    continue;
                }
                let sent_with = instance.assignment.as_ref().and_then(|assignment| assignment.version);
                let versions = catalog.apps.get(&job.app).into_iter().flat_map(|app| app.versions.iter());
                let programs = versions
                    .filter(|version| Some(version.id) == sent_with)
                    .flat_map(|version| version.package.files());
                let files = programs.map(|signed| &signed.file).chain(&job.layout.inputs).chain(&job.payload.inputs);
                files.flat_map(Download::stored_hashes).for_each(|sha256| self.mark_suspect(sha256));
            }
        }
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

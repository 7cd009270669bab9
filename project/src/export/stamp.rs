//! Decides when the export is due again: after its period, or sooner if it may contain data that a volunteer has
//! withdrawn.

use super::SUMMARY_FILE;
use crate::Project;
use crate::error::Result;
use muster_config::ExportConfig;
use muster_db::Session;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The stamp's file, in the project folder beside the export that it describes.
const STAMP_FILE: &str = ".stats.stamp";
/// The pause before an early export doubles with each early export, up to this limit.
const MAX_BACKOFF: Duration = Duration::from_secs(600);
/// The pause is also at least this many times as long as the last export took.
const MIN_PAUSE_FACTOR: u32 = 10;

/// What is remembered of the served export. An export is *early* if a change of its `Basis` made it due.
#[derive(Serialize, Deserialize)]
pub(super) struct Stamp {
    basis: Basis,
    /// How many early exports there have been since the last regular one, this one included.
    early_count: u32,
    /// The time from the last regular export to this one.
    since_regular: Duration,
    time_taken: Duration,
}

/// The database revision and the options that decided who and what an export lists.
#[derive(PartialEq, Serialize, Deserialize)]
struct Basis {
    revision: i64,
    options: [bool; 4],
}

impl Basis {
    async fn read(session: &mut Session, options: &ExportConfig) -> Result<Basis> {
        let options = [options.needs_consent, options.show_hosts, options.country, options.url];
        Ok(Basis { revision: session.export_revision().await?, options })
    }
}

impl Stamp {
    /// Makes the stamp for an export of this snapshot.
    pub(super) async fn next(project: &Project, snapshot: &mut Session, options: &ExportConfig) -> Result<Stamp> {
        let basis = Basis::read(snapshot, options).await?;
        let (early_count, since_regular) = match stamp_within_period(project) {
            Some((last, age)) if last.basis != basis => (last.early_count.saturating_add(1), last.since_regular + age),
            _ => (0, Duration::ZERO),
        };
        Ok(Stamp { basis, early_count, since_regular, time_taken: Duration::ZERO })
    }

    pub(super) fn is_early(&self) -> bool {
        self.early_count > 0
    }

    /// Saves the stamp. Call this once its export is published.
    pub(super) fn store(self, project: &Project, time_taken: Duration) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&project.folder)?;
        serde_json::to_writer(&mut file, &Stamp { time_taken, ..self })?;
        file.persist(project.folder.join(STAMP_FILE)).map_err(|failure| failure.error)?;
        Ok(())
    }

    /// Returns the minimum wait before an early export. It bounds the work that volunteers can cause by changing their
    /// settings.
    fn pause(&self) -> Duration {
        let backoff = Duration::from_secs(2u64.saturating_pow(self.early_count)).min(MAX_BACKOFF);
        backoff.max(self.time_taken.saturating_mul(MIN_PAUSE_FACTOR))
    }
}

/// The served export's stamp and age, unless a regular export is due.
fn stamp_within_period(project: &Project) -> Option<(Stamp, Duration)> {
    let age = project.stats_folder().join(SUMMARY_FILE).metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let stamp: Stamp =
        serde_json::from_slice(&muster_config::read_small(project.folder.join(STAMP_FILE)).ok()?).ok()?;
    (stamp.since_regular.saturating_add(age) < project.config().maintenance.dump_period).then_some((stamp, age))
}

pub async fn is_due(project: &Project) -> bool {
    let Some((stamp, age)) = stamp_within_period(project) else { return true };
    let basis = async { Basis::read(&mut project.database.read().await?, &project.config().export).await };
    // While the database cannot be read, no export could be made either.
    age >= stamp.pause() && basis.await.is_ok_and(|basis| basis != stamp.basis)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause_seconds(early_count: u32, seconds_taken: u64) -> u64 {
        let basis = Basis { revision: 0, options: [true; 4] };
        let time_taken = Duration::from_secs(seconds_taken);
        Stamp { basis, early_count, since_regular: Duration::ZERO, time_taken }.pause().as_secs()
    }

    #[test]
    fn early_exports_back_off_and_leave_most_of_the_time_free() {
        assert_eq!([0, 1, 5, 10, u32::MAX].map(|count| pause_seconds(count, 0)), [1, 2, 32, 600, 600]);
        assert_eq!([0, 20].map(|count| pause_seconds(count, 100)), [1000, 1000]);
    }
}

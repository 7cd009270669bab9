//! Each server's loop that verifies suspect files, and notices when a damaged file has been replaced.

use crate::Project;
use crate::error::Result;
use crate::files::suspects::locked;
use muster_db::DamagedDownload;
use muster_protocol::files::download_route;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// An intact file is reread at most this often, because a host can report failures that never happened.
const REREAD_INTERVAL: Duration = Duration::from_secs(600);
const MAX_RECHECKS_PER_STEP: usize = 500;

#[derive(Default)]
struct Monitor {
    /// The database's list of damaged files, as of `apps_revision`.
    damaged: Vec<DamagedDownload>,
    apps_revision: Option<i64>,
    /// A cursor into `damaged`: the next step continues after this digest.
    recheck_cursor: String,
    /// When each suspect was last found intact.
    found_intact_at: HashMap<String, Instant>,
}

/// Runs the monitor. Never returns.
pub async fn monitor_damage(project: &Project) {
    let mut monitor = Monitor::default();
    loop {
        let outcome = monitor.step(project).await;
        if let Err(error) = &outcome {
            tracing::warn!(error = %format_args!("{error:#}"), "cannot check stored files");
        }
        sleep(if outcome.is_ok() { CHECK_INTERVAL } else { RETRY_INTERVAL }).await;
    }
}

impl Monitor {
    async fn step(&mut self, project: &Project) -> Result<()> {
        self.refresh(project).await?;
        let mut changed = self.changed_files(project).await?;
        self.found_intact_at.retain(|_, time| time.elapsed() < REREAD_INTERVAL);
        let is_due = |sha256: &String| !self.found_intact_at.contains_key(sha256);
        let suspects = Vec::from_iter(locked(&project.damage.suspects).extract_if(.., is_due));
        changed.extend(suspects.into_iter().filter(|sha256| !project.damage.is_known(sha256)));
        if changed.is_empty() {
            return Ok(());
        }

        let unused = project.database.read().await?.unused_downloads(&changed).await?;
        let mut damaged = Vec::new();
        let mut repaired = Vec::new();
        for sha256 in changed {
            // The revision is read first, so that a repair made while the file is being read shows as a change.
            let revision = project.files.download_revision(&sha256).await?;
            if !unused.contains(&sha256) && !project.files.has_intact_download(&sha256).await? {
                damaged.push(DamagedDownload { sha256, revision });
            } else if project.damage.is_known(&sha256) {
                repaired.push(sha256);
            } else {
                self.found_intact_at.insert(sha256, Instant::now());
            }
        }
        if damaged.is_empty() && repaired.is_empty() {
            return Ok(());
        }
        // In a store that is not mounted, every file would seem to be missing.
        project.files.owner().await?;
        for file in &damaged {
            tracing::error!(
                file = download_route(&file.sha256),
                "a stored file is missing or damaged, and its tasks wait"
            );
        }
        let mut session = project.database.write().await?;
        session.retry_failed_downloads(&repaired).await?;
        session.store_damage(&damaged, &repaired).await?;
        // Downloads of a repaired file must work before its jobs are sent again.
        locked(&project.damage.known).retain(|sha256| !repaired.contains(sha256));
        self.apps_revision = None;
        session.commit().await?;
        self.refresh(project).await
    }

    async fn refresh(&mut self, project: &Project) -> Result<()> {
        let mut session = project.database.poll().await?;
        let revision = Some(session.apps_revision().await?);
        if revision != self.apps_revision {
            self.damaged = session.damaged_downloads().await?;
            self.damaged.sort_by(|a, b| a.sha256.cmp(&b.sha256));
            self.apps_revision = revision;
            *locked(&project.damage.known) = self.damaged.iter().map(|file| file.sha256.clone()).collect();
        }
        Ok(())
    }

    /// Checks the next page of damaged files, and returns those that were replaced or are no longer in use.
    async fn changed_files(&mut self, project: &Project) -> Result<Vec<String>> {
        let rest = &self.damaged[self.damaged.partition_point(|file| file.sha256 <= self.recheck_cursor)..];
        let page = &rest[..rest.len().min(MAX_RECHECKS_PER_STEP)];
        let has_more = page.len() < rest.len();
        self.recheck_cursor = if has_more { page[page.len() - 1].sha256.clone() } else { String::new() };
        if page.is_empty() {
            return Ok(Vec::new());
        }
        let digests = Vec::from_iter(page.iter().map(|file| file.sha256.clone()));
        let mut changed = project.database.read().await?.unused_downloads(&digests).await?;
        for file in page {
            if !changed.contains(&file.sha256) && project.files.download_revision(&file.sha256).await? != file.revision
            {
                changed.push(file.sha256.clone());
            }
        }
        Ok(changed)
    }
}

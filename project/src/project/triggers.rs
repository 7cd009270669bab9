//! BOINC's trigger files. While one exists in a server's project folder, part of that server is paused.

use crate::Project;
use std::time::Duration;
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Trigger {
    Daemons,
    Scheduler,
    Uploads,
}

impl Trigger {
    /// Returns the file's name and a description of what it stops.
    fn file_and_description(self) -> (&'static str, &'static str) {
        match self {
            Trigger::Daemons => ("stop_daemons", "the workers, daemons and periodic tasks"),
            Trigger::Scheduler => ("stop_sched", "the scheduler"),
            Trigger::Uploads => ("stop_upload", "uploads"),
        }
    }
}

impl Project {
    pub fn is_stopped(&self, trigger: Trigger) -> bool {
        self.folder.join(trigger.file_and_description().0).exists()
    }

    pub async fn wait_until_stopped(&self, trigger: Trigger) {
        while !self.is_stopped(trigger) {
            sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn wait_until_resumed(&self, trigger: Trigger) {
        while self.is_stopped(trigger) {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns a warning for each trigger file that exists.
    pub(crate) fn trigger_warnings(&self) -> impl Iterator<Item = String> {
        [Trigger::Daemons, Trigger::Scheduler, Trigger::Uploads]
            .into_iter()
            .filter(|trigger| self.is_stopped(*trigger))
            .map(Trigger::file_and_description)
            .map(|(file, part)| format!("the file {file} stops {part}; remove the file to resume"))
    }
}

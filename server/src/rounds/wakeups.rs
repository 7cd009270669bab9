//! Wakes a worker as soon as this process has committed work for it.

use muster_db::WorkerKind;
use muster_validator::Job;
use tokio::sync::Notify;

/// One wakeup signal for each worker.
#[derive(Default)]
pub(crate) struct Wakeups([Notify; WorkerKind::ALL.len()]);

impl Wakeups {
    pub(crate) fn notify_for<'a>(&self, jobs: impl Iterator<Item = &'a Job>) {
        let mut validate = false;
        let mut assimilate = false;
        for job in jobs {
            validate |= job.progress.validate_at.is_some();
            assimilate |= job.progress.assimilate_at.is_some();
        }
        for (worker, has_work) in [(WorkerKind::Validate, validate), (WorkerKind::Assimilate, assimilate)] {
            if has_work {
                self.0[worker as usize].notify_one();
            }
        }
    }

    pub(crate) async fn wait(&self, worker: WorkerKind) {
        self.0[worker as usize].notified().await;
    }
}

//! Defines queues. The jobs of a queue are alike in all that decides who can run them, so fit is tested once per queue.

use muster_protocol::files::{JobPayload, Layout};
use muster_protocol::{AppId, BatchId, JobId, QueueId, SubmissionId};
use muster_validator::{Cost, Instance, InstanceLimits, Job, JobAttributes, JobProgress, Lane};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

/// Identifies a queue, which need not be in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueRef {
    Stored(QueueId),
    /// A queue that lasts for one round and holds jobs that changed lanes in it. The number is its index in the round.
    Temporary(usize),
    /// A queue without entries, which only describes jobs so that their fit can be tested.
    Hypothetical,
}

impl QueueRef {
    pub fn stored(self) -> Option<QueueId> {
        if let QueueRef::Stored(id) = self { Some(id) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub id: QueueRef,
    pub batch: BatchId,
    pub app: AppId,
    pub submission: SubmissionId,
    /// The range of ids that the queue's jobs may have.
    pub jobs: RangeInclusive<i64>,
    pub cost: Cost,
    pub attributes: Arc<JobAttributes>,
    pub layout: Arc<Layout>,
    /// What sets these jobs apart within their submission: a retry's priority, a bound version or a redundancy class.
    pub lane: Lane,
}

impl Queue {
    /// Describes the queue in which `job` now belongs.
    pub fn of(job: &Job, id: QueueRef) -> Queue {
        Queue {
            id,
            batch: job.batch,
            app: job.app,
            submission: job.submission,
            jobs: 0..=i64::MAX,
            cost: job.cost,
            attributes: job.attributes.clone(),
            layout: job.layout.clone(),
            lane: job.progress.lane,
        }
    }

    /// Returns the payload of this broadcast's job with the given number.
    pub fn broadcast_payload(&self, number: u64) -> JobPayload {
        JobPayload::numbered(self.attributes.broadcast.as_deref().unwrap_or_default(), number)
    }

    /// Builds the job that this broadcast would create next. The job is never stored, so its id is not used.
    pub(crate) fn preview_broadcast_job(&self, app: &str) -> Job {
        Job {
            id: JobId(0),
            name: format!("{app}_{}_new", self.batch),
            app: self.app,
            batch: self.batch,
            submission: self.submission,
            cost: self.cost,
            limits: InstanceLimits::NO_RETRY,
            attributes: self.attributes.clone(),
            layout: self.layout.clone(),
            payload: self.broadcast_payload(0).into(),
            progress: JobProgress { quorum: 1, replicas: 1, ..JobProgress::default() },
            retention: Default::default(),
            instances: vec![Instance::unsent(0)],
            effects: Default::default(),
        }
    }

    pub fn priority(&self) -> i32 {
        self.attributes.priority.saturating_add(self.lane.boost)
    }
}

/// Everything about a queue that the choice of a version depends on, apart from ids. Floats are held as their bits.
#[derive(PartialEq, Eq, Hash)]
pub struct QueueKey {
    app: AppId,
    fpops_estimate: u64,
    fpops_bound: Option<u64>,
    memory: u64,
    disk: u64,
    time_allowed: Duration,
    credit: Option<u64>,
    attributes: JobAttributes,
    lane: Lane,
    stdout: Option<String>,
}

impl QueueKey {
    pub fn of(queue: &Queue) -> QueueKey {
        let Cost { fpops_estimate, fpops_bound, memory, disk, time_allowed, credit } = queue.cost;
        QueueKey {
            app: queue.app,
            fpops_estimate: fpops_estimate.to_bits(),
            fpops_bound: fpops_bound.map(f64::to_bits),
            memory,
            disk,
            time_allowed,
            credit: credit.map(f64::to_bits),
            attributes: JobAttributes { association: None, ..JobAttributes::clone(&queue.attributes) },
            lane: queue.lane,
            stdout: queue.layout.stdout.clone(),
        }
    }
}

//! Creates the jobs of a broadcast, one when each targeted host calls.

use super::inserts::{NewJob, job_name};
use crate::driver::params;
use crate::{Error, Result, Session};
use muster_protocol::files::JobPayload;
use muster_protocol::{InstanceKey, JobId};
use muster_scheduler::Queue;
use muster_validator::{InstanceLimits, Job};

impl Session {
    /// Creates and locks one more job of a broadcast. `make_payload` is called with the job's task number.
    pub async fn add_broadcast_job(
        &mut self,
        queue: &Queue,
        app_name: &str,
        make_payload: impl FnOnce(u64) -> JobPayload,
    ) -> Result<Job> {
        let id = JobId(self.reserve("jobs", 1).await?);
        let instance_id = self.reserve("instances", 1).await?;
        let number =
            "UPDATE batches SET next_task = next_task + 1, tasks = tasks + 1, unsent = unsent + 1 WHERE id = $1
            RETURNING next_task - 1 AS task";
        let task = self.query_row(number, params![queue.batch]).await?.get("task")?;
        let hold = "UPDATE submissions SET input_holders = input_holders + 1 WHERE id = $1";
        self.execute(hold, params![queue.submission]).await?;
        let job = NewJob {
            id,
            name: job_name(app_name, queue.batch, task),
            app: queue.app,
            batch: queue.batch,
            task,
            submission: queue.submission,
            quorum: 1,
            replicas: 1,
            limits: InstanceLimits::NO_RETRY,
            wait: None,
            payload: &make_payload(task),
        };
        self.add_jobs(&[job]).await?;
        self.add_instances(instance_id, vec![InstanceKey { job: id, number: 0 }]).await?;
        self.lock_or_skip_jobs(&[id]).await?.pop().ok_or_else(|| Error::Missing(format!("job {id}")))
    }
}

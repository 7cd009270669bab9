//! Keeps the mean run time of each batch whose jobs may be grouped, as the wrapper has lately measured it.

use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::BatchId;
use muster_validator::{Grouping, Instance, Job, JobAttributes, MIN_TIMED_TASKS};
use std::collections::HashMap;

const MICROS_PER_SECOND: f64 = 1e6;
/// Beyond this many samples they all count as a quarter as many, so that newer ones weigh more.
const MAX_SAMPLES: i64 = 1000;
/// The scheduler gets a new mean only once it differs by this factor, because that reloads the catalog.
const MIN_CHANGE: f64 = 1.25;

/// Returns the sample that the change of an instance gives.
pub(super) fn timed_micros(job: &Job, before: &Instance, after: &Instance) -> Option<i64> {
    let seconds = job.timed_seconds(after).filter(|_| before.returned.is_none())?;
    Some((seconds * MICROS_PER_SECOND) as i64)
}

pub(crate) fn read_task_seconds(row: &Row) -> Result<Option<f64>> {
    Ok(row.optional::<i64>("task_micros")?.map(|micros| micros as f64 / MICROS_PER_SECOND))
}

struct TaskTimes {
    batch: BatchId,
    tasks: i64,
    micros: i64,
    published: i64,
}

impl Session {
    /// Brings the published means up to date with the batches' rows. Returns whether any of them changed.
    pub(super) async fn publish_task_times(&mut self, batches: &[Row]) -> Result<bool> {
        let mut updates = Vec::new();
        let mut is_changed = false;
        for row in batches {
            let tasks: i64 = row.get("timed_tasks")?;
            if tasks < MIN_TIMED_TASKS.into() {
                continue;
            }
            let mean = row.get::<i64>("timed_micros")? / tasks;
            let is_near = |&earlier: &i64| (earlier.max(mean) as f64) < MIN_CHANGE * earlier.min(mean) as f64;
            let standing = row.optional("task_micros")?.filter(is_near);
            is_changed |= standing.is_none();
            if standing.is_none() || tasks > MAX_SAMPLES {
                let tasks = if tasks > MAX_SAMPLES { MAX_SAMPLES / 4 } else { tasks };
                let published = standing.unwrap_or(mean);
                updates.push(TaskTimes { batch: row.get("id")?, tasks, micros: tasks * mean, published });
            }
        }
        let set = RowSet::of(&updates)
            .key("id", |times| times.batch)
            .column("timed_tasks", |times| times.tasks)
            .column("timed_micros", |times| times.micros)
            .column("task_micros", |times| times.published);
        self.update("batches", set).await?;
        Ok(is_changed)
    }

    /// Returns the mean run time of each of the batches that has one.
    pub async fn task_seconds_of(&self, batches: &[BatchId]) -> Result<HashMap<BatchId, f64>> {
        let find = "SELECT batches.id, task_micros FROM given CROSS JOIN batches WHERE batches.id = given.id";
        let mut found = HashMap::new();
        for row in self.query_set(find, RowSet::of_ids(batches)).await? {
            let batch: BatchId = row.get("id")?;
            found.extend(read_task_seconds(&row)?.map(|seconds| (batch, seconds)));
        }
        Ok(found)
    }

    /// Returns how the batch's latest submission is grouped, if at all, with the batch's mean run time if that is known.
    pub async fn grouping_of(&mut self, batch: BatchId) -> Result<Option<(Grouping, Option<f64>)>> {
        let find = "SELECT traits, task_micros FROM batches CROSS JOIN submissions
            WHERE batches.id = $1 AND batch_id = batches.id AND state = 'published' ORDER BY submissions.id DESC LIMIT 1";
        let Some(row) = self.query_one(find, params![batch]).await? else { return Ok(None) };
        let seconds = read_task_seconds(&row)?;
        Ok(row.json::<JobAttributes>("traits")?.group.map(|grouping| (grouping, seconds)))
    }
}

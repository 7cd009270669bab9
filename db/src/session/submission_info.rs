//! Caches what all jobs of a submission share. The data never changes, so it is read only once.

use crate::driver::params;
use crate::{Error, Result, Session};
use muster_protocol::SubmissionId;
use muster_protocol::files::Layout;
use muster_validator::{Cost, JobAttributes};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

const MAX_CACHED_SUBMISSIONS: usize = 32_768;

#[derive(Clone)]
pub(crate) struct SubmissionInfo {
    /// The range of ids that the submission's jobs may have.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) cost: Cost,
    pub(crate) attributes: Arc<JobAttributes>,
    pub(crate) layout: Arc<Layout>,
}

#[derive(Clone, Default)]
pub(crate) struct SubmissionCache(Arc<Mutex<HashMap<SubmissionId, SubmissionInfo>>>);

impl SubmissionCache {
    pub(crate) fn for_session(&self) -> SessionSubmissionCache {
        SessionSubmissionCache { shared: self.clone(), unpublished: HashMap::new() }
    }
}

/// A session's view of the cache. A writer may read a submission that it has itself inserted, whose id is given out
/// again after a rollback. So what a writer reads is shared only when it commits.
pub(crate) struct SessionSubmissionCache {
    shared: SubmissionCache,
    unpublished: HashMap<SubmissionId, SubmissionInfo>,
}

impl SessionSubmissionCache {
    fn get(&self, submission: SubmissionId) -> Option<SubmissionInfo> {
        let shared = self.shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        shared.get(&submission).or(self.unpublished.get(&submission)).cloned()
    }

    pub(crate) fn publish(&mut self) {
        let mut shared = self.shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.len() + self.unpublished.len() > MAX_CACHED_SUBMISSIONS {
            shared.clear();
        }
        shared.extend(self.unpublished.drain());
    }
}

impl Session {
    pub(crate) async fn submission_info(&mut self, submission: SubmissionId) -> Result<SubmissionInfo> {
        if let Some(info) = self.submission_cache.get(submission) {
            return Ok(info);
        }
        let find =
            "SELECT first_job_id, jobs, fpops_estimate, fpops_bound, memory, disk, seconds_allowed, fixed_credit,
            traits, layout, likeness
            FROM submissions WHERE id = $1";
        let missing =
            || Error::Unreadable { column: "submission_id", reason: format!("there is no submission {submission}") };
        let row = self.query_one(find, params![submission]).await?.ok_or_else(missing)?;
        let first: i64 = row.get("first_job_id")?;
        let attributes: Arc<JobAttributes> = row.json("traits")?;
        // A broadcast gains jobs later, and so does a submission that similar named jobs can join.
        let grows = attributes.broadcast.is_some() || row.optional::<String>("likeness")?.is_some();
        let last = if grows { i64::MAX } else { first + row.get::<i64>("jobs")? - 1 };
        let cost = Cost {
            fpops_estimate: row.get("fpops_estimate")?,
            fpops_bound: row.optional("fpops_bound")?,
            memory: row.get("memory")?,
            disk: row.get("disk")?,
            time_allowed: row.get("seconds_allowed")?,
            credit: row.optional("fixed_credit")?,
        };
        let info = SubmissionInfo { jobs: first..=last, cost, attributes, layout: row.json("layout")? };
        self.submission_cache.unpublished.insert(submission, info.clone());
        if !self.can_write() {
            self.submission_cache.publish();
        }
        Ok(info)
    }
}

//! Caches what all jobs of a submission share. The data changes only when a batch is given new limits. A statement
//! whose caller must see such a change also selects a counter of them, so the cache costs no statement of its own.

use crate::driver::{Row, params};
use crate::{Error, Result, Session};
use muster_protocol::SubmissionId;
use muster_protocol::files::Layout;
use muster_validator::{Cost, JobAttributes};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_CACHED_SUBMISSIONS: usize = 32_768;

/// The column that [`Session::note_limits_revision`] reads.
pub(crate) const LIMITS_REVISION_COLUMN: &str =
    "(SELECT value FROM counters WHERE counters.name = 'limits_revision') AS limits_revision";
/// The columns that [`SubmissionInfo::read`] reads.
pub(crate) const INFO_COLUMNS: &str = "first_job_id, jobs, fpops_estimate, fpops_bound, memory, disk, seconds_allowed, fixed_credit, traits, layout, likeness";

#[derive(Clone)]
pub(crate) struct SubmissionInfo {
    /// The range of ids that the submission's jobs may have.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) cost: Cost,
    pub(crate) attributes: Arc<JobAttributes>,
    pub(crate) layout: Arc<Layout>,
}

impl SubmissionInfo {
    pub(crate) fn read(row: &Row) -> Result<SubmissionInfo> {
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
        Ok(SubmissionInfo { jobs: first..=last, cost, attributes, layout: row.json("layout")? })
    }
}

/// Submissions as they were at one revision of the limits.
#[derive(Default)]
struct Entries {
    revision: i64,
    submissions: HashMap<SubmissionId, SubmissionInfo>,
}

impl Entries {
    fn advance_to(&mut self, revision: i64) {
        if revision > self.revision {
            *self = Entries { revision, submissions: HashMap::new() };
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct SubmissionCache(Arc<Mutex<Entries>>);

impl SubmissionCache {
    pub(crate) fn for_session(&self) -> SessionSubmissionCache {
        SessionSubmissionCache { shared: self.clone(), unpublished: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A session's view of the cache. A writer may read a submission that it has itself inserted, whose id is given out
/// again after a rollback. So what a writer reads is shared only when it commits.
pub(crate) struct SessionSubmissionCache {
    shared: SubmissionCache,
    unpublished: Mutex<Entries>,
}

impl SessionSubmissionCache {
    fn unpublished(&self) -> MutexGuard<'_, Entries> {
        self.unpublished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, submission: SubmissionId) -> Option<SubmissionInfo> {
        let shared = self.shared.lock().submissions.get(&submission).cloned();
        shared.or_else(|| self.unpublished().submissions.get(&submission).cloned())
    }

    pub(crate) fn publish(&self) {
        let mut unpublished = self.unpublished();
        let mut shared = self.shared.lock();
        // Another session may have seen newer limits since this one read its own.
        if shared.revision != unpublished.revision {
            return;
        }
        if shared.submissions.len() + unpublished.submissions.len() > MAX_CACHED_SUBMISSIONS {
            shared.submissions.clear();
        }
        shared.submissions.extend(unpublished.submissions.drain());
    }
}

impl Session {
    /// Empties the cache if limits have changed since it was filled. The row must have [`LIMITS_REVISION_COLUMN`].
    pub(crate) fn note_limits_revision(&self, row: Option<&Row>) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        let revision = row.get("limits_revision")?;
        self.submission_cache.shared.lock().advance_to(revision);
        self.submission_cache.unpublished().advance_to(revision);
        Ok(())
    }

    pub(crate) async fn submission_info(&self, submission: SubmissionId) -> Result<SubmissionInfo> {
        if let Some(info) = self.submission_cache.get(submission) {
            return Ok(info);
        }
        let find = format!("SELECT {INFO_COLUMNS}, {LIMITS_REVISION_COLUMN} FROM submissions WHERE id = $1");
        let missing =
            || Error::Unreadable { column: "submission_id", reason: format!("there is no submission {submission}") };
        let row = self.query_one(&find, params![submission]).await?.ok_or_else(missing)?;
        self.note_limits_revision(Some(&row))?;
        let info = SubmissionInfo::read(&row)?;
        self.submission_cache.unpublished().submissions.insert(submission, info.clone());
        if !self.can_write() {
            self.submission_cache.publish();
        }
        Ok(info)
    }
}

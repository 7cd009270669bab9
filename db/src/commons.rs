//! What all the jobs of a submission have in common. It never changes, so it is read once.

use crate::seam::params;
use crate::{Error, Result, Session};
use muster_protocol::SubmissionId;
use muster_protocol::files::Layout;
use muster_validator::{Cost, Traits};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

const MOST_CACHED: usize = 32_768;

#[derive(Clone)]
pub(crate) struct Commons {
    /// The ids that its jobs may have.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) cost: Cost,
    pub(crate) traits: Arc<Traits>,
    pub(crate) layout: Arc<Layout>,
}

#[derive(Clone, Default)]
pub(crate) struct CommonsCache(Arc<Mutex<HashMap<SubmissionId, Commons>>>);

impl Session {
    pub(crate) async fn commons(&mut self, submission: SubmissionId) -> Result<Commons> {
        if let Some(commons) = self.commons.0.lock().unwrap_or_else(PoisonError::into_inner).get(&submission) {
            return Ok(commons.clone());
        }
        let find =
            "SELECT first_job_id, jobs, fpops_estimate, fpops_bound, memory, disk, seconds_allowed, fixed_credit,
            traits, layout, likeness
            FROM submissions WHERE id = $1";
        let missing =
            || Error::Unreadable { column: "submission_id", why: format!("there is no submission {submission}") };
        let row = self.query_one(find, params![submission]).await?.ok_or_else(missing)?;
        let (first, traits): (i64, Arc<Traits>) = (row.get("first_job_id")?, row.json("traits")?);
        let grows = traits.broadcast.is_some() || row.maybe::<String>("likeness")?.is_some();
        let last = if grows { i64::MAX } else { first + row.get::<i64>("jobs")? - 1 };
        let cost = Cost {
            fpops_estimate: row.get("fpops_estimate")?,
            fpops_bound: row.maybe("fpops_bound")?,
            memory: row.get("memory")?,
            disk: row.get("disk")?,
            time_allowed: row.get("seconds_allowed")?,
            credit: row.maybe("fixed_credit")?,
        };
        let commons = Commons { jobs: first..=last, cost, traits, layout: row.json("layout")? };
        let mut cache = self.commons.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.insert(submission, commons.clone());
        Ok(commons)
    }
}

//! Reads and replaces the limits and resources of a batch's submissions.

use crate::driver::{Json, RowSet, params};
use crate::session::submission_info::{INFO_COLUMNS, SubmissionInfo};
use crate::{Result, Session};
use muster_protocol::files::Layout;
use muster_protocol::{BatchId, SubmissionId};
use muster_validator::{Cost, JobAttributes};
use std::sync::Arc;

/// What the jobs of one submission need and may use.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmissionLimits {
    pub id: SubmissionId,
    pub cost: Cost,
    pub attributes: JobAttributes,
    pub layout: Layout,
    /// Whether the jobs came from BOINC's tools, and so each has a cost of its own.
    pub has_named_jobs: bool,
}

impl Session {
    /// Locks and returns the limits of the batch's published submissions, in order of id.
    pub async fn lock_limits(&mut self, batch: BatchId) -> Result<Vec<SubmissionLimits>> {
        let select = format!(
            "SELECT id, {INFO_COLUMNS} FROM submissions WHERE batch_id = $1 AND state = 'published' ORDER BY id"
        );
        let mut found = Vec::new();
        for row in self.query(&self.dialect().lock(select, "submissions"), params![batch]).await? {
            let SubmissionInfo { cost, attributes, layout, .. } = SubmissionInfo::read(&row)?;
            found.push(SubmissionLimits {
                id: row.get("id")?,
                cost,
                attributes: Arc::unwrap_or_clone(attributes),
                layout: Arc::unwrap_or_clone(layout),
                has_named_jobs: row.optional::<String>("likeness")?.is_some(),
            });
        }
        Ok(found)
    }

    /// Replaces the limits of locked submissions. The caller must end with [`Session::bump_limits_revision`].
    pub async fn store_limits(&mut self, submissions: &[SubmissionLimits]) -> Result<()> {
        let set = RowSet::of(submissions)
            .key("id", |submission| submission.id)
            .column("fpops_estimate", |submission| submission.cost.fpops_estimate)
            .column("fpops_bound", |submission| submission.cost.fpops_bound)
            .column("disk", |submission| submission.cost.disk)
            .column("seconds_allowed", |submission| submission.cost.time_allowed)
            .column("traits", |submission| Json(&submission.attributes))
            .column("layout", |submission| Json(&submission.layout));
        self.update("submissions", set).await
    }
}

//! The limits and resources that a retry can change, and how they are stored.

use crate::error::{Result, ensure};
use muster_db::{Session, SubmissionLimits};
use muster_protocol::BatchId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// New limits for a batch's tasks. Each field means the same as in a submission, and one that is left out keeps its
/// value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fpops: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fpops_bound: Option<f64>,
    /// Any of `time_limit`, `memory`, `memory_per_cpu`, `memory_per_gpu`, `cores_per_task`, `gpus_per_task`,
    /// `gpu_type`, `exclusive` and `scale`, each with its value as text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
}

impl NewLimits {
    pub fn is_empty(&self) -> bool {
        *self == NewLimits::default()
    }
}

/// One submission's limits, before and after a change that has been checked.
pub(in crate::operations) struct LimitChange {
    pub(in crate::operations) before: SubmissionLimits,
    pub(in crate::operations) after: SubmissionLimits,
}

pub(super) async fn store(session: &mut Session, batch: BatchId, changes: &[LimitChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let stored = BTreeMap::from_iter(session.lock_limits(batch).await?.into_iter().map(|limits| (limits.id, limits)));
    ensure!(
        changes.iter().all(|change| stored.get(&change.before.id) == Some(&change.before)),
        Conflict,
        "the limits of batch {batch} were changed meanwhile; retry it again"
    );
    // Instances are sent with the old limits until this transaction, however long ago the change was checked.
    let now = crate::now();
    let mut changed = Vec::from_iter(changes.iter().map(|change| change.after.clone()));
    for replaced in changed.iter_mut().filter_map(|limits| limits.attributes.earlier_limits.last_mut()) {
        replaced.until = replaced.until.min(now);
    }
    Ok(session.store_limits(&changed).await?)
}

//! Finds submitters, and lists the tree of shares for display.

use crate::Project;
use crate::error::ProjectError::NotFound;
use crate::error::Result;
use muster_db::Submitter;
use muster_protocol::BankId;
use muster_scheduler::{ShareNode, WeightedNode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// A bank, or a submitter within one.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ShareRow {
    /// The row's depth below the root of the tree.
    pub depth: usize,
    pub bank: String,
    pub submitter: Option<String>,
    pub shares: u64,
    /// Core-hours and weighted GPU-hours, decayed.
    pub usage: f64,
    pub fair_share: Option<f64>,
    /// The total since the start, without decay. So is `gpu_hours`.
    pub core_hours: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub running_jobs: Option<i64>,
    pub limits: BTreeMap<String, u64>,
}

/// Lists the tree of shares depth first: each bank is followed by its contents.
pub async fn shares(project: &Project) -> Result<Vec<ShareRow>> {
    let tree = project.database.snapshot().await?.share_tree(false).await?;
    let sharing = project.config().sharing;
    let now = crate::now();
    let branches = tree.weighted_children(now, &sharing);
    let factors = tree.factors(now, &sharing);
    let usage = branches.get(&BankId::ROOT).into_iter().flatten().fold(0.0, |sum, branch| sum + branch.usage);
    let mut rows = Vec::new();
    let mut stack = vec![(0, WeightedNode { node: ShareNode::Bank(BankId::ROOT), shares: 1, usage, weight: 0.0 })];
    while let Some((depth, WeightedNode { node, shares, usage, .. })) = stack.pop() {
        let row = ShareRow { depth, shares, usage, ..ShareRow::default() };
        rows.push(match node {
            ShareNode::Bank(id) => {
                stack.extend(branches.get(&id).into_iter().flatten().rev().map(|&child| (depth + 1, child)));
                ShareRow { bank: tree.banks[&id].name.clone(), ..row }
            }
            ShareNode::Association(id) => {
                let association = &tree.associations[&id];
                let used = association.used;
                let limits = association.limits;
                let limits = [
                    ("max_queued_jobs", limits.queued_jobs),
                    ("max_running_jobs", limits.running_jobs),
                    ("max_cores", limits.cores),
                    ("max_gpus", limits.gpus),
                ];
                ShareRow {
                    bank: tree.banks[&association.bank].name.clone(),
                    submitter: Some(association.submitter.clone()),
                    fair_share: factors.get(&id).copied(),
                    core_hours: Some(used.core_hours),
                    gpu_hours: Some(used.gpu_hours),
                    running_jobs: Some(used.running_jobs),
                    limits: limits.into_iter().filter_map(|(name, limit)| Some((name.into(), limit?))).collect(),
                    ..row
                }
            }
        });
    }
    Ok(rows)
}

/// Finds a submitter by name. Without a name, returns the project's own submitter.
pub async fn find_submitter(project: &Project, name: Option<&str>) -> Result<Submitter> {
    let name = name.unwrap_or("project");
    let found = project.database.read().await?.submitter_named(name).await?;
    found.ok_or_else(|| {
        NotFound(format!(
            "there is no submitter {name:?}; see `muster submitter list`, or add one with `muster submitter add`"
        ))
    })
}

//! Orders the submissions of a request, and refuses batches that would wait for each other.

use crate::error::{Result, bail, ensure};
use crate::operations::submit::Submission;
use crate::operations::submit::plan::SubmissionPlan;
use muster_db::Session;
use muster_protocol::BatchId;
use std::collections::{BTreeMap, BTreeSet};

/// A batch that exists, or that the plan with this index will make.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Node {
    Batch(BatchId),
    New(usize),
}

impl Node {
    pub(super) fn of(index: usize, plan: &SubmissionPlan<'_>) -> Node {
        plan.submission.batch.map_or(Node::New(index), Node::Batch)
    }
}

/// Returns the submissions' indexes, with each after those that it names and otherwise in their own order.
pub(in crate::operations::submit) fn parents_first(submissions: &[Submission]) -> Result<Vec<usize>> {
    let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
    for (index, submission) in submissions.iter().enumerate() {
        by_name.entry(submission.name.as_deref().unwrap_or_default()).or_default().push(index);
    }
    let mut parents = vec![BTreeSet::new(); submissions.len()];
    for (submission, parents) in submissions.iter().zip(&mut parents) {
        for reference in submission.parent_references() {
            let super::BatchReference::Name(name) = reference else { continue };
            let named = by_name.get(name.as_str()).filter(|_| !name.is_empty()).map_or(&[][..], Vec::as_slice);
            ensure!(
                named.len() < 2,
                Invalid,
                "several submissions are named {name:?}; give the parent a name of its own"
            );
            parents.extend(named);
        }
    }
    let mut order = Vec::new();
    let mut left = BTreeSet::from_iter(0..submissions.len());
    while let Some(&first) = left.first() {
        // Going from a submission to a parent that is left ends at one that is ready, or comes round in a cycle.
        let mut path = vec![first];
        let mut last = first;
        while let Some(&parent) = parents[last].iter().find(|parent| left.contains(*parent)) {
            if let Some(start) = path.iter().position(|&index| index == parent) {
                let name = |&index: &usize| submissions[index].name.as_deref().unwrap_or_default();
                let cycle = Vec::from_iter(path[start..].iter().chain([&parent]).map(name));
                bail!(
                    Invalid,
                    "the stages form a cycle, so none could start: {}; remove one of these links, or name an earlier \
                     batch by its id",
                    cycle.join(" waits for ")
                );
            }
            path.push(parent);
            last = parent;
        }
        left.remove(&last);
        order.push(last);
    }
    Ok(order)
}

/// Fails if tasks that are added to an existing batch would wait for that batch, directly or through others.
pub(in crate::operations::submit) async fn check_cycles(
    session: &mut Session,
    plans: &[SubmissionPlan<'_>],
) -> Result<()> {
    for plan in plans.iter().filter(|plan| !plan.parents.is_empty()) {
        let Some(id) = plan.submission.batch else { continue };
        if session.can_write() {
            session.lock_stage_graph().await?;
        }
        let mut seen = BTreeSet::new();
        let mut pending = Vec::from_iter(plan.parents.nodes());
        while let Some(node) = pending.pop() {
            ensure!(
                node != Node::Batch(id),
                Invalid,
                "the stages form a cycle: batch {id} would wait for itself, or for a batch that comes after it; leave \
                 out `batch` to start a new one"
            );
            if !seen.insert(node) {
                continue;
            }
            let adding = plans.iter().enumerate().filter(|&(index, plan)| Node::of(index, plan) == node);
            pending.extend(adding.flat_map(|(_, plan)| plan.parents.nodes()));
            if let Node::Batch(batch) = node {
                let stages = session.stages_of(batch).await?;
                let published = stages.iter().filter(|stage| stage.is_published);
                pending.extend(published.flat_map(|stage| stage.plan.parents()).map(Node::Batch));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::BatchReference;
    use super::*;

    /// Each stage is its name, followed by the names of its parents.
    fn order(stages: &[&str]) -> String {
        let submission = |stage: &&str| {
            let mut names = stage.split(' ').map(String::from);
            Submission { name: names.next(), after: names.map(BatchReference::Name).collect(), ..Submission::default() }
        };
        let submissions = Vec::from_iter(stages.iter().map(submission));
        parents_first(&submissions).map_or_else(|error| error.to_string(), |order| format!("{order:?}"))
    }

    #[test]
    fn parents_come_first_and_a_cycle_is_spelled_out() {
        assert_eq!(order(&["a", "b elsewhere", "c"]), "[0, 1, 2]");
        assert_eq!(order(&["sum b a", "b a", "other", "a"]), "[3, 1, 0, 2]");
        assert!(order(&["tail a", "a b", "b a"]).contains(": a waits for b waits for a;"));
        assert!(order(&["a a"]).contains(": a waits for a;"));
        assert!(order(&["a", "a", "b a"]).starts_with("several submissions"));
    }
}

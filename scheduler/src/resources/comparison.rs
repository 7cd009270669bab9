//! Plans which members of a scale comparison run on each class of host, so that nothing runs twice. A scale comparison
//! is a batch that tries several scales, and each scale is one member.

use super::ResourceRequest;
use crate::HostSurvey;
use muster_validator::HostClass;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct PlannedMember {
    pub class: HostClass,
    /// The member's index in the scale comparison.
    pub member: usize,
    pub outcome: MemberOutcome,
}

#[derive(Debug, PartialEq)]
pub enum MemberOutcome {
    Run,
    /// The member at this index would run in the same way, so its results stand for this member too.
    Duplicate(usize),
    Skipped(String),
}

/// Plans a scale comparison for the `max_classes` host classes with the most hosts, largest first. For each class,
/// `surveys` has one survey for each member.
pub fn plan_comparison(
    members: &[ResourceRequest],
    surveys: &BTreeMap<HostClass, Vec<HostSurvey>>,
    max_classes: usize,
) -> Vec<PlannedMember> {
    let mut classes: Vec<_> = surveys.iter().collect();
    classes.sort_by_key(|(_, surveys)| Reverse(surveys.first().map(|survey| survey.active_hosts)));
    let mut plan = Vec::new();
    for (class, surveys) in classes.into_iter().take(max_classes) {
        let mut running = Vec::new();
        for (member, (request, survey)) in members.iter().zip(surveys).enumerate() {
            let exclusive = request.shape.as_ref().is_some_and(|shape| shape.exclusive);
            let signature =
                (request.tasks, request.nodes.unwrap_or(1), survey.largest.map(|fit| (fit.cores, fit.gpus)), exclusive);
            let outcome = match (survey.shortfall(), running.iter().find(|(_, earlier)| *earlier == signature)) {
                (Some(shortfall), _) => MemberOutcome::Skipped(shortfall.to_string()),
                (None, Some(&(earlier, _))) => MemberOutcome::Duplicate(earlier),
                (None, None) => MemberOutcome::Run,
            };
            if outcome == MemberOutcome::Run {
                running.push((member, signature));
            }
            plan.push(PlannedMember { class: class.clone(), member, outcome });
        }
    }
    plan
}

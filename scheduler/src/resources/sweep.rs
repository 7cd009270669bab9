//! Plans which members of a sweep run on each class of host, so that nothing runs twice.

use super::Request;
use crate::Survey;
use muster_validator::HostClass;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct Planned {
    pub class: HostClass,
    /// The member's index in the sweep.
    pub member: usize,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Run,
    /// The member at this index would run in the same way, so its results stand for this member too.
    Duplicate(usize),
    Skipped(String),
}

/// Plans a sweep for the `most_classes` host classes with the most hosts, largest first. For each class, `surveys` has
/// one survey for each member.
pub fn plan_sweep(members: &[Request], surveys: &BTreeMap<HostClass, Vec<Survey>>, max_classes: usize) -> Vec<Planned> {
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
                (Some(shortfall), _) => Outcome::Skipped(shortfall.to_string()),
                (None, Some(&(earlier, _))) => Outcome::Duplicate(earlier),
                (None, None) => Outcome::Run,
            };
            running.extend((outcome == Outcome::Run).then_some((member, signature)));
            plan.push(Planned { class: class.clone(), member, outcome });
        }
    }
    plan
}

//! Plans a scale comparison: one batch that tries several scales (named job sizes), its members, on each class of host.

use super::forecast::{Estimate, Feasibility, Forecast, PlanEntry, request_json, status};
use super::plan::PlanPart;
use super::survey::ResolvedRequest;
use super::surveyor::Surveyor;
use crate::error::{Result, bail};
use muster_model::{App, Association};
use muster_scheduler::HostSurvey;
use muster_scheduler::resources::{MemberOutcome, PlannedMember, plan_comparison};
use serde_json::json;
use std::collections::BTreeMap;

const DEFAULT_MAX_CLASSES: u32 = 8;
pub(super) const COMPARISON_COLUMNS: [&str; 2] = ["scale", "host_class"];

pub(super) async fn compare_scales(
    surveyor: &Surveyor<'_>,
    app: &App,
    members: &[ResolvedRequest],
    association: &Association,
    max_classes: Option<u32>,
) -> Result<(Vec<PlanPart>, Forecast)> {
    let project = surveyor.project;
    let columns = &members[0].spec.layout.columns;
    if let Some(taken) = COMPARISON_COLUMNS.iter().find(|name| columns.iter().any(|column| column == *name)) {
        bail!(Invalid, "a scale comparison adds the column {taken:?}; rename that column in the table");
    }
    let mut queues = Vec::new();
    let mut surveys = BTreeMap::new();
    let mut is_any_active = false;
    for member in members {
        queues.push(member.queue(project, queues.len()).await?);
    }
    surveyor
        .for_each_active_host(|context, user| {
            is_any_active = true;
            if let Some(class) = context.class_for(app, &queues[0]) {
                let new_surveys = || members.iter().map(|member| member.new_survey(project)).collect::<Vec<_>>();
                for (survey, queue) in surveys.entry(class).or_insert_with(new_surveys).iter_mut().zip(&queues) {
                    survey.add_host(user, context.evaluate_fit(app, queue));
                }
            }
            true
        })
        .await?;
    let requests: Vec<_> = members.iter().map(|member| member.request.clone()).collect();
    let plan = plan_comparison(&requests, &surveys, max_classes.unwrap_or(DEFAULT_MAX_CLASSES) as usize);
    let name = |member: usize| requests[member].scale.map(|scale| scale.to_string()).unwrap_or_default();
    let mut estimate =
        Estimate { core_hours: Some(0.0), gpu_hours: Some(0.0), ..members[0].estimate(&HostSurvey::default()) };
    let mut parts = Vec::new();
    let mut hosts_by_class = BTreeMap::<_, u64>::new();
    for PlannedMember { class, member, .. } in plan.iter().filter(|planned| planned.outcome == MemberOutcome::Run) {
        let survey = &surveys[class][*member];
        let mut spec = members[*member].spec.clone();
        members[*member].check_limits(association, survey)?;
        let more = members[*member].estimate(survey);
        estimate.core_hours = estimate.core_hours.zip(more.core_hours).map(|(total, added)| total + added);
        estimate.gpu_hours = estimate.gpu_hours.zip(more.gpu_hours).map(|(total, added)| total + added);
        let max_hosts = hosts_by_class.entry(class).or_default();
        *max_hosts = survey.matching_hosts.max(*max_hosts);
        let duplicates = plan
            .iter()
            .filter(|planned| planned.class == *class && planned.outcome == MemberOutcome::Duplicate(*member));
        let names: Vec<_> = [*member].into_iter().chain(duplicates.map(|planned| planned.member)).map(name).collect();
        spec.attributes.host_class = Some(class.clone());
        spec.layout.columns.extend(COMPARISON_COLUMNS.map(String::from));
        parts.push(PlanPart { spec, cells: vec![names.join(","), class.to_string()] });
    }
    let entry = |planned: &PlannedMember| plan_entry(planned, &surveys[&planned.class][planned.member], name);
    let reason = match is_any_active {
        true => "no member of the scale comparison can run on any class of active host; `dry_run` shows why",
        false => "a scale comparison is planned for the active hosts, and there is none; attach one first",
    };
    let forecast = Forecast {
        request: json!({"sweep": (0..members.len()).map(name).collect::<Vec<_>>()}),
        derived: requests
            .iter()
            .enumerate()
            .flat_map(|(index, request)| request.derived.iter().map(move |line| format!("{}: {line}", name(index))))
            .collect(),
        feasibility: Feasibility {
            status: status(is_any_active, !parts.is_empty()),
            matching_hosts: hosts_by_class.values().sum(),
            reason: parts.is_empty().then(|| reason.into()),
            ..Feasibility::default()
        },
        estimate,
        members: Some(requests.iter().map(request_json).collect()),
        plan: Some(plan.iter().map(entry).collect()),
        ..Forecast::default()
    };
    Ok((parts, forecast))
}

/// `name` returns the name of the member at an index.
fn plan_entry(
    PlannedMember { class, member, outcome }: &PlannedMember,
    survey: &HostSurvey,
    name: impl Fn(usize) -> String,
) -> PlanEntry {
    let (outcome, duplicate_of, reason) = match outcome {
        MemberOutcome::Run => ("run", None, None),
        MemberOutcome::Duplicate(of) => ("duplicate", Some(name(*of)), None),
        MemberOutcome::Skipped(reason) => ("skipped", None, Some(reason.clone())),
    };
    let (cores, gpus) = survey.largest.map(|fit| (fit.cores, fit.gpus)).unzip();
    PlanEntry {
        class: class.to_string(),
        hosts: survey.active_hosts,
        member: name(*member),
        outcome: outcome.into(),
        cores,
        gpus,
        duplicate_of,
        reason,
    }
}

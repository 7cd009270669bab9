//! Holds a request up to the active hosts: whether any can run it, and what it will cost.

use super::census::ActiveHosts;
use super::plan::Part;
use crate::Project;
use anyhow::{Result, bail};
use muster_db::Terms;
use muster_protocol::{BatchId, QueueId, SubmissionId, UserId};
use muster_scheduler::resources::{Outcome, Planned, Request, plan_sweep};
use muster_scheduler::{App, Association, History, Queue, Survey, Visit};
use muster_validator::{Lane, MemoryAsk};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use utoipa::ToSchema;

const USUAL_CLASSES: u32 = 8;
const ASSUMED_HOURS: f64 = 1.0;
const SWEEP_COLUMNS: [&str; 2] = ["scale", "host_class"];

/// What came of a submission, or would.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Null in a dry run.
    #[schema(value_type = Option<i64>)]
    pub batch: Option<BatchId>,
    pub tasks: u64,
    /// The resource options, resolved. For a sweep, only the names of its members.
    pub request: Value,
    /// How each value that was not given came about.
    pub derived: Vec<String>,
    pub feasibility: Feasibility,
    pub estimate: Estimate,
    /// A sweep's requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<Value>>,
    /// What a sweep does with each member on each class of host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<PlanEntry>>,
    pub warnings: Vec<String>,
    /// Why a dry run's submission would be refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Feasibility {
    /// `feasible`, `infeasible`, or `unchecked`.
    pub status: String,
    /// Outside a dry run, the count may stop once there are enough.
    pub matching_hosts: u64,
    pub constraint: Option<String>,
    pub asked: Option<u64>,
    pub nearest: Option<u64>,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    /// Null if it depends on the host and none fits.
    pub core_hours: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub hours_per_task: f64,
    /// No time limit was given.
    pub assumed: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlanEntry {
    pub class: String,
    pub hosts: u64,
    pub member: String,
    /// `run`, `duplicate` or `skipped`.
    pub outcome: String,
    pub cores: Option<f64>,
    pub gpus: Option<f64>,
    pub duplicate_of: Option<String>,
    pub reason: Option<String>,
}

pub(super) struct Member {
    pub(super) request: Request,
    pub(super) terms: Terms,
}

pub(super) async fn single(
    project: &Project,
    app: &App,
    member: &Member,
    payer: &Association,
    thorough: bool,
) -> Result<(Vec<Part>, Forecast)> {
    let (mut survey, queue) = (member.survey(project), member.queue(project, 0).await?);
    let is_enough = |survey: &Survey| {
        survey.matching_hosts > 0 && survey.shortfall().is_none() && check_limits(payer, member, survey).is_ok()
    };
    let is_targeted = member.terms.traits.target.is_some();
    if !is_targeted {
        visit_all(project, |visit, user| {
            survey.count(user, visit.appraise(app, &queue));
            thorough || !is_enough(&survey)
        })
        .await?;
    }
    check_limits(payer, member, &survey)?;
    let shortfall = survey.shortfall();
    let (asked, nearest) = shortfall.as_ref().and_then(|it| it.figures).unzip();
    let feasibility = Feasibility {
        status: status(survey.active_hosts > 0, shortfall.is_none()),
        matching_hosts: survey.matching_hosts,
        constraint: shortfall.as_ref().map(|it| it.constraint.name().into()),
        asked,
        nearest,
        reason: shortfall.map(|it| it.to_string()),
    };
    let unchecked = || "no host is active, so nothing could be checked of whether one can run these tasks".to_owned();
    let forecast = Forecast {
        request: describe(&member.request),
        derived: member.request.derived.clone(),
        feasibility,
        estimate: member.estimate(&survey),
        warnings: Vec::from_iter((survey.active_hosts == 0 && !is_targeted).then(unchecked)),
        ..Forecast::default()
    };
    Ok((vec![Part { terms: member.terms.clone(), cells: Vec::new() }], forecast))
}

pub(super) async fn sweep(
    project: &Project,
    app: &App,
    members: &[Member],
    payer: &Association,
    most_classes: Option<u32>,
) -> Result<(Vec<Part>, Forecast)> {
    if let Some(taken) = SWEEP_COLUMNS.iter().find(|name| members[0].terms.layout.columns.iter().any(|it| it == *name))
    {
        bail!("a sweep adds the column {taken:?}; rename the table's");
    }
    let (mut queues, mut surveys, mut is_any_active) = (Vec::new(), BTreeMap::new(), false);
    for member in members {
        queues.push(member.queue(project, queues.len()).await?);
    }
    visit_all(project, |visit, user| {
        is_any_active = true;
        if let Some(class) = visit.class_for(app, &queues[0]) {
            let of_class =
                surveys.entry(class).or_insert_with(|| members.iter().map(|it| it.survey(project)).collect::<Vec<_>>());
            of_class.iter_mut().zip(&queues).for_each(|(survey, queue)| survey.count(user, visit.appraise(app, queue)));
        }
        true
    })
    .await?;
    let requests: Vec<_> = members.iter().map(|member| member.request.clone()).collect();
    let plan = plan_sweep(&requests, &surveys, most_classes.unwrap_or(USUAL_CLASSES) as usize);
    let name = |member: usize| requests[member].scale.map(|scale| scale.to_string()).unwrap_or_default();
    let mut estimate =
        Estimate { core_hours: Some(0.0), gpu_hours: Some(0.0), ..members[0].estimate(&Survey::default()) };
    let (mut parts, mut matching) = (Vec::new(), BTreeMap::<_, u64>::new());
    for Planned { class, member, .. } in plan.iter().filter(|it| it.outcome == Outcome::Run) {
        let (survey, mut terms) = (&surveys[class][*member], members[*member].terms.clone());
        check_limits(payer, &members[*member], survey)?;
        let more = members[*member].estimate(survey);
        estimate.core_hours = estimate.core_hours.zip(more.core_hours).map(|it| it.0 + it.1);
        estimate.gpu_hours = estimate.gpu_hours.zip(more.gpu_hours).map(|it| it.0 + it.1);
        matching
            .entry(class)
            .and_modify(|most| *most = survey.matching_hosts.max(*most))
            .or_insert(survey.matching_hosts);
        let duplicates = plan.iter().filter(|it| it.class == *class && it.outcome == Outcome::Duplicate(*member));
        let names: Vec<_> = [*member].into_iter().chain(duplicates.map(|it| it.member)).map(name).collect();
        terms.traits.host_class = Some(class.clone());
        terms.layout.columns.extend(SWEEP_COLUMNS.map(String::from));
        parts.push(Part { terms, cells: vec![names.join(","), class.to_string()] });
    }
    let entry = |Planned { class, member, outcome }: &Planned| {
        let survey = &surveys[class][*member];
        let (outcome, duplicate_of, reason) = match outcome {
            Outcome::Run => ("run", None, None),
            Outcome::Duplicate(of) => ("duplicate", Some(name(*of)), None),
            Outcome::Skipped(why) => ("skipped", None, Some(why.clone())),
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
    };
    let reason = match is_any_active {
        true => "no member of the sweep can run on any class of active host; --dry-run shows why",
        false => "a sweep is planned for the active hosts, and there is none; attach one first",
    };
    let forecast = Forecast {
        request: json!({"sweep": (0..members.len()).map(name).collect::<Vec<_>>()}),
        derived: requests
            .iter()
            .enumerate()
            .flat_map(|(place, it)| it.derived.iter().map(move |line| format!("{}: {line}", name(place))))
            .collect(),
        feasibility: Feasibility {
            status: status(is_any_active, !parts.is_empty()),
            matching_hosts: matching.values().sum(),
            reason: parts.is_empty().then(|| reason.into()),
            ..Feasibility::default()
        },
        estimate,
        members: Some(requests.iter().map(describe).collect()),
        plan: Some(plan.iter().map(entry).collect()),
        ..Forecast::default()
    };
    Ok((parts, forecast))
}

fn status(is_checked: bool, is_feasible: bool) -> String {
    match (is_checked, is_feasible) {
        (false, _) => "unchecked",
        (_, true) => "feasible",
        (_, false) => "infeasible",
    }
    .into()
}

/// Until `look` returns false.
async fn visit_all(project: &Project, mut look: impl FnMut(&mut Visit<'_>, UserId) -> bool) -> Result<()> {
    let (rules, catalog) = (project.rules(), project.database.snapshot().await?.catalog().await?);
    let mut hosts = ActiveHosts::new(project);
    while let Some(page) = hosts.next().await? {
        project.check_files()?;
        for (request, caller) in &page {
            let mut visit = Visit::new(
                project.setting(&rules, &catalog),
                request,
                caller,
                History { held: &[], records: &[] },
                &mut rand::rng(),
            );
            if !look(&mut visit, caller.user.id) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// A task that alone is over a limit would wait for ever.
fn check_limits(payer: &Association, member: &Member, survey: &Survey) -> Result<()> {
    let asked = |count: Option<u32>| count.map_or(0.0, f64::from);
    let (cores, gpus) =
        survey.least_charged.unwrap_or((asked(member.request.cores_per_task()), asked(member.request.gpus_per_task())));
    if let Some((name, limit)) = (Association { used: Default::default(), ..payer.clone() }).limit_reached(cores, gpus)
    {
        bail!(
            "one such task alone is over {}'s limit {name} = {limit}; ask for less, or have an admin raise the limit",
            payer.submitter
        );
    }
    Ok(())
}

impl Member {
    fn survey(&self, project: &Project) -> Survey {
        let users = if project.config().dispatch.one_per_user { self.terms.replicas } else { 1 };
        Survey::new(self.request.nodes.unwrap_or(1).max(self.terms.replicas.into()), users)
    }

    /// The one in which its jobs would stand. `place` tells it from other members'.
    async fn queue(&self, project: &Project, place: usize) -> Result<Queue> {
        let (id, first) = (-1 - place as i64, project.database.read().await?.next_job_id().await?);
        let Terms { app, cost, traits, layout, tasks, .. } = self.terms.clone();
        let (jobs, traits, layout) = (first..=first + tasks as i64 - 1, traits.into(), layout.into());
        Ok(Queue {
            id: QueueId(id),
            batch: BatchId(0),
            app,
            submission: SubmissionId(id),
            jobs,
            cost,
            traits,
            layout,
            lane: Lane::default(),
        })
    }

    fn estimate(&self, survey: &Survey) -> Estimate {
        let (request, is_exclusive) = (&self.request, self.terms.traits.is_exclusive());
        let hours_per_task = request.time_limit.map_or(ASSUMED_HOURS, |seconds| seconds as f64 / 3600.0);
        let hours = |asked: Option<u32>, on_host: Option<f64>| {
            let amount = on_host.or(asked.filter(|&count| count == 0 || !is_exclusive).map(f64::from))?;
            Some(request.tasks as f64 * f64::from(self.terms.replicas) * amount * hours_per_task)
        };
        Estimate {
            core_hours: hours(request.cores_per_task(), survey.largest.map(|fit| fit.charged_cores)),
            gpu_hours: hours(request.gpus_per_task(), survey.largest.map(|fit| fit.charged_gpus)),
            hours_per_task,
            assumed: request.time_limit.is_none(),
        }
    }
}

fn describe(request: &Request) -> Value {
    let (per_core, per_gpu) = match request.memory {
        Some(MemoryAsk::PerCore(bytes)) => (Some(bytes), None),
        Some(MemoryAsk::PerGpu(bytes)) => (None, Some(bytes)),
        _ => (None, None),
    };
    json!({
        "tasks": request.tasks,
        "shaped": request.shape.is_some(),
        "nodes": request.nodes,
        "max_tasks_per_host": request.most_per_host(),
        "exclusive": request.shape.as_ref().is_some_and(|shape| shape.exclusive),
        "cores_per_task": request.cores_per_task(),
        "gpus_per_task": request.gpus_per_task(),
        "gpu_type": request.gpu_type_name(),
        "scale": request.scale.map(|scale| scale.to_string()),
        "memory_bytes": request.memory_per_task(),
        "memory_per_cpu_bytes": per_core,
        "memory_per_gpu_bytes": per_gpu,
        "time_limit_seconds": request.time_limit,
        "replicas": request.replicas,
        "quorum": request.quorum,
        "urgency": request.urgency,
    })
}

//! Builds the messages that say why a batch is waiting.

use super::{BatchDiagnosis, InstanceCounts, QueueDiagnosis, platform_differences};
use crate::Project;
use crate::operations::active_hosts::MAX_SAMPLED_HOSTS;
use muster_model::App;
use muster_protocol::text::{counted, without_control_chars};
use muster_scheduler::{InstanceOwner, Queue, Refusal, RefusalRank};

/// Describes the obstacles that will not go away by waiting alone. `retry_command` raises the limits that the batch's
/// attempts exceeded.
pub(super) fn obstacles(project: &Project, waiting: &BatchDiagnosis, retry_command: Option<&str>) -> Vec<String> {
    let no_hosts_message =
        || format!("No computer is active. Attach a BOINC client to {}", project.config().master_url);
    let queue_obstacle = |diagnosis: &QueueDiagnosis| {
        let app = waiting.apps.get(&diagnosis.queue.app).filter(|app| app.processing.held.is_none())?;
        missing_version(app, &diagnosis.queue)
            .or(diagnosis.hold_reason.clone())
            .or((waiting.active_hosts == 0).then(no_hosts_message))
            .or_else(|| {
                let text = obstacle(&app.name, diagnosis, retry_command)?;
                let caveat = waiting.is_sample.then(|| sample_caveat(&diagnosis.queue));
                Some(text + &binding_constraint_text(diagnosis) + &caveat.unwrap_or_default())
            })
    };
    let mut found: Vec<_> = waiting.queues.iter().filter_map(queue_obstacle).collect();
    found.dedup();
    found
}

fn sample_caveat(queue: &Queue) -> String {
    let batch = queue.batch;
    format!(
        " Only the {MAX_SAMPLED_HOSTS} hosts that called last were checked; `muster explain --batch {batch}` checks all."
    )
}

fn binding_constraint_text(diagnosis: &QueueDiagnosis) -> String {
    let Some(shortfall) = diagnosis.survey.shortfall() else { return String::new() };
    format!(" The binding constraint is {}.", shortfall.constraint.name())
}

fn missing_version(app: &App, queue: &Queue) -> Option<String> {
    let name = &app.name;
    let pinned = queue.attributes.pinned_version;
    if queue.lane.version.is_some()
        || app.live_versions().any(|version| pinned.is_none_or(|number| number == version.number))
    {
        return None;
    }
    Some(match pinned {
        Some(number) => format!(
            "The batch's tasks need {name} {number}, which is not in use. Run `muster version release {name} {number}`, or cancel the batch."
        ),
        None => format!("{name} has no version in use. Add one with `muster version add`."),
    })
}

fn obstacle(app: &str, diagnosis: &QueueDiagnosis, retry_command: Option<&str>) -> Option<String> {
    let (kind, remedy) = match diagnosis.owners.first() {
        Some(InstanceOwner::User(_)) if diagnosis.has_shared_computer() => {
            ("user", "Accounts that share a computer count as one. Attach another computer.")
        }
        Some(InstanceOwner::User(_)) => (
            "user",
            "Attach another volunteer; for your own machines, replace <one_result_per_user_per_wu> in config.xml \
             by <one_result_per_host_per_wu>.",
        ),
        _ => ("host", "Attach another computer."),
    };
    let quorum = u64::from(diagnosis.quorum);
    let owners = diagnosis.owners.len() as u64;
    if diagnosis.fitting_hosts + diagnosis.busy_hosts == 0 {
        // A host that is shut out of all work says nothing about this batch, so it ranks last.
        let nearness =
            |(refusal, ..): &&(Refusal, _, _)| Some(refusal.rank()).filter(|&rank| rank != RefusalRank::HostRefused);
        let (refusal, _, host) = diagnosis.refusals.iter().max_by_key(nearness)?;
        // A pause is reported separately, with its cause and its remedy.
        if *refusal == Refusal::Paused {
            return None;
        }
        let reason = refusal.describe(app);
        Some(without_control_chars(&format!("No active host can run its tasks. The nearest is host {host}: {reason}.")))
    } else if (1..quorum).contains(&owners) {
        let active = if owners == 1 { "1 is".into() } else { format!("{owners} are") };
        let needed = counted(quorum, kind);
        Some(format!("Quorum {quorum} needs {needed}, and {active} active and able to run it. {remedy}"))
    } else if let Some(shortfall) = diagnosis.survey.shortfall() {
        Some(format!("Too few active hosts can run its tasks; {shortfall}."))
    } else if let Some(kinds) = &diagnosis.unpaired_kinds {
        let tasks = counted(diagnosis.exhausted_jobs, "task");
        let explanation = platform_differences::explain(app, kinds);
        Some(format!("Every {kind} that can run the batch has already had {tasks} of it. {explanation}"))
    } else if diagnosis.has_disagreement {
        Some(format!(
            "Every {kind} that can run the batch has already had {} of it, and their answers disagree. `muster batch show {}` has the \
             first difference and what you can do.",
            counted(diagnosis.exhausted_jobs, "task"),
            diagnosis.queue.batch
        ))
    } else {
        let batch = diagnosis.queue.batch;
        let retry = match retry_command {
            Some(command) => format!("Raise their limits with `{command}`."),
            None => format!("Once the cause of their errors is fixed, run `muster batch retry {batch}`."),
        };
        let tasks = counted(diagnosis.exhausted_jobs, "task");
        let remedy = if diagnosis.can_retry { &retry } else { remedy };
        (diagnosis.exhausted_jobs > 0)
            .then(|| format!("Every {kind} that can run the batch has already had {tasks} of it, and no {kind} gets the same task twice. {remedy}"))
    }
}

/// Names the kinds of version that the batch's jobs prefer, if all of them prefer one.
fn awaited_kinds(waiting: &BatchDiagnosis) -> Option<String> {
    let name = |diagnosis: &QueueDiagnosis| {
        let queue = &diagnosis.queue;
        Some(waiting.apps.get(&queue.app)?.kind_name(Some(queue.lane.kind?)))
    };
    let names = waiting.queues.iter().map(name).collect::<Option<Vec<_>>>()?;
    (!names.is_empty()).then(|| crate::distinct(names.into_iter()).join(" or "))
}

/// Says what a batch with no obstacle is waiting for. Only an operator is told how many batches go first.
pub(in crate::operations) fn ordinary_reason(
    waiting: &BatchDiagnosis,
    instances: &InstanceCounts,
    is_operator: bool,
) -> Option<String> {
    if waiting.queues.iter().any(|diagnosis| diagnosis.queue.attributes.broadcast.is_some()) {
        Some(
            "The batch gives one task to each host of its target, and stays open for new hosts until it is cancelled."
                .into(),
        )
    } else if !waiting.queues.is_empty() && waiting.queues.iter().all(|diagnosis| diagnosis.fitting_hosts == 0) {
        Some("The hosts that can run the batch are at a limit or quota; it waits for them to report.".into())
    } else if let Some(kinds) = awaited_kinds(waiting) {
        Some(format!(
            "The batch's tasks wait for a second computer of {kinds}, whose answers can be compared. After a quarter of \
             their deadline, or a day, they go to any computer."
        ))
    } else if !waiting.queues.is_empty() {
        let ahead = (waiting.batches_ahead > 0).then(|| {
            let count = if is_operator { waiting.batches_ahead.to_string() } else { "some".into() };
            format!(" Batches of higher priority go first: {count} still have tasks to send.")
        });
        Some(format!("The batch waits for hosts to ask for work.{}", ahead.unwrap_or_default()))
    } else if instances.in_progress > 0 {
        let in_progress = counted(instances.in_progress, "instance");
        Some(format!("All tasks are sent; the batch waits for {in_progress} in progress."))
    } else {
        (instances.pending > 0)
            .then(|| "All results have come back; the batch waits for validation, which `muster serve` does.".into())
    }
}

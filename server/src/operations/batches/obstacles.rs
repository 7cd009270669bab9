//! Builds the messages that say why a batch is waiting.

use super::{InstanceCounts, QueueOutlook, Waiting};
use crate::Project;
use muster_protocol::words::{counted, harmless};
use muster_scheduler::{App, Nearness, Owner, Queue, Refusal};

/// Describes the obstacles that will not go away by waiting alone.
pub fn obstacles(project: &Project, waiting: &Waiting) -> Vec<String> {
    let nobody = || format!("No computer is active. Attach a BOINC client to {}", project.config().master_url);
    let of_queue = |outlook: &QueueOutlook| {
        let app = waiting.apps.get(&outlook.queue.app).filter(|app| app.handling.held.is_none())?;
        missing_version(app, &outlook.queue)
            .or(outlook.held_back.clone())
            .or((waiting.active_hosts == 0).then(nobody))
            .or_else(|| obstacle(&app.name, outlook).map(|text| text + &constraint(outlook)))
    };
    let mut found: Vec<_> = waiting.queues.iter().filter_map(of_queue).collect();
    found.dedup();
    found
}

fn constraint(outlook: &QueueOutlook) -> String {
    outlook
        .survey
        .shortfall()
        .map(|it| format!(" The binding constraint is {}.", it.constraint.name()))
        .unwrap_or_default()
}

fn missing_version(app: &App, queue: &Queue) -> Option<String> {
    let name = &app.name;
    let pinned = queue.traits.pinned_version;
    if queue.lane.version.is_some() || app.live_versions().any(|version| pinned.is_none_or(|it| it == version.number)) {
        return None;
    }
    Some(match pinned {
        Some(number) => format!(
            "Its tasks need {name} {number}, which is out of use. Run `muster version release {name} {number}`, or cancel the batch."
        ),
        None => format!("{name} has no version in use. Add one with `muster version add`."),
    })
}

fn obstacle(app: &str, outlook: &QueueOutlook) -> Option<String> {
    let (kind, remedy) = match outlook.owners.first() {
        Some(Owner::User(_)) if outlook.has_shared_computer() => {
            ("user", "Accounts that share a computer count as one. Attach another computer.")
        }
        Some(Owner::User(_)) => (
            "user",
            "Attach another volunteer; for your own machines, replace <one_result_per_user_per_wu> in config.xml \
             by <one_result_per_host_per_wu>.",
        ),
        _ => ("host", "Attach another computer."),
    };
    let quorum = u64::from(outlook.quorum);
    let owners = outlook.owners.len() as u64;
    if outlook.fitting_hosts + outlook.busy_hosts == 0 {
        // A host that is shut out of all work says nothing about this batch, so it ranks last.
        let nearness =
            |(refusal, ..): &&(Refusal, _, _)| Some(refusal.nearness()).filter(|&it| it != Nearness::ShutOut);
        let (refusal, _, host) = outlook.refusals.iter().max_by_key(nearness)?;
        // A pause is reported separately, with its cause and its remedy.
        if *refusal == Refusal::Paused {
            return None;
        }
        Some(harmless(&format!(
            "No active host can run its tasks. The nearest is host {host}: {}.",
            refusal.about(app)
        )))
    } else if (1..quorum).contains(&owners) {
        let active = if owners == 1 { "1 is".into() } else { format!("{owners} are") };
        Some(format!(
            "Quorum {quorum} needs {}, and {active} active and able to run it. {remedy}",
            counted(quorum, kind)
        ))
    } else if let Some(shortfall) = outlook.survey.shortfall() {
        Some(format!("Too few active hosts can run its tasks; {shortfall}."))
    } else if outlook.has_disagreement {
        Some(format!(
            "Every {kind} that is able has had {} of it, and their answers disagree. `muster batch show {}` has the \
             first difference and the ways out.",
            counted(outlook.exhausted, "task"),
            outlook.queue.batch
        ))
    } else {
        let batch = outlook.queue.batch;
        let retry = format!("Once the cause of their errors is mended, run `muster batch retry {batch}`.");
        let tasks = counted(outlook.exhausted, "task");
        let remedy = if outlook.can_retry { &retry } else { remedy };
        (outlook.exhausted > 0)
            .then(|| format!("Every {kind} that is able has had {tasks} of it, and none gets one twice. {remedy}"))
    }
}

pub fn ordinary_reason(waiting: &Waiting, instances: &InstanceCounts) -> Option<String> {
    if waiting.queues.iter().any(|outlook| outlook.queue.traits.broadcast.is_some()) {
        Some("It gives each host of its target one task, and stays open for newcomers until it is cancelled.".into())
    } else if !waiting.queues.is_empty() && waiting.queues.iter().all(|outlook| outlook.fitting_hosts == 0) {
        Some("The hosts that can run it are at a limit or quota; it waits for them to report.".into())
    } else if !waiting.queues.is_empty() {
        let ahead = (waiting.batches_ahead > 0).then(|| {
            format!(" Batches of higher priority go first: {} still have tasks to send.", waiting.batches_ahead)
        });
        Some(format!("It waits for hosts to ask for work.{}", ahead.unwrap_or_default()))
    } else if instances.in_progress > 0 {
        Some(format!("All is sent; it waits for {} in progress.", counted(instances.in_progress, "instance")))
    } else {
        (instances.pending > 0).then(|| "All has come back; it waits for validation, which `muster serve` does.".into())
    }
}

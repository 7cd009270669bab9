//! Explains why a batch is waiting. Only an operator is told which hosts and users are concerned.

use super::batches::{Stall, diagnose_batch, ordinary_reason};
use super::{InstanceCounts, queue_label};
use crate::Project;
use crate::error::Result;
use muster_db::{Batch, Submitter};
use muster_protocol::units::duration_text;
use muster_protocol::{BatchId, HostId, Time};
use muster_scheduler::{BatchHolder, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchExplanation {
    #[schema(value_type = i64)]
    pub batch: BatchId,
    pub reasons: Vec<String>,
    pub active_hosts: u64,
    pub results: InstanceCounts,
    pub queues: Vec<QueueExplanation>,
}

/// The batch's unsent tasks that have the same requirements.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct QueueExplanation {
    pub queue: String,
    pub matching_hosts: u64,
    pub refusals: Vec<RefusalCount>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RefusalCount {
    pub reason: String,
    pub hosts: u64,
    /// Null unless the caller is an operator.
    #[schema(value_type = Option<i64>)]
    pub example_host: Option<HostId>,
}

pub async fn explain_batch(project: &Project, submitter: &Submitter, batch: &Batch) -> Result<BatchExplanation> {
    let is_operator = submitter.operator;
    let waiting = diagnose_batch(project, batch.id).await?;
    let mut session = project.database.snapshot().await?;
    let results = InstanceCounts::of(session.count_instances(None, Some(batch.id)).await?);
    let catalog = session.catalog().await?;
    let holders = session.holders_of(batch.id, crate::now()).await?;
    drop(session);
    let mut reasons = Stall::of(project, &catalog, batch, Some(&waiting)).await?.reasons;
    if reasons.is_empty() {
        reasons.extend(ordinary_reason(&waiting, &results, is_operator));
    }
    let unfinished = batch.jobs.saturating_sub(batch.ended());
    let main_holders = holders.iter().filter(|holder| holder.instances > 1 && 2 * holder.instances > unfinished);
    reasons.extend(main_holders.map(|holder| describe_holder(holder, unfinished, is_operator)));
    if !is_operator {
        reasons = reasons.iter().map(|reason| without_host_ids(reason)).collect();
    }
    let count_refusal = |(refusal, hosts, example): &(Refusal, u64, HostId)| {
        let text = refusal.to_string();
        // A refusal's text gives the requirement before the semicolon, and what the host has after it.
        let reason = if is_operator { &text } else { text.split(';').next().unwrap_or_default() };
        RefusalCount { reason: reason.into(), hosts: *hosts, example_host: is_operator.then_some(*example) }
    };
    let queues = waiting.queues.iter().map(|diagnosis| QueueExplanation {
        queue: queue_label(&waiting.apps, &diagnosis.queue),
        matching_hosts: diagnosis.fitting_hosts,
        refusals: diagnosis.refusals.iter().map(count_refusal).collect(),
    });
    Ok(BatchExplanation {
        batch: batch.id,
        reasons,
        active_hosts: waiting.active_hosts,
        results,
        queues: queues.collect(),
    })
}

fn describe_holder(holder: &BatchHolder, unfinished: u64, is_named: bool) -> String {
    let ago = |time: Time| duration_text(crate::now().since(time).as_secs_f64().ceil());
    let progress = match holder.last_success.filter(|&at| at > holder.first_sent) {
        Some(at) => format!("its last result came {} ago", ago(at)),
        None => "it has returned nothing since".into(),
    };
    let host = if is_named { format!("Host {} of user {}", holder.host, holder.user) } else { "One host".into() };
    format!(
        "{host} holds {} of its {unfinished} unfinished tasks. It got the first {} ago, and {progress}. \
         If it stalls, other hosts get spare instances of them once all tasks are sent.",
        holder.instances,
        ago(holder.first_sent)
    )
}

/// Rewrites each ` host 12` of a message as ` one host`.
fn without_host_ids(message: &str) -> String {
    let mut parts = message.split(" host ");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.trim_start_matches(|c: char| c.is_ascii_digit()) {
        rest if rest.len() < part.len() => format!("{text} one host{rest}"),
        _ => format!("{text} host {part}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ids_of_hosts_are_taken_out() {
        assert_eq!(
            without_host_ids("No active host can run 3 tasks on host 12 and host 4: it is paused."),
            "No active host can run 3 tasks on one host and one host: it is paused."
        );
    }
}

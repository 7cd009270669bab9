//! `muster explain --batch`: shows why a batch is waiting.

use super::queue_label;
use crate::context::Context;
use crate::flag_names::spell_reasons;
use crate::output::{counted, without_control_chars};
use anyhow::Result;
use muster_project::Project;
use muster_project::operations::{BatchSummary, InstanceCounts, Stall, diagnose_batch, ordinary_reason};
use muster_protocol::units::duration_text;
use muster_protocol::{BatchId, HostId, Time};
use muster_scheduler::BatchHolder;
use serde::Serialize;

#[derive(Serialize)]
struct BatchReport {
    batch: BatchId,
    reasons: Vec<String>,
    active_hosts: u64,
    results: InstanceCounts,
    queues: Vec<QueueReport>,
}

#[derive(Serialize)]
struct QueueReport {
    queue: String,
    matching_hosts: u64,
    refusals: Vec<RefusalCount>,
}

#[derive(Serialize)]
struct RefusalCount {
    reason: String,
    hosts: u64,
    example_host: HostId,
}

pub(super) async fn show(context: &Context, project: &Project, id: BatchId) -> Result<()> {
    let batch = context.batch(id).await?;
    let waiting = diagnose_batch(project, id).await?;
    let instances = InstanceCounts::of(project.database.read().await?.count_instances(None, Some(id)).await?);
    let catalog = project.database.snapshot().await?.catalog().await?;
    let mut reasons = Stall::of(project, &catalog, &batch, Some(&waiting)).await?.reasons;
    spell_reasons(&mut reasons);
    if reasons.is_empty() {
        reasons.extend(ordinary_reason(&waiting, &instances));
    }
    let holders = project.database.read().await?.holders_of(id, muster_project::now()).await?;
    let unfinished = batch.jobs.saturating_sub(batch.validated + batch.failed + batch.cancelled_jobs);
    let main_holders = holders.iter().filter(|holder| holder.instances > 1 && 2 * holder.instances > unfinished);
    reasons.extend(main_holders.map(|holder| describe_holder(holder, unfinished)));
    let queues = waiting.queues.iter().map(|diagnosis| {
        let refusals = diagnosis.refusals.iter().map(|&(ref refusal, hosts, example_host)| RefusalCount {
            reason: refusal.to_string(),
            hosts,
            example_host,
        });
        let queue = queue_label(&waiting.apps, &diagnosis.queue);
        QueueReport { queue, matching_hosts: diagnosis.fitting_hosts, refusals: refusals.collect() }
    });
    let active_hosts = waiting.active_hosts;
    let report = BatchReport { batch: id, reasons, active_hosts, results: instances, queues: queues.collect() };

    let mut lines = [vec![BatchSummary::from(&batch).to_string()], report.reasons.clone()].concat();
    let active_hosts = counted(active_hosts, "active host");
    for QueueReport { queue, matching_hosts, refusals } in &report.queues {
        lines.extend([String::new(), format!("Its {queue}: {matching_hosts} of {active_hosts} can run them.")]);
        for RefusalCount { reason, hosts, example_host } in refusals {
            lines.push(format!("  {}, such as host {example_host}: {reason}", counted(*hosts, "host")));
        }
    }
    context.output.result(report, lines.iter().map(|line| without_control_chars(line)).collect::<Vec<_>>().join("\n"))
}

fn describe_holder(holder: &BatchHolder, unfinished: u64) -> String {
    let ago = |time: Time| duration_text(muster_project::now().since(time).as_secs_f64().ceil());
    let progress = match holder.last_success.filter(|&at| at > holder.first_sent) {
        Some(at) => format!("its last result came {} ago", ago(at)),
        None => "it has returned nothing since".into(),
    };
    format!(
        "Host {} of user {} holds {} of its {unfinished} unfinished tasks. It got the first {} ago, and {progress}. \
         If it stalls, other hosts get spare instances of them once all tasks are sent.",
        holder.host,
        holder.user,
        holder.instances,
        ago(holder.first_sent)
    )
}

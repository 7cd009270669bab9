//! Why a batch waits.

use super::queue_label;
use crate::context::Context;
use crate::output::{counted, harmless};
use anyhow::Result;
use muster_protocol::BatchId;
use muster_scheduler::Refusal;
use muster_server::Project;
use muster_server::operations::{BatchSummary, InstanceCounts, QueueOutlook, Standstill, ordinary_reason, why_waiting};
use serde_json::{Value, json};

pub(super) async fn show(context: &Context, project: &Project, id: BatchId) -> Result<()> {
    let (batch, waiting) = (context.batch(id).await?, why_waiting(project, id).await?);
    let instances = InstanceCounts::of(project.database.read().await?.count_instances(None, Some(id)).await?);
    let catalog = project.database.snapshot().await?.catalog().await?;
    let mut reasons = Standstill::of(project, &catalog, &batch, Some(&waiting)).await?.reasons;
    if reasons.is_empty() {
        reasons.extend(ordinary_reason(&waiting, &instances));
    }
    let mut lines = [vec![BatchSummary::from(&batch).to_string()], reasons.clone()].concat();
    for outlook in &waiting.queues {
        let (label, hosts) = (queue_label(&waiting.apps, &outlook.queue), counted(waiting.active_hosts, "active host"));
        lines.extend([String::new(), format!("Its {label}: {} of {hosts} can run them.", outlook.fitting_hosts)]);
        let refusal =
            |(refusal, hosts, example): &_| format!("  {}, such as host {example}: {refusal}", counted(*hosts, "host"));
        lines.extend(outlook.refusals.iter().map(refusal));
    }
    let queue = |outlook: &QueueOutlook| {
        let refusal = |(refusal, hosts, example): &(Refusal, _, _)| json!({"reason": refusal.to_string(), "hosts": hosts, "example_host": example});
        let refusals: Value = outlook.refusals.iter().map(refusal).collect();
        json!({"queue": queue_label(&waiting.apps, &outlook.queue), "matching_hosts": outlook.fitting_hosts, "refusals": refusals})
    };
    let object = json!({
        "batch": id,
        "reasons": reasons,
        "active_hosts": waiting.active_hosts,
        "results": instances,
        "queues": waiting.queues.iter().map(queue).collect::<Value>(),
    });
    context.output.result(object, lines.iter().map(|line| harmless(line)).collect::<Vec<_>>().join("\n"))
}

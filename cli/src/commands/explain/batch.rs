//! `muster explain --batch`: shows why a batch is waiting.

use super::queue_label;
use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::Result;
use muster_project::Project;
use muster_project::operations::{
    BatchSummary, InstanceCounts, QueueDiagnosis, Stall, diagnose_batch, ordinary_reason,
};
use muster_protocol::units::duration_text;
use muster_protocol::{BatchId, Time};
use muster_scheduler::{BatchHolder, Refusal};
use serde_json::{Value, json};

pub(super) async fn show(context: &Context, project: &Project, id: BatchId) -> Result<()> {
    let batch = context.batch(id).await?;
    let waiting = diagnose_batch(project, id).await?;
    let instances = InstanceCounts::of(project.database.read().await?.count_instances(None, Some(id)).await?);
    let catalog = project.database.snapshot().await?.catalog().await?;
    let mut reasons = Stall::of(project, &catalog, &batch, Some(&waiting)).await?.reasons;
    if reasons.is_empty() {
        reasons.extend(ordinary_reason(&waiting, &instances));
    }
    let holders = project.database.read().await?.holders_of(id, muster_project::now()).await?;
    let unfinished = batch.jobs.saturating_sub(batch.validated + batch.failed + batch.cancelled_jobs);
    let main_holders = holders.iter().filter(|holder| holder.instances > 1 && 2 * holder.instances > unfinished);
    reasons.extend(main_holders.map(|holder| describe_holder(holder, unfinished)));
    let mut lines = [vec![BatchSummary::from(&batch).to_string()], reasons.clone()].concat();
    for queue_match in &waiting.queues {
        let label = queue_label(&waiting.apps, &queue_match.queue);
        let hosts = counted(waiting.active_hosts, "active host");
        lines.extend([String::new(), format!("Its {label}: {} of {hosts} can run them.", queue_match.fitting_hosts)]);
        let refusal =
            |(refusal, hosts, example): &_| format!("  {}, such as host {example}: {refusal}", counted(*hosts, "host"));
        lines.extend(queue_match.refusals.iter().map(refusal));
    }
    let queue = |queue_match: &QueueDiagnosis| {
        let refusal = |(refusal, hosts, example): &(Refusal, _, _)| json!({"reason": refusal.to_string(), "hosts": hosts, "example_host": example});
        let refusals: Value = queue_match.refusals.iter().map(refusal).collect();
        json!({"queue": queue_label(&waiting.apps, &queue_match.queue), "matching_hosts": queue_match.fitting_hosts, "refusals": refusals})
    };
    let object = json!({
        "batch": id,
        "reasons": reasons,
        "active_hosts": waiting.active_hosts,
        "results": instances,
        "queues": waiting.queues.iter().map(queue).collect::<Value>(),
    });
    context.output.result(object, lines.iter().map(|line| without_control_chars(line)).collect::<Vec<_>>().join("\n"))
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

//! `muster explain --batch`: shows why a batch is waiting.

use crate::batch_ref::BatchRef;
use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::Result;
use muster_project::operations::{QueueExplanation, RefusalCount};

pub(super) async fn show(context: &Context, batch: &BatchRef) -> Result<()> {
    let client = &context.client(None).await?;
    let id = batch.resolve(client).await?;
    let report = client.explain(id).await?;
    let mut lines = [vec![client.batch(id).await?.to_string()], report.reasons.clone()].concat();
    let active_hosts = counted(report.active_hosts, "active host");
    for QueueExplanation { queue, matching_hosts, refusals } in &report.queues {
        lines.extend([String::new(), format!("Its {queue}: {matching_hosts} of {active_hosts} can run them.")]);
        for RefusalCount { reason, hosts, example_host } in refusals {
            let example = example_host.map(|host| format!(", such as host {host}")).unwrap_or_default();
            lines.push(format!("  {}{example}: {reason}", counted(*hosts, "host")));
        }
    }
    context.output.result(report, lines.iter().map(|line| without_control_chars(line)).collect::<Vec<_>>().join("\n"))
}

//! `muster batch task`: shows one task's parameters, run, outputs and stderr.

use crate::context::Context;
use crate::output::{shell_word, without_control_chars};
use crate::project_client::ProjectClient;
use anyhow::Result;
use muster_project::operations::{TaskRun, run_time_text};
use muster_protocol::BatchId;
use muster_protocol::units::size_text;

pub(super) async fn show(context: &Context, client: &ProjectClient, id: BatchId, number: u64) -> Result<()> {
    let task = client.task(id, number).await?;
    let TaskRun { version, platform, host, run_seconds, cpu_seconds, peak_memory } = &task.run;
    let list = |items: Vec<String>, separator| (!items.is_empty()).then(|| items.join(separator));
    let outputs = task.outputs.iter().map(|output| {
        format!("{} ({}{})", output.name, size_text(output.size), if output.deleted { ", deleted" } else { "" })
    });
    let facts = [
        ("Input", task.input.clone()),
        ("Parameters", list(task.cells.iter().map(|(name, cell)| format!("{name}={cell}")).collect(), ", ")),
        ("Arguments", list(task.arguments.iter().map(|word| shell_word(word)).collect(), " ")),
        (
            "Version",
            version.as_ref().zip(platform.as_ref()).map(|(version, platform)| format!("{version} for {platform}")),
        ),
        ("Host", host.map(|host| host.to_string())),
        ("Run time", run_seconds.map(run_time_text)),
        ("CPU time", cpu_seconds.map(run_time_text)),
        ("Peak memory", peak_memory.map(size_text)),
        ("Outputs", list(outputs.collect(), ", ")),
    ];
    let mut lines = vec![format!("Task {number} of batch {id}, {}.", task.state)];
    lines.extend(facts.into_iter().filter_map(|(label, fact)| Some(format!("  {label:13}{}", fact?))));
    lines.extend(task.failure.iter().filter_map(|failure| failure.lines().next()).map(String::from));
    match task.stderr.as_deref().unwrap_or_default() {
        "" => lines.extend(host.map(|_| "The project has no stderr of it.".into())),
        stderr => {
            lines.extend(["Its stderr:".into()].into_iter().chain(stderr.lines().map(|line| format!("  | {line}"))))
        }
    }
    context.output.result(&task, Vec::from_iter(lines.iter().map(|line| without_control_chars(line))).join("\n"))
}

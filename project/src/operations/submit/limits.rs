//! Describes the limits that a submission's tasks get, and says which of them are defaults.

use super::Submission;
use crate::operations::job_spec::{DEFAULT_DISK_BYTES, ResolvedJob};
use muster_config::ResourceConfig;
use muster_protocol::text::counted;
use muster_protocol::units::{duration_text, size_text};

/// Returns one line for each limit of `job`.
pub(super) fn describe(submission: &Submission, job: &ResolvedJob, config: &ResourceConfig) -> Vec<String> {
    let ResolvedJob { stated, cost, attributes, limits, layout, quorum, replicas } = job;
    let mark = |is_stated: bool| if is_stated { "" } else { ", by default" };
    let seconds_allowed = cost.time_allowed.as_secs();
    let deadline_basis = match attributes.time_limit {
        Some(limit) if seconds_allowed == 2 * limit => ", twice `time_limit`",
        _ => mark(stated.seconds_allowed.is_some()),
    };
    let time_limit = attributes.time_limit.map_or("none, by default".into(), |limit| duration_text(limit as f64));
    let bound = cost.fpops_bound.map(|bound| format!("`fpops_bound` = {bound:e}"));
    let max_output = layout.outputs.iter().map(|output| output.max_size).max().unwrap_or(submission.max_output());
    let disk = match stated.disk {
        Some(_) => size_text(cost.disk),
        None => format!("the program, its files at their largest, and {}, by default", size_text(DEFAULT_DISK_BYTES)),
    };
    let lines = [
        Some(format!("`deadline_seconds` = {}{deadline_basis}", duration_text(seconds_allowed as f64))),
        Some(format!("`time_limit` = {time_limit}")),
        Some(format!("`fpops` = {:e}{}", cost.fpops_estimate, mark(stated.fpops_estimate.is_some()))),
        bound,
        attributes.memory.is_none().then(|| format!("`memory` = {}", default_memory(job, config))),
        Some(format!("`disk` = {disk}")),
        Some(format!("`max_output` = {}{}", size_text(max_output), mark(submission.max_output.is_some()))),
        Some(format!(
            "`quorum` = {quorum} and `replicas` = {replicas}{}",
            mark(stated.quorum.or(stated.replicas).is_some())
        )),
        Some(format!("a task fails after {}", counted(u64::from(limits.max_errors) + 1, "error"))),
    ];
    lines.into_iter().flatten().collect()
}

/// Describes the memory of a job whose submitter asked for none.
fn default_memory(job: &ResolvedJob, config: &ResourceConfig) -> String {
    let by_project = [(config.memory_per_gpu, "GPU"), (config.memory_per_core, "core")];
    let by_project = by_project.into_iter().filter(|_| !job.attributes.has_explicit_memory);
    let choices = by_project.filter_map(|(bytes, unit)| Some(format!("{} for each {unit}", size_text(bytes?))));
    let fixed =
        (job.attributes.has_explicit_memory || config.memory_per_core.is_none()).then(|| size_text(job.cost.memory));
    format!("the plan class's, or else {}, by default", Vec::from_iter(choices.chain(fixed)).join(" or "))
}

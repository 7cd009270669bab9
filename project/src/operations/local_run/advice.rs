//! Works out the options to submit with, from what the runs used. The margins allow for other inputs and other systems.

use super::{LocalTask, Run, Usage};
use crate::operations::submit::checkpoint_advice;
use muster_protocol::files::Layout;
use muster_protocol::units::size_text;
use muster_scheduler::LONG_JOB;
use serde::Serialize;

const MEBIBYTE: u64 = 1 << 20;
const MEMORY_MARGIN: f64 = 1.5;
const SPARE_MEMORY_BYTES: u64 = 64 * MEBIBYTE;
/// A task that exceeds its disk space or an output's size fails, so those have a wider margin than memory.
const SIZE_MARGIN: u64 = 2;
const SPARE_DISK_BYTES: u64 = 100 * MEBIBYTE;
/// A limit on time must allow for the slowest hosts.
const TIME_MARGIN: f64 = 5.0;

/// The options that a submission should add or replace. `None` means that what it has will do.
#[derive(Default, Serialize)]
pub struct SubmitAdvice {
    pub memory: Option<u64>,
    pub disk: Option<u64>,
    pub max_output: Option<u64>,
    pub fpops: Option<f64>,
    pub fpops_bound: Option<f64>,
    pub time_limit_seconds: Option<u64>,
    /// The files that the program wrote, if the submission named no outputs. `stdout` is not among them.
    pub outputs: Vec<String>,
    pub stdout: Option<String>,
}

impl SubmitAdvice {
    pub(super) fn new(task: &LocalTask<'_>, layout: &Layout, runs: &[Run], warnings: &mut Vec<String>) -> SubmitAdvice {
        let usages = Vec::from_iter(runs.iter().map(|run| run.report.usage));
        let peak = |of: fn(&Usage) -> u64| usages.iter().map(of).max().unwrap_or(0);
        let seconds = usages.iter().map(|usage| usage.wall_seconds).fold(1.0, f64::max);
        let attributes = &task.queue.attributes;
        let submission = task.submission;

        let memory = (peak(|usage| usage.peak_memory) as f64 * MEMORY_MARGIN) as u64 + SPARE_MEMORY_BYTES;
        let has_memory = attributes.memory.is_some() && task.offer.memory >= peak(|usage| usage.peak_memory);
        let used_disk = peak(|usage| usage.peak_disk).max(task.sizes.starting);
        let disk = SIZE_MARGIN * (used_disk + task.sizes.largest_input - task.sizes.own_input) + SPARE_DISK_BYTES;
        let has_disk = submission.disk.is_some_and(|given| given >= used_disk);
        let outputs = runs.iter().flat_map(|run| &run.report.outputs);
        let roomy_size =
            |output: &super::OutputReport| Some((SIZE_MARGIN * output.file.as_ref()?.limited_size(), output.max_size));
        let sizes = Vec::from_iter(outputs.filter_map(roomy_size));
        let is_tight = |&(roomy, limit): &(u64, u64)| {
            roomy > if submission.max_output.is_some() { SIZE_MARGIN * limit } else { limit }
        };
        let max_output = sizes.iter().any(is_tight).then(|| sizes.iter().map(|&(roomy, limit)| roomy.max(limit)).max());

        let fpops = two_digits(seconds * task.offer.version.flops);
        let estimate = submission.fpops.unwrap_or(fpops);
        let fpops_bound = two_digits(TIME_MARGIN * fpops.max(estimate));
        let time_limit = two_digits(TIME_MARGIN * seconds) as u64;

        if task.sizes.largest_input > SIZE_MARGIN * task.sizes.own_input + MEBIBYTE {
            warnings.push(format!(
                "the largest input has {}, and this task's only {}; to measure the task that may need most, add --task {}",
                size_text(task.sizes.largest_input),
                size_text(task.sizes.own_input),
                task.sizes.largest_task
            ));
        }
        if seconds >= LONG_JOB.as_secs_f64() && task.package.starts_over() {
            warnings.push(checkpoint_advice(&task.app.name));
        }
        if task.adopts_outputs && layout.outputs.is_empty() {
            warnings.push("the program printed nothing and wrote no file that could be an output".into());
        }
        let adopted = if task.adopts_outputs { &layout.outputs[..] } else { &[] };
        let names = adopted.iter().map(|output| output.name.clone());
        SubmitAdvice {
            memory: (!has_memory).then(|| round_size(memory)),
            disk: (!has_disk).then(|| round_size(disk)),
            max_output: max_output.flatten().map(round_size),
            fpops: submission.fpops.is_none().then_some(fpops),
            fpops_bound: submission.fpops_bound.filter(|&given| given < fpops_bound).map(|_| fpops_bound),
            time_limit_seconds: attributes.time_limit.filter(|&given| given < time_limit).map(|_| time_limit),
            outputs: names.filter(|name| layout.stdout.as_ref() != Some(name)).collect(),
            stdout: layout.stdout.clone().filter(|_| task.adopts_outputs),
        }
    }
}

/// Rounds up to two significant digits.
fn two_digits(number: f64) -> f64 {
    let unit = 10f64.powi((number.log10().floor() as i32 - 1).max(0));
    (number / unit).ceil() * unit
}

/// Rounds up to two significant digits of mebibytes.
fn round_size(bytes: u64) -> u64 {
    two_digits(bytes.div_ceil(MEBIBYTE).max(1) as f64) as u64 * MEBIBYTE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_rounded_up_to_two_digits() {
        assert_eq!([5.0, 99.5, 101.0, 3.31e9].map(two_digits), [5.0, 100.0, 110.0, 3.4e9]);
        assert_eq!([1, 64 * MEBIBYTE + 1, 1234 * MEBIBYTE].map(|bytes| round_size(bytes) / MEBIBYTE), [1, 65, 1300]);
    }
}

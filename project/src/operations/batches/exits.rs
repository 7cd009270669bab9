//! Reads from a failed instance's exit status and stderr why it ended.

use muster_protocol::codes::{exit_status, file_error};
use muster_protocol::files::OutputSpec;
use muster_protocol::xml::shorten;
use muster_wrapper::output::OversizedOutput;
use muster_wrapper::output_names::FAILURE_PREFIX;

const MAX_REASON_BYTES: usize = 500;

/// Returns why the wrapper could not return an output of a program that succeeded.
pub(in crate::operations) fn output_failure(stderr: &str) -> Option<String> {
    let reason = stderr.rsplit_once(FAILURE_PREFIX)?.1.lines().next()?;
    Some(format!("the wrapper cannot return {}", shorten(reason, MAX_REASON_BYTES)))
}

pub fn describe_exit(status: i32, stderr: &str, outputs: &[OutputSpec]) -> String {
    if let Some(failure) = output_failure(stderr) {
        return failure;
    }
    let name = |position: usize| {
        outputs.get(position).map_or("an output".into(), |output| format!("the output {}", output.name))
    };
    let text: &str = match (status, oversized_output(stderr, outputs), output_with_error(stderr, file_error::NOT_FOUND))
    {
        (exit_status::DISK_LIMIT, ..) => "the task used too much disk",
        (exit_status::TIME_LIMIT, ..) => "the task ran too long",
        (exit_status::NOT_STARTED_IN_TIME, ..) => "the host did not start the task before the deadline",
        (exit_status::MEMORY_LIMIT, ..) => "the task needed more memory than its host gives",
        (_, Some(position), _) => &format!("{} was too large", name(position)),
        (0, _, Some(position)) => &format!("the program did not write {} in its folder", name(position)),
        (0, ..) => "the client reported an error",
        (exit_status::ABORTED_BY_PROJECT, ..) => "the project aborted the task",
        (exit_status::ABORTED_BY_VOLUNTEER, ..) => "the volunteer aborted the task",
        (exit_status::DOWNLOAD_FAILED, ..) => "the host could not download a file",
        (exit_status::UPLOAD_FAILED, ..) => "an output never arrived",
        (exit_status::NO_FINISH_FILE, ..) => {
            "the program does not use the BOINC API; add its version again with --wrap"
        }
        // Windows' statuses are known by their hexadecimal form.
        (..-0xffff, ..) => &format!("the program exited with status {status:#x}"),
        _ => &format!("the program exited with status {status}"),
    };
    text.into()
}

/// Returns the position of an output that the wrapper or the client found too large.
pub(super) fn oversized_output(stderr: &str, outputs: &[OutputSpec]) -> Option<usize> {
    let by_wrapper = OversizedOutput::find(stderr);
    let by_wrapper = by_wrapper.and_then(|oversized| outputs.iter().position(|output| output.name == oversized.name));
    by_wrapper.or_else(|| output_with_error(stderr, file_error::TOO_BIG))
}

/// The client reports a problem with an output only as an error code in its message. The code follows a file name that
/// ends in the output's position. If the name has another form, the position is one that no output has.
fn output_with_error(stderr: &str, code: i32) -> Option<usize> {
    let before = stderr.split_once(&format!("<error_code>{code}"))?.0;
    let position = || before.rsplit_once("</file_name>")?.0.rsplit_once('_')?.1.parse().ok();
    Some(position().unwrap_or(usize::MAX))
}

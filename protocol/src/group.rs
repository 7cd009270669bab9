//! A group on the wire: instances of several jobs, which a client knows as one result with one input and one output.

use crate::MasterUrl;
use crate::boinc_properties::PhysicalFile;
use crate::codes::{client_state, exit_status, file_error};
use crate::files::{Download, OutputSpec};
use crate::names::{OutputName, split_instance_name};
use crate::request::{InstanceReport, add_peak_disk};
use muster_wrapper::group::{RESULTS_FILE, TASKS_FILE};

pub use muster_wrapper::group::{Ending, InputKind, Manifest, Task, TaskInput, TaskResult};

/// The folder, below the master URL, of the groups' downloads. A mirror of the file store does not have them.
pub const GROUPS_ROUTE: &str = "groups";
pub const MAX_RESULTS_BYTES: u64 = 64 << 20;
/// The upload of a group is stored as this output of its first member, until it is split.
pub const RESULTS_POSITION: u32 = u32::MAX;

const TOKEN_DIGITS: usize = 19;

/// Identifies a group. It is the upload token that all its members share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupToken(pub i64);

impl GroupToken {
    /// Returns the name of the group's workunit. Its one result has the number 0.
    pub fn job_name(self, app: &str) -> String {
        format!("{app}_g{:0TOKEN_DIGITS$}", self.0)
    }

    pub fn of_job_name(name: &str) -> Option<GroupToken> {
        let (_, digits) = name.rsplit_once("_g")?;
        let is_token = digits.len() == TOKEN_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse().ok().filter(|_| is_token).map(GroupToken)
    }

    pub fn of_instance_name(name: &str) -> Option<GroupToken> {
        GroupToken::of_job_name(split_instance_name(name)?.0)
    }

    /// Returns the group whose results are uploaded under this name.
    pub fn of_output(name: &OutputName) -> Option<GroupToken> {
        GroupToken::of_job_name(&name.job).filter(|token| (name.instance, name.token, name.position) == (0, token.0, 0))
    }

    /// Describes the group's download. It has no MD5, because its bytes are not read until a client asks for them.
    pub fn download(self, app: &str, master_url: &MasterUrl, size: u64) -> Download {
        let name = self.job_name(app);
        let urls = vec![master_url.join(&format!("{GROUPS_ROUTE}/{name}"))];
        let physical = PhysicalFile { name, urls, linked: true, ..PhysicalFile::default() };
        Download { name: TASKS_FILE.into(), size, physical: Some(physical.into()), ..Download::default() }
    }
}

pub fn results_output() -> OutputSpec {
    OutputSpec { name: RESULTS_FILE.into(), max_size: MAX_RESULTS_BYTES, ..OutputSpec::default() }
}

/// Returns what a client would have reported if it had run the task alone.
pub fn member_report(result: &TaskResult) -> InstanceReport {
    let (client_state, exit_status, failed_output) = match result.ending {
        Ending::Succeeded(_) => (client_state::UPLOADED, 0, None),
        Ending::Exited(status) => (client_state::FAILED, status, None),
        Ending::TimeLimit => (client_state::ABORTED, exit_status::TIME_LIMIT, None),
        Ending::DiskLimit(_) => (client_state::ABORTED, exit_status::DISK_LIMIT, None),
        Ending::OutputTooLarge(position) => (client_state::FAILED, 0, Some((position, file_error::TOO_BIG))),
        Ending::OutputMissing(position) => (client_state::FAILED, 0, Some((position, file_error::NOT_FOUND))),
        Ending::Outgrown => (client_state::ABORTED, exit_status::ABORTED_BY_PROJECT, None),
    };
    let mut stderr = format!("<stderr_txt>\n{}</stderr_txt>", result.stderr);
    if let Some((position, code)) = failed_output {
        stderr += &format!("\n<file_name>output_{position}</file_name>\n<error_code>{code}</error_code>");
    }
    if let Ending::DiskLimit(bytes) = result.ending {
        add_peak_disk(&mut stderr, bytes);
    }
    InstanceReport {
        client_state,
        exit_status,
        elapsed_seconds: result.usage.elapsed_seconds,
        cpu_seconds: result.usage.cpu_seconds,
        usage: Some(result.usage),
        stderr,
        ..InstanceReport::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_groups_name_has_a_token() {
        assert_eq!(GroupToken::of_instance_name(&(GroupToken(7).job_name("a_g1") + "_0")), Some(GroupToken(7)));
        for other in ["run_g7_0", "fold_3_14_0", "a_g+000000000000000007_0", "a_g9999999999999999999_0"] {
            assert_eq!(GroupToken::of_instance_name(other), None, "{other}");
        }
    }
}

//! A client's scheduler request. Every number is bounded here, before anything uses it.

mod coprocessor;
mod dotted;
mod host;
mod opencl;
mod peak;
mod report;
mod wsl;

pub use coprocessor::{Cal, Coprocessor, Cuda};
pub use dotted::dotted_version;
pub use host::{Capacity, HostProfile};
pub use opencl::OpenCl;
pub use report::Report;
pub use wsl::{WslDistro, WslGpu};

use crate::HostId;
use crate::xml::{Document, Element, ReadError};

const LONGEST_BUFFER_SECONDS: f64 = 28.0 * 86_400.0;
const MOST_PLATFORMS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub account_key: String,
    pub host_id: Option<HostId>,
    pub sequence: i64,
    /// The id that the client gives itself, the same on every project.
    pub host_cpid: String,
    /// Several clients may run on this computer, so its hardware does not identify this one.
    pub shares_computer: bool,
    pub code_sign_key: Option<String>,
    pub profile: HostProfile,
    pub capacity: Capacity,
    pub cpu: Demand,
    pub reports: Vec<Report>,
    /// The names of the unfinished tasks that it holds, if it says.
    pub held: Option<Vec<String>>,
}

/// How much work is wanted for one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// Seconds of work, summed over its devices.
    pub seconds: f64,
    pub idle_devices: f64,
    /// Seconds until one of its devices is free.
    pub delay: f64,
}

impl Demand {
    pub fn is_open(&self) -> bool {
        self.seconds > 0.0 || self.idle_devices > 0.0
    }
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Result<Request, ReadError> {
        let document = Document::read(bytes, "scheduler_request")?;
        let root = document.root();
        let profile = HostProfile::read(root);
        Ok(Request {
            account_key: root.label("authenticator"),
            host_id: Some(root.integer("hostid")).filter(|&id| id > 0).map(HostId),
            sequence: root.integer("rpc_seqno").max(0),
            host_cpid: root.child("host_info").map(|info| info.label("host_cpid")).unwrap_or_default(),
            shares_computer: root.flag("allow_multiple_clients"),
            code_sign_key: Some(root.string("code_sign_key")).filter(|key| !key.is_empty()),
            capacity: Capacity::read(root, &profile),
            cpu: read_cpu_demand(root, profile.cores),
            profile,
            reports: root.all("result").filter_map(Report::read).collect(),
            held: root.child("other_results").map(|list| list.all("other_result").map(|r| r.label("name")).collect()),
        })
    }
}

fn read_cpu_demand(root: Element<'_>, cores: u32) -> Demand {
    if root.flag("dont_send_work") {
        return Demand::default();
    }
    let asked = if root.child("cpu_req_secs").is_some() { "cpu_req_secs" } else { "work_req_seconds" };
    Demand {
        seconds: root.number(asked).clamp(0.0, LONGEST_BUFFER_SECONDS),
        idle_devices: root.number("cpu_req_instances").clamp(0.0, cores.into()),
        delay: root.number("estimated_delay").clamp(0.0, 1e9),
    }
}

fn read_platforms(root: Element<'_>) -> Vec<String> {
    let alternatives = root.all("alt_platform").map(|platform| platform.label("name"));
    [root.label("platform_name")].into_iter().chain(alternatives).take(MOST_PLATFORMS).collect()
}

#[cfg(test)]
mod tests;

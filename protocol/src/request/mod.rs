//! A client's scheduler request. Every number is bounded here, before anything uses it.

mod coprocessor;
mod demand;
mod dotted;
mod host;
mod host_state;
mod opencl;
mod peak;
mod report;
mod trickle;
mod wsl;

pub use coprocessor::{Cal, Coprocessor, Cuda};
pub use demand::{Demand, Demands, QueuedInstance};
pub use dotted::dotted_version;
pub use host::{HostExtras, HostProfile};
pub use host_state::{AnonymousVersion, HostCapacity, HostState};
pub use opencl::OpenCl;
pub(crate) use report::add_peak_disk;
pub use report::{InstanceReport, peak_disk_in, ram_use_in, read_stderr};
pub use trickle::Trickle;
pub use wsl::{WslDistro, WslGpu};

use crate::platforms::ANONYMOUS;
use crate::xml::{Document, ReadError, XmlElement};
use crate::{HostId, Resource};

const ROOT: &str = "scheduler_request";
/// Reports beyond this number are not acknowledged, so the client sends them again.
const MAX_REPORTS: usize = 4096;
/// One acknowledgement makes a client forget all its trickles, so any beyond this number are lost.
const MAX_TRICKLES: usize = 20_000;
/// A longer list of held instances is ignored, since a partial list would make the rest look lost.
const MAX_HELD_INSTANCES: usize = 20_000;
const MAX_STICKY_FILES: usize = 20_000;
const MAX_PREFERENCES_BYTES: usize = 64 << 10;
/// Real cross-project ids are 32 hexadecimal digits.
const MAX_CROSS_PROJECT_ID_BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerRequest {
    pub account_key: String,
    pub host_id: Option<HostId>,
    pub sequence: i64,
    /// The id that the client gives itself, the same on every project.
    pub host_cpid: String,
    /// The oldest id that the client has seen on any project for its owner's email address.
    pub cross_project_id: Option<String>,
    /// Several clients may run on this computer, so its hardware does not identify this one.
    pub shares_computer: bool,
    pub code_sign_key: Option<String>,
    pub profile: HostProfile,
    pub host_state: HostState,
    pub demands: Demands,
    /// The content of the `<global_preferences>` that some project once sent to the client.
    pub stored_preferences: Option<String>,
    pub reports: Vec<InstanceReport>,
    /// The names of the unfinished instances that the client holds, or `None` without a complete list.
    pub held: Option<Vec<String>>,
    /// The client's queued work for all projects, if it was asked to send that.
    pub workload: Option<Vec<QueuedInstance>>,
    pub sticky_files: Vec<String>,
    pub trickles: Vec<Trickle>,
    pub unread: Option<UnreadItems>,
}

/// The kind of item that a request had too many of, so that some were not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadItems {
    Reports,
    Trickles,
}

impl SchedulerRequest {
    pub fn parse(bytes: &[u8]) -> Result<SchedulerRequest, ReadError> {
        match Document::read(bytes, ROOT) {
            Ok(document) => Ok(SchedulerRequest::read(document.root())),
            Err(error @ ReadError::TooManyElements) => SchedulerRequest::parse_truncated(bytes).ok_or(error),
            Err(error) => Err(error),
        }
    }

    /// Parses the usable start of a request that is too large. A client that is refused sends the same request for
    /// ever, so the only way to shrink it is to accept some of its reports or, if it has none, its trickles.
    pub fn parse_truncated(bytes: &[u8]) -> Option<SchedulerRequest> {
        let document = Document::read_truncated(bytes, ROOT).ok()?;
        // The host's description must have arrived whole.
        document.root().child("host_info")?;
        let mut request = SchedulerRequest::read(document.root()).without_demands();
        // The lists of held and queued work come after the reports, so they may be cut off.
        request.held = None;
        request.workload = None;
        if !request.reports.is_empty() {
            return Some(SchedulerRequest { trickles: Vec::new(), unread: Some(UnreadItems::Reports), ..request });
        }
        (!request.trickles.is_empty()).then_some(SchedulerRequest { unread: Some(UnreadItems::Trickles), ..request })
    }

    /// The same request, asking for no work.
    pub fn without_demands(mut self) -> SchedulerRequest {
        self.demands.pooled_seconds = 0.0;
        self.demands.refuses_work = true;
        for (_, demand) in &mut self.demands.by_resource {
            *demand = Demand::default();
        }
        self
    }

    fn read(root: XmlElement<'_>) -> SchedulerRequest {
        let profile = HostProfile::read(root);
        let held = |list: XmlElement<'_>| {
            list.all("other_result").take(MAX_HELD_INSTANCES + 1).map(|instance| instance.label("name")).collect()
        };
        let sticky = root.all("file_info").filter(|file| file.child("status").is_none() || file.integer("status") == 1);
        let preferences = root.child("global_preferences").map(XmlElement::raw);
        let has_more_than = |max, name| root.all(name).nth(max).is_some();
        let has_unread_reports = has_more_than(MAX_REPORTS, "result");
        let unread = if has_more_than(MAX_TRICKLES, "msg_from_host") {
            Some(UnreadItems::Trickles)
        } else {
            has_unread_reports.then_some(UnreadItems::Reports)
        };
        let is_complete = |held: &Vec<String>| held.len() <= MAX_HELD_INSTANCES && !has_unread_reports;
        let is_id = |id: &String| {
            (1..=MAX_CROSS_PROJECT_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        let trickles = root.all("msg_from_host").take(MAX_TRICKLES);
        SchedulerRequest {
            account_key: root.label("authenticator"),
            host_id: Some(root.integer("hostid")).filter(|&id| id > 0).map(HostId),
            sequence: root.integer("rpc_seqno").max(0),
            host_cpid: root.child("host_info").map(|info| info.label("host_cpid")).unwrap_or_default(),
            cross_project_id: Some(root.label("cross_project_id")).filter(is_id),
            shares_computer: root.flag("allow_multiple_clients"),
            code_sign_key: Some(root.string("code_sign_key")).filter(|key| !key.is_empty()),
            host_state: HostState::read(root, profile.platforms[0] == ANONYMOUS),
            demands: Demands::read(root, &profile),
            profile,
            stored_preferences: preferences.filter(|xml| xml.len() <= MAX_PREFERENCES_BYTES).map(String::from),
            reports: root.all("result").filter_map(InstanceReport::read).take(MAX_REPORTS).collect(),
            held: root.child("other_results").map(held).filter(is_complete),
            workload: root.child("in_progress_results").map(demand::read_workload),
            sticky_files: sticky.take(MAX_STICKY_FILES).map(|file| file.label("name")).collect(),
            trickles: trickles.map(|message| Trickle::parse(message.raw())).collect(),
            unread,
        }
    }

    /// What a known host would send if all its devices were idle.
    pub fn for_idle_host(id: HostId, profile: HostProfile, host_state: HostState) -> SchedulerRequest {
        let idle = |devices: u32| Demand { seconds: 1.0, idle_devices: devices.into(), delay: 0.0 };
        let coprocessors = profile.coprocessors.iter().map(|device| (device.resource.clone(), idle(device.count)));
        let by_resource = [(Resource::CPU, idle(profile.cores))].into_iter().chain(coprocessors).collect();
        let demands = Demands { by_resource, ..Demands::default() };
        SchedulerRequest { host_id: Some(id), profile, host_state, demands, ..SchedulerRequest::default() }
    }

    /// Whether the host's owner supplies the programs.
    pub fn is_anonymous(&self) -> bool {
        self.profile.platforms.first().is_some_and(|platform| platform == ANONYMOUS)
    }
}

#[cfg(test)]
mod tests;

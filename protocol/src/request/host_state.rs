//! Reads the parts of a host's state that change from one request to the next.

use super::coprocessor::MAX_DEVICES;
use super::host::{HostProfile, MAX_CORES, MIN_FLOPS};
use crate::preferences::{ComputingPreferences, Keywords};
use crate::xml::XmlElement;
use crate::{Resource, VersionNumber};
use serde::{Deserialize, Serialize};

const GIB: f64 = (1u64 << 30) as f64;
const DEFAULT_MEMORY_BYTES: f64 = 64e6;
const MAX_ANONYMOUS_VERSIONS: usize = 100;
const MAX_VERSION_FLOPS: f64 = 1e18;
const MIN_AVAILABILITY: f64 = 0.1;
const MAX_SESSION_SECONDS: f64 = 365.0 * 86_400.0;

/// A host's changing state. The latest is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostState {
    /// The preferences in force, with the owner's local changes.
    #[serde(rename = "working")]
    pub working_preferences: Option<ComputingPreferences>,
    pub disk_free: u64,
    pub disk_total: u64,
    /// The bytes that BOINC uses for all projects.
    pub disk_used: u64,
    /// The fraction of the time in which the host computes.
    pub cpu_availability: f64,
    pub coprocessor_availability: f64,
    /// How long the client computes between two of its starts, judged by the longer of its present and previous runs.
    /// `None` for a client that does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_seconds: Option<u64>,
    /// Bytes a second; zero if unknown.
    pub download_speed: f64,
    pub upload_speed: u64,
    pub knows_plan_classes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keywords: Option<Keywords>,
    /// The programs that the owner supplies, on the anonymous platform.
    #[serde(skip_serializing_if = "Vec::is_empty", rename = "own_versions")]
    pub anonymous_versions: Vec<AnonymousVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnonymousVersion {
    pub app: String,
    pub number: VersionNumber,
    pub platform: String,
    pub plan_class: String,
    pub cores: f64,
    pub coprocessor: Option<(Resource, f64)>,
    /// The declared speed, or zero if none is declared.
    pub flops: f64,
}

/// The resources that a host's owner currently lets BOINC use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostCapacity {
    pub cores: u32,
    pub memory: u64,
    pub disk: u64,
}

impl HostState {
    pub(super) fn read(root: XmlElement<'_>, anonymous: bool) -> HostState {
        let working = root.child("working_global_preferences").and_then(|wrapper| wrapper.child("global_preferences"));
        let info = root.child("host_info");
        let times = root.child("time_stats");
        let usage = root.child("disk_usage");
        let network = root.child("net_stats");
        let size = |parent: Option<XmlElement<'_>>, name| parent.map_or(0, |parent| parent.size(name));
        let share = |name| times.map_or(0.0, |times| times.number(name).clamp(0.0, 1.0));
        let has_gpu_share = times.is_some_and(|times| times.child("gpu_active_frac").is_some());
        let availability = |name| (share("on_frac") * share(name)).max(MIN_AVAILABILITY);
        let own_versions = if anonymous { root.child("app_versions") } else { None };
        let listed = own_versions.into_iter().flat_map(|list| list.all("app_version"));
        HostState {
            working_preferences: working.and_then(|element| ComputingPreferences::read(element.raw(), "")),
            disk_free: size(info, "d_free"),
            disk_total: size(info, "d_total"),
            disk_used: size(usage, "d_boinc_used_total"),
            cpu_availability: availability("active_frac"),
            coprocessor_availability: availability(if has_gpu_share { "gpu_active_frac" } else { "active_frac" }),
            session_seconds: times.and_then(read_uptime).map(|uptime| (uptime * share("active_frac")) as u64),
            download_speed: network.map_or(0.0, |network| network.number("bwdown").max(0.0)),
            upload_speed: size(network, "bwup"),
            knows_plan_classes: root.flag("client_cap_plan_class"),
            keywords: root.child("user_keywords").map(Keywords::read),
            anonymous_versions: listed.take(MAX_ANONYMOUS_VERSIONS).map(AnonymousVersion::read).collect(),
        }
    }

    /// Applies the preferences to the host's resources. `reserve` is the disk space that the project always leaves
    /// free.
    pub fn capacity(&self, profile: &HostProfile, preferences: &ComputingPreferences, reserve: u64) -> HostCapacity {
        let percent_of =
            |total: f64, percent: f64| if percent > 0.0 { total * percent.min(100.0) / 100.0 } else { total };
        let memory = if profile.memory == 0 { DEFAULT_MEMORY_BYTES } else { profile.memory as f64 };
        let unreserved = self.disk_free.saturating_sub(reserve.max((preferences.free_gigabytes * GIB) as u64));
        let allowances = [
            (preferences.disk_percent > 0.0).then(|| percent_of(self.disk_total as f64, preferences.disk_percent)),
            (preferences.disk_gigabytes > 0.0).then_some(preferences.disk_gigabytes * GIB),
        ];
        let left = allowances.into_iter().flatten().map(|allowance| (allowance as u64).saturating_sub(self.disk_used));
        HostCapacity {
            cores: (percent_of(profile.cores.into(), preferences.cores_percent) as u32).max(1),
            memory: percent_of(memory, preferences.memory_percent) as u64,
            disk: if self.disk_used > 0 { left.fold(unreserved, u64::min) } else { unreserved },
        }
    }
}

/// Returns the length of the client's present or previous run, whichever is longer. Sleep does not end a run, and the
/// client keeps a suspended instance in memory if it has made no checkpoint.
fn read_uptime(times: XmlElement<'_>) -> Option<f64> {
    times.child("previous_uptime")?;
    let started = times.number("client_start_time");
    let present = if started > 0.0 { times.number("now") - started } else { 0.0 };
    Some(present.max(times.number("previous_uptime")).clamp(0.0, MAX_SESSION_SECONDS))
}

impl AnonymousVersion {
    fn read(element: XmlElement<'_>) -> AnonymousVersion {
        // A share near zero would let one device draw any number of instances.
        let share = |value: f64, max: u32| if value > 0.0 { value.clamp(0.1, f64::from(max)) } else { 1.0 };
        let coprocessor = |coproc: XmlElement<'_>| {
            (Resource::from_wire(&coproc.label("type")), share(coproc.number("count"), MAX_DEVICES))
        };
        let flops = element.number("flops").min(MAX_VERSION_FLOPS);
        AnonymousVersion {
            app: element.label("app_name"),
            number: VersionNumber(element.integer("version_num").try_into().unwrap_or(0)),
            platform: element.label("platform"),
            plan_class: element.label("plan_class"),
            cores: share(element.number("avg_ncpus"), MAX_CORES),
            coprocessor: element.child("coproc").map(coprocessor).filter(|(resource, _)| !resource.is_cpu()),
            flops: if flops >= MIN_FLOPS { flops } else { 0.0 },
        }
    }
}

//! Describes this computer as its BOINC client would, and asks the scheduler what it would be sent.

use super::gpus::find_gpus;
use crate::Project;
use crate::error::{Context, Result};
use muster_model::{App, User, UserSettings};
use muster_protocol::request::{HostProfile, HostState, SchedulerRequest};
use muster_protocol::{HostId, UserId, platforms};
use muster_scheduler::{HostHistory, Queue, Refusal, RequestContext, SchedulerCaller, VersionOffer};
use std::fs;

/// The client that this computer is taken to have.
const CLIENT_VERSION: u32 = 80_204;
/// Each platform with another whose programs its computers can run.
const ALTERNATIVE_PLATFORMS: [(&str, &str); 2] =
    [("x86_64-pc-linux-gnu", "i686-pc-linux-gnu"), ("arm64-apple-darwin", "x86_64-apple-darwin")];
const BETA_PREFERENCES: &str = "<project_preferences><allow_beta_work>1</allow_beta_work></project_preferences>";

pub(super) struct Machine(SchedulerRequest);

/// A version that this computer would be sent for one of a submission's queues.
pub(super) struct Choice {
    pub(super) queue_index: usize,
    pub(super) offer: VersionOffer,
    /// The computer's class, as a scale comparison names it.
    pub(super) host_class: String,
}

impl Machine {
    /// The core's speed is left unknown, so the scheduler takes it to be that of the project's median host.
    pub(super) async fn detect() -> Result<Machine> {
        platforms::native().context("clients have no name for this computer's platform")?;
        let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let cpu_field = |name| field(&cpu, name, ':').unwrap_or_default();
        let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let (os_name, os_version) = describe_system().await;
        let profile = HostProfile {
            platforms: platforms().map(String::from).collect(),
            client_version: CLIENT_VERSION,
            os_name,
            os_version,
            cpu_vendor: cpu_field("vendor_id").into(),
            cpu_model: format!(
                "{} [Family {} Model {} Stepping {}]",
                cpu_field("model name"),
                cpu_field("cpu family"),
                cpu_field("model"),
                cpu_field("stepping")
            ),
            cpu_features: field(&cpu, "flags", ':').unwrap_or(cpu_field("Features")).into(),
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            memory: kibibytes(&memory, "MemTotal").unwrap_or(1 << 40),
            coprocessors: find_gpus().await,
            ..HostProfile::default()
        };
        let state = HostState { knows_plan_classes: true, ..HostState::default() };
        Ok(Machine(SchedulerRequest::for_idle_host(HostId(0), profile, state)))
    }

    /// Returns the version for the first of `queues` that has one, or else the refusal for the first queue. A beta
    /// version is chosen only if no other can be.
    pub(super) async fn choose(
        &self,
        project: &Project,
        app: &App,
        queues: &[Queue],
    ) -> Result<Result<Choice, Refusal>> {
        project.check_config_files()?;
        let project_config = project.project_config();
        let catalog = project.database.snapshot().await?.catalog().await?;
        let round = project.round_context(&project_config, &catalog);
        let mut first_refusal = None;
        for (queue_index, queue) in queues.iter().enumerate() {
            let mut refusal = None;
            for preferences in [None, Some(BETA_PREFERENCES)] {
                let caller = SchedulerCaller::new(&self.0, owner(preferences), HostId(0), round.now);
                let mut context =
                    RequestContext::new(round, &self.0, &caller, HostHistory::default(), &mut rand::rng());
                match context.best_version(app, queue) {
                    Ok(offer) => {
                        let host_class =
                            context.class_for(app, queue).map(|class| class.to_string()).unwrap_or_default();
                        return Ok(Ok(Choice { queue_index, offer, host_class }));
                    }
                    Err(reason) => refusal = Some(reason),
                }
            }
            first_refusal = first_refusal.or(refusal);
        }
        Ok(Err(first_refusal.unwrap_or(Refusal::NothingQueued)))
    }
}

/// Returns the platforms whose programs this computer runs, its own first.
pub(super) fn platforms() -> impl Iterator<Item = &'static str> {
    let native = platforms::native();
    let alternatives = ALTERNATIVE_PLATFORMS.into_iter().filter(move |&(platform, _)| Some(platform) == native);
    native.into_iter().chain(alternatives.map(|(_, other)| other))
}

fn owner(project_preferences: Option<&str>) -> User {
    User {
        id: UserId(0),
        name: String::new(),
        email: String::new(),
        cross_project_id: String::new(),
        team: None,
        settings: UserSettings {
            project_preferences: project_preferences.map(String::from),
            ..UserSettings::default()
        },
        created_at: crate::now(),
        credit: Default::default(),
    }
}

/// Returns the system's name and version. On Linux the version ends with the kernel's and the C library's.
async fn describe_system() -> (String, String) {
    let uname = rustix::system::uname();
    let name = uname.sysname().to_string_lossy().into_owned();
    let kernel = uname.release().to_string_lossy().into_owned();
    if !cfg!(target_os = "linux") {
        return (name, kernel);
    }
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let release_field = |name| field(&release, name, '=').unwrap_or_default().trim_matches('"');
    let library = super::gpus::output_of("getconf", &["GNU_LIBC_VERSION"]).await.unwrap_or_default();
    let library = library.trim().strip_prefix("glibc ").map(|version| format!("|libc {version}")).unwrap_or_default();
    (format!("{name} {}", release_field("NAME")), format!("{} [{kernel}{library}]", release_field("PRETTY_NAME")))
}

/// Returns the value on the first line of the form `name SEPARATOR value`.
pub(super) fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// Reads a line of `/proc` such as `VmRSS: 12 kB`, as bytes.
pub(super) fn kibibytes(text: &str, name: &str) -> Option<u64> {
    Some(field(text, name, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

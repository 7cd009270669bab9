//! The options of `config.xml` that steer the scheduler.

use crate::number::parse_integer;
use crate::options::OptionReader;
use crate::{Config, ConfigElement, Diagnostics, Pattern};
use muster_protocol::Time;
use muster_protocol::units::parse_client_version;
use std::time::Duration;

const ANY_COUNT: std::ops::RangeInclusive<u32> = 0..=u32::MAX;
const DEFAULT_NEW_ACCOUNT_INSTANCES: u32 = 16;

impl Config {
    /// Whether volunteers are strangers: anyone can sign up, or each user's results are checked by another user.
    pub fn is_public(&self) -> bool {
        self.dispatch.one_per_user || !self.site.sign_up.closed
    }

    /// Returns how many instances an account may hold before it has returned any, or `None` if accounts are not
    /// limited.
    pub fn new_account_limit(&self) -> Option<u32> {
        let default = self.is_public().then_some(DEFAULT_NEW_ACCOUNT_INSTANCES);
        self.dispatch.new_account_limit.or(default).filter(|&limit| limit > 0)
    }
}

/// The options that decide which hosts are sent any work at all.
#[derive(Clone, Debug, PartialEq)]
pub struct HostFilterConfig {
    /// Whether no host is sent work.
    pub closed: bool,
    pub ended: bool,
    pub min_client: u32,
    /// An announced higher minimum client version, and when it takes effect.
    pub announced_min_client: Option<(u32, Time)>,
    /// Patterns matched against the OS name and version, joined by a tab. `banned_processors` is matched in the same
    /// way against the processor's vendor and model.
    pub banned_systems: Vec<Pattern>,
    pub banned_processors: Vec<Pattern>,
    pub min_send_interval: Duration,
}

impl HostFilterConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> HostFilterConfig {
        let mut client =
            |name| options.parsed(name, "write a version such as 70200", |text| parse_client_version(text).ok());
        let [min_client, announced] = ["min_core_client_version", "min_core_client_version_announced"].map(&mut client);
        let deadline = options.number("min_core_client_upgrade_deadline", 0.0..=1e12);
        let mut banned_processors = options.patterns("ban_cpu");
        if options.flag("no_amd_k6") {
            banned_processors.extend(Pattern::new("AMD.*\t.*Family 5 Model 8 Stepping 0"));
        }
        HostFilterConfig {
            closed: options.flag("dont_send_jobs"),
            ended: options.flag("ended"),
            min_client: min_client.unwrap_or(0),
            announced_min_client: announced.zip(deadline.map(|seconds| Time::from_unix_seconds(seconds as i64))),
            banned_systems: options.patterns("ban_os"),
            banned_processors,
            min_send_interval: options.seconds("min_sendwork_interval").unwrap_or_default(),
        }
    }
}

/// The homogeneous redundancy level, which decides which hosts may have the instances of one job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RedundancyLevel {
    #[default]
    Any,
    /// Hosts with the same operating system and processor family.
    Fine,
    /// Hosts with the same operating system and kind of processor.
    Coarse,
}

/// The options that decide what is sent, and how much. A limit of zero means no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct DispatchConfig {
    /// Whether a user may have only one instance of each job.
    pub one_per_user: bool,
    pub one_per_host: bool,
    pub max_per_reply_per_core: u32,
    /// How many cores a coprocessor counts as, in `max_per_reply_per_core` and in the daily quota.
    pub gpu_multiplier: u32,
    pub max_cores: u32,
    pub max_in_progress_per_core: u32,
    pub max_in_progress_per_device: u32,
    pub daily_quota: u32,
    /// The value that the admin set. [`Config::new_account_limit`] gives the value in force.
    new_account_limit: Option<u32>,

    pub random_factor: f64,
    pub prefer_primary_platform: bool,
    pub estimate_from_pfc: bool,
    pub estimate_without_statistics: bool,

    pub redundancy: RedundancyLevel,
    /// `<hr_class_static>`: whether a job keeps its redundancy class even after all its instances have failed.
    pub keep_commitments: bool,
    pub ignore_deadlines: bool,
    pub simulate_workload: bool,
    pub disk_reserve: u64,
    /// `<user_filter>`: whether a job's batch number is the id of the only user who may run it.
    pub batch_id_is_user_id: bool,

    pub resend_lost: bool,
    pub send_aborts: bool,
    pub targeted: bool,
    pub broadcast: bool,
    pub non_cpu_intensive: bool,
    pub keywords: bool,
    pub size_classes: bool,
    pub accelerate_batches: bool,
}

/// The default is what an empty `config.xml` gives.
impl Default for DispatchConfig {
    fn default() -> DispatchConfig {
        DispatchConfig::read(&mut OptionReader::new(&ConfigElement::default(), &mut Diagnostics::new(String::new())))
    }
}

impl DispatchConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> DispatchConfig {
        let size_classes = options.flag("size_classes");
        let accelerate_batches = options.flag("batch_accel");
        if size_classes
            && accelerate_batches
            && let Some(option) = options.section.child("batch_accel")
        {
            let problem =
                "<batch_accel> and <size_classes> conflict, because they use an app's size classes in different ways";
            options.diagnostics.error(option.line, problem, "keep one of them");
        }
        DispatchConfig {
            one_per_user: options.flag("one_result_per_user_per_wu"),
            one_per_host: options.flag("one_result_per_host_per_wu"),
            max_per_reply_per_core: options.count("max_wus_to_send", ANY_COUNT).unwrap_or(10),
            gpu_multiplier: options.count("gpu_multiplier", 0..=10_000).unwrap_or(0),
            max_cores: options.count("max_ncpus", ANY_COUNT).filter(|&cores| cores > 0).unwrap_or(64),
            max_in_progress_per_core: options.count("max_wus_in_progress", ANY_COUNT).unwrap_or(0),
            max_in_progress_per_device: options.count("max_wus_in_progress_gpu", ANY_COUNT).unwrap_or(0),
            daily_quota: options.count("daily_result_quota", ANY_COUNT).unwrap_or(0),
            new_account_limit: options.count("max_wus_new_account", ANY_COUNT),
            random_factor: options.number("version_select_random_factor", 0.0..=1000.0).unwrap_or(1.0),
            prefer_primary_platform: options.flag("prefer_primary_platform"),
            estimate_from_pfc: options.flag("estimate_flops_from_hav_pfc"),
            estimate_without_statistics: options.flag("rte_no_stats"),
            redundancy: options
                .parsed("homogeneous_redundancy", "write 1 for fine, 2 for coarse or 0", |text| {
                    match if text.is_empty() { 1 } else { parse_integer(text)? } {
                        0 => Some(RedundancyLevel::Any),
                        1 => Some(RedundancyLevel::Fine),
                        2 => Some(RedundancyLevel::Coarse),
                        _ => None,
                    }
                })
                .unwrap_or_default(),
            keep_commitments: options.flag("hr_class_static"),
            ignore_deadlines: options.flag("ignore_delay_bound"),
            simulate_workload: options.flag("workload_sim"),
            disk_reserve: (options.number("default_disk_min_free_gb", 0.0..=1e6).unwrap_or(1.0) * 2f64.powi(30)) as u64,
            batch_id_is_user_id: options.flag("user_filter"),
            resend_lost: options.flag("resend_lost_results"),
            send_aborts: options.flag("send_result_abort"),
            targeted: options.flag("enable_assignment"),
            broadcast: options.flag("enable_assignment_multi"),
            non_cpu_intensive: options.flag("non_cpu_intensive"),
            keywords: options.flag("keyword_sched"),
            size_classes,
            accelerate_batches,
        }
    }
}

/// The options for sending urgent jobs, such as retries, to hosts that have proved fast and correct.
#[derive(Clone, Debug, PartialEq)]
pub struct ReliabilityConfig {
    /// Jobs of this priority or more need a reliable host.
    pub from_priority: Option<i32>,
    pub max_turnaround: Option<Duration>,
    /// The fraction of the usual delay bound that such a job is given.
    pub deadline_fraction: Option<f64>,
    /// The priority that a retry gains. If this is zero, `faultless_retry_boost` applies to the retry of a job that has
    /// had no error.
    pub retry_boost: i32,
    pub faultless_retry_boost: i32,
}

impl ReliabilityConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> ReliabilityConfig {
        let mut priority = |name| options.number(name, -1e9..=1e9).map_or(0, |priority| priority as i32);
        ReliabilityConfig {
            from_priority: Some(priority("reliable_on_priority")).filter(|&priority| priority != 0),
            retry_boost: priority("reliable_priority_on_over"),
            faultless_retry_boost: priority("reliable_priority_on_over_except_error"),
            max_turnaround: options.seconds("reliable_max_avg_turnaround").filter(|span| !span.is_zero()),
            deadline_fraction: options.number("reliable_reduced_delay_bound", 0.0..=1.0).filter(|&share| share > 0.01),
        }
    }
}

/// Which of its decisions the scheduler logs. These options do not affect the decisions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoggingConfig {
    pub versions: bool,
    pub quotas: bool,
    pub sends: bool,
}

impl LoggingConfig {
    pub(crate) fn read(options: &mut OptionReader<'_, '_>) -> LoggingConfig {
        // BOINC's new projects have level 3, at which it logs none of this either.
        let everything = options.count("sched_debug_level", ANY_COUNT).is_some_and(|level| level > 3);
        LoggingConfig {
            versions: options.flag("debug_version_select") | everything,
            quotas: options.flag("debug_quota") | everything,
            sends: options.flag("debug_send") | options.any_flag("debug_") | everything,
        }
    }
}

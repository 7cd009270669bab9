//! Works out a host's effective resources and preferences from its request, its owner and the project's settings.

use crate::HostSpeeds;
use muster_config::DispatchConfig;
use muster_model::{UserSettings, Version};
use muster_plan_classes::CandidateHost;
use muster_protocol::UserId;
use muster_protocol::preferences::{ComputingPreferences, Keywords, ProjectPreferences};
use muster_protocol::request::{HostCapacity, HostProfile, SchedulerRequest};

/// Run-time estimates believe a claimed core speed up to this value, even if it is above the project's cap.
pub(crate) const MAX_PLAUSIBLE_CORE_FLOPS: f64 = 2e10;

/// A host's effective platforms, capacity, speed and preferences for one request.
pub struct EffectiveHost<'a> {
    pub(crate) profile: &'a HostProfile,
    /// The host's platforms that the project knows, best first. Empty on the anonymous platform.
    pub(crate) platforms: Vec<&'a str>,
    pub(crate) anonymous: bool,
    pub(crate) capacity: HostCapacity,
    /// The cores available to a job that asks for a shape. The project's core limit is not applied here, because it
    /// holds only for plan classes and for counts of instances.
    pub(crate) usable_cores: u32,
    /// All the host's cores, usable or not, up to the project's core limit.
    pub(crate) cores: u32,
    /// The speed of one core, as used for plan classes and credit.
    pub(crate) capped_flops: f64,
    /// The speed of one core, as used for run-time estimates before there are measurements.
    pub(crate) estimated_flops: f64,
    pub(crate) computing: ComputingPreferences,
    /// The account's computing preferences are newer than any that the client has.
    pub(crate) has_stale_preferences: bool,
    pub(crate) preferences: ProjectPreferences,
    pub(crate) keywords: Keywords,
}

impl<'a> EffectiveHost<'a> {
    pub fn new(
        request: &'a SchedulerRequest,
        user: &UserSettings,
        venue: &str,
        options: &DispatchConfig,
        speeds: &HostSpeeds,
        is_known: impl Fn(&str) -> bool,
    ) -> EffectiveHost<'a> {
        let profile = &request.profile;
        let state = &request.host_state;
        let read = |xml: &Option<String>| xml.as_ref().and_then(|xml| ComputingPreferences::read(xml, venue));
        let of_account = read(&user.computing_preferences);
        let of_client = read(&request.stored_preferences);
        let client_time = of_client
            .iter()
            .chain(&state.working_preferences)
            .map(|preferences| preferences.modified_at)
            .fold(0.0, f64::max);
        let newer = of_account.filter(|account| account.modified_at > client_time);
        let computing = state.working_preferences.or(newer).or(of_client).or(of_account).unwrap_or_default();
        let preferences =
            user.project_preferences.as_ref().map(|xml| ProjectPreferences::read(xml, venue)).unwrap_or_default();

        let mut capacity = state.capacity(profile, &computing, options.disk_reserve);
        let wanted_cores = Some(preferences.max_cores).filter(|&cores| cores > 0).unwrap_or(u32::MAX);
        let usable_cores = capacity.cores.min(wanted_cores);
        capacity.cores = usable_cores.min(options.max_cores);
        let anonymous = request.is_anonymous();
        let mut platforms = Vec::new();
        for platform in profile.platforms.iter().map(String::as_str).filter(|name| !anonymous && is_known(name)) {
            if !platforms.contains(&platform) {
                platforms.push(platform);
            }
        }
        let capped_flops = speeds.capped(profile.flops);
        EffectiveHost {
            profile,
            platforms,
            anonymous,
            capacity,
            usable_cores,
            cores: profile.cores.min(options.max_cores),
            capped_flops,
            estimated_flops: profile.flops.min(MAX_PLAUSIBLE_CORE_FLOPS).max(capped_flops),
            computing,
            has_stale_preferences: newer.is_some(),
            keywords: state.keywords.clone().unwrap_or_else(|| preferences.keywords.clone()),
            preferences,
        }
    }

    pub fn platforms(&self) -> &[&str] {
        &self.platforms
    }

    /// Whether the host has the version's platform, and a C library that is new enough for it.
    pub(crate) fn has_system_for(&self, version: &Version) -> bool {
        let has_glibc = |needed| self.profile.glibc() >= Some(needed);
        self.platforms.contains(&version.platform.as_str()) && version.package.min_glibc.is_none_or(has_glibc)
    }

    /// The host as a plan class sees it.
    pub fn candidate(&self, user: UserId) -> CandidateHost<'_> {
        CandidateHost {
            profile: self.profile,
            platform: self.platforms.first().copied().unwrap_or_default(),
            cores: self.capacity.cores,
            memory: self.capacity.memory,
            cpu_flops: self.capped_flops,
            user,
            project_preferences: &self.preferences.xml,
        }
    }

    pub(crate) fn primary_platform(&self) -> &'a str {
        self.profile.platforms.first().map_or("", String::as_str)
    }

    /// Whether a job that needs this much memory is too large for a 32-bit program on this system.
    pub(crate) fn needs_64_bits(&self, memory: u64) -> bool {
        let platform = self.primary_platform();
        let gigabytes = match () {
            () if platform.contains("linux") => 3,
            () if platform.contains("darwin") || platform.contains("solaris") => 4,
            () => 2,
        };
        memory > gigabytes << 30
    }
}

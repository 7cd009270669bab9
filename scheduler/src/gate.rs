//! Decides whether a host may be sent any work at all.

use crate::{Refusal, RequestContext};
use muster_config::Pattern;

impl RequestContext<'_> {
    /// Returns a refusal if the host may be sent no work. A refused host's reports are still accepted.
    pub(crate) fn check_gate(&self) -> Result<(), Refusal> {
        let gate = &self.config().host_filter;
        let profile = &self.request.profile;
        let effective_host = &self.effective_host;
        let banned = |patterns: &[Pattern], kind: &str, name: &str| {
            patterns
                .iter()
                .any(|pattern| pattern.is_match(&format!("{kind}\t{name}")))
                .then(|| format!("{kind} {name}"))
        };
        let announced_min =
            gate.announced_min_client.filter(|&(_, from)| from <= self.round.now).map_or(0, |(version, _)| version);
        let same_key = |key: &String| key.split_whitespace().eq(self.round.code_sign_key.split_whitespace());
        let platform = || effective_host.primary_platform().to_owned();
        let is_supported = || {
            self.round
                .catalog
                .live_versions()
                .any(|version| effective_host.platforms.contains(&version.platform.as_str()))
        };

        if self.caller.host.settings.banned {
            Err(Refusal::Banned)
        } else if profile.client_version < gate.min_client.max(announced_min) {
            Err(Refusal::OldClient { needed: gate.min_client.max(announced_min), has: profile.client_version })
        } else if let Some(name) = banned(&gate.banned_systems, &profile.os_name, &profile.os_version) {
            Err(Refusal::BannedSystem { name })
        } else if let Some(name) = banned(&gate.banned_processors, &profile.cpu_vendor, &profile.cpu_model) {
            Err(Refusal::BannedProcessor { name })
        } else if !effective_host.anonymous && effective_host.platforms.is_empty() {
            Err(Refusal::UnknownPlatform { platform: platform() })
        } else if !self.request.code_sign_key.as_ref().is_none_or(same_key) {
            Err(Refusal::ForeignSigningKey)
        } else if gate.ended || gate.closed {
            Err(if gate.ended { Refusal::Ended } else { Refusal::Closed })
        } else if self.budget.is_work_requested()
            && !effective_host.anonymous
            && !is_supported()
            && self.has_any_version()
        {
            Err(Refusal::UnsupportedPlatform { platform: platform() })
        } else {
            Ok(())
        }
    }

    /// Whether the project has any live version. A project without one has not started yet, so a host is not told that
    /// its platform is unsupported.
    fn has_any_version(&self) -> bool {
        self.round.catalog.live_versions().next().is_some()
    }
}

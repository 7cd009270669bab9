//! Checks whether one version may be used for a queue's jobs on this host.

use crate::choice::{SendPurpose, VersionQuery};
use crate::refusal::require;
use crate::version_match::{CandidateVersion, VersionMatch};
use crate::{Refusal, RequestContext};
use muster_model::Version;
use muster_protocol::VersionNumber;
use muster_protocol::files::Package;
use std::sync::Arc;

impl RequestContext<'_> {
    /// Returns the version as this host would run it, if the host may be sent an instance with it now.
    pub(crate) fn check_candidate(
        &mut self,
        query: &VersionQuery<'_>,
        candidate: CandidateVersion<'_>,
    ) -> Result<Arc<VersionMatch>, Refusal> {
        let matched = self.check_suitability(query, candidate)?;
        self.check_pause(query, candidate)?;
        self.check_limits_and_demand(query, &matched)?;
        if let CandidateVersion::Project(version) = candidate {
            let lowest = version.settings.min_client;
            let highest = version.settings.max_client;
            let has = self.request.profile.client_version;
            let admitted = (lowest.unwrap_or(0)..=highest.unwrap_or(u32::MAX)).contains(&has);
            require(admitted, Refusal::ClientVersion { lowest, highest, has })?;
        }
        Ok(matched)
    }

    /// Applies the tests whose outcome does not depend on what the host holds or asks for.
    pub(crate) fn check_suitability(
        &mut self,
        query: &VersionQuery<'_>,
        candidate: CandidateVersion<'_>,
    ) -> Result<Arc<VersionMatch>, Refusal> {
        let VersionQuery { app, queue, .. } = *query;
        match candidate {
            CandidateVersion::Project(version) => self.check_version(query, version)?,
            CandidateVersion::Anonymous(_, version) => {
                require(
                    app.settings.min_version.is_none_or(|lowest| version.number >= lowest),
                    Refusal::NoAnonymousVersion,
                )?;
                self.check_program(query, version.number, &version.platform, None)?;
            }
        }
        let key = (queue.submission, candidate.key());
        let matched = match self.granted_matches.get(&key) {
            Some(known) => known.clone(),
            None => {
                let matched = self
                    .match_version(app, candidate)
                    .and_then(|unshaped| self.grant_resources(app, queue, &unshaped).map(Arc::new));
                self.granted_matches.entry(key).or_insert(matched).clone()
            }
        }?;
        self.check_resource(&matched).map(|()| matched)
    }

    fn check_version(&self, query: &VersionQuery<'_>, version: &Version) -> Result<(), Refusal> {
        let VersionQuery { app, queue, jobs, .. } = query;
        let is_current = || {
            app.is_live(version)
                && (queue.attributes.pinned_version.is_some()
                    || !app.is_superseded(version, self.effective_host.preferences.beta))
        };
        require(queue.lane.version.is_some() || is_current(), Refusal::Retired)?;
        self.round.catalog.check_files(version.package.files().map(|signed| &signed.file))?;
        self.check_program(query, version.number, &version.platform, Some(&version.package))?;
        require(!version.settings.beta || self.effective_host.preferences.beta, Refusal::Beta)?;
        let bounds = self.round.project_config.classes.job_bounds(&version.plan_class);
        let overlaps = bounds.jobs.start() <= jobs.end() && jobs.start() <= bounds.jobs.end();
        require(overlaps && bounds.batches.contains(&queue.batch.0), Refusal::OutOfBounds)
    }

    fn check_program(
        &self,
        query: &VersionQuery<'_>,
        number: VersionNumber,
        platform: &str,
        package: Option<&Package>,
    ) -> Result<(), Refusal> {
        let attributes = &query.queue.attributes;
        let memory = query.queue.cost.memory;
        if let Some(pinned) = attributes.pinned_version.filter(|&pinned| pinned != number) {
            return Err(Refusal::Pinned { number: pinned });
        }
        require(
            platform.contains("64") || !self.effective_host.needs_64_bits(memory),
            Refusal::Needs64Bits { memory },
        )?;
        require(attributes.argument_passing.is_supported_by(package, &query.queue.layout), Refusal::NeedsWrapper)
    }

    fn check_resource(&self, matched: &VersionMatch) -> Result<(), Refusal> {
        let resource = &matched.usage.resource;
        let is_plain = resource.is_cpu() && matched.version.cores == 1.0;
        require(is_plain || self.request.host_state.knows_plan_classes, Refusal::ClientLacksPlanClasses)?;
        // The client would never start an instance that needs more devices than the host has.
        let has = if resource.is_cpu() { self.effective_host.usable_cores } else { self.budget.devices(resource) };
        require(
            matched.resource_units() <= has.into(),
            Refusal::TooFewDevices { resource: resource.clone(), needed: matched.resource_units(), has },
        )?;
        require(!self.effective_host.preferences.declines(resource), Refusal::ResourceDeclined)
    }

    /// Refuses a paused version. A lost instance is resent despite a pause, or its host would be blamed for losing it.
    fn check_pause(&self, query: &VersionQuery<'_>, candidate: CandidateVersion<'_>) -> Result<(), Refusal> {
        let CandidateVersion::Project(version) = candidate else { return Ok(()) };
        let is_paused =
            self.round.catalog.queues.pauses().withholds(query.queue.batch, version.id, self.caller.host.id);
        require(!is_paused || matches!(query.purpose, SendPurpose::Resend(_)), Refusal::Paused)
    }

    fn check_limits_and_demand(&self, query: &VersionQuery<'_>, matched: &VersionMatch) -> Result<(), Refusal> {
        let resource = &matched.usage.resource;
        match query.purpose {
            SendPurpose::Resend(earlier) if earlier == resource => {}
            SendPurpose::Resend(_) => self.check_limits(query.app, resource, false)?,
            SendPurpose::Fill(_) | SendPurpose::Assigned => {
                self.check_quota(&matched.key)?;
                self.check_limits(query.app, resource, true)?;
            }
        }
        if let SendPurpose::Fill(filled) = query.purpose {
            require(
                !self.needs_reliable(query.app, query.queue) || self.is_reliable(&matched.key),
                Refusal::Unreliable,
            )?;
            require(
                filled.is_none_or(|filled| filled == resource) && self.budget.wants(Some(resource)),
                Refusal::NotRequested,
            )?;
        }
        Ok(())
    }
}

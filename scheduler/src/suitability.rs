//! Checks whether one version may be used for a queue's jobs on this host.

use crate::choice::{Purpose, Question};
use crate::offer::{Offer, Program};
use crate::refusal::require;
use crate::{Refusal, Visit};
use muster_model::Version;
use muster_protocol::VersionNumber;
use muster_protocol::files::Package;
use std::sync::Arc;

impl Visit<'_> {
    /// Returns the version as this host would run it, if the host may be sent an instance with it now.
    pub(crate) fn consider(&mut self, query: &Question<'_>, candidate: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let matched = self.suitable(query, candidate)?;
        self.check_pause(query, candidate)?;
        self.check_moment(query, &matched)?;
        if let Program::Ours(version) = candidate {
            let lowest = version.settings.min_client;
            let highest = version.settings.max_client;
            let has = self.request.profile.client_version;
            let admitted = (lowest.unwrap_or(0)..=highest.unwrap_or(u32::MAX)).contains(&has);
            require(admitted, Refusal::ClientVersion { lowest, highest, has })?;
        }
        Ok(matched)
    }

    /// Applies the tests whose outcome does not depend on what the host holds or asks for.
    pub(crate) fn suitable(&mut self, query: &Question<'_>, candidate: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let Question { app, queue, .. } = *query;
        match candidate {
            Program::Ours(version) => self.check_version(query, version)?,
            Program::Theirs(_, version) => {
                require(app.settings.min_version.is_none_or(|lowest| version.number >= lowest), Refusal::NoOwnVersion)?;
                self.check_program(query, version.number, &version.platform, None)?;
            }
        }
        let key = (queue.submission, candidate.key());
        let matched = match self.tailored.get(&key) {
            Some(known) => known.clone(),
            None => {
                let matched =
                    self.offer(app, candidate).and_then(|unshaped| self.tailor(app, queue, &unshaped).map(Arc::new));
                self.tailored.entry(key).or_insert(matched).clone()
            }
        }?;
        self.check_offer(&matched).map(|()| matched)
    }

    fn check_version(&self, query: &Question<'_>, version: &Version) -> Result<(), Refusal> {
        let Question { app, queue, jobs, .. } = query;
        let is_current = || {
            app.is_live(version)
                && (queue.traits.pinned_version.is_some() || !app.is_superseded(version, self.facts.preferences.beta))
        };
        require(queue.lane.version.is_some() || is_current(), Refusal::Retired)?;
        self.setting.catalog.check_files(version.package.files().map(|signed| &signed.file))?;
        self.check_program(query, version.number, &version.platform, Some(&version.package))?;
        require(!version.settings.beta || self.facts.preferences.beta, Refusal::Beta)?;
        let bounds = self.setting.rules.classes.job_bounds(&version.plan_class);
        let overlaps = bounds.jobs.start() <= jobs.end() && jobs.start() <= bounds.jobs.end();
        require(overlaps && bounds.batches.contains(&queue.batch.0), Refusal::OutOfBounds)
    }

    fn check_program(
        &self,
        query: &Question<'_>,
        number: VersionNumber,
        platform: &str,
        package: Option<&Package>,
    ) -> Result<(), Refusal> {
        let attributes = &query.queue.traits;
        let memory = query.queue.cost.memory;
        if let Some(pinned) = attributes.pinned_version.filter(|&pinned| pinned != number) {
            return Err(Refusal::Pinned { number: pinned });
        }
        require(platform.contains("64") || !self.facts.needs_64_bits(memory), Refusal::Needs64Bits { memory })?;
        require(attributes.passing.suits(package, &query.queue.layout), Refusal::NeedsWrapper)
    }

    fn check_offer(&self, matched: &Offer) -> Result<(), Refusal> {
        let resource = &matched.usage.resource;
        let is_plain = resource.is_cpu() && matched.version.cores == 1.0;
        require(is_plain || self.request.situation.knows_plan_classes, Refusal::ClientLacksPlanClasses)?;
        // The client would never start an instance that needs more devices than the host has.
        let has = if resource.is_cpu() { self.facts.usable_cores } else { self.budget.devices(resource) };
        require(
            matched.share() <= has.into(),
            Refusal::TooFewDevices { resource: resource.clone(), needed: matched.share(), has },
        )?;
        require(!self.facts.preferences.declines(resource), Refusal::Declined)
    }

    /// Refuses a paused version. A lost instance is resent despite a pause, or its host would be blamed for losing it.
    fn check_pause(&self, query: &Question<'_>, candidate: Program<'_>) -> Result<(), Refusal> {
        let Program::Ours(version) = candidate else { return Ok(()) };
        let is_paused =
            self.setting.catalog.queues.pauses().withholds(query.queue.batch, version.id, self.caller.host.id);
        require(!is_paused || matches!(query.purpose, Purpose::Resend(_)), Refusal::Paused)
    }

    fn check_moment(&self, query: &Question<'_>, matched: &Offer) -> Result<(), Refusal> {
        let resource = &matched.usage.resource;
        match query.purpose {
            Purpose::Resend(earlier) if earlier == resource => {}
            Purpose::Resend(_) => self.check_limits(query.app, resource, false)?,
            Purpose::Fill(_) | Purpose::Assigned => {
                self.check_quota(&matched.key)?;
                self.check_limits(query.app, resource, true)?;
            }
        }
        if let Purpose::Fill(filled) = query.purpose {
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

//! Checks whether one version may be used for a queue's jobs on this host.

use crate::choice::{Purpose, Question};
use crate::offer::{Offer, Program};
use crate::refusal::require;
use crate::{Refusal, Version, Visit};
use muster_protocol::VersionNumber;
use muster_protocol::files::Package;
use std::sync::Arc;

impl Visit<'_> {
    /// Returns the version as this host would run it, if the host may be sent an instance with it now.
    pub(crate) fn consider(&mut self, question: &Question<'_>, program: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let offer = self.suitable(question, program)?;
        self.check_pause(question, program)?;
        self.check_moment(question, &offer)?;
        if let Program::Ours(version) = program {
            let lowest = version.settings.min_client;
            let highest = version.settings.max_client;
            let has = self.request.profile.client_version;
            let admitted = (lowest.unwrap_or(0)..=highest.unwrap_or(u32::MAX)).contains(&has);
            require(admitted, Refusal::ClientVersion { lowest, highest, has })?;
        }
        Ok(offer)
    }

    /// Applies the tests whose outcome does not depend on what the host holds or asks for.
    pub(crate) fn suitable(&mut self, question: &Question<'_>, program: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let Question { app, queue, .. } = *question;
        match program {
            Program::Ours(version) => self.check_version(question, version)?,
            Program::Theirs(_, own) => {
                require(app.settings.min_version.is_none_or(|lowest| own.number >= lowest), Refusal::NoOwnVersion)?;
                self.check_program(question, own.number, &own.platform, None)?;
            }
        }
        let key = (queue.submission, program.key());
        let offer = match self.tailored.get(&key) {
            Some(known) => known.clone(),
            None => {
                let offer =
                    self.offer(app, program).and_then(|natural| self.tailor(app, queue, &natural).map(Arc::new));
                self.tailored.entry(key).or_insert(offer).clone()
            }
        }?;
        self.check_offer(&offer).map(|()| offer)
    }

    fn check_version(&self, question: &Question<'_>, version: &Version) -> Result<(), Refusal> {
        let Question { app, queue, jobs, .. } = question;
        let is_current = || {
            app.is_live(version)
                && (queue.traits.pinned_version.is_some() || !app.is_superseded(version, self.facts.preferences.beta))
        };
        require(queue.lane.version.is_some() || is_current(), Refusal::Retired)?;
        self.setting.catalog.check_files(version.package.files().map(|signed| &signed.file))?;
        self.check_program(question, version.number, &version.platform, Some(&version.package))?;
        require(!version.settings.beta || self.facts.preferences.beta, Refusal::Beta)?;
        let bounds = self.setting.rules.classes.job_bounds(&version.plan_class);
        let overlaps = bounds.jobs.start() <= jobs.end() && jobs.start() <= bounds.jobs.end();
        require(overlaps && bounds.batches.contains(&queue.batch.0), Refusal::OutOfBounds)
    }

    fn check_program(
        &self,
        question: &Question<'_>,
        number: VersionNumber,
        platform: &str,
        package: Option<&Package>,
    ) -> Result<(), Refusal> {
        let traits = &question.queue.traits;
        let memory = question.queue.cost.memory;
        if let Some(pinned) = traits.pinned_version.filter(|&pinned| pinned != number) {
            return Err(Refusal::Pinned { number: pinned });
        }
        require(platform.contains("64") || !self.facts.needs_64_bits(memory), Refusal::Needs64Bits { memory })?;
        require(traits.passing.suits(package, &question.queue.layout), Refusal::NeedsWrapper)
    }

    fn check_offer(&self, offer: &Offer) -> Result<(), Refusal> {
        let resource = &offer.usage.resource;
        let is_plain = resource.is_cpu() && offer.version.cores == 1.0;
        require(is_plain || self.request.situation.knows_plan_classes, Refusal::ClientLacksPlanClasses)?;
        // The client would never start an instance that needs more devices than the host has.
        let has = if resource.is_cpu() { self.facts.usable_cores } else { self.budget.devices(resource) };
        require(
            offer.share() <= has.into(),
            Refusal::TooFewDevices { resource: resource.clone(), needed: offer.share(), has },
        )?;
        require(!self.facts.preferences.declines(resource), Refusal::Declined)
    }

    /// Refuses a paused version. A lost instance is resent despite a pause, or its host would be blamed for losing it.
    fn check_pause(&self, question: &Question<'_>, program: Program<'_>) -> Result<(), Refusal> {
        let Program::Ours(version) = program else { return Ok(()) };
        let is_paused =
            self.setting.catalog.queues.pauses().withholds(question.queue.batch, version.id, self.caller.host.id);
        require(!is_paused || matches!(question.purpose, Purpose::Resend(_)), Refusal::Paused)
    }

    fn check_moment(&self, question: &Question<'_>, offer: &Offer) -> Result<(), Refusal> {
        let resource = &offer.usage.resource;
        match question.purpose {
            Purpose::Resend(earlier) if earlier == resource => {}
            Purpose::Resend(_) => self.check_limits(question.app, resource, false)?,
            Purpose::Fill(_) | Purpose::Assigned => {
                self.check_quota(&offer.key)?;
                self.check_limits(question.app, resource, true)?;
            }
        }
        if let Purpose::Fill(filled) = question.purpose {
            require(
                !self.needs_reliable(question.app, question.queue) || self.is_reliable(&offer.key),
                Refusal::Unreliable,
            )?;
            require(
                filled.is_none_or(|it| it == resource) && self.budget.wants(Some(resource)),
                Refusal::NotRequested,
            )?;
        }
        Ok(())
    }
}

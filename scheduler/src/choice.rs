//! Chooses the version for a job. Only offers are remembered; whatever can change within a request is
//! tested afresh for each choice.

use crate::offer::{Offer, Program};
use crate::refusal::require;
use crate::{App, Queue, Refusal, Version, Visit};
use muster_protocol::Resource;
use muster_protocol::files::Package;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// To meet the request for this resource, or for any.
    Fill(Option<&'a Resource>),
    /// For a job that is meant for this host, which may use a resource that was not asked for.
    Assigned,
    /// Likewise, for a task that already counts against its quota, and against the limits of this resource.
    Resend(&'a Resource),
}

#[derive(Clone)]
pub(crate) struct Question<'a> {
    pub(crate) app: &'a App,
    pub(crate) queue: &'a Queue,
    /// The id of the job, or those of all the queue's.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) purpose: Purpose<'a>,
}

pub(crate) type Choice = (Arc<Offer>, Duration);

impl<'a> Visit<'a> {
    /// The version for a job and the time that the host is given, or else the nearest miss.
    pub(crate) fn choose(&mut self, question: &Question<'_>) -> Result<Choice, Refusal> {
        self.choose_by(question, |visit, offer| visit.fit(question.app, question.queue, offer))
    }

    /// The fastest version with which the job fits, among those for a requested resource if there are any.
    pub(crate) fn choose_by(
        &mut self,
        question: &Question<'_>,
        fit: impl Fn(&Self, &Offer) -> Result<Duration, Refusal>,
    ) -> Result<Choice, Refusal> {
        let mut best: Option<((bool, f64), Choice)> = None;
        let mut nearest: Option<Refusal> = None;
        let programs = self.programs(question);
        for &program in &programs {
            if let (Some((_, (found, _))), Program::Ours(version)) = (&best, program)
                && self.config().dispatch.prefer_primary_platform
                && found.version.platform != version.platform
            {
                break;
            }
            if matches!(question.purpose, Purpose::Fill(Some(resource)) if !self.runs_on(program, resource)) {
                continue;
            }
            match self.consider(question, program).and_then(|offer| Ok((fit(self, &offer)?, offer))) {
                Ok((time, offer)) => {
                    let merit = (self.budget.wants(Some(&offer.usage.resource)), offer.rank());
                    best = best.filter(|(earlier, _)| *earlier >= merit).or(Some((merit, (offer, time))));
                }
                Err(refusal) => nearest = nearest.filter(|it| it.nearness() >= refusal.nearness()).or(Some(refusal)),
            }
        }
        let nearest = nearest.filter(|refusal| *refusal != Refusal::Retired);
        best.map(|(_, choice)| choice).ok_or_else(|| nearest.unwrap_or_else(|| self.lack(question, &programs)))
    }

    /// The app's versions for the host's platforms, best platform first; or those that the volunteer supplies.
    pub(crate) fn programs<'q>(&self, question: &Question<'q>) -> Vec<Program<'q>>
    where
        'a: 'q,
    {
        let (app, committed) = (question.app, question.queue.lane.version);
        let own = self.request.situation.own_versions.iter().enumerate().filter(|(_, own)| own.app == app.name);
        let on_platform = |&platform: &&'a str| app.versions.iter().filter(move |version| version.platform == platform);
        let ours =
            self.facts.platforms.iter().flat_map(on_platform).filter(|it| committed.is_none_or(|id| id == it.id));
        ours.map(Program::Ours).chain(own.map(|(place, own)| Program::Theirs(place, own))).collect()
    }

    fn runs_on(&self, program: Program<'_>, resource: &Resource) -> bool {
        match program {
            Program::Ours(version) => self.setting.rules.classes.uses(&version.plan_class, resource),
            Program::Theirs(_, own) => own.coprocessor.as_ref().map_or(&Resource::CPU, |it| &it.0) == resource,
        }
    }

    /// Why there was no version even to consider.
    fn lack(&self, question: &Question<'_>, programs: &[Program<'_>]) -> Refusal {
        let is_live = |program: &&Program<'_>| !matches!(program, Program::Ours(it) if !question.app.is_live(it));
        let live = || programs.iter().filter(is_live);
        let has_device =
            |&program: &Program<'_>| self.budget.resources().any(|resource| self.runs_on(program, resource));
        if question.queue.lane.version.is_some() {
            if programs.iter().any(has_device) { Refusal::NotRequested } else { Refusal::CommittedElsewhere }
        } else if live().next().is_none() && self.facts.anonymous {
            Refusal::NoOwnVersion
        } else if live().next().is_none() {
            Refusal::NoPlatform { platform: self.facts.primary_platform().into() }
        } else if live().any(has_device) {
            Refusal::NoVersionForResource { needs: Vec::new() }
        } else {
            let resource = |program: &Program<'_>| match program {
                Program::Ours(version) => self.setting.rules.classes.resource(&version.plan_class),
                Program::Theirs(_, own) => own.coprocessor.clone().map(|(resource, _)| resource),
            };
            Refusal::NoVersionForResource {
                needs: Vec::from_iter(live().filter_map(resource).collect::<BTreeSet<_>>()),
            }
        }
    }

    pub(crate) fn consider(&mut self, question: &Question<'_>, program: Program<'_>) -> Result<Arc<Offer>, Refusal> {
        let offer = self.suitable(question, program)?;
        self.check_moment(question, &offer)?;
        if let Program::Ours(version) = program {
            let (lowest, highest) = (version.settings.min_client, version.settings.max_client);
            let has = self.request.profile.client_version;
            let admitted = (lowest.unwrap_or(0)..=highest.unwrap_or(u32::MAX)).contains(&has);
            require(admitted, Refusal::ClientVersion { lowest, highest, has })?;
        }
        Ok(offer)
    }

    /// The tests whose outcome does not change with what the host holds or asks for.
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
        self.check_program(question, version.number, &version.platform, Some(&version.package))?;
        require(!version.settings.beta || self.facts.preferences.beta, Refusal::Beta)?;
        let bounds = self.setting.rules.classes.job_bounds(&version.plan_class);
        let overlaps = bounds.jobs.start() <= jobs.end() && jobs.start() <= bounds.jobs.end();
        require(overlaps && bounds.batches.contains(&queue.batch.0), Refusal::OutOfBounds)
    }

    fn check_program(
        &self,
        question: &Question<'_>,
        number: muster_protocol::VersionNumber,
        platform: &str,
        package: Option<&Package>,
    ) -> Result<(), Refusal> {
        let (traits, memory) = (&question.queue.traits, question.queue.cost.memory);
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
        // The client would keep such a task waiting for ever.
        let has = if resource.is_cpu() { self.facts.usable_cores } else { self.budget.devices(resource) };
        require(
            offer.share() <= has.into(),
            Refusal::TooFewDevices { resource: resource.clone(), needed: offer.share(), has },
        )?;
        require(!self.facts.preferences.declines(resource), Refusal::Declined)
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

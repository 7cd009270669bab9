//! Chooses the app version for a job. Only each version's usage and speed on the host are cached. Whatever can change
//! within a request is tested again for each choice.

use crate::offer::{Offer, Program};
use crate::{App, Queue, Refusal, Visit};
use muster_protocol::Resource;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// Meets the work request for this resource, or for any resource if it is `None`.
    Fill(Option<&'a Resource>),
    /// Sends a job that is meant for this host. The job may use a resource that the host did not ask for.
    Assigned,
    /// Resends a lost instance, which may also use a resource that was not asked for. The instance already counts
    /// against the host's quota and against the limits of this resource.
    Resend(&'a Resource),
}

/// The app, queue, jobs and purpose for which a version is to be chosen.
#[derive(Clone)]
pub(crate) struct Question<'a> {
    pub(crate) app: &'a App,
    pub(crate) queue: &'a Queue,
    /// The id of one job, or the range of ids of all the queue's jobs.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) purpose: Purpose<'a>,
}

pub(crate) type Choice = (Arc<Offer>, Duration);

impl<'a> Visit<'a> {
    /// Returns the version for a job and the time until its deadline, or else the refusal that came nearest to success.
    pub(crate) fn choose(&mut self, question: &Question<'_>) -> Result<Choice, Refusal> {
        self.choose_by(question, |visit, offer| visit.fit(question.app, question.queue, offer))
    }

    /// Returns the fastest version that passes `fit`, preferring versions for a resource that the host asked for.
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

    /// Returns the app's versions for the host's platforms, best platform first, or the anonymous-platform versions
    /// that the volunteer supplies.
    pub(crate) fn programs<'q>(&self, question: &Question<'q>) -> Vec<Program<'q>>
    where
        'a: 'q,
    {
        let app = question.app;
        let committed = question.queue.lane.version;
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

    /// Returns the refusal that explains why there was no version to consider.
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
}

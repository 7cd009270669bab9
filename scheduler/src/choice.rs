//! Chooses the app version for a job. Only each version's usage and speed on the host are cached. Whatever can change
//! within a request is tested again for each choice.

use crate::offer::{Offer, Program};
use crate::{Queue, Refusal, Visit};
use muster_model::App;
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
    pub(crate) fn choose(&mut self, query: &Question<'_>) -> Result<Choice, Refusal> {
        self.choose_by(query, |context, matched| context.fit(query.app, query.queue, matched))
    }

    /// Returns the fastest version that passes `fit`, preferring versions for a resource that the host asked for.
    pub(crate) fn choose_by(
        &mut self,
        query: &Question<'_>,
        fit: impl Fn(&Self, &Offer) -> Result<Duration, Refusal>,
    ) -> Result<Choice, Refusal> {
        let mut best: Option<((bool, f64), Choice)> = None;
        let mut nearest: Option<Refusal> = None;
        let candidates = self.programs(query);
        for &candidate in &candidates {
            if let (Some((_, (chosen, _))), Program::Ours(version)) = (&best, candidate)
                && self.config().dispatch.prefer_primary_platform
                && chosen.version.platform != version.platform
            {
                break;
            }
            if matches!(query.purpose, Purpose::Fill(Some(resource)) if !self.runs_on(candidate, resource)) {
                continue;
            }
            match self.consider(query, candidate).and_then(|matched| Ok((fit(self, &matched)?, matched))) {
                Ok((time, matched)) => {
                    let rank = (self.budget.wants(Some(&matched.usage.resource)), matched.rank());
                    best = best.filter(|(earlier, _)| *earlier >= rank).or(Some((rank, (matched, time))));
                }
                Err(refusal) => {
                    nearest = nearest.filter(|earlier| earlier.nearness() >= refusal.nearness()).or(Some(refusal))
                }
            }
        }
        let nearest = nearest.filter(|refusal| *refusal != Refusal::Retired);
        best.map(|(_, choice)| choice).ok_or_else(|| nearest.unwrap_or_else(|| self.lack(query, &candidates)))
    }

    /// Returns the app's versions for the host's platforms, best platform first, or the anonymous-platform versions
    /// that the volunteer supplies.
    pub(crate) fn programs<'q>(&self, query: &Question<'q>) -> Vec<Program<'q>>
    where
        'a: 'q,
    {
        let app = query.app;
        let committed = query.queue.lane.version;
        let anonymous =
            self.request.situation.own_versions.iter().enumerate().filter(|(_, version)| version.app == app.name);
        let on_platform = |&platform: &&'a str| app.versions.iter().filter(move |version| version.platform == platform);
        let of_project = self
            .facts
            .platforms
            .iter()
            .flat_map(on_platform)
            .filter(|version| committed.is_none_or(|id| id == version.id));
        of_project.map(Program::Ours).chain(anonymous.map(|(index, version)| Program::Theirs(index, version))).collect()
    }

    fn runs_on(&self, candidate: Program<'_>, resource: &Resource) -> bool {
        match candidate {
            Program::Ours(version) => self.setting.rules.classes.uses(&version.plan_class, resource),
            Program::Theirs(_, version) => {
                version.coprocessor.as_ref().map_or(&Resource::CPU, |(used, _)| used) == resource
            }
        }
    }

    /// Returns the refusal that explains why there was no version to consider.
    fn lack(&self, query: &Question<'_>, candidates: &[Program<'_>]) -> Refusal {
        let is_live =
            |candidate: &&Program<'_>| !matches!(candidate, Program::Ours(version) if !query.app.is_live(version));
        let live = || candidates.iter().filter(is_live);
        let has_device =
            |&candidate: &Program<'_>| self.budget.resources().any(|resource| self.runs_on(candidate, resource));
        if query.queue.lane.version.is_some() {
            if candidates.iter().any(has_device) { Refusal::NotRequested } else { Refusal::CommittedElsewhere }
        } else if live().next().is_none() && self.facts.anonymous {
            Refusal::NoOwnVersion
        } else if live().next().is_none() {
            Refusal::NoPlatform { platform: self.facts.primary_platform().into() }
        } else if live().any(has_device) {
            Refusal::NoVersionForResource { needs: Vec::new() }
        } else {
            let resource = |candidate: &Program<'_>| match candidate {
                Program::Ours(version) => self.setting.rules.classes.resource(&version.plan_class),
                Program::Theirs(_, version) => version.coprocessor.clone().map(|(resource, _)| resource),
            };
            Refusal::NoVersionForResource {
                needs: Vec::from_iter(live().filter_map(resource).collect::<BTreeSet<_>>()),
            }
        }
    }
}

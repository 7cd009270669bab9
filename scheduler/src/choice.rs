//! Chooses the app version for a job. Only each version's usage and speed on the host are cached. Whatever can change
//! within a request is tested again for each choice.

use crate::version_match::{CandidateVersion, VersionMatch};
use crate::{Queue, Refusal, RequestContext};
use muster_model::App;
use muster_protocol::Resource;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendPurpose<'a> {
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
pub(crate) struct VersionQuery<'a> {
    pub(crate) app: &'a App,
    pub(crate) queue: &'a Queue,
    /// The id of one job, or the range of ids of all the queue's jobs.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) purpose: SendPurpose<'a>,
}

pub(crate) type VersionChoice = (Arc<VersionMatch>, Duration);

impl<'a> RequestContext<'a> {
    /// Returns the version for a job and the time until its deadline, or else the refusal that came nearest to success.
    pub(crate) fn choose_version(&mut self, query: &VersionQuery<'_>) -> Result<VersionChoice, Refusal> {
        self.choose_version_by(query, |context, matched| context.check_fit(query.app, query.queue, matched))
    }

    /// Returns the fastest version that passes `fit`, preferring versions for a resource that the host asked for.
    pub(crate) fn choose_version_by(
        &mut self,
        query: &VersionQuery<'_>,
        fit: impl Fn(&Self, &VersionMatch) -> Result<Duration, Refusal>,
    ) -> Result<VersionChoice, Refusal> {
        let mut best: Option<((bool, f64), VersionChoice)> = None;
        let mut nearest: Option<Refusal> = None;
        let candidates = self.candidate_versions(query);
        for &candidate in &candidates {
            if let (Some((_, (chosen, _))), CandidateVersion::Project(version)) = (&best, candidate)
                && self.config().dispatch.prefer_primary_platform
                && chosen.version.platform != version.platform
            {
                break;
            }
            if matches!(query.purpose, SendPurpose::Fill(Some(resource)) if !self.runs_on(candidate, resource)) {
                continue;
            }
            match self.check_candidate(query, candidate).and_then(|matched| Ok((fit(self, &matched)?, matched))) {
                Ok((time, matched)) => {
                    let rank = (self.budget.wants(Some(&matched.usage.resource)), matched.rank());
                    best = best.filter(|(earlier, _)| *earlier >= rank).or(Some((rank, (matched, time))));
                }
                Err(refusal) => nearest = nearest.filter(|earlier| earlier.rank() >= refusal.rank()).or(Some(refusal)),
            }
        }
        let nearest = nearest.filter(|refusal| *refusal != Refusal::Retired);
        best.map(|(_, choice)| choice)
            .ok_or_else(|| nearest.unwrap_or_else(|| self.no_version_refusal(query, &candidates)))
    }

    /// Returns the app's versions for the host's platforms, best platform first, or the anonymous-platform versions
    /// that the volunteer supplies.
    pub(crate) fn candidate_versions<'q>(&self, query: &VersionQuery<'q>) -> Vec<CandidateVersion<'q>>
    where
        'a: 'q,
    {
        let app = query.app;
        let committed = query.queue.lane.version;
        let anonymous = self
            .request
            .host_state
            .anonymous_versions
            .iter()
            .enumerate()
            .filter(|(_, version)| version.app == app.name);
        let on_platform = |&platform: &&'a str| app.versions.iter().filter(move |version| version.platform == platform);
        let of_project = self
            .effective_host
            .platforms
            .iter()
            .flat_map(on_platform)
            .filter(|version| committed.is_none_or(|id| id == version.id));
        of_project
            .map(CandidateVersion::Project)
            .chain(anonymous.map(|(index, version)| CandidateVersion::Anonymous(index, version)))
            .collect()
    }

    fn runs_on(&self, candidate: CandidateVersion<'_>, resource: &Resource) -> bool {
        match candidate {
            CandidateVersion::Project(version) => self.round.project_config.classes.uses(&version.plan_class, resource),
            CandidateVersion::Anonymous(_, version) => {
                version.coprocessor.as_ref().map_or(&Resource::CPU, |(used, _)| used) == resource
            }
        }
    }

    /// Returns the refusal that explains why there was no version to consider.
    fn no_version_refusal(&self, query: &VersionQuery<'_>, candidates: &[CandidateVersion<'_>]) -> Refusal {
        let is_live = |candidate: &&CandidateVersion<'_>| !matches!(candidate, CandidateVersion::Project(version) if !query.app.is_live(version));
        let live = || candidates.iter().filter(is_live);
        let has_device = |&candidate: &CandidateVersion<'_>| {
            self.budget.resources().any(|resource| self.runs_on(candidate, resource))
        };
        if query.queue.lane.version.is_some() {
            if candidates.iter().any(has_device) { Refusal::NotRequested } else { Refusal::CommittedElsewhere }
        } else if live().next().is_none() && self.effective_host.anonymous {
            Refusal::NoAnonymousVersion
        } else if live().next().is_none() {
            Refusal::NoPlatform { platform: self.effective_host.primary_platform().into() }
        } else if live().any(has_device) {
            Refusal::NoVersionForResource { needs: Vec::new() }
        } else {
            let resource = |candidate: &CandidateVersion<'_>| match candidate {
                CandidateVersion::Project(version) => self.round.project_config.classes.resource(&version.plan_class),
                CandidateVersion::Anonymous(_, version) => version.coprocessor.clone().map(|(resource, _)| resource),
            };
            Refusal::NoVersionForResource {
                needs: Vec::from_iter(live().filter_map(resource).collect::<BTreeSet<_>>()),
            }
        }
    }
}

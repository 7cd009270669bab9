//! Lists the versions that are considered for a queue's jobs on a host.

use crate::Queue;
use crate::request::RequestInputs;
use muster_model::{App, Version};
use muster_plan_classes::PlanClasses;
use muster_protocol::request::AnonymousVersion;
use muster_protocol::{Resource, VersionId, VersionNumber};
use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendPurpose<'a> {
    /// Meets the work request for this resource, or for any resource if it is `None`.
    Fill(Option<&'a Resource>),
    /// Sends a job that is meant for this host. The job may use a resource that the host did not ask for.
    Assigned,
    /// Resends a lost instance, which may also use a resource that was not asked for. The instance already counts
    /// against the host's quota and against the limits of its earlier resource.
    Resend(&'a LostInstance<'a>),
}

/// An instance that its host has lost, and the time left to resend it in.
#[derive(PartialEq)]
pub(crate) struct LostInstance<'a> {
    pub(crate) resource: &'a Resource,
    pub(crate) time_left: Duration,
    /// The deadline is extended only for an instance that would take at most this long.
    pub(crate) max_seconds_to_extend: f64,
}

/// The app, queue, jobs and purpose for which a version is to be chosen.
#[derive(Clone)]
pub(crate) struct VersionQuery<'a> {
    pub(crate) app: &'a App,
    pub(crate) queue: &'a Queue,
    /// The id of one job, or the range of ids of all the queue's jobs.
    pub(crate) jobs: RangeInclusive<i64>,
    pub(crate) purpose: SendPurpose<'a>,
    /// The versions that are left out. `None` stands for the programs that the volunteer supplies.
    pub(crate) excluded: Vec<Option<VersionId>>,
}

impl<'a> VersionQuery<'a> {
    /// Builds a query for all the jobs of a queue.
    pub(crate) fn new(app: &'a App, queue: &'a Queue, purpose: SendPurpose<'a>) -> VersionQuery<'a> {
        VersionQuery { app, queue, jobs: queue.jobs.clone(), purpose, excluded: Vec::new() }
    }

    /// Returns the versions to choose from. Retired ones are left out, so that a choice takes no longer as they add up.
    pub(crate) fn candidates(&self, inputs: &'a RequestInputs<'_>) -> impl Iterator<Item = CandidateVersion<'a>> {
        self.candidates_among(versions_for(self.app, self.queue), inputs)
    }

    /// Like [`Self::candidates`], but includes retired versions, for an explanation.
    pub(crate) fn all_candidates(&self, inputs: &'a RequestInputs<'_>) -> impl Iterator<Item = CandidateVersion<'a>> {
        self.candidates_among(self.app.versions.iter(), inputs)
    }

    /// Returns those of `versions` that are for the host's platforms, best platform first, or the anonymous-platform
    /// versions that the volunteer supplies.
    fn candidates_among(
        &self,
        versions: impl Iterator<Item = &'a Version> + Clone,
        inputs: &'a RequestInputs<'_>,
    ) -> impl Iterator<Item = CandidateVersion<'a>> {
        let app = self.app;
        let committed = self.queue.lane.version;
        let on_platform =
            move |&platform: &&'a str| versions.clone().filter(move |version| version.platform == platform);
        let on_platforms = inputs.effective_host.platforms.iter().flat_map(on_platform);
        let of_project = on_platforms.filter(move |version| committed.is_none_or(|id| id == version.id));
        let supplied = inputs.request.host_state.anonymous_versions.iter().enumerate();
        let anonymous = supplied.filter(move |(_, version)| version.app == app.name);
        of_project
            .map(CandidateVersion::Project)
            .chain(anonymous.map(|(index, version)| CandidateVersion::Anonymous(index, version)))
            .filter(|candidate| !self.excluded.contains(&candidate.of_project().map(|version| version.id)))
    }
}

/// Returns the versions that the queue's jobs are committed or pinned to, and the app's newest versions.
pub(super) fn versions_for<'a>(app: &'a App, queue: &Queue) -> impl Iterator<Item = &'a Version> + Clone + use<'a> {
    let committed = queue.lane.version;
    let pinned = queue.attributes.pinned_version;
    let is_named = move |version: &&Version| committed == Some(version.id) || pinned == Some(version.number);
    let searched = if committed.is_some() || pinned.is_some() { &app.versions[..] } else { &[] };
    searched.iter().filter(is_named).chain(app.newest_versions().filter(move |version| !is_named(version)))
}

#[derive(Clone, Copy)]
pub(crate) enum CandidateVersion<'a> {
    Project(&'a Version),
    /// An anonymous-platform version that the volunteer supplies, with its index in the request.
    Anonymous(usize, &'a AnonymousVersion),
}

impl<'a> CandidateVersion<'a> {
    pub(crate) fn of_project(self) -> Option<&'a Version> {
        if let CandidateVersion::Project(version) = self { Some(version) } else { None }
    }

    pub(crate) fn number(self) -> VersionNumber {
        match self {
            CandidateVersion::Project(version) => version.number,
            CandidateVersion::Anonymous(_, version) => version.number,
        }
    }

    pub(crate) fn platform(self) -> &'a str {
        match self {
            CandidateVersion::Project(version) => &version.platform,
            CandidateVersion::Anonymous(_, version) => &version.platform,
        }
    }

    pub(crate) fn plan_class(self) -> &'a str {
        match self {
            CandidateVersion::Project(version) => &version.plan_class,
            CandidateVersion::Anonymous(_, version) => &version.plan_class,
        }
    }

    pub(crate) fn is_live(self, app: &App) -> bool {
        self.of_project().is_none_or(|version| app.is_live(version))
    }

    pub(crate) fn runs_on(self, resource: &Resource, classes: &PlanClasses) -> bool {
        match self {
            CandidateVersion::Project(version) => classes.uses(&version.plan_class, resource),
            CandidateVersion::Anonymous(_, version) => {
                version.coprocessor.as_ref().map_or(&Resource::CPU, |(used, _)| used) == resource
            }
        }
    }
}

//! Sorts an app's versions into *kinds*: those for one platform and plan class. Honest answers of different kinds may
//! differ in any way, so only an answer of the same kind can show that another is wrong.

use crate::InstanceState::{Disagreed, Inconclusive};
use crate::{Instance, Job, Lane, Likeness};
use muster_protocol::VersionId;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A platform and plan class, identified by the app's first version for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionKind(pub VersionId);

/// The kinds of the versions of an app that has the default validator.
#[derive(Clone, Debug, Default)]
pub struct VersionKinds {
    pub by_version: BTreeMap<VersionId, VersionKind>,
    /// The kinds that have a version in use.
    pub live: BTreeSet<VersionKind>,
    /// The versions with a conda environment, whose libraries choose their code by the host's processor.
    pub with_environment: BTreeSet<VersionId>,
}

impl VersionKinds {
    /// Returns `None` for a program that the volunteer supplies, which is like no other.
    pub fn of_version(&self, version: Option<VersionId>) -> Option<VersionKind> {
        self.by_version.get(&version?).copied()
    }

    pub fn of(&self, instance: &Instance) -> Option<VersionKind> {
        self.of_version(instance.assignment.as_ref()?.version)
    }

    pub fn among<'a>(&self, instances: impl IntoIterator<Item = &'a Instance>) -> BTreeSet<VersionKind> {
        instances.into_iter().filter_map(|instance| self.of(instance)).collect()
    }

    /// Whether honest answers to the job may differ. Its outputs are otherwise compared byte for byte.
    pub fn allow_differences(&self, job: &Job) -> bool {
        let mut versions = job.instances.iter().filter_map(|instance| instance.assignment.as_ref()?.version);
        self.live.len() > 1
            || versions.any(|version| self.with_environment.contains(&version))
            || self.among(&job.instances).len() > 1
    }

    /// Whether an answer that does not agree with the job's is shown to be wrong. `confirmed` are the kinds that gave
    /// the job's answer.
    pub(crate) fn is_refuted(
        &self,
        instance: &Instance,
        likeness: Likeness,
        confirmed: &BTreeSet<VersionKind>,
    ) -> bool {
        let varies_by_host = instance.assignment.as_ref().is_some_and(|sent| {
            !sent.resource.is_cpu() || sent.version.is_some_and(|version| self.with_environment.contains(&version))
        });
        let excusable = if varies_by_host { Likeness::Similar } else { Likeness::Close };
        likeness > excusable && self.of(instance).is_some_and(|kind| confirmed.contains(&kind))
    }

    /// Returns the numbers of the instances without a majority that share their kind with no other.
    pub fn unpaired_in(&self, job: &Job) -> Vec<u32> {
        let differing = || job.current_instances().iter().filter(|it| matches!(it.state, Inconclusive | Disagreed));
        let is_paired = |kind| differing().filter(|other| self.of(other) == Some(kind)).count() > 1;
        differing().filter(|it| !self.of(it).is_some_and(is_paired)).map(|instance| instance.number).collect()
    }
}

impl Job {
    /// Returns the instances that were sent and whose answers may yet form a quorum.
    pub fn contenders(&self) -> impl Iterator<Item = &Instance> {
        self.current_instances().iter().filter(|instance| instance.state.is_alive() && instance.assignment.is_some())
    }

    /// Has the job wait among those that prefer hosts of this kind, or among those without such a preference.
    pub fn prefer_kind(&mut self, kind: Option<VersionKind>) {
        let lane = self.progress.lane;
        if lane.kind != kind && lane.class.is_none() {
            self.enter_lane(Lane { kind, ..lane });
        }
    }
}

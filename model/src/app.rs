//! Apps and their settings.

use crate::{Version, Versions};
use muster_config::{Config, RedundancyLevel};
use muster_plan_classes::{JobBounds, PlanClasses};
use muster_protocol::files::{ArchiveRole, SignedFile};
use muster_protocol::{AppId, Resource, VersionId, VersionNumber};
use muster_validator::credit::{PfcStats, Processor};
use muster_validator::{Divergences, JobTarget, ProcessingConfig, VersionKind, VersionKinds};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub struct App {
    pub id: AppId,
    pub name: String,
    pub quorum: u32,
    pub settings: AppSettings,
    pub processing: ProcessingConfig,
    pub pfc_stats: PfcStats,
    pub divergences: Divergences,
    pub versions: Versions,
}

/// An app's settings. They are stored as JSON, as a version's are, so the keys of both are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppSettings {
    /// The name shown to volunteers, if it differs from the app's name.
    pub title: Option<String>,
    /// Clients estimate an instance's remaining time from its fraction done alone.
    pub fraction_done_exact: bool,
    /// All instances of a job use the version of the first.
    pub homogeneous_app_version: bool,
    /// 1 for fine redundancy classes, 2 for coarse ones, 0 to use the project's setting.
    pub homogeneous_redundancy: u8,
    /// Jobs run once on hosts that have earned trust.
    pub adaptive_replication: bool,
    pub beta: bool,
    pub deprecated: bool,
    pub min_version: Option<VersionNumber>,
    pub non_cpu_intensive: bool,
    /// Hosts are preferably sent jobs whose sticky inputs they have.
    pub locality: bool,
    pub size_classes: u32,
    /// The app's deadlines are tested more strictly, and only hosts with credit get its jobs.
    pub hard: bool,
    /// After one error, a host is sent no more of that version for the rest of the day.
    pub punitive: bool,
    /// The names under which the app had jobs before it was renamed or removed. No other app may take one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub former_names: BTreeSet<String>,
}

impl App {
    /// Creates an app with the placeholder id 0. The real id is assigned when the app is stored.
    pub fn new(name: &str, quorum: u32) -> App {
        let settings = AppSettings::default();
        let processing = ProcessingConfig::default();
        let pfc_stats = PfcStats::default();
        let divergences = Divergences::default();
        App {
            id: AppId(0),
            name: name.into(),
            quorum,
            settings,
            processing,
            pfc_stats,
            divergences,
            versions: Versions::default(),
        }
    }

    pub fn title(&self) -> &str {
        self.settings.title.as_deref().unwrap_or(&self.name)
    }

    /// Returns the quorum that a job needs on an untrusted host, if adaptive replication applies to it. It never
    /// applies to a targeted job, which may have no second host to go to.
    pub fn adaptive_quorum(&self, replicas: u32, target: Option<JobTarget>) -> Option<u32> {
        let applies = self.settings.adaptive_replication && self.quorum > 1 && replicas == 1 && target.is_none();
        applies.then_some(self.quorum)
    }

    /// Returns the versions that are neither deprecated nor below the app's minimum. A job may be pinned to any of
    /// them.
    pub fn live_versions(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| self.is_live(version))
    }

    /// Returns the live versions that no release has superseded. Unless a job names a version, it is sent with one of
    /// these.
    pub fn newest_versions(&self) -> impl Iterator<Item = &Version> + Clone {
        self.versions.newest().filter(|version| self.is_live(version))
    }

    /// Returns the versions that new jobs are sent with, and the kind of processor that each uses. The processor
    /// follows from the plan class's definition, not its name.
    pub fn current_versions(&self, classes: &PlanClasses) -> Vec<(VersionId, Processor)> {
        let processor = |version: &Version| match classes.uses(&version.plan_class, &Resource::CPU) {
            true => Processor::Cpu,
            false => Processor::Coprocessor,
        };
        self.newest_versions().map(|version| (version.id, processor(version))).collect()
    }

    /// Whether the plan class of any version applies only to some job or batch ids.
    pub fn has_job_bounds(&self, classes: &PlanClasses) -> bool {
        self.versions.plan_classes().any(|class| classes.job_bounds(class) != JobBounds::default())
    }

    /// Returns the kinds of the app's versions, or `None` if the admin has chosen a validator or a way of keeping
    /// instances comparable.
    pub fn version_kinds(&self, config: &Config) -> Option<VersionKinds> {
        let is_homogeneous = self.settings.homogeneous_app_version
            || self.settings.homogeneous_redundancy != 0
            || config.dispatch.redundancy != RedundancyLevel::Any;
        if is_homogeneous || !self.processing.has_default_validator() {
            return None;
        }
        let mut kinds = VersionKinds::default();
        let mut first_versions = BTreeMap::new();
        for version in self.versions.iter() {
            let kind =
                *first_versions.entry((&version.platform, &version.plan_class)).or_insert(VersionKind(version.id));
            let is_environment = |signed: &SignedFile| signed.file.archive_role() == Some(ArchiveRole::Environment);
            kinds.by_version.insert(version.id, kind);
            kinds.live.extend(self.is_live(version).then_some(kind));
            kinds.with_environment.extend(version.package.files().any(is_environment).then_some(version.id));
        }
        Some(kinds)
    }

    /// Names a kind of version by its platform and plan class. `None` stands for the programs that volunteers supply.
    pub fn kind_name(&self, kind: Option<VersionKind>) -> String {
        match self.versions.iter().find(|version| Some(VersionKind(version.id)) == kind) {
            Some(version) if version.plan_class.is_empty() => version.platform.clone(),
            Some(version) => format!("{} ({})", version.platform, version.plan_class),
            None => "a volunteer's own program".into(),
        }
    }

    pub fn is_live(&self, version: &Version) -> bool {
        !version.deprecated && self.settings.min_version.is_none_or(|min| version.number >= min)
    }
}

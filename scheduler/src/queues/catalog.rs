//! The catalog: the apps, versions and open queues from which a round chooses.

use crate::{HostSpeeds, Opening, Queues, Refusal, ServerLoad};
use muster_model::{App, Version};
use muster_plan_classes::PlanClasses;
use muster_protocol::files::Download;
use muster_protocol::{AppId, BatchId, Resource, Time};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// The project-wide scheduling data, which a server keeps between rounds.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub apps: Arc<BTreeMap<AppId, App>>,
    pub platforms: Arc<BTreeSet<String>>,
    pub speeds: Arc<HostSpeeds>,
    pub queues: Arc<Queues>,
    /// The SHA-256 of each program or input that is missing from the file store, or damaged.
    pub damaged_files: Arc<BTreeSet<String>>,
    /// Whether any association has a limit on its work in progress.
    pub has_share_limits: bool,
    pub activity: RecentActivity,
    /// The openings of the open batches that found any host idle.
    pub openings: Arc<HashMap<BatchId, Opening>>,
    pub load: ServerLoad,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RecentActivity {
    /// How many hosts have called today, or yesterday if that is more.
    pub hosts: u64,
    /// The end of the last minute in which an instance was sent or returned, or of the last hour if that is long ago.
    pub last_work: Time,
}

impl Catalog {
    /// Returns a refusal if any of the files is missing or damaged.
    pub fn check_files<'a>(&self, files: impl IntoIterator<Item = &'a Download>) -> Result<(), Refusal> {
        if self.damaged_files.is_empty() {
            return Ok(());
        }
        let is_damaged = |file: &&Download| file.stored_hashes().any(|sha256| self.damaged_files.contains(sha256));
        files.into_iter().find(is_damaged).map_or(Ok(()), |file| Err(Refusal::DamagedFile { name: file.name.clone() }))
    }

    /// Whether a round needs to load the fair-share tree.
    pub fn needs_tree(&self) -> bool {
        self.queues.has_competing_batches || self.has_share_limits
    }

    /// Returns the newest versions of the apps in use. They have every platform and plan class that a live version has.
    pub(crate) fn newest_versions(&self) -> impl Iterator<Item = &Version> {
        self.apps.values().filter(|app| !app.settings.deprecated).flat_map(App::newest_versions)
    }

    pub(crate) fn has_version_for(&self, resource: &Resource, classes: &PlanClasses) -> bool {
        self.newest_versions().any(|version| classes.uses(&version.plan_class, resource))
    }

    /// Lists the CPU, each vendor's GPU and every other coprocessor that a live version's plan class names, each with
    /// whether any version uses it.
    pub fn resources(&self, classes: &PlanClasses) -> Vec<(Resource, bool)> {
        let named: BTreeSet<_> =
            self.newest_versions().filter_map(|version| classes.resource(&version.plan_class)).collect();
        let mut all: Vec<_> = [Resource::CPU].into_iter().chain(Resource::VENDORS.into_iter().rev()).collect();
        all.extend(named.into_iter().filter(|resource| !resource.is_cpu() && !Resource::VENDORS.contains(resource)));
        all.into_iter().map(|resource| (resource.clone(), self.has_version_for(&resource, classes))).collect()
    }
}

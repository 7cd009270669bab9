//! What a project offers: its apps, their versions, and the queues that have work.

use crate::Refusal;
use muster_protocol::reply::Build;
use muster_protocol::{AppId, BatchId, QueueId, VersionId};
use muster_validator::{Cost, Validator};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub apps: Arc<BTreeMap<AppId, App>>,
    /// In the order in which they are served.
    pub queues: Arc<Vec<Queue>>,
}

#[derive(Clone, Debug)]
pub struct App {
    pub id: AppId,
    pub name: String,
    pub quorum: u32,
    pub validator: Validator,
    pub versions: Vec<Version>,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub id: VersionId,
    pub deprecated: bool,
    pub build: Arc<Build>,
}

/// A line of jobs that are alike in all that decides who can run them, so fit is tested once for all.
#[derive(Clone, Debug)]
pub struct Queue {
    pub id: QueueId,
    pub batch: BatchId,
    pub app: AppId,
    pub cost: Cost,
    /// Its tasks keep their standard output, or have arguments that only the wrapper can pass on.
    pub needs_wrapper: bool,
}

impl App {
    pub fn live_versions(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| !version.deprecated)
    }

    /// The newest version for the best of the host's platforms that has one.
    pub(crate) fn version_for(&self, platforms: &[String], needs_wrapper: bool) -> Result<&Version, Refusal> {
        let on_platform = |platform| self.live_versions().filter(move |version| version.build.platform == platform);
        let suits = |version: &&Version| !needs_wrapper || version.build.package.wrapper.is_some();
        let platforms = || platforms.iter().map(String::as_str);
        let newest = |platform| on_platform(platform).filter(suits).max_by_key(|version| version.build.number);
        platforms().find_map(newest).ok_or_else(|| Refusal::NoVersion {
            app: self.name.clone(),
            platform: platforms().next().unwrap_or_default().into(),
            only_unwrapped: platforms().flat_map(on_platform).next().is_some(),
        })
    }
}

//! An app's versions. An app keeps every version that it ever had, so an index finds the few that are still sent.

use muster_protocol::files::Package;
use muster_protocol::{VersionId, VersionNumber};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug)]
pub struct Version {
    pub id: VersionId,
    pub number: VersionNumber,
    pub platform: String,
    pub plan_class: String,
    pub package: Arc<Package>,
    pub settings: VersionSettings,
    pub deprecated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionSettings {
    pub beta: bool,
    pub min_client: Option<u32>,
    pub max_client: Option<u32>,
}

/// A list of versions. Its index is built when it is first needed, and dropped when the list changes.
#[derive(Clone, Debug, Default)]
pub struct Versions {
    all: Vec<Version>,
    index: OnceLock<Index>,
}

#[derive(Clone, Debug)]
struct Index {
    newest: BTreeMap<VersionId, Newest>,
    plan_classes: BTreeSet<String>,
}

#[derive(Clone, Debug)]
struct Newest {
    position: usize,
    has_newer_beta: bool,
}

impl Versions {
    /// Returns the versions that are neither deprecated nor superseded, in order of id.
    pub fn newest(&self) -> impl Iterator<Item = &Version> + Clone {
        self.index().newest.values().map(|newest| &self.all[newest.position])
    }

    /// Whether the version is deprecated, or a newer one that is not has the same platform and plan class. A beta
    /// version counts only for testers, or releasing one would leave other volunteers with no version.
    pub fn is_superseded(&self, version: &Version, for_tester: bool) -> bool {
        self.index().newest.get(&version.id).is_none_or(|newest| for_tester && newest.has_newer_beta)
    }

    /// Returns each plan class that a version has, even a deprecated one.
    pub fn plan_classes(&self) -> impl Iterator<Item = &str> {
        self.index().plan_classes.iter().map(String::as_str)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::of(&self.all))
    }
}

impl Index {
    fn of(all: &[Version]) -> Index {
        let in_use = || all.iter().enumerate().filter(|(_, version)| !version.deprecated);
        let mut highest = HashMap::new();
        for (_, version) in in_use() {
            let key = (&version.platform, &version.plan_class, version.settings.beta);
            let number = highest.entry(key).or_insert(version.number);
            *number = version.number.max(*number);
        }
        let mut newest = BTreeMap::new();
        for (position, version) in in_use() {
            let has_newer = |beta| highest.get(&(&version.platform, &version.plan_class, beta)) > Some(&version.number);
            let [has_newer_release, has_newer_beta] = [false, true].map(has_newer);
            if !has_newer_release {
                newest.insert(version.id, Newest { position, has_newer_beta });
            }
        }
        Index { newest, plan_classes: all.iter().map(|version| version.plan_class.clone()).collect() }
    }
}

impl Deref for Versions {
    type Target = Vec<Version>;

    fn deref(&self) -> &Vec<Version> {
        &self.all
    }
}

impl DerefMut for Versions {
    fn deref_mut(&mut self) -> &mut Vec<Version> {
        self.index.take();
        &mut self.all
    }
}

impl FromIterator<Version> for Versions {
    fn from_iter<I: IntoIterator<Item = Version>>(versions: I) -> Versions {
        Versions { all: Vec::from_iter(versions), index: OnceLock::new() }
    }
}

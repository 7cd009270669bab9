//! What the `version` commands print.

use crate::listing::columns;
use muster_model::{App, Version};
use muster_project::operations::AddedVersion;
use muster_protocol::{VersionId, VersionNumber};
use serde::Serialize;
use std::fmt;

/// What tells a version from all others.
#[derive(Serialize)]
pub(super) struct VersionName<'a> {
    app: &'a str,
    version: String,
    version_num: VersionNumber,
    platform: &'a str,
    plan_class: &'a str,
}

impl<'a> VersionName<'a> {
    pub(super) fn new(app: &'a str, Version { number, platform, plan_class, .. }: &'a Version) -> VersionName<'a> {
        VersionName { app, version: number.to_string(), version_num: *number, platform, plan_class }
    }
}

impl fmt::Display for VersionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let VersionName { app, version, platform, plan_class, .. } = self;
        let class = if plan_class.is_empty() { String::new() } else { format!(" ({plan_class})") };
        write!(f, "{app} {version}{class} for {platform}")
    }
}

#[derive(Serialize)]
pub(super) struct VersionRow<'a> {
    id: VersionId,
    #[serde(flatten)]
    name: VersionName<'a>,
    wrapped: bool,
    beta: bool,
    deprecated: bool,
    pfc_n: u64,
    pfc_avg: f64,
    pfc_scale: Option<f64>,
    files: Vec<&'a str>,
    /// The program's path in its bundle.
    run: Option<&'a str>,
    checkpoints: &'a [String],
    /// The shared libraries that come along.
    libraries: &'a [String],
    min_glibc: Option<String>,
}
columns!(
    VersionRow<'_>: id, name.app, name.version, name.platform, name.plan_class, wrapped, beta, deprecated, min_glibc, files
);

impl<'a> VersionRow<'a> {
    pub(super) fn new(app: &'a App, version: &'a Version) -> VersionRow<'a> {
        let package = &version.package;
        let files = [&package.program].into_iter().chain(&package.extras);
        let pfc = app.pfc_stats.pfc(version.id);
        VersionRow {
            id: version.id,
            name: VersionName::new(&app.name, version),
            wrapped: package.wrapper.is_some(),
            beta: version.settings.beta,
            deprecated: version.deprecated,
            pfc_n: pfc.count,
            pfc_avg: pfc.mean,
            pfc_scale: app.pfc_stats.scales.get(&version.id).copied(),
            files: files.map(|signed| signed.file.name.as_str()).collect(),
            run: package.run.as_deref(),
            checkpoints: &package.checkpoints,
            libraries: &package.libraries,
            min_glibc: package.min_glibc.map(|(major, minor)| format!("{major}.{minor}")),
        }
    }
}

/// The keys of the first platform's version, and then the versions of all the platforms.
#[derive(Serialize)]
pub(super) struct AddReport<'a> {
    #[serde(flatten)]
    pub(super) first: Option<&'a AddedRow<'a>>,
    pub(super) versions: &'a [AddedRow<'a>],
}

#[derive(Serialize)]
pub(super) struct AddedRow<'a> {
    #[serde(flatten)]
    row: VersionRow<'a>,
    active_hosts: u64,
    matching_hosts: u64,
}

impl<'a> AddedRow<'a> {
    pub(super) fn new(app: &'a App, added: &'a AddedVersion) -> AddedRow<'a> {
        AddedRow {
            row: VersionRow::new(app, &added.version),
            active_hosts: added.active_hosts,
            matching_hosts: added.qualifying_hosts,
        }
    }
}

#[derive(Serialize)]
pub(super) struct ChangeReport {
    pub(super) versions: Vec<VersionId>,
    /// For `deprecate`: the tasks that still had one of the versions. With `--abort` they no longer do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tasks: Option<usize>,
}

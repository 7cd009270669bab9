//! Finds the folders `apps/APP/VERSION/PLATFORM[__CLASS]`.

use super::SyncReport;
use crate::error::{Context, Result};
use muster_config::{PROJECT_FILE, closest_match};
use muster_model::App;
use muster_protocol::VersionNumber;
use std::path::{Path, PathBuf};

/// The folder of one version, with the values that its path gives.
pub(super) struct VersionFolder<'a> {
    pub(super) folder: PathBuf,
    pub(super) app: &'a App,
    pub(super) number: VersionNumber,
    /// A warning that the folder's name may not give the intended version number.
    pub(super) number_warning: Option<String>,
    pub(super) platform: String,
    pub(super) plan_class: String,
}

/// Returns the version folders, sorted by app and then by version number.
pub(super) fn scan<'a>(
    tree: &Path,
    apps: &'a [App],
    platforms: &[String],
    report: &mut SyncReport,
) -> Vec<VersionFolder<'a>> {
    let mut found = Vec::new();
    let app_folders = if tree.symlink_metadata().is_ok() { folders(tree, report) } else { Vec::new() };
    for (name, folder) in app_folders {
        let Some(app) = apps.iter().find(|app| app.name == name) else {
            let fix = advice(&name, apps.iter().map(|app| &app.name), "app");
            report.errors.push(format!("{} is left out: there is no app {name:?}; {fix}", folder.display()));
            continue;
        };
        for (name, folder) in folders(&folder, report) {
            let Some(number) = version_number(&name) else {
                let reason = "its name is not a version number, such as 1.00";
                report.warnings.push(format!("{} is skipped: {reason}", folder.display()));
                continue;
            };
            let number_warning = (name.parse() != Ok(number))
                .then(|| format!("{} is version {number}, which is how BOINC reads that name", folder.display()));
            for (name, folder) in folders(&folder, report) {
                let (platform, plan_class) = name.split_once("__").unwrap_or((&name, ""));
                if platforms.iter().any(|known| known == platform) {
                    let platform = platform.into();
                    let plan_class = plan_class.into();
                    let number_warning = number_warning.clone();
                    found.push(VersionFolder { folder, app, number, number_warning, platform, plan_class });
                } else {
                    let fix = advice(platform, platforms, "platform");
                    let path = folder.display();
                    report.warnings.push(format!("{path} is skipped: there is no platform {platform:?}; {fix}"));
                }
            }
        }
    }
    found.sort_by_key(|version| (&version.app.name, version.number));
    found
}

/// Lists a folder's entries by name, leaving out those that start with a dot.
pub(super) fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let listed = std::fs::read_dir(folder).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let listed = listed.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let mut named: Vec<_> =
        listed.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    named.retain(|(name, _)| !name.starts_with('.'));
    named.sort();
    Ok(named)
}

fn folders(folder: &Path, report: &mut SyncReport) -> Vec<(String, PathBuf)> {
    let all = entries(folder).map_err(|error| report.errors.push(format!("{error:#}"))).unwrap_or_default();
    let (folders, files): (Vec<_>, _) = all.into_iter().partition(|(_, path)| path.is_dir());
    let stray = |(_, path): (_, PathBuf)| {
        format!("{} is skipped: a version's files go in APP/VERSION/PLATFORM/", path.display())
    };
    report.warnings.extend(files.into_iter().map(stray));
    folders
}

fn advice<'a>(name: &str, known: impl IntoIterator<Item = &'a String>, kind: &str) -> String {
    match closest_match(name, known.into_iter().map(String::as_str)) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("add its <{kind}> to {PROJECT_FILE}"),
    }
}

/// Parses a folder name as BOINC does, so that an imported project's folders match its existing versions.
fn version_number(name: &str) -> Option<VersionNumber> {
    let mut parts = name.split('.').map(|part| part.parse::<u32>().ok());
    let number = match (parts.next()??, parts.next()) {
        (whole, None) => whole,
        (major, Some(minor)) => major.checked_mul(100)?.checked_add(minor?)?,
    };
    (1..10_000_000).contains(&number).then_some(VersionNumber(number))
}

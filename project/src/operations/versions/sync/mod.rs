//! Updates the project from `project.xml` and the `apps/` tree, as BOINC's `xadd` and `update_versions` do.

mod project_xml;
mod publish;
mod tree;
mod version;

use super::check_class_exists;
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use muster_config::{APPS_FOLDER, PROJECT_FILE};
use muster_model::{App, Version};
use publish::PhysicalNames;
use serde::Serialize;
use std::collections::HashMap;
use tree::VersionFolder;

/// What a sync did, or what a dry run would do.
#[derive(Default)]
pub struct SyncReport {
    pub platforms: Vec<SyncChange>,
    pub apps: Vec<SyncChange>,
    /// The new versions, each with its app's name. In a dry run they have no ids.
    pub versions: Vec<(String, Version)>,
    pub known_versions: u64,
    pub warnings: Vec<String>,
    /// Each error caused only one app's folder or one version to be skipped.
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub struct SyncChange {
    pub name: String,
    #[serde(rename = "new")]
    pub is_new: bool,
}

pub async fn sync_versions(project: &Project, dry_run: bool) -> Result<SyncReport> {
    let list = project.folder.join(PROJECT_FILE);
    let tree = project.folder.join(APPS_FOLDER);
    ensure!(
        [&list, &tree].iter().any(|path| path.symlink_metadata().is_ok()),
        Invalid,
        "there is neither {} nor a folder {}; make them, or use `muster version add`",
        list.display(),
        tree.display()
    );
    let mut report = SyncReport::default();
    let (platforms, apps) = project_xml::add(project, &list, dry_run, &mut report).await?;
    let mut names = PhysicalNames::of(&apps);
    let mut seen = HashMap::new();
    for location in tree::scan(&tree, &apps, &platforms, &mut report) {
        let identity = (&location.app.name, location.number, location.platform.clone(), location.plan_class.clone());
        let outcome = match seen.insert(identity, location.folder.clone()) {
            Some(duplicate) => Err(Invalid(format!("{} is the same version; remove one", duplicate.display()))),
            None => add(project, &location, &mut names, dry_run, &mut report).await,
        };
        if let Err(error) = outcome {
            report.errors.push(format!("{} is left out: {error:#}", location.folder.display()));
        }
    }
    Ok(report)
}

async fn add(
    project: &Project,
    location: &VersionFolder<'_>,
    names: &mut PhysicalNames,
    dry_run: bool,
    report: &mut SyncReport,
) -> Result<()> {
    if let Some(known) = siblings(location.app, location).find(|version| version.number == location.number) {
        report.known_versions += 1;
        report.warnings.extend(version::changed_file_warning(location, known).await);
        return Ok(());
    }
    check_class_exists(project, &location.plan_class)?;
    let mut draft = version::read(project, location, &mut report.warnings).await?;
    names.check(project, &draft.version).await?;
    if !dry_run {
        draft.version = publish::publish(project, location.app, &draft).await?;
    }
    names.record(&draft.version);
    let newer = siblings(location.app, location)
        .find(|version| version.number > location.number && !version.deprecated && !version.settings.beta);
    let warning = |version: &Version| {
        format!("{} goes only to tasks that ask for it, since {} is newer", location.folder.display(), version.number)
    };
    report.warnings.extend(location.number_warning.clone().into_iter().chain(newer.map(warning)));
    report.versions.push((location.app.name.clone(), draft.version));
    Ok(())
}

fn siblings<'a>(app: &'a App, location: &'a VersionFolder<'_>) -> impl Iterator<Item = &'a Version> {
    app.versions
        .iter()
        .filter(|version| version.platform == location.platform && version.plan_class == location.plan_class)
}

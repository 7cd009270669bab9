//! Updates the project from `project.xml` and the `apps/` tree, as BOINC's `xadd` and `update_versions` do.

mod listed;
mod publish;
mod tree;
mod version;

use super::check_class_exists;
use crate::Project;
use anyhow::{Result, anyhow, ensure};
use muster_config::{APPS_FOLDER, PROJECT_FILE};
use muster_scheduler::{App, Version};
use publish::Names;
use std::collections::HashMap;
use tree::Place;

/// What a sync did, or what a dry run would do.
#[derive(Default)]
pub struct Synced {
    pub platforms: Vec<Change>,
    pub apps: Vec<Change>,
    /// The new versions, each with its app's name. In a dry run they have no ids.
    pub versions: Vec<(String, Version)>,
    pub known_versions: u64,
    pub warnings: Vec<String>,
    /// Each error caused only one app's folder or one version to be skipped.
    pub errors: Vec<String>,
}

pub struct Change {
    pub name: String,
    pub is_new: bool,
}

pub async fn sync_versions(project: &Project, dry_run: bool) -> Result<Synced> {
    let list = project.folder.join(PROJECT_FILE);
    let tree = project.folder.join(APPS_FOLDER);
    ensure!(
        [&list, &tree].iter().any(|path| path.symlink_metadata().is_ok()),
        "there is neither {} nor a folder {}; make them, or use `muster version add`",
        list.display(),
        tree.display()
    );
    let mut synced = Synced::default();
    let (platforms, apps) = listed::add(project, &list, dry_run, &mut synced).await?;
    let mut names = Names::of(&apps);
    let mut seen = HashMap::new();
    for place in tree::scan(&tree, &apps, &platforms, &mut synced) {
        let identity = (&place.app.name, place.number, place.platform.clone(), place.plan_class.clone());
        let outcome = match seen.insert(identity, place.folder.clone()) {
            Some(twin) => Err(anyhow!("{} is the same version; remove one", twin.display())),
            None => add(project, &place, &mut names, dry_run, &mut synced).await,
        };
        synced.errors.extend(outcome.err().map(|why| format!("{} is left out: {why:#}", place.folder.display())));
    }
    Ok(synced)
}

async fn add(
    project: &Project,
    place: &Place<'_>,
    names: &mut Names,
    dry_run: bool,
    synced: &mut Synced,
) -> Result<()> {
    if let Some(known) = siblings(place.app, place).find(|version| version.number == place.number) {
        synced.known_versions += 1;
        synced.warnings.extend(version::drift(place, known).await);
        return Ok(());
    }
    check_class_exists(project, &place.plan_class)?;
    let mut draft = version::read(project, place, &mut synced.warnings).await?;
    names.check(project, &draft.version).await?;
    if !dry_run {
        draft.version = publish::publish(project, place.app, &draft).await?;
    }
    names.note(&draft.version);
    let newer = siblings(place.app, place).find(|it| it.number > place.number && !it.deprecated && !it.settings.beta);
    let warning = |it: &Version| {
        format!("{} goes only to tasks that ask for it, since {} is newer", place.folder.display(), it.number)
    };
    synced.warnings.extend(place.odd_number.clone().into_iter().chain(newer.map(warning)));
    synced.versions.push((place.app.name.clone(), draft.version));
    Ok(())
}

fn siblings<'a>(app: &'a App, place: &'a Place<'_>) -> impl Iterator<Item = &'a Version> {
    app.versions.iter().filter(|it| it.platform == place.platform && it.plan_class == place.plan_class)
}

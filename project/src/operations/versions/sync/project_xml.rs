//! Adds and updates the platforms and apps of `project.xml`. It never removes one.

use super::{SyncChange, SyncReport};
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::Result;
use crate::operations::apps::check_name_is_fresh;
use muster_config::ProjectFile;
use muster_model::App;
use std::collections::BTreeMap;
use std::path::Path;

/// Applies `project.xml`. Returns the resulting platform names and apps, even in a dry run.
pub(super) async fn add(
    project: &Project,
    path: &Path,
    dry_run: bool,
    report: &mut SyncReport,
) -> Result<(Vec<String>, Vec<App>)> {
    let mut file = ProjectFile::default();
    if path.symlink_metadata().is_ok() {
        let (read, warnings) = muster_config::load(path, ProjectFile::read)?;
        report.warnings.extend(warnings.iter().map(ToString::to_string));
        file = read;
    }
    let mut session = project.database.write().await?;
    let mut platforms = BTreeMap::from_iter(session.platforms().await?);
    let mut changed = Vec::new();
    for listed in file.platforms {
        let known = platforms.get(&listed.name).cloned();
        let description = listed.title.or(known.clone()).unwrap_or(listed.name.clone());
        if known.as_ref() != Some(&description) {
            report.platforms.push(SyncChange { name: listed.name.clone(), is_new: known.is_none() });
            changed.push((listed.name, description));
        }
    }

    let mut apps: BTreeMap<_, _> = session.apps().await?.into_values().map(|app| (app.name.clone(), app)).collect();
    for listed in file.apps {
        let is_new = !apps.contains_key(&listed.name);
        let app = apps.entry(listed.name.clone()).or_insert(App::new(&listed.name, project.config().default_quorum));
        let before = app.settings.clone();
        if let Some(title) = listed.title.filter(|title| title != app.title()) {
            app.settings.title = Some(title);
        }
        if let Some(minimum) = listed.min_version {
            app.settings.min_version = Some(minimum).filter(|minimum| minimum.0 > 0);
        }
        if is_new {
            let added = session.add_app(app, crate::now()).await?;
            app.id = added.ok_or_else(|| Conflict(format!("the app {} was added meanwhile; try again", app.name)))?;
            check_name_is_fresh(&mut session, app.id, &app.name).await?;
        } else if app.settings != before {
            session.update_app(app).await?;
        } else {
            continue;
        }
        report.apps.push(SyncChange { name: listed.name, is_new });
    }
    session.store_platforms(&changed).await?;
    platforms.extend(changed);
    if !dry_run {
        session.commit().await?;
    }
    Ok((platforms.into_keys().collect(), apps.into_values().collect()))
}

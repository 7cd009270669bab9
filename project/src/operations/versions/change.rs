//! Changes app versions that exist, for example to deprecate or release them.

use crate::Project;
use muster_model::{App, Version};

/// Applies `change` to each version that `is_selected` accepts, and returns those versions.
pub async fn change_versions(
    project: &Project,
    is_selected: impl Fn(&App, &Version) -> bool,
    change: impl Fn(&mut Version),
) -> muster_db::Result<Vec<Version>> {
    let mut session = project.database.write().await?;
    let mut versions = Vec::new();
    for app in session.apps().await?.values() {
        versions.extend(app.versions.iter().filter(|version| is_selected(app, version)).cloned());
    }
    versions.iter_mut().for_each(change);
    session.update_versions(&versions).await?;
    session.commit().await?;
    Ok(versions)
}

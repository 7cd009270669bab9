//! Adds app versions, from the files that an admin names or from BOINC's `apps/` tree, and changes them.

mod add;
mod change;
mod signatures;
mod sync;

pub(super) use add::stored_environments;
pub use add::{AddedVersion, NewVersion, add_version};
pub use change::change_versions;
pub use signatures::sign_offline;
pub use sync::{SyncChange, SyncReport, sync_versions};

use super::batches::{finish_operation, resume_for_new_version};
use super::{FileSource, await_deleters};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Context, Result, bail, ensure};
use muster_model::Version;
use muster_protocol::files::Download;
use muster_protocol::names::check_plan_class;
use muster_protocol::{AppId, VersionId};

/// Checks that the plan class is defined. An empty name means no plan class.
pub(super) fn check_class_exists(project: &Project, name: &str) -> Result<()> {
    if name.is_empty() {
        return Ok(());
    }
    check_plan_class(name).map_err(Invalid)?;
    project.check_config_files()?;
    project.project_config().classes.check_defined(name).map_err(Invalid)
}

/// Records versions whose files are already `stored`. Returns `None`, and records none, if the app has one of them.
async fn record_versions(
    project: &Project,
    app: AppId,
    versions: &[Version],
    stored: Vec<(&Download, &FileSource)>,
) -> Result<Option<Vec<VersionId>>> {
    let digests: Vec<_> = stored.iter().map(|(file, _)| file.sha256.clone()).collect();
    await_deleters(project, &digests).await?;
    let mut session = project.database.write().await?;
    let mut ids = Vec::new();
    for version in versions {
        let Some(id) = session.add_version(app, version, crate::now()).await? else { return Ok(None) };
        ids.push(id);
    }
    let by_physical_name =
        |file: &Download| Some(Download { name: file.physical.as_ref()?.name.clone(), ..file.clone() });
    let files = versions.iter().flat_map(|version| version.package.files());
    let named: Vec<_> = files.filter_map(|signed| by_physical_name(&signed.file)).collect();
    if let Some(name) = session.name_downloads(&Vec::from_iter(&named), None).await? {
        bail!(Conflict, "another file has just been given the name {name}; rename this one");
    }
    let being_deleted = session.marked_for_deletion_among(&digests, crate::now()).await?;
    ensure!(
        being_deleted.is_empty(),
        Conflict,
        "an unused copy of one of the version's files is being deleted right now; try again"
    );
    for (file, source) in stored {
        project.files.ensure_published(file, source).await?;
    }
    let resumptions = resume_for_new_version(&mut session, app).await?;
    session.commit().await?;
    for operation in resumptions {
        finish_operation(project, operation)
            .await
            .context("the version is added; `serve` will retry the paused batches")?;
    }
    Ok(Some(ids))
}

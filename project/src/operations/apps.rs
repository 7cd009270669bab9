//! Adds apps and checks their settings.

use crate::Project;
use crate::error::ProjectError::{Conflict, Invalid};
use crate::error::{Result, ensure};
use muster_db::Session;
use muster_model::App;
use muster_protocol::AppId;
use muster_protocol::names::check_app_name;

pub async fn add_app(project: &Project, app: &App) -> Result<AppId> {
    check_app_name(&app.name).map_err(Invalid)?;
    check_replication(app)?;
    let mut session = project.database.write().await?;
    let added = session.add_app(app, crate::now()).await?;
    let id = added
        .ok_or_else(|| Conflict(format!("there is an app {} already; change it with `muster app set`", app.name)))?;
    check_name_is_fresh(&mut session, id, &app.name).await?;
    session.commit().await?;
    Ok(id)
}

/// Fails if another app had jobs under the name that `app` has just been given. A client knows a program by its app's
/// name and its version number, and does not download it again when the server describes those differently.
pub(super) async fn check_name_is_fresh(session: &mut Session, app: AppId, name: &str) -> Result<()> {
    ensure!(
        session.app_once_named(name).await?.is_none_or(|former| former == app),
        Conflict,
        "another app has had tasks as {name}, and volunteers' computers would run its program in place of this one's; \
         choose another name"
    );
    Ok(())
}

pub(super) fn check_replication(app: &App) -> Result<()> {
    ensure!(
        app.quorum > 1 || !app.settings.adaptive_replication,
        Invalid,
        "adaptive replication needs a quorum of 2 or more"
    );
    Ok(())
}

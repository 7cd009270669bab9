//! Adds apps and checks their settings.

use crate::Project;
use crate::error::ProjectError::{Conflict, Invalid};
use crate::error::{Result, ensure};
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
    session.commit().await?;
    Ok(id)
}

pub(super) fn check_replication(app: &App) -> Result<()> {
    ensure!(
        app.quorum > 1 || !app.settings.adaptive_replication,
        Invalid,
        "adaptive replication needs a quorum of 2 or more"
    );
    Ok(())
}

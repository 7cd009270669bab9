//! Lists the apps as a submitter sees them: what they can submit to, and nothing of how the admin runs them.

use crate::Project;
use crate::error::Result;
use muster_model::App;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AppSummary {
    pub name: String,
    /// The name that volunteers see.
    pub title: String,
    /// A deprecated app takes no submissions, and its tasks are not sent.
    pub deprecated: bool,
    /// How many instances of a task are compared, unless a submission says otherwise.
    pub quorum: u32,
    /// The versions that are in use, oldest first.
    pub versions: Vec<VersionSummary>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionSummary {
    /// The version's number, such as `1.02`.
    pub version: String,
    pub platform: String,
    /// Empty if the version has none.
    pub plan_class: String,
    /// A beta version goes only to volunteers who allow test work.
    pub beta: bool,
}

pub async fn list_apps(project: &Project) -> Result<Vec<AppSummary>> {
    Ok(project.database.snapshot().await?.apps().await?.values().map(AppSummary::from).collect())
}

impl From<&App> for AppSummary {
    fn from(app: &App) -> AppSummary {
        let versions = app.live_versions().map(|version| VersionSummary {
            version: version.number.to_string(),
            platform: version.platform.clone(),
            plan_class: version.plan_class.clone(),
            beta: version.settings.beta,
        });
        AppSummary {
            name: app.name.clone(),
            title: app.title().into(),
            deprecated: app.settings.deprecated,
            quorum: app.quorum,
            versions: versions.collect(),
        }
    }
}

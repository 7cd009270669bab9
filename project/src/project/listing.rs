//! Decides whether accounts may be listed publicly without their owners' consent.

use crate::error::Result;
use muster_db::Database;
use muster_model::ProjectConfig;
use serde::de::IgnoredAny;
use std::sync::Arc;

pub(super) async fn is_imported(database: &Database) -> Result<bool> {
    Ok(database.read().await?.import_journal::<IgnoredAny>().await?.is_some())
}

/// Only an imported project, whose volunteers joined under BOINC's policy, may list accounts without consent. Other
/// projects ignore `<export_needs_consent>`, which the first release wrote into every `config.xml` as 0.
pub(super) fn with_policy(mut project_config: ProjectConfig, is_imported: bool) -> ProjectConfig {
    if !is_imported {
        Arc::make_mut(&mut project_config.config).export.needs_consent = true;
    }
    project_config
}

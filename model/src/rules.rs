//! The settings that the admin writes in the project's files.

use muster_config::{Config, JobLimits};
use muster_plan_classes::PlanClasses;
use std::sync::Arc;

/// The scheduling settings that come from the admin's files.
#[derive(Clone, Debug)]
pub struct ProjectConfig {
    pub config: Arc<Config>,
    pub limits: JobLimits,
    pub classes: Arc<PlanClasses>,
}

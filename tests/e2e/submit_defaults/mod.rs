//! Tests that a submission does exactly what was asked, or is refused with the cause.

mod files;
mod keys;
mod precedence;
mod restarts;
mod tables;

use crate::support::project::Project;
use serde_json::Value;

/// Returns the arguments that the first task would get.
#[track_caller]
fn arguments(project: &Project, options: &str) -> Value {
    project.json(&format!("submit --app app --dry-run {options}"))["example"]["arguments"].take()
}

//! Describes held apps, as text and as JSON.

use muster_model::App;
use muster_protocol::text::without_control_chars;
use serde_json::{Value, json};

/// Returns `None` unless the app is held.
pub fn describe(app: &App) -> Option<String> {
    let name = &app.name;
    let reason = app.processing.held.as_ref()?;
    Some(without_control_chars(&format!("the app {name} is held, until `muster app set {name} --release`: {reason}")))
}

pub fn to_json(app: &App) -> Option<Value> {
    Some(json!({"app": app.name, "reason": app.processing.held.as_ref()?}))
}

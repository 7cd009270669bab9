//! Describes held apps, as text and as JSON.

use muster_model::App;
use muster_protocol::words::harmless;
use serde_json::{Value, json};

/// Returns `None` unless the app is held.
pub fn line(app: &App) -> Option<String> {
    let name = &app.name;
    let reason = app.handling.held.as_ref()?;
    Some(harmless(&format!("the app {name} is held, until `muster app set {name} --release`: {reason}")))
}

pub fn to_json(app: &App) -> Option<Value> {
    Some(json!({"app": app.name, "reason": app.handling.held.as_ref()?}))
}

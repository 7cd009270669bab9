//! Describes held apps, as text and as JSON. A held app's jobs are neither sent nor validated until it is released.

use muster_model::App;
use muster_protocol::text::without_control_chars;
use serde::Serialize;

#[derive(Serialize)]
pub struct AppHold<'a> {
    app: &'a str,
    reason: &'a str,
}

impl AppHold<'_> {
    /// Returns `None` unless the app is held.
    pub fn of(app: &App) -> Option<AppHold<'_>> {
        Some(AppHold { app: &app.name, reason: app.processing.held.as_ref()? })
    }
}

/// Returns `None` unless the app is held.
pub fn describe(app: &App) -> Option<String> {
    let AppHold { app, reason } = AppHold::of(app)?;
    Some(without_control_chars(&format!("the app {app} is held, until `muster app set {app} --release`: {reason}")))
}

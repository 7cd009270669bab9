//! Reports whether each daemon and periodic task in a `config.xml` is built in, run or dropped.

use crate::output::without_control_chars;
use muster_config::{Daemon, DaemonAction};
use muster_protocol::units::duration_text;
use serde_json::{Value, json};
use std::path::Path;

/// Describes what happens to a daemon, as JSON and as a line of text.
pub(super) fn describe(file: &Path, daemon: &Daemon) -> (Value, String) {
    let (key, detail) = match daemon.action() {
        DaemonAction::BuiltIn(how) => ("built_in", how.into()),
        DaemonAction::Run => ("run", describe_schedule(daemon)),
        DaemonAction::Dropped(reason) => ("dropped", reason.into()),
    };
    let kind = if daemon.period.is_some() { "task" } else { "daemon" };
    let command = &daemon.command;
    let object = json!({
        "file": file.display().to_string(),
        "line": daemon.line,
        "kind": kind,
        "command": command,
        "status": key,
        "detail": detail,
    });
    (object, without_control_chars(&format!("{kind:6}  {:8}  {command}: {detail}", key.replace('_', " "))))
}

fn describe_schedule(daemon: &Daemon) -> String {
    let when =
        daemon.period.map_or("all the time".into(), |period| format!("every {}", duration_text(period.as_secs_f64())));
    format!("{when}, by {}", daemon.host.as_ref().map_or("one server".into(), |host| format!("a server on {host}")))
}

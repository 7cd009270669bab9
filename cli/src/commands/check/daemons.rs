//! Reports whether each daemon and periodic task in a `config.xml` is built in, run or dropped.

use crate::output::without_control_chars;
use muster_config::{Daemon, DaemonAction};
use muster_protocol::units::duration_text;
use serde::Serialize;
use std::path::Path;

/// What muster does with one daemon or periodic task.
#[derive(Serialize)]
pub(super) struct DaemonReport {
    file: String,
    line: usize,
    kind: &'static str,
    command: String,
    status: &'static str,
    detail: String,
}

impl DaemonReport {
    pub(super) fn new(file: &Path, daemon: &Daemon) -> DaemonReport {
        let (status, detail) = match daemon.action() {
            DaemonAction::BuiltIn(how) => ("built_in", how.into()),
            DaemonAction::Run => ("run", describe_schedule(daemon)),
            DaemonAction::Dropped(reason) => ("dropped", reason.into()),
        };
        let kind = if daemon.period.is_some() { "task" } else { "daemon" };
        let file = file.display().to_string();
        DaemonReport { file, line: daemon.line, kind, command: daemon.command.clone(), status, detail }
    }

    pub(super) fn text(&self) -> String {
        let DaemonReport { kind, command, status, detail, .. } = self;
        without_control_chars(&format!("{kind:6}  {:8}  {command}: {detail}", status.replace('_', " ")))
    }
}

fn describe_schedule(daemon: &Daemon) -> String {
    let when =
        daemon.period.map_or("all the time".into(), |period| format!("every {}", duration_text(period.as_secs_f64())));
    format!("{when}, by {}", daemon.host.as_ref().map_or("one server".into(), |host| format!("a server on {host}")))
}

//! One run of a script, within its time limit.

use super::environment::project_command;
use super::exit::{ScriptExit, last_line};
use super::group::ProcessGroup;
use super::parse::{ScriptRole, is_source};
use super::worker_error::WorkerError;
use crate::Project;
use futures::FutureExt;
use muster_protocol::text::replace_nul;
use muster_protocol::units::duration_text;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::timeout;

/// At least this many bytes are kept from the end of stdout, and of stderr.
const KEPT_OUTPUT_BYTES: usize = 512 << 10;
/// How long to wait for a script's last output. A child that it left running may hold the pipes open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

pub struct ScriptCall {
    /// The script's name in messages, such as "the assimilator collect.sh".
    label: String,
    folder: PathBuf,
    command: Command,
    time_limit: Duration,
    /// The file that an interpreter is to run.
    source: Option<PathBuf>,
}

impl ScriptCall {
    pub fn new(project: &Project, role: ScriptRole, argv: &[impl AsRef<OsStr>], seconds: u64) -> ScriptCall {
        let program = argv.first().map(|word| word.as_ref().to_string_lossy()).unwrap_or_default();
        let (mut command, folder) = project_command(project, argv);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let source = argv.get(1).map(|word| word.as_ref().to_string_lossy()).filter(|word| is_source(&program, word));
        let name = source.as_ref().unwrap_or(&program);
        let label = format!("the {} {}", role.name(), name.strip_prefix("../").unwrap_or(name));
        let source = source.map(|source| folder.join(&*source));
        ScriptCall { label, folder, command, time_limit: Duration::from_secs(seconds), source }
    }

    pub fn with_env(mut self, variable: &str, value: impl AsRef<OsStr>) -> ScriptCall {
        self.command.env(variable, value);
        self
    }

    pub async fn run(self) -> Result<ScriptExit, WorkerError> {
        let label = &self.label;
        let started = std::fs::create_dir_all(&self.folder)
            .and_then(|()| self.source.iter().try_for_each(|source| std::fs::File::open(source).map(drop)))
            .and_then(|()| ProcessGroup::start(self.command));
        let advice =
            "it must exist, be executable, and start with a line such as #!/bin/sh that has no Windows line end";
        let (group, mut child) = started.map_err(|error| {
            WorkerError::transient(format!("{label} cannot be started"), format!("{error}; {advice}"))
        })?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let status = {
            let read_stdout = read_tail(child.stdout.take(), &mut stdout);
            let read_stderr = read_tail(child.stderr.take(), &mut stderr);
            let mut reading =
                std::pin::pin!(futures::future::maybe_done(futures::future::join(read_stdout, read_stderr)));
            let read_on = reading.as_mut().then(|()| std::future::pending());
            let status = timeout(self.time_limit, async {
                tokio::select! { status = child.wait() => status, never = read_on => never }
            })
            .await;
            // A script that ended by itself may leave processes running. One that timed out is killed with them.
            if status.is_ok() {
                group.release()
            } else {
                drop(group)
            }
            let _ = timeout(DRAIN_TIMEOUT, reading).await;
            status
        };
        let [stdout, stderr] = [stdout, stderr].map(|bytes| replace_nul(&String::from_utf8_lossy(&bytes)));
        match status {
            Ok(Ok(status)) => ScriptExit::from_status(self.label, status, stdout, &stderr),
            Ok(Err(error)) => Err(WorkerError::transient(format!("cannot get the exit status of {label}"), error)),
            Err(_) => {
                let limit = duration_text(self.time_limit.as_secs_f64());
                Err(WorkerError::failure(
                    format!("{label} was stopped after {limit}; if it needs longer, raise --script-timeout"),
                    last_line(&stderr),
                ))
            }
        }
    }
}

async fn read_tail(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while let Ok(1..) = pipe.read_buf(kept).await {
        if kept.len() > 2 * KEPT_OUTPUT_BYTES {
            kept.drain(..KEPT_OUTPUT_BYTES);
        }
    }
}

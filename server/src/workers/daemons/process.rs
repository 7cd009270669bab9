//! One run of a daemon or periodic task, with its log.

use muster_config::Daemon;
use muster_project::Project;
use muster_project::scripts::group::{ProcessGroup, SHELL};
use muster_project::scripts::project_command;
use muster_project::scripts::worker_error::WorkerError;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use tokio::process::Child;

const LOG_FOLDER: &str = "log";
const LOG_TAIL_BYTES: u64 = 4096;

/// How a program ended when it had not been told to stop.
pub(super) struct DaemonExit {
    pub(super) is_success: bool,
    /// Describes the exit. It is set even on success, because a daemon is not meant to exit.
    pub(super) error: WorkerError,
}

/// Runs the program, and returns `None` if `stop` completes first. No process that it started is left running.
pub(super) async fn run(project: &Project, daemon: &Daemon, stop: impl Future<Output = ()>) -> Option<DaemonExit> {
    let name = daemon.invocation().name;
    let log = log_path(daemon);
    let failure = |cause: String, detail: String| {
        Some(DaemonExit { is_success: false, error: WorkerError::transient(cause, detail) })
    };
    let path = project.folder.join(&log);
    let (output, start) = match open_log(&path) {
        Ok(opened) => opened,
        Err(error) => return failure(format!("{} cannot be written", log.display()), error.to_string()),
    };
    let (group, mut child) = match start_in_group(project, daemon, output) {
        Ok(started) => started,
        Err(error) => {
            let advice = "it must be in bin/ or on the PATH, be executable, and start with a line such as #!/bin/sh";
            return failure(format!("{name} cannot be started"), format!("{error}; {advice}"));
        }
    };
    tracing::info!(daemon = %name, log = %log.display(), "started a daemon");
    let status = tokio::select! {
        status = child.wait() => status,
        () = stop => {
            group.hang_up(&mut child).await;
            tracing::info!(daemon = %name, "stopped a daemon");
            return None;
        }
    };
    let how = status.as_ref().map_or_else(|error| format!("has an unknown exit status: {error}"), describe);
    let error = WorkerError::transient(
        format!("{name} {how}; see {}", log.display()),
        last_line(&path, start).unwrap_or_default(),
    );
    Some(DaemonExit { is_success: status.is_ok_and(|status| status.success()), error })
}

fn describe(status: &ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("crashed, with signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

fn start_in_group(project: &Project, daemon: &Daemon, output: File) -> io::Result<(ProcessGroup, Child)> {
    let through_shell = [SHELL, "-c", &daemon.command].map(String::from);
    let argv = if daemon.use_shell { &through_shell[..] } else { &daemon.words };
    let (mut command, folder) = project_command(project, argv);
    fs::create_dir_all(folder)?;
    command.stdout(output.try_clone()?).stderr(output);
    ProcessGroup::start(command)
}

/// Returns the log's path relative to the project folder, named as BOINC names it.
fn log_path(daemon: &Daemon) -> PathBuf {
    let default_name = format!("{}.{}", daemon.invocation().name, if daemon.period.is_some() { "out" } else { "log" });
    Path::new(LOG_FOLDER).join(daemon.output.as_ref().unwrap_or(&default_name))
}

/// Opens the log for appending, and returns it with its current length.
fn open_log(path: &Path) -> io::Result<(File, u64)> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    Ok((file, length))
}

/// Returns the last non-blank line written at or after offset `start`.
fn last_line(path: &Path, start: u64) -> Option<String> {
    let length = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut file = File::open(path).ok()?;
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(length.saturating_sub(LOG_TAIL_BYTES).max(start))).ok()?;
    file.take(LOG_TAIL_BYTES).read_to_end(&mut end).ok()?;
    String::from_utf8_lossy(&end).lines().rfind(|line| !line.trim().is_empty()).map(String::from)
}

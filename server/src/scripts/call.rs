//! One run of a script, and what its ending means.

use super::words::{Role, is_source, locate};
use super::{PROGRAM_FOLDER, WORKING_FOLDER};
use crate::Project;
use crate::setback::Setback;
use futures::FutureExt;
use muster_protocol::units::span_text;
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::timeout;

const TRY_LATER: i32 = 3;
/// Of each of stdout and stderr, at least this much of the end is kept.
const KEPT_BYTES: usize = 512 << 10;
/// For the last of its output, since a child that it left running may hold the pipes open.
const DRAIN: Duration = Duration::from_millis(200);
const SCRATCH_PREFIX: &str = "script-";
/// If its last line of stderr starts or ends so, a script's exit status says nothing of what it was given. The middle
/// of that line may quote a volunteer.
const OWN_FAULTS: [&str; 5] =
    ["ImportError:", "ModuleNotFoundError:", "SyntaxError:", "IndentationError:", "NameError:"];
const FULL_DISK: [&str; 3] = ["No space left on device", "Disk quota exceeded", "I/O error"];
const TRACEBACK: &str = "Traceback (most recent call last):";

pub(crate) struct Call {
    /// Such as "the assimilator collect.sh".
    title: String,
    folder: PathBuf,
    command: Command,
    limit: Duration,
    /// The file that an interpreter is to run.
    source: Option<PathBuf>,
}

/// A script that came to its end by itself.
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    title: String,
    last_words: String,
    has_traceback: bool,
}

impl Call {
    pub(crate) fn new(project: &Project, role: Role, words: &[impl AsRef<OsStr>], seconds: u64) -> Call {
        let program = words.first().map(|word| word.as_ref().to_string_lossy()).unwrap_or_default();
        let (mut command, folder) = command_in(project, words);
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let source = words.get(1).map(|word| word.as_ref().to_string_lossy()).filter(|word| is_source(&program, word));
        let name = source.as_ref().unwrap_or(&program);
        let title = format!("the {} {}", role.name(), name.strip_prefix("../").unwrap_or(name));
        let source = source.map(|source| folder.join(&*source));
        Call { title, folder, command, limit: Duration::from_secs(seconds), source }
    }

    pub(crate) fn with(mut self, variable: &str, value: impl AsRef<OsStr>) -> Call {
        self.command.env(variable, value);
        self
    }

    pub(crate) async fn run(mut self) -> Result<Ran, Setback> {
        let title = &self.title;
        let started = std::fs::create_dir_all(&self.folder)
            .and_then(|()| self.source.iter().try_for_each(|source| std::fs::File::open(source).map(drop)))
            .and_then(|()| self.command.spawn());
        let advice =
            "it must exist, be executable, and start with a line such as #!/bin/sh that has no Windows line end";
        let mut child = started
            .map_err(|why| Setback::passing(format!("{title} cannot be started"), format!("{why}; {advice}")))?;
        let mut family = Family(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            let pipes = (keep_end(child.stdout.take(), &mut stdout), keep_end(child.stderr.take(), &mut stderr));
            let mut reading = std::pin::pin!(futures::future::maybe_done(futures::future::join(pipes.0, pipes.1)));
            let read_on = reading.as_mut().then(|()| std::future::pending());
            let status = timeout(self.limit, async {
                tokio::select! { status = child.wait() => status, never = read_on => never }
            })
            .await;
            family.0.take_if(|_| status.is_ok());
            drop(family);
            let _ = timeout(DRAIN, reading).await;
            status
        };
        let [stdout, stderr] = [stdout, stderr].map(|bytes| muster_protocol::xml::decode_bytes(&bytes).into_owned());
        let last_words = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_owned();
        match status {
            Ok(Ok(status)) => Ran {
                code: 0,
                stdout,
                title: self.title,
                last_words,
                has_traceback: stderr.lines().any(|line| line == TRACEBACK),
            }
            .ended(status),
            Ok(Err(why)) => Err(Setback::passing(format!("{title} cannot be waited for"), why)),
            Err(_) => {
                let limit = span_text(self.limit.as_secs_f64());
                Err(Setback::failure(
                    format!("{title} was stopped after {limit}; if it needs longer, raise --script-timeout"),
                    last_words,
                ))
            }
        }
    }
}

impl Ran {
    fn ended(self, status: ExitStatus) -> Result<Ran, Setback> {
        let (title, said) = (&self.title, &self.last_words);
        // A shell passes on the signal that ended its command as 128 more.
        let signal = status.signal().or(status.code().filter(|code| (129..=192).contains(code)).map(|code| code - 128));
        match (signal, status.code().unwrap_or_default()) {
            (Some(signal), _) => Err(Setback::failure(format!("{title} crashed, with signal {signal}"), said)),
            (_, TRY_LATER) => Err(Setback::passing(format!("{title} said to try later"), said)),
            (_, 126 | 127) => Err(Setback::passing(format!("{title} could not start a command"), said)),
            (_, 1..)
                if OWN_FAULTS.iter().any(|it| said.starts_with(it))
                    || FULL_DISK.iter().any(|it| said.ends_with(it)) =>
            {
                Err(Setback::passing(format!("{title} cannot run"), said))
            }
            (_, 2) if said.contains(": Syntax error") || said.contains(": syntax error") || is_shell_quote(said) => {
                Err(Setback::failure(format!("{title} has a syntax error"), said))
            }
            // An `assert` that fails is how many scripts give their verdict.
            (_, 1) if self.has_traceback && !said.starts_with("AssertionError") => {
                Err(Setback::failure(format!("{title} crashed, with an exception"), said))
            }
            (_, code) => Ok(Ran { code, ..self }),
        }
    }

    pub(crate) fn ending(&self) -> String {
        format!(
            "{} exited with status {} and last said {:?}",
            self.title,
            self.code,
            muster_protocol::xml::shorten(&self.last_words, 200)
        )
    }

    /// For a script whose exit status is no verdict.
    pub(crate) fn succeeded(self) -> Result<Ran, Setback> {
        match self.code {
            0 => Ok(self),
            code => Err(Setback::failure(format!("{} exited with status {code}", self.title), self.last_words)),
        }
    }
}

/// After a syntax error, bash quotes the line.
fn is_shell_quote(said: &str) -> bool {
    said.contains(": line ") && said.contains(": `") && said.ends_with('\'')
}

/// Kills a script that is given up, with all that it started.
struct Family(Option<Pid>);

impl Drop for Family {
    fn drop(&mut self) {
        // They may all have ended already.
        let _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while let Ok(1..) = pipe.read_buf(kept).await {
        if kept.len() > 2 * KEPT_BYTES {
            kept.drain(..KEPT_BYTES);
        }
    }
}

/// With the environment that BOINC gives a project's programs. Returns it with the folder that it runs in.
pub(crate) fn command_in(project: &Project, words: &[impl AsRef<OsStr>]) -> (Command, PathBuf) {
    let project = std::path::absolute(&project.folder).unwrap_or_else(|_| project.folder.clone());
    let program = words.first().map(|word| word.as_ref().to_string_lossy()).unwrap_or_default();
    let (mut command, folder) = (Command::new(locate(&project, &program)), project.join(WORKING_FOLDER));
    command.args(words.iter().skip(1)).current_dir(&folder).stdin(Stdio::null()).kill_on_drop(true);
    command.env("MUSTER_PROJECT", &project).env("BOINC_PROJECT_DIR", &project).env("PATH", path_of(&project));
    (command, folder)
}

/// So that a script can call its neighbours, and `muster` however the server was started.
fn path_of(project: &Path) -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let found = std::env::split_paths(&path).find(|folder| folder.is_absolute() && folder.join("muster").is_file());
    let found = found.and_then(|folder| folder.canonicalize().ok());
    // Moved forward for no need, /usr/bin would hide the admin's own python3 and the like.
    let first = [project.join(PROGRAM_FOLDER)].into_iter().chain(own.filter(|own| found.as_ref() != Some(own)));
    std::env::join_paths(first.chain(std::env::split_paths(&path))).unwrap_or(path)
}

/// For the files of one run. It goes when it is dropped.
pub(crate) fn scratch(project: &Project) -> io::Result<TempDir> {
    let folder = std::path::absolute(project.folder.join(WORKING_FOLDER))?;
    std::fs::create_dir_all(&folder)?;
    tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(folder)
}

/// Those that a killed server left.
pub(crate) fn remove_old_scratch(project: &Project, age: Duration) -> io::Result<()> {
    for entry in std::fs::read_dir(project.folder.join(WORKING_FOLDER)).into_iter().flatten().flatten() {
        let is_old =
            entry.metadata().and_then(|it| it.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|it| it > age));
        if is_old && entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX) && entry.path().is_dir() {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

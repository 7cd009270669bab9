//! The process group of a script or daemon. It ends with the server, however the server ends.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

pub const SHELL: &str = "/bin/sh";
/// The time between SIGHUP and SIGKILL.
pub const KILL_GRACE_PERIOD: Duration = Duration::from_secs(5);
const STANDARD_SIGNALS: std::ops::Range<i32> = 1..32;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A shell script that reads a process group id, and ends that group once the pipe from the server closes. The pipe
/// closes even after `kill -9`.
const WATCHER_SCRIPT: &str = r#"trap '' HUP INT TERM; read group || exit; read _; kill -HUP -"$group"; left=$1
while [ $left -gt 0 ] && kill -0 -"$group"; do sleep 1; left=$((left - 1)); done
[ $left -gt 0 ] || kill -KILL -"$group""#;

/// A process group. Dropping it kills its remaining processes.
pub struct ProcessGroup {
    /// `None` once the group has been released.
    id: Option<Pid>,
    /// Fields are dropped in order, so the watcher is killed before the pipe closes.
    _watcher: Child,
    _pipe: PipeWriter,
}

impl ProcessGroup {
    pub fn start(mut command: Command) -> io::Result<(ProcessGroup, Child)> {
        let (watched, pipe) = io::pipe()?;
        let mut shell = Command::new(SHELL);
        shell
            .args(["-c", WATCHER_SCRIPT, "watcher", &KILL_GRACE_PERIOD.as_secs().to_string()])
            .process_group(0)
            .kill_on_drop(true);
        let watcher = shell.stdin(watched).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        prepare_child(&mut command, pipe.try_clone()?);
        // The program leads the group, so a program such as `timeout`, which makes its own group, stays in this one.
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        Ok((ProcessGroup { id: Some(id), _watcher: watcher, _pipe: pipe }, child))
    }

    /// Sends SIGHUP and gives every process up to `KILL_GRACE_PERIOD` to end, even if a leading shell exits at once.
    pub async fn hang_up(self, leader: &mut Child) {
        self.signal(Signal::HUP);
        let ended = async {
            let _ = leader.wait().await;
            while self.id.is_some_and(|id| test_kill_process_group(id).is_ok()) {
                sleep(POLL_INTERVAL).await;
            }
        };
        let _ = timeout(KILL_GRACE_PERIOD, ended).await;
    }

    /// Leaves the processes that are still in the group running.
    pub fn release(mut self) {
        self.id = None;
    }

    fn signal(&self, signal: Signal) {
        // This fails if all the processes have already ended.
        let _ = self.id.map(|id| kill_process_group(id, signal));
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Makes the new process do two things before `exec`. It restores each signal's default action, because it would
/// inherit ignored signals, such as SIGHUP under `nohup`. It also sends its own id to the watcher, because the server
/// could be killed between spawning the process and sending the id.
#[allow(unsafe_code)]
fn prepare_child(command: &mut Command, mut pipe: PipeWriter) {
    let prepare = move || {
        for signal in STANDARD_SIGNALS {
            // SAFETY: the default action runs no code of this process. For SIGKILL and SIGSTOP the call just fails.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        writeln!(pipe, "{}", std::process::id())
    };
    // SAFETY: the closure formats a number on the stack and calls only `signal`, `getpid` and `write`, which are safe
    // after a fork.
    unsafe { command.pre_exec(prepare) };
}

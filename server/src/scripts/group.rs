//! The process group of a script or daemon. It ends with the server, however the server ends.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

pub(crate) const SHELL: &str = "/bin/sh";
/// From being told to end until being killed.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
const STANDARD_SIGNALS: std::ops::Range<i32> = 1..32;
const POLL: Duration = Duration::from_millis(50);

/// Is told a process group, and ends it once the pipe from the server closes, as it does after `kill -9` too.
const WATCHER: &str = r#"trap '' HUP INT TERM; read group || exit; read _; kill -HUP -"$group"; left=$1
while [ $left -gt 0 ] && kill -0 -"$group"; do sleep 1; left=$((left - 1)); done
[ $left -gt 0 ] || kill -KILL -"$group""#;

/// Whatever is left of it is killed when it is dropped.
pub(crate) struct Group {
    /// `None` once the group has been released.
    id: Option<Pid>,
    /// It is killed before the pipe closes, since fields are dropped in order.
    _watcher: Child,
    _pipe: PipeWriter,
}

impl Group {
    pub(crate) fn start(mut command: Command) -> io::Result<(Group, Child)> {
        let (watched, pipe) = io::pipe()?;
        let mut shell = Command::new(SHELL);
        shell.args(["-c", WATCHER, "watcher", &GRACE.as_secs().to_string()]).process_group(0).kill_on_drop(true);
        let watcher = shell.stdin(watched).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        prepare_child(&mut command, pipe.try_clone()?);
        // The program leads the group, so that one such as `timeout`, which makes a group of its own, stays in it.
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        Ok((Group { id: Some(id), _watcher: watcher, _pipe: pipe }, child))
    }

    /// Each has its time to finish, though a shell in front of it ends at once.
    pub(crate) async fn hang_up(self, leader: &mut Child) {
        self.signal(Signal::HUP);
        let ended = async {
            let _ = leader.wait().await;
            while self.id.is_some_and(|id| test_kill_process_group(id).is_ok()) {
                sleep(POLL).await;
            }
        };
        let _ = timeout(GRACE, ended).await;
    }

    /// Leaves the processes that are still in the group running.
    pub(crate) fn release(mut self) {
        self.id = None;
    }

    fn signal(&self, signal: Signal) {
        // They may all have ended already.
        let _ = self.id.map(|id| kill_process_group(id, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Before its program starts, the new process does two things. It restores the default action of each signal, since
/// it would inherit those that the server ignores, as SIGHUP under `nohup`. And it tells the watcher its own id, since
/// the server could be killed between starting it and telling.
#[allow(unsafe_code)]
fn prepare_child(command: &mut Command, mut pipe: PipeWriter) {
    let prepare = move || {
        for signal in STANDARD_SIGNALS {
            // SAFETY: the default action runs no code of this process. For SIGKILL and SIGSTOP the call just fails.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        writeln!(pipe, "{}", std::process::id())
    };
    // SAFETY: it formats a number on the stack and calls only `signal`, `getpid` and `write`, which are safe after a fork.
    unsafe { command.pre_exec(prepare) };
}

//! A program with all that it starts, which end with the server however that ends.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

pub(super) const SHELL: &str = "/bin/sh";
/// From being told to end until being killed.
pub(super) const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// Is told a process group, and ends it once the pipe from the server closes, as it does after `kill -9` too.
const WATCHER: &str = r#"trap '' HUP INT TERM; read group || exit; read _; kill -HUP -"$group"; left=$1
while [ $left -gt 0 ] && kill -0 -"$group"; do sleep 1; left=$((left - 1)); done
[ $left -gt 0 ] || kill -KILL -"$group""#;

/// Whatever is left of it is killed when it is dropped.
pub(super) struct Group {
    id: Pid,
    _watcher: Child,
    _pipe: PipeWriter,
}

impl Group {
    pub(super) fn start(mut command: Command) -> io::Result<(Group, Child)> {
        let (watched, pipe) = io::pipe()?;
        let mut shell = Command::new(SHELL);
        shell.args(["-c", WATCHER, "watcher", &GRACE.as_secs().to_string()]).process_group(0).kill_on_drop(true);
        let watcher = shell.stdin(watched).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        announce_before_running(&mut command, pipe.try_clone()?);
        // The program leads the group, so that one such as `timeout`, which makes a group of its own, stays in it.
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        Ok((Group { id, _watcher: watcher, _pipe: pipe }, child))
    }

    /// Each has its time to finish, though a shell in front of it ends at once.
    pub(super) async fn hang_up(self, leader: &mut Child) {
        self.signal(Signal::HUP);
        let ended = async {
            let _ = leader.wait().await;
            while test_kill_process_group(self.id).is_ok() {
                sleep(POLL).await;
            }
        };
        let _ = timeout(GRACE, ended).await;
    }

    fn signal(&self, signal: Signal) {
        // They may all have ended already.
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The new process tells the watcher its own id: the server could be killed between starting it and telling.
#[allow(unsafe_code)]
fn announce_before_running(command: &mut Command, mut pipe: PipeWriter) {
    let announce = move || writeln!(pipe, "{}", std::process::id());
    // SAFETY: it formats a number on the stack and calls only `getpid` and `write`, which are safe after a fork.
    unsafe { command.pre_exec(announce) };
}

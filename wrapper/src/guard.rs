//! The guard is the process that the client starts. It exits if the client dies, and cleans up after the supervisor.

use crate::process_tree::ProcessTree;
use crate::{exit, init_data};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getppid, test_kill_process};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command};
use std::{env, fs, io};

/// The argument that makes a wrapper the supervisor and gives it the guard's pid. The supervisor cannot ask for its
/// parent's pid, because the guard may have died by then.
const GUARD_FLAG: &str = "--guard=";
/// These signals come from outside, and are not the instance's fault.
const EXTERNAL_SIGNALS: [Signal; 5] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::KILL, Signal::TERM];

pub(crate) fn pid_from_args(args: &[String]) -> Option<Pid> {
    parse_pid(args.first()?.strip_prefix(GUARD_FLAG)?)
}

pub(crate) fn run() -> io::Result<u8> {
    // Heartbeats are not used: a client that merely stalls would cost the instance all its work.
    let client = getppid();
    if client_died_already() {
        return Ok(exit::RESTART_LATER);
    }
    let wrapper = env::current_exe().or_else(|error| env::args_os().next().map(Into::into).ok_or(error))?;
    let mut supervisor = Command::new(wrapper);
    supervisor.arg(format!("{GUARD_FLAG}{}", process::id())).args(env::args_os().skip(1));
    let tree = ProcessTree::start(supervisor)?;
    while getppid() == client {
        if let Some(status) = tree.wait_briefly()? {
            tree.kill();
            let interrupted = EXTERNAL_SIGNALS.iter().any(|signal| status.signal() == Some(signal.as_raw()));
            if !interrupted {
                return Ok(exit::code(status));
            }
            // A finish file left by an earlier start would make the client treat the instance as finished.
            let _ = fs::remove_file(exit::FINISH_FILE);
            return Ok(exit::RESTART_LATER);
        }
    }
    // The supervisor notices that the guard has exited, and ends the program.
    Ok(exit::RESTART_LATER)
}

/// Whether the client has already died. In that case the wrapper's parent is whichever process adopted it.
fn client_died_already() -> bool {
    let client = init_data::field("client_pid").and_then(|text| parse_pid(&text));
    client.is_some_and(|client| test_kill_process(client) == Err(Errno::SRCH))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?)
}

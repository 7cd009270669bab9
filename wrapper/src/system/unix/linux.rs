//! Reads about processes in Linux's `/proc`. On a system without it no process is found, and only the program's process
//! group is controlled.

use super::Process;
use muster_wrapper::proc_stat::ProcStat;
use muster_wrapper::{PROGRESS_FILE, PROGRESS_VARIABLE};
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Pid, setpgid};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

/// Makes orphaned descendants children of this process, so that none can escape.
pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Whether this process is known to have no descendant, without a listing of all processes. It adopts every orphan, so
/// it has none once it has no child.
pub(super) fn is_childless() -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{WaitId, WaitIdOptions, child_subreaper, waitid};
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!((child_subreaper(), waitid(WaitId::All, options)), (Ok(Some(_)), Err(rustix::io::Errno::CHILD)))
    }
    #[cfg(not(target_os = "linux"))]
    false
}

/// Starts a process group. A new session would also be a new group for the scheduler, without the client's low priority.
pub(super) fn leave_client_group() -> io::Result<()> {
    Ok(setpgid(None, None)?)
}

pub(super) fn process_ids() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
}

pub(super) fn describe(id: Pid) -> Option<Process> {
    let stat = ProcStat::parse(&fs::read(format!("/proc/{}/stat", id.as_raw_pid())).ok()?)?;
    Some(Process {
        id,
        parent: stat.parent,
        cpu_seconds: stat.cpu_ticks as f64 / clock_ticks_per_second() as f64,
        memory: stat.resident_pages * page_size() as u64,
    })
}

/// Recognises a process by the variable that the wrapper gave to the program.
pub(super) fn was_started_in(id: Pid, working_folder: &Path) -> bool {
    let path = working_folder.join(PROGRESS_FILE);
    let entry = [PROGRESS_VARIABLE.as_bytes(), b"=", path.as_os_str().as_bytes()].concat();
    let environment = fs::read(format!("/proc/{}/environ", id.as_raw_pid())).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|other| other == entry)
}

pub(super) fn has_writer(path: &Path, among: &[Pid]) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let folders = among.iter().filter_map(|id| fs::read_dir(format!("/proc/{}/fd", id.as_raw_pid())).ok());
    // Each open file is a link, whose own mode says how the file was opened.
    let mut links = folders.flatten().flatten().filter(|link| fs::read_link(link.path()).is_ok_and(|to| to == path));
    links.any(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0))
}

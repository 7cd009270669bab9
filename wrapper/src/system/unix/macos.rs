//! Reads about processes with macOS's libproc.
#![allow(unsafe_code)]

use super::Process;
use rustix::process::{Pid, setsid};
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{io, mem, ptr};

/// The kernel allows fewer processes than this.
const MAX_PROCESSES: usize = 1 << 15;
const APPLE_SILICON_TICK: [u32; 2] = [125, 3];
const LAUNCHD_PID: u32 = 1;
const PROC_ALL_PIDS: u32 = 1;

static TICK_NANOSECONDS: LazyLock<f64> = LazyLock::new(tick_nanoseconds);

unsafe extern "C" {
    /// Gives the length of a tick in nanoseconds, as a numerator and a denominator.
    safe fn mach_timebase_info(ratio: &mut [u32; 2]) -> c_int;
    fn proc_listpidspath(kind: u32, id: u32, path: *const c_char, flags: u32, ids: *mut c_void, bytes: c_int) -> c_int;
}

/// Orphans always go to launchd. They are recognised by their session instead.
pub(super) fn adopt_orphans() {}

/// Only a listing of all processes shows whether an orphan is left.
pub(super) fn is_childless() -> bool {
    false
}

pub(super) fn leave_client_group() -> io::Result<()> {
    Ok(setsid().map(drop)?)
}

pub(super) fn process_ids() -> Vec<Pid> {
    let mut ids = vec![0; MAX_PROCESSES];
    // SAFETY: the call is told the buffer's size.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as c_int) };
    ids.into_iter().take(count.max(0) as usize).filter_map(Pid::from_raw).collect()
}

/// An orphan counts as a child of its session's leader.
pub(super) fn describe(id: Pid) -> Option<Process> {
    // SAFETY: each structure holds only integers, and is the one that belongs to the flavour.
    let (process, usage) = unsafe {
        let process: libc::proc_bsdinfo = process_info(id, libc::PROC_PIDTBSDINFO)?;
        let mut usage: libc::rusage_info_v2 = mem::zeroed();
        libc::proc_pid_rusage(id.as_raw_pid(), libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        (process, usage)
    };
    let parent = match process.pbi_ppid {
        // SAFETY: the call takes no pointer.
        LAUNCHD_PID => unsafe { libc::getsid(id.as_raw_pid()) },
        parent => parent as i32,
    };
    let ticks = usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time;
    Some(Process { id, parent, cpu_seconds: ticks as f64 * *TICK_NANOSECONDS / 1e9, memory: usage.ri_resident_size })
}

/// Returns the length of the ticks in which the kernel counts CPU time. Under Rosetta those are Apple silicon's, while
/// `mach_timebase_info` describes an Intel processor's.
fn tick_nanoseconds() -> f64 {
    let mut is_translated: c_int = 0;
    let mut size = size_of_val(&is_translated);
    // SAFETY: the name ends with a zero byte, the call is told the value's size, and the new value may be null.
    unsafe {
        let value = (&raw mut is_translated).cast();
        libc::sysctlbyname(c"sysctl.proc_translated".as_ptr(), value, &raw mut size, ptr::null_mut(), 0)
    };
    let mut ratio = APPLE_SILICON_TICK;
    if is_translated == 0 {
        mach_timebase_info(&mut ratio);
    }
    f64::from(ratio[0]) / f64::from(ratio[1])
}

/// Recognises a process by its current folder, because the kernel hides the environment of some.
pub(super) fn was_started_in(id: Pid, working_folder: &Path) -> bool {
    // SAFETY: the structure holds only integers, and is the one that belongs to the flavour.
    let info: Option<libc::proc_vnodepathinfo> = unsafe { process_info(id, libc::PROC_PIDVNODEPATHINFO) };
    let letters = info.iter().flat_map(|info| info.pvi_cdir.vip_path.as_flattened());
    let folder: Vec<_> = letters.map(|&letter| letter as u8).take_while(|&byte| byte != 0).collect();
    Path::new(OsStr::from_bytes(&folder)).starts_with(working_folder)
}

/// A process that only reads the file counts too.
pub(super) fn has_writer(path: &Path, among: &[Pid]) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    let mut ids = [0; 64];
    // SAFETY: the path ends with a zero byte, and the call is told the buffer's size.
    unsafe {
        proc_listpidspath(PROC_ALL_PIDS, 0, path.as_ptr(), 0, ids.as_mut_ptr().cast(), size_of_val(&ids) as c_int)
    };
    among.iter().any(|id| ids.contains(&id.as_raw_pid()))
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn process_info<T>(id: Pid, flavour: c_int) -> Option<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: the call is told the value's size.
    unsafe {
        let mut info: T = mem::zeroed();
        (libc::proc_pidinfo(id.as_raw_pid(), flavour, 0, (&raw mut info).cast(), size) == size).then_some(info)
    }
}

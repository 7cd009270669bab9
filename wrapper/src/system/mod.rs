//! The calls that differ between operating systems. Each of the two folders provides the names that are listed here.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as this_system;
#[cfg(windows)]
use windows as this_system;

pub(crate) use this_system::client::Client;
pub(crate) use this_system::file_system::{
    OPEN_FILES_ARE_LOCKED, is_open_for_writing, make_folder_writable, make_readable_by_all, remove_file,
    retry_while_in_use, sync_file, sync_folder,
};
pub(crate) use this_system::launch::{
    NO_CUDA_DEVICES, add_arguments, client_restarts_after, exit_code, program_path, start_error_hint, status_hint,
    swap_stderr,
};
pub(crate) use this_system::names::{rename_for_client, rename_for_program};
pub(crate) use this_system::process_tree::{ProcessTree, kill_leftovers};
pub(crate) use this_system::shared_memory::SharedMemory;
pub(crate) use this_system::unpacked_files::{
    access_stamp, change_stamp, full_path, hold_against_writers, link_shared, make_read_only, mode, shows_next_write,
    symlink, sync_file_system, with_mode,
};

use std::time::Duration;

pub(crate) const NAMES_IGNORE_CASE: bool = cfg!(any(windows, target_os = "macos"));

/// The polling interval. It is short compared with the one-second steps in which the client throttles an instance.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A process that is stuck in the kernel, or now belongs to another user, must not block the instance for ever.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(5);

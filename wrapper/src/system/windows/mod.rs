//! Windows 10 and later.
#![allow(unsafe_code)]

pub(super) mod client;
pub(super) mod file_system;
mod job;
pub(super) mod launch;
pub(super) mod names;
pub(super) mod process_tree;
pub(super) mod shared_memory;
pub(super) mod unpacked_files;

use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::OpenProcess;

/// Converts the result of a call that returns zero on failure.
fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Converts the result of a call that returns null on failure.
///
/// # Safety
///
/// Nothing else may own the handle.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is open, and the caller gives it up.
    if handle.is_null() { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedHandle::from_raw_handle(handle) }) }
}

fn open_process(id: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointer, and returns a new handle.
    unsafe { own(OpenProcess(access, 0, id)) }
}

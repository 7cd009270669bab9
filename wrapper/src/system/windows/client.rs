//! Sets the wrapper's process up as the client expects, and notices the client's death.

use super::job::Job;
use super::{check, open_process};
use crate::init_data;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, WAIT_OBJECT_0};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};

/// The client reports this file, but leaves it to the wrapper to open.
const STDERR_FILE: &str = "stderr.txt";

pub(crate) struct Client {
    id: Option<u32>,
    /// A client that is installed as a service runs as another user, and cannot be opened.
    process: Option<OwnedHandle>,
}

impl Client {
    pub(crate) fn attach() -> io::Result<Client> {
        // Cygwin's and MSYS2's programs, such as conda's bash, take a handle that may only append for a read-only one.
        let mut stderr = File::options().write(true).create(true).truncate(false).open(STDERR_FILE)?;
        stderr.seek(SeekFrom::End(0))?;
        // SAFETY: the handle is never closed.
        check(unsafe { SetStdHandle(STD_ERROR_HANDLE, stderr.into_raw_handle()) })?;
        // The program inherits this mode. Without it, a missing DLL would put a dialog on the volunteer's screen.
        // SAFETY: the call takes no pointer.
        unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX) };
        // A child is in this job from its first moment, and so ends with the wrapper even before it has its own job.
        let job = Job::new()?;
        // SAFETY: the call takes no arguments.
        let _ = job.add(unsafe { GetCurrentProcess() });
        // Closing the job would kill the wrapper.
        mem::forget(job);
        let id = init_data::field("client_pid").and_then(|text| text.parse().ok()).filter(|&id| id != 0);
        Ok(Client { id, process: id.and_then(|id| open_process(id, PROCESS_SYNCHRONIZE).ok()) })
    }

    pub(crate) fn is_gone(&self) -> bool {
        match (&self.process, self.id) {
            // SAFETY: the call takes no pointer.
            (Some(process), _) => unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_OBJECT_0 },
            (None, Some(id)) => open_process(id, PROCESS_SYNCHRONIZE)
                .is_err_and(|error| error.raw_os_error() == Some(ERROR_INVALID_PARAMETER as i32)),
            (None, None) => false,
        }
    }
}

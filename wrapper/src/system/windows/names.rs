//! Converts file names between the client's spelling and the program's.
//!
//! The client gets names in UTF-8, and passes those bytes to calls that read them in the system's code page. So it writes
//! the input `é` as `Ã©`, and looks for an output in the same way. Nor can it delete a name outside that code page.

use super::file_system::retry_while_in_use;
use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::path::Path;
use std::{fs, ptr};
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar, WideCharToMultiByte};

/// A name has at most 255 units of UTF-16, and each takes at most three bytes.
const MAX_NAME_LENGTH: usize = 1024;

/// Gives the files that the client has made in a folder the names that the server meant.
pub(crate) fn rename_for_program(folder: &Path) {
    rename_all(folder, |name| {
        let units: Vec<_> = name.encode_utf16().collect();
        let mut bytes = [0; MAX_NAME_LENGTH];
        let count = units.len() as i32;
        let room = bytes.len() as i32;
        // SAFETY: the call is told the size of both buffers, and the last two pointers may be null.
        let length = unsafe {
            WideCharToMultiByte(
                CP_ACP,
                0,
                units.as_ptr(),
                count,
                bytes.as_mut_ptr(),
                room,
                ptr::null(),
                ptr::null_mut(),
            )
        };
        str::from_utf8(&bytes[..length as usize]).ok().map(OsString::from)
    });
}

/// Gives the files in a folder the names under which the client can find and delete them.
pub(crate) fn rename_for_client(folder: &Path) {
    rename_all(folder, |name| {
        let mut units = [0; MAX_NAME_LENGTH];
        let room = units.len() as i32;
        // SAFETY: the call is told the size of both buffers.
        let length =
            unsafe { MultiByteToWideChar(CP_ACP, 0, name.as_ptr(), name.len() as i32, units.as_mut_ptr(), room) };
        Some(OsString::from_wide(&units[..length as usize]))
    });
}

/// A file that cannot be renamed keeps its name, which matters only if it is an input or an output.
fn rename_all(folder: &Path, convert: fn(&str) -> Option<OsString>) {
    for entry in Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten()) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            rename_all(&entry.path(), convert);
        }
        let name = entry.file_name();
        let converted = name.to_str().filter(|name| !name.is_ascii()).and_then(convert);
        if let Some(converted) = converted.filter(|converted| !converted.is_empty() && *converted != name) {
            let _ = retry_while_in_use(|| fs::rename(entry.path(), folder.join(&converted)));
        }
    }
}

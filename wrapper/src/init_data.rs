//! Reads `init_data.xml`, in which the client describes an instance.

use std::path::Path;
use std::{fs, io};

pub(crate) const INIT_DATA_FILE: &str = "init_data.xml";
/// On Windows, this element names the control channel.
pub(crate) const CHANNEL_FIELD: &str = "comm_obj_name";

/// Returns the text of the first element with this name.
pub(crate) fn field(name: &str) -> Option<String> {
    let bytes = fs::read(INIT_DATA_FILE).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim().into())
}

/// Writes a copy for the program. The copy does not name the control channel, or a program built with BOINC's library
/// would find it and take some of the requests.
pub(crate) fn copy_to(path: &Path) -> io::Result<()> {
    let mut bytes = fs::read(INIT_DATA_FILE)?;
    if let Some(name) = field(CHANNEL_FIELD) {
        let element = format!("<{CHANNEL_FIELD}>{name}</{CHANNEL_FIELD}>");
        if let Some(start) = bytes.windows(element.len()).position(|window| window == element.as_bytes()) {
            bytes.drain(start..start + element.len());
        }
    }
    fs::write(path, bytes)
}

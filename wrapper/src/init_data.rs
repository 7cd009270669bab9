//! Reads `init_data.xml`, in which the client describes an instance.

use std::fs;

/// Returns the text of the first element with this name.
pub(crate) fn field(name: &str) -> Option<String> {
    let bytes = fs::read("init_data.xml").ok()?;
    Some(String::from_utf8_lossy(&bytes).split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim().into())
}

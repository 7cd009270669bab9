//! What the client says of a task, in the file that it leaves in the task's folder.

use std::fs;

/// The text of the first element of that name.
pub(crate) fn field(name: &str) -> Option<String> {
    let bytes = fs::read("init_data.xml").ok()?;
    Some(String::from_utf8_lossy(&bytes).split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim().into())
}

//! Reads files up to a size limit. This is the crate's only I/O.

use crate::{Diagnostics, decode, decode_xml};
use muster_protocol::units::size_text;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The size limit for a hand-written file, in bytes. The largest real files have some tens of kilobytes.
pub const MAX_CONFIG_FILE_BYTES: usize = 2 << 20;
/// Old editors end a text file with this character.
pub const DOS_END_OF_FILE: char = '\u{1a}';

/// Reads an XML file with `read`. The diagnostics that come with a value are all warnings.
pub fn load<T>(
    path: &Path,
    read: impl FnOnce(&str, &mut Diagnostics) -> Option<T>,
) -> Result<(T, Diagnostics), Diagnostics> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    let text = read_bytes(path, MAX_CONFIG_FILE_BYTES, &mut diagnostics)
        .and_then(|bytes| decode_xml(&bytes, &mut diagnostics));
    let value = text.and_then(|text| read(text.trim_end_matches(DOS_END_OF_FILE), &mut diagnostics));
    match value {
        Some(value) if !diagnostics.has_errors() => Ok((value, diagnostics)),
        _ => Err(diagnostics),
    }
}

/// Reads a text file other than XML.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String, Diagnostics> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    let text = read_bytes(path, max_bytes, &mut diagnostics).and_then(|bytes| decode(&bytes, &mut diagnostics));
    text.map(|text| text.trim_end_matches(DOS_END_OF_FILE).into()).ok_or(diagnostics)
}

/// Reads a file of at most `max_bytes` bytes. Reading stops at the limit, so a device or a huge file is refused at
/// once.
pub fn read_bytes(path: &Path, max_bytes: usize, diagnostics: &mut Diagnostics) -> Option<Vec<u8>> {
    match read_at_most(path, max_bytes) {
        Ok(bytes) => return Some(bytes),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            diagnostics.error(0, error.to_string(), "check that it is the right file");
        }
        Err(error) => {
            diagnostics.error(0, format!("cannot read the file: {error}"), "check its path and its permissions")
        }
    }
    None
}

/// Reads a small file, such as a key or a certificate. The size limit keeps a wrong path from filling the memory.
pub fn read_small(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    read_at_most(path.as_ref(), MAX_CONFIG_FILE_BYTES)
}

pub fn read_small_text(path: impl AsRef<Path>) -> io::Result<String> {
    io::read_to_string(&read_small(path)?[..])
}

fn read_at_most(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(max_bytes as u64) as usize + 1);
    file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() <= max_bytes {
        Ok(bytes)
    } else {
        Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large(max_bytes)))
    }
}

pub(crate) fn too_large(max_bytes: usize) -> String {
    format!("it is larger than {}, the limit for such a file", size_text(max_bytes as u64))
}

//! Reads from a file's headers what kind of program it is, and which shared libraries it needs.

mod elf;
mod mach;
mod pe;

use super::target::Target;
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use crate::files::source::{FileSource, NamedFile};
use goblin::error::Error;
use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::Path;

/// Linux reads no more than this of a script's first line.
const HEAD_BYTES: u64 = 256;

#[derive(Debug)]
pub(super) enum Format {
    /// Machine code. Only a universal file of macOS has more than one part.
    Compiled(Vec<Binary>),
    /// A file that starts with `#!`. `line` is the rest of that line.
    Script {
        line: String,
    },
    /// A batch file of Windows.
    Batch,
    /// A static library or an object file that has no header of its own system.
    Unlinked,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Program,
    Library,
    /// An object file, a core dump, a device driver or a file of debugging symbols.
    Other,
}

/// Machine code for one system and processor.
#[derive(Clone, Debug)]
pub(super) struct Binary {
    pub(super) target: Target,
    pub(super) role: Role,
    /// The shared libraries that it needs, as the file spells them.
    pub(super) needs: Vec<String>,
    /// The shared libraries that it can start without: delay-loaded ones on Windows, and weak ones on macOS.
    pub(super) late_needs: Vec<String>,
    /// The dynamic loader that an ELF program names.
    pub(super) loader: Option<String>,
    /// The name under which programs ask for an ELF library.
    pub(super) soname: Option<String>,
    /// The folders that are searched for its libraries and for theirs.
    pub(super) rpath: Vec<String>,
    /// The folders that are searched for an ELF file's own libraries only. They replace every `rpath`.
    pub(super) runpath: Vec<String>,
    /// The newest version of the GNU C library that it asks for.
    pub(super) min_glibc: Option<(u32, u32)>,
}

impl Binary {
    fn new(target: Target, role: Role) -> Binary {
        Binary {
            target,
            role,
            needs: Vec::new(),
            late_needs: Vec::new(),
            loader: None,
            soname: None,
            rpath: Vec::new(),
            runpath: Vec::new(),
            min_glibc: None,
        }
    }
}

impl Format {
    pub(super) fn of_program(file: &NamedFile) -> Result<Format> {
        match &file.source {
            FileSource::Path(path) => Format::of_path(path, &file.name),
            FileSource::Embedded(bytes) => {
                read(&mut Cursor::new(bytes), &file.name).map_err(|error| damaged(Path::new(&file.name), error))
            }
            _ => Ok(Format::Unknown),
        }
    }

    /// Reads the file at `path`, which will be called `name`.
    pub(super) fn of_path(path: &Path, name: &str) -> Result<Format> {
        let format = File::open(path).map_err(Error::IO).and_then(|mut file| read(&mut file, name));
        format.map_err(|error| damaged(path, error))
    }

    /// Returns the machine code in a file that may also be data.
    pub(super) fn binaries_in(path: &Path, name: &str) -> Result<Vec<Binary>> {
        match Format::of_path(path, name) {
            Ok(Format::Compiled(binaries)) => Ok(binaries),
            // Any text may start with the two letters that mark a file of Windows.
            Err(_) if !has_extension(name, &["exe", "dll", "pyd"]) && starts_as_pe(path) => Ok(Vec::new()),
            other => other.map(|_| Vec::new()),
        }
    }

    pub(super) fn binaries(&self) -> &[Binary] {
        if let Format::Compiled(binaries) = self { binaries } else { &[] }
    }
}

pub(super) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, last)| extensions.iter().any(|known| last.eq_ignore_ascii_case(known)))
}

fn starts_as_pe(path: &Path) -> bool {
    let mut magic = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *pe::MAGIC
}

fn read(file: &mut (impl Read + Seek), name: &str) -> goblin::error::Result<Format> {
    let mut bytes = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    Ok(if bytes.starts_with(elf::MAGIC) {
        Format::Compiled(vec![elf::read(file, &bytes)?])
    } else if bytes.starts_with(pe::MAGIC) {
        file.read_to_end(&mut bytes)?;
        Format::Compiled(vec![pe::read(&bytes)?])
    } else if mach::has_magic(&bytes) {
        file.read_to_end(&mut bytes)?;
        Some(mach::read(&bytes)?).filter(|parts| !parts.is_empty()).map_or(Format::Unlinked, Format::Compiled)
    } else if let Some(rest) = bytes.strip_prefix(b"#!") {
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
        Format::Script { line: String::from_utf8_lossy(line).into_owned() }
    } else if has_extension(name, &["bat", "cmd"]) {
        Format::Batch
    } else if bytes.starts_with(b"!<arch>\n") || has_extension(name, &["o", "obj"]) {
        Format::Unlinked
    } else {
        Format::Unknown
    })
}

fn damaged(path: &Path, error: Error) -> crate::error::ProjectError {
    let path = path.display();
    let detail = match error {
        Error::IO(error) => return Invalid(format!("{path} cannot be read: {error}; check the path")),
        Error::Malformed(detail) => detail,
        other => other.to_string(),
    };
    Invalid(format!("{path} is a truncated or damaged executable ({detail}); copy or build it again"))
}

/// Fails if a part that the headers describe lies beyond the end of the file.
fn check_within(offset: u64, size: u64, file_size: u64) -> goblin::error::Result<()> {
    match offset.saturating_add(size) {
        end if size > 0 && end > file_size => {
            Err(Error::Malformed(format!("it has {file_size} bytes, but its headers describe at least {end}")))
        }
        _ => Ok(()),
    }
}

/// Returns the text that starts at `offset` and ends before a NUL.
fn text_at(bytes: &[u8], offset: usize) -> goblin::error::Result<String> {
    let text = bytes.get(offset..).and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
    let text = text.ok_or_else(|| Error::Malformed("a name lies outside its table".into()))?;
    Ok(text.to_string_lossy().into_owned())
}

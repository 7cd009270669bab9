//! Tells whether a task has changed a file, a link or a folder's mode, without reading the file where that is safe.

use crate::archives::disk;
use crate::files::Proceed;
use crate::system;
use flate2::CrcWriter;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub(super) struct Stamp {
    state: State,
    /// A file has one for as long as a write to it might leave its state as it is.
    checksum: Option<u32>,
}

#[derive(PartialEq)]
enum State {
    Folder { access: u32 },
    File { access: u32, size: u64, changed: String },
    Link { target: PathBuf },
}

impl Stamp {
    pub(super) fn of(path: &Path, metadata: &Metadata, proceed: Proceed<'_>) -> io::Result<Stamp> {
        // On Windows, a bundle's large files are held against writers.
        let needs_checksum =
            metadata.is_file() && !system::shows_next_write(metadata) && File::options().write(true).open(path).is_ok();
        let checksum = needs_checksum.then(|| checksum_of(path, proceed)).transpose()?;
        Ok(Stamp { state: State::of(path, metadata)?, checksum })
    }

    /// Returns the stamp for the next task, or `None` if the entry has changed or cannot be read.
    pub(super) fn renew(self, path: &Path, metadata: &Metadata, proceed: Proceed<'_>) -> Option<Stamp> {
        let is_same = State::of(path, metadata).is_ok_and(|state| state == self.state)
            && self.checksum.is_none_or(|checksum| checksum_of(path, proceed).is_ok_and(|now| now == checksum));
        is_same.then(|| Stamp { checksum: self.checksum.filter(|_| !system::shows_next_write(metadata)), ..self })
    }
}

impl State {
    fn of(path: &Path, metadata: &Metadata) -> io::Result<State> {
        let access = system::access_stamp(metadata);
        Ok(match metadata.file_type() {
            kind if kind.is_symlink() => State::Link { target: fs::read_link(path)? },
            kind if kind.is_dir() => State::Folder { access },
            _ => State::File { access, size: metadata.len(), changed: system::change_stamp(metadata) },
        })
    }
}

fn checksum_of(path: &Path, proceed: Proceed<'_>) -> io::Result<u32> {
    let mut summed = CrcWriter::new(io::sink());
    disk::copy_in_steps(File::open(path)?, &mut summed, proceed)?;
    Ok(summed.crc().sum())
}

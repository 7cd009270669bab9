//! Reads the entries of a gzipped tar file that someone else made, in bounded memory.

use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, bail};
use flate2::read::MultiGzDecoder;
use muster_wrapper::listing::Entry;
use std::cell::{Cell, OnceCell};
use std::io::{self, ErrorKind, Read};
use tar::EntryType;

/// Calls `visit` with each entry's name, which is not yet checked, and its content. `max_header_bytes` may come between
/// two files' contents, or after the last; the tar library holds a long name in memory.
///
/// A flaw of the archive is `Invalid`. A failure to read `gzipped` is a fault, since it says nothing about the archive.
pub(super) fn read_entries(
    gzipped: &mut dyn Read,
    max_header_bytes: u64,
    visit: &mut dyn FnMut(&str, Entry, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(max_header_bytes);
    let first_failure = OnceCell::new();
    let source = WatchedReader { inner: gzipped, first_failure: &first_failure, describe: ProjectError::from };
    let limited = LimitedReader { inner: MultiGzDecoder::new(source), allowance: &allowance };
    let mut tar =
        tar::Archive::new(WatchedReader { inner: limited, first_failure: &first_failure, describe: malformed });
    let mut read_all = || {
        for entry in tar.entries().map_err(malformed)? {
            let mut entry = entry.map_err(malformed)?;
            let name = text_of(&entry.path_bytes())?;
            let size = entry.size();
            let listed = match entry.header().entry_type() {
                EntryType::XGlobalHeader => continue,
                EntryType::Regular => Entry::File { size },
                EntryType::Directory if size == 0 => Entry::Folder,
                EntryType::Symlink if size == 0 => {
                    Entry::Link { target: text_of(&entry.link_name_bytes().unwrap_or_default())? }
                }
                _ => bail!(
                    Invalid,
                    "{name:?} is not a plain file, a folder or a symbolic link; remove it, or pack a hard link with \
                     tar's --hard-dereference"
                ),
            };
            entry.header().mode().and(entry.header().mtime()).map_err(malformed)?;
            allowance.set(size);
            visit(&name, listed, &mut entry)?;
            io::copy(&mut entry, &mut io::sink()).map_err(malformed)?;
            if allowance.replace(max_header_bytes) != 0 {
                return Err(malformed(ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(())
    };
    let visited = read_all();
    let mut rest = tar.into_inner();
    // The checksum comes last.
    let outcome = visited.and_then(|()| io::copy(&mut rest, &mut io::sink()).map(drop).map_err(malformed));
    drop(rest);
    first_failure.into_inner().map_or(outcome, Err)
}

fn text_of(name: &[u8]) -> Result<String> {
    String::from_utf8(name.into()).map_err(|_| Invalid(format!("\"{}\" is not UTF-8; rename it", name.escape_ascii())))
}

fn malformed(error: io::Error) -> ProjectError {
    Invalid(format!("it is not a whole gzipped tar file ({error}), such as `tar czf FILE -C FOLDER .` makes"))
}

/// Keeps the first error, whose origin the readers above it would hide.
struct WatchedReader<'a, R> {
    inner: R,
    first_failure: &'a OnceCell<ProjectError>,
    describe: fn(io::Error) -> ProjectError,
}

impl<R: Read> Read for WatchedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| {
            self.first_failure.get_or_init(|| (self.describe)(error));
            ErrorKind::Other.into()
        })
    }
}

/// Fails once more than `allowance` bytes are wanted.
struct LimitedReader<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 && !buffer.is_empty() {
            return Err(io::Error::other("a header is too long"));
        }
        let count = self.inner.by_ref().take(self.allowance.get()).read(buffer)?;
        self.allowance.set(self.allowance.get() - count as u64);
        Ok(count)
    }
}

//! Checks and measures an archive that a remote submitter has uploaded as an input folder.

use super::names;
use super::packing::unpacked_size;
use flate2::read::MultiGzDecoder;
use muster_protocol::files::{Archive, ArchiveRole};
use muster_protocol::units::size_text;
use muster_wrapper::listing::{Entry, Listing};
use std::cell::Cell;
use std::io::{self, Read};
use tar::EntryType;

/// Bounds the time that a small upload can take to check.
const MAX_UNPACKED_BYTES: u64 = 1 << 40;
/// What may come between two files' contents, or after the last. The tar library holds a long name in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Reads the whole archive of the folder `name`. An error says why hosts could not unpack it.
pub(in crate::files) fn inspect_folder(name: &str, gzipped: impl Read) -> Result<Archive, String> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(LimitedReader { inner: MultiGzDecoder::new(gzipped), allowance: &allowance });
    let mut listing = Listing::default();
    let mut total = 0u64;
    for entry in tar.entries().map_err(malformed)? {
        let mut entry = entry.map_err(malformed)?;
        let path = text_of(&entry.path_bytes())?;
        let size = entry.size();
        let listed = match entry.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            EntryType::Regular => Entry::File { size },
            EntryType::Directory if size == 0 => Entry::Folder,
            EntryType::Symlink if size == 0 => {
                Entry::Link { target: text_of(&entry.link_name_bytes().unwrap_or_default())? }
            }
            _ => {
                return Err(format!(
                    "{path:?} is not a plain file, a folder or a symbolic link; remove it, or pack a hard link with \
                     tar's --hard-dereference"
                ));
            }
        };
        total = total.saturating_add(size.max(512));
        check_size(total)?;
        entry.header().mode().and(entry.header().mtime()).map_err(malformed)?;
        listing.add(&path, listed)?;
        allowance.set(size);
        if io::copy(&mut entry, &mut io::sink()).map_err(malformed)? != size {
            return Err(malformed(io::ErrorKind::UnexpectedEof.into()));
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(malformed)?;
    names::check(&listing, name, None)?;
    let unpacked_size = unpacked_size(&listing, ArchiveRole::Folder);
    check_size(unpacked_size).map(|()| Archive { role: ArchiveRole::Folder, unpacked_size, recipe: None })
}

fn check_size(bytes: u64) -> Result<(), String> {
    match bytes {
        ..=MAX_UNPACKED_BYTES => Ok(()),
        _ => Err(format!("the files take more than {}; split the work", size_text(MAX_UNPACKED_BYTES))),
    }
}

fn text_of(name: &[u8]) -> Result<String, String> {
    String::from_utf8(name.into()).map_err(|_| format!("\"{}\" is not UTF-8; rename it", name.escape_ascii()))
}

fn malformed(error: io::Error) -> String {
    format!("the upload is not a whole gzipped tar file ({error}); make one with `tar czf FILE -C FOLDER .`")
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

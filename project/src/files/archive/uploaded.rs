//! Checks and measures an archive that a remote submitter has uploaded as an input folder.

use super::entries::read_entries;
use super::names;
use super::packing::unpacked_size;
use crate::error::ProjectError::Invalid;
use muster_protocol::files::{Archive, ArchiveRole};
use muster_protocol::units::size_text;
use muster_wrapper::listing::{Entry, Listing};
use std::io::Read;

/// Bounds the time that a small upload can take to check.
const MAX_UNPACKED_BYTES: u64 = 1 << 40;
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Reads the whole archive of the folder `name`. An error says why hosts could not unpack it.
pub(in crate::files) fn inspect_folder(name: &str, mut gzipped: impl Read) -> Result<Archive, String> {
    let mut listing = Listing::default();
    let mut total = 0u64;
    let read = read_entries(&mut gzipped, MAX_HEADER_BYTES, &mut |path, entry, _| {
        let size = if let Entry::File { size } = entry { size } else { 0 };
        total = total.saturating_add(size.max(512));
        check_size(total).and_then(|()| listing.add(path, entry)).map(drop).map_err(Invalid)
    });
    read.map_err(|error| error.to_string())?;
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

//! Joins many stored outputs into the archive of one input folder, without unpacking them on the disk.

use super::packing::{PackedArchive, new_header, unpacked_size};
use super::{names, read_output_files};
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use crate::files::FileStore;
use crate::files::source::FileSource;
use flate2::Compression;
use flate2::write::GzEncoder;
use muster_db::StoredOutput;
use muster_protocol::files::{Archive, ArchiveRole};
use muster_wrapper::listing::{Entry, Listing};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use tar::{Builder, EntryType};
use tempfile::{NamedTempFile, TempPath};

pub(crate) struct FolderWriter {
    tar: Builder<GzEncoder<File>>,
    path: TempPath,
    listing: Listing,
}

/// An output, and its path in the folder. The files of a packed output go below that path.
pub(crate) struct PlacedOutput {
    pub(crate) path: String,
    pub(crate) packed: bool,
    pub(crate) stored: StoredOutput,
}

impl FolderWriter {
    /// Begins an archive in the folder `scratch`.
    pub(crate) fn new(scratch: &Path) -> Result<FolderWriter> {
        let (file, path) = NamedTempFile::new_in(scratch)?.into_parts();
        let tar = Builder::new(GzEncoder::new(file, Compression::fast()));
        Ok(FolderWriter { tar, path, listing: Listing::default() })
    }

    pub(crate) fn add_output(&mut self, store: &FileStore, output: &PlacedOutput) -> Result<()> {
        let content = store.blocking_reader(&output.stored);
        if !output.packed {
            return self.add_file(&output.path, output.stored.size(), content);
        }
        self.add_folder(&output.path)?;
        // Validation has checked the output's size.
        let listing = read_output_files(content, u64::MAX, |name, size, content| {
            self.add_file(&format!("{}/{name}", output.path), size, content)
        })?;
        let mut folders = listing.iter().filter(|(_, entry)| **entry == Entry::Folder);
        folders.try_for_each(|(name, _)| self.add_folder(&format!("{}/{name}", output.path)))
    }

    pub(crate) fn add_file(&mut self, path: &str, size: u64, content: impl Read) -> Result<()> {
        let path = self.listing.add(path, Entry::File { size }).map_err(Invalid)?;
        let mut header = new_header(EntryType::Regular, 0o644);
        header.set_size(size);
        Ok(self.tar.append_data(&mut header, path, content)?)
    }

    fn add_folder(&mut self, path: &str) -> Result<()> {
        let path = self.listing.add(path, Entry::Folder).map_err(Invalid)?;
        Ok(self.tar.append_data(&mut new_header(EntryType::Directory, 0o755), path, io::empty())?)
    }

    /// Ends the archive. Fails if some hosts could not hold it as the folder `name`.
    pub(crate) fn finish(self, name: &str) -> Result<FileSource> {
        names::check(&self.listing, name, None).map_err(Invalid)?;
        self.tar.into_inner()?.finish()?;
        let role = ArchiveRole::Folder;
        let archive = Archive { role, unpacked_size: unpacked_size(&self.listing, role), recipe: None };
        Ok(FileSource::Archive(Arc::new(PackedArchive { path: self.path, archive, origin: None })))
    }
}

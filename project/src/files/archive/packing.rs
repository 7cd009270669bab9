//! Writes a tree as a gzipped tar file. The same tree always gives the same bytes, so that a host that has an archive
//! does not download it again.

use super::{Tree, unreadable};
use crate::error::ProjectError::Invalid;
use crate::error::{Context, Result, ensure};
use crate::files::source::FileSource;
use flate2::Compression;
use flate2::write::GzEncoder;
use muster_protocol::files::{Archive, ArchiveRole};
use muster_wrapper::listing::{Entry, FIXED_MTIME, Listing};
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use tar::{Builder, EntryType, Header};
use tempfile::{NamedTempFile, TempPath};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct PackedArchive {
    /// The file is closed, because a submission may have more folders than a process may have open files.
    pub path: TempPath,
    pub archive: Archive,
    /// The folder that was packed.
    pub origin: Option<String>,
}

impl Tree {
    /// Packs the tree into a temporary file. Only an environment keeps its files' times, which Python compares with
    /// those in its compiled files.
    pub fn pack(&self, role: ArchiveRole, recipe: Option<String>) -> Result<FileSource> {
        self.check_files()?;
        self.listing.check_links().map_err(|reason| self.refuse(reason))?;
        let (file, path) = NamedTempFile::with_prefix("muster-archive-").with_context(write_failure)?.into_parts();
        let mut tar = Builder::new(GzEncoder::new(file, Compression::default()));
        for (name, entry) in self.listing.iter() {
            match entry {
                Entry::Folder => {
                    let mut header = new_header(EntryType::Directory, 0o755);
                    tar.append_data(&mut header, name, std::io::empty()).with_context(write_failure)?;
                }
                Entry::Link { target } => {
                    let mut header = new_header(EntryType::Symlink, 0o777);
                    tar.append_link(&mut header, name, target).with_context(write_failure)?;
                }
                Entry::File { size } => append_file(&mut tar, name, &self.files[name], *size, role)?,
            }
        }
        tar.into_inner().and_then(GzEncoder::finish).with_context(write_failure)?;
        let archive = Archive { role, unpacked_size: unpacked_size(&self.listing, role), recipe };
        let origin = self.folder.as_ref().map(|folder| folder.display().to_string());
        Ok(FileSource::Archive(Arc::new(PackedArchive { path, archive, origin })))
    }
}

/// What appears in a task's folder is measured as the Windows client measures it, which counts each link as a copy.
pub(super) fn unpacked_size(listing: &Listing, role: ArchiveRole) -> u64 {
    match role {
        ArchiveRole::Bundle | ArchiveRole::Folder => {
            listing.with_links_copied().map_or_else(|_| listing.size(), |extent| extent.size)
        }
        ArchiveRole::Libraries | ArchiveRole::Environment => listing.size(),
    }
}

fn append_file(tar: &mut Builder<impl Write>, name: &str, path: &Path, size: u64, role: ArchiveRole) -> Result<()> {
    let file = File::open(path).map_err(|error| Invalid(unreadable(path, &error)))?;
    let before = file.metadata()?;
    let mut header = new_header(EntryType::Regular, before.mode() & 0o777);
    header.set_size(size);
    if role == ArchiveRole::Environment {
        header.set_mtime(before.mtime().try_into().unwrap_or(FIXED_MTIME));
    }
    let mut content = BufReader::with_capacity(BUFFER_BYTES.min(size as usize), &file).take(size);
    tar.append_data(&mut header, name, &mut content)
        .with_context(|| format!("{} from {}", write_failure(), path.display()))?;
    let after = file.metadata()?;
    let is_unchanged = content.limit() == 0 && after.len() == size && after.modified()? == before.modified()?;
    ensure!(
        is_unchanged,
        Conflict,
        "{} changed while it was being read; try again once it is complete",
        path.display()
    );
    Ok(())
}

pub(super) fn new_header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(FIXED_MTIME);
    header
}

fn write_failure() -> String {
    format!("cannot write an archive in {} (TMPDIR)", std::env::temp_dir().display())
}

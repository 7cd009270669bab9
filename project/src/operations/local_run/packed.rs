//! Keeps what a run returned for an output that is a folder or a pattern.

use super::{KeptFile, LocalTask, PackedFiles};
use crate::error::Result;
use crate::files::archive::{Tree, unpack_output};
use crate::files::source::FileSource;
use muster_protocol::files::{ArchiveRole, Layout};
use muster_wrapper::listing::{Entry, join};
use muster_wrapper::output_names::archive_root;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

const MAX_NAMED_FILES: usize = 5;

/// Lifts the limit on each packed output, so that a run shows how large it is and `try` can advise a limit.
pub(super) fn without_size_limits(layout: &Layout) -> Layout {
    let mut layout = layout.clone();
    layout.outputs.iter_mut().filter(|output| output.packed).for_each(|output| output.max_size = u64::MAX);
    layout
}

/// Returns the layout that the wrapper is told of. It could not pack an adopted folder in the first run, so it packs
/// none in the second either, or the two might differ in their links and empty folders.
pub(super) fn layout_for_wrapper(task: &LocalTask<'_>, layout: &Layout) -> Layout {
    let mut layout = without_size_limits(layout);
    layout.outputs.retain(|output| !(output.packed && task.adopts_outputs));
    layout
}

/// Packs the files of an adopted folder into `archive`. Their names start at the task's folder.
pub(super) fn pack_adopted(folder: &str, files: &[(String, PathBuf)], archive: &Path) -> Result<()> {
    let mut tree = Tree::default();
    files.iter().for_each(|(name, path)| tree.add_file(&name[folder.len()..], path));
    if let FileSource::Archive(packed) = tree.pack(ArchiveRole::Folder, None)? {
        fs::copy(&packed.path, archive)?;
    }
    Ok(())
}

/// Unpacks the archive of the output `name` into `folder`, as a fetch would.
pub(super) fn keep_packed(name: &str, archive: PathBuf, folder: &Path) -> Result<KeptFile> {
    let root = archive_root(name);
    let path = folder.join(root);
    let listing = unpack_output(BufReader::new(File::open(&archive)?), u64::MAX, &path)?;
    let files = || listing.iter().filter(|(_, entry)| **entry != Entry::Folder).map(|(name, _)| join(root, name));
    let packed = PackedFiles { files: files().count() as u64, archive_size: archive.metadata()?.len(), archive };
    let start = Vec::from_iter(files().take(MAX_NAMED_FILES)).join("\n");
    Ok(KeptFile { name: name.into(), size: listing.content_size(), path, start: Some(start), packed: Some(packed) })
}

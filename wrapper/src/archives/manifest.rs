//! Describes a shared copy without reading its files, so that each start can tell cheaply whether it has changed.

use super::disk;
use crate::files::Proceed;
use crate::system;
use muster_wrapper::listing::{Entry, Listing};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::io;
use std::path::{MAIN_SEPARATOR, Path};

pub(super) struct Manifest {
    /// A line for each entry: its quoted name, a tab and its state.
    text: String,
    pub(super) listing: Listing,
}

impl Manifest {
    pub(super) fn of(root: &Path, proceed: Proceed<'_>) -> io::Result<Manifest> {
        // An environment has its own path written into its files, so a copy that was moved is of no use.
        let mut manifest = Manifest { text: format!("its path\t{root:?}\n"), listing: Listing::default() };
        disk::walk(root, &mut |path, metadata| {
            proceed()?;
            let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(MAIN_SEPARATOR, "/");
            let (entry, stamp) = if metadata.is_dir() {
                (Entry::Folder, String::new())
            } else if metadata.is_symlink() {
                (Entry::Link { target: fs::read_link(path)?.to_string_lossy().into_owned() }, String::new())
            } else {
                (Entry::File { size: metadata.len() }, system::change_stamp(metadata))
            };
            let state = match &entry {
                Entry::Folder => "folder".into(),
                Entry::File { size } => size.to_string(),
                Entry::Link { target } => format!("{target:?}"),
            };
            let _ = writeln!(manifest.text, "{name:?}\t{state} {:o} {stamp}", system::access_stamp(metadata));
            manifest.listing.add(&name, entry).map(drop).map_err(io::Error::other)
        })?;
        Ok(manifest)
    }

    /// Writes the manifest whole or not at all.
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        crate::files::replace(path, self.text.as_bytes())
    }

    /// Fails, naming an entry, unless the manifest at `path` is the same.
    pub(super) fn compare(&self, path: &Path) -> io::Result<()> {
        let written = fs::read_to_string(path)?;
        if written == self.text {
            return Ok(());
        }
        let then = BTreeSet::from_iter(written.lines());
        let now = BTreeSet::from_iter(self.text.lines());
        let name = then.symmetric_difference(&now).next().and_then(|line| line.split('\t').next());
        Err(io::Error::other(format!("{} has changed", name.unwrap_or("its manifest"))))
    }
}

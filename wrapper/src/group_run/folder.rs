//! Gives each task of a group the working folder that it would have alone.
//!
//! Copying the shared inputs and the bundle for each task would take longer than a short task does. So they stay in the
//! folder. Before each task, all that the last one made or changed is removed, and only what is then missing is copied.

use super::download::Download;
use super::stamp::Stamp;
use crate::archives::{self, Archives, disk};
use crate::files::{self, Proceed, remove_in_steps};
use crate::slot::{ORIGINALS_FOLDER, TEMPORARY_FOLDER, WORKING_FOLDER};
use crate::system;
use muster_wrapper::WrapperConfig;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io, mem};

pub(super) struct TaskFolder<'a> {
    config: &'a WrapperConfig,
    archives: &'a Archives,
    /// The entries that all tasks get, as they were when they were put in the folder.
    shared: HashMap<PathBuf, Stamp>,
    /// Whether one of those entries may be missing.
    is_incomplete: bool,
    /// Whether a task's own input has had the name of a shared entry. The bundle must then be added anew for each task.
    has_overlap: bool,
}

impl<'a> TaskFolder<'a> {
    /// Takes what the working folder holds as the originals of the shared inputs.
    pub(super) fn new(config: &'a WrapperConfig, archives: &'a Archives) -> io::Result<TaskFolder<'a>> {
        files::rename(Path::new(WORKING_FOLDER), Path::new(ORIGINALS_FOLDER))?;
        Ok(TaskFolder { config, archives, shared: HashMap::new(), is_incomplete: true, has_overlap: false })
    }

    /// Leaves only the shared entries that are as they were, and an empty temporary folder.
    pub(super) fn clear(&mut self, proceed: Proceed<'_>) -> io::Result<()> {
        remove_in_steps(Path::new(TEMPORARY_FOLDER), proceed)?;
        fs::create_dir(TEMPORARY_FOLDER)?;
        let mut earlier = mem::take(&mut self.shared);
        let count = earlier.len();
        self.keep_if_unchanged(Path::new(WORKING_FOLDER), &mut earlier, proceed)?;
        self.is_incomplete |= self.shared.len() < count;
        // An overlap shows only in a complete folder.
        if self.is_incomplete && !self.has_overlap {
            self.add_missing(proceed)?;
            self.stamp_new(&[], proceed)?;
        }
        Ok(())
    }

    fn keep_if_unchanged(
        &mut self,
        path: &Path,
        earlier: &mut HashMap<PathBuf, Stamp>,
        proceed: Proceed<'_>,
    ) -> io::Result<()> {
        let Some((path, stamp)) = earlier.remove_entry(path) else { return remove_in_steps(path, proceed) };
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let Some(stamp) = stamp.renew(&path, &metadata, proceed) else { return remove_in_steps(&path, proceed) };
        if metadata.is_dir() {
            proceed()?;
            fs::read_dir(&path)?.try_for_each(|entry| self.keep_if_unchanged(&entry?.path(), earlier, proceed))?;
        }
        self.shared.insert(path, stamp);
        Ok(())
    }

    /// Adds a task's own inputs to the cleared folder.
    pub(super) fn add_inputs(&mut self, download: &Download, task: usize, proceed: Proceed<'_>) -> io::Result<()> {
        let mut own = Vec::new();
        for (input, position) in download.inputs_of(task) {
            let path = Path::new(WORKING_FOLDER).join(&input.name);
            own.push(self.make_room(&path, proceed)?);
            download.extract(input, position, &path, proceed)?;
        }
        if self.has_overlap {
            self.add_missing(proceed)?;
            self.stamp_new(&own, proceed)?;
        }
        archives::note_given_files(self.config, proceed)
    }

    /// Makes the folders above an own input, and removes what is in its way. Returns the first of those paths that no
    /// other task gets.
    fn make_room(&mut self, path: &Path, proceed: Proceed<'_>) -> io::Result<PathBuf> {
        let is_shared_folder =
            |folder: &Path| self.shared.contains_key(folder) && folder.symlink_metadata().is_ok_and(|it| it.is_dir());
        let below_root = path.ancestors().skip(1).take_while(|&folder| folder != Path::new(WORKING_FOLDER));
        let first = below_root.take_while(|folder| !is_shared_folder(folder)).last().unwrap_or(path);
        // A name can also match an entry whose case differs.
        let is_in_the_way = first.symlink_metadata().is_ok_and(|existing| first == path || !existing.is_dir());
        if is_in_the_way {
            self.has_overlap = true;
            self.shared.retain(|shared, _| !shared.starts_with(first));
            remove_in_steps(first, proceed)?;
        }
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(first.into())
    }

    fn add_missing(&self, proceed: Proceed<'_>) -> io::Result<()> {
        disk::walk(Path::new(ORIGINALS_FOLDER), &mut |original, metadata| {
            let path = Path::new(WORKING_FOLDER).join(original.strip_prefix(ORIGINALS_FOLDER).unwrap_or(original));
            match metadata.file_type() {
                _ if path.symlink_metadata().is_ok() => Ok(()),
                kind if kind.is_symlink() => system::symlink(&fs::read_link(original)?, &path),
                kind if kind.is_dir() => fs::create_dir(path),
                _ => disk::copy(original, &path, 0, proceed),
            }
        })?;
        self.archives.place_bundle(self.config, proceed)
    }

    /// Stamps the entries that have been added, except those in `own`.
    fn stamp_new(&mut self, own: &[PathBuf], proceed: Proceed<'_>) -> io::Result<()> {
        // This sets back the times of some files, which must not pass for a task's change.
        archives::note_given_files(self.config, proceed)?;
        disk::walk(Path::new(WORKING_FOLDER), &mut |path, metadata| {
            if !self.shared.contains_key(path) && !own.iter().any(|own| path.starts_with(own)) {
                self.shared.insert(path.into(), Stamp::of(path, metadata, proceed)?);
            }
            Ok(())
        })?;
        self.is_incomplete = false;
        Ok(())
    }
}

//! Makes a bundle appear in the task's folder: real folders, private copies of the smaller files, and links to the rest.

use super::disk;
use super::shared::SharedCopy;
use super::store::name_in_copy;
use crate::files::Proceed;
use crate::system;
use muster_wrapper::listing::{Entry, Listing, join, link_text, parent};
use muster_wrapper::{MAX_COPIED_BUNDLE_BYTES, PROGRESS_FILE, WrapperConfig};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

const OWNER_EXECUTES: u32 = 0o100;

pub(super) struct BundleLayout<'a> {
    copy: &'a SharedCopy,
    program: String,
    /// The files that each task gets a copy of.
    copied: HashSet<&'a str>,
    /// What the program is to write. A file of that name in the bundle is left from a run of the scientist's, and must
    /// not pass for this task's.
    outputs: HashSet<String>,
    output_folders: HashSet<String>,
    checkpoints: HashSet<String>,
}

impl<'a> BundleLayout<'a> {
    pub(super) fn new(copy: &'a SharedCopy, config: &WrapperConfig) -> BundleLayout<'a> {
        let listing = &copy.listing;
        let program = listing.resolve(&config.program).unwrap_or_default();
        let names = config.outputs.iter().map(|output| &output.name);
        let (folders, files): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with('/'));
        let outputs = files.into_iter().chain(&config.stdout).map(String::as_str).chain([PROGRESS_FILE]);
        BundleLayout {
            copy,
            copied: choose_copied(listing, &program),
            program,
            outputs: outputs.flat_map(|name| spellings(listing, name)).collect(),
            output_folders: folders.into_iter().flat_map(|name| spellings(listing, name)).collect(),
            checkpoints: config.checkpoints.iter().flat_map(|name| spellings(listing, name)).collect(),
        }
    }

    /// Adds the bundle to the folder `task`. What is there already, such as an input, stays.
    pub(super) fn place(&self, task: &Path, proceed: Proceed<'_>) -> io::Result<()> {
        self.place_children("", task, "", proceed)
    }

    /// Puts what is in the bundle's `folder` into the task's folder `at`. The two differ if the bundle has a link to a
    /// folder where an input has made a real one.
    fn place_children(&self, folder: &str, task: &Path, at: &str, proceed: Proceed<'_>) -> io::Result<()> {
        let listing = &self.copy.listing;
        for (name, entry) in listing.children(folder) {
            proceed()?;
            let placed = join(at, name.rsplit('/').next().unwrap_or(name));
            let path = task.join(&placed);
            let target = listing.resolve(name).map_err(io::Error::other)?;
            let is_folder = listing.get(&target) == Some(&Entry::Folder);
            if let Ok(existing) = path.symlink_metadata() {
                if is_folder && existing.is_dir() {
                    self.place_children(&target, task, &placed, proceed)?;
                }
                continue;
            }
            let is_real_folder = *entry == Entry::Folder && placed == name;
            if let Some(role) = self.role_of(&placed, is_real_folder).filter(|_| target != self.program) {
                eprintln!("wrapper: the bundle's {placed} is left out, because it has the name of {role}");
                continue;
            }
            match entry {
                _ if placed != name => system::symlink(Path::new(&link_text(&placed, &target)), &path)?,
                Entry::Link { target } => system::symlink(Path::new(target), &path)?,
                Entry::File { .. } => self.place_file(name, &path, proceed)?,
                Entry::Folder => {
                    fs::create_dir(&path)?;
                    self.place_children(name, task, name, proceed)?;
                }
            }
        }
        Ok(())
    }

    /// Says what the task uses a name for, if the bundle must leave it free. A checkpoint or an output folder keeps
    /// its folders, which will be empty, but no link to a folder, through which the program would find old files.
    fn role_of(&self, name: &str, is_real_folder: bool) -> Option<&'static str> {
        let name = fold_case(name);
        let upwards = || name.match_indices('/').map(|(end, _)| &name[..end]).chain([name.as_str()]);
        let is_content_of = |folders: &HashSet<String>| !is_real_folder && upwards().any(|path| folders.contains(path));
        if self.outputs.contains(&name) || is_content_of(&self.output_folders) {
            Some("an output")
        } else {
            is_content_of(&self.checkpoints).then_some("a checkpoint")
        }
    }

    fn place_file(&self, name: &str, path: &Path, proceed: Proceed<'_>) -> io::Result<()> {
        let shared = self.copy.root.join(name);
        if !self.copied.contains(name) && system::link_shared(&shared, path).is_ok() {
            return Ok(());
        }
        disk::copy(&shared, path, if name == self.program { OWNER_EXECUTES } else { 0 }, proceed)
    }

    /// Points the links of a resumed task at this copy, because the one that it began with may have been replaced.
    pub(super) fn relink(&self, task: &Path, proceed: Proceed<'_>) -> io::Result<()> {
        let is_linked_file = |name: &&Path| name.to_str().is_some_and(|name| self.is_linked(name));
        disk::walk(task, &mut |path, metadata| {
            if metadata.is_symlink()
                && let target = fs::read_link(path)?
                && let Some(name) = name_in_copy(&target).filter(is_linked_file).last()
                && target != self.copy.root.join(name)
            {
                // The link is replaced in one step, in case the wrapper is killed.
                let draft = task.with_extension("link");
                let _ = fs::remove_file(&draft);
                system::symlink(&self.copy.root.join(name), &draft)?;
                fs::rename(draft, path)?;
            }
            proceed()
        })
    }

    /// Keeps programs from writing to the linked files while the results are open, on a system that can.
    pub(super) fn hold_linked_files(&self) -> Vec<File> {
        let linked = self.copy.listing.iter().filter(|(name, _)| self.is_linked(name));
        linked.filter_map(|(name, _)| system::hold_against_writers(&self.copy.root.join(name))).collect()
    }

    fn is_linked(&self, name: &str) -> bool {
        matches!(self.copy.listing.get(name), Some(Entry::File { .. })) && !self.copied.contains(name)
    }
}

/// The program comes first, so that it finds itself in the task's folder. Then come the smallest files.
fn choose_copied<'a>(listing: &'a Listing, program: &str) -> HashSet<&'a str> {
    let as_file = |(name, entry): (&'a str, &Entry)| match entry {
        Entry::File { size } => Some((name != program, *size, name)),
        _ => None,
    };
    let mut files = Vec::from_iter(listing.iter().filter_map(as_file));
    files.sort_unstable();
    let mut room = MAX_COPIED_BUNDLE_BYTES;
    files.retain(|&(_, size, _)| room.checked_sub(size).map(|left| room = left).is_some());
    files.into_iter().map(|(_, _, name)| name).collect()
}

/// Returns a name as it is written, and with the links in its folders followed.
fn spellings(listing: &Listing, name: &str) -> [String; 2] {
    let name = name.trim_start_matches("./").trim_end_matches('/');
    let file_name = name.rsplit('/').next().unwrap_or(name);
    let followed = listing.resolve(parent(name)).map_or_else(|_| name.into(), |folder| join(&folder, file_name));
    [fold_case(name), fold_case(&followed)]
}

fn fold_case(name: &str) -> String {
    if system::NAMES_IGNORE_CASE { name.to_lowercase() } else { name.into() }
}

//! Packs a tree of folders, plain files and links into a gzipped tar file, which muster's wrapper unpacks, and reads
//! the archives that submitters and volunteers upload. The functions here block.

mod entries;
mod joining;
mod names;
mod outputs;
mod packing;
mod reading;
mod selection;
#[cfg(test)]
mod tests;
mod uploaded;

pub(crate) use joining::{FolderWriter, PlacedOutput};
pub use outputs::{check_output, read_output_files, unpack_output};
pub use packing::PackedArchive;
pub(super) use uploaded::inspect_folder;

use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result};
use crate::folder::Keys;
use muster_wrapper::listing::{Entry, Listing};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The content of a future archive. Names are relative paths whose parts are joined by `/`.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    listing: Listing,
    /// Where each plain file is on this computer.
    files: BTreeMap<String, PathBuf>,
    /// The folder that the tree was read from.
    folder: Option<PathBuf>,
    /// Why a file could not be added. Checking or packing the tree reports it.
    refusal: Option<String>,
}

impl Tree {
    /// Adds the file that `path` leads to, and the folders above `name`. It replaces a file of that name.
    pub fn add_file(&mut self, name: &str, path: &Path) {
        if let Err(refusal) = self.try_add_file(name, path) {
            self.refusal.get_or_insert(refusal);
        }
    }

    fn try_add_file(&mut self, name: &str, path: &Path) -> Result<(), String> {
        let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
        if !metadata.is_file() {
            return Err(format!("{} is not a plain file; name the files one by one", path.display()));
        }
        let entry = Entry::File { size: metadata.len() };
        let name = match self.files.contains_key(name) {
            true => {
                self.listing.replace(name, entry);
                name.into()
            }
            false => self.listing.add(name, entry)?,
        };
        self.files.insert(name, path.into());
        Ok(())
    }

    /// Removes what `keep` rejects. A folder goes with all that is in it, and a link goes with its target.
    pub fn retain(&mut self, keep: impl FnMut(&str) -> bool) {
        self.listing.retain(keep);
        self.files.retain(|name, _| self.listing.get(name).is_some());
    }

    /// Returns the plain files' names, in order, with their paths on this computer.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.files.iter().map(|(name, path)| (name.as_str(), path.as_path()))
    }

    /// Returns the plain file that `name` leads to, through any links.
    pub fn resolve(&self, name: &str) -> Option<&Path> {
        let resolved = self.listing.resolve(name).ok().filter(|_| !name.starts_with('/'))?;
        self.files.get(&resolved).map(PathBuf::as_path)
    }

    /// Fails if the hosts of `platform` could not hold the tree. `None` stands for every platform.
    pub fn check_names(&self, platform: Option<&str>) -> Result<()> {
        self.check_names_in("", platform)
    }

    /// Like `check_names`, for a tree that is to be the subfolder `folder` of a task's folder.
    pub(super) fn check_names_in(&self, folder: &str, platform: Option<&str>) -> Result<()> {
        self.check_files()?;
        names::check(&self.listing, folder, platform).map_err(|reason| self.refuse(reason))
    }

    /// Fails if a file could not be added, or if the tree holds a project's secrets.
    fn check_files(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), |refusal| Err(Invalid(refusal)))?;
        match self.files.values().find(|path| Keys::is_secret_file(path)) {
            Some(path) => Err(Invalid(format!(
                "{} is a project's secret key, and volunteers would download it; use a folder that does not hold the \
                 project",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    fn refuse(&self, reason: String) -> ProjectError {
        match &self.folder {
            Some(folder) => Invalid(format!("in {}, {reason}", folder.display())),
            None => Invalid(reason),
        }
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> String {
    format!("{} cannot be read: {error}; check the path and its permissions", path.display())
}

//! The files that a program's owner gives for each task's folder, and the machine code among them.

use super::formats::{Binary, Format, Role};
use crate::error::Result;
use crate::files::archive::Tree;
use crate::files::source::{FileSource, NamedFile};
use std::path::{Path, PathBuf};

pub(super) struct Contents {
    /// The files that are named one by one.
    pub(super) files: Vec<NamedFile>,
    pub(super) bundle: Option<Tree>,
    /// The programs and shared libraries among all the files.
    pub(super) binaries: Vec<GivenBinary>,
}

#[derive(Clone)]
pub(super) struct GivenBinary {
    /// The file's path in a task's folder.
    pub(super) name: String,
    /// The file's path on this computer.
    pub(super) path: PathBuf,
    pub(super) binary: Binary,
}

impl Contents {
    pub(super) fn read(files: Vec<NamedFile>, bundle: Option<Tree>) -> Result<Contents> {
        let mut binaries = Vec::new();
        for (name, path) in local_files(&files).chain(bundle.iter().flat_map(Tree::files)) {
            let loadable = Format::binaries_in(path, name)?.into_iter().filter(|binary| binary.role != Role::Other);
            binaries.extend(loadable.map(|binary| GivenBinary { name: name.into(), path: path.into(), binary }));
        }
        Ok(Contents { files, bundle, binaries })
    }

    /// Returns the file on this computer that a task finds at `name`.
    pub(super) fn resolve(&self, name: &str) -> Option<&Path> {
        let named = local_files(&self.files).find(|(given, _)| *given == name);
        named.map(|(_, path)| path).or_else(|| self.bundle.as_ref()?.resolve(name))
    }
}

fn local_files(files: &[NamedFile]) -> impl Iterator<Item = (&str, &Path)> {
    files.iter().filter_map(|file| match &file.source {
        FileSource::Path(path) => Some((file.name.as_str(), path.as_path())),
        _ => None,
    })
}

/// Returns the folder of a path in a task's folder. The task's folder itself is the empty text.
pub(super) fn folder_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn last_part(name: &str) -> &str {
    name.rsplit_once('/').map_or(name, |(_, last)| last)
}

/// Follows `relative` from a folder within a task's folder. Returns `None` if that leaves the task's folder.
pub(super) fn follow(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

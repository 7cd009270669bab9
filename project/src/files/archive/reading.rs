//! Reads a tree from a folder of this computer.

use super::selection::{IGNORE_FILE, Selection};
use super::{Tree, unreadable};
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, bail, ensure};
use muster_wrapper::listing::{Entry, link_text};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use walkdir::{DirEntry, WalkDir};

impl Tree {
    /// Lists all that is in `folder`. A link that is absolute, or that leaves the folder and returns, is made to lead
    /// straight to its target.
    pub fn read(folder: &Path) -> Result<Tree> {
        Tree::read_chosen(folder, |_, _| Ok(true))
    }

    /// Like `read`, for a folder that a user names. It leaves out what is not for volunteers, and refuses secrets.
    pub fn read_given(folder: &Path) -> Result<Tree> {
        let selection = Selection::read(folder)?;
        Tree::read_chosen(folder, |name, found| selection.sends(name, found, folder))
    }

    fn read_chosen(folder: &Path, is_chosen: impl Fn(&str, &DirEntry) -> Result<bool>) -> Result<Tree> {
        let root = folder.canonicalize().map_err(|error| Invalid(unreadable(folder, &error)))?;
        ensure!(root.is_dir(), Invalid, "{} is not a folder; name the folder that holds it", folder.display());
        let mut tree = Tree { folder: Some(folder.into()), ..Tree::default() };
        let mut direct_links = Vec::new();
        let mut walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        while let Some(found) = walk.next() {
            let found = found.map_err(walk_error)?;
            let path = found.path();
            let name = text_of(path.strip_prefix(folder).unwrap_or(path), path)?;
            let kind = found.file_type();
            if !is_chosen(name, &found)? {
                if kind.is_dir() {
                    walk.skip_current_dir();
                }
                continue;
            }
            let entry = if kind.is_dir() {
                Entry::Folder
            } else if kind.is_file() {
                tree.files.insert(name.into(), path.into());
                Entry::File { size: found.metadata().map_err(walk_error)?.len() }
            } else if kind.is_symlink() {
                let target = fs::read_link(path).map_err(|error| Invalid(unreadable(path, &error)))?;
                direct_links.push((name.to_owned(), final_target(path, &target, &root)?));
                Entry::Link { target: text_of(&target, path)?.into() }
            } else {
                bail!(Invalid, "{} is a pipe, a socket or a device, which cannot be sent; remove it", path.display());
            };
            tree.listing.add(name, entry).map_err(|reason| tree.refuse(reason))?;
        }
        // Absolute links come first, so that a relative link that goes through one keeps its text.
        let is_absolute =
            |name: &str| matches!(tree.listing.get(name), Some(Entry::Link { target }) if target.starts_with('/'));
        direct_links.sort_by_key(|(name, _)| !is_absolute(name));
        for (name, target) in direct_links {
            ensure!(
                target.is_empty() || tree.listing.get(&target).is_some(),
                Invalid,
                "the link {} leads to {target}, which is not sent; replace the link with a copy, as `cp -rL` does, or \
                 list it in {IGNORE_FILE}",
                folder.join(&name).display()
            );
            if tree.listing.resolve(&name).is_err() {
                tree.listing.replace(&name, Entry::Link { target: link_text(&name, &target) });
            }
        }
        Ok(tree)
    }
}

/// Returns the name in the tree of what the link finally leads to.
fn final_target(link: &Path, target: &Path, root: &Path) -> Result<String> {
    let subject = format!("the link {} -> {}", link.display(), target.display());
    let reached = match link.canonicalize() {
        Ok(reached) => reached,
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            bail!(Invalid, "{subject} leads to nothing; remove it, or add its target")
        }
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => {
            bail!(Invalid, "{subject} goes round in a loop; remove it")
        }
        Err(error) => return Err(Invalid(unreadable(link, &error))),
    };
    let Ok(inside) = reached.strip_prefix(root) else {
        bail!(
            Invalid,
            "{subject} leads out of the folder, to {}, which volunteers do not have; replace the link with a copy, as \
             `cp -rL` does, or list it or its folder in {IGNORE_FILE}",
            reached.display()
        );
    };
    text_of(inside, &reached).map(String::from)
}

/// Returns `name` as text. `path` is the file that an error names.
fn text_of<'a>(name: &'a Path, path: &Path) -> Result<&'a str> {
    name.to_str().ok_or_else(|| Invalid(format!("{path:?} has a name or a target that is not UTF-8; rename it")))
}

fn walk_error(error: walkdir::Error) -> ProjectError {
    let path = error.path().map(Path::to_owned).unwrap_or_default();
    Invalid(unreadable(&path, &error.into_io_error().unwrap_or_else(|| ErrorKind::Other.into())))
}

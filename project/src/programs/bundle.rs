//! Finds the program in a bundle, which is a folder that is sent whole, and checks that the bundle's names do not
//! collide with others in a task's folder.

use super::contents::follow;
use super::formats::has_extension;
use crate::error::{Result, bail, ensure};
use crate::files::archive::Tree;
use crate::files::source::{FileSource, NamedFile};
use muster_protocol::names::is_kept_by_client;
use std::collections::HashMap;
use std::path::Path;

const MAX_CANDIDATES_SHOWN: usize = 8;

/// Returns the program that `run` names in the tree that was read from `folder`.
pub(super) fn find_program(folder: &Path, tree: &Tree, run: Option<&str>) -> Result<NamedFile> {
    let shown = folder.display();
    let Some(run) = run else {
        bail!(Invalid, "--bundle needs --run, with the program's path in {shown}; {}", candidates(tree, ""));
    };
    // A shell completes the path with the folder before it, and Windows' users leave out the extension.
    let within_folder = Path::new(run).strip_prefix(folder).ok().and_then(Path::to_str);
    let spellings = [Some(run), within_folder].into_iter().flatten().filter(|path| !path.starts_with('/'));
    let names = spellings.filter_map(|path| follow("", path)).flat_map(|name| [name.clone(), name + ".exe"]);
    for name in names {
        if let Some(path) = tree.resolve(&name) {
            return Ok(NamedFile { name, source: FileSource::Path(path.into()) });
        }
    }
    bail!(Invalid, "there is no file {run} in {shown} for --run; {}", candidates(tree, run))
}

/// Returns a clause that lists the tree's programs, beginning with those that resemble `wanted`.
pub(super) fn candidates(tree: &Tree, wanted: &str) -> String {
    let is_program = |(name, path): &(&str, &Path)| {
        let is_library = name.contains(".so.") || has_extension(name, &["so", "dll", "dylib", "pyd"]);
        has_extension(name, &["exe", "bat", "cmd"]) || (!is_library && FileSource::Path(path.into()).is_executable())
    };
    let mut names: Vec<_> = tree.files().filter(is_program).map(|(name, _)| name).collect();
    if names.is_empty() {
        return "the folder has no executable file".into();
    }
    let closest = muster_config::closest_match(wanted, names.iter().copied());
    let has_wanted_name = |name: &str| Path::new(name).file_name() == Path::new(wanted).file_name();
    names.sort_by_key(|&name| (Some(name) != closest && !has_wanted_name(name), name.matches('/').count()));
    let rest = match names.len().saturating_sub(MAX_CANDIDATES_SHOWN) {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    names.truncate(MAX_CANDIDATES_SHOWN);
    format!("its executable files are {}{rest}", names.join(", "))
}

/// Fails if a file of the tree has a name that the client uses, or collides with one of the `others` in a task's folder.
pub(super) fn check_no_collision<'a>(tree: &Tree, others: impl Iterator<Item = &'a str>, advice: &str) -> Result<()> {
    let mut taken = HashMap::new();
    for (name, _) in tree.files() {
        let top = name.split('/').next().unwrap_or_default();
        ensure!(!is_kept_by_client(top), Invalid, "the BOINC client keeps the name {top:?} for itself; rename it");
        taken.insert(name.to_lowercase(), name);
    }
    for other in others {
        let lower = other.to_lowercase();
        // A name also collides with a file that stands where it has a folder.
        let mut prefixes = lower.match_indices('/').map(|(end, _)| &lower[..end]).chain([lower.as_str()]);
        let as_folder = format!("{lower}/");
        let below = || taken.iter().filter(|(name, _)| name.starts_with(&as_folder)).map(|(_, name)| name).min();
        if let Some(name) = prefixes.find_map(|prefix| taken.get(prefix)).or_else(below) {
            bail!(Invalid, "{other:?} would collide with the bundle's {name:?} in a task's folder; {advice}");
        }
    }
    Ok(())
}

//! Finds the libraries of a macOS program. A file names each by a path, which must stay inside the task's folder.

use super::{Libraries, Search, real_folder};
use crate::error::Result;
use crate::programs::contents::{GivenBinary, folder_of, follow, last_part};
use crate::programs::formats::Role;
use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

pub(super) const ADVICE: &str = "macOS does not have them, so copy each into the program's folder, and run \
                                 `install_name_tool -change OLD @executable_path/NAME` on the file that needs it. For \
                                 libraries in a folder such as ../lib, send the folder above both with --bundle";
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/lib/", "/System/"];

/// A path within a task's folder, and what corresponds to it on this computer.
#[derive(Clone)]
struct Location {
    in_task: String,
    local: PathBuf,
}

pub(super) fn find(search: &Search<'_>) -> Result<Libraries> {
    let mut found = Libraries::default();
    let mut visited = HashSet::new();
    for root in &search.roots {
        if root.binary.role == Role::Program || !visited.contains(&root.path) {
            load(search, root, &mut visited, &mut found)?;
        }
    }
    Ok(found)
}

fn load(search: &Search<'_>, root: &GivenBinary, visited: &mut HashSet<PathBuf>, found: &mut Libraries) -> Result<()> {
    let program = Location::folder_of(root)?;
    let mut loaded_names = HashSet::from([root.name.clone()]);
    let mut queue = VecDeque::from([(root.clone(), Vec::new())]);
    while let Some((file, inherited)) = queue.pop_front() {
        visited.insert(file.path.clone());
        let own = Location::folder_of(&file)?;
        let expand = |path: &String| Location::expand(path, &program, &own);
        let rpath: Vec<_> = file.binary.rpath.iter().filter_map(expand).chain(inherited).collect();
        for name in file.binary.needs.iter().chain(&file.binary.late_needs) {
            if SYSTEM_FOLDERS.iter().any(|folder| name.starts_with(folder)) || search.is_declared_system(name) {
                continue;
            }
            let locations = match name.strip_prefix("@rpath/") {
                Some(rest) => rpath.iter().filter_map(|folder| folder.join(rest)).collect(),
                None => Vec::from_iter(expand(name)),
            };
            match find_first(search, locations, found)? {
                Some(library) if loaded_names.insert(library.name.clone()) => queue.push_back((library, rpath.clone())),
                None if file.binary.needs.contains(name) && !is_found_at_run_time(search, root, name) => {
                    found.note_missing(name, &file.name);
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Returns the first library at one of the locations. If the program's owner did not give it, it is added to the
/// libraries to send from this computer.
fn find_first(search: &Search<'_>, locations: Vec<Location>, found: &mut Libraries) -> Result<Option<GivenBinary>> {
    for Location { in_task, local } in locations {
        let given = search.contents.resolve(&in_task);
        let path = given.map_or(local, PathBuf::from);
        if let Some(binary) = search.read_library(&path)? {
            if given.is_none() {
                found.taken.insert(in_task.clone(), path.clone());
            }
            return Ok(Some(GivenBinary { name: in_task, path, binary }));
        }
    }
    Ok(None)
}

/// Whether a library that was not found will still load on a host. Swift's libraries are part of macOS, and a plugin
/// also searches the folders of whichever program loads it.
fn is_found_at_run_time(search: &Search<'_>, root: &GivenBinary, name: &str) -> bool {
    let is_given = || search.roots.iter().any(|given| last_part(&given.name) == last_part(name));
    name.starts_with("@rpath/libswift") || (root.binary.role == Role::Library && name.starts_with('@') && is_given())
}

impl Location {
    fn folder_of(file: &GivenBinary) -> Result<Location> {
        Ok(Location { in_task: folder_of(&file.name).into(), local: real_folder(&file.path)? })
    }

    /// Returns `None` for a path that leads out of the task's folder. `own` is the folder of the file that names it.
    fn expand(path: &str, program: &Location, own: &Location) -> Option<Location> {
        if let Some(rest) = path.strip_prefix("@executable_path") {
            program.join(rest)
        } else if let Some(rest) = path.strip_prefix("@loader_path") {
            own.join(rest)
        } else if path.starts_with(['/', '@']) {
            None
        } else {
            Location { in_task: String::new(), local: program.local.clone() }.join(path)
        }
    }

    fn join(&self, relative: &str) -> Option<Location> {
        let local = self.local.join(relative.trim_start_matches('/'));
        Some(Location { in_task: follow(&self.in_task, relative)?, local })
    }
}

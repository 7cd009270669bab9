//! Finds the DLLs of a Windows program, which lie beside it. Their names ignore case.

use super::system_names::{is_part_of_windows, is_windows_api_set, is_windows_driver};
use super::{Libraries, Search, real_folder};
use crate::error::{Result, bail};
use crate::programs::contents::{GivenBinary, folder_of, follow, last_part};
use crate::programs::formats::Format;
use crate::programs::platforms::targets_text;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

pub(super) const ADVICE: &str = "Windows does not have them, so copy them into the program's folder, or link the program \
                                 statically. The runtimes of Visual C++ and MinGW come with their compilers";

struct Loader<'a> {
    search: &'a Search<'a>,
    /// The files of each folder on this computer that was searched, by their names in lower case.
    listings: HashMap<PathBuf, HashMap<String, PathBuf>>,
    /// The DLLs to send, whether given or found on this computer, by their paths in a task's folder in lower case.
    sent: HashMap<String, GivenBinary>,
    /// The names of the given DLLs in lower case, wherever they are.
    given_names: HashSet<String>,
    found: Libraries,
}

pub(super) fn find(search: &Search<'_>) -> Result<Libraries> {
    let mut loader = Loader {
        search,
        listings: HashMap::new(),
        sent: search.roots.iter().map(|&root| (root.name.to_lowercase(), root.clone())).collect(),
        given_names: search.roots.iter().map(|root| last_part(&root.name).to_lowercase()).collect(),
        found: Libraries::default(),
    };
    for root in &search.roots {
        loader.load(root)?;
    }
    Ok(loader.found)
}

impl Loader<'_> {
    /// Finds the DLLs that `root` needs, directly or through other DLLs. Windows looks for all of them beside `root`.
    fn load(&mut self, root: &GivenBinary) -> Result<()> {
        let is_program = self.search.is_program(root);
        let mut loaded_names = HashSet::new();
        let mut queue = VecDeque::from([root.clone()]);
        while let Some(file) = queue.pop_front() {
            for needed in file.binary.needs.iter().chain(&file.binary.late_needs) {
                let spelled = if needed.contains('.') { needed.clone() } else { format!("{needed}.dll") };
                let name = spelled.to_lowercase();
                if !loaded_names.insert(name.clone())
                    || is_windows_api_set(&name)
                    || self.search.is_declared_system(&name)
                {
                    continue;
                }
                if is_windows_driver(&name) {
                    if is_program && file.binary.needs.contains(needed) {
                        self.found.drivers.insert(spelled);
                    }
                } else if let Some(library) = self.find_beside(root, &name)? {
                    queue.push_back(library);
                } else {
                    // A script or a program may add any folder to the search before it loads one of the other files.
                    let is_reachable = !is_program && self.given_names.contains(&name);
                    if !is_reachable && !is_part_of_windows(&name) {
                        self.found.note_missing(&spelled, &file.name);
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the DLL if it is already sent to the folder of `root` or of the task. Otherwise looks for it beside
    /// `root` on this computer, and adds it to the DLLs to send.
    fn find_beside(&mut self, root: &GivenBinary, name: &str) -> Result<Option<GivenBinary>> {
        let folder = folder_of(&root.name);
        let places = [follow(&folder.to_lowercase(), name), Some(name.into())];
        if let Some(sent) = places.iter().flatten().find_map(|place| self.sent.get(place)) {
            return Ok(Some(sent.clone()));
        }
        let Some(path) = self.find_in(&real_folder(&root.path)?, name)? else { return Ok(None) };
        let Some(binary) = self.search.read_library(&path)? else {
            let kind = match Format::binaries_in(&path, name)?.as_slice() {
                [] => "not a DLL".into(),
                parts => format!("built for {}", targets_text(parts)),
            };
            bail!(Invalid, "{} is {kind}; replace it with the one for {}", path.display(), self.search.target);
        };
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let place = follow(folder, &file_name).unwrap_or_default();
        let library = GivenBinary { name: place.clone(), path: path.clone(), binary };
        self.sent.insert(place.to_lowercase(), library.clone());
        self.found.taken.insert(place, path);
        Ok(Some(library))
    }

    fn find_in(&mut self, folder: &Path, name: &str) -> Result<Option<PathBuf>> {
        if !self.listings.contains_key(folder) {
            let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            paths.sort();
            let lower_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            self.listings.insert(folder.into(), paths.into_iter().map(|path| (lower_name(&path), path)).collect());
        }
        Ok(self.listings.get(folder).and_then(|files| files.get(name)).cloned())
    }
}

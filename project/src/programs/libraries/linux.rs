//! Finds the libraries of ELF files. A library is "given" if the program's owner supplied it, and "taken" if it is
//! copied from this computer. On a host, all taken libraries are in one folder of `LD_LIBRARY_PATH`.

use super::linux_folders::{SearchFolder, library_path_folders, standard_loader, system_folders};
use super::system_names::{is_linux_driver, is_part_of_glibc};
use super::{GlibcNeed, Libraries, Search, real_folder};
use crate::error::{Result, bail, ensure};
use crate::programs::contents::{GivenBinary, follow, last_part};
use crate::programs::formats::{Binary, Role};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

pub(super) const ADVICE: &str = "Install the packages that have them, or put their folders in LD_LIBRARY_PATH for this \
                                 command. If the program never uses the file that needs one, leave that file out";

/// A file that the loader loads.
struct Loaded {
    /// What messages call the file.
    name: String,
    path: PathBuf,
    /// Where the loader finds the file in a task's folder, or `None` for a library that is taken.
    place: Option<String>,
    binary: Binary,
}

/// The state of a search that imitates the dynamic loader.
struct Loader<'a> {
    search: &'a Search<'a>,
    library_path: Vec<PathBuf>,
    system_folders: Vec<PathBuf>,
    /// The given libraries, by file name and by soname.
    given: HashMap<&'a str, &'a GivenBinary>,
    /// What was read at each path that was tried.
    tried: HashMap<PathBuf, Option<Binary>>,
    /// The files that each name has led to.
    resolved: BTreeMap<String, Vec<PathBuf>>,
    /// The files on this computer that have been loaded.
    visited: HashSet<PathBuf>,
    found: Libraries,
}

pub(super) fn find(search: &Search<'_>) -> Result<Libraries> {
    let mut given = HashMap::new();
    for &library in search.roots.iter().filter(|root| root.binary.role == Role::Library) {
        for name in [last_part(&library.name)].into_iter().chain(library.binary.soname.as_deref()) {
            given.entry(name).or_insert(library);
        }
    }
    let mut loader = Loader {
        search,
        library_path: library_path_folders(),
        system_folders: system_folders(search.target.machine),
        given,
        tried: HashMap::new(),
        resolved: BTreeMap::new(),
        visited: HashSet::new(),
        found: Libraries::default(),
    };
    for root in &search.roots {
        loader.load(root)?;
    }
    loader.check_one_file_per_name()?;
    Ok(loader.found)
}

impl Loader<'_> {
    /// Loads a given file, and then its libraries breadth first. A name that is already loaded is not looked for again.
    fn load(&mut self, root: &GivenBinary) -> Result<()> {
        let is_plugin = root.binary.role == Role::Library;
        let path = root.path.canonicalize()?;
        if is_plugin && self.visited.contains(&path) {
            return Ok(());
        }
        self.check_loader(root)?;
        let program_folder = real_folder(&path)?;
        let mut loaded_names = HashSet::new();
        let first =
            Loaded { name: root.name.clone(), path, place: Some(root.name.clone()), binary: root.binary.clone() };
        let mut queue = VecDeque::from([(first, Vec::new())]);
        while let Some((file, inherited)) = queue.pop_front() {
            self.note_loaded(&file)?;
            let rpath = [self.folders(&file, &file.binary.rpath), inherited].concat();
            let runpath = self.folders(&file, &file.binary.runpath);
            let early = if runpath.is_empty() { rpath.as_slice() } else { &[] };
            for name in &file.binary.needs {
                // A plugin is loaded into a program that has its own libraries already.
                let is_loaded = (is_plugin && self.resolved.contains_key(name)) || !loaded_names.insert(name.clone());
                if is_loaded || self.is_left_to_host(name, root) {
                    continue;
                }
                let library = match name.contains('/') {
                    true => Some(self.find_by_path(name, &file)?),
                    false => self.find_by_name(name, early, &runpath, &program_folder)?,
                };
                match library {
                    Some(library) => {
                        self.note_resolved(&library, early)?;
                        queue.push_back((library, rpath.clone()));
                    }
                    None => self.found.note_missing(name, &file.name),
                }
            }
        }
        Ok(())
    }

    fn check_loader(&self, GivenBinary { name, binary, .. }: &GivenBinary) -> Result<()> {
        let (Some(loader), Some(standard)) = (&binary.loader, standard_loader(binary.target.machine)) else {
            return Ok(());
        };
        if loader == standard || binary.role != Role::Program || self.search.is_declared_system(loader) {
            return Ok(());
        }
        let fix = match loader.contains("musl") {
            true => "link it with -static, or build it with the GNU C library".into(),
            false => format!("link it with -static, or run `patchelf --set-interpreter {standard}` on it"),
        };
        bail!(Invalid, "{name} is started by the loader {loader}, which volunteers do not have; {fix}")
    }

    fn folders(&self, file: &Loaded, entries: &[String]) -> Vec<SearchFolder> {
        let origin = file.path.parent().unwrap_or(Path::new(""));
        let machine = self.search.target.machine;
        entries
            .iter()
            .map(|entry| SearchFolder::new(entry, &file.name, origin, file.place.as_deref(), machine))
            .collect()
    }

    fn is_left_to_host(&mut self, name: &str, root: &GivenBinary) -> bool {
        let is_declared = self.search.is_declared_system(name);
        if !is_declared && is_linux_driver(name) {
            if self.search.is_program(root) {
                self.found.drivers.insert(name.into());
            }
            return true;
        }
        is_declared || is_part_of_glibc(name) || Some(name) == standard_loader(self.search.target.machine)
    }

    /// The loader searches for no library whose name has a slash, so the path must be right on every host.
    fn find_by_path(&mut self, name: &str, user: &Loaded) -> Result<Loaded> {
        let place = self.folders(user, &[name.into()]).pop().and_then(|entry| entry.in_task);
        match self.find_in_task(name, place)? {
            Some(library) => Ok(library),
            None => bail!(
                Invalid,
                "{user} asks for a library by the path {name}, which volunteers do not have; link it with -L and -l \
                 instead, or run `patchelf --replace-needed {name} {}` on {user}",
                last_part(name),
                user = user.name
            ),
        }
    }

    /// `early` is searched before `LD_LIBRARY_PATH`, and `late` after it.
    fn find_by_name(
        &mut self,
        name: &str,
        early: &[SearchFolder],
        late: &[SearchFolder],
        program_folder: &Path,
    ) -> Result<Option<Loaded>> {
        for folder in early.iter().chain(late) {
            let place = folder.in_task.as_ref().and_then(|folder| follow(folder, name));
            if let Some(library) = self.find_in_task(name, place)? {
                return Ok(Some(library));
            }
        }
        let early = early.iter().map(|folder| folder.local.as_path());
        let late = late.iter().map(|folder| folder.local.as_path());
        let own = early.chain(self.library_path.iter().map(PathBuf::as_path)).chain(late);
        // A library that was given, or that lies beside the program, is evidently meant even if no entry leads to it.
        let given = self.given.get(name).map(|library| library.path.clone());
        let last = self.system_folders.iter().map(PathBuf::as_path).chain([program_folder]);
        let in_folder = |folder: &Path| folder.join(name);
        let paths: Vec<_> = own.map(in_folder).chain(given).chain(last.map(in_folder)).collect();
        for path in paths {
            if let Some(binary) = self.read(&path)? {
                return Ok(Some(Loaded { name: name.into(), path, place: None, binary }));
            }
        }
        Ok(None)
    }

    fn find_in_task(&mut self, name: &str, place: Option<String>) -> Result<Option<Loaded>> {
        let Some(path) = place.as_ref().and_then(|place| self.search.contents.resolve(place)) else { return Ok(None) };
        Ok(self.read(path)?.map(|binary| Loaded { name: name.into(), path: path.into(), place, binary }))
    }

    fn read(&mut self, path: &Path) -> Result<Option<Binary>> {
        if let Some(known) = self.tried.get(path) {
            return Ok(known.clone());
        }
        let binary = self.search.read_library(path)?;
        self.tried.insert(path.into(), binary.clone());
        Ok(binary)
    }

    fn note_loaded(&mut self, file: &Loaded) -> Result<()> {
        self.visited.insert(file.path.canonicalize()?);
        let newest = self.found.glibc.as_ref().map(|need| need.version);
        if let Some(version) = file.binary.min_glibc.filter(|&version| Some(version) > newest) {
            self.found.glibc = Some(GlibcNeed { version, file: file.name.clone() });
        }
        Ok(())
    }

    /// Records where a library was found, and takes it unless it is already in the task's folder. `early` are the
    /// folders that a host searches before the folder of taken libraries.
    fn note_resolved(&mut self, library: &Loaded, early: &[SearchFolder]) -> Result<()> {
        let name = &library.name;
        let path = library.path.canonicalize()?;
        if library.place.is_none() {
            if let Some(SearchFolder { owner, local, .. }) = early.iter().find(|folder| folder.is_on_hosts) {
                bail!(
                    Invalid,
                    "{owner} has the RPATH {}, so a volunteer's own {name} would be loaded instead of the one that is \
                     sent; link it with -Wl,--enable-new-dtags, or run `patchelf --remove-rpath` on it",
                    local.display()
                );
            }
            self.found.taken.entry(name.clone()).or_insert_with(|| path.clone());
        }
        let paths = self.resolved.entry(name.clone()).or_default();
        if !paths.contains(&path) {
            paths.push(path);
        }
        Ok(())
    }

    /// Fails if a taken library has the name of a different library that is also used. Every program of the task finds
    /// the taken one, so it would replace the other.
    fn check_one_file_per_name(&self) -> Result<()> {
        for (name, taken) in &self.found.taken {
            for other in self.resolved.get(name).into_iter().flatten().filter(|&other| other != taken) {
                ensure!(
                    std::fs::read(taken)? == std::fs::read(other)?,
                    Invalid,
                    "the program's files use two different libraries called {name}, {} and {}, and only one can be \
                     sent under that name; put the folder of the right one in LD_LIBRARY_PATH, or link them all with it",
                    taken.display(),
                    other.display()
                );
            }
        }
        Ok(())
    }
}

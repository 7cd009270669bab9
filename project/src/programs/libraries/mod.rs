//! Finds the shared libraries that a program's files need, as each system's loader would, without running anything.

mod linux;
mod linux_folders;
mod macos;
mod system_names;
mod windows;

use super::contents::{Contents, GivenBinary};
use super::formats::{Binary, Format, Role};
use super::target::{System, Target};
use crate::error::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The oldest GNU C library that a version runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GlibcNeed {
    /// The major and the minor version.
    pub version: (u32, u32),
    /// The first file that needs this version.
    pub file: String,
}

#[derive(Default)]
pub(super) struct Libraries {
    /// The libraries to send: the name that each is needed under, and its path on this computer.
    pub(super) taken: BTreeMap<String, PathBuf>,
    /// The libraries of GPU drivers, without which the program does not start.
    pub(super) drivers: BTreeSet<String>,
    pub(super) glibc: Option<GlibcNeed>,
    /// The libraries that were not found, each with the first file that needs it.
    missing: BTreeMap<String, String>,
}

/// What every system's search starts from.
struct Search<'a> {
    contents: &'a Contents,
    /// The program's path in a task's folder.
    program: &'a str,
    target: Target,
    /// The given files that are built for `target`: the program, then other programs, and then libraries.
    roots: Vec<&'a GivenBinary>,
    /// The libraries that the program's owner says every host has.
    system_libraries: &'a [String],
}

/// Finds the libraries for the files that are built for `target`, which is `None` for a project's own platform.
/// It fails if any is missing.
pub(super) fn find(
    contents: &Contents,
    program: &str,
    target: Option<Target>,
    system_libraries: &[String],
) -> Result<Libraries> {
    let Some(target) = target else { return Ok(Libraries::default()) };
    let mut roots: Vec<_> = contents.binaries.iter().filter(|given| given.binary.target == target).collect();
    let program_path = contents.resolve(program);
    roots.sort_by_key(|given| (Some(given.path.as_path()) != program_path, given.binary.role != Role::Program));
    let search = Search { contents, program, target, roots, system_libraries };
    let (found, advice) = match target.system {
        System::Linux => (linux::find(&search)?, linux::ADVICE),
        System::Windows => (windows::find(&search)?, windows::ADVICE),
        System::MacOs => (macos::find(&search)?, macos::ADVICE),
        _ => return Ok(Libraries::default()),
    };
    ensure!(
        found.missing.is_empty(),
        Invalid,
        "some shared libraries cannot be found: {}. {advice}. If every volunteer has a library, say so with \
         --system-library NAME",
        found.describe_missing()
    );
    Ok(found)
}

impl Libraries {
    fn describe_missing(&self) -> String {
        let mut by_user = BTreeMap::<_, Vec<_>>::new();
        for (library, user) in &self.missing {
            by_user.entry(user).or_default().push(library.as_str());
        }
        Vec::from_iter(by_user.iter().map(|(user, names)| format!("{user} needs {}", names.join(", ")))).join("; ")
    }

    fn note_missing(&mut self, library: &str, user: &str) {
        self.missing.entry(library.into()).or_insert_with(|| user.into());
    }
}

impl Search<'_> {
    fn is_declared_system(&self, library: &str) -> bool {
        let file_name = super::contents::last_part(library);
        self.system_libraries.iter().any(|name| name == library || name.eq_ignore_ascii_case(file_name))
    }

    fn is_program(&self, given: &GivenBinary) -> bool {
        self.contents.resolve(self.program) == Some(given.path.as_path())
    }

    /// Reads the file at `path`, if there is one and it has code for the target. A loader passes over any other.
    fn read_library(&self, path: &Path) -> Result<Option<Binary>> {
        if !path.is_file() {
            return Ok(None);
        }
        let binaries = Format::binaries_in(path, &path.to_string_lossy())?;
        Ok(binaries.into_iter().find(|binary| binary.target == self.target && binary.role != Role::Other))
    }
}

/// Returns the folder on this computer that holds the file, after any links to it.
fn real_folder(file: &Path) -> Result<PathBuf> {
    let mut path = file.canonicalize()?;
    path.pop();
    Ok(path)
}

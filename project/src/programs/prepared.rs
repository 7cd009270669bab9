//! The files and settings of a version for one platform, before they are signed.

use super::contents::Contents;
use super::environment::BuiltEnvironment;
use super::libraries::{GlibcNeed, Libraries};
use super::target::System;
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use crate::files::archive::Tree;
use crate::files::source::{FileSource, NamedFile, check_distinct_file_names};
use muster_protocol::files::{ArchiveRole, Package, SignedFile, WrapperKind};
use muster_protocol::names::check_input_name;

const LIBRARIES_NAME: &str = "boinc_libraries";
const ENVIRONMENT_NAME: &str = "boinc_environment";

/// The files and settings that one platform's hosts are sent for a program. Its archives are temporary files, which
/// last as long as this value.
#[derive(Clone, Debug)]
pub struct PreparedProgram {
    pub platform: String,
    pub wrapper: Option<NamedFile>,
    pub wrapper_kind: WrapperKind,
    /// The program, or the archive that holds it.
    pub program: NamedFile,
    /// The other files that were given, and then the libraries and archives that come along.
    pub extras: Vec<NamedFile>,
    /// If `program` is an archive, the path of the program in it.
    pub run: Option<String>,
    /// The command of the environment that runs the program, and its options.
    pub interpreter: Vec<String>,
    pub checkpoints: Vec<String>,
    /// The names of the shared libraries that were found on this computer and come along.
    pub libraries: Vec<String>,
    /// The libraries of GPU drivers, without which the program does not start.
    pub drivers: Vec<String>,
    pub glibc: Option<GlibcNeed>,
    pub warnings: Vec<String>,
}

impl PreparedProgram {
    /// Returns all files, in the order of [`Package::files`].
    pub fn files(&self) -> impl Iterator<Item = &NamedFile> {
        self.wrapper.iter().chain([&self.program]).chain(&self.extras)
    }

    /// Describes the version. `signed` has an item for each of [`PreparedProgram::files`].
    pub fn package(&self, mut signed: Vec<SignedFile>) -> Package {
        let executable = |file: SignedFile| SignedFile { executable: file.file.archive.is_none(), ..file };
        let wrapper = self.wrapper.as_ref().map(|_| executable(signed.remove(0)));
        Package {
            wrapper,
            wrapper_kind: self.wrapper_kind,
            wrapper_revision: if self.has_muster_wrapper() { WrapperKind::REVISION } else { 0 },
            run: self.run.clone(),
            interpreter: self.interpreter.clone(),
            checkpoints: self.checkpoints.clone(),
            libraries: self.libraries.clone(),
            min_glibc: self.glibc.as_ref().map(|need| need.version),
            ..Package::new(executable(signed.remove(0)), signed)
        }
    }

    fn has_muster_wrapper(&self) -> bool {
        self.wrapper.is_some() && self.wrapper_kind == WrapperKind::Muster
    }

    /// Adds the libraries that were found. They go in one archive only on Linux with muster's wrapper, because only
    /// that wrapper unpacks archives, and only Linux finds libraries outside the program's folder. Otherwise they are
    /// separate files in the task's folder, where the loader finds them.
    pub(super) fn add_libraries(&mut self, found: Libraries, contents: &Contents) -> Result<()> {
        let is_archived = self.has_muster_wrapper() && System::of(&self.platform) == Some(System::Linux);
        let mut tree = Tree::default();
        for (name, path) in found.taken {
            if is_archived {
                tree.add_file(&name, &path);
            } else if contents.resolve(&name).is_none() {
                check_input_name(&name).map_err(Invalid)?;
                self.extras.push(NamedFile { name: name.clone(), source: FileSource::Path(path) });
            } else {
                continue;
            }
            self.libraries.push(name);
        }
        check_distinct_file_names(self.extras.iter().map(|file| file.name.as_str()))?;
        if is_archived && !self.libraries.is_empty() {
            let source = tree.pack(ArchiveRole::Libraries, None)?;
            self.extras.push(NamedFile { name: LIBRARIES_NAME.into(), source });
        }
        self.drivers = Vec::from_iter(found.drivers);
        self.glibc = found.glibc;
        Ok(())
    }

    /// Adds the environment's archive. With `is_main_file` it becomes `program`, which is for a command of the
    /// environment that has no bundle.
    pub(super) fn add_environment(
        &mut self,
        BuiltEnvironment { source, contents }: BuiltEnvironment,
        is_main_file: bool,
    ) {
        let archive = NamedFile { name: ENVIRONMENT_NAME.into(), source };
        if is_main_file {
            self.program = archive;
        } else {
            self.extras.push(archive);
        }
        let newest = self.glibc.as_ref().map(|need| need.version);
        if let Some(version) = contents.min_glibc.filter(|&version| Some(version) > newest) {
            self.glibc = Some(GlibcNeed { version, file: "the environment".into() });
        }
        self.warnings.extend(contents.warnings);
    }
}

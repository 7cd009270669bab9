//! Works out what must be sent for a program to run on volunteers' computers. Nothing here needs a project.

mod bundle;
mod contents;
mod environment;
mod formats;
mod given;
mod libraries;
pub(crate) mod markers;
mod platforms;
mod prepared;
mod preparing;
mod program;
mod target;
mod wrappers;

pub use environment::{BuildContext, StoredEnvironments};
pub use libraries::GlibcNeed;
pub use platforms::is_meant_by;
pub use prepared::PreparedProgram;
pub use preparing::prepare;

pub(crate) use platforms::check_known;
pub(crate) use program::check_line_ends;

use crate::files::archive::Tree;
use crate::files::source::NamedFile;
use bytes::Bytes;
use std::path::PathBuf;

/// A program as its owner describes it.
#[derive(Clone, Debug, Default)]
pub struct ProgramSpec {
    /// The program, and then the other files of its folder. With `bundle`, none of these is the program.
    pub files: Vec<NamedFile>,
    /// A folder that is sent whole.
    pub bundle: Option<PathBuf>,
    /// The program's path in `bundle`, or a command of `environment`.
    pub run: Option<String>,
    /// The description of a conda environment for the program to run in.
    pub environment: Option<PathBuf>,
    pub build_context: BuildContext,
    /// The files or folders from which the program resumes after a restart.
    pub checkpoints: Vec<String>,
    /// The shared libraries that every host is trusted to have. They are neither sent nor reported as missing.
    pub system_libraries: Vec<String>,
    /// BOINC's names of platforms, or short ones such as `windows`. If there are none, the program's file decides.
    pub platforms: Vec<String>,
    pub wrapper: Wrapper,
}

/// What the client starts instead of the program.
#[derive(Clone, Debug, Default)]
pub enum Wrapper {
    /// The client starts the program itself.
    #[default]
    None,
    /// muster's wrapper. The function returns it for each platform that has one.
    Muster(fn(&str) -> Option<Bytes>),
    /// A copy of BOINC's wrapper.
    Boinc(PathBuf),
}

impl ProgramSpec {
    /// Returns `run` if it can only be a command of the environment. `bundle` is the content of the bundle.
    fn command(&self, bundle: Option<&Tree>) -> Option<&str> {
        let run = self.run.as_deref().filter(|_| self.environment.is_some())?;
        let is_given = match bundle {
            Some(tree) => {
                run.contains(['/', '.']) || [run, &format!("{run}.exe")].iter().any(|name| tree.resolve(name).is_some())
            }
            None => self.files.first().is_some_and(|file| file.name == run),
        };
        (!is_given).then_some(run)
    }
}

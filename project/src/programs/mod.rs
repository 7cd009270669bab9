//! Works out what must be sent for a program to run on volunteers' computers. Nothing here needs a project.

mod bundle;
mod contents;
mod formats;
mod libraries;
pub(crate) mod markers;
mod platforms;
mod prepared;
mod program;
mod target;

pub use libraries::GlibcNeed;
pub use platforms::is_meant_by;
pub use prepared::{PreparedProgram, prepare};

pub(crate) use platforms::check_known;
pub(crate) use program::check_line_ends;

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
    /// The program's path in `bundle`.
    pub run: Option<String>,
    /// The description of a conda environment for the program to run in.
    pub environment: Option<PathBuf>,
    /// The files or folders from which the program resumes after a restart.
    pub checkpoints: Vec<String>,
    /// The shared libraries that every host is trusted to have, so that they are neither sent nor missed.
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

//! The options that describe a program, beyond its files.

use crate::commands::named_file;
use crate::output::{note, without_control_chars};
use muster_project::programs::{BuildContext, ProgramSpec, Wrapper};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("program_source").args(["bundle", "environment"]).multiple(true))]
pub(crate) struct ProgramOptions {
    /// Send this folder, with its permissions and links but without .git and what its .musterignore lists, and run the
    /// program that --run names; implies --wrap
    #[arg(long, value_name = "DIR")]
    pub(crate) bundle: Option<PathBuf>,
    /// The program's path in the folder of --bundle, such as bin/fold, or a command of the environment of --env
    #[arg(long, value_name = "PATH", requires = "program_source")]
    pub(crate) run: Option<String>,
    /// Build the conda environment that this file describes, and run the program in it; implies --wrap
    #[arg(long = "env", value_name = "FILE")]
    pub(crate) environment: Option<PathBuf>,
    /// A file or folder from which the program resumes after a restart; may be repeated
    #[arg(long = "checkpoint", value_name = "FILE")]
    pub(crate) checkpoints: Vec<String>,
    /// A shared library that every volunteer has, so that it is not sent or looked for; may be repeated
    #[arg(long = "system-library", value_name = "NAME")]
    pub(crate) system_libraries: Vec<String>,
}

impl ProgramOptions {
    pub(crate) fn implies_wrapper(&self) -> bool {
        self.bundle.is_some() || self.environment.is_some()
    }

    /// Describes the program whose `files` are each given as `[NAME=]FILE`.
    pub(crate) fn into_spec(self, files: &[String], platforms: Vec<String>, wrapper: Wrapper) -> ProgramSpec {
        let ProgramOptions { bundle, run, environment, checkpoints, system_libraries } = self;
        let files = files.iter().map(|file| named_file(file)).collect();
        let build_context = BuildContext { stored: None, on_step: Some(|step| note(without_control_chars(step))) };
        ProgramSpec {
            files,
            bundle,
            run,
            environment,
            build_context,
            checkpoints,
            system_libraries,
            platforms,
            wrapper,
        }
    }
}

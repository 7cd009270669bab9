//! Where a project's programs run, and the variables that BOINC gives them.

use super::parse::locate;
use crate::Project;
use crate::folder::{PROGRAM_FOLDER, WORKING_FOLDER};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::process::Command;

/// Builds the command for a project's program, and returns it with its working folder.
pub fn project_command(project: &Project, argv: &[impl AsRef<OsStr>]) -> (Command, PathBuf) {
    let project = std::path::absolute(&project.folder).unwrap_or_else(|_| project.folder.clone());
    let program = argv.first().map(|word| word.as_ref().to_string_lossy()).unwrap_or_default();
    let mut command = Command::new(locate(&project, &program));
    let folder = project.join(WORKING_FOLDER);
    command.args(argv.iter().skip(1)).current_dir(&folder).stdin(Stdio::null()).kill_on_drop(true);
    command.env("MUSTER_PROJECT", &project).env("BOINC_PROJECT_DIR", &project).env("PATH", search_path(&project));
    (command, folder)
}

/// Builds a `PATH` on which a script finds the programs in `bin/`, and `muster` however the server was started.
fn search_path(project: &Path) -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let muster_folder = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let found = std::env::split_paths(&path).find(|folder| folder.is_absolute() && folder.join("muster").is_file());
    let found = found.and_then(|folder| folder.canonicalize().ok());
    // muster's folder is moved forward only if needed, since /usr/bin would hide the admin's own python3 and the like.
    let first = [project.join(PROGRAM_FOLDER)]
        .into_iter()
        .chain(muster_folder.filter(|muster_folder| found.as_ref() != Some(muster_folder)));
    std::env::join_paths(first.chain(std::env::split_paths(&path))).unwrap_or(path)
}

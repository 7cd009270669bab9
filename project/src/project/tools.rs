//! The programs in `bin/` that BOINC work generators call. Each is a shell script that runs a muster command.

use crate::Project;
use crate::folder::PROGRAM_FOLDER;
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Each tool's file name, and the muster command that it runs.
const TOOLS: [(&str, &str); 3] =
    [("create_work", "create-work"), ("stage_file", "stage-file"), ("dir_hier_path", "dir-hier-path")];
const MANAGED_MARKER: &str = "# muster keeps this script up to date, for as long as this line is in it.";

impl Project {
    /// Writes the tools into a project folder. Files that muster did not write are left alone, and their paths
    /// returned.
    pub fn install_tools(folder: &Path) -> Result<Vec<PathBuf>> {
        let folder = folder.join(PROGRAM_FOLDER);
        let mut foreign = Vec::new();
        fs::create_dir_all(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        for (name, command) in TOOLS {
            let path = folder.join(name);
            match path.symlink_metadata().is_err() || is_managed(&path) {
                true => write(&path, command)?,
                false => foreign.push(path),
            }
        }
        Ok(foreign)
    }

    pub(super) fn tool_paths(folder: &Path) -> impl Iterator<Item = PathBuf> {
        TOOLS.into_iter().map(move |(name, _)| folder.join(PROGRAM_FOLDER).join(name))
    }

    /// Points the installed tools at this binary, which may not be where the one that wrote them was.
    pub fn refresh_tools(&self) -> Result<()> {
        let tools = TOOLS.into_iter().map(|(name, command)| (self.folder.join(PROGRAM_FOLDER).join(name), command));
        tools.filter(|(path, _)| is_managed(path)).try_for_each(|(path, command)| write(&path, command))
    }
}

fn is_managed(path: &Path) -> bool {
    let is_small = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() < 64 << 10);
    is_small && fs::read_to_string(path).is_ok_and(|text| text.contains(MANAGED_MARKER))
}

/// Replaces the script atomically, because a generator may be running it.
fn write(path: &Path, command: &str) -> Result<()> {
    let text = script(&std::env::current_exe().context("cannot find the path of the muster program")?, command);
    let is_runnable = path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0);
    if is_runnable && fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.as_file().sync_all()?;
        file.into_temp_path().persist(path).map_err(std::io::Error::from)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns a tool's script. It acts on the project that contains it, so a copied project cannot create work in the
/// original.
fn script(binary: &Path, command: &str) -> String {
    let binary = binary.to_string_lossy().replace('\'', r"'\''");
    format!(
        r#"#!/bin/sh
{MANAGED_MARKER}
muster='{binary}'
[ -x "$muster" ] || muster=muster
unset MUSTER_SERVER
exec "$muster" --project="$(dirname "$(dirname "$(readlink -f "$0")")")" {command} "$@"
"#
    )
}

//! A script as the admin writes it: a program, then words of its own and BOINC's tokens.

use super::{PROGRAM_FOLDER, WORKING_FOLDER};
use crate::Project;
use anyhow::{Context, Result};
use muster_validator::Script;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Compare,
    Assimilator,
    Generator,
    TrickleHandler,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        ["init script", "compare script", "assimilator", "generator", "trickle handler"][self as usize]
    }

    /// The words that stand for something, and those that a script gets if it names none.
    pub(super) fn tokens(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Role::Init => (&["files", "result_id", "runtime"], &["files"]),
            Role::Compare => {
                (&["files", "result_id", "runtime", "files2", "result_id2", "runtime2"], &["files", "files2"])
            }
            Role::Assimilator => {
                (&["files", "files2", "wu_id", "wu_name", "result_id", "runtime", "batch_id"], &["wu_id", "files"])
            }
            Role::Generator | Role::TrickleHandler => (&[], &[]),
        }
    }
}

/// Returns it with warnings. Paths are made to hold from where scripts run, and to move with the project's folder.
pub fn parse_script(project: &Project, role: Role, text: &str) -> Result<(Script, Vec<String>)> {
    let (name, tokens) = (role.name(), role.tokens().0);
    let words = shlex::split(text).with_context(|| format!("the {name} has a quote that is never closed; close it"))?;
    let (program, arguments) = words.split_first().with_context(|| format!("the {name} names no program"))?;
    let folder = std::path::absolute(&project.folder)?;
    let in_bin = !program.contains('/') && folder.join(PROGRAM_FOLDER).join(program).is_file();
    let (mut script, mut warnings) =
        (vec![if in_bin { program.clone() } else { anchored(program, &folder, true) }], Vec::new());
    for word in arguments {
        let looks_like_token = word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if tokens.contains(&word.as_str()) {
            script.push(word.clone());
        } else if looks_like_token && !tokens.is_empty() {
            warnings.push(format!("the {name} is not given {word:?}, which is none of {}", tokens.join(", ")));
        } else {
            script.push(anchored(word, &folder, false));
        }
    }
    let is_runnable =
        |path: PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let found = locate(&folder, &script[0]);
    if !std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|place| is_runnable(place.join(&found)))
    {
        warnings
            .push(format!("the {name} {program} is missing or not executable; its work waits until that is put right"));
    }
    Ok((script, warnings))
}

/// A word that names a file from here or from the project's folder becomes a path to that file.
fn anchored(word: &str, project: &Path, is_program: bool) -> String {
    let is_path = word.contains('/')
        || (word.contains('.') && !word.starts_with('-'))
        || (is_program && Path::new(word).is_file());
    let from_here = std::path::absolute(word).ok();
    let found = from_here.iter().chain([&project.join(word)]).find(|path| is_path && path.exists()).cloned();
    // A program that is still to be written is taken to be meant from here.
    let Some(path) = found.or(from_here.filter(|_| is_program && word.contains('/') && !word.starts_with("../")))
    else {
        return word.into();
    };
    path.strip_prefix(project).map_or(path.clone(), |inside| Path::new("..").join(inside)).to_string_lossy().into()
}

/// A plain name is left for the system to find on the PATH.
pub(super) fn locate(project: &Path, program: &str) -> PathBuf {
    let in_bin = project.join(PROGRAM_FOLDER).join(program);
    match program.strip_prefix("../") {
        Some(inside) => project.join(inside),
        None if program.contains('/') => project.join(WORKING_FOLDER).join(program),
        None if in_bin.exists() => in_bin,
        None => program.into(),
    }
}

/// As a shell would read it.
pub fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

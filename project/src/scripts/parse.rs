//! Parses a script as the admin writes it: a program, followed by literal arguments and BOINC's tokens.

use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use crate::folder::{PROGRAM_FOLDER, WORKING_FOLDER};
use muster_validator::ScriptCommand;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", "python", "perl", "ruby", "php", "node", "Rscript", "julia"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptRole {
    /// A validator's check of one instance.
    Init,
    /// A validator's comparison of two instances.
    Compare,
    Assimilator,
    Generator,
    TrickleHandler,
}

impl ScriptRole {
    pub fn name(self) -> &'static str {
        ["init script", "compare script", "assimilator", "generator", "trickle handler"][self as usize]
    }

    /// Returns the tokens that this role accepts, and the default tokens for a script that names none.
    pub fn tokens(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            ScriptRole::Init => (&["files", "result_id", "runtime"], &["files"]),
            ScriptRole::Compare => {
                (&["files", "result_id", "runtime", "files2", "result_id2", "runtime2"], &["files", "files2"])
            }
            ScriptRole::Assimilator => {
                (&["files", "files2", "wu_id", "wu_name", "result_id", "runtime", "batch_id"], &["wu_id", "files"])
            }
            ScriptRole::Generator | ScriptRole::TrickleHandler => (&[], &[]),
        }
    }
}

/// Parses a script, and returns it with warnings. Paths are rewritten to work from the scripts' working folder, and to
/// stay valid if the project folder moves.
pub fn parse_script(project: &Project, role: ScriptRole, text: &str) -> Result<(ScriptCommand, Vec<String>)> {
    let name = role.name();
    let tokens = role.tokens().0;
    let words =
        shlex::split(text).ok_or_else(|| Invalid(format!("the {name} has a quote that is never closed; close it")))?;
    let (program, arguments) = words.split_first().ok_or_else(|| Invalid(format!("the {name} names no program")))?;
    let folder = std::path::absolute(&project.folder)?;
    let in_bin = !program.contains('/') && folder.join(PROGRAM_FOLDER).join(program).is_file();
    let mut script = vec![if in_bin { program.clone() } else { resolve_path(program, &folder, true) }];
    let mut warnings = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        let looks_like_token = word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if index == 0 && is_source(program, word) {
            let source = source_path(word, &folder);
            if !locate(&folder, &source).is_file() {
                warnings.push(format!("the {name} {word} is missing; its work waits until that is fixed"));
            }
            script.push(source);
        } else if word.starts_with(['>', '<', '|']) || ["&&", ";", "2>", "2>&1"].contains(&word.as_str()) {
            warnings
                .push(format!("the {name} runs without a shell, so {word:?} is only an argument; put it in a script"));
            script.push(word.clone());
        } else if tokens.contains(&word.as_str()) {
            script.push(word.clone());
        } else if looks_like_token && !tokens.is_empty() {
            warnings.push(format!("the {name} is not given {word:?}, which is not one of {}", tokens.join(", ")));
        } else {
            script.push(resolve_path(word, &folder, false));
        }
    }
    if !can_be_run(&folder, &script[0]) {
        warnings.push(format!("the {name} {program} is missing or not executable; its work waits until that is fixed"));
    }
    Ok((script, warnings))
}

pub fn can_be_run(project: &Path, program: &str) -> bool {
    let is_runnable = |path: PathBuf| {
        path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
    };
    let found = locate(project, program);
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| is_runnable(folder.join(&found)))
}

/// Whether `program` is an interpreter and `word`, which follows it, the file that it is to run.
pub(super) fn is_source(program: &str, word: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&name) && !word.starts_with('-')
}

/// Resolves the path of an interpreter's source file. A bare name that is not found is expected in `bin/`.
fn source_path(word: &str, project: &Path) -> String {
    let in_bin = !word.contains('/') && project.join(PROGRAM_FOLDER).join(word).is_file();
    Some(resolve_path(word, project, true))
        .filter(|path| path.contains('/') && !in_bin)
        .unwrap_or_else(|| format!("../{PROGRAM_FOLDER}/{word}"))
}

/// If `word` names a file relative to the current or the project folder, returns a path to it that scripts can use.
fn resolve_path(word: &str, project: &Path, is_program: bool) -> String {
    let is_path = word.contains('/')
        || (word.contains('.') && !word.starts_with('-'))
        || (is_program && Path::new(word).is_file());
    let from_here = std::path::absolute(word).ok();
    let found = from_here.iter().chain([&project.join(word)]).find(|path| is_path && path.exists()).cloned();
    // The path of a program that does not exist yet is taken as relative to the current folder.
    let Some(path) = found.or(from_here.filter(|_| is_program && word.contains('/') && !word.starts_with("../")))
    else {
        return word.into();
    };
    path.strip_prefix(project).map_or(path.clone(), |inside| Path::new("..").join(inside)).to_string_lossy().into()
}

/// Resolves a program's path. A bare name that is not in `bin/` is left for the system to find on the PATH.
pub fn locate(project: &Path, program: &str) -> PathBuf {
    let in_bin = project.join(PROGRAM_FOLDER).join(program);
    match program.strip_prefix("../") {
        Some(inside) => project.join(inside),
        None if program.contains('/') => project.join(WORKING_FOLDER).join(program),
        None if in_bin.exists() => in_bin,
        None => program.into(),
    }
}

pub fn job_command_line(job: &muster_validator::Job) -> String {
    job.payload.command_line.clone().unwrap_or_else(|| command_line(&job.payload.arguments))
}

/// Joins the words into a command line, quoted for a shell.
pub fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

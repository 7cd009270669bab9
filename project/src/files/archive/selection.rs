//! Decides which files of a user's folder are sent, so that a working copy's history and secrets do not reach volunteers.

use super::unreadable;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use glob::{MatchOptions, Pattern};
use muster_config::{MAX_CONFIG_FILE_BYTES, read_text};
use std::path::Path;
use walkdir::DirEntry;

pub(super) const IGNORE_FILE: &str = ".musterignore";
/// The names of what tools keep for themselves, and no program misses.
const LEFT_OUT: [&str; 8] = [".git", ".hg", ".svn", ".bzr", ".jj", ".ipynb_checkpoints", ".DS_Store", IGNORE_FILE];
/// The names of what holds passwords. These are refused and not left out, because a program that takes settings from
/// one would compute something else without it.
const SECRET_NAMES: [&str; 12] = [
    ".env",
    ".envrc",
    ".Renviron",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
    ".s3cfg",
    ".aws",
    ".ssh",
    ".gnupg",
];
/// The endings of files such as `.env.example`, which are meant to be shared.
const SAMPLE_ENDINGS: [&str; 3] = ["example", "sample", "template"];
/// How a key begins in PEM, in PEM within JSON, and in OpenPGP's format.
const KEY_MARKS: [&str; 4] =
    ["PRIVATE KEY-----\n", "PRIVATE KEY-----\r\n", "PRIVATE KEY-----\\n", "PGP PRIVATE KEY BLOCK-----"];
const MAX_KEY_FILE_BYTES: u64 = 16 << 10;

/// The lines of a folder's ignore file.
pub(super) struct Selection(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    is_only_for_folders: bool,
    sends: bool,
}

impl Selection {
    pub(super) fn read(folder: &Path) -> Result<Selection> {
        let file = folder.join(IGNORE_FILE);
        if !file.exists() {
            return Ok(Selection(Vec::new()));
        }
        let text = read_text(&file, MAX_CONFIG_FILE_BYTES).map_err(|error| Invalid(error.to_string()))?;
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let parse = |line| {
            Rule::parse(line)
                .map_err(|error| Invalid(format!("in {}, {line:?} is not a pattern: {}", file.display(), error.msg)))
        };
        lines.map(parse).collect::<Result<_>>().map(Selection)
    }

    /// Returns whether to send `found`, whose path in the folder is `name`. Fails for a secret that no rule decides on.
    pub(super) fn sends(&self, name: &str, found: &DirEntry, folder: &Path) -> Result<bool> {
        if let Some(rule) = self.0.iter().rfind(|rule| rule.matches(name, found.file_type().is_dir())) {
            return Ok(rule.sends);
        }
        let last_part = name.rsplit('/').next().unwrap_or(name);
        if LEFT_OUT.contains(&last_part) {
            return Ok(false);
        }
        ensure!(
            !is_secret_name(last_part) && !holds_private_key(found)?,
            Invalid,
            "{} seems to hold a password or a private key, and volunteers would download it; to leave it out, add \
             the line {line} to {}, or to send it all the same, the line !{line}",
            found.path().display(),
            folder.join(IGNORE_FILE).display(),
            line = Pattern::escape(name)
        );
        Ok(true)
    }
}

impl Rule {
    /// As in a `.gitignore`, a pattern applies at every depth unless it has a slash before its end.
    fn parse(line: &str) -> Result<Rule, glob::PatternError> {
        let text = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let pattern = match text.contains('/') {
            true => Pattern::new(text.trim_start_matches("./").trim_start_matches('/'))?,
            false => Pattern::new(&format!("**/{text}"))?,
        };
        Ok(Rule { pattern, is_only_for_folders: line.ends_with('/'), sends: line.starts_with('!') })
    }

    fn matches(&self, name: &str, is_folder: bool) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        (is_folder || !self.is_only_for_folders) && self.pattern.matches_with(name, options)
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES.contains(&name) || name.strip_prefix(".env.").is_some_and(|ending| !SAMPLE_ENDINGS.contains(&ending))
}

fn holds_private_key(found: &DirEntry) -> Result<bool> {
    if !found.file_type().is_file() || found.metadata().is_ok_and(|metadata| metadata.len() > MAX_KEY_FILE_BYTES) {
        return Ok(false);
    }
    let content = std::fs::read(found.path()).map_err(|error| Invalid(unreadable(found.path(), &error)))?;
    Ok(str::from_utf8(&content).is_ok_and(|text| KEY_MARKS.iter().any(|mark| text.contains(mark))))
}

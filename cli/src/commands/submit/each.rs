//! Finds the files or folders of `--each`.

use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use muster_project::files::source::natural_key;
use muster_project::operations::NamedFile;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The lower-case names of files that file managers and editors leave beside a user's files.
const LEFTOVER_NAMES: [&str; 4] = ["thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"];
const LEFTOVER_ENDINGS: [&str; 6] = ["~", ".bak", ".swp", ".crdownload", ":zone.identifier", ":encryptable"];
const MAX_NAMES_SHOWN: usize = 10;

/// Returns the files that match `argument`, a `[NAME=]PATTERN` relative to `folder`. They are in natural order, so that
/// task 10 gets the file numbered 10. If only folders match, returns those.
pub(super) fn matching_files(argument: &str, folder: &Path) -> Result<Vec<NamedFile>> {
    let has_match =
        |pattern: &str| matches(&full_pattern(pattern, folder), Hidden::Skip).is_ok_and(|paths| !paths.is_empty());
    let (name, given) = match argument.split_once('=') {
        Some((name, pattern)) if !has_match(argument) && (!name.contains('/') || has_match(pattern)) => {
            (Some(name), pattern)
        }
        _ => (None, argument),
    };
    let pattern = full_pattern(given, folder);
    let is_recursive = pattern.contains("**");
    let mut paths = matches(&pattern, Hidden::Skip)?;
    let mut skipped = Vec::new();
    // A recursive search for hidden files would walk through whole folders such as `.git`.
    if !is_recursive {
        let visible = HashSet::<_>::from_iter(&paths);
        let all = matches(&pattern, Hidden::Include)?;
        skipped.extend(all.into_iter().filter(|path| !visible.contains(path) && path.is_file()));
    }
    let folders = Vec::from_iter(paths.extract_if(.., |path| path.is_dir()));
    let wants_folders = pattern.ends_with('/') || (!is_recursive && paths.iter().all(|path| is_leftover(path)));
    if !folders.is_empty() && !wants_folders && !is_recursive {
        let left_out = counted(folders.len() as u64, "folder");
        output::warn([format!(
            "--each leaves out {left_out}; for the files within, write a pattern such as 'DIR/**/*', and for a task \
             for each folder, 'DIR/*/'"
        )]);
    }
    // A pattern such as `*.bak` asks for leftover files explicitly.
    let wants_leftovers = !pattern.ends_with('*') && paths.iter().all(|path| is_leftover(path));
    skipped.extend(paths.extract_if(.., |path| !wants_leftovers && is_leftover(path)));
    warn_of_skipped(&skipped);
    if wants_folders && paths.is_empty() {
        paths = folders;
    }
    ensure!(!paths.is_empty(), "--each {pattern:?} matches no file; check the pattern and the current folder");
    paths.sort_by_cached_key(|path| (natural_key(path), path.clone()));
    Ok(paths.iter().map(|path| NamedFile::from_path(name, path)).collect())
}

fn full_pattern(pattern: &str, folder: &Path) -> String {
    let literal = |path: &Path| PathBuf::from(glob::Pattern::escape(&path.to_string_lossy()));
    let full = match folder.join(pattern) {
        inside if inside.is_dir() => literal(&inside).join("*"),
        file if file.is_file() => literal(&file),
        _ => literal(folder).join(pattern),
    };
    full.to_string_lossy().into_owned()
}

#[derive(PartialEq)]
enum Hidden {
    Skip,
    Include,
}

fn matches(pattern: &str, hidden: Hidden) -> Result<Vec<PathBuf>> {
    let skips_hidden = hidden == Hidden::Skip;
    let options = glob::MatchOptions { require_literal_leading_dot: skips_hidden, ..glob::MatchOptions::new() };
    let found =
        glob::glob_with(pattern, options).with_context(|| format!("--each {pattern:?} is not a valid pattern"))?;
    // The search for hidden files ignores unreadable folders, because the user did not ask for hidden ones.
    Ok(found.filter(|path| skips_hidden || path.is_ok()).collect::<Result<_, _>>()?)
}

fn is_leftover(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    LEFTOVER_NAMES.contains(&name.as_str())
        || LEFTOVER_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with("~$")
        || (name.starts_with('#') && name.ends_with('#'))
}

fn warn_of_skipped(paths: &[PathBuf]) {
    if paths.is_empty() {
        return;
    }
    let names = Vec::from_iter(paths.iter().take(MAX_NAMES_SHOWN).map(|path| format!("{path:?}")));
    let more = if paths.len() > MAX_NAMES_SHOWN { " and more" } else { "" };
    output::warn([format!(
        "--each skips hidden files, backups and the like: {}{more}; to include them, use a pattern that matches only such files",
        names.join(", ")
    )]);
}

//! What the names of a task's outputs mean, and which output each file belongs to. The wrapper packs by these rules,
//! and the server checks what it gets by them.

use glob::{MatchOptions, Pattern};
use std::cmp::Reverse;

/// How many files and folders a packed output may hold. It bounds the memory that a host can make the server use.
pub const MAX_PACKED_ENTRIES: usize = 100_000;
/// How many parts a path in a packed output may have. It bounds the time that each path takes to check.
const MAX_PACKED_DEPTH: usize = 32;
/// Starts the line of stderr that says why an output cannot be returned. The output's name follows.
pub const FAILURE_PREFIX: &str = "wrapper: cannot return ";
/// As in a shell, a wildcard matches neither a slash nor the dot that starts a name. Case matters on every system.
const MATCH_OPTIONS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
const ANY_FOLDERS: &str = "**";

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// Whether the name is a folder or a pattern, whose files are returned in one archive.
pub fn is_packed(name: &str) -> bool {
    name.ends_with('/') || is_pattern(name)
}

/// Returns the folder at which the paths in a packed output's archive start. The task's own folder has the empty path.
pub fn archive_root(name: &str) -> &str {
    if is_pattern(name) { "" } else { name.trim_end_matches('/') }
}

/// Returns the file in which the wrapper leaves the archive of the output at `position`.
pub fn archive_name(position: usize) -> String {
    format!("boinc_output_{position}")
}

/// Fails for a path that lies too deep, that a terminal would obey, or that would lead out of its folder on Windows.
pub fn check_packed_path(path: &str) -> Result<(), String> {
    if path.split('/').count() > MAX_PACKED_DEPTH {
        return Err(format!("{path:?} has more than {MAX_PACKED_DEPTH} parts; use fewer folders"));
    }
    let is_drive = |part: &str| matches!(part.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    let is_odd = |part: &str| is_drive(part) || part.trim_matches(['.', ' ']).is_empty();
    if path.contains(|c: char| c.is_control() || c == '\\') || path.split('/').any(is_odd) {
        return Err(format!(
            "{path:?} has a control character, a backslash, a drive such as C: or a name of only dots and spaces; rename it"
        ));
    }
    Ok(())
}

/// The outputs of one task, in order.
#[derive(Clone, Debug)]
pub struct OutputNames(Vec<Selector>);

#[derive(Clone, Debug)]
enum Selector {
    /// A file or a folder.
    Path(String),
    Pattern {
        whole: Pattern,
        parts: Vec<Pattern>,
        only_folders: bool,
    },
}

impl OutputNames {
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<OutputNames, String> {
        let parse = |name| Selector::parse(name).map_err(|error| format!("{name:?} is not a pattern: {}", error.msg));
        names.into_iter().map(parse).collect::<Result<_, _>>().map(OutputNames)
    }

    /// Whether the file or folder at `path`, which starts at the task's folder, belongs to the output at `position`.
    ///
    /// Of the outputs that match the path or a folder above it, the one that matches deepest gets it. Among those a
    /// plain name wins, then the pattern with the most characters that are no wildcards, and then the first.
    pub fn owns(&self, position: usize, path: &str, is_folder: bool) -> bool {
        let rank = |index: usize| {
            let selector = &self.0[index];
            Some((selector.matched_length(path, is_folder)?, selector.exactness(), Reverse(index)))
        };
        let own = rank(position);
        own.is_some() && (0..self.0.len()).all(|index| rank(index) <= own)
    }

    /// Whether a file in `folder`, or further down, could belong to the output at `position`.
    pub fn may_own_below(&self, position: usize, folder: &str) -> bool {
        let selector = &self.0[position];
        selector.matched_length(folder, true).is_some() || selector.may_match_below(folder)
    }
}

impl Selector {
    fn parse(name: &str) -> Result<Selector, glob::PatternError> {
        let path = name.trim_end_matches('/');
        if !is_pattern(name) {
            return Ok(Selector::Path(path.into()));
        }
        let parts = path.split('/').map(Pattern::new).collect::<Result<_, _>>()?;
        Ok(Selector::Pattern { whole: Pattern::new(path)?, parts, only_folders: name.ends_with('/') })
    }

    /// Returns the length of `path` if it matches, or else that of the deepest folder above it that does.
    fn matched_length(&self, path: &str, is_folder: bool) -> Option<usize> {
        let above = path.rmatch_indices('/').map(|(end, _)| (&path[..end], true));
        let matches = |&(path, is_folder): &(&str, bool)| match self {
            Selector::Path(own) => own == path,
            Selector::Pattern { whole, only_folders, .. } => {
                (is_folder || !only_folders) && whole.matches_with(path, MATCH_OPTIONS)
            }
        };
        [(path, is_folder)].into_iter().chain(above).find(matches).map(|(path, _)| path.len())
    }

    fn exactness(&self) -> usize {
        match self {
            Selector::Path(_) => usize::MAX,
            Selector::Pattern { whole, .. } => whole.as_str().chars().filter(|c| !"*?/".contains(*c)).count(),
        }
    }

    fn may_match_below(&self, folder: &str) -> bool {
        match self {
            Selector::Path(own) => own.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')),
            Selector::Pattern { parts, .. } => {
                let mut parts = parts.iter();
                for name in folder.split('/') {
                    match parts.next() {
                        Some(part) if part.as_str() == ANY_FOLDERS => return true,
                        Some(part) if part.matches_with(name, MATCH_OPTIONS) => {}
                        _ => return false,
                    }
                }
                parts.next().is_some()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(outputs: &[&str], file: &str, owner: Option<&str>) {
        let names = OutputNames::parse(outputs.iter().copied()).unwrap();
        let owners = Vec::from_iter((0..outputs.len()).filter(|&position| names.owns(position, file, false)));
        assert_eq!(Vec::from_iter(owners.iter().map(|&position| outputs[position])), Vec::from_iter(owner));
        for position in owners {
            assert!(file.match_indices('/').all(|(end, _)| names.may_own_below(position, &file[..end])));
        }
    }

    #[test]
    fn a_pattern_matches_as_in_a_shell() {
        check(&["*.dat"], "a.dat", Some("*.dat"));
        for other in ["a.DAT", ".a.dat", "sub/a.dat", "a.dat.old"] {
            check(&["*.dat"], other, None);
        }
        check(&["**/*.dat"], "a.dat", Some("**/*.dat"));
        check(&["**/*.dat"], "a/b/c.dat", Some("**/*.dat"));
        check(&["run?/f[0-9]*"], "run1/f2.txt", Some("run?/f[0-9]*"));
        check(&["run*"], "run1/sub/.hidden", Some("run*"));
        check(&["run*/"], "run1/a", Some("run*/"));
        check(&["run*/"], "run1", None);
        check(&["a[1]/b/"], "a[1]/b/c", Some("a[1]/b/"));
        check(&["results/"], "results2/a", None);
    }

    #[test]
    fn a_file_belongs_to_the_output_that_names_it_most_exactly() {
        check(&["*.dat", "log.dat"], "log.dat", Some("log.dat"));
        check(&["out/", "out/log"], "out/log", Some("out/log"));
        check(&["out/", "out/logs/"], "out/logs/1", Some("out/logs/"));
        check(&["*", "out/"], "out/a", Some("out/"));
        check(&["out/", "**/*.log"], "out/a.log", Some("**/*.log"));
        check(&["*", "*.log"], "a.log", Some("*.log"));
        check(&["a*", "*b"], "ab", Some("a*"));
    }

    #[test]
    fn a_path_that_is_unsafe_somewhere_is_refused() {
        for bad in ["..\\a", "C:a", "a/.. /b", "a\u{1b}b", &["a"; 33].join("/")] {
            assert!(check_packed_path(bad).is_err(), "{bad}");
        }
        assert_eq!(check_packed_path("aux/12:30 é?.log"), Ok(()));
    }
}

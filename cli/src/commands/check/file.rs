//! Checks files with the same readers that load them in normal use.

use super::kinds::{KINDS, XmlFileKind};
use crate::commands::{request_file, submit};
use muster_config::{ConfigElement, Daemon, Diagnostic, Diagnostics, closest_match};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// How many bytes are read to detect a file's kind. This is enough to get past an XML declaration and a few comments.
const SAMPLE_BYTES: u64 = 4096;

pub(super) struct CheckedFile {
    pub(super) path: PathBuf,
    pub(super) kind: Option<&'static str>,
    pub(super) findings: Vec<Diagnostic>,
    pub(super) daemons: Vec<Daemon>,
}

/// Checks every known file of the muster or BOINC project in `folder`.
pub(super) fn check_folder(folder: &Path) -> Vec<CheckedFile> {
    let mut candidates = BTreeMap::<_, Vec<_>>::new();
    let start = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
    let skip_hidden = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    for kind in KINDS {
        let matches =
            kind.glob.and_then(|pattern| glob::glob_with(&start.join(pattern).to_string_lossy(), skip_hidden).ok());
        for path in matches.into_iter().flatten() {
            // A folder that cannot be listed is reported as a file that cannot be read.
            let path = match path {
                Ok(path) if path.is_dir() => continue,
                Ok(path) => path,
                Err(error) => error.path().to_owned(),
            };
            candidates.entry(path).or_default().push(kind);
        }
    }
    candidates.into_iter().map(|(path, kinds)| check_xml(path, &kinds)).collect()
}

pub(super) fn check_file(path: &Path) -> CheckedFile {
    let mut head = Vec::new();
    // Only regular files are sampled, because a pipe can be read only once. The full read below reports any error.
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(SAMPLE_BYTES).read_to_end(&mut head));
    }
    let head = muster_config::decode_lossy(&head).to_lowercase();
    let has_extension = |wanted: &str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    let (kind, findings) = match head.trim_start().starts_with('<') {
        _ if head.contains("<scheduler_request") => ("sched_request", request_file::check(path)),
        false if has_extension("csv") || has_extension("tsv") => ("table", submit::check_table(path)),
        false if has_extension("toml") || head.contains("action]") => ("workflow", submit::check_job_file(path)),
        _ => return check_xml(path.into(), &KINDS.iter().collect::<Vec<_>>()),
    };
    CheckedFile { path: path.into(), kind: Some(kind), findings, daemons: Vec::new() }
}

fn check_xml(path: PathBuf, candidates: &[&XmlFileKind]) -> CheckedFile {
    let mut kind = None;
    let mut daemons = Vec::new();
    let read = muster_config::load(&path, |text, diagnostics| {
        kind = if let [only] = candidates { Some(*only) } else { detect_kind(text, candidates, diagnostics) };
        if kind.is_some_and(|kind| kind.name == "config") {
            // List the daemons even if the file is only a fragment. The config reader below reports their errors.
            daemons = Daemon::read_all(text, &mut Diagnostics::new(String::new())).unwrap_or_default();
        }
        kind.map(|kind| (kind.read)(text, diagnostics))
    });
    let (Ok(((), diagnostics)) | Err(diagnostics)) = read;
    let mut findings: Vec<_> = diagnostics.iter().cloned().collect();
    findings.sort_by_key(|finding| finding.line);
    CheckedFile { path, kind: kind.map(|kind| kind.name), findings, daemons }
}

fn detect_kind<'k>(
    text: &str,
    candidates: &[&'k XmlFileKind],
    diagnostics: &mut Diagnostics,
) -> Option<&'k XmlFileKind> {
    // Discard the diagnostics of a readable file, because the reader for its kind reports them again.
    let Some(file) = ConfigElement::read(text, &mut Diagnostics::new(String::new())) else {
        return ConfigElement::read(text, diagnostics).and(None);
    };
    if let Some(kind) = candidates.iter().find(|kind| (kind.resembles)(&file)) {
        return Some(kind);
    }
    let Some(first) = file.children.first() else {
        diagnostics.error(0, "the file is empty or has only comments", "check that it was saved");
        return None;
    };
    let line = first.line;
    let name = &first.name;
    let roots = || candidates.iter().map(|kind| kind.root);
    match closest_match(name, roots()) {
        Some(root) if root == name => {
            let inner = first.children.iter().find_map(|child| Some((child, closest_match(&child.name, roots())?)));
            let fix = inner.map(|(inner, near)| format!("did you mean <{near}> for <{}>?", inner.name));
            let fix = fix.unwrap_or("check the names of its elements".into());
            diagnostics.error(line, format!("this <{name}> has no element that muster reads"), fix);
        }
        Some(root) => {
            let problem = format!("no known kind of file starts with <{name}>");
            diagnostics.error(line, problem, format!("did you mean <{root}>?"));
        }
        None => {
            let kinds: Vec<_> = candidates.iter().map(|kind| kind.name).collect();
            let problem =
                format!("the file starts with <{name}>, so it is a fragment or a kind that muster does not read");
            diagnostics.error(line, problem, format!("give a whole file of one of these kinds: {}", kinds.join(", ")));
        }
    }
    None
}

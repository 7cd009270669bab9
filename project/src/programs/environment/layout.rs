//! The files of an environment, arranged as its own platform expects, whatever this machine's file system is like.

use super::platform::{Platform, System};
use crate::error::{Context, Result, ensure};
use muster_wrapper::conda_manifest::{PrefixMode, Relocation};
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// The beginnings of the paths that no task can use: manuals, descriptions of terminals, and shortcuts for menus.
const UNUSED_FOLDERS: [&str; 7] =
    ["share/man/", "man/", "share/info/", "share/gtk-doc/", "share/terminfo/", "lib/terminfo/", "Menu/"];

#[derive(Clone)]
pub(super) enum Content {
    File(PathBuf),
    /// A link to another path of the environment, given from the environment's top.
    Link(String),
    /// A file that muster writes. It is executable, since most are commands.
    Generated(Vec<u8>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) content: Content,
    /// The text in the file that the wrapper replaces with the environment's path on a host, and how it is replaced.
    pub(super) placeholder: Option<(String, PrefixMode)>,
    /// The name of the conda package that has the file, if any.
    pub(super) package: String,
}

pub(super) struct Layout {
    pub(super) platform: Platform,
    pub(super) entries: BTreeMap<String, Entry>,
    /// The first spelling of each path, by its lower case, if the platform ignores case.
    spellings: HashMap<String, String>,
}

impl Layout {
    pub(super) fn new(platform: Platform) -> Layout {
        Layout { platform, entries: BTreeMap::new(), spellings: HashMap::new() }
    }

    /// Adds a file. As when conda installs, it replaces any file that the platform takes to have the same path.
    pub(super) fn add(&mut self, path: &str, entry: Entry) -> Result<()> {
        let is_inside = path.split('/').all(|part| !["", ".", ".."].contains(&part));
        ensure!(is_inside, Invalid, "the package {} has a file outside the environment: {path}", entry.package);
        if !is_unused(path) {
            let path = self.spell(path);
            self.entries.insert(path, entry);
        }
        Ok(())
    }

    /// Returns the path with the case that its parts first had, and with any link to a folder followed.
    fn spell(&mut self, path: &str) -> String {
        let mut spelled = String::new();
        for part in path.split('/') {
            if let Some(Entry { content: Content::Link(target), .. }) = self.entries.get(&spelled) {
                spelled = target.clone();
            }
            spelled = if spelled.is_empty() { part.into() } else { format!("{spelled}/{part}") };
            if self.platform.system != System::Linux {
                spelled = self.spellings.entry(spelled.to_lowercase()).or_insert(spelled).clone();
            }
        }
        spelled
    }

    /// Returns the names of the entries directly in `folder`.
    pub(super) fn names_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        let split = self.entries.keys().map(|path| path.rsplit_once('/').unwrap_or(("", path)));
        split.filter(move |(parent, _)| parent.eq_ignore_ascii_case(folder)).map(|(_, name)| name)
    }

    pub(super) fn relocations(&self) -> Vec<Relocation> {
        let relocation = |(path, entry): (&String, &Entry)| {
            let (placeholder, mode) = entry.placeholder.clone()?;
            Some(Relocation { path: path.clone(), placeholder, mode })
        };
        self.entries.iter().filter_map(relocation).collect()
    }

    /// Makes the files in `folder`, which must be on the same file system as the packages.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let mut links = Vec::new();
        for (name, entry) in &self.entries {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let written = match &entry.content {
                Content::File(source) => link_or_copy(source, &path),
                Content::Generated(bytes) => {
                    fs::write(&path, bytes).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
                }
                Content::Link(target) => {
                    links.push((path, relative(name, target)));
                    Ok(())
                }
            };
            written.with_context(|| format!("cannot place {name} of the package {}", entry.package))?;
        }
        // Another package may have made a folder where the link would be.
        links.retain(|(path, _)| !path.exists());
        links.iter().try_for_each(|(path, target)| symlink(target, path))?;
        // A link may lead to a file that is left out, or that belongs to a package that is not installed.
        Ok(links.iter().filter(|(path, _)| !path.exists()).try_for_each(|(path, _)| fs::remove_file(path))?)
    }
}

fn is_unused(path: &str) -> bool {
    let below_library = path.trim_start_matches("Library/").trim_start_matches("usr/");
    UNUSED_FOLDERS.iter().any(|folder| below_library.starts_with(folder))
}

/// Links or copies a file, keeping its modification time, by which Python knows that a .pyc file is current.
fn link_or_copy(source: &Path, path: &Path) -> std::io::Result<()> {
    fs::hard_link(source, path).or_else(|_| {
        fs::copy(source, path)?;
        fs::File::open(path)?.set_modified(source.metadata()?.modified()?)
    })
}

/// Returns the path to which a link at `path` leads, or `None` if that is outside the environment.
pub(super) fn link_target(path: &str, target: &str) -> Option<String> {
    let mut parts: Vec<_> = path.split('/').collect();
    parts.pop();
    for part in target.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    (!target.starts_with('/')).then(|| parts.join("/"))
}

/// Returns the shortest text of a link at `path` that leads to `target`.
fn relative(path: &str, target: &str) -> String {
    let folders: Vec<_> = path.rsplit_once('/').map_or(Vec::new(), |(parent, _)| parent.split('/').collect());
    let parts: Vec<_> = target.split('/').filter(|part| !part.is_empty()).collect();
    let shared = folders.iter().zip(&parts).take_while(|(folder, part)| folder == part).count();
    let steps = [&vec![".."; folders.len() - shared], &parts[shared..]].concat();
    if steps.is_empty() { ".".into() } else { steps.join("/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(platform: &str, paths: &[&str]) -> Vec<String> {
        let mut layout = Layout::new(Platform::named(platform).unwrap());
        for path in paths {
            let (path, content) = match path.split_once(" -> ") {
                Some((path, target)) => (path, Content::Link(link_target(path, target).unwrap())),
                None => (*path, Content::Generated(Vec::new())),
            };
            layout.add(path, Entry { content, placeholder: None, package: "a".into() }).unwrap();
        }
        layout.entries.into_keys().collect()
    }

    #[test]
    fn names_that_differ_in_case_are_one_except_on_linux() {
        let paths = ["Lib/os.py", "lib/R/a", "lib/R/A", "share/terminfo/x/xterm"];
        assert_eq!(check("windows_x86_64", &paths), ["Lib/R/a", "Lib/os.py"]);
        assert_eq!(check("x86_64-pc-linux-gnu", &paths), ["Lib/os.py", "lib/R/A", "lib/R/a"]);
    }

    #[test]
    fn a_file_below_a_link_goes_where_the_link_leads() {
        assert_eq!(check("x86_64-pc-linux-gnu", &["usr/lib -> ../lib64", "usr/lib/a"]), ["lib64/a", "usr/lib"]);
    }

    #[test]
    fn links_stay_inside() {
        assert_eq!(link_target("bin/a", "../../etc"), None);
        assert_eq!(link_target("bin/a", "/etc"), None);
        for (path, text) in [("bin/a", "b"), ("bin/a", "../lib/x/b"), ("a/b", "."), ("a/b", "..")] {
            assert_eq!(relative(path, &link_target(path, text).unwrap()), text);
        }
    }
}

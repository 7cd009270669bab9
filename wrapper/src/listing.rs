//! What an archive holds, and the rules that keep all of it inside its folder. The server checks an archive by these
//! rules before it publishes it, and the wrapper checks it again as it unpacks.

use std::collections::{BTreeMap, HashMap};

/// Bounds the memory that a listing takes.
pub const MAX_ENTRIES: usize = 500_000;
/// The time of an archive's entries: the start of the year 2000. Some tools reject files that are dated before 1980.
pub const FIXED_MTIME: u64 = 946_684_800;
/// macOS allows 1024 bytes in a path, including the client's folder.
const MAX_PATH_BYTES: usize = 800;
const MAX_NAME_BYTES: usize = 255;
/// macOS follows at most this many links in one path.
const MAX_LINKS_FOLLOWED: u32 = 32;
const MAX_DEPTH: u32 = 200;
/// A file or a folder takes whole blocks of a disk.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder,
    File { size: u64 },
    Link { target: String },
}

/// The entries of a tree by their paths, whose parts are joined by `/`. The root has the empty path and no entry. An
/// error is a sentence that names the entry and the fix.
#[derive(Clone, Debug, Default)]
pub struct Listing(BTreeMap<String, Entry>);

impl Listing {
    /// Adds an entry and the folders above it. Returns its path without the `./` and the last `/` that tar may add.
    pub fn add(&mut self, name: &str, entry: Entry) -> Result<String, String> {
        let parts = Vec::from_iter(name.split('/').filter(|part| !["", "."].contains(part)));
        let path = parts.join("/");
        if name.starts_with('/') || parts.contains(&"..") || name.contains('\0') {
            return Err(format!("{name:?} is not a path inside the folder; use a relative path without \"..\""));
        }
        if path.len() > MAX_PATH_BYTES || parts.iter().any(|part| part.len() > MAX_NAME_BYTES) {
            return Err(format!(
                "{path:?} is too long; keep a name within {MAX_NAME_BYTES} bytes, and a path within {MAX_PATH_BYTES}"
            ));
        }
        for (end, _) in path.match_indices('/') {
            self.insert(&path[..end], Entry::Folder)?;
        }
        self.insert(&path, entry).map(|()| path)
    }

    fn insert(&mut self, path: &str, entry: Entry) -> Result<(), String> {
        match self.get(path) {
            Some(Entry::Folder) if entry == Entry::Folder => Ok(()),
            Some(_) => Err(format!("two things are called {path:?}; rename one")),
            None if self.0.len() == MAX_ENTRIES => {
                Err(format!("there are more than {MAX_ENTRIES} files and folders; join small files into larger ones"))
            }
            None => {
                self.0.insert(path.into(), entry);
                Ok(())
            }
        }
    }

    /// Puts another file or link in the place of the one at `path`.
    pub fn replace(&mut self, path: &str, entry: Entry) {
        self.0.insert(path.into(), entry);
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        if path.is_empty() { Some(&Entry::Folder) } else { self.0.get(path) }
    }

    /// Returns the entries in the order of their paths, so each folder comes before what it holds.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.0.iter().map(|(path, entry)| (path.as_str(), entry))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the entries that are directly in `folder`.
    pub fn children(&self, folder: &str) -> impl Iterator<Item = (&str, &Entry)> {
        let prefix = join(folder, "");
        let start = prefix.len();
        let below = self.0.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix));
        below.filter(move |(path, _)| !path[start..].contains('/')).map(|(path, entry)| (path.as_str(), entry))
    }

    /// Removes the entries that `keep` rejects, with all that is in them and the links that led to them.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        for (path, entry) in std::mem::take(&mut self.0) {
            if self.get(parent(&path)).is_some() && keep(&path) {
                self.0.insert(path, entry);
            }
        }
        let broken = Vec::from_iter(self.links().filter(|path| self.resolve(path).is_err()).map(String::from));
        for path in broken {
            self.0.remove(&path);
        }
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|(_, entry)| matches!(entry, Entry::Link { .. })).map(|(path, _)| path)
    }

    /// Follows the links in `path` as the operating system would, and returns the path of the file or folder.
    pub fn resolve(&self, path: &str) -> Result<String, String> {
        let leaves = || format!("the link {path:?} leads out of the folder; replace it with a copy of its target");
        let broken = || format!("the link {path:?} leads to nothing; remove it, or add its target");
        let mut reached = String::new();
        let mut remaining = Vec::from_iter(path.rsplit('/'));
        let mut followed = 0;
        while let Some(part) = remaining.pop() {
            match part {
                _ if self.get(&reached) != Some(&Entry::Folder) => return Err(broken()),
                "" | "." => {}
                ".." if reached.is_empty() => return Err(leaves()),
                ".." => reached.truncate(parent(&reached).len()),
                _ => {
                    let next = join(&reached, part);
                    match self.get(&next).ok_or_else(broken)? {
                        Entry::Link { target } if target.starts_with('/') => return Err(leaves()),
                        Entry::Link { target } if target.is_empty() || target.len() > MAX_PATH_BYTES => {
                            return Err(broken());
                        }
                        Entry::Link { .. } if followed == MAX_LINKS_FOLLOWED => {
                            return Err(format!("the link {path:?} goes round in a loop; remove it"));
                        }
                        Entry::Link { target } => {
                            followed += 1;
                            remaining.extend(target.rsplit('/'));
                        }
                        _ => reached = next,
                    }
                }
            }
        }
        Ok(reached)
    }

    pub fn check_links(&self) -> Result<(), String> {
        self.links().try_for_each(|path| self.resolve(path).map(drop))
    }

    /// Returns the disk space that the tree takes where links can be made.
    pub fn size(&self) -> u64 {
        self.0.values().map(own_size).fold(0, u64::saturating_add)
    }

    /// Returns the sum of the files' sizes.
    pub fn content_size(&self) -> u64 {
        let size = |entry: &Entry| if let Entry::File { size } = entry { *size } else { 0 };
        self.0.values().map(size).fold(0, u64::saturating_add)
    }

    /// Measures the tree as it is on Windows, where each link becomes a copy of its target.
    pub fn with_links_copied(&self) -> Result<Extent, String> {
        self.measure("", 0, &mut HashMap::new())
    }

    /// Measures what is in a folder. `known` has `None` for the folders that are being measured.
    fn measure(&self, folder: &str, depth: u32, known: &mut HashMap<String, Option<Extent>>) -> Result<Extent, String> {
        if let Some(Some(extent)) = known.get(folder) {
            return Ok(extent.clone());
        }
        known.insert(folder.into(), None);
        let mut total = Extent::default();
        for (path, _) in self.children(folder) {
            let target = self.resolve(path)?;
            let entry = self.0.get(&target).unwrap_or(&Entry::Folder);
            let mut longest_path = path[parent(path).len()..].trim_start_matches('/').to_owned();
            if *entry == Entry::Folder {
                if depth == MAX_DEPTH || matches!(known.get(&target), Some(None)) {
                    return Err(format!(
                        "{path:?} leads back to a folder that holds it, or lies too deep. Windows has copies in place \
                         of links, and cannot copy that; remove the link"
                    ));
                }
                let inner = self.measure(&target, depth + 1, known)?;
                total.size = total.size.saturating_add(inner.size);
                if !inner.longest_path.is_empty() {
                    longest_path = join(&longest_path, &inner.longest_path);
                }
            }
            total.size = total.size.saturating_add(own_size(entry));
            if longest_path.len() > total.longest_path.len() {
                total.longest_path = longest_path;
            }
        }
        known.insert(folder.into(), Some(total.clone()));
        Ok(total)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Extent {
    pub size: u64,
    pub longest_path: String,
}

fn own_size(entry: &Entry) -> u64 {
    match entry {
        Entry::File { size } => size.div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES),
        Entry::Folder => BLOCK_BYTES,
        Entry::Link { .. } => 0,
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// Returns the text of a relative link at the path `link` that leads to the path `target`.
pub fn link_text(link: &str, target: &str) -> String {
    let from = Vec::from_iter(parent(link).split_terminator('/'));
    let to = Vec::from_iter(target.split_terminator('/'));
    let common = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
    let text = [&vec![".."; from.len() - common], &to[common..]].concat().join("/");
    if text.is_empty() { ".".into() } else { text }
}

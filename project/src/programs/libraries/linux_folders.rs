//! The folders in which the loader of Linux looks for a library.

use crate::programs::contents::{folder_of, follow};
use crate::programs::target::Machine;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const LOADER_CONFIG: &str = "/etc/ld.so.conf";

/// One entry of a file's RPATH or RUNPATH.
#[derive(Clone)]
pub(super) struct SearchFolder {
    /// The folder on this computer.
    pub(super) local: PathBuf,
    /// The folder that the entry leads to on a host, if that is within the task's folder.
    pub(super) in_task: Option<String>,
    /// Whether hosts keep libraries of their own there.
    pub(super) is_on_hosts: bool,
    /// The file whose entry this is.
    pub(super) owner: String,
}

impl SearchFolder {
    /// Reads an entry of the file `owner`, which is in the folder `origin` here, and at `place` in a task's folder.
    pub(super) fn new(entry: &str, owner: &str, origin: &Path, place: Option<&str>, machine: Machine) -> SearchFolder {
        let entry = entry.replace("${ORIGIN}", "$ORIGIN");
        let (local, in_task) = match entry.strip_prefix("$ORIGIN") {
            Some(rest) => {
                (origin.join(rest.trim_start_matches('/')), place.and_then(|place| follow(folder_of(place), rest)))
            }
            // A relative entry starts from the working folder.
            None => (PathBuf::from(&entry), follow("", &entry).filter(|_| !entry.starts_with('/'))),
        };
        let plain = follow("", &entry).filter(|_| entry.starts_with('/')).map(|path| Path::new("/").join(path));
        let is_on_hosts = plain.is_some_and(|path| standard_folders(machine).contains(&path));
        SearchFolder { local, in_task, is_on_hosts, owner: owner.into() }
    }
}

/// Returns the loader that every distribution with the GNU C library has.
pub(super) fn standard_loader(machine: Machine) -> Option<&'static str> {
    match machine {
        Machine::X86_64 => Some("/lib64/ld-linux-x86-64.so.2"),
        Machine::X86 => Some("/lib/ld-linux.so.2"),
        Machine::Arm64 => Some("/lib/ld-linux-aarch64.so.1"),
        Machine::Arm => Some("/lib/ld-linux-armhf.so.3"),
        _ => None,
    }
}

/// Returns Debian's name for the folders of a processor's libraries.
fn multiarch_name(machine: Machine) -> &'static str {
    match machine {
        Machine::X86 => "i386-linux-gnu",
        Machine::Arm64 => "aarch64-linux-gnu",
        Machine::Arm => "arm-linux-gnueabihf",
        Machine::PowerPc64 => "powerpc64-linux-gnu",
        _ => "x86_64-linux-gnu",
    }
}

fn standard_folders(machine: Machine) -> Vec<PathBuf> {
    let multiarch = format!("lib/{}", multiarch_name(machine));
    let below = |root: &str| [multiarch.as_str(), "lib64", "lib32", "lib"].map(|name| Path::new(root).join(name));
    ["/", "/usr", "/usr/local"].into_iter().flat_map(below).collect()
}

pub(super) fn library_path_folders() -> Vec<PathBuf> {
    let list = std::env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
    list.iter().flat_map(std::env::split_paths).collect()
}

/// Returns the folders of `ld.so.conf`, the loader's own, and that of a cross compiler. Their `glibc-hwcaps` folders are
/// left out, because the libraries there need a processor that not every host has.
pub(super) fn system_folders(machine: Machine) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    read_config(Path::new(LOADER_CONFIG), &mut folders, &mut HashSet::new());
    folders.extend(standard_folders(machine));
    folders.push(Path::new("/usr").join(multiarch_name(machine)).join("lib"));
    folders
}

fn read_config(file: &Path, folders: &mut Vec<PathBuf>, seen: &mut HashSet<PathBuf>) {
    if !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
        return;
    }
    let text = std::fs::read_to_string(file).unwrap_or_default();
    for line in text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()) {
        let mut words = line.split_whitespace();
        if words.next() == Some("include") {
            for pattern in words.map(|pattern| file.with_file_name("").join(pattern)) {
                for included in glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten() {
                    read_config(&included, folders, seen);
                }
            }
        } else if line.starts_with('/') {
            folders.push(line.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_configuration_is_read_with_its_includes() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        let main = folder.path().join("ld.so.conf");
        std::fs::write(&main, "/first # a comment\n\ninclude *.part\n/last\n")?;
        std::fs::write(folder.path().join("b.part"), "/b\ninclude ld.so.conf\n")?;
        std::fs::write(folder.path().join("a.part"), "# /none\n/a\n")?;
        let mut folders = Vec::new();
        read_config(&main, &mut folders, &mut HashSet::new());
        assert_eq!(folders, ["/first", "/a", "/b", "/last"].map(PathBuf::from));
        Ok(())
    }
}

//! Reads, checks and unpacks the archive of an output that is a folder or a pattern. It comes from a volunteer, so
//! nothing in it is trusted. A flaw of the archive is `Invalid`, and a failure to read or write is a fault.

use super::entries::read_entries;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use muster_protocol::files::OutputSpec;
use muster_protocol::units::size_text;
use muster_wrapper::listing::{Entry, Listing, join};
use muster_wrapper::output_names::{MAX_PACKED_ENTRIES, OutputNames, archive_root, check_packed_path, is_pattern};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// This is room for a long name, or for the zeros with which tar ends a file.
const MAX_HEADER_BYTES: u64 = 16 << 10;

/// Calls `visit` with the path, the size and the content of each file, and returns all the files and folders. A path is
/// relative and stays inside the folder, and no file is visited that would take the total above `max_size`.
pub fn read_output_files(
    mut gzipped: impl Read,
    max_size: u64,
    mut visit: impl FnMut(&str, u64, &mut dyn Read) -> Result<()>,
) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut named_folders = HashSet::new();
    let mut room = max_size;
    read_entries(&mut gzipped, MAX_HEADER_BYTES, &mut |name, entry, content| {
        let parts = Vec::from_iter(name.split('/').filter(|part| !["", "."].contains(part)));
        if !parts.is_empty() && !parts.contains(&"..") {
            check_packed_path(&parts.join("/")).map_err(Invalid)?;
        }
        let path = listing.add(name, entry.clone()).map_err(Invalid)?;
        ensure!(
            listing.len() <= MAX_PACKED_ENTRIES,
            Invalid,
            "it has more than {MAX_PACKED_ENTRIES} files and folders"
        );
        match entry {
            Entry::Link { .. } => bail!(Invalid, "{path:?} is a link"),
            Entry::Folder => {
                ensure!(named_folders.insert(path), Invalid, "two things are called {name:?}");
                Ok(())
            }
            Entry::File { size } => {
                ensure!(size <= room, Invalid, "its files take more than {}", size_text(max_size));
                room -= size;
                visit(&path, size, content)
            }
        }
    })?;
    Ok(listing)
}

/// Reads the whole archive of the output at `position`, and checks that all in it belongs to that output.
pub fn check_output(gzipped: impl Read, outputs: &[OutputSpec], position: usize, max_size: u64) -> Result<()> {
    let name = &outputs[position].name;
    let names = OutputNames::parse(outputs.iter().map(|output| output.name.as_str())).map_err(Invalid)?;
    let listing = read_output_files(gzipped, max_size, |_, _, _| Ok(()))?;
    ensure!(!is_pattern(name) || !listing.is_empty(), Invalid, "it has no file");
    for (path, entry) in listing.iter() {
        let is_folder = *entry == Entry::Folder;
        // A pattern returns only files, and the folders that lead to them.
        let belongs = match is_folder && is_pattern(name) {
            true => listing.children(path).next().is_some(),
            false => names.owns(position, &join(archive_root(name), path), is_folder),
        };
        ensure!(belongs, Invalid, "{path:?} does not belong to it");
    }
    Ok(())
}

/// Unpacks into `folder`, which is made if it is missing, and which must hold no link. No file is replaced.
pub fn unpack_output(gzipped: impl Read, max_size: u64, folder: &Path) -> Result<Listing> {
    fs::create_dir_all(folder)?;
    let listing = read_output_files(gzipped, max_size, |name, _, content| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        io::copy(content, &mut File::create_new(path)?)?;
        Ok(())
    })?;
    for (name, _) in listing.iter().filter(|(_, entry)| **entry == Entry::Folder) {
        fs::create_dir_all(folder.join(name))?;
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use super::super::tests::make;
    use super::*;

    /// Checks what a script writes to `../upload` as the first of `names`, which may have 1,000 bytes.
    fn check(script: &str, names: &[&str]) -> Result<()> {
        let output = |&name: &&str| OutputSpec { name: name.into(), ..OutputSpec::default() };
        let upload = File::open(make(script).path().join("upload")).unwrap();
        check_output(upload, &Vec::from_iter(names.iter().map(output)), 0, 1000)
    }

    #[test]
    fn an_archive_may_come_from_any_tar_program() {
        for (script, name) in [
            ("tar czf ../upload .", "out/"),
            ("mkdir d e; head -c 1000 /dev/zero > d/a; touch A a 12:30; tar czf ../upload --format=posix .", "out/"),
            ("mkdir d; touch d/a.dat b.dat; tar czf ../upload d/a.dat b.dat", "**/*.dat"),
        ] {
            check(script, &[name]).unwrap();
        }
    }

    #[test]
    fn a_flaw_is_named() {
        let folder = &["out/", "out/log"][..];
        for (script, names, reason) in [
            ("echo text > ../upload", folder, "not a whole gzipped tar file"),
            ("seq 200 > a; tar cf - a | head -c 600 | gzip > ../upload", folder, "not a whole gzipped tar file"),
            ("touch a; tar czf - a | head -c -4 > ../upload", folder, "not a whole gzipped tar file"),
            ("touch ../a; tar czPf ../upload ../a", folder, "not a path inside"),
            ("touch a; tar czPf ../upload $PWD/a", folder, "not a path inside"),
            ("touch '..\\a'; tar czf ../upload .", folder, "a backslash"),
            ("touch a; ln -s a l; tar czf ../upload .", folder, "\"l\" is a link"),
            ("touch a; ln a b; tar czf ../upload a b", folder, "not a plain file"),
            ("mkfifo a; tar czf ../upload a", folder, "not a plain file"),
            ("touch a; tar czf ../upload --hard-dereference a ./a", folder, "two things are called"),
            ("mkdir a; tar czf ../upload a ./a", folder, "two things are called"),
            ("head -c 501 /dev/zero | tee a > b; tar czf ../upload a b", folder, "take more than"),
            ("touch a; (tar cf - a; head -c 20000 /dev/zero) | gzip > ../upload", folder, "too long"),
            ("touch log; tar czf ../upload log", folder, "\"log\" does not belong"),
            ("touch a.dat .profile; tar czf ../upload .", &["*.dat"], "\".profile\" does not belong"),
            ("touch a.dat; mkdir d; tar czf ../upload .", &["*.dat"], "\"d\" does not belong"),
            ("tar czf ../upload .", &["*.dat"], "it has no file"),
        ] {
            let error = check(script, names).unwrap_err();
            assert!(error.refusal().is_some_and(|refusal| refusal.contains(reason)), "{script}: {error}");
        }
    }

    #[test]
    fn the_folders_that_paths_imply_count_as_entries() {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for number in 0..=MAX_PACKED_ENTRIES / 10 {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("{number}/a/b/c/d/e/f/g/h/i"), io::empty()).unwrap();
        }
        let archive = tar.into_inner().unwrap().finish().unwrap();
        let error = read_output_files(&archive[..], 0, |_, _, _| Ok(())).unwrap_err();
        assert_eq!(error.refusal(), Some("it has more than 100000 files and folders"));
    }

    #[test]
    fn a_failure_to_read_is_no_flaw() {
        let folder = make("seq 100 > a; tar czf ../upload a");
        let start = File::open(folder.path().join("upload")).unwrap().take(100);
        let error = read_output_files(start.chain(File::open(folder.path()).unwrap()), 1000, |_, _, _| Ok(()));
        assert_eq!(error.unwrap_err().refusal(), None);
    }
}

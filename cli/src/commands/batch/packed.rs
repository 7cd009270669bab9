//! Fetches an output that is a folder or a pattern, and unpacks it into its task's folder.
//!
//! The archive is not kept. A record of its files takes its place, by which a later fetch knows that they are unchanged,
//! and tells the files of a withdrawn answer from those that the user has added.

use super::folder::{FetchFolder, rename_aside, sha256_of};
use crate::output::counted;
use anyhow::{Context, Result};
use muster_project::files::Hasher;
use muster_project::files::archive::read_output_files;
use muster_wrapper::listing::{Entry, join};
use muster_wrapper::output_names::{archive_root, check_packed_path};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

const RECORDS_DIR: &str = ".muster-unpacked";

/// What was last unpacked for one output. Paths start at the task's folder.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The SHA-256 of the archive.
    sha256: String,
    /// The SHA-256 of each file.
    files: BTreeMap<String, String>,
    folders: BTreeSet<String>,
}

/// The place of one packed output in a fetch's folder.
pub(super) struct PackedOutput<'a> {
    folder: &'a FetchFolder,
    task_folder: &'a Path,
    name: &'a str,
    record_path: PathBuf,
    earlier: Record,
    /// A warning for each file that has been renamed.
    renamed: Vec<String>,
}

impl<'a> PackedOutput<'a> {
    pub(super) fn open(folder: &'a FetchFolder, task_folder: &'a Path, name: &'a str) -> PackedOutput<'a> {
        let mut key = Hasher::default();
        key.update(
            format!("{}\0{name}", task_folder.strip_prefix(&folder.path).unwrap_or(task_folder).display()).as_bytes(),
        );
        let record_path = folder.path.join(RECORDS_DIR).join(key.into_sha256());
        let earlier = fs::read(&record_path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        PackedOutput {
            folder,
            task_folder,
            name,
            record_path,
            earlier: earlier.unwrap_or_default(),
            renamed: Vec::new(),
        }
    }

    /// Whether the archive with this digest was unpacked here, and all of it is still as it was.
    pub(super) fn is_intact(&self, sha256: &str) -> bool {
        let path_of = |name| self.task_folder.join(name);
        self.earlier.sha256 == sha256
            && self.earlier.folders.iter().all(|name| path_of(name).is_dir())
            && self.earlier.files.iter().all(|(name, sha256)| sha256_of(&path_of(name)).as_ref() == Some(sha256))
    }

    /// Unpacks the downloaded archive. Each file appears only when it is complete. Returns a warning if files had to be
    /// renamed.
    pub(super) fn unpack(mut self, archive: &Path, sha256: &str) -> Result<Option<String>> {
        let root = archive_root(self.name);
        // The name comes from the server, which must not be able to choose an arbitrary path on this computer.
        if !root.is_empty() {
            check_packed_path(root).map_err(anyhow::Error::msg)?;
        }
        let open = || File::open(archive).map(BufReader::new);
        // The whole archive is checked before anything is written. The project has checked its size.
        let mut record = Record { sha256: sha256.into(), ..Record::default() };
        let listing = read_output_files(open()?, u64::MAX, |name, _, content| {
            let mut hasher = Hasher::default();
            io::copy(content, &mut hasher)?;
            record.files.insert(join(root, name), hasher.into_sha256());
            Ok(())
        })?;
        let above = self.name.match_indices('/').filter(|_| !root.is_empty()).map(|(end, _)| self.name[..end].into());
        let inside = listing.iter().filter(|(_, entry)| **entry == Entry::Folder).map(|(name, _)| join(root, name));
        record.folders = above.chain(inside).collect();

        self.set_aside_what_is_not_in(&record)?;
        fs::create_dir_all(self.task_folder)?;
        for path in record.folders.iter().map(|name| self.task_folder.join(name)).filter(|path| !path.is_dir()) {
            self.renamed.extend(rename_aside(&path)?);
            fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        }
        read_output_files(open()?, u64::MAX, |name, _, content| {
            let name = join(root, name);
            Ok(self.write_file(&name, &record.files[&name], content).map_err(io::Error::other)?)
        })?;
        self.write_record(&record)?;
        Ok(self.warning())
    }

    /// Renames the files of an earlier answer, for a task whose present answer lacks this output.
    pub(super) fn withdraw(mut self) -> Result<Option<String>> {
        self.set_aside_what_is_not_in(&Record::default())?;
        if self.record_path.exists() {
            fs::remove_file(&self.record_path)?;
        }
        Ok(self.warning())
    }

    fn set_aside_what_is_not_in(&mut self, record: &Record) -> Result<()> {
        for name in self.earlier.files.keys().filter(|name| !record.files.contains_key(*name)) {
            self.renamed.extend(rename_aside(&self.task_folder.join(name))?);
        }
        for name in self.earlier.folders.iter().rev().filter(|name| !record.folders.contains(*name)) {
            // A folder stays if anything is left in it.
            let _ = fs::remove_dir(self.task_folder.join(name));
        }
        Ok(())
    }

    fn write_file(&mut self, name: &str, sha256: &str, content: &mut dyn io::Read) -> Result<()> {
        let path = self.task_folder.join(name);
        if sha256_of(&path).as_deref() == Some(sha256) {
            return Ok(());
        }
        let mut temp_file = self.folder.create_temp_file()?;
        io::copy(content, &mut temp_file)?;
        self.renamed.extend(rename_aside(&path)?);
        temp_file.persist(&path).with_context(|| format!("cannot write {}", path.display())).map(drop)
    }

    fn write_record(&self, record: &Record) -> Result<()> {
        let mut temp_file = self.folder.create_temp_file()?;
        temp_file.write_all(&serde_json::to_vec(record)?)?;
        fs::create_dir_all(self.folder.path.join(RECORDS_DIR))?;
        Ok(temp_file.persist(&self.record_path).map(drop)?)
    }

    fn warning(&self) -> Option<String> {
        match &self.renamed[..] {
            [] => None,
            [only] => Some(only.clone()),
            [first, others @ ..] => {
                Some(format!("{first}, and likewise {} of {}", counted(others.len() as u64, "more file"), self.name))
            }
        }
    }
}

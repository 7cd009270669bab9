//! Finds the files that a run wrote, and moves them to where the user can open them.

use super::client_folder::Slot;
use super::scratch::make_parent;
use super::{KeptFile, LocalTask, OutputReport};
use crate::error::{Context, Result};
use crate::operations::job_spec::DEFAULT_MAX_OUTPUT_BYTES;
use flate2::read::GzDecoder;
use muster_protocol::files::{ArchiveRole, Layout, OutputSpec, WrapperKind};
use muster_protocol::names::check_file_name;
use muster_protocol::xml::shorten;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Where muster's wrapper runs the program. It moves the files back to the slot only after a success.
const WORKING_FOLDER: &str = "boinc_wrapper/task";
const CLIENT_FILES: [&str; 2] = ["stderr.txt", "init_data.xml"];
const MAX_LISTED_FILES: usize = 20;
const START_BYTES: u64 = 4096;
const START_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 200;

/// The files that a run wrote, by their names in the task's folder.
pub(super) struct TaskFiles {
    written: BTreeMap<String, PathBuf>,
    max_output: u64,
}

impl TaskFiles {
    pub(super) fn find(task: &LocalTask<'_>, slot: &Slot, layout: &Layout, has_succeeded: bool) -> Result<TaskFiles> {
        let working = Some(slot.path.join(WORKING_FOLDER)).filter(|working| !has_succeeded && working.is_dir());
        let folder = working.unwrap_or_else(|| slot.path.clone());
        let given = given_names(task, slot)?;
        let is_clients = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 1 && (name.starts_with("boinc_") || CLIENT_FILES.contains(&&*name))
        };
        let entries = WalkDir::new(&folder).min_depth(1).into_iter().filter_entry(|entry| !is_clients(entry));
        let mut written = BTreeMap::new();
        for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
            if !given.contains(name) {
                written.insert(name.to_string_lossy().into_owned(), entry.path().to_owned());
            }
        }
        let has_boinc_wrapper = task.package.wrapped_by().is_some_and(|kind| kind != WrapperKind::Muster);
        for (position, output) in layout.outputs.iter().enumerate() {
            let is_stdout = has_boinc_wrapper && layout.stdout.as_ref() == Some(&output.name);
            let name = task.name_in_slot(if is_stdout { WrapperKind::STDOUT_FILE } else { &output.name });
            written.remove(&*name.to_string_lossy());
            let path = slot.linked_output(position, output).unwrap_or_else(|| folder.join(name));
            // The client moves an output out of the slot, where a relative link would lead nowhere.
            if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
                written.insert(output.name.clone(), path);
            }
        }
        written.retain(|name, _| {
            let is_below = |checkpoint: &String| Path::new(name).starts_with(checkpoint);
            !task.package.checkpoints.iter().any(is_below) || layout.outputs.iter().any(|output| output.name == *name)
        });
        Ok(TaskFiles { written, max_output: task.submission.max_output.unwrap_or(DEFAULT_MAX_OUTPUT_BYTES) })
    }

    /// Makes outputs of the files that could be outputs. What the program printed counts only if it wrote no such file,
    /// because it is then likely to be the answer and not a log.
    pub(super) fn adopt_as_outputs(&self, layout: &mut Layout) {
        let is_fit = |name: &&String| check_file_name(name).is_ok() && !name.starts_with('.');
        let files = self.written.keys().filter(is_fit).filter(|&name| layout.stdout.as_ref() != Some(name));
        let mut names = Vec::from_iter(files.take(MAX_LISTED_FILES).cloned());
        let has_printed = |name: &String| self.written.get(name).is_some_and(|path| size_of_file(path) > 0);
        layout.stdout = layout.stdout.take().filter(|name| names.is_empty() && has_printed(name));
        names.extend(layout.stdout.clone());
        let output = |name| OutputSpec { name, max_size: self.max_output, ..OutputSpec::default() };
        layout.outputs = names.into_iter().map(output).collect();
    }

    /// Moves the files into `folder`. Returns the outputs, the first of the other files, and the number of the rest.
    pub(super) fn keep(
        mut self,
        layout: &Layout,
        folder: &Path,
    ) -> io::Result<(Vec<OutputReport>, Vec<KeptFile>, u64)> {
        let mut outputs = Vec::new();
        for OutputSpec { name, optional, max_size, .. } in layout.outputs.iter().cloned() {
            let file = self.written.remove(&name).map(|path| keep_file(&name, &path, folder)).transpose()?;
            outputs.push(OutputReport { name, optional, max_size, file });
        }
        // Nothing was printed, or else the program wrote this file and left it empty.
        self.written.retain(|name, path| name != LocalTask::CAPTURED_STDOUT || size_of_file(path) > 0);
        let listed = self.written.iter().take(MAX_LISTED_FILES).map(|(name, path)| keep_file(name, path, folder));
        Ok((outputs, listed.collect::<io::Result<_>>()?, self.written.len().saturating_sub(MAX_LISTED_FILES) as u64))
    }
}

/// Returns the paths of the files that the task's folder had when the program started.
fn given_names(task: &LocalTask<'_>, slot: &Slot) -> Result<HashSet<PathBuf>> {
    let of_version = task.package.files().map(|signed| PathBuf::from(&signed.file.name));
    let mut names = HashSet::from_iter(of_version.chain(task.inputs().map(|input| task.name_in_slot(&input.name))));
    for (file, path) in slot.archives(task) {
        let root = match file.archive_role() {
            Some(ArchiveRole::Bundle) => Path::new(""),
            Some(ArchiveRole::Folder) => Path::new(&file.name),
            _ => continue,
        };
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(path)?));
        for entry in archive.entries()? {
            names.insert(root.join(entry.with_context(|| format!("cannot read {}", file.name))?.path()?));
        }
    }
    Ok(names)
}

fn size_of_file(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn keep_file(name: &str, path: &Path, folder: &Path) -> io::Result<KeptFile> {
    let kept = folder.join(name);
    make_parent(&kept)?;
    // The program may have made the file's folder read-only.
    fs::rename(path, &kept).or_else(|_| fs::copy(path, &kept).map(drop))?;
    Ok(KeptFile { name: name.into(), size: size_of_file(&kept), start: start_of_text(&kept), path: kept })
}

fn start_of_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(START_BYTES).read_to_end(&mut bytes).ok()?;
    let text = match str::from_utf8(&bytes) {
        Ok(text) => text,
        // The last character may have been cut in two.
        Err(error) if error.error_len().is_none() => str::from_utf8(&bytes[..error.valid_up_to()]).ok()?,
        Err(_) => return None,
    };
    let lines = text.lines().take(START_LINES).map(|line| shorten(line, MAX_LINE_BYTES));
    (!text.contains('\0')).then(|| Vec::from_iter(lines).join("\n"))
}

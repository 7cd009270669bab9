//! Finds the files that a run wrote, and moves them to where the user can open them.

use super::client_folder::Slot;
use super::packed::{keep_packed, pack_adopted};
use super::scratch::make_parent;
use super::{KeptFile, LocalTask, OutputReport};
use crate::error::ProjectError::Invalid;
use crate::error::{Context, Result};
use crate::operations::job_spec::DEFAULT_MAX_OUTPUT_BYTES;
use flate2::read::GzDecoder;
use muster_protocol::files::{ArchiveRole, Layout, OutputSpec, WrapperKind};
use muster_protocol::names::check_file_name;
use muster_protocol::xml::shorten;
use muster_wrapper::output_names::{OutputNames, archive_name, is_packed};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Where muster's wrapper runs the program. It moves the files back to the slot only after a success.
const WORKING_FOLDER: &str = "boinc_wrapper/task";
const CLIENT_FILES: [&str; 2] = ["stderr.txt", "init_data.xml"];
const PYTHON_CACHE: &str = "__pycache__";
const MAX_LISTED_FILES: usize = 20;
const START_BYTES: u64 = 4096;
const START_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 200;

/// The files that a run wrote, by their names in the task's folder.
pub(super) struct TaskFiles {
    written: BTreeMap<String, PathBuf>,
    max_output: u64,
    /// The top folders that the program made, if the version could return them as outputs that the run adopts.
    new_folders: BTreeSet<String>,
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
            let open_name = output.open_name(position);
            let name = task.name_in_slot(if is_stdout { WrapperKind::STDOUT_FILE } else { &open_name });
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
        let given_tops = HashSet::<_>::from_iter(given.iter().filter_map(|name| name.iter().next()?.to_str()));
        let tops = written.keys().filter_map(|name| Some(name.split_once('/')?.0));
        let may_adopt = task.adopts_outputs && task.package.unpacks_folders();
        let new_folders = tops.filter(|top| may_adopt && !given_tops.contains(top)).map(String::from).collect();
        let max_output = task.submission.max_output.unwrap_or(DEFAULT_MAX_OUTPUT_BYTES);
        Ok(TaskFiles { written, max_output, new_folders })
    }

    /// Makes outputs of the files and folders that could be outputs. What the program printed counts only if it wrote none,
    /// because it is then likely to be the answer and not a log.
    pub(super) fn adopt_as_outputs(&self, layout: &mut Layout) {
        let is_fit = |name: &&String| check_file_name(name).is_ok() && !name.starts_with('.') && *name != PYTHON_CACHE;
        let files = self.written.keys().filter(is_fit).filter(|&name| layout.stdout.as_ref() != Some(name));
        let folders = self.new_folders.iter().filter(is_fit).map(|name| format!("{name}/"));
        let mut names = Vec::from_iter(folders.chain(files.cloned()).take(MAX_LISTED_FILES));
        let has_printed = |name: &String| self.written.get(name).is_some_and(|path| size_of_file(path) > 0);
        layout.stdout = layout.stdout.take().filter(|name| names.is_empty() && has_printed(name));
        names.extend(layout.stdout.clone());
        let output = |name: String| OutputSpec {
            packed: is_packed(&name),
            name,
            max_size: self.max_output,
            ..OutputSpec::default()
        };
        layout.outputs = names.into_iter().map(output).collect();
    }

    /// Moves the files into `folder`. Returns the outputs, the first of the other files, and the number of the rest.
    pub(super) fn keep(mut self, layout: &Layout, folder: &Path) -> Result<(Vec<OutputReport>, Vec<KeptFile>, u64)> {
        let mut outputs = Vec::new();
        for (position, OutputSpec { name, optional, max_size, packed, .. }) in
            layout.outputs.iter().cloned().enumerate()
        {
            let file = match packed {
                true => self.keep_packed(layout, position, folder)?,
                false => self.written.remove(&name).map(|path| keep_file(&name, &path, folder)).transpose()?,
            };
            outputs.push(OutputReport { name, optional, max_size, file });
        }
        // Nothing was printed, or else the program wrote this file and left it empty.
        self.written.retain(|name, path| name != LocalTask::CAPTURED_STDOUT || size_of_file(path) > 0);
        let listed = self.written.iter().take(MAX_LISTED_FILES).map(|(name, path)| keep_file(name, path, folder));
        Ok((outputs, listed.collect::<io::Result<_>>()?, self.written.len().saturating_sub(MAX_LISTED_FILES) as u64))
    }

    fn keep_packed(&mut self, layout: &Layout, position: usize, folder: &Path) -> Result<Option<KeptFile>> {
        let name = &layout.outputs[position].name;
        let from_wrapper = self.written.remove(name);
        if from_wrapper.is_none() && !self.new_folders.contains(name.trim_end_matches('/')) {
            return Ok(None);
        }
        let names = OutputNames::parse(layout.outputs.iter().map(|output| output.name.as_str())).map_err(Invalid)?;
        // The other packed outputs' archives are still among the files, under their outputs' names.
        let is_member = |path: &String, _: &mut PathBuf| {
            layout.outputs.iter().all(|output| output.name != *path) && names.owns(position, path, false)
        };
        let members = Vec::from_iter(self.written.extract_if(.., is_member));
        let archive = folder.join(archive_name(position));
        make_parent(&archive)?;
        match from_wrapper {
            Some(path) => move_file(&path, &archive)?,
            None => pack_adopted(name, &members, &archive)?,
        }
        keep_packed(name, archive, folder).map(Some)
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
    move_file(path, &kept)?;
    Ok(KeptFile { name: name.into(), size: size_of_file(&kept), start: start_of_text(&kept), path: kept, packed: None })
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    // The program may have made the file's folder read-only.
    fs::rename(from, to).or_else(|_| fs::copy(from, to).map(drop))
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

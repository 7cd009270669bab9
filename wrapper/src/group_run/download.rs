//! Reads the group's download where the client keeps it, and takes each task's own inputs out of it.

use crate::archives::{self, disk};
use crate::files::{Proceed, remove};
use crate::slot::WORKING_FOLDER;
use muster_wrapper::group::{InputKind, Manifest, TASKS_FILE, TaskInput};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub(super) struct Download {
    file: File,
    pub(super) manifest: Manifest,
    /// For each task, where each of its inputs starts in the file.
    positions: Vec<Vec<u64>>,
}

impl Download {
    /// Follows the client's link, and removes that from the working folder.
    pub(super) fn open() -> io::Result<Download> {
        let damaged = || io::Error::other("the group's download is damaged");
        let link = Path::new(WORKING_FOLDER).join(TASKS_FILE);
        let file = File::open(archives::follow_link(&link)?)?;
        remove(&link)?;
        let file_size = file.metadata()?.len();
        let mut tar = tar::Archive::new(&file);
        let mut entries = tar.entries_with_seek()?;
        let manifest =
            Manifest::parse(&io::read_to_string(entries.next().ok_or_else(damaged)??)?).ok_or_else(damaged)?;
        let mut position_of = |input: &TaskInput| {
            let entry = entries.next().ok_or_else(damaged)??;
            let position = entry.raw_file_position();
            (entry.size() == input.size && position + input.size <= file_size).then_some(position).ok_or_else(damaged)
        };
        let positions = manifest.tasks.iter().map(|task| task.inputs.iter().map(&mut position_of).collect());
        let positions = positions.collect::<io::Result<_>>()?;
        Ok(Download { file, manifest, positions })
    }

    /// Returns a task's inputs, each with its position.
    pub(super) fn inputs_of(&self, task: usize) -> impl Iterator<Item = (&TaskInput, u64)> {
        self.manifest.tasks[task].inputs.iter().zip(self.positions[task].iter().copied())
    }

    pub(super) fn extract(
        &self,
        input: &TaskInput,
        position: u64,
        path: &Path,
        proceed: Proceed<'_>,
    ) -> io::Result<()> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(position))?;
        let mut content = file.take(input.size);
        let extracted = match input.kind {
            InputKind::File => disk::write_new(path, 0o644, content, proceed).map(drop),
            InputKind::Executable => disk::write_new(path, 0o755, content, proceed).map(drop),
            InputKind::Folder => archives::unpack(&mut content, path, proceed),
        };
        extracted.map_err(|error| archives::failure(&input.name, &error))
    }
}

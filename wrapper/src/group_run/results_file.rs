//! Collects the results of a group's tasks in one file, and keeps those that have been saved across a restart.

use crate::archives::disk;
use crate::checkpoints::MIN_CPU_STEP_SECONDS;
use crate::files::{self, Proceed};
use crate::slot::WRAPPER_FOLDER;
use crate::system;
use muster_wrapper::group::{Ending, RESULTS_FILE, TaskResult};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const DRAFT_FILE: &str = "boinc_wrapper/results";
/// Holds the `Totals` of the results that have reached the disk.
const RECORD_FILE: &str = "boinc_wrapper/saved_results";

#[derive(Clone, Copy, Default)]
struct Totals {
    tasks: usize,
    bytes: u64,
    cpu_seconds: f64,
    /// This includes the wrapper's work between the tasks.
    running_seconds: f64,
}

impl Totals {
    fn read() -> Option<Totals> {
        let record = fs::read_to_string(RECORD_FILE).ok()?;
        let [tasks, bytes, cpu_seconds, running_seconds] = Vec::from_iter(record.split(' '))[..] else { return None };
        Some(Totals {
            tasks: tasks.parse().ok()?,
            bytes: bytes.parse().ok()?,
            cpu_seconds: cpu_seconds.parse().ok()?,
            running_seconds: running_seconds.parse().ok()?,
        })
    }

    fn write(self) -> io::Result<()> {
        let Totals { tasks, bytes, cpu_seconds, running_seconds } = self;
        let record = format!("{tasks} {bytes} {cpu_seconds:.3} {running_seconds:.3}");
        files::replace(Path::new(RECORD_FILE), record.as_bytes())?;
        system::sync_folder(Path::new(WRAPPER_FOLDER))
    }
}

pub(super) struct ResultsFile {
    /// What follows the bytes of `totals` in it is left from an append that was cut short.
    file: File,
    totals: Totals,
    saved: Totals,
}

impl ResultsFile {
    /// Call this before the slot is prepared, which would remove results that the client has not yet taken.
    pub(super) fn open() -> io::Result<ResultsFile> {
        if Path::new(RESULTS_FILE).exists() {
            files::rename(Path::new(RESULTS_FILE), Path::new(DRAFT_FILE))?;
        }
        let file = File::options().write(true).create(true).truncate(false).open(DRAFT_FILE)?;
        let size = file.metadata()?.len();
        let saved = Totals::read().filter(|saved| saved.bytes <= size);
        if saved.is_none() {
            files::remove(Path::new(RECORD_FILE))?;
        }
        let saved = saved.unwrap_or_default();
        Ok(ResultsFile { file, totals: saved, saved })
    }

    /// Adds a task's result and the files of its outputs, unless the results would then exceed `max_bytes`. Returns
    /// whether it did. `seconds` is how much longer the group has run.
    pub(super) fn append(
        &mut self,
        result: TaskResult,
        outputs: &[(PathBuf, u64)],
        seconds: f64,
        max_bytes: u64,
        proceed: Proceed<'_>,
    ) -> io::Result<bool> {
        let text = result.to_text();
        let size = text.len() as u64 + outputs.iter().map(|(_, size)| size).sum::<u64>();
        if size > max_bytes && (result.ending != Ending::Outgrown || !result.stderr.is_empty()) {
            let outgrown = TaskResult { ending: Ending::Outgrown, stderr: String::new(), ..result };
            return self.append(outgrown, &[], seconds, max_bytes, proceed);
        }
        if self.totals.bytes + size > max_bytes {
            return Ok(false);
        }
        self.file.seek(SeekFrom::Start(self.totals.bytes))?;
        self.file.write_all(text.as_bytes())?;
        for (path, size) in outputs {
            if disk::copy_in_steps(File::open(path)?.take(*size), &mut self.file, proceed)? < *size {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        self.totals.tasks += 1;
        self.totals.bytes += size;
        self.totals.cpu_seconds += result.usage.cpu_seconds;
        self.totals.running_seconds += seconds;
        Ok(true)
    }

    /// Makes the results so far survive a restart or a power cut.
    pub(super) fn save(&mut self) -> io::Result<()> {
        if self.totals.tasks > self.saved.tasks {
            self.totals.cpu_seconds = self.totals.cpu_seconds.max(self.saved.cpu_seconds + MIN_CPU_STEP_SECONDS);
            self.file.sync_data()?;
            self.totals.write()?;
            self.saved = self.totals;
        }
        Ok(())
    }

    /// Puts the file where the client looks for it.
    pub(super) fn hand_over(self) -> io::Result<()> {
        self.file.set_len(self.totals.bytes)?;
        drop(self.file);
        files::rename(Path::new(DRAFT_FILE), Path::new(RESULTS_FILE))
    }

    pub(super) fn task_count(&self) -> usize {
        self.totals.tasks
    }

    pub(super) fn running_seconds(&self) -> f64 {
        self.totals.running_seconds
    }

    pub(super) fn cpu_seconds(&self) -> f64 {
        self.totals.cpu_seconds
    }

    pub(super) fn saved_cpu_seconds(&self) -> f64 {
        self.saved.cpu_seconds
    }
}

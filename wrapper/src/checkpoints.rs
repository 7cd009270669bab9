//! Notices the checkpoints that the program writes, and makes its folder survive a restart or a power cut.
//!
//! A checkpoint counts only once it is *saved*: the wrapper's whole folder has been written to the disk, and then a
//! record. A resumed start also relies on the outputs that the program has begun, on its temporary files, and on the
//! links to the version's archives.

use crate::slot::{CHECKPOINT_RECORD, SECOND_ATTEMPT_MARKER, WORKING_FOLDER, WRAPPER_FOLDER};
use crate::{files, init_data, system};
use muster_wrapper::usage::Usage;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// A folder of many new files is saved over several reports, so that the client's requests do not wait.
const MAX_SAVE_TIME: Duration = Duration::from_secs(2);
/// The client learns of a checkpoint only from a change in its CPU time, so each adds at least this much.
pub(crate) const MIN_CPU_STEP_SECONDS: f64 = 0.002;
/// A checkpoint that is being written has one of its newest files open.
const MAX_FILES_TESTED: usize = 8;
const FINISHED_WORD: &str = "finished";

/// What an earlier start has left for this one to go on with.
#[derive(Clone, Copy)]
pub(crate) struct SavedRun {
    /// The CPU time of all starts up to the checkpoint.
    pub(crate) cpu_seconds: f64,
    /// Whether the program succeeded at a time when the client would not have accepted that.
    pub(crate) is_finished: bool,
    /// What the program used to get this far. Unlike `cpu_seconds`, it leaves out runs whose work was discarded.
    pub(crate) usage: Usage,
}

impl SavedRun {
    pub(crate) fn find(names: &[String]) -> Option<SavedRun> {
        let record = fs::read_to_string(CHECKPOINT_RECORD).ok()?;
        let [cpu_seconds, state, usage] = Vec::from_iter(record.splitn(3, ' '))[..] else { return None };
        let saved = SavedRun {
            cpu_seconds: cpu_seconds.parse().ok()?,
            is_finished: state == FINISHED_WORD,
            usage: Usage::parse(usage)?,
        };
        (saved.is_finished || !Listing::of(names).0.is_empty()).then_some(saved)
    }

    fn write(self) -> io::Result<()> {
        let state = if self.is_finished { FINISHED_WORD } else { "running" };
        let record = format!("{:.3} {state} {}", self.cpu_seconds, self.usage);
        files::replace(Path::new(CHECKPOINT_RECORD), record.as_bytes())?;
        system::sync_folder(Path::new(WRAPPER_FOLDER))
    }
}

/// Returns true only the first time for each instance, so that a program that always fails does not run for ever.
pub(crate) fn take_second_attempt() -> io::Result<bool> {
    if Path::new(SECOND_ATTEMPT_MARKER).exists() {
        return Ok(false);
    }
    File::create(SECOND_ATTEMPT_MARKER).map(|_| true)
}

#[derive(Clone, Copy, PartialEq)]
struct FileState {
    size: u64,
    modified: Option<SystemTime>,
}

impl FileState {
    fn of(metadata: &Metadata) -> FileState {
        FileState { size: metadata.len(), modified: metadata.modified().ok() }
    }
}

/// The files of which a checkpoint consists, at one moment.
#[derive(Default, PartialEq)]
pub(crate) struct Listing(BTreeMap<PathBuf, FileState>);

impl Listing {
    fn of(names: &[String]) -> Listing {
        let mut listing = Listing::default();
        for name in names {
            files::walk(&Path::new(WORKING_FOLDER).join(name), &mut |path, metadata| {
                if metadata.is_file() || metadata.is_symlink() {
                    listing.0.insert(path.into(), FileState::of(metadata));
                }
            });
        }
        listing
    }

    pub(crate) fn is_being_written(&self) -> bool {
        let mut newest = Vec::from_iter(&self.0);
        newest.sort_unstable_by_key(|(_, state)| Reverse(state.modified));
        newest.iter().take(MAX_FILES_TESTED).any(|(path, _)| system::is_open_for_writing(path))
    }
}

pub(crate) struct Checkpoints {
    names: Vec<String>,
    /// The checkpoint's files when they were last saved, or else when the program started. An input can have the name
    /// of a checkpoint, and is not one.
    known: Listing,
    /// The state in which each file and folder was last written to the disk.
    synced: BTreeMap<PathBuf, FileState>,
    /// Whether the last look found a new checkpoint, and left it because it was open.
    was_open: bool,
    earlier_usage: Usage,
    earlier_cpu_seconds: f64,
    saved_cpu_seconds: f64,
}

impl Checkpoints {
    /// Call this when the working folder is complete, and before the program starts.
    pub(crate) fn watch(names: &[String], saved: Option<SavedRun>) -> Checkpoints {
        // The client keeps the run time up to the last checkpoint even if the program starts from the beginning.
        let known_to_client = init_data::field("wu_cpu_time").and_then(|text| text.parse().ok()).unwrap_or(0.0);
        let earlier_cpu_seconds = saved.map_or(0.0, |saved| saved.cpu_seconds).max(known_to_client);
        Checkpoints {
            names: names.to_vec(),
            known: Listing::of(names),
            synced: BTreeMap::new(),
            was_open: false,
            earlier_usage: saved.map(|saved| saved.usage).unwrap_or_default(),
            earlier_cpu_seconds,
            saved_cpu_seconds: earlier_cpu_seconds,
        }
    }

    pub(crate) fn are_used(&self) -> bool {
        !self.names.is_empty()
    }

    pub(crate) fn list(&self) -> Listing {
        Listing::of(&self.names)
    }

    pub(crate) fn total_usage(&self, run: Usage) -> Usage {
        self.earlier_usage.followed_by(run)
    }

    /// Adds the CPU time of earlier starts to that of this run.
    pub(crate) fn total_cpu_seconds(&self, run_seconds: f64) -> f64 {
        (self.earlier_cpu_seconds + run_seconds).max(self.saved_cpu_seconds)
    }

    /// Returns the total CPU time at the last saved checkpoint, or zero if there has been none.
    pub(crate) fn saved_cpu_seconds(&self) -> f64 {
        self.saved_cpu_seconds
    }

    /// Saves the checkpoint, if the running program has written a new one.
    pub(crate) fn save_if_new(&mut self, run: Usage) {
        let Some(listing) = self.new_listing() else { return };
        // Some programs never close their checkpoint, so an open one is left only once, or for as long as it is empty.
        let may_wait = !self.was_open || listing.0.values().all(|state| state.size == 0);
        self.was_open = may_wait && listing.is_being_written();
        if !self.was_open && self.save(run, false, MAX_SAVE_TIME) {
            self.known = listing;
        }
    }

    /// Saves what a program that has ended leaves for the next start.
    pub(crate) fn save_last(&mut self, run: Usage, is_finished: bool) {
        if is_finished || self.new_listing().is_some() {
            self.save(run, is_finished, Duration::MAX);
        }
    }

    fn new_listing(&self) -> Option<Listing> {
        Some(self.list()).filter(|listing| *listing != self.known && !listing.0.is_empty())
    }

    /// Returns whether the checkpoint has been saved. A failure is no reason to end the program.
    fn save(&mut self, run: Usage, is_finished: bool, time_limit: Duration) -> bool {
        let cpu_seconds = self.total_cpu_seconds(run.cpu_seconds).max(self.saved_cpu_seconds + MIN_CPU_STEP_SECONDS);
        let saved = SavedRun { cpu_seconds, is_finished, usage: self.total_usage(run) };
        let is_saved = self.sync_wrapper_folder(time_limit) && saved.write().is_ok();
        if is_saved {
            self.saved_cpu_seconds = cpu_seconds;
        }
        is_saved
    }

    /// Writes what has changed to the disk, and returns whether that is complete.
    fn sync_wrapper_folder(&mut self, time_limit: Duration) -> bool {
        let earlier = std::mem::take(&mut self.synced);
        let mut time_on_new_files = Duration::ZERO;
        let mut is_complete = true;
        files::walk(Path::new(WRAPPER_FOLDER), &mut |path, metadata| {
            let state = FileState::of(metadata);
            let started = Instant::now();
            let is_synced = match earlier.get(path) {
                Some(known) => *known == state || sync(path, metadata).is_ok(),
                None if time_on_new_files > time_limit => false,
                None => sync(path, metadata).inspect(|()| time_on_new_files += started.elapsed()).is_ok(),
            };
            is_complete &= is_synced;
            self.synced.extend(is_synced.then(|| (path.into(), state)));
        });
        is_complete
    }
}

fn sync(path: &Path, metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_dir() => system::sync_folder(path),
        kind if kind.is_file() => system::sync_file(path),
        _ => Ok(()),
    }
}

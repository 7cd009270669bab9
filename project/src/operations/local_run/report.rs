//! What a local run found. `muster try --json` prints these types.

use super::SubmitAdvice;
use serde::Serialize;
use std::path::{Path, PathBuf};

const STDERR_LINES_SHOWN: usize = 20;
const MAX_STDERR_LINE_BYTES: usize = 500;

#[derive(Serialize)]
pub struct LocalRunReport {
    #[serde(flatten)]
    pub task: TaskDescription,
    pub runs: Vec<RunReport>,
    /// `None` unless two runs gave an answer that passed the validator's check.
    pub agreement: Option<Agreement>,
    /// Why the task would fail on a volunteer's computer. Empty if it would succeed.
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// `None` if the task would fail whatever its limits.
    #[serde(skip)]
    pub advice: Option<SubmitAdvice>,
    /// The temporary folder that holds what the runs wrote.
    pub folder: PathBuf,
}

#[derive(Serialize)]
pub struct TaskDescription {
    pub app: String,
    /// `None` for a program that is not yet a version.
    pub version: Option<String>,
    pub platform: String,
    pub plan_class: String,
    pub program: String,
    /// The task's number, and how many tasks the submission has.
    pub task: u64,
    pub tasks: u64,
    pub arguments: Vec<String>,
    pub inputs: Vec<String>,
    pub cores: u32,
    pub gpus: f64,
}

#[derive(Serialize)]
pub struct RunReport {
    pub exit_status: i32,
    /// The last lines of stderr. All of it is at `stderr_path`.
    pub stderr: String,
    pub stderr_path: PathBuf,
    pub outputs: Vec<OutputReport>,
    /// The files that the program wrote and no output names. `unlisted_files` counts those left out of a long list.
    pub other_files: Vec<KeptFile>,
    pub unlisted_files: u64,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Serialize)]
pub struct OutputReport {
    pub name: String,
    pub optional: bool,
    pub max_size: u64,
    /// `None` if the program did not write the output.
    pub file: Option<KeptFile>,
}

#[derive(Serialize)]
pub struct KeptFile {
    pub name: String,
    pub size: u64,
    pub path: PathBuf,
    /// The first lines, or `None` if the file is not text. For a folder or a pattern, the names of the first files.
    pub start: Option<String>,
    /// Set for a folder or a pattern. `size` is then that of all its files, and `path` is the folder that holds them.
    #[serde(flatten)]
    pub packed: Option<PackedFiles>,
}

#[derive(Serialize)]
pub struct PackedFiles {
    pub files: u64,
    #[serde(skip)]
    pub(super) archive: PathBuf,
    #[serde(skip)]
    pub(super) archive_size: u64,
}

impl KeptFile {
    /// Returns the file that a client would upload.
    pub(super) fn upload(&self) -> &Path {
        self.packed.as_ref().map_or(&self.path, |packed| &packed.archive)
    }

    /// Returns the size that an output's limit applies to.
    pub(super) fn limited_size(&self) -> u64 {
        self.size.max(self.packed.as_ref().map_or(0, |packed| packed.archive_size))
    }
}

/// What the program and all its descendants used.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    /// The time before the program started, in which the wrapper unpacked archives. The other times leave it out.
    pub setup_seconds: f64,
    /// The mean number of threads that were running or waiting for a core. Zero if the run was too short to tell.
    pub busy_threads: f64,
    /// Zero if the program ended before it was seen, and no wrapper measured it.
    pub peak_memory: u64,
    pub peak_disk: u64,
}

#[derive(Serialize)]
pub struct Agreement {
    pub agree: bool,
    pub validator: String,
    /// Where the outputs first differ, if the runs disagree.
    pub difference: Option<String>,
}

pub(super) fn last_lines(stderr: &str) -> String {
    let lines = stderr.lines().rev().filter(|line| !line.trim().is_empty()).take(STDERR_LINES_SHOWN);
    let mut lines = Vec::from_iter(lines.map(|line| muster_protocol::xml::shorten(line, MAX_STDERR_LINE_BYTES)));
    lines.reverse();
    lines.join("\n")
}

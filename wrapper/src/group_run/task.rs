//! Runs one task of a group, and applies the limits that the client applies to a lone task.

use super::Group;
use crate::files::{self, remove};
use crate::requests::Stop;
use crate::run::{Run, StopReason};
use crate::slot::{TEMPORARY_FOLDER, WORKING_FOLDER};
use crate::stdout_capture::{StdoutCapture, read_tail};
use crate::{archives, exit, program, system};
use muster_wrapper::group::{Ending, TaskResult};
use muster_wrapper::output::OversizedOutput;
use muster_wrapper::usage::Usage;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const STDERR_FILE: &str = "boinc_wrapper/stderr";
const DISK_CHECK_SECONDS: f64 = 1.0;

/// The files that a task returns, with their sizes.
type OutputFiles = Vec<(PathBuf, u64)>;

impl Group<'_> {
    /// An error means that the task has no result, and that the group must stop.
    pub(super) fn run_task(&mut self, index: usize) -> io::Result<(TaskResult, OutputFiles)> {
        let stderr_file = Path::new(STDERR_FILE);
        remove(stderr_file)?;
        // The file is opened as a lone task's is.
        let stderr = File::options().write(true).append(cfg!(unix)).create_new(true).open(stderr_file)?;
        let groups_stderr = system::swap_stderr(stderr)?;
        let mut usage = Usage::default();
        let mut outputs = OutputFiles::new();
        let ending = match self.run_program(index, &mut usage) {
            Ok(Some(failure)) => failure,
            Ok(None) => self.collect_outputs(&mut outputs),
            Err(error) => {
                program::report_start_error(self.config, &error);
                Ending::Exited(exit::CANNOT_RUN)
            }
        };
        system::swap_stderr(groups_stderr)?;
        if self.requests.stop() == Some(Stop::Abort) {
            eprintln!("wrapper: the group was aborted during its task {}", self.download.manifest.tasks[index].name);
        }
        if self.requests.stop().is_some() || self.shutdown_status.is_some() {
            return Err(ErrorKind::Interrupted.into());
        }
        let tail = read_tail(stderr_file, TaskResult::MAX_STDERR_BYTES).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&tail);
        // The mark that replaces a byte which is not UTF-8 is longer than that byte.
        let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(TaskResult::MAX_STDERR_BYTES));
        Ok((TaskResult { ending, usage, stderr: stderr[start..].into() }, outputs))
    }

    /// Returns `None` if the program has succeeded.
    fn run_program(&mut self, index: usize, usage: &mut Usage) -> io::Result<Option<Ending>> {
        let requests = self.requests;
        let task = &self.download.manifest.tasks[index];
        self.folder.add_inputs(self.download, index, &|| requests.proceed())?;
        let (capture, stdout) = StdoutCapture::start(self.config.stdout.as_deref(), false)?;
        let command = program::command(self.config, &task.arguments, self.archives, stdout)?;
        requests.proceed()?;
        let mut run = Run::start(command, requests)?;
        let outcome = self.watch(&mut run, task.time_limit);
        *usage = run.end();
        self.has_survivor = run.has_survivor();
        let outcome = outcome?;
        capture.copy_to_stderr(matches!(outcome, Ok(StopReason::Finished(status)) if status.success()));
        match outcome {
            Ok(StopReason::Finished(status)) if status.success() => Ok(None),
            Ok(StopReason::Finished(status)) => {
                program::report_failure(status);
                self.shutdown_status = system::client_restarts_after(status).then(|| system::exit_code(status));
                Ok(Some(Ending::Exited(system::exit_code(status))))
            }
            Ok(StopReason::Stopped(_)) => Err(ErrorKind::Interrupted.into()),
            Err(exceeded) => Ok(Some(exceeded)),
        }
    }

    /// Returns the ending instead if the task exceeds a limit.
    fn watch(&mut self, run: &mut Run<'_>, time_limit: Option<f64>) -> io::Result<Result<StopReason, Ending>> {
        let manifest = &self.download.manifest;
        let mut next_disk_check = DISK_CHECK_SECONDS;
        loop {
            if let Some(reason) = run.step()? {
                return Ok(Ok(reason));
            }
            let seconds = run.elapsed_seconds();
            if time_limit.is_some_and(|limit| seconds > limit) {
                return Ok(Err(Ending::TimeLimit));
            }
            if manifest.max_seconds.is_some_and(|limit| seconds > limit) {
                return Ok(Err(Ending::Outgrown));
            }
            if let Some(limit) = manifest.max_disk_bytes.filter(|_| seconds >= next_disk_check) {
                let size = disk_use();
                if size > limit {
                    return Ok(Err(Ending::DiskLimit(size)));
                }
                next_disk_check = run.elapsed_seconds() + DISK_CHECK_SECONDS;
            }
            if self.requests.is_report_due() {
                self.report_running_task(run.measure().cpu_seconds);
            }
        }
    }

    /// Fills `files` only if the task has succeeded.
    fn collect_outputs(&self, files: &mut OutputFiles) -> Ending {
        let rules = &self.config.outputs;
        if let Err(error) = archives::pack_outputs(self.config, &|| self.requests.proceed()) {
            // The program's own stderr may lack its last line end.
            eprintln!("\n{error}");
            let oversized = OversizedOutput::find(&error.to_string());
            let position = oversized.and_then(|output| rules.iter().position(|rule| rule.name == output.name));
            return position.map_or(Ending::Exited(exit::CANNOT_RUN), Ending::OutputTooLarge);
        }
        if let Some(position) = archives::report_oversized_output(self.config) {
            return Ending::OutputTooLarge(position);
        }
        let found = Vec::from_iter((0..rules.len()).map(|position| archives::find_output(self.config, position)));
        if let Some(position) = rules.iter().zip(&found).position(|(rule, file)| file.is_none() && !rule.optional) {
            return Ending::OutputMissing(position);
        }
        let sizes = found.iter().map(|file| file.as_ref().map(|&(_, size)| size)).collect();
        files.extend(found.into_iter().flatten());
        Ending::Succeeded(sizes)
    }
}

fn disk_use() -> u64 {
    let mut size = 0;
    for path in [WORKING_FOLDER, TEMPORARY_FOLDER, STDERR_FILE] {
        files::walk(Path::new(path), &mut |_, metadata| size += if metadata.is_file() { metadata.len() } else { 0 });
    }
    size
}

//! Runs the tasks of a group one after another. The client sees one instance, whose checkpoints are finished tasks.

mod download;
mod folder;
mod results_file;
mod stamp;
mod task;

use crate::archives::Archives;
use crate::requests::Requests;
use crate::slot::Slot;
use crate::{exit, progress, system};
use download::Download;
use folder::TaskFolder;
use muster_wrapper::WrapperConfig;
use results_file::ResultsFile;
use std::io;

struct Group<'a> {
    config: &'a WrapperConfig,
    requests: &'a Requests,
    archives: &'a Archives,
    download: &'a Download,
    folder: TaskFolder<'a>,
    results: ResultsFile,
    /// The reading of the clock up to which the results count the group's time.
    counted_seconds: f64,
    /// Whether a process of a task could not be ended, and might disturb the next.
    has_survivor: bool,
    /// The status of a program that Windows ended because it is shutting down.
    shutdown_status: Option<i32>,
}

/// Returns the wrapper's exit status.
pub(crate) fn run(slot: &Slot, config: &WrapperConfig, requests: &Requests) -> io::Result<i32> {
    let results = ResultsFile::open()?;
    if !slot.prepare()? {
        return exit::ask_for_fresh_files();
    }
    let download = &Download::open()?;
    let archives = &match Archives::unpack(config, false, requests)? {
        Ok(archives) => archives,
        Err(stop) => return slot.give_up(stop),
    };
    let mut group = Group {
        config,
        requests,
        archives,
        download,
        folder: TaskFolder::new(config, archives)?,
        results,
        counted_seconds: requests.running_seconds(),
        has_survivor: false,
        shutdown_status: None,
    };
    let outcome = group.run_tasks();
    group.save_and_report(0.0, None);
    if let Some(stop) = requests.stop() {
        return slot.give_up(stop);
    }
    if let Some(status) = group.shutdown_status {
        return Ok(status);
    }
    match outcome {
        Err(error) if group.results.task_count() == 0 => return Err(error),
        Err(error) => eprintln!("wrapper: the group's remaining tasks cannot run: {error}"),
        Ok(()) => {}
    }
    slot.abandon_work()?;
    group.results.hand_over()?;
    exit::finish()
}

impl Group<'_> {
    fn run_tasks(&mut self) -> io::Result<()> {
        let manifest = &self.download.manifest;
        let requests = self.requests;
        let proceed = &|| requests.proceed();
        for index in self.results.task_count()..manifest.tasks.len() {
            if index > 0 && manifest.max_seconds.is_some_and(|limit| self.results.running_seconds() > limit) {
                break;
            }
            self.folder.clear(proceed)?;
            let (result, outputs) = self.run_task(index)?;
            let now = requests.running_seconds();
            let seconds = now - std::mem::replace(&mut self.counted_seconds, now);
            if !self.results.append(result, &outputs, seconds, manifest.max_results_bytes, proceed)? {
                break;
            }
            if self.has_survivor {
                return Err(io::Error::other("a process of the last task could not be ended"));
            }
            if requests.is_report_due() {
                self.save_and_report(0.0, None);
            }
        }
        Ok(())
    }

    fn report_running_task(&mut self, cpu_seconds: f64) {
        // On Windows the program could not replace its progress file while the wrapper had it open.
        let fraction_done = if system::OPEN_FILES_ARE_LOCKED { None } else { progress::fraction_done() };
        self.save_and_report(cpu_seconds, fraction_done);
    }

    /// The arguments describe the task that is running.
    fn save_and_report(&mut self, cpu_seconds: f64, fraction_done: Option<f64>) {
        // A failure is no reason to end the group, and the next report tries again.
        let _ = self.results.save();
        let tasks_done = self.results.task_count() as f64 + fraction_done.unwrap_or(0.0);
        let fraction_done = tasks_done / self.download.manifest.tasks.len().max(1) as f64;
        let cpu_seconds = self.results.cpu_seconds() + cpu_seconds;
        self.requests.report(cpu_seconds, self.results.saved_cpu_seconds(), Some(fraction_done));
    }
}

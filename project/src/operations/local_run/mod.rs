//! Runs one task of a submission on this computer, as a client would, and changes nothing in the project.
//!
//! The task is planned by `submit`'s own code, its version is chosen by the scheduler's, and its outputs are judged by
//! the validate worker's. Whatever those would store goes into a temporary file store instead.

mod advice;
mod client_folder;
mod family;
mod gpus;
mod machine;
mod new_version;
mod outputs;
mod packed;
mod portability;
mod process;
mod report;
mod scratch;
mod task;
mod verdict;

pub use advice::SubmitAdvice;
pub use new_version::NewProgram;
pub use report::{Agreement, KeptFile, LocalRunReport, OutputReport, PackedFiles, RunReport, TaskDescription, Usage};
pub use scratch::ScratchProject;
pub use task::{LocalTask, LocalTaskRequest};

use crate::error::{Context, Result, bail};
use crate::operations::batches::output_failure;
use crate::operations::describe_exit;
use client_folder::{ClientFolder, Slot};
use muster_protocol::codes::exit_status;
use muster_protocol::files::Layout;
use muster_protocol::units::{duration_text, size_text};
use outputs::TaskFiles;
use process::{Ending, Measurements};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;
use verdict::Judge;

/// The second run starts at least this much later, or a program that is seeded by the clock would seem repeatable.
const MIN_TIME_BETWEEN_STARTS: Duration = Duration::from_secs(1);

/// What one run of the task left.
struct Run {
    report: RunReport,
    /// All the stderr that a client would report.
    stderr: String,
    /// Why the program gave no answer, if it gave none.
    failure: Option<String>,
    /// The programs that it started from outside the client's folder.
    host_programs: Vec<PathBuf>,
}

impl LocalTask<'_> {
    /// Runs the task, once or twice. The files that it wrote are kept in a new temporary folder, which the report names.
    pub async fn run(self, twice: bool, stop: &CancellationToken) -> Result<LocalRunReport> {
        let kept = scratch::temporary_folder("muster-try-")?;
        let client = unless_stopped(stop, ClientFolder::create(&self)).await?;
        let started = Instant::now();
        let mut layout = self.first_layout();
        let first = self.run_once(&client, 0, &mut layout, kept.path(), stop).await?;
        let mut runs = vec![first];
        if twice && runs[0].failure.is_none() {
            tokio::time::sleep(MIN_TIME_BETWEEN_STARTS.saturating_sub(started.elapsed())).await;
            let second = self.run_once(&client, 1, &mut layout, kept.path(), stop).await?;
            runs.push(second);
        }

        let mut failures = Vec::from_iter(runs.iter().filter_map(|run| run.failure.clone()));
        let mut agreement = None;
        if failures.is_empty() {
            let judging =
                async { Judge::new(&self, &packed::without_size_limits(&layout), &runs).await?.judge().await };
            (agreement, failures) = unless_stopped(stop, judging).await?;
        }
        let mut warnings = Vec::new();
        portability::check(&self, &layout, &runs[0], &mut failures, &mut warnings);
        // The advice raises every limit that was exceeded, so it is given if nothing else went wrong.
        let advice = failures.is_empty().then(|| SubmitAdvice::new(&self, &layout, &runs, &mut warnings));
        failures.extend(runs.iter().flat_map(|run| self.exceeded_limits(&run.report)));
        let mut seen = std::collections::HashSet::new();
        failures.retain(|failure| seen.insert(failure.clone()));
        let runs = runs.into_iter().map(|run| run.report).collect();
        Ok(LocalRunReport {
            task: self.description(),
            runs,
            agreement,
            failures,
            warnings,
            advice,
            folder: kept.keep(),
        })
    }

    /// Runs the task in a new slot. After a first run with no named outputs, `layout` names what the program wrote.
    async fn run_once(
        &self,
        client: &ClientFolder,
        number: u32,
        layout: &mut Layout,
        kept: &Path,
        stop: &CancellationToken,
    ) -> Result<Run> {
        let slot = unless_stopped(stop, client.new_slot(self, layout, number)).await?;
        let launch = slot.launch(self, &packed::layout_for_wrapper(self, layout))?;
        let token = stop.clone();
        let (ending, mut measurements) = tokio::task::spawn_blocking(move || process::run(launch, &token)).await??;
        let mut stderr = slot.read_stderr()?;
        measurements.complete(muster_wrapper::usage::Usage::take_from(&mut stderr));
        let (exit_status, mut failure) = self.judge_ending(ending, &slot, &stderr)?;

        let kept = kept.join(format!("run{}", number + 1));
        let files = TaskFiles::find(self, &slot, layout, failure.is_none())?;
        if number == 0 && failure.is_none() && self.adopts_outputs {
            files.adopt_as_outputs(layout);
        }
        let (outputs, other_files, unlisted_files) =
            files.keep(layout, &kept).context("cannot keep the task's files")?;
        let missing = outputs.iter().filter(|output| output.file.is_none() && !output.optional);
        let missing = Vec::from_iter(missing.map(|output| output.name.as_str()));
        if failure.is_none() && !missing.is_empty() {
            failure = Some(format!("the program did not write {} in its folder", missing.join(" or ")));
        }
        let stderr_path = slot.keep_stderr(&kept)?;
        let Measurements { usage, mut programs } = measurements;
        programs.retain(|program| !program.starts_with(client.path()));
        let stderr_end = report::last_lines(&stderr);
        let report =
            RunReport { exit_status, stderr: stderr_end, stderr_path, outputs, other_files, unlisted_files, usage };
        Ok(Run { report, stderr, failure, host_programs: programs.into_iter().collect() })
    }

    /// Returns the exit status that a client would report, and the reason if that is a failure.
    fn judge_ending(&self, ending: Ending, slot: &Slot, stderr: &str) -> Result<(i32, Option<String>)> {
        Ok(match ending {
            Ending::Interrupted => bail!(Internal, "interrupted"),
            Ending::TimedOut => {
                let limit = duration_text(self.offer.time_limit.unwrap_or_default());
                let failure = format!("the task was stopped after {limit}; raise `time_limit`, or leave it out");
                (exit_status::TIME_LIMIT, Some(failure))
            }
            Ending::Exited(0) if slot.has_finish_file() => (0, None),
            Ending::Exited(0) if self.package.wrapper.is_some() => {
                (exit_status::NO_FINISH_FILE, Some("the wrapper was ended from outside; try again".into()))
            }
            Ending::Exited(0) => {
                (exit_status::NO_FINISH_FILE, Some(describe_exit(exit_status::NO_FINISH_FILE, stderr, &[])))
            }
            Ending::Exited(status) => match output_failure(stderr) {
                Some(failure) => (status, Some(failure)),
                None => (status, Some(format!("the program exited with status {status}"))),
            },
        })
    }

    fn exceeded_limits(&self, run: &RunReport) -> Vec<String> {
        let too_large = |output: &OutputReport| {
            let size = output.file.as_ref().map(KeptFile::limited_size).filter(|&size| size > output.max_size)?;
            let limit = size_text(output.max_size);
            Some(format!(
                "the output {} has {}, above its limit of {limit}; raise `max_output`",
                output.name,
                size_text(size)
            ))
        };
        let mut exceeded = Vec::from_iter(run.outputs.iter().filter_map(too_large));
        if run.usage.peak_disk > self.queue.cost.disk {
            let limit = size_text(self.queue.cost.disk);
            exceeded.push(format!("the task used more than its {limit} of disk; raise `disk`"));
        }
        exceeded
    }
}

async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    stop.run_until_cancelled(work).await.context("interrupted")?
}

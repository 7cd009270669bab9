//! Shows the progress and warnings of a worker's pass.

use crate::output::{self, Output};
use crate::progress::Progress;
use muster_db::{StoredFailure, WorkerKind};
use muster_project::observer::WorkerObserver;
use muster_project::operations::stored_failures;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// Prints the progress, dry-run lines and warnings of a worker's pass.
pub(super) struct ConsoleObserver {
    output: Output,
    progress: Progress,
    reported_causes: Mutex<HashSet<String>>,
}

impl ConsoleObserver {
    pub(super) fn new(worker: WorkerKind, output: Output) -> ConsoleObserver {
        ConsoleObserver { output, progress: Progress::new(worker.name()), reported_causes: Mutex::default() }
    }

    pub(super) fn finish(&self) {
        self.progress.bar.finish_and_clear();
    }
}

impl WorkerObserver for ConsoleObserver {
    fn add_expected(&self, more: u64) {
        self.progress.bar.inc_length(more);
    }

    fn advance(&self, done: u64) {
        self.progress.advance(done);
    }

    fn report_dry_run(&self, line: fmt::Arguments<'_>) {
        // A closed pipe is ignored here and detected when the result is printed.
        let _ = self.progress.bar.suspend(|| self.output.add(line));
    }

    fn report_failures(&self, failures: &[StoredFailure]) {
        let mut causes = self.reported_causes.lock().unwrap_or_else(PoisonError::into_inner);
        for failure in failures.iter().filter(|failure| causes.insert(failure.cause.clone())) {
            self.warn(format_args!("{}", stored_failures::describe(failure, 1)));
        }
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        self.progress.bar.suspend(|| output::warn([warning]));
    }
}

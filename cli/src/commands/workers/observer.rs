//! Shows the progress and warnings of a worker's pass.

use crate::output::{self, Output};
use crate::progress::Progress;
use muster_db::{Trouble, Worker};
use muster_project::observer::Observer;
use muster_project::operations::troubles;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// Prints the progress, dry-run lines and warnings of a worker's pass.
pub(super) struct Commentary {
    output: Output,
    progress: Progress,
    causes: Mutex<HashSet<String>>,
}

impl Commentary {
    pub(super) fn new(worker: Worker, output: Output) -> Commentary {
        Commentary { output, progress: Progress::new(worker.name()), causes: Mutex::default() }
    }

    pub(super) fn finish(&self) {
        self.progress.bar.finish_and_clear();
    }
}

impl Observer for Commentary {
    fn expect(&self, more: u64) {
        self.progress.bar.inc_length(more);
    }

    fn advance(&self, done: u64) {
        self.progress.advance(done);
    }

    fn foresee(&self, line: fmt::Arguments<'_>) {
        // A closed pipe is ignored here and detected when the result is printed.
        let _ = self.progress.bar.suspend(|| self.output.add(line));
    }

    fn troubled(&self, failures: &[Trouble]) {
        let mut causes = self.causes.lock().unwrap_or_else(PoisonError::into_inner);
        for failure in failures.iter().filter(|failure| causes.insert(failure.cause.clone())) {
            self.warn(format_args!("{}", troubles::line(failure, 1)));
        }
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        self.progress.bar.suspend(|| output::warn([warning]));
    }
}

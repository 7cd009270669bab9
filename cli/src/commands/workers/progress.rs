//! Shows how a pass is getting on: as a bar on a terminal, and now and then as a line in a log.

use crate::output::{self, Output};
use indicatif::ProgressBar;
use muster_db::{Trouble, Worker};
use muster_server::operations::troubles;
use muster_server::workers::Observer;
use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

const SECONDS_PER_LINE: u64 = 2;

pub(super) struct Progress {
    worker: Worker,
    output: Output,
    bar: ProgressBar,
    next_line: AtomicU64,
    causes: Mutex<HashSet<String>>,
}

impl Progress {
    pub(super) fn new(worker: Worker, output: Output) -> Progress {
        let bar = output::progress_bar(worker.name(), 0);
        Progress { worker, output, bar, next_line: SECONDS_PER_LINE.into(), causes: Mutex::default() }
    }

    pub(super) fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for Progress {
    fn expect(&self, more: u64) {
        self.bar.inc_length(more);
    }

    fn advance(&self, done: u64) {
        self.bar.inc(done);
        let seconds = self.bar.elapsed().as_secs();
        if seconds >= self.next_line.load(Ordering::Relaxed) && self.bar.is_hidden() {
            // Ever more seldom, so that a long pass does not fill a log.
            self.next_line.store(seconds + SECONDS_PER_LINE.max(seconds / 4), Ordering::Relaxed);
            output::note(format_args!(
                "{}: {} of {}",
                self.worker,
                self.bar.position(),
                self.bar.length().unwrap_or(0)
            ));
        }
    }

    fn foresee(&self, line: fmt::Arguments<'_>) {
        // A reader that has left is noticed when the result is printed.
        let _ = self.bar.suspend(|| self.output.add(line));
    }

    fn troubled(&self, troubles: &[Trouble]) {
        let mut causes = self.causes.lock().unwrap_or_else(PoisonError::into_inner);
        for trouble in troubles.iter().filter(|trouble| causes.insert(trouble.cause.clone())) {
            self.warn(format_args!("{}", troubles::line(trouble, 1)));
        }
    }

    fn warn(&self, warning: fmt::Arguments<'_>) {
        self.bar.suspend(|| output::warn([warning]));
    }
}

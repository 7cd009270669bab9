//! Shows the progress of long operations: as a bar on a terminal, and otherwise as occasional log lines.

use crate::output::note;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::atomic::{AtomicU64, Ordering};

const MIN_LOG_INTERVAL_SECONDS: u64 = 2;

/// Returns a progress bar that shows only on a terminal and disappears when dropped.
pub(crate) fn bar(verb: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {human_pos}/{human_len} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear)
}

/// Returns a spinner with the time so far, which shows only on a terminal and disappears when dropped.
pub(crate) fn spinner(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {spinner} {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(250));
    spinner
}

/// A progress bar that prints occasional lines instead when there is no terminal, as under cron.
pub(crate) struct Progress {
    pub(crate) bar: ProgressBar,
    next_log_seconds: AtomicU64,
}

impl Progress {
    pub(crate) fn new(verb: &'static str) -> Progress {
        Progress { bar: bar(verb, 0), next_log_seconds: MIN_LOG_INTERVAL_SECONDS.into() }
    }

    pub(crate) fn set_position(&self, unit: &'static str, done: u64, total: u64) {
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.bar.set_message(unit);
        self.log_if_due();
    }

    pub(crate) fn advance(&self, done: u64) {
        self.bar.inc(done);
        self.log_if_due();
    }

    fn log_if_due(&self) {
        let bar = &self.bar;
        let seconds = self.bar.elapsed().as_secs();
        if seconds >= self.next_log_seconds.load(Ordering::Relaxed) && bar.is_hidden() {
            // The interval between lines grows, so that a long operation does not fill a log.
            self.next_log_seconds.store(seconds + MIN_LOG_INTERVAL_SECONDS.max(seconds / 4), Ordering::Relaxed);
            let line =
                format!("{}: {} of {} {}", bar.prefix(), bar.position(), bar.length().unwrap_or(0), bar.message());
            note(line.trim_end());
        }
    }
}

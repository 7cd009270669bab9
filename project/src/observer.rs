//! How long-running work reports its progress.

use muster_db::StoredFailure;
use std::collections::BTreeMap;
use std::fmt;

/// How many items of each kind were handled.
pub type WorkerCounts = BTreeMap<&'static str, u64>;

pub trait WorkerObserver: Send + Sync {
    /// Reports roughly how many more items there are to handle.
    fn add_expected(&self, _more: u64) {}
    fn advance(&self, _done: u64) {}
    /// Reports one action that a dry run would have taken.
    fn report_dry_run(&self, _line: fmt::Arguments<'_>) {}
    /// Reports the failures that one transaction stored.
    fn report_failures(&self, stored_failures: &[StoredFailure]);
    fn warn(&self, warning: fmt::Arguments<'_>);
}

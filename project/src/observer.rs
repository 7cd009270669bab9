//! How long-running work reports its progress.

use muster_db::Trouble;
use std::collections::BTreeMap;
use std::fmt;

/// How many items of each kind were handled.
pub type Tally = BTreeMap<&'static str, u64>;

pub trait Observer: Send + Sync {
    /// Reports roughly how many more items there are to handle.
    fn expect(&self, _more: u64) {}
    fn advance(&self, _done: u64) {}
    /// Reports one action that a dry run would have taken.
    fn foresee(&self, _line: fmt::Arguments<'_>) {}
    /// Reports the failures that one transaction stored.
    fn troubled(&self, stored_failures: &[Trouble]);
    fn warn(&self, warning: fmt::Arguments<'_>);
}

//! A project and every operation on it. The command line, the API, the web site and BOINC's RPCs all call this crate.
//!
//! Internal to muster: nothing here is a stable interface.

pub mod accounts;
pub mod backup;
pub mod certificate;
mod clock;
pub mod damage;
pub mod error;
pub mod export;
pub mod files;
pub mod folder;
pub mod groups;
pub mod index;
pub mod mail;
pub mod master_url;
pub mod observer;
pub mod operations;
pub mod output_checker;
pub mod programs;
mod project;
pub mod scheduling;
pub mod scripts;
pub mod storage;
mod task_run;
pub mod transactions;

pub use clock::{now, parse_day, utc};
pub use project::{Project, TermsOfUse, Trigger, UNFINISHED_IMPORT};

/// Returns the items in order, without duplicates.
pub fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

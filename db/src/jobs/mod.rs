//! Jobs and their instances, from submission to purging.

mod batch_counts;
pub(crate) mod broadcasts;
pub(crate) mod changes;
pub(crate) mod details;
pub(crate) mod due_work;
pub(crate) mod failures;
mod feed;
mod groups;
pub(crate) mod inserts;
pub(crate) mod loading;
pub(crate) mod named;
mod outcome_counts;
pub(crate) mod pages;
pub(crate) mod placements;
pub(crate) mod purge;
pub(crate) mod queues;
pub(crate) mod records;
pub(crate) mod runs;
pub(crate) mod submissions;
pub(crate) mod task_times;
pub(crate) mod trials;
pub(crate) mod trickles;
pub(crate) mod version_holders;

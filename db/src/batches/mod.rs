//! Batches as a whole: their state, their progress, and operations on all their jobs.

pub(crate) mod health;
pub(crate) mod holders;
pub(crate) mod lifecycle;
pub(crate) mod limits;
pub(crate) mod listing;
pub(crate) mod mail;
pub(crate) mod named;
pub(crate) mod operations;
pub(crate) mod speed;

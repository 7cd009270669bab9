//! A volunteer's own computers, tasks and preferences.

pub(super) mod computers;
pub(super) mod home;
pub(super) mod preferences;
pub(super) mod tasks;

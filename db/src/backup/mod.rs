//! Reads a database for a backup, and fills one from a backup.

pub(crate) mod holds;
pub(crate) mod reading;
pub(crate) mod restore;

//! The records of stored files: what uses them, and whose space they take.

pub(crate) mod downloads;
pub(crate) mod input_charges;
pub(crate) mod named_downloads;
pub(crate) mod outputs;
pub(crate) mod space;
pub(crate) mod upload_targets;

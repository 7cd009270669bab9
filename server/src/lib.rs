//! A running project: its folder, keys and file store, the HTTP routes, rounds and workers, and the operations
//! behind the commands.
//!
//! Internal to muster: nothing here is a stable interface.

mod accounts;
mod files;
mod http;
pub mod operations;
mod project;
mod rounds;
mod scheduling;
mod serve;
mod uploads;
mod workers;

pub use accounts::{Access, AccountError, SignUp};
pub use files::Hasher;
pub use project::Project;
pub use serve::{listen, serve};
pub use workers::Worker;

use muster_protocol::Time;
use std::time::SystemTime;

/// The only reading of the clock; pure code is handed the result.
pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

//! A running project: its folder, keys and file store, the HTTP routes, rounds and workers, and the operations
//! behind the commands.
//!
//! Internal to muster: nothing here is a stable interface.

mod accounts;
mod addresses;
mod allowance;
pub mod backup;
mod blame;
mod connections;
mod damage;
mod export;
mod files;
mod housekeeping;
mod http;
pub mod import;
mod limits;
mod mail;
pub mod operations;
mod origin;
mod project;
mod remote;
mod rounds;
mod scheduling;
mod scripts;
mod serve;
mod setback;
mod site;
mod source;
pub mod storage;
mod tls;
mod uploads;
pub mod workers;

pub use accounts::{Access, AccountError, SignUp, is_line, is_venue, normal_name};
pub use addresses::UrlChange;
pub use export::DumpOrders;
pub use files::Hasher;
pub use project::Project;
pub use scripts::{Role, command_line, parse_script};
pub use serve::{listen, serve};
pub use site::site_routes;
pub use tls::install_tls;

use muster_protocol::Time;
use std::time::SystemTime;

const CREDIT_PER_GFLOPS_DAY: f64 = 200.0;

/// Returns the current time. This is the only place that reads the wall clock; pure code is passed the result.
pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Formats a time in UTC. `format` is as for C's `strftime`.
pub fn utc(time: Time, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default().strftime(format).to_string()
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

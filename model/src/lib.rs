//! The records that the scheduler, the database and the operations share: apps, users, hosts and shares.
//!
//! Internal to muster: nothing here is a stable interface.

mod app;
mod association;
mod host;
mod rules;
mod user;
mod versions;

pub use app::{App, AppSettings};
pub use association::{Association, AssociationUsage, Bank, Headroom, ShareLimits};
pub use host::{Host, HostFingerprint, HostOrigin, HostSettings};
pub use rules::ProjectConfig;
pub use user::{Consent, Team, User, UserSettings};
pub use versions::{Version, VersionSettings, Versions};

//! Moving a BOINC project in: reading its database, and storing what it held under the same ids.

mod boinc;
mod holders;
mod journal;
mod row;
mod work;

pub use boinc::{BoincAddress, BoincDatabase, Census};
pub use holders::{ImportedHost, ImportedUser, OpeningBalance};
pub use row::BoincRow;
pub use work::{ImportedInstance, ImportedJob};

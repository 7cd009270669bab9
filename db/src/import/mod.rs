//! Imports a BOINC project: reads its database and stores the contents under the same ids.

mod boinc;
mod holders;
mod journal;
mod row;
mod work;

pub use boinc::{BoincAddress, BoincDatabase, RowCounts};
pub use holders::{ImportedHost, ImportedUser, OpeningBalance};
pub use row::BoincRow;
pub use work::{ImportedInstance, ImportedJob};

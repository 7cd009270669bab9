//! Imports a BOINC project: reads its database and stores the contents under the same ids.

mod accounts;
mod boinc;
mod jobs;
mod journal;
mod row;

pub use accounts::{ImportedErasure, ImportedHost, ImportedTeamChange, ImportedUser, OpeningBalance};
pub use boinc::{BoincAddress, BoincDatabase, RowCounts};
pub use jobs::{ImportedInstance, ImportedJob};
pub use row::BoincRow;

//! The admin's programs: validators, assimilators, generators and trickle handlers. Each is run by its arguments,
//! never through a shell, with a time limit, and outside any transaction.

mod arguments;
mod call;
mod dossier;
mod ending;
mod environment;
mod facts;
pub(crate) mod group;
mod scratch;
mod trickle;
mod words;

pub(crate) use call::Call;
pub(crate) use dossier::Dossier;
pub(crate) use environment::command_in;
pub(crate) use scratch::{remove_old_scratch, scratch};
pub(crate) use trickle::run_for_trickle;
pub use words::{Role, command_line, parse_script};
pub(crate) use words::{can_be_run, job_command_line, locate};

/// Where scripts run, below the project's folder. BOINC's do too, so their `../` paths hold.
pub(crate) const WORKING_FOLDER: &str = "tmp";
/// Where a program that is named without a path is looked for first.
pub(crate) const PROGRAM_FOLDER: &str = "bin";

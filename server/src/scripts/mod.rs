//! Runs the admin's programs: validators, assimilators, generators and trickle handlers. Each is executed directly,
//! never through a shell, with a time limit and outside any transaction.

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

/// The working folder of scripts, inside the project folder. BOINC's scripts run one level down too, so their `../`
/// paths still work.
pub(crate) const WORKING_FOLDER: &str = "tmp";
/// The folder that is searched first for a program named without a path.
pub(crate) const PROGRAM_FOLDER: &str = "bin";

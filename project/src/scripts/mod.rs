//! Runs the admin's programs: validators, assimilators, generators and trickle handlers. Each is executed directly,
//! never through a shell, with a time limit and outside any transaction.

mod arguments;
mod call;
pub mod daemon_warnings;
pub mod daemons;
mod dossier;
mod ending;
mod environment;
mod facts;
pub mod group;
mod scratch;
pub mod setback;
mod trickle;
mod words;

pub use call::ScriptCall;
pub use dossier::ScriptInput;
pub use environment::project_command;
pub use scratch::{remove_old_scratch, create_scratch};
pub use trickle::run_for_trickle;
pub use words::{ScriptRole, command_line, parse_script};
pub use words::{can_be_run, job_command_line, locate};

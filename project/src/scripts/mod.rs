//! Runs the admin's programs: validators, assimilators, generators and trickle handlers. Each is executed directly,
//! never through a shell, with a time limit and outside any transaction.

mod arguments;
mod call;
pub mod daemon_warnings;
pub mod daemons;
mod environment;
mod exit;
pub mod group;
mod input;
mod job_json;
mod parse;
mod scratch;
mod trickle;
pub mod worker_error;

pub use call::ScriptCall;
pub use environment::project_command;
pub use input::ScriptInput;
pub use parse::{ScriptRole, can_be_run, command_line, job_command_line, locate, parse_script};
pub use scratch::{create_scratch, remove_old_scratch};
pub use trickle::run_for_trickle;

//! Names the background workers. Each name is that of the worker's command, and is stored with its failures.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worker {
    Transition,
    Validate,
    Assimilate,
    DeleteFiles,
    Purge,
    UpdateStats,
    Dump,
    HandleTrickles,
    Generate,
    RunDaemons,
}

impl Worker {
    pub const ALL: [Worker; 10] = {
        use Worker::*;
        [Transition, Validate, Assimilate, DeleteFiles, Purge, UpdateStats, Dump, HandleTrickles, Generate, RunDaemons]
    };

    pub fn name(self) -> &'static str {
        match self {
            Worker::Transition => "transition",
            Worker::Validate => "validate",
            Worker::Assimilate => "assimilate",
            Worker::DeleteFiles => "delete-files",
            Worker::Purge => "purge",
            Worker::UpdateStats => "update-stats",
            Worker::Dump => "dump",
            Worker::HandleTrickles => "handle-trickles",
            Worker::Generate => "generate",
            Worker::RunDaemons => "run-daemons",
        }
    }

    /// Returns the table of the worker's subjects, and the column that says when each is due.
    pub(crate) fn schedule(self) -> Option<(&'static str, &'static str)> {
        match self {
            Worker::Validate => Some(("jobs", "validate_at")),
            Worker::Assimilate => Some(("jobs", "assimilate_at")),
            Worker::DeleteFiles => Some(("jobs", "delete_at")),
            Worker::Purge => Some(("jobs", "cleared_at")),
            Worker::HandleTrickles => Some(("trickles", "handle_at")),
            Worker::Generate => Some(("apps", "generate_at")),
            Worker::Transition | Worker::UpdateStats | Worker::Dump | Worker::RunDaemons => None,
        }
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Worker {
    type Err = String;

    fn from_str(name: &str) -> Result<Worker, String> {
        let found = Worker::ALL.into_iter().find(|worker| worker.name() == name);
        found.ok_or_else(|| {
            format!("there is no worker {name:?}; choose from {}", Worker::ALL.map(Worker::name).join(", "))
        })
    }
}

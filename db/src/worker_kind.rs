//! Names the background workers. Each name is that of the worker's command, and is stored with its failures.

use crate::driver::from_column;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerKind {
    Transition,
    Validate,
    Assimilate,
    ReleaseTasks,
    DeleteFiles,
    Purge,
    UpdateStats,
    Dump,
    HandleTrickles,
    Generate,
    RunDaemons,
}

impl WorkerKind {
    pub const ALL: [WorkerKind; 11] = {
        use WorkerKind::*;
        [
            Transition,
            Validate,
            Assimilate,
            ReleaseTasks,
            DeleteFiles,
            Purge,
            UpdateStats,
            Dump,
            HandleTrickles,
            Generate,
            RunDaemons,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            WorkerKind::Transition => "transition",
            WorkerKind::Validate => "validate",
            WorkerKind::Assimilate => "assimilate",
            WorkerKind::ReleaseTasks => "release-tasks",
            WorkerKind::DeleteFiles => "delete-files",
            WorkerKind::Purge => "purge",
            WorkerKind::UpdateStats => "update-stats",
            WorkerKind::Dump => "dump",
            WorkerKind::HandleTrickles => "handle-trickles",
            WorkerKind::Generate => "generate",
            WorkerKind::RunDaemons => "run-daemons",
        }
    }

    /// Returns the table of the worker's subjects, and the column that says when each is due.
    pub(crate) fn schedule(self) -> Option<(&'static str, &'static str)> {
        match self {
            WorkerKind::Validate => Some(("jobs", "validate_at")),
            WorkerKind::Assimilate => Some(("jobs", "assimilate_at")),
            WorkerKind::ReleaseTasks => Some(("stages", "due_at")),
            WorkerKind::DeleteFiles => Some(("jobs", "delete_at")),
            WorkerKind::Purge => Some(("jobs", "cleared_at")),
            WorkerKind::HandleTrickles => Some(("trickles", "handle_at")),
            WorkerKind::Generate => Some(("apps", "generate_at")),
            WorkerKind::Transition | WorkerKind::UpdateStats | WorkerKind::Dump | WorkerKind::RunDaemons => None,
        }
    }
}

impl fmt::Display for WorkerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for WorkerKind {
    type Err = String;

    fn from_str(name: &str) -> Result<WorkerKind, String> {
        let found = WorkerKind::ALL.into_iter().find(|worker| worker.name() == name);
        found.ok_or_else(|| {
            format!("there is no worker {name:?}; choose from {}", WorkerKind::ALL.map(WorkerKind::name).join(", "))
        })
    }
}

from_column!(WorkerKind => &str, |name| name.parse().ok());

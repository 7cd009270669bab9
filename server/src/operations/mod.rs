//! What admins and scientists do to a project. Each works with or without a server running beside it.

mod audit;
mod cancel;
mod census;
mod erase;
mod explain;
mod fetch;
mod submission;
mod submit;
mod versions;
mod waiting;

pub use crate::files::Source;
pub use audit::audit;
pub use cancel::{cancel, retire};
pub(crate) use census::measure_speeds;
pub use erase::erase_account;
pub use explain::{Explanation, explain_host, explain_request};
pub use fetch::{FetchedTask, TaskPages, mark_fetched};
pub use submission::{Submission, Tasks};
pub(crate) use submit::discard_abandoned_drafts;
pub use submit::{Submitted, submit};
pub use versions::{AddedVersion, NewVersion, add_version};
pub use waiting::{QueueOutlook, Waiting, why_waiting};

use anyhow::{Result, anyhow, bail, ensure};
use muster_protocol::names::check_file_name;
use std::collections::HashSet;
use std::path::Path;

/// Bulk work commits this many jobs at a time, so that it never holds a running server up for long.
const JOBS_PER_COMMIT: usize = 2048;

/// A file, and what the program calls it.
#[derive(Clone, Debug)]
pub struct NamedFile {
    pub name: String,
    pub source: Source,
}

impl NamedFile {
    /// Without a name the file keeps its own.
    pub fn at(name: Option<&str>, path: &Path) -> NamedFile {
        let own = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        NamedFile { name: name.map_or_else(own, String::from), source: Source::Path(path.into()) }
    }

    fn check(&self, role: &str) -> Result<()> {
        if let Source::Path(path) = &self.source {
            match path.metadata() {
                Ok(found) if found.is_file() => {}
                Ok(_) => bail!("the {role} {} is not a plain file; name the files one by one", path.display()),
                Err(why) => bail!("the {role} {} cannot be read: {why}; check the path", path.display()),
            }
        }
        check_file_name(&self.name).map_err(|why| anyhow!("{why}; give it another name with NAME=PATH"))
    }
}

/// Case is ignored, as it is on many volunteers' disks.
fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        ensure!(seen.insert(name.to_lowercase()), "two files in a task's folder would be called {name:?}; rename one");
    }
    Ok(())
}

/// A running server locks the same jobs, and PostgreSQL may pick this transaction to break a deadlock.
async fn retrying<T>(transaction: impl AsyncFn() -> muster_db::Result<T>) -> muster_db::Result<T> {
    loop {
        match transaction().await {
            Err(muster_db::Error::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
}

//! The formats of a group: several tasks that one start of the wrapper runs one after another.
//!
//! The command line is that of a task with no arguments and no inputs of its own, with [`WrapperConfig::is_group`] set.
//! The slot holds the shared inputs and one more file, which [`Manifest`] describes. The wrapper returns one file, which
//! is a series of [`TaskResult`]s.
//!
//! [`WrapperConfig::is_group`]: crate::WrapperConfig::is_group

mod manifest;
mod results;

pub use manifest::{InputKind, Manifest, Task, TaskInput};
pub use results::{Ending, TaskResult};

/// The name in the slot of the client's link to the group's download. The client must not copy the file itself.
pub const TASKS_FILE: &str = "boinc_group_tasks";
/// The name in the slot of the group's one output.
pub const RESULTS_FILE: &str = "boinc_group_results";

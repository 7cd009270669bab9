//! The defaults and checks that hold for a job whether `submit` or `create-work` makes it.

use crate::Project;
use crate::error::{Result, ensure};
use muster_model::App;

// BOINC's defaults.
pub const DEFAULT_FPOPS: f64 = 3.6e12;
pub(super) const DEFAULT_MEMORY_BYTES: u64 = 500_000_000;
pub(super) const DEFAULT_DISK_BYTES: u64 = 1_000_000_000;
pub(super) const DEFAULT_DEADLINE_SECONDS: u64 = 7 * 86_400;

/// The cap on a job's `fpops_bound`. Templates use all sorts of larger numbers to mean "no bound".
pub const MAX_FPOPS_BOUND: f64 = 1e24;

pub(super) fn check_targets_enabled(project: &Project, is_broadcast: bool) -> Result<()> {
    let options = &project.config().dispatch;
    let (is_on, option) = match is_broadcast {
        true => (options.broadcast, "enable_assignment_multi"),
        false => (options.targeted, "enable_assignment"),
    };
    ensure!(
        is_on,
        Conflict,
        "tasks of this kind are sent only with <{option}>1</{option}> in config.xml; add that first"
    );
    Ok(())
}

pub(super) fn check_size_class(app: &App, class: Option<u32>) -> Result<()> {
    let classes = app.settings.size_classes;
    ensure!(
        class.is_none_or(|class| class < classes),
        Invalid,
        "{} has {classes} size classes, counted from 0; see `muster app set --size-classes`",
        app.name
    );
    Ok(())
}

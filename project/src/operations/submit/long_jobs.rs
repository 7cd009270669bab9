//! Advises checkpoints for jobs that are long enough to lose much work to a restart.

use muster_db::SubmissionSpec;
use muster_model::App;
use muster_scheduler::resources::ResourceRequest;
use muster_scheduler::{HostSpeeds, LONG_JOB};

/// A time limit is usually several times a job's real length.
const LONG_TIME_LIMIT_SECONDS: u64 = 6 * LONG_JOB.as_secs();
/// Until it has measured a version, the scheduler counts a GPU as this many cores.
const CORES_PER_GPU: u32 = 10;

pub(in crate::operations) fn checkpoint_advice(app: &str) -> String {
    format!(
        "these tasks are long, and {app} has no checkpoints, so a task starts over whenever its computer restarts; if \
         the program can resume from a file, have it added with `muster version add --checkpoint FILE`"
    )
}

/// Whether the jobs take long on a typical host. Without an estimate, only the time limit tells.
pub(super) fn are_long(request: &ResourceRequest, spec: &SubmissionSpec, has_estimate: bool) -> bool {
    if !has_estimate {
        return request.time_limit.is_some_and(|limit| limit >= LONG_TIME_LIMIT_SECONDS);
    }
    let cores = request.cores_per_task().unwrap_or(1) + CORES_PER_GPU * request.gpus_per_task().unwrap_or(0);
    let seconds = spec.cost.fpops_estimate / (f64::from(cores) * HostSpeeds::default().median);
    seconds.min(request.time_limit.map_or(f64::MAX, |limit| limit as f64)) >= LONG_JOB.as_secs_f64()
}

/// Whether a version that new jobs are sent with loses its work in a restart.
pub(super) fn starts_over(app: &App) -> bool {
    app.newest_versions().any(|version| version.package.starts_over())
}

//! What a submitter learns about the run that gave a task's answer.

use muster_db::JobRun;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The run that gave a task's answer or, if it has none, its last failed or reported attempt. What is unknown is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TaskRun {
    /// The app's version, such as `1.00`.
    pub version: Option<String>,
    /// The platform of that version.
    pub platform: Option<String>,
    /// The host's id.
    pub host: Option<i64>,
    pub run_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    /// The most RAM that the task used, in bytes.
    pub peak_memory: Option<u64>,
}

impl From<JobRun> for TaskRun {
    fn from(run: JobRun) -> TaskRun {
        let times = run.returned.best_times();
        let to_milliseconds = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let (version, platform) = run.version.map(|(number, platform)| (number.to_string(), platform)).unzip();
        TaskRun {
            version,
            platform,
            host: Some(run.host.0),
            run_seconds: Some(to_milliseconds(times.elapsed_seconds)),
            cpu_seconds: Some(to_milliseconds(times.cpu_seconds)),
            peak_memory: run.returned.peak_memory,
        }
    }
}

/// Returns what the program wrote to stderr, without the text that the client adds around it.
pub(crate) fn program_stderr(log: &str) -> String {
    let text = log.split_once("<stderr_txt>").and_then(|(_, rest)| rest.rsplit_once("</stderr_txt>"));
    let text = text.map_or("", |(text, _)| text).trim_matches(['\r', '\n']);
    if text.is_empty() { String::new() } else { format!("{text}\n") }
}

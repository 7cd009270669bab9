//! Describes the workers' stored failures, as text and as JSON. Work that is set aside waits for `muster retry`.

use muster_db::StoredFailure;
use muster_protocol::Time;
use muster_protocol::text::without_control_chars;
use muster_protocol::units::duration_text;
use serde::{Deserialize, Serialize};

/// The maximum number of distinct causes shown.
pub const MAX_CAUSES: usize = 20;

/// Describes `failure`, which is one of `count` failures with the same cause.
pub fn describe(failure: &StoredFailure, count: u64) -> String {
    let StoredFailure { worker, subject, cause, detail, retry_at, .. } = failure;
    let subjects = if count > 1 { format!("{subject} and {} more", count - 1) } else { subject.clone() };
    let summary = match *retry_at {
        _ if subject.is_empty() => format!("{worker} failed"),
        Time::NEVER => format!("{worker} has set aside {subjects}, until `muster retry`"),
        at => format!("{worker} tries {subjects} again in {}", duration_text(at.since(crate::now()).as_secs_f64())),
    };
    let detail = if detail.is_empty() || cause.contains(detail) { String::new() } else { format!(" ({detail})") };
    without_control_chars(&format!("{summary}: {cause}{detail}"))
}

/// The failures of one worker that have the same cause.
#[derive(Serialize, Deserialize)]
pub struct FailureGroup {
    worker: String,
    count: u64,
    set_aside: bool,
    cause: String,
    example: ExampleFailure,
}

#[derive(Serialize, Deserialize)]
struct ExampleFailure {
    name: String,
    id: i64,
    detail: String,
    attempts: u32,
    since: i64,
    /// Null if the work is set aside.
    retry_time: Option<i64>,
}

impl FailureGroup {
    /// `failure` is one of `count` failures with the same cause.
    pub fn new(failure: &StoredFailure, count: u64) -> FailureGroup {
        let set_aside = failure.retry_at == Time::NEVER;
        let example = ExampleFailure {
            name: failure.subject.clone(),
            id: failure.subject_id,
            detail: failure.detail.clone(),
            attempts: failure.attempts,
            since: failure.since.unix_seconds(),
            retry_time: (!set_aside).then(|| failure.retry_at.unix_seconds()),
        };
        FailureGroup { worker: failure.worker.name().into(), count, set_aside, cause: failure.cause.clone(), example }
    }

    /// Returns the texts that may quote an error, and so a path on the server.
    pub fn texts_mut(&mut self) -> [&mut String; 3] {
        [&mut self.cause, &mut self.example.name, &mut self.example.detail]
    }
}

//! Describes the workers' stored failures, as text and as JSON.

use muster_db::StoredFailure;
use muster_protocol::Time;
use muster_protocol::text::without_control_chars;
use muster_protocol::units::duration_text;
use serde_json::{Value, json};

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

pub fn to_json((failure, count): &(StoredFailure, u64)) -> Value {
    let is_set_aside = failure.retry_at == Time::NEVER;
    json!({
        "worker": failure.worker.name(),
        "count": count,
        "set_aside": is_set_aside,
        "cause": failure.cause,
        "example": {
            "name": failure.subject,
            "id": failure.subject_id,
            "detail": failure.detail,
            "attempts": failure.attempts,
            "since": failure.since.unix_seconds(),
            "retry_time": (!is_set_aside).then(|| failure.retry_at.unix_seconds()),
        },
    })
}

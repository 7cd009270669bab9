//! Says whether a batch's tasks are sent in groups.

use crate::error::Result;
use muster_db::Session;
use muster_model::App;
use muster_protocol::BatchId;
use muster_validator::{GROUP_SECONDS, Grouping, MAX_GROUP_SIZE, SHORT_TASK_SECONDS};

/// Returns a sentence about the batch's groups, or `None` if its tasks go alone and no size was asked for.
pub(super) async fn describe(session: &mut Session, app: &App, batch: BatchId) -> Result<Option<String>> {
    let runs_groups = app.live_versions().any(|version| version.package.runs_groups());
    Ok(match session.grouping_of(batch).await? {
        Some((Grouping::Size(size), _)) if runs_groups => Some(format!("Tasks are sent in groups of up to {size}.")),
        Some((Grouping::Size(_), _)) => Some(format!(
            "Tasks are not sent in groups, because {} has no version with muster's current wrapper.",
            app.name
        )),
        Some((Grouping::Auto, Some(seconds))) if runs_groups && seconds <= SHORT_TASK_SECONDS => {
            let time =
                if seconds < 1.0 { format!("{:.0} ms", (seconds * 1e3).ceil()) } else { format!("{seconds:.1} s") };
            let size = ((GROUP_SECONDS / seconds) as u32).min(MAX_GROUP_SIZE);
            Some(format!("Tasks take about {time}, so they are sent in groups of about {size}."))
        }
        _ => None,
    })
}

//! Copies parents' outputs into the downloads, where hosts find them as inputs.

use super::super::long_operations::read_batch;
use super::parents::Answer;
use crate::Project;
use crate::error::{Outage, ProjectError, Result};
use crate::operations::{MAX_CONCURRENT_FILES, await_deleters};
use crate::storage::check_quota;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::Stage;
use muster_protocol::files::Download;
use std::collections::HashMap;

/// The copies of some outputs, by their digests and new names. An error says why an output cannot be passed on.
#[derive(Default)]
pub(super) struct Copies(HashMap<(String, String), (Answer, Result<Download, String>)>);

impl Copies {
    pub(super) async fn make(project: &Project, stage: &Stage, answers: Vec<Answer>) -> Result<Copies> {
        let distinct: HashMap<_, _> = answers.into_iter().map(|answer| (key(&answer), answer)).collect();
        if distinct.is_empty() {
            return Ok(Copies::default());
        }
        check_room(project, stage, distinct.values().map(|answer| answer.stored.size()).sum()).await?;
        let copying = stream::iter(distinct).map(|(key, answer)| async move {
            let copied = project.files.publish_output(&answer.name, &answer.stored, answer.packed).await;
            Ok::<_, ProjectError>((key, (answer, separate_fault(project, copied).await?)))
        });
        Ok(Copies(copying.buffer_unordered(MAX_CONCURRENT_FILES).boxed().try_collect().await?))
    }

    pub(super) fn get(&self, answer: &Answer) -> Option<&Result<Download, String>> {
        self.0.get(&key(answer)).map(|(_, copy)| copy)
    }

    /// Copies again whatever a deleter removed before the jobs referred to it.
    pub(super) async fn ensure_stored(&self, project: &Project) -> Result<()> {
        await_deleters(project, &Vec::from_iter(self.0.keys().map(|(sha256, _)| sha256.clone()))).await?;
        for (answer, copy) in self.0.values() {
            if let Ok(download) = copy
                && project.files.size(&download.route()).await?.is_none()
            {
                project.files.publish_output(&answer.name, &answer.stored, answer.packed).await?;
            }
        }
        Ok(())
    }
}

fn key(answer: &Answer) -> (String, String) {
    (answer.sha256.clone(), answer.name.clone())
}

/// Fails if that many more bytes would exceed the quota of the stage's submitter, or use up the disk's reserve.
pub(super) async fn check_room(project: &Project, stage: &Stage, bytes: u64) -> Result<()> {
    project.files.reserve.check_input(bytes)?;
    let mut session = project.database.read().await?;
    let batch = read_batch(&mut session, stage.batch).await?;
    check_quota(project, &mut session, &batch.submitter, bytes).await
}

/// Tells a fault of the outputs themselves, which is the inner error, from one that may pass.
pub(super) async fn separate_fault<T>(project: &Project, outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(ProjectError::Invalid(reason)) => Ok(Err(reason)),
        Err(error @ (ProjectError::Internal(_) | ProjectError::Unavailable(Outage::Other, _))) => {
            // In a store that is not mounted, every file would seem to be lost.
            project.files.owner().await?;
            tracing::warn!(error = %format_args!("{error:#}"), "an output cannot be passed to a later stage");
            Ok(Err("the project's copy is lost or damaged".into()))
        }
        Err(error) => Err(error),
    }
}

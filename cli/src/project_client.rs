//! Runs a submitter's operations, either directly on a local project or through a server's API.

use crate::context::stop_on_signal;
use crate::flag_names::{FlagSpeller, spell_reasons, texts_with_backticks, with_flags};
use crate::progress;
use crate::remote::Remote;
use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use muster_db::Submitter;
use muster_project::operations::{
    AppSummary, BatchDetails, BatchExplanation, BatchFilter, BatchSummary, FetchedOutput, FetchedPage, Forecast,
    ShareRow, SubmitRequest, find_batch,
};
use muster_project::operations::{FetchedTask, FinishedPage, PageExtras};
use muster_project::storage::{StorageUse, storage_use};
use muster_project::{Project, operations};
use muster_protocol::BatchId;
use std::sync::Arc;

/// A client of a project: either a local project with the acting submitter, or a remote server's API.
pub(crate) enum ProjectClient {
    Local(Arc<Project>, Submitter),
    Remote(Remote),
}

impl ProjectClient {
    pub(crate) async fn submit(&self, mut request: SubmitRequest) -> Result<Vec<Forecast>> {
        let outcome = match self {
            Self::Local(project, submitter) => {
                let bar = progress::bar("Submitting", 0);
                let advance = |more, total| {
                    bar.set_length(total);
                    bar.inc(more);
                };
                // A dry run changes nothing, so Ctrl-C can simply end the process.
                let stop = if request.dry_run { Default::default() } else { stop_on_signal()? };
                operations::submit(project, submitter, &request, &stop, &advance).await.map_err(Into::into)
            }
            Self::Remote(server) => server.submit(&mut request).await,
        };
        let speller = FlagSpeller::new(|| texts_with_backticks(&request));
        let mut forecasts = outcome.map_err(|error| speller.spell_error(error))?;
        for Forecast { derived, limits, warnings, refusal, feasibility, plan, .. } in &mut forecasts {
            let reasons = plan.iter_mut().flatten().flat_map(|entry| &mut entry.reason).chain(&mut feasibility.reason);
            for message in derived.iter_mut().chain(limits).chain(warnings).chain(refusal).chain(reasons) {
                *message = speller.spell(message);
            }
        }
        Ok(forecasts)
    }

    pub(crate) async fn batches(&self, filter: &BatchFilter) -> Result<Vec<BatchSummary>> {
        match self {
            Self::Local(project, submitter) => Ok(operations::list_batches(project, submitter, filter).await?),
            Self::Remote(server) => {
                let BatchFilter { after, name, app, state, since, submitter } = filter.clone();
                let numbers = [("after", after), ("since", since)]
                    .map(|(key, number)| (key, number.map(|number| number.to_string())));
                let pairs = [("name", name), ("app", app), ("state", state), ("submitter", submitter)]
                    .into_iter()
                    .chain(numbers);
                server.get_with("batches", pairs.filter_map(|(key, value)| Some((key, value?))).collect()).await
            }
        }
    }

    pub(crate) async fn batch(&self, id: BatchId) -> Result<BatchSummary> {
        match self {
            Self::Local(project, submitter) => Ok((&find_batch(project, submitter, id).await?).into()),
            Self::Remote(server) => server.get(&format!("batches/{id}")).await,
        }
    }

    pub(crate) async fn details(&self, id: BatchId) -> Result<BatchDetails> {
        let mut details = match self {
            Self::Local(project, submitter) => {
                operations::batch_details(project, &find_batch(project, submitter, id).await?).await?
            }
            Self::Remote(server) => server.get(&format!("batches/{id}/details")).await?,
        };
        spell_reasons(&mut details.obstacles);
        Ok(details)
    }

    pub(crate) async fn explain(&self, id: BatchId) -> Result<BatchExplanation> {
        let mut explanation = match self {
            Self::Local(project, submitter) => {
                operations::explain_batch(project, submitter, &find_batch(project, submitter, id).await?).await?
            }
            Self::Remote(server) => server.get(&format!("batches/{id}/explain")).await?,
        };
        spell_reasons(&mut explanation.reasons);
        Ok(explanation)
    }

    pub(crate) async fn apps(&self) -> Result<Vec<AppSummary>> {
        match self {
            Self::Local(project, _) => Ok(operations::list_apps(project).await?),
            Self::Remote(server) => server.get("apps").await,
        }
    }

    /// Makes later calls wait for a server that is down, however long that takes.
    pub(crate) fn keep_retrying(&self) {
        if let Self::Remote(server) = self {
            server.keep_retrying();
        }
    }

    /// A local project's page never has contents, since its outputs can be read directly.
    pub(crate) async fn tasks(&self, id: BatchId, from: u64, extras: PageExtras) -> Result<FetchedPage> {
        let PageExtras { contents, stderr } = extras;
        match self {
            Self::Local(project, _) => {
                Ok(operations::fetch_page(project, id, from, PageExtras { contents: false, stderr }).await?)
            }
            Self::Remote(server) => {
                server.get(&format!("batches/{id}/tasks?from={from}&contents={contents}&stderr={stderr}")).await
            }
        }
    }

    pub(crate) async fn finished(&self, id: BatchId, after: u64, extras: PageExtras) -> Result<FinishedPage> {
        let PageExtras { contents, stderr } = extras;
        match self {
            Self::Local(project, _) => {
                Ok(operations::finished_page(project, id, after, PageExtras { contents: false, stderr }).await?)
            }
            Self::Remote(server) => {
                server.get(&format!("batches/{id}/finished?after={after}&contents={contents}&stderr={stderr}")).await
            }
        }
    }

    pub(crate) async fn task(&self, id: BatchId, task: u64) -> Result<FetchedTask> {
        match self {
            Self::Local(project, submitter) => {
                Ok(operations::find_task(project, find_batch(project, submitter, id).await?.id, task).await?)
            }
            Self::Remote(server) => server.get(&format!("batches/{id}/tasks/{task}")).await,
        }
    }

    pub(crate) async fn output(
        &self,
        id: BatchId,
        task: u64,
        output: &FetchedOutput,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        if let Some(content) = output.decode_content() {
            return Ok(futures::stream::iter([Ok(content)]).boxed());
        }
        match self {
            Self::Local(project, _) => Ok(project
                .read_output(output.stored.as_ref().context("the project has no record of it")?)
                .err_into()
                .boxed()),
            Self::Remote(server) => {
                let folder = output.instance.map_or("outputs".into(), |number| format!("differing/{number}"));
                server.download(&format!("batches/{id}/tasks/{task}/{folder}"), &output.name).await
            }
        }
    }

    pub(crate) async fn mark_fetched(&self, id: BatchId, tasks: &[u64], delete: bool) -> Result<()> {
        match self {
            Self::Local(project, submitter) => {
                let batch = find_batch(project, submitter, id).await?;
                operations::mark_fetched(project, submitter, &batch, tasks, delete).await.map_err(with_flags)
            }
            Self::Remote(server) => {
                server.post(&format!("batches/{id}/collect?delete={delete}"), &tasks).await.map_err(with_flags)
            }
        }
    }

    pub(crate) async fn storage(&self) -> Result<StorageUse> {
        match self {
            Self::Local(project, submitter) => Ok(storage_use(project, submitter).await?),
            Self::Remote(server) => server.get("storage").await,
        }
    }

    pub(crate) async fn shares(&self) -> Result<Vec<ShareRow>> {
        match self {
            Self::Local(project, _) => Ok(operations::shares(project).await?),
            Self::Remote(server) => server.get("shares").await,
        }
    }
}

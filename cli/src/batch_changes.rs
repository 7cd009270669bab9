//! The calls that change a batch, either directly on a local project or through a server's API.

use crate::flag_names::{FlagSpeller, spell_reasons, texts_with_backticks, with_flags};
use crate::project_client::ProjectClient;
use anyhow::Result;
use muster_project::operations::{self, BatchChange, RetryOutcome, RetrySelection, find_batch};
use muster_protocol::BatchId;
use reqwest::Method;
use serde::Deserialize;

#[derive(Deserialize)]
struct CancelReply {
    cancelled: u64,
}

#[derive(Deserialize)]
struct ResumeReply {
    resumed: bool,
}

impl ProjectClient {
    pub(crate) async fn change(&self, id: BatchId, change: &BatchChange) -> Result<()> {
        match self {
            Self::Local(project, submitter) => {
                let batch = find_batch(project, submitter, id).await?;
                operations::change_batch(project, submitter, &batch, change).await.map_err(with_flags)
            }
            Self::Remote(server) => {
                server.send(Method::PATCH, &format!("batches/{id}"), change).await.map_err(with_flags)
            }
        }
    }

    pub(crate) async fn pause(&self, id: BatchId) -> Result<()> {
        match self {
            Self::Local(project, submitter) => {
                Ok(operations::pause(project, &find_batch(project, submitter, id).await?).await?)
            }
            Self::Remote(server) => server.post(&format!("batches/{id}/pause"), &()).await,
        }
    }

    pub(crate) async fn resume(&self, id: BatchId) -> Result<bool> {
        match self {
            Self::Local(project, submitter) => {
                Ok(operations::resume(project, &find_batch(project, submitter, id).await?).await?)
            }
            Self::Remote(server) => Ok(server.post::<ResumeReply>(&format!("batches/{id}/resume"), &()).await?.resumed),
        }
    }

    pub(crate) async fn cancel(&self, id: BatchId) -> Result<u64> {
        match self {
            Self::Local(project, submitter) => {
                Ok(operations::cancel(project, &find_batch(project, submitter, id).await?).await?)
            }
            Self::Remote(server) => {
                Ok(server.post::<CancelReply>(&format!("batches/{id}/cancel"), &()).await?.cancelled)
            }
        }
    }

    pub(crate) async fn retire(&self, id: BatchId, force: bool) -> Result<()> {
        match self {
            Self::Local(project, submitter) => {
                let batch = find_batch(project, submitter, id).await?;
                operations::retire_if_fetched(project, &batch, force).await.map_err(with_flags)
            }
            Self::Remote(server) => {
                server.post(&format!("batches/{id}/retire?force={force}"), &()).await.map_err(with_flags)
            }
        }
    }

    pub(crate) async fn remove(&self, id: BatchId, force: bool) -> Result<()> {
        match self {
            Self::Local(project, submitter) => {
                let batch = find_batch(project, submitter, id).await?;
                operations::remove_batch(project, &batch, force).await.map_err(with_flags)
            }
            Self::Remote(server) => {
                server.send(Method::DELETE, &format!("batches/{id}?force={force}"), &()).await.map_err(with_flags)
            }
        }
    }

    pub(crate) async fn retry(&self, id: BatchId, selection: &RetrySelection) -> Result<RetryOutcome> {
        let outcome = match self {
            Self::Local(project, submitter) => {
                let batch = find_batch(project, submitter, id).await?;
                operations::retry(project, submitter, &batch, selection).await.map_err(Into::into)
            }
            Self::Remote(server) => server.post(&format!("batches/{id}/retry"), selection).await,
        };
        let speller = FlagSpeller::new(|| texts_with_backticks(selection));
        let mut outcome: RetryOutcome = outcome.map_err(|error| speller.spell_error(error))?;
        spell_reasons(&mut outcome.warnings);
        Ok(outcome)
    }
}

//! The pages on which a submitter who is linked to an account submits, follows and fetches their own batches.

mod actions;
pub(super) mod batch;
pub(super) mod downloads;
mod limits;
pub(super) mod list;
pub(super) mod settings;
mod submission;
pub(super) mod submit;
pub(super) mod task;

pub(super) use actions::change;

use super::request::WebRequest;
use super::response::{PageError, PageResult};
use muster_db::Batch;

/// Returns the batch that the route names. Another submitter's is reported as missing, even to an operator.
async fn own_batch(web: &WebRequest) -> PageResult<Batch> {
    let submitter = web.submitter()?.id;
    let batch = web.read().await?.batch(web.id()?).await?;
    batch.filter(|batch| batch.submitter_id == submitter && !batch.removed).ok_or(PageError::NotFound)
}

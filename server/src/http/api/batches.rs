//! Routes that make, show and change batches.

use super::{
    ApiCaller, ApiResult, JsonBody, MAX_SUBMIT_BODY_BYTES, PathParams, Problem, QueryParams, ServerState, large_json,
};
use crate::http::submit_thread::on_submit_thread;
use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use muster_project::operations;
use muster_project::operations::stored_failures::FailureGroup;
use muster_project::operations::{
    BatchChange, BatchDetails, BatchExplanation, BatchFilter, BatchSummary, Forecast, RetryOutcome, RetrySelection,
    SubmitRequest, find_batch,
};
use muster_protocol::BatchId;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};

/// Submit tasks, or preview a submission with a dry run
#[utoipa::path(post, path = "/batches", request_body = SubmitRequest, responses((status = 200, description = "One forecast for each submission", body = Vec<Forecast>)))]
pub(super) async fn submit(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    request: Request,
) -> ApiResult<Vec<Forecast>> {
    let submitting = async move {
        let submit_request: SubmitRequest = large_json::read(request, MAX_SUBMIT_BODY_BYTES).await?;
        let never_stop = CancellationToken::new();
        let ignore_progress = |_: u64, _: u64| {};
        Ok(Json(operations::submit(&server.project, &submitter, &submit_request, &never_stop, &ignore_progress).await?))
    };
    on_submit_thread(submitting).await?
}

/// List the caller's batches, or all batches if the caller is an operator
#[utoipa::path(get, path = "/batches", params(BatchFilter), responses((status = 200, description = "Up to 1,000 batches", body = Vec<BatchSummary>)))]
pub(super) async fn list(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    filter: QueryParams<BatchFilter>,
) -> ApiResult<Vec<BatchSummary>> {
    Ok(Json(operations::list_batches(&server.project, &submitter, &filter?.0).await?))
}

/// Get a batch's counts. This is cheap enough to poll
#[utoipa::path(get, path = "/batches/{id}", params(("id" = i64, Path)), responses((status = 200, body = BatchSummary)))]
pub(super) async fn summary(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<BatchSummary> {
    Ok(Json((&find_batch(&server.project, &submitter, id?.0).await?).into()))
}

/// Get a batch's priority, time left, failures and obstacles
#[utoipa::path(get, path = "/batches/{id}/details", params(("id" = i64, Path)), responses((status = 200, body = BatchDetails)))]
pub(super) async fn details(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<BatchDetails> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    let mut details = operations::batch_details(&server.project, &batch).await?;
    // Stored failures quote errors from the file store and the project's scripts, which may contain private paths.
    for text in details.troubles.iter_mut().flat_map(FailureGroup::texts_mut).chain(&mut details.obstacles) {
        *text = server.project.without_private_paths(text);
    }
    Ok(Json(details))
}

/// Find out what a batch's unsent tasks wait for, and how many of the active hosts could run them
#[utoipa::path(get, path = "/batches/{id}/explain", params(("id" = i64, Path)), responses((status = 200, body = BatchExplanation)))]
pub(super) async fn explain(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<BatchExplanation> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    let mut explanation = operations::explain_batch(&server.project, &submitter, &batch).await?;
    for reason in &mut explanation.reasons {
        *reason = server.project.without_private_paths(reason);
    }
    Ok(Json(explanation))
}

/// Change a batch's urgency or name
#[utoipa::path(patch, path = "/batches/{id}", params(("id" = i64, Path)), request_body = BatchChange, responses((status = 200, description = "Done")))]
pub(super) async fn change(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    change: JsonBody<BatchChange>,
) -> ApiResult<()> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::change_batch(&server.project, &submitter, &batch, &change?.0).await?))
}

/// Send no more of a batch's tasks until it is resumed
#[utoipa::path(post, path = "/batches/{id}/pause", params(("id" = i64, Path)), responses((status = 200, description = "Done")))]
pub(super) async fn pause(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<()> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::pause(&server.project, &batch).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Resumed {
    /// Whether the batch was paused.
    resumed: bool,
}

/// End a batch's pause, without running its failed tasks again
#[utoipa::path(post, path = "/batches/{id}/resume", params(("id" = i64, Path)), responses((status = 200, body = Resumed)))]
pub(super) async fn resume(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<Resumed> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(Resumed { resumed: operations::resume(&server.project, &batch).await? }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cancelled {
    /// The number of tasks that this request cancelled.
    cancelled: u64,
}

/// Cancel a batch's unfinished tasks
#[utoipa::path(post, path = "/batches/{id}/cancel", params(("id" = i64, Path)), responses((status = 200, body = Cancelled)))]
pub(super) async fn cancel(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> ApiResult<Cancelled> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(Cancelled { cancelled: operations::cancel(&server.project, &batch).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RetireQuery {
    /// Retire the batch even if its submitter has not collected every output.
    force: Option<bool>,
}

/// Cancel a batch's unfinished tasks, and let the project delete its files
#[utoipa::path(post, path = "/batches/{id}/retire", params(("id" = i64, Path), RetireQuery), responses((status = 200, description = "Done")))]
pub(super) async fn retire(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    options: QueryParams<RetireQuery>,
) -> ApiResult<()> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::retire_if_fetched(&server.project, &batch, options?.force.unwrap_or(false)).await?))
}

/// Retire a batch, and remove it from every listing
#[utoipa::path(delete, path = "/batches/{id}", params(("id" = i64, Path), RetireQuery), responses((status = 200, description = "Done")))]
pub(super) async fn remove(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    options: QueryParams<RetireQuery>,
) -> ApiResult<()> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::remove_batch(&server.project, &batch, options?.force.unwrap_or(false)).await?))
}

/// Run a batch's failed tasks again, or selected tasks even if they are validated, perhaps with new limits
#[utoipa::path(
    post, path = "/batches/{id}/retry", params(("id" = i64, Path)), request_body = Option<RetrySelection>,
    responses((status = 200, body = RetryOutcome))
)]
pub(super) async fn retry(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    body: Result<Bytes, BytesRejection>,
) -> ApiResult<RetryOutcome> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    // The body is optional, and so is its content type.
    let body = body?;
    let selection: Option<RetrySelection> = match body.trim_ascii() {
        [] => None,
        text => serde_json::from_slice(text).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?,
    };
    Ok(Json(operations::retry(&server.project, &submitter, &batch, &selection.unwrap_or_default()).await?))
}

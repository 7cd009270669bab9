//! The API routes that describe a batch's tasks.

use super::{ApiCaller, ApiResult, PathParams, Problem, QueryParams, ServerState};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use muster_project::operations::{self, FetchedPage, FetchedTask, FinishedPage, PageExtras, find_batch};
use muster_protocol::BatchId;
use serde::Deserialize;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TasksQuery {
    /// The first task number to return.
    from: Option<u64>,
}

/// Get a page of a batch's tasks, with the digests of their outputs
#[utoipa::path(get, path = "/batches/{id}/tasks", params(("id" = i64, Path), TasksQuery, PageExtras), responses((status = 200, body = FetchedPage)))]
pub(super) async fn tasks(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    page: QueryParams<TasksQuery>,
    extras: QueryParams<PageExtras>,
) -> ApiResult<FetchedPage> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::fetch_page(&server.project, batch.id, page?.from.unwrap_or(0), extras?.0).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FinishedQuery {
    /// The previous page's `next`, or 0 for the first page.
    after: Option<u64>,
}

/// Get a page of a batch's tasks in the order in which they finished. This is cheap enough to poll
#[utoipa::path(get, path = "/batches/{id}/finished", params(("id" = i64, Path), FinishedQuery, PageExtras), responses((status = 200, body = FinishedPage)))]
pub(super) async fn finished(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    page: QueryParams<FinishedQuery>,
    extras: QueryParams<PageExtras>,
) -> ApiResult<FinishedPage> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    Ok(Json(operations::finished_page(&server.project, batch.id, page?.after.unwrap_or(0), extras?.0).await?))
}

/// Get the `index.csv` that `muster batch fetch` writes
#[utoipa::path(
    get, path = "/batches/{id}/index.csv", params(("id" = i64, Path)),
    responses((status = 200, description = "A row for each task", content_type = "text/csv"))
)]
pub(super) async fn index(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
) -> Result<Response, Problem> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    let lines = operations::index_lines(server.project.clone(), batch.id).await?;
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], Body::from_stream(lines)).into_response())
}

/// Get one task, with its stderr
#[utoipa::path(get, path = "/batches/{id}/tasks/{task}", params(("id" = i64, Path), ("task" = u64, Path)), responses((status = 200, body = FetchedTask)))]
pub(super) async fn task(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    path: PathParams<(BatchId, u64)>,
) -> ApiResult<FetchedTask> {
    let (id, task) = path?.0;
    let batch = find_batch(&server.project, &submitter, id).await?;
    Ok(Json(operations::find_task(&server.project, batch.id, task).await?))
}

/// Get the stderr of the run that gave a task's answer, or else of its last failed or reported attempt
#[utoipa::path(
    get, path = "/batches/{id}/tasks/{task}/stderr", params(("id" = i64, Path), ("task" = u64, Path)),
    responses((status = 200, description = "The text, which may be empty", content_type = "text/plain"))
)]
pub(super) async fn stderr(
    server: ServerState,
    caller: ApiCaller,
    path: PathParams<(BatchId, u64)>,
) -> Result<Response, Problem> {
    let Json(found) = task(server, caller, path).await?;
    Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], found.stderr.unwrap_or_default()).into_response())
}

//! The API routes that receive inputs and send outputs, as streams.

use super::{ApiCaller, ApiResult, JsonBody, PathParams, Problem, QueryParams, ServerState};
use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use muster_db::StoredOutput;
use muster_project::error::{ProjectError, Result, ensure};
use muster_project::operations::find_batch;
use muster_project::storage::{StorageUse, charge_uploads, storage_use};
use muster_project::{Project, operations};
use muster_protocol::BatchId;
use muster_protocol::files::is_sha256;
use serde::Deserialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use utoipa::IntoParams;

fn check_sha256(sha256: &str) -> Result<()> {
    ensure!(is_sha256(sha256), Invalid, "{sha256:?} is not a SHA-256; write 64 hexadecimal digits in lower case");
    Ok(())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct MissingQuery {
    /// The number of bytes that the caller plans to upload. The request fails if there is no space for them.
    upload_bytes: Option<u64>,
}

/// List the given SHA-256 digests for which the project has no intact file
#[utoipa::path(post, path = "/files/missing", params(MissingQuery), request_body = Vec<String>, responses((status = 200, body = Vec<String>)))]
pub(super) async fn missing(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    query: QueryParams<MissingQuery>,
    digests: JsonBody<Vec<String>>,
) -> ApiResult<Vec<String>> {
    if let Some(bytes) = query?.upload_bytes {
        storage_use(&server.project, &submitter).await?.check(bytes)?;
        server.project.files.reserve.check_input(bytes).map_err(ProjectError::from)?;
    }
    let mut missing = Vec::new();
    for sha256 in digests?.0 {
        check_sha256(&sha256)?;
        if !server.project.files.has_intact_download(&sha256).await? {
            missing.push(sha256);
        }
    }
    Ok(Json(missing))
}

/// Upload an input. An input that no submission uses is deleted after a day
#[utoipa::path(
    put, path = "/files/{sha256}", params(("sha256" = String, Path)),
    request_body(content_type = "application/octet-stream"), responses((status = 200, description = "Stored"))
)]
pub(super) async fn upload(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    sha256: PathParams<String>,
    body: axum::body::Body,
) -> ApiResult<()> {
    let sha256 = sha256?.0;
    check_sha256(&sha256)?;
    let project = &server.project;
    let storage = storage_use(project, &submitter).await?;
    let received = Arc::new(AtomicU64::new(0));
    let counter = received.clone();
    let chunks = body.into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ProjectError::Invalid(error.to_string()))?;
        let size = chunk.len() as u64;
        storage.check(counter.fetch_add(size, Ordering::Relaxed) + size).map(|()| chunk)
    });
    if !project.files.store_download(&sha256, chunks.boxed()).await? {
        let mismatch = "the uploaded data has a different SHA-256; if the file is changing, wait until it is complete";
        return Err(Problem::new(StatusCode::BAD_REQUEST, mismatch));
    }
    let sizes = [(sha256, received.load(Ordering::Relaxed))].into();
    Ok(Json(charge_uploads(project, &submitter, &sizes).await?))
}

/// Download one validated output
#[utoipa::path(
    get, path = "/batches/{id}/tasks/{task}/outputs/{name}",
    params(("id" = i64, Path), ("task" = u64, Path), ("name" = String, Path)),
    responses((status = 200, description = "The file's content", content_type = "application/octet-stream"))
)]
pub(super) async fn output(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    path: PathParams<(BatchId, u64, String)>,
) -> Result<Response, Problem> {
    let (id, task, name) = path?.0;
    let project = &server.project;
    let batch = find_batch(project, &submitter, id).await?;
    let found = operations::read_job_records(project, batch.id, task, 1).await?.pop();
    let output = found
        .filter(|(record, _)| record.task == task)
        .and_then(|(_, outputs)| outputs.into_iter().find(|output| output.name == name && !output.deleted)?.stored);
    let missing = "that task has no such validated output, or it is deleted";
    Ok(stream_output(project, &output.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, missing))?))
}

/// Download one output of a task whose instances disagree
#[utoipa::path(
    get, path = "/batches/{id}/tasks/{task}/differing/{instance}/{name}",
    params(("id" = i64, Path), ("task" = u64, Path), ("instance" = u32, Path), ("name" = String, Path)),
    responses((status = 200, description = "The file's content", content_type = "application/octet-stream"))
)]
pub(super) async fn differing_output(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    path: PathParams<(BatchId, u64, u32, String)>,
) -> Result<Response, Problem> {
    let (id, task, instance, name) = path?.0;
    let batch = find_batch(&server.project, &submitter, id).await?;
    let outputs = operations::differing_outputs(&server.project, batch.id, task..=task).await?;
    let found = outputs.into_values().flatten().find(|output| output.instance == Some(instance) && output.name == name);
    let missing = "that task has no such differing output, or it is deleted";
    let output = found.and_then(|output| output.stored).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, missing))?;
    Ok(stream_output(&server.project, &output))
}

fn stream_output(project: &Project, output: &StoredOutput) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, output.size().to_string()),
    ];
    (headers, axum::body::Body::from_stream(project.read_output(output))).into_response()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CollectQuery {
    /// Let the project delete these tasks' files now.
    delete: Option<bool>,
}

/// Confirm that the caller has saved these tasks' outputs. This is recorded only if the caller submitted the batch
#[utoipa::path(post, path = "/batches/{id}/collect", params(("id" = i64, Path), CollectQuery), request_body = Vec<u64>, responses((status = 200, description = "Done")))]
pub(super) async fn collect(
    State(server): ServerState,
    ApiCaller(submitter): ApiCaller,
    id: PathParams<BatchId>,
    options: QueryParams<CollectQuery>,
    tasks: JsonBody<Vec<u64>>,
) -> ApiResult<()> {
    let batch = find_batch(&server.project, &submitter, id?.0).await?;
    let delete = options?.delete.unwrap_or(false);
    Ok(Json(operations::mark_fetched(&server.project, &submitter, &batch, &tasks?, delete).await?))
}

/// Get the caller's storage use and quota
#[utoipa::path(get, path = "/storage", responses((status = 200, body = StorageUse)))]
pub(super) async fn storage(State(server): ServerState, ApiCaller(submitter): ApiCaller) -> ApiResult<StorageUse> {
    Ok(Json(storage_use(&server.project, &submitter).await?))
}

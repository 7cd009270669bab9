//! The JSON API for submitters: its routes, authentication, error responses and OpenAPI document.

mod batches;
mod files;
mod large_json;
mod tasks;

use super::{Server, ServerState};
use crate::http::faults::FaultResponse;
use crate::logged_error::LoggedError;
use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use muster_db::Submitter;
use muster_project::error::ProjectError;
use muster_project::operations::{self, AppSummary, ShareRow};
use serde::Serialize;
use std::sync::Arc;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

/// The limit on a submit request's body. It fits a table of a million jobs, or a list of about 400,000 inputs.
const MAX_SUBMIT_BODY_BYTES: u64 = 64 << 20;
const MAX_OTHER_BODY_BYTES: usize = 2 << 20;
const TOO_LARGE_MESSAGE: &str = "the request is too large; the limit is 64 MiB for a submission and 2 MiB for any other request, so send it in parts";

/// The error statuses that the OpenAPI document lists for every route.
const ERROR_STATUSES: [(&str, &str); 8] = [
    ("400", "The request is wrong in itself"),
    ("401", "The token is missing, wrong or revoked"),
    ("403", "The caller lacks the right"),
    ("404", "The request names something that does not exist, or another submitter's batch"),
    ("409", "The present state of the project, a batch or a quota does not allow the request"),
    ("500", "A fault of the server, which a retry will not mend"),
    ("503", "A temporary fault of the server; try again later"),
    ("507", "The project's disk is too full"),
];

#[derive(OpenApi)]
#[openapi(
    info(title = "muster", description = "Submit batches of tasks, follow them and fetch their outputs. Every error is a `Problem`, whose message names a field of the request in backticks."),
    security(("token" = [])),
    components(schemas(Problem)),
    paths(
        batches::submit, batches::list, batches::summary, batches::change, batches::details, batches::cancel,
        batches::explain, batches::pause, batches::resume, batches::remove, apps,
        batches::retire, batches::retry, files::missing, files::upload, files::output, files::differing_output, files::collect, files::storage, shares,
        tasks::tasks, tasks::finished, tasks::index, tasks::task, tasks::stderr,
    )
)]
struct ApiDocument;

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/openapi.json", get(document))
        .route("/batches", get(batches::list).post(batches::submit))
        .route("/batches/{id}", get(batches::summary).patch(batches::change).delete(batches::remove))
        .route("/batches/{id}/explain", get(batches::explain))
        .route("/batches/{id}/pause", post(batches::pause))
        .route("/batches/{id}/resume", post(batches::resume))
        .route("/batches/{id}/details", get(batches::details))
        .route("/batches/{id}/cancel", post(batches::cancel))
        .route("/batches/{id}/retire", post(batches::retire))
        .route("/batches/{id}/retry", post(batches::retry))
        .route("/batches/{id}/tasks", get(tasks::tasks))
        .route("/batches/{id}/finished", get(tasks::finished))
        .route("/batches/{id}/index.csv", get(tasks::index))
        .route("/batches/{id}/tasks/{task}", get(tasks::task))
        .route("/batches/{id}/tasks/{task}/stderr", get(tasks::stderr))
        .route("/batches/{id}/tasks/{task}/outputs/{name}", get(files::output))
        .route("/batches/{id}/tasks/{task}/differing/{instance}/{name}", get(files::differing_output))
        .route("/batches/{id}/collect", post(files::collect))
        .route("/files/missing", post(files::missing))
        .route("/files/{sha256}", put(files::upload))
        .route("/storage", get(files::storage))
        .route("/apps", get(apps))
        .route("/shares", get(shares))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; see openapi.json"))
        .layer(DefaultBodyLimit::max(MAX_OTHER_BODY_BYTES))
}

async fn document(State(server): ServerState) -> Json<utoipa::openapi::OpenApi> {
    let mut document = ApiDocument::openapi();
    document.info.license = None;
    document.servers = Some(vec![utoipa::openapi::Server::new(server.project.config().master_url.join("api/v1"))]);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let errors = ERROR_STATUSES.map(|(status, meaning)| {
        let response = ResponseBuilder::new().description(meaning).content("application/json", problem.clone());
        (status.to_owned(), response.into())
    });
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.extend(errors.clone());
        }
    }
    Json(document)
}

/// List the apps, with the versions that are in use
#[utoipa::path(get, path = "/apps", responses((status = 200, body = Vec<AppSummary>)))]
async fn apps(State(server): ServerState, _: ApiCaller) -> ApiResult<Vec<AppSummary>> {
    Ok(Json(operations::list_apps(&server.project).await?))
}

/// Get the tree of banks and submitters
#[utoipa::path(get, path = "/shares", responses((status = 200, body = Vec<ShareRow>)))]
async fn shares(State(server): ServerState, _: ApiCaller) -> ApiResult<Vec<ShareRow>> {
    Ok(Json(operations::shares(&server.project).await?))
}

/// The submitter who owns the request's token.
struct ApiCaller(Submitter);

impl FromRequestParts<Arc<Server>> for ApiCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<ApiCaller, Problem> {
        let unknown =
            "the token is missing, wrong or revoked; an admin makes one with `muster token create --submitter NAME`";
        let submitter = bearer_submitter(server, &parts.headers).await?;
        submitter.map(ApiCaller).ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, unknown))
    }
}

pub(super) async fn bearer_submitter(server: &Server, headers: &HeaderMap) -> Result<Option<Submitter>, ProjectError> {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token =
        authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
    operations::authenticate_token(&server.project, token).await
}

type ApiResult<T> = Result<Json<T>, Problem>;
/// A JSON extractor that passes its rejection to the handler, which turns it into a [`Problem`].
type JsonBody<T> = Result<Json<T>, JsonRejection>;
type PathParams<T> = Result<axum::extract::Path<T>, PathRejection>;
type QueryParams<T> = Result<axum::extract::Query<T>, QueryRejection>;

#[derive(Serialize, ToSchema)]
struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, and what to do about it.
    error: String,
    /// For a 5xx status, the id under which the cause is recorded in the server's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
    #[serde(skip)]
    logged: Option<LoggedError>,
}

impl Problem {
    fn new(status: StatusCode, error: impl ToString) -> Problem {
        Problem { status, error: error.to_string(), fault: None, logged: None }
    }
}

impl From<ProjectError> for Problem {
    fn from(error: ProjectError) -> Problem {
        match error {
            ProjectError::Invalid(text) => Problem::new(StatusCode::BAD_REQUEST, text),
            ProjectError::Forbidden(text) => Problem::new(StatusCode::FORBIDDEN, text),
            ProjectError::NotFound(text) => Problem::new(StatusCode::NOT_FOUND, text),
            ProjectError::Conflict(text) => Problem::new(StatusCode::CONFLICT, text),
            ProjectError::DiskFull(text) => Problem::new(StatusCode::INSUFFICIENT_STORAGE, text),
            ProjectError::Unavailable(..) | ProjectError::Internal(_) => {
                LoggedError::log("cannot answer a submitter", &error).into()
            }
        }
    }
}

impl From<LoggedError> for Problem {
    fn from(fault: LoggedError) -> Problem {
        Problem { fault: Some(fault.id()), logged: Some(fault), ..Problem::new(fault.status(), fault) }
    }
}

pub(super) fn fault_response(fault: LoggedError) -> Response {
    Problem::from(fault).into_response()
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Problem {
                match rejection.status() {
                    status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(status, TOO_LARGE_MESSAGE),
                    status => Problem::new(status, rejection.body_text()),
                }
            }
        }
    )*};
}

from_rejections!(BytesRejection, JsonRejection, PathRejection, QueryRejection);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, self.logged.map(LoggedError::marker), Json(&self)).into_response()
    }
}

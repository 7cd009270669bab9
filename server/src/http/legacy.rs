//! Serves the addresses that a project had under BOINC, which clients and the instances that they hold still use.

use super::client::{download, scheduler, upload};
use super::paths::collapse_slashes;
use super::{ServerState, add_sandbox_headers};
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use muster_config::Config;
use percent_encoding::percent_decode_str;
use std::borrow::Cow;

/// A route at an address that the project had under BOINC.
#[derive(Debug, PartialEq)]
pub(super) enum LegacyRoute<'a> {
    Scheduler,
    Upload,
    /// A download, with the last segment of its path.
    Download(&'a str),
}

impl LegacyRoute<'_> {
    /// Recognizes a request to a BOINC address. BOINC's CGI programs can be in a folder of any name, beside the master
    /// URL or on another host.
    pub(super) fn recognize<'a>(config: &Config, method: &Method, path: &'a str) -> Option<LegacyRoute<'a>> {
        let (folder, last) = path.rsplit_once('/')?;
        if method == Method::POST {
            let is_upload = last.ends_with("file_upload_handler")
                || config.upload_url.as_deref().is_some_and(|url| path_of(url) == path);
            return matches!(last, "cgi" | "fcgi")
                .then_some(LegacyRoute::Scheduler)
                .or(is_upload.then_some(LegacyRoute::Upload));
        }
        let downloads = config.download_url.as_deref().map(path_of).filter(|downloads| !downloads.is_empty())?;
        let is_outside_site = !config.master_url.path().starts_with(&*downloads);
        let is_below = folder == downloads || folder.rsplit_once('/').is_some_and(|(above, _)| above == downloads);
        (matches!(*method, Method::GET | Method::HEAD) && is_outside_site && is_below)
            .then_some(LegacyRoute::Download(last))
    }
}

fn path_of(url: &str) -> Cow<'_, str> {
    collapse_slashes(url.match_indices('/').nth(2).map_or("", |(at, _)| &url[at..]))
}

pub(super) async fn serve_legacy_route(State(server): ServerState, request: Request, next: Next) -> Response {
    match LegacyRoute::recognize(&server.project.config(), request.method(), request.uri().path()) {
        None => next.run(request).await,
        Some(LegacyRoute::Scheduler) => scheduler::rpc.call(request, server).await,
        Some(LegacyRoute::Upload) => upload::receive.call(request, server).await,
        Some(LegacyRoute::Download(name)) => {
            let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
            let headers = request.headers().clone();
            add_sandbox_headers(download::send_named(&server.project, &name, &headers).await).await.into_response()
        }
    }
}

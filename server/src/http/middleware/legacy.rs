//! Serves the addresses that a project had under BOINC, which clients and the instances that they hold still use.

use super::paths::collapse_slashes;
use crate::http::client::{download, scheduler, upload};
use crate::http::{Server, add_sandbox_headers};
use axum::extract::Request;
use axum::handler::Handler;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use muster_config::Config;
use percent_encoding::percent_decode_str;
use std::borrow::Cow;
use std::sync::Arc;

/// A route at an address that the project had under BOINC.
#[derive(Debug, PartialEq)]
pub(super) enum LegacyRoute {
    Scheduler,
    Upload,
    /// A download, with the decoded last segment of its path.
    Download(String),
}

impl LegacyRoute {
    /// Recognizes a request to a BOINC address. BOINC's CGI programs can be in a folder of any name, beside the master
    /// URL or on another host.
    pub(super) fn recognize(config: &Config, method: &Method, path: &str) -> Option<LegacyRoute> {
        let (folder, last) = path.rsplit_once('/')?;
        if method == Method::POST {
            if matches!(last, "cgi" | "fcgi") {
                return Some(LegacyRoute::Scheduler);
            }
            let is_upload = last.ends_with("file_upload_handler")
                || config.upload_url.as_deref().is_some_and(|url| path_of(url) == path);
            return is_upload.then_some(LegacyRoute::Upload);
        }
        let downloads = config.download_url.as_deref().map(path_of).filter(|downloads| !downloads.is_empty())?;
        let is_outside_site = !config.master_url.path().starts_with(&*downloads);
        let is_below = folder == downloads || folder.rsplit_once('/').is_some_and(|(above, _)| above == downloads);
        (matches!(*method, Method::GET | Method::HEAD) && is_outside_site && is_below)
            .then(|| LegacyRoute::Download(percent_decode_str(last).decode_utf8_lossy().into_owned()))
    }

    pub(super) async fn serve(self, server: &Arc<Server>, request: Request) -> Response {
        match self {
            LegacyRoute::Scheduler => scheduler::rpc.call(request, server.clone()).await,
            LegacyRoute::Upload => upload::receive.call(request, server.clone()).await,
            LegacyRoute::Download(name) => {
                let (parts, _) = request.into_parts();
                // The box keeps this rare and large future out of every other request's.
                let response = Box::pin(download::send_named(&server.project, &name, &parts.headers)).await;
                add_sandbox_headers(response).await.into_response()
            }
        }
    }
}

/// Returns the URL from its third slash on, which is the first after `scheme://host`.
fn path_of(url: &str) -> Cow<'_, str> {
    collapse_slashes(url.match_indices('/').nth(2).map_or("", |(at, _)| &url[at..]))
}

//! Normalizes a request's path before routing.

use super::legacy::LegacyRoute;
use crate::http::{SCHEDULER_ROUTE, UPLOAD_ROUTE};
use crate::net::connections::Unencrypted;
use axum::extract::Request;
use axum::http::Uri;
use axum::response::Redirect;
use muster_config::Config;
use muster_protocol::MasterUrl;
use std::borrow::Cow;

/// Collapses repeated slashes, and replaces the path of an earlier master URL with that of the current one. Returns the
/// legacy route that the request is for, if any, or else `Err` with a redirect if the request must use https.
pub(super) fn normalize(
    request: &mut Request,
    config: &Config,
    former_urls: &[MasterUrl],
) -> Result<Option<LegacyRoute>, Redirect> {
    let mut path = collapse_slashes(request.uri().path());
    let mut legacy = LegacyRoute::recognize(config, request.method(), &path);
    if legacy.is_none() {
        path = rebase(path, &config.master_url, former_urls);
        let route = path.strip_prefix(config.master_url.path()).unwrap_or_default();
        if request.extensions().get::<Unencrypted>().is_some() && !is_for_clients(route) {
            return Err(Redirect::permanent(&with_query(config.master_url.join(route), request.uri())));
        }
    }
    if let Cow::Owned(path) = path {
        // The new path can be a legacy route although the old one was not.
        legacy = legacy.or_else(|| LegacyRoute::recognize(config, request.method(), &path));
        if let Ok(uri) = with_query(path, request.uri()).parse() {
            *request.uri_mut() = uri;
        }
    }
    Ok(legacy)
}

fn with_query(path: String, original: &Uri) -> String {
    match original.query() {
        Some(query) => format!("{path}?{query}"),
        None => path,
    }
}

pub(super) fn collapse_slashes(path: &str) -> Cow<'_, str> {
    if !path.contains("//") {
        return path.into();
    }
    let mut characters = Vec::from_iter(path.chars());
    characters.dedup_by(|next, previous| *next == '/' && *previous == '/');
    String::from_iter(characters).into()
}

/// Replaces the longest matching master URL path with the current one. Case is ignored, because a client stores a URL
/// that it adopts in lower case.
fn rebase<'a>(path: Cow<'a, str>, current: &MasterUrl, former: &[MasterUrl]) -> Cow<'a, str> {
    let fits = |base: &&str| path.get(..base.len()).is_some_and(|start| start.eq_ignore_ascii_case(base));
    let bases = former.iter().chain([current]).map(MasterUrl::path);
    let length = bases.filter(fits).map(str::len).max();
    let is_bare_base = current.path().strip_suffix('/') == Some(&*path);
    match length.map(|length| path.split_at(length)) {
        Some((base, route)) if base != current.path() && !is_bare_base => format!("{}{route}", current.path()).into(),
        _ => path,
    }
}

/// Whether clients and other programs keep requesting `route` over http after the project has turned on https.
fn is_for_clients(route: &str) -> bool {
    matches!(route, "" | SCHEDULER_ROUTE | UPLOAD_ROUTE | "healthz" | "readyz")
        || route.starts_with("download/")
        || route.starts_with("groups/")
        || route.starts_with("stats/")
        || route.ends_with(".php")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(path: &str, current: &str, former: &[&str]) -> String {
        let url = |path: &&str| format!("http://a.b{path}").parse::<MasterUrl>().unwrap();
        rebase(collapse_slashes(path), &url(&current), &Vec::from_iter(former.iter().map(url))).into_owned()
    }

    #[test]
    fn a_path_is_moved_from_the_longest_base_that_fits() {
        assert_eq!(check("//old///scheduler", "/new/", &["/", "/old/"]), "/new/scheduler");
        assert_eq!(check("/scheduler", "/new/", &["/", "/old/"]), "/new/scheduler");
        assert_eq!(check("/new/scheduler", "/new/", &["/"]), "/new/scheduler");
        assert_eq!(check("/new", "/new/", &["/"]), "/new");
        assert_eq!(check("/old/scheduler", "/", &["/old/"]), "/scheduler");
        assert_eq!(check("/alpha/download/Aé", "/Alpha/", &[]), "/Alpha/download/Aé");
        assert_eq!(check("/other/", "/new/", &["/old/"]), "/other/");
    }
}

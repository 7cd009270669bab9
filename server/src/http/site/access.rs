//! The steps common to every site request: identify the visitor, check access, verify a form's CSRF token, and add
//! security headers.

use super::Route;
use super::request::{Fields, WebRequest, url_encode};
use super::response::{PageError, PageResponse, PageResult};
use super::uploads::UploadForm;
use super::view::layout;
use crate::http::Server;
use crate::http::faults::FaultResponse;
use crate::http::posted_form::{PostedForm, boundary};
use crate::logged_error::LoggedError;
use crate::net::origin::RequestOrigin;
use axum::RequestExt;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use bytes::Bytes;
use cookie::{Cookie, SameSite};
use maud::html;
use muster_db::AccountTokenKind;
use muster_project::accounts::{LOG_IN_LIFETIME, random_key};
use muster_protocol::MasterUrl;
use muster_protocol::text::replace_nul;
use std::sync::Arc;

const UNREADABLE_FORM_MESSAGE: &str =
    "The form was cut off, or is larger than 256 KiB. Go back, shorten it and send it again.";
const REFRESH_SECONDS: &str = "15";
const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// The access level that a page requires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AccessLevel {
    Anyone,
    /// Anyone who is logged in.
    Member,
    /// A member whose account is linked to a submitter.
    Submitter,
    Admin,
    /// For statistics sites and clients. These routes change nothing and ignore the login cookie.
    Program,
}

pub(super) async fn serve(server: Arc<Server>, route: Route, mut request: Request) -> Result<Response, Response> {
    let config = server.project.config();
    let is_post = request.method() == Method::POST;
    let origin =
        request.extract_parts_with_state::<RequestOrigin, _>(&server).await.map_err(IntoResponse::into_response)?;
    let parameters = request.extract_parts::<RawPathParams>().await.ok();
    let sent_cookie = cookie_of(request.headers(), &config.master_url);
    let is_foreign =
        request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let uri = request.uri().clone();
    // A form with files is read only once its sender is known.
    let (mut upload, body) = if is_post && route.takes_files && boundary(request.headers()).is_some() {
        (Some(UploadForm::new(PostedForm::new(request))), Bytes::new())
    } else {
        let body = request.extract::<Bytes, _>().await;
        (None, body.map_err(|rejection| (rejection.status(), UNREADABLE_FORM_MESSAGE).into_response())?)
    };
    let mut parameters =
        parameters.iter().flatten().map(|(_, value)| replace_nul(value)).collect::<Vec<_>>().into_iter();
    let mut web = WebRequest {
        route: uri.path().strip_prefix(config.master_url.path()).unwrap_or_default().into(),
        path_parameter: parameters.next().unwrap_or_default(),
        inner_parameter: parameters.next().unwrap_or_default(),
        query: Fields::parse(uri.query().unwrap_or_default().as_bytes()),
        form: Fields::parse(&body),
        cookie: sent_cookie.clone().unwrap_or_else(random_key),
        account: None,
        submitter: None,
        now: muster_project::now(),
        server,
        config,
        origin,
    };
    drop(body);
    let mut outcome = async {
        if sent_cookie.is_some() && route.access_level != AccessLevel::Program {
            match identify(&mut web).await {
                // The front page must be served even if this lookup fails, because clients find the scheduler there.
                Err(_) if route.path.is_empty() => {}
                outcome => outcome?,
            }
        }
        check_access(&web, route.access_level)?;
        if let Some(upload) = &mut upload {
            web.form = upload.read_start().await?;
            if !is_foreign && has_valid_csrf_token(&web) {
                upload.read_rest(&mut web).await?;
            }
        }
        let action = if is_post { route.action.as_ref() } else { None };
        match action {
            Some(_) if route.access_level != AccessLevel::Program && (is_foreign || !has_valid_csrf_token(&web)) => {
                web.form = Fields::default();
                let message = "That form was too old, or came from another site, so nothing was changed. Allow this \
                           site's cookie, and try again.";
                Err(PageError::Refused(StatusCode::FORBIDDEN, message.into()))
            }
            Some(action) => action(web.clone()).await,
            None => (route.page)(web.clone()).await,
        }
    }
    .await;
    if let Some(upload) = upload {
        upload.drain().await;
    }
    let mut refusal = None;
    if is_post && let Err(PageError::Refused(status, message)) = &outcome {
        refusal = Some((*status, message.clone()));
        outcome = (route.page)(web.clone()).await;
    }
    // A form posted from another site arrives without the cookie, and setting a new one would log the visitor out.
    let needs_cookie = sent_cookie.is_none()
        && !(is_post && is_foreign)
        && route.action.is_some()
        && route.access_level == AccessLevel::Anyone;
    Ok(respond(&web, outcome, refusal, needs_cookie))
}

/// Finds the account that the cookie is logged in to, and the submitter who is linked to that.
async fn identify(web: &mut WebRequest) -> PageResult<()> {
    web.account = web.token_holder(&web.cookie, AccountTokenKind::LogIn).await?.map(Arc::new);
    if let Some(account) = &web.account {
        let submitter = web.read().await?.submitter_with_account(account.user.id).await?;
        web.submitter = submitter.map(Arc::new);
    }
    Ok(())
}

fn check_access(web: &WebRequest, access_level: AccessLevel) -> PageResult<()> {
    match access_level {
        AccessLevel::Anyone | AccessLevel::Program => Ok(()),
        AccessLevel::Member => web.account().map(drop),
        AccessLevel::Submitter => web.submitter().map(drop),
        AccessLevel::Admin if web.account()?.admin => Ok(()),
        AccessLevel::Admin => Err(PageError::Forbidden),
    }
}

/// Checks the form's CSRF token. It compares digests so that timing reveals nothing about the token.
fn has_valid_csrf_token(web: &WebRequest) -> bool {
    let keys = &web.project().keys;
    keys.digest(web.form.text("token")) == keys.digest(&keys.form_token(&web.cookie))
}

fn respond(
    web: &WebRequest,
    outcome: PageResult,
    refusal: Option<(StatusCode, String)>,
    needs_cookie: bool,
) -> Response {
    let (mut status, problem) = refusal.map_or((StatusCode::OK, None), |(status, message)| (status, Some(message)));
    let mut fault = None;
    let answer = outcome.unwrap_or_else(|error| {
        let answer;
        (status, answer) = error_page(web, error, &mut fault);
        answer
    });
    let mut new_cookie = needs_cookie.then(|| cookie(web, web.cookie.clone()));
    let refresh = matches!(answer, PageResponse::RefreshingPage { .. }).then_some([(header::REFRESH, REFRESH_SECONDS)]);
    let mut response = match answer {
        PageResponse::Page { title, body } | PageResponse::RefreshingPage { title, body } => {
            let page = layout::render_page(web, &title, problem.as_deref(), &body);
            (status, fault.map(LoggedError::marker), refresh, Html(page.0)).into_response()
        }
        PageResponse::Redirect(route) => Redirect::to(&web.path_to(route)).into_response(),
        PageResponse::RedirectWithCookie { route, secret } => {
            let lifetime = cookie::time::Duration::try_from(LOG_IN_LIFETIME).ok();
            new_cookie.insert(cookie(web, secret)).set_max_age(lifetime);
            Redirect::to(&web.path_to(route)).into_response()
        }
        PageResponse::Other(response) => response,
    };
    let headers = response.headers_mut();
    if let Some(value) = new_cookie.and_then(|new| HeaderValue::try_from(new.to_string()).ok()) {
        headers.append(header::SET_COOKIE, value);
    }
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    if web.config.master_url.is_secure() {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
    }
    response
}

fn error_page(web: &WebRequest, error: PageError, fault: &mut Option<LoggedError>) -> (StatusCode, PageResponse) {
    let (status, title, text) = match error {
        PageError::LoginRequired => {
            return (StatusCode::SEE_OTHER, PageResponse::Redirect(format!("login?next={}", url_encode(&web.route))));
        }
        PageError::NotFound => (StatusCode::NOT_FOUND, "Not found", "There is no such page, or it is private.".into()),
        PageError::Forbidden => {
            (StatusCode::FORBIDDEN, "Not allowed", "Your account does not have permission to do this.".into())
        }
        PageError::NoSubmitter => {
            let text = "The portal is for the project's scientists. To use it, ask the project's admin to link your \
                        account to a submitter.";
            (StatusCode::FORBIDDEN, "Not allowed", text.into())
        }
        PageError::Refused(status, message) => (status, "That did not work", message),
        PageError::Failed(error) => {
            let logged = fault.insert(LoggedError::log("cannot serve a page", &error).transient());
            let text = format!(
                "The project cannot do this just now. Try again in a minute. If the problem continues, tell the project's admin about fault {}.",
                logged.id()
            );
            (logged.status(), "Not available", text)
        }
    };
    let body = html! { p { (text) } p { a href=(web.path_to("")) { "Go to the front page" } } };
    (status, PageResponse::Page { title: title.into(), body })
}

/// Returns the cookie's name. With either prefix a browser accepts the cookie only over HTTPS, and with `__Host-` only
/// from this exact host.
fn cookie_name(url: &MasterUrl) -> &'static str {
    match (url.is_secure(), url.path()) {
        (true, "/") => "__Host-muster",
        (true, _) => "__Secure-muster",
        _ => "muster",
    }
}

fn cookie(web: &WebRequest, secret: String) -> Cookie<'static> {
    let url = &web.config.master_url;
    let cookie = Cookie::build((cookie_name(url), secret)).path(url.path().to_owned());
    cookie.http_only(true).same_site(SameSite::Lax).secure(url.is_secure()).build()
}

fn cookie_of(headers: &HeaderMap, url: &MasterUrl) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut matching = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == cookie_name(url));
    matching.find(|cookie| !cookie.value().is_empty()).map(|cookie| cookie.value().into())
}

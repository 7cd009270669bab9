//! The steps common to every site request: identify the visitor, check access, verify a form's CSRF token, and add
//! security headers.

use super::Route;
use super::answer::{Answer, Outcome, Stop};
use super::request::{Fields, WebRequest, encoded, storable};
use super::view::layout;
use crate::http::Server;
use crate::http::faults::FaultResponse;
use crate::net::origin::Origin;
use axum::RequestExt;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use bytes::Bytes;
use cookie::{Cookie, SameSite};
use maud::html;
use muster_db::PassKind;
use muster_project::accounts::{LOG_IN_LASTS, random_key};
use muster_project::blame::Fault;
use muster_protocol::MasterUrl;
use std::sync::Arc;

const UNREAD_FORM: &str = "The form was cut off, or is larger than 256 KiB. Go back, shorten it and send it again.";
const SAFETY_HEADERS: [(&str, &str); 4] = [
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
pub(super) enum Door {
    Anyone,
    Member,
    Admin,
    /// For statistics sites and clients. These routes change nothing and ignore the login cookie.
    Program,
}

pub(super) async fn serve(server: Arc<Server>, route: Route, mut request: Request) -> Result<Response, Response> {
    let config = server.project.config();
    let is_post = request.method() == Method::POST;
    let origin = request.extract_parts_with_state::<Origin, _>(&server).await.map_err(IntoResponse::into_response)?;
    let parameters = request.extract_parts::<RawPathParams>().await.ok();
    let sent_cookie = cookie_of(request.headers(), &config.master_url);
    let is_foreign =
        request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let mut web = WebRequest {
        route: request.uri().path().strip_prefix(config.master_url.path()).unwrap_or_default().into(),
        subject: parameters.iter().flatten().map(|(_, value)| storable(value)).collect(),
        query: Fields::parse(request.uri().query().unwrap_or_default().as_bytes()),
        form: Fields::parse(
            &request
                .extract::<Bytes, _>()
                .await
                .map_err(|rejection| (rejection.status(), UNREAD_FORM).into_response())?,
        ),
        cookie: sent_cookie.clone().unwrap_or_else(random_key),
        account: None,
        now: muster_project::now(),
        server,
        config,
        origin,
    };
    let mut outcome = async {
        if sent_cookie.is_some() && route.door != Door::Program {
            let account =
                async { Ok(web.project().holder_of(&mut *web.read().await?, &web.cookie, PassKind::LogIn).await?) };
            // The front page must be served even if this lookup fails, because clients find the scheduler there.
            web.account = account
                .await
                .or_else(|error: Stop| if route.path.is_empty() { Ok(None) } else { Err(error) })?
                .map(Arc::new);
        }
        admit(&web, route.door)?;
        match route.action.as_ref().filter(|_| is_post) {
            Some(_) if route.door != Door::Program && (is_foreign || !has_own_token(&web)) => {
                web.form = Fields::default();
                let message = "That form was too old, or came from another site, so nothing was changed. Allow this \
                           site's cookie, and try again.";
                Err(Stop::Refused(StatusCode::FORBIDDEN, message.into()))
            }
            Some(action) => action(web.clone()).await,
            None => (route.page)(web.clone()).await,
        }
    }
    .await;
    let mut refusal = None;
    if let (true, Err(Stop::Refused(status, message))) = (is_post, &outcome) {
        refusal = Some((*status, message.clone()));
        outcome = (route.page)(web.clone()).await;
    }
    // A form posted from another site arrives without the cookie, and setting a new one would log the visitor out.
    let needs_cookie =
        sent_cookie.is_none() && !(is_post && is_foreign) && route.action.is_some() && route.door == Door::Anyone;
    Ok(respond(&web, outcome, refusal, needs_cookie))
}

fn admit(web: &WebRequest, access_level: Door) -> Result<(), Stop> {
    match access_level {
        Door::Anyone | Door::Program => Ok(()),
        Door::Member => web.account().map(drop),
        Door::Admin => web.account()?.admin.then_some(()).ok_or(Stop::Forbidden),
    }
}

/// Checks the form's CSRF token. It compares digests so that timing reveals nothing about the token.
fn has_own_token(web: &WebRequest) -> bool {
    let keys = &web.project().keys;
    keys.digest(web.form.text("token")) == keys.digest(&keys.form_token(&web.cookie))
}

fn respond(web: &WebRequest, outcome: Outcome, refusal: Option<(StatusCode, String)>, needs_cookie: bool) -> Response {
    let (mut status, problem) = refusal.map_or((StatusCode::OK, None), |(status, message)| (status, Some(message)));
    let mut fault = None;
    let answer = outcome.unwrap_or_else(|error| {
        let answer;
        (status, answer) = apology(web, error, &mut fault);
        answer
    });
    let mut new_cookie = needs_cookie.then(|| cookie(web, web.cookie.clone()));
    let mut response = match answer {
        Answer::Page { title, body } => {
            (status, fault.map(Fault::marker), Html(layout::frame(web, &title, problem.as_deref(), &body).0))
                .into_response()
        }
        Answer::Go(route) => Redirect::to(&web.at(route)).into_response(),
        Answer::GoAs { route, secret } => {
            new_cookie = Some(cookie(web, secret));
            new_cookie.iter_mut().for_each(|new| new.set_max_age(cookie::time::Duration::try_from(LOG_IN_LASTS).ok()));
            Redirect::to(&web.at(route)).into_response()
        }
        Answer::Other(response) => response,
    };
    let headers = response.headers_mut();
    headers.extend(
        new_cookie.and_then(|new| HeaderValue::try_from(new.to_string()).ok()).map(|new| (header::SET_COOKIE, new)),
    );
    SAFETY_HEADERS.into_iter().for_each(|(name, value)| _ = headers.insert(name, HeaderValue::from_static(value)));
    if web.config.master_url.is_secure() {
        headers.insert(header::STRICT_TRANSPORT_SECURITY, HeaderValue::from_static("max-age=31536000"));
    }
    response
}

fn apology(web: &WebRequest, error: Stop, fault: &mut Option<Fault>) -> (StatusCode, Answer) {
    let (status, title, text) = match error {
        Stop::LogInFirst => return (StatusCode::SEE_OTHER, Answer::Go(format!("login?next={}", encoded(&web.route)))),
        Stop::NotFound => (StatusCode::NOT_FOUND, "Not found", "There is no such page, or it is private.".into()),
        Stop::Forbidden => {
            (StatusCode::FORBIDDEN, "Not allowed", "Your account does not have permission to do this.".into())
        }
        Stop::Refused(status, message) => (status, "That did not work", message),
        Stop::Failed(error) => {
            let logged = fault.insert(Fault::log("cannot serve a page", &error).transient());
            let text = format!(
                "The project cannot do this just now. Try again in a minute. If the problem continues, tell the project's admin about fault {}.",
                logged.id()
            );
            (logged.status(), "Not available", text)
        }
    };
    let body = html! { p { (text) } p { a href=(web.at("")) { "Go to the front page" } } };
    (status, Answer::Page { title: title.into(), body })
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

//! Logging in and out.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResponse, PageResult, refused};
use crate::http::site::view::form::Form;
use crate::http::site::view::link;
use maud::html;
use muster_project::accounts::{AccountError, random_key};

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let form = Form::new(&web, "login");
    let body = html! {
        div.card.narrow { (form.render("Log in", html! { (form.email("Email address")) (form.password("Password")) })) }
        p { (link(&web, "forgot", "Forgotten your password, or never had one?")) }
    };
    response::page("Log in", body)
}

pub(crate) async fn submit(web: WebRequest) -> PageResult {
    let project = web.project();
    let email = web.form.text("email");
    web.server.rate_limits.check_password_attempt(web.origin, email)?;
    let attempt = async {
        let account = project.credentials(email).await?;
        Ok((project.log_in(&account, web.form.untrimmed("password")).await?, account.user))
    };
    let (secret, user) = attempt.await.map_err(|error| match error {
        AccountError::NoSuchAccount | AccountError::WrongPassword => {
            refused("The email address or the password is wrong.")
        }
        other => other.into(),
    })?;
    let next = Some(web.query.text("next")).filter(|next| is_own_route(next));
    let must_agree = project.terms().await?.is_some_and(|terms| !terms.are_agreed_by(&user));
    let is_submitter = web.read().await?.submitter_with_account(user.id).await?.is_some();
    let start = if is_submitter { "portal" } else { "home" };
    let route = next.unwrap_or(if must_agree { "terms" } else { start }).into();
    Ok(PageResponse::RedirectWithCookie { route, secret })
}

/// Whether `route` is a plain relative route that a browser cannot read as another site's address.
fn is_own_route(route: &str) -> bool {
    route.starts_with(|c: char| c.is_ascii_lowercase())
        && route.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        && !route.contains("..")
}

pub(crate) async fn log_out_page(web: WebRequest) -> PageResult {
    let notice = html! { p { "You are logged in as " b { (web.user()?.name) } ". Your computers keep working after you log out." } };
    response::page("Log out", html! { div.card.narrow { (Form::new(&web, "logout").render("Log out", notice)) } })
}

pub(crate) async fn log_out(web: WebRequest) -> PageResult {
    web.project().log_out(&web.cookie).await?;
    Ok(PageResponse::RedirectWithCookie { route: "?done=out".into(), secret: random_key() })
}

//! Making an account in the browser.

use super::{apply_privacy_fields, new_password, privacy_fields, terms};
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResponse, PageResult, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::link;
use maud::html;
use muster_model::UserSettings;
use muster_project::accounts::{SignUp, client_hash, normalize_email};

const CLOSED_MESSAGE: &str = "Sign-up is closed. Ask the project's admin for an account.";

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let sign_up_config = web.config.site.sign_up;
    let form = Form::new(&web, "signup");
    let terms = web.project().terms().await?;
    let fields = html! {
        (form.text("name", "Name or nickname", ""))
        (form.email("Email address, which only the admins see"))
        (form.new_password("Password"))
        @if sign_up_config.needs_invitation { (form.text("invitation", "Invitation code", web.query.text("invitation"))) }
        (privacy_fields(&web, &form, &UserSettings::default()))
        @if let Some(terms) = &terms { (terms::agreement(&web, &form, terms)) }
    };
    let body = html! {
        div.card.narrow { @if sign_up_config.closed { p { (CLOSED_MESSAGE) } } @else { (form.render("Make my account", fields)) } }
        p { "Joined already, perhaps from BOINC Manager? " (link(&web, "login", "Log in")) "." }
    };
    response::page("Join the project", body)
}

pub(crate) async fn submit(web: WebRequest) -> PageResult {
    let project = web.project();
    let sign_up_config = web.config.site.sign_up;
    let form = &web.form;
    require(!sign_up_config.closed, CLOSED_MESSAGE)?;
    let email = normalize_email(form.text("email"))?;
    let password = new_password(&web)?;
    let mut settings = UserSettings { terms: terms::consent(&web).await?, ..UserSettings::default() };
    apply_privacy_fields(&web, &mut settings);
    web.server.rate_limits.check_sign_up(web.origin)?;
    let sign_up = SignUp {
        client_hash: Some(client_hash(password, &email)),
        name: form.text("name").into(),
        invitation: sign_up_config.needs_invitation.then(|| form.text("invitation").into()),
        email,
        settings,
        ..SignUp::default()
    };
    let user = project.add_account(&sign_up).await?.user;
    let secret = project.log_in_new_user(user).await?;
    Ok(PageResponse::RedirectWithCookie { route: "home?done=welcome".into(), secret })
}

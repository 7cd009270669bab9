//! A submitter's mail setting and API tokens.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect, refusal, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::format::optional_relative_time;
use crate::http::site::view::list::{table, text};
use crate::http::site::view::{cells, link};
use maud::{Markup, html};
use muster_project::operations;

/// A token may submit to every app, so it would lift the limit on an account that may use only some.
const LIMITED_ACCOUNT: &str =
    "Your account may use only some of the applications, so only the project's admin can make you a token.";

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let body = html! { h2 { "Mail" } (mail(&web).await?) h2 { "Tokens" } (tokens(&web).await?) };
    response::page("Mail and tokens", body)
}

async fn mail(web: &WebRequest) -> PageResult<Markup> {
    let is_wanted = web.read().await?.mail_settings(web.submitter()?.id).await?.is_wanted;
    let form = Form::new(web, "mail");
    let label = format!("Mail {} when a batch ends or is paused", web.user()?.email);
    let fields = html! {
        p.soft { "After three mails in a row, you get at most one an hour, which lists all that has happened." }
        (form.checkbox("wanted", label, is_wanted))
    };
    Ok(html! {
        div.card {
            @if web.config.site.mail.is_some() { (form.render("Save", fields)) } @else { p { "This project sends no mail." } }
        }
    })
}

async fn tokens(web: &WebRequest) -> PageResult<Markup> {
    let tokens = operations::list_tokens(web.project(), web.submitter()?).await?;
    let rows = tokens.iter().map(|token| {
        let label = if token.label.is_empty() { format!("Token {}", token.id) } else { token.label.clone() };
        let subject =
            html! { p { "Programs that use it stop working." } input type="hidden" name="subject" value=(token.id); };
        let revoke = Form::new(web, "revoke").render_collapsed("Revoke", "Yes, revoke it", subject);
        let used =
            html! { @if token.used_at.is_some() { (optional_relative_time(web, token.used_at)) } @else { "never" } };
        cells![html! { bdi.roomy { (label) } }, optional_relative_time(web, token.created_at), used, revoke]
    });
    let columns = [text("Token"), text("Made").minor(), text("Last used"), text("Action")];
    let form = Form::new(web, "token");
    let is_limited = is_limited(web).await?;
    Ok(html! {
        p { "With a token, the " code { "muster" } " command and the Python client act as you, from your own computer." }
        (table(columns, rows, "You have no tokens."))
        div.card {
            @if is_limited { p { (LIMITED_ACCOUNT) } }
            @else { (form.render("Make a token", form.text("label", "What the new token is for", ""))) }
        }
    })
}

async fn is_limited(web: &WebRequest) -> PageResult<bool> {
    let account = web.read().await?.account_of(web.submitter()?.id).await?;
    Ok(account.is_none_or(|account| account.apps.is_some()))
}

pub(crate) async fn change(web: WebRequest) -> PageResult {
    let submitter = web.submitter()?;
    match web.posted_form() {
        "mail" => {
            operations::set_wants_mail(web.project(), submitter, web.form.has("wanted")).await?;
            redirect("portal/settings?done=saved")
        }
        "revoke" => {
            let id = web.form.parsed("subject").ok_or(PageError::NotFound)?;
            operations::revoke_token(web.project(), submitter, id).await?;
            redirect("portal/settings?done=revoked")
        }
        "token" => issue_token(&web).await,
        _ => Err(PageError::NotFound),
    }
}

async fn issue_token(web: &WebRequest) -> PageResult {
    require(!is_limited(web).await?, LIMITED_ACCOUNT)?;
    let submitter = web.submitter()?;
    let token = operations::issue_token(web.project(), submitter, web.form.text("label")).await.map_err(refusal)?;
    tracing::info!(submitter = submitter.name, token = %token.id, "a submitter made a token");
    let body = html! {
        div.card {
            p { "Copy the token now, because it cannot be shown again. Anyone who has it can act as you." }
            pre { "export MUSTER_SERVER=" (web.config.master_url) "\nexport MUSTER_TOKEN=" (token.secret) }
            p { "Paste these lines into a shell, and try " code { "muster batch list" } "." }
        }
        p { (link(web, "portal/settings", "Back to your tokens")) }
    };
    response::page("Your new token", body)
}

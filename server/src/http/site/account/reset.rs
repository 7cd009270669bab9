//! Password reset, through a link that is mailed or that an admin provides.

use super::new_password;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResponse, PageResult, redirect};
use crate::http::site::view::form::Form;
use maud::html;
use muster_config::MailConfig;
use muster_db::{AccountTokenKind, Credentials};
use muster_model::User;
use muster_project::Project;
use muster_project::accounts::AccountError;
use muster_project::mail::Mailer;
use std::sync::Arc;

pub(crate) async fn request_page(web: WebRequest) -> PageResult {
    let form = Form::new(&web, "forgot");
    let body = html! {
        div.card.narrow {
            @if web.config.site.mail.is_some() { (form.render("Mail me a link", form.email("Your account's email address"))) }
            @else { p { "This project sends no mail. Ask its admin for a link that sets a new password." } }
        }
    };
    response::page("Reset your password", body)
}

pub(crate) async fn mail_link(web: WebRequest) -> PageResult {
    let mail = web.config.site.mail.clone().ok_or(PageError::NotFound)?;
    web.server.rate_limits.check_account_lookup(web.origin)?;
    match web.project().credentials(web.form.text("email")).await {
        Ok(Credentials { user, .. }) if web.server.rate_limits.may_mail(user.id) => {
            let project = web.project().clone();
            tokio::spawn(async move {
                match send(project, &mail, &user).await {
                    Ok(()) => tracing::info!(user = %user.id, "mailed a link to set a password"),
                    Err(error) => tracing::error!(user = %user.id, %error, "cannot mail a link to set a password"),
                }
            });
        }
        Ok(_) | Err(AccountError::NoSuchAccount) => {}
        Err(error) => return Err(error.into()),
    }
    redirect("login?done=mailed")
}

/// Mails a reset link. The message contains no text that a stranger could have chosen, not even the account's name.
async fn send(project: Arc<Project>, mail: &MailConfig, user: &User) -> anyhow::Result<()> {
    let mailer = Mailer::new(mail)?;
    let link = project.create_reset_link(user.id).await?;
    let name = &project.config().name;
    let text = format!(
        "To set a new password for your account with {name}, open this link within a day:\n\n{link}\n\n\
         If you did not ask for this, you can ignore this message.\n"
    );
    mailer.send(&user.email, &format!("Your password for {name}"), text).await
}

async fn token_account(web: &WebRequest) -> PageResult<Credentials> {
    let account = web.token_holder(web.query.text("code"), AccountTokenKind::Reset).await?;
    Ok(account.ok_or(AccountError::BadLink)?)
}

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let account = token_account(&web).await?;
    let form = Form::new(&web, "reset");
    let fields = html! { p { "For the account of " b { (account.user.email) } "." } (form.hidden_username(&account.user.email)) (form.new_password("New password")) };
    response::page("Choose a password", html! { div.card.narrow { (form.render("Set it and log in", fields)) } })
}

pub(crate) async fn submit(web: WebRequest) -> PageResult {
    let account = token_account(&web).await?;
    let code = Some(web.query.text("code"));
    let secret = web.project().set_email_and_password(&account, &account.user.email, new_password(&web)?, code).await?;
    let route = format!("{}?done=password", if account.admin { "admin" } else { "home" });
    Ok(PageResponse::RedirectWithCookie { route, secret })
}

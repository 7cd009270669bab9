//! Password reset, through a link that is mailed or that an admin provides.

use super::new_password;
use crate::http::site::answer;
use crate::http::site::answer::{Answer, Outcome, Stop, go};
use crate::http::site::request::WebRequest;
use crate::http::site::view::form::Form;
use maud::html;
use muster_config::Mail;
use muster_db::{Credentials, PassKind};
use muster_model::User;
use muster_project::Project;
use muster_project::accounts::AccountError;
use muster_project::mail::Mailer;
use std::sync::Arc;

pub(in crate::http::site) async fn ask(web: WebRequest) -> Outcome {
    let form = Form::new(&web, "forgot");
    let body = html! {
        div.card.narrow {
            @if web.config.site.mail.is_some() { (form.around("Mail me a link", form.email("Your account's email address"))) }
            @else { p { "This project sends no mail. Ask its admin for a link that sets a new password." } }
        }
    };
    answer::page("Reset your password", body)
}

pub(in crate::http::site) async fn mail_link(web: WebRequest) -> Outcome {
    let mail = web.config.site.mail.clone().ok_or(Stop::NotFound)?;
    web.server.limits.enquire(web.origin)?;
    match web.project().credentials(web.form.text("email")).await {
        Ok(Credentials { user, .. }) if web.server.limits.may_mail(user.id) => {
            let project = web.project().clone();
            tokio::spawn(async move {
                match send(project, &mail, &user).await {
                    Ok(()) => tracing::info!("mailed user {} a link to set a password", user.id),
                    Err(error) => tracing::error!("cannot mail user {} a link to set a password: {error}", user.id),
                }
            });
        }
        Ok(_) | Err(AccountError::NoSuchAccount) => {}
        Err(error) => return Err(error.into()),
    }
    go("login?done=mailed")
}

/// Mails a reset link. The message contains no text that a stranger could have chosen, not even the account's name.
async fn send(project: Arc<Project>, mail: &Mail, user: &User) -> anyhow::Result<()> {
    let mailer = Mailer::new(mail)?;
    let link = project.reset_link(user.id).await?;
    let name = &project.config().name;
    let text = format!(
        "To set a new password for your account with {name}, open this link within a day:\n\n{link}\n\n\
         If you did not ask for this, you can ignore this message.\n"
    );
    mailer.send(&user.email, &format!("Your password for {name}"), text).await
}

async fn holder(web: &WebRequest) -> Result<Credentials, Stop> {
    let account = web.project().holder_of(&mut *web.read().await?, web.query.text("code"), PassKind::Reset).await?;
    Ok(account.ok_or(AccountError::BadLink)?)
}

pub(in crate::http::site) async fn page(web: WebRequest) -> Outcome {
    let account = holder(&web).await?;
    let form = Form::new(&web, "reset");
    let fields = html! { p { "For the account of " b { (account.user.email) } "." } (form.account(&account.user.email)) (form.new_password("New password")) };
    answer::page("Choose a password", html! { div.card.narrow { (form.around("Set it and log in", fields)) } })
}

pub(in crate::http::site) async fn submit(web: WebRequest) -> Outcome {
    let account = holder(&web).await?;
    let code = Some(web.query.text("code"));
    let secret = web.project().set_email_and_password(&account, &account.user.email, new_password(&web)?, code).await?;
    Ok(Answer::GoAs { route: format!("{}?done=password", if account.admin { "admin" } else { "home" }), secret })
}

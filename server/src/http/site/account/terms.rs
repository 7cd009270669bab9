//! The page with the project's terms of use, the form to agree to them, and a list of the data kept about a volunteer.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult, redirect, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::{link, prose};
use maud::{Markup, html};
use muster_model::Consent;
use muster_project::TermsOfUse;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let terms = web.project().terms().await?;
    let form = Form::new(&web, "terms");
    let body = html! {
        @if let Some(terms) = &terms {
            div.card {
                (prose(&terms.text))
                @match web.user().ok() {
                    Some(user) if terms.are_agreed_by(user) => p.soft { "You have agreed to these terms." },
                    Some(_) => (form.render("Continue", agreement(&web, &form, terms))),
                    None => {}
                }
            }
        }
        h2 { "What is kept about you" }
        ul {
            li { "Your name, email address, preferences, team and credit." }
            li { "What each of your computers reports: its name, local address, hardware and system, and the logs of its tasks." }
            li { "One cookie, which keeps you logged in. This site loads nothing from other sites." }
        }
        p {
            "In your " (link(&web, "account", "account")) " you can choose what other people and statistics sites see, "
            "download all of this, or delete your account. While you are listed, statistics sites receive your computers' "
            "hardware details, even if you hide who owns the computers."
        }
    };
    response::page("Terms and privacy", body)
}

/// Renders the consent checkbox. Its value is the terms' digest, so nobody agrees to terms that changed as they read.
pub(super) fn agreement(web: &WebRequest, form: &Form<'_>, terms: &TermsOfUse) -> Markup {
    let label = html! { "I agree to the " a href=(web.path_to("terms")) target="_blank" { "terms of use" } };
    let is_ticked = false;
    form.checkbox_with_value("terms", &terms.digest, label, is_ticked)
}

pub(super) async fn consent(web: &WebRequest) -> PageResult<Option<Consent>> {
    let Some(terms) = web.project().terms().await? else { return Ok(None) };
    require(web.form.text("terms") == terms.digest, "Read the terms of use, and tick the box if you agree to them.")?;
    Ok(Some(terms.consent_through("web site")))
}

pub(crate) async fn agree(web: WebRequest) -> PageResult {
    let id = web.user()?.id;
    let consent = consent(&web).await?;
    web.project()
        .change_account(id, |account| account.user.settings.terms = consent.or(account.user.settings.terms.take()))
        .await?;
    redirect("home?done=agreed")
}

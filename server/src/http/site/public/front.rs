//! The master page, where clients find the scheduler and people find out how to join.

use super::news;
use super::status::headline;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult};
use crate::http::site::view::{link, prose};
use maud::{Markup, html};
use std::time::Duration;

const DEFAULT_DESCRIPTION: &str = "This project does its research on volunteers' computers, in their spare time.";
/// How long the page waits for its figures and news. Clients need this page even when the database is down.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);
const NEWS_ITEMS_SHOWN: usize = 2;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let live = async {
        let mut session = web.read().await?;
        Ok::<_, PageError>((headline(&web, &mut session).await?, session.news(i64::MAX, NEWS_ITEMS_SHOWN).await?))
    };
    let (figures, news) =
        tokio::time::timeout(DATABASE_TIMEOUT, live).await.ok().and_then(Result::ok).unwrap_or_default();
    let body = html! {
        section.hero {
            h1 { (web.config.name) }
            (prose(web.config.site.description.as_deref().unwrap_or(DEFAULT_DESCRIPTION)))
            div.actions {
                @if web.account.is_some() { a.button href=(web.path_to("home")) { "Your contribution" } }
                @else if !web.config.site.sign_up.closed { a.button href=(web.path_to("signup")) { "Join the project" } }
            }
        }
        (figures)
        div.columns {
            section { h2 { "How to join" } div.card { (join_steps(&web)) } }
            @if !news.is_empty() { section { h2 { "News" } @for item in &news { (news::article(item)) } } }
        }
    };
    response::page("", body)
}

fn join_steps(web: &WebRequest) -> Markup {
    let sign_up_config = web.config.site.sign_up;
    html! {
        ol.steps {
            li { "Install " a href="https://boinc.berkeley.edu/download.php" { "BOINC" } ", which is free." }
            li { "Choose " b { "Add project" } ", and enter " code { (web.config.master_url) } }
            @if sign_up_config.closed {
                li { "Sign in with the account that the project's admin gave you." }
            } @else if sign_up_config.needs_invitation || sign_up_config.closed_to_clients {
                li { (link(web, "signup", "Make an account here")) @if sign_up_config.needs_invitation { " with your invitation" } ", and sign in with it." }
            } @else {
                li { "Enter an email address and a password. This creates your account, and you can log in here with them." }
            }
        }
        p.soft { "BOINC runs in the background, and you decide how much of your computer it may use." }
    }
}

//! A volunteer's home page: what they have contributed, and what to do next.

use super::computers;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::link;
use crate::http::site::view::volunteers::{credit_chart, credit_figures, team_link};
use maud::html;
use muster_db::{CreditHolder, HostOrder, RankPosition};
use muster_protocol::HostId;

const HOSTS_SHOWN: usize = 5;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let user = web.user()?;
    let terms = web.project().terms().await?;
    let mut session = web.read().await?;
    let positions = session.hosts_in_order(HostOrder::OfUser(user.id), RankPosition::TOP, HOSTS_SHOWN + 1).await?;
    let hosts = session
        .host_listings(&Vec::from_iter(positions.iter().take(HOSTS_SHOWN).map(|position| HostId(position.id))))
        .await?;
    let history = credit_chart(&web, &mut session, CreditHolder::User, user.id.0).await?;
    let body = html! {
        @if terms.is_some_and(|terms| !terms.are_agreed_by(user)) {
            p.note.busy { "Please " (link(&web, "terms", "read and agree to the terms of use")) "." }
        }
        @if web.submitter.is_some() {
            p.note.good { "You may submit work to this project. " (link(&web, "portal", "Go to the portal")) "." }
        }
        @if user.settings.export_consent.is_none() && web.config.export.needs_consent {
            p.note { "Your name and credit are shown to nobody else. To be on the leaderboards and on statistics sites, " (link(&web, "account", "change your account settings")) "." }
        }
        p.soft {
            @if user.team.is_some() { "You are in the team " (team_link(&web, user)) } @else { "You are not in a team. " (link(&web, "teams", "Find one")) } "."
        }
        @if hosts.is_empty() {
            section.card {
                h2 { "Add your first computer" }
                ol.steps {
                    li { "Install " a href="https://boinc.berkeley.edu/download.php" { "BOINC" } "." }
                    li { "Choose " b { "Add project" } ", and enter " code { (web.config.master_url) } }
                    li { "Select the option for an existing user, and enter your email address and password." }
                }
                p { "On a computer without a screen, run " code { "boinccmd --project_attach " (web.config.master_url) " KEY" } " with a key from " (link(&web, "account", "your account")) "." }
            }
        } @else {
            (credit_figures(&web, user.credit))
            h2 { "Your computers" }
            (computers::own_table(&web, &hosts))
            @if positions.len() > HOSTS_SHOWN { p { (link(&web, "computers", "All your computers")) } }
            (history)
        }
    };
    response::page(format!("Hello, {}", user.name), body)
}

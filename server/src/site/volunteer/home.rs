//! A volunteer's home page: what they have contributed, and what to do next.

use super::computers;
use crate::site::answer::{self, Outcome};
use crate::site::public::profile::{credit_chart, credit_figures, team_link};
use crate::site::request::WebRequest;
use crate::site::view::link;
use maud::html;
use muster_db::{HostOrder, Payee, Place};
use muster_protocol::HostId;

const HOSTS_SHOWN: usize = 5;

pub(in crate::site) async fn page(web: WebRequest) -> Outcome {
    let user = web.user()?;
    let terms = web.project().terms().await?;
    let mut session = web.read().await?;
    let places = session.hosts_in_order(HostOrder::Of(user.id), Place::TOP, HOSTS_SHOWN + 1).await?;
    let hosts = session.host_listings(&Vec::from_iter(places.iter().take(HOSTS_SHOWN).map(|it| HostId(it.id)))).await?;
    let history = credit_chart(&web, &mut session, Payee::User, user.id.0).await?;
    let body = html! {
        @if terms.is_some_and(|terms| !terms.are_agreed_by(user)) {
            p.note.busy { "Please " (link(&web, "terms", "read and agree to the terms of use")) "." }
        }
        @if user.settings.export_consent.is_none() && web.config.export.needs_consent {
            p.note { "Your name and credit are shown to nobody else. To be on the leaderboards and on statistics sites, " (link(&web, "account", "say so in your account")) "." }
        }
        p.soft {
            @if user.team.is_some() { "In the team " (team_link(&web, user)) } @else { "In no team. " (link(&web, "teams", "Find one")) } "."
        }
        @if hosts.is_empty() {
            section.card {
                h2 { "Add your first computer" }
                ol.steps {
                    li { "Install " a href="https://boinc.berkeley.edu/download.php" { "BOINC" } "." }
                    li { "Choose " b { "Add project" } ", and enter " code { (web.config.master_url) } }
                    li { "Say that you are an existing user, and give your email address and password." }
                }
                p { "Without a screen, run " code { "boinccmd --project_attach " (web.config.master_url) " KEY" } " with a key from " (link(&web, "account", "your account")) "." }
            }
        } @else {
            (credit_figures(&web, user.credit))
            h2 { "Your computers" }
            (computers::own_table(&web, &hosts))
            @if places.len() > HOSTS_SHOWN { p { (link(&web, "computers", "All your computers")) } }
            (history)
        }
    };
    answer::page(format!("Hello, {}", user.name), body)
}

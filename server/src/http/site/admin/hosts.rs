//! The admin pages for hosts: error rates, what a host would be sent and why, and bans.

use super::posted_toggle;
use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{self, PageResult, redirect};
use crate::http::site::view::form::{Form, search};
use crate::http::site::view::format::{format_count, optional_relative_time, relative_time};
use crate::http::site::view::list::{number, page_of, table, text};
use crate::http::site::view::volunteers::user_link;
use crate::http::site::view::{Tone, badge, cells, choice_tabs, definition_list, link};
use crate::http::site::volunteer::computers::{self, error_rate, hardware, last_refusal, name};
use maud::{Markup, html};
use muster_db::HostOrder;
use muster_project::operations::{Explanation, change_host, explain_host, queue_label};
use muster_protocol::text::counted;
use muster_scheduler::{Refusal, VersionVerdict};

const SORT_ORDERS: [(&str, &str, HostOrder); 3] = [
    ("newest", "Newest", HostOrder::Newest),
    ("errors", "Most errors", HostOrder::MostErrors),
    ("latest", "Latest error", HostOrder::LatestError),
];

pub(crate) async fn list(web: WebRequest) -> PageResult {
    if let Some(id) = Some(web.query.text("host")).filter(|id| !id.is_empty()) {
        return redirect(format!("admin/hosts/{}", url_encode(id)));
    }
    let (order, sort_tabs) = choice_tabs(&web, "by", &SORT_ORDERS);
    let (hosts, pager) = computers::read_page(&web, order).await?;
    let rows = hosts.iter().map(|listing| {
        let host = &listing.known.host;
        let label = format!("{} · {}", host.id, name(&listing.known));
        let is_erased = host.is_erased();
        let named = html! {
            @if is_erased { span.soft { (host.id) " · deleted" } } @else {
                (link(&web, format_args!("admin/hosts/{}", host.id), label))
                @if host.settings.banned { " " (badge(Tone::Bad, "banned")) }
                small { (hardware(&listing.known.profile)) }
            }
        };
        let contact = optional_relative_time(&web, (!is_erased).then_some(host.contacted_at));
        cells![
            named,
            contact,
            format_count(listing.paid_instances),
            format_count(listing.errors),
            error_rate(listing),
            optional_relative_time(&web, listing.last_error_at)
        ]
    });
    let columns = [
        text("Host"),
        text("Last contact").minor(),
        number("Valid").minor(),
        number("Errors"),
        number("Error rate"),
        text("Last error").minor(),
    ];
    let body = html! {
        div.toolbar { (sort_tabs) (search(&web, "host", "A host's number")) }
        (table(columns, rows, if order == HostOrder::Newest { "No host has joined yet." } else { "No host has had an error." })) (pager)
    };
    response::page("Hosts", body)
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let (listing, owner) = computers::find(&web).await?;
    let host = &listing.known.host;
    let explained = match web.project().check_config_files() {
        Ok(()) => explanation(&web, &explain_host(web.project(), host.id).await?),
        Err(error) => html! { pre { (error) } },
    };
    let errors =
        format!("{} of {} ({})", listing.errors, listing.errors + listing.paid_instances, error_rate(&listing));
    let contact = relative_time(&web, host.contacted_at);
    let about = cells![user_link(&web, &owner), hardware(&listing.known.profile), contact, errors];
    let (form, button) = if host.settings.banned { ("unban", "Lift the ban") } else { ("ban", "Ban this host") };
    let body = html! {
        (last_refusal(&web, &listing))
        div.card {
            (definition_list(["Owner", "Hardware", "Last contact", "Errors"], about))
            div.actions {
                (link(&web, format_args!("computers/{}", host.id), "Details")) (link(&web, format_args!("computers/{}/tasks", host.id), "Its tasks"))
                (Form::new(&web, form).button(button, host.id.0))
            }
        }
        h2 { "If it asked for work now" } (explained)
    };
    response::page(format!("Host {} · {}", host.id, name(&listing.known)), body)
}

fn explanation(web: &WebRequest, explained: &Explanation<'_>) -> Markup {
    let Explanation { catalog, queues, outcome, .. } = explained;
    let (queues, pager) = page_of(web, queues);
    let rows = queues.into_iter().map(|(queue, assessment)| {
        let app = catalog.apps.get(&queue.app).map_or("", |app| &app.name);
        let name = link(web, format_args!("admin/batches/{}", queue.batch), format!("{} · {app}", queue.batch));
        let is_retired = |version: &VersionVerdict| matches!(version.verdict, Err(Refusal::VersionRetired));
        let (retired, versions): (Vec<_>, Vec<_>) = explained.versions(queue).into_iter().partition(is_retired);
        let verdict = html! {
            @match &assessment.verdict {
                Ok(version) => { (badge(Tone::Good, "can run")) " with " (version) },
                Err(refusal) => { (badge(Tone::Busy, "refused")) " " (refusal.describe(app)) },
            }
            @for version in &versions { small { (version) } }
            @if !retired.is_empty() { small { (counted(retired.len() as u64, "deprecated or replaced version")) } }
        };
        [html! { (name) small { (queue_label(&catalog.apps, queue)) } }, verdict]
    });
    html! {
        p { "With all its devices idle, it would be sent " b { (counted(outcome.reply.instances.len() as u64, "task")) } "." }
        @for message in &outcome.reply.messages { p.note.plain { (message.text) } }
        (table([text("Queue"), text("Verdict")], rows, "No batch has tasks waiting.")) (pager)
    }
}

pub(crate) async fn ban(web: WebRequest) -> PageResult {
    let id = computers::find(&web).await?.0.known.host.id;
    let is_banned = posted_toggle(&web, ["ban", "unban"])?;
    change_host(web.project(), id, |settings| settings.banned = is_banned).await?;
    tracing::info!(admin = %web.user()?.id, host = %id, banned = is_banned, "an admin changed a host's ban");
    redirect(format!("admin/hosts/{id}?done=saved"))
}

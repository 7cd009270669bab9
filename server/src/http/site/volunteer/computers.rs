//! The pages for a volunteer's computers, including why each last got no work. Other visitors see only the hardware,
//! and only if the owner allows it.

use super::preferences::venue_options;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect, require};
use crate::http::site::view::form::Form;
use crate::http::site::view::format::{
    date, format_amount, format_count, format_flops, optional_relative_time, percent, relative_time,
};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate_ranking, ranking_start, table, text};
use crate::http::site::view::volunteers::{credit_figures, user_link};
use crate::http::site::view::{Tone, badge, cells, definition_list, link};
use maud::{Markup, html};
use muster_db::{HostListing, HostOrder, KnownHost};
use muster_model::User;
use muster_project::operations::change_host;
use muster_protocol::request::HostProfile;
use muster_protocol::text::counted;
use muster_protocol::units::{client_version_text, size_text};
use muster_protocol::{HostId, UserId};

pub(crate) async fn list_own(web: WebRequest) -> PageResult {
    response::page("Your computers", list(&web, web.user()?.id).await?)
}

pub(crate) async fn read_page(web: &WebRequest, order: HostOrder) -> PageResult<(Vec<HostListing>, Markup)> {
    let mut session = web.read().await?;
    let (start_position, _) = ranking_start(web);
    let mut positions = session.hosts_in_order(order, start_position, FETCH_LIMIT).await?;
    let pager = paginate_ranking(web, &mut positions);
    Ok((session.host_listings(&Vec::from_iter(positions.iter().map(|position| HostId(position.id)))).await?, pager))
}

pub(crate) async fn list(web: &WebRequest, owner: UserId) -> PageResult<Markup> {
    let (hosts, pager) = read_page(web, HostOrder::OfUser(owner)).await?;
    if web.may_see_all_of(owner) {
        return Ok(html! { (own_table(web, &hosts)) (pager) });
    }
    let rows = hosts.iter().map(|HostListing { known: KnownHost { host, profile, .. }, .. }| {
        let computer = link(web, format_args!("computers/{}", host.id), hardware(profile));
        cells![computer, system(profile), format_amount(host.credit.total)]
    });
    let columns = [text("Computer"), text("System").minor(), number("Total credit")];
    Ok(html! { (table(columns, rows, "There are no computers yet.")) (pager) })
}

pub(super) fn own_table(web: &WebRequest, hosts: &[HostListing]) -> Markup {
    let rows = hosts.iter().map(|listing| {
        let KnownHost { host, profile, .. } = &listing.known;
        let work = html! {
            @match (&listing.refusal, listing.last_sent_at) {
                _ if host.settings.banned => (badge(Tone::Bad, "blocked")),
                (Some((at, reasons)), sent) if sent < Some(*at) => { (badge(Tone::Busy, "got no work")) small { (reasons.first().map_or("", |it| it)) } },
                (_, Some(sent)) => { (badge(Tone::Good, "got work")) " " (relative_time(web, sent)) },
                _ => (badge(Tone::Plain, "has not asked")),
            }
        };
        let name = html! { (link(web, format_args!("computers/{}", host.id), name(&listing.known))) small { (hardware(profile)) } };
        cells![name, work, relative_time(web, host.contacted_at), format_amount(host.credit.total)]
    });
    let columns =
        [text("Computer"), text("Last request for work"), text("Last contact").minor(), number("Total credit").minor()];
    table(columns, rows, "No computer has been attached yet.")
}

pub(crate) async fn find(web: &WebRequest) -> PageResult<(HostListing, User)> {
    let mut session = web.read().await?;
    let listing = session.host_listings(&[web.id()?]).await?.pop().ok_or(PageError::NotFound)?;
    let owner = session.find_user(listing.known.host.user).await?;
    Ok((listing, owner.filter(|owner| web.may_see_hosts_of(owner)).ok_or(PageError::NotFound)?))
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let (listing, owner) = find(&web).await?;
    let KnownHost { host, profile, state } = &listing.known;
    let devices = html! {
        @for device in &profile.coprocessors {
            div { (device.count) " × " (device.resource) @if !device.model.is_empty() { ", " (device.model) } @if device.memory > 0 { ", " (size_text(device.memory)) } }
        }
    };
    let public = definition_list(
        ["Owner", "Processor", "Speed", "Coprocessors", "Memory", "System", "BOINC", "Joined"],
        cells![
            user_link(&web, &owner),
            processor(profile),
            html! { @if profile.flops > 0.0 { (format_flops(profile.flops)) " per core" } },
            devices,
            size_text(profile.memory),
            system(profile),
            client_version_text(profile.client_version),
            date(host.created_at),
        ],
    );
    if !web.may_see_all_of(owner.id) {
        let body = html! { (credit_figures(&web, host.credit)) div.card { (public) } };
        return response::page(format!("Computer {}", host.id), body);
    }
    let private = definition_list(
        ["Local address", "Free disk", "Last contact", "Last sent work", "Valid results", "Errors"],
        cells![
            profile.address,
            size_text(state.disk_free),
            relative_time(&web, host.contacted_at),
            optional_relative_time(&web, listing.last_sent_at),
            format_count(listing.paid_instances),
            format!("{} ({})", format_count(listing.errors), error_rate(&listing)),
        ],
    );
    let form = Form::new(&web, "venue");
    let venue = host.settings.venue.as_deref().unwrap_or_default();
    let venues = venue_options(&owner, "Your account's default venue", venue);
    let body = html! {
        (last_refusal(&web, &listing))
        (credit_figures(&web, host.credit))
        div.actions {
            (link(&web, format_args!("computers/{}/tasks", host.id), "Its tasks"))
            @if web.is_admin() { (link(&web, format_args!("admin/hosts/{}", host.id), "Explain or ban it")) }
        }
        div.columns { div.card { (public) } div.card { (private) } }
        @if web.is_logged_in_as(owner.id) { div.card { (form.render("Save", form.select("venue", "Venue (this computer uses its preferences)", &venues, venue))) } }
    };
    response::page(name(&listing.known), body)
}

pub(crate) fn last_refusal(web: &WebRequest, listing: &HostListing) -> Markup {
    let Some((at, reasons)) = &listing.refusal else { return Markup::default() };
    let (tone, heading) = match listing.last_sent_at {
        Some(sent) if sent > *at => ("plain", "It has had work since, but this is why it last got none"),
        Some(sent) if sent == *at => ("plain", "It got work, but not all that it asked for"),
        _ => ("busy", "Why it got no work last time"),
    };
    html! { section.note.(tone) { p { b { (heading) } " (" (relative_time(web, *at)) ")" } ul { @for reason in reasons { li { (reason) } } } } }
}

pub(crate) async fn set_venue(web: WebRequest) -> PageResult {
    let user = web.user()?.id;
    let venue = web.form.text("venue");
    let host = find(&web).await?.0.known.host;
    if host.user != user {
        return Err(PageError::Forbidden);
    }
    require(muster_project::accounts::is_venue(venue), "Choose a venue from the list.")?;
    change_host(web.project(), host.id, |settings| settings.venue = (!venue.is_empty()).then(|| venue.into())).await?;
    redirect(format!("computers/{}?done=preferences", host.id))
}

pub(crate) fn name(KnownHost { host, profile, .. }: &KnownHost) -> String {
    if profile.name.is_empty() { format!("Computer {}", host.id) } else { profile.name.clone() }
}

pub(crate) fn error_rate(listing: &HostListing) -> String {
    percent(listing.errors, listing.errors + listing.paid_instances)
}

/// Describes the processor, without the family and stepping that clients append in brackets.
fn processor(profile: &HostProfile) -> String {
    let model = profile.cpu_model.split(" [").next().filter(|it| !it.is_empty()).unwrap_or(&profile.cpu_vendor);
    format!("{model}, {}", counted(profile.cores.into(), "core")).trim_start_matches(", ").into()
}

pub(crate) fn hardware(profile: &HostProfile) -> String {
    let devices = profile
        .coprocessors
        .iter()
        .map(|device| if device.model.is_empty() { device.resource.to_string() } else { device.model.clone() });
    devices.fold(processor(profile), |all, device| format!("{all} + {device}"))
}

/// Describes the operating system. On Linux the version alone is used, because it repeats the distribution's name.
pub(crate) fn system(profile: &HostProfile) -> String {
    let version = profile.os_version.split(" [").next().unwrap_or_default();
    if profile.os_name.starts_with("Linux ") && !version.is_empty() {
        version.into()
    } else {
        format!("{} {version}", profile.os_name)
    }
}

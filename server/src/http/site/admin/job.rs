//! The admin page for one job and all its instances.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult};
use crate::http::site::view::format::format_amount;
use crate::http::site::view::list::page_of;
use crate::http::site::view::{Tone, badge, cells, definition_list, link};
use crate::http::site::volunteer::tasks::details;
use maud::{Markup, html};
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::units::size_text;
use muster_validator::{Failures, Job};

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let mut found = session.lock_jobs_named(&[&web.path_parameter]).await?;
    // Also accept an instance's name, which is what volunteers and logs give.
    if found.is_empty()
        && let Some((name, _)) = split_instance_name(&web.path_parameter)
    {
        found = session.lock_jobs_named(&[name]).await?;
    }
    let job = found.pop().ok_or(PageError::NotFound)?;
    let (instances, pager) = page_of(&web, &job.instances);
    let logs = session.logs_of(&Vec::from_iter(instances.iter().map(|instance| job.key(instance.number)))).await?;
    let apps = session.apps().await?;
    let about = cells![
        outcome(&job),
        link(&web, format_args!("admin/batches/{}", job.batch), format!("Batch {}", job.batch)),
        job.progress.quorum,
        format!(
            "{:.3e} operations, {} of memory, {} of disk",
            job.cost.fpops_estimate,
            size_text(job.cost.memory),
            size_text(job.cost.disk)
        ),
        format_amount(job.instances.iter().map(|instance| instance.credit).sum()),
    ];
    let body = html! {
        div.card { (definition_list(["Outcome", "Part of", "Quorum", "Asks for", "Credit paid"], about)) }
        h2 { "Replicas" }
        @for instance in instances {
            section.card {
                h3 { (instance_name(&job.name, instance.number)) @if job.progress.canonical == Some(instance.number) { " " (badge(Tone::Good, "the answer")) } }
                (details(&web, apps.get(&job.app), instance, logs.get(&job.key(instance.number)).map(String::as_str)))
            }
        }
        (pager)
        p.soft { code { "muster result credit NAME" } " shows how a replica's credit was calculated." }
    };
    response::page(format!("Task {}", job.name), body)
}

pub(super) fn outcome(job: &Job) -> Markup {
    match job.progress.failures {
        _ if job.progress.canonical.is_some() => badge(Tone::Good, "validated"),
        failures if failures.has(Failures::CANCELLED) => badge(Tone::Plain, "cancelled"),
        failures if failures.has(Failures::TOO_MANY_ERRORS) => badge(Tone::Bad, "too many errors"),
        failures if failures.has(Failures::NO_AGREEMENT) => badge(Tone::Bad, "no agreement"),
        failures if failures.any() => badge(Tone::Bad, "too many attempts"),
        _ => badge(Tone::Busy, "open"),
    }
}

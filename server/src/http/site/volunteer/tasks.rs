//! The instances that a volunteer's computers were sent, which volunteers call tasks.

use super::computers;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult};
use crate::http::site::view::format::{format_amount, optional_relative_time, relative_time};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use crate::http::site::view::{Tone, badge, cells, definition_list, link};
use maud::{Markup, html};
use muster_db::{SentPosition, Session};
use muster_model::App;
use muster_project::distinct;
use muster_project::operations::describe_exit;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::units::duration_text;
use muster_protocol::{HostId, InstanceKey, JobId, Time};
use muster_validator::{Instance, InstanceState};
use std::collections::HashMap;

pub(crate) async fn list_own(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let sent = session.sent_to_user(web.user()?.id, page_start(&web), FETCH_LIMIT).await?;
    response::page("Your tasks", list(&web, &mut session, sent).await?)
}

pub(crate) async fn list_of_host(web: WebRequest) -> PageResult {
    let (listing, owner) = computers::find(&web).await?;
    if !web.may_see_all_of(owner.id) {
        return Err(PageError::NotFound);
    }
    let mut session = web.read().await?;
    let sent = session.sent_to_host(listing.known.host.id, page_start(&web), FETCH_LIMIT).await?;
    response::page(format!("Tasks of {}", computers::name(&listing.known)), list(&web, &mut session, sent).await?)
}

fn page_start(web: &WebRequest) -> SentPosition {
    let parts: Vec<i64> =
        web.query.text("after").split('_').map_while(|part| part.parse().ok().filter(|it| *it >= 0)).collect();
    let [at, host, job, number] = parts[..] else { return SentPosition::LATEST };
    SentPosition { at: Time(at), host: HostId(host), instance: InstanceKey { job: JobId(job), number: number as u32 } }
}

async fn list(web: &WebRequest, session: &mut Session, mut sent: Vec<SentPosition>) -> PageResult<Markup> {
    let pager = paginate(web, &mut sent, |sending| {
        format!("{}_{}_{}_{}", sending.at.0, sending.host, sending.instance.job, sending.instance.number)
    });
    let instances = session.instance_listings(&Vec::from_iter(sent.iter().map(|sending| sending.instance))).await?;
    let hosts = session.host_listings(&distinct(sent.iter().map(|sending| sending.host))).await?;
    let names: HashMap<_, _> =
        hosts.iter().map(|listing| (listing.known.host.id, computers::name(&listing.known))).collect();
    let rows = instances.iter().map(|instance| {
        let name = instance_name(&instance.job_name, instance.key.number);
        let host = instance.host.and_then(|id| Some(link(web, format_args!("computers/{id}"), names.get(&id)?)));
        cells![
            link(web, format_args!("tasks/{name}"), &name),
            host.unwrap_or_default(),
            state_badge(instance.state),
            optional_relative_time(web, instance.sent_at),
            instance.elapsed_seconds.map(duration_text).unwrap_or_default(),
            if instance.state == InstanceState::Valid { format_amount(instance.credit) } else { String::new() },
        ]
    });
    let columns = [
        text("Task"),
        text("Computer").minor(),
        text("State"),
        text("Sent").minor(),
        number("Run time").minor(),
        number("Credit"),
    ];
    let if_empty =
        "There are no tasks. Finished tasks are removed from this list after a while, but you keep their credit.";
    Ok(html! { (table(columns, rows, if_empty)) (pager) })
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let (job_name, number) = split_instance_name(&web.path_parameter).ok_or(PageError::NotFound)?;
    let mut session = web.read().await?;
    let job = session.lock_jobs_named(&[job_name]).await?.pop().ok_or(PageError::NotFound)?;
    let is_visible =
        |instance: &&Instance| instance.assignment.as_ref().is_some_and(|sent| web.may_see_all_of(sent.user));
    let instance = job.instance(number).filter(is_visible).ok_or(PageError::NotFound)?;
    let apps = session.apps().await?;
    let log = session.logs_of(&[job.key(number)]).await?.into_values().next();
    let body = html! {
        div.card { (details(&web, apps.get(&job.app), instance, log.as_deref())) }
        @if web.is_admin() { p { (link(&web, format_args!("admin/tasks/{job_name}"), "All its replicas")) } }
    };
    response::page(format!("Task {}", web.path_parameter), body)
}

pub(crate) fn details(web: &WebRequest, app: Option<&App>, instance: &Instance, log: Option<&str>) -> Markup {
    let (tone, state_name, meaning) = describe_state(instance.state);
    let state = html! { (badge(tone, state_name)) " " (meaning) };
    let Some(sent) = &instance.assignment else { return html! { p { (state) } } };
    let version = app.and_then(|app| app.versions.iter().find(|version| Some(version.id) == sent.version));
    let report = instance.returned;
    let log = log.unwrap_or_default();
    let stderr = strip_client_tags(log);
    let failure = match report {
        Some(report) if instance.state == InstanceState::Failed => describe_exit(report.exit_status, log, &[]),
        _ => String::new(),
    };
    let run_time = report.map(|report| {
        format!("{} (processor time {})", duration_text(report.elapsed_seconds), duration_text(report.cpu_seconds))
    });
    let values = cells![
        state,
        // The text after a semicolon is advice for the submitter, so only admins see it.
        if web.is_admin() { failure.as_str() } else { failure.split(';').next().unwrap_or_default() },
        link(web, format_args!("computers/{}", sent.host), format!("Computer {}", sent.host)),
        html! {
            (app.map_or("", |app| &app.name)) " "
            @if let Some(version) = version { (version.number) " " (version.plan_class) } @else { "(the volunteer's own)" }
            " on the " (sent.resource)
        },
        relative_time(web, sent.sent_at),
        optional_relative_time(web, report.is_none().then_some(sent.expires_at)),
        optional_relative_time(web, report.map(|report| report.at)),
        run_time.unwrap_or_default(),
        if instance.state == InstanceState::Valid { format_amount(instance.credit) } else { String::new() },
    ];
    html! {
        (definition_list(["State", "Cause", "Computer", "Program", "Sent", "Due", "Reported", "Run time", "Credit"], values))
        @if !stderr.is_empty() { pre tabindex="0" aria-label="What it wrote to stderr" { (stderr) } }
    }
}

/// Returns the stderr without the tags that the client wraps around the program's output.
fn strip_client_tags(log: &str) -> String {
    const WRAPPING: [&str; 6] = ["<![CDATA[", "]]>", "<stderr_txt>", "</stderr_txt>", "<message>", "</message>"];
    let program_lines =
        log.lines().filter(|line| !WRAPPING.contains(&line.trim()) && !line.starts_with("<core_client_version>"));
    let lines = program_lines.map(|line| line.trim_end_matches("</message>"));
    lines.collect::<Vec<_>>().join("\n").trim().into()
}

pub(crate) fn state_badge(state: InstanceState) -> Markup {
    let (tone, name, _) = describe_state(state);
    badge(tone, name)
}

/// Returns a state's colour, its name, and a sentence that explains it.
fn describe_state(state: InstanceState) -> (Tone, &'static str, &'static str) {
    match state {
        InstanceState::Unsent => (Tone::Plain, "unsent", "It is waiting for a computer."),
        InstanceState::InProgress => (Tone::Busy, "in progress", "It has not been reported yet."),
        InstanceState::NotNeeded => (Tone::Plain, "not needed", "The work ended before it was sent."),
        InstanceState::NoReply => {
            (Tone::Bad, "timed out", "It was not reported by its deadline. A late report may still count.")
        }
        InstanceState::Abandoned => (Tone::Plain, "abandoned", "Its computer left the project, or lost it."),
        InstanceState::Failed => (Tone::Bad, "error", "It ended without a result."),
        InstanceState::Unchecked => {
            (Tone::Busy, "pending", "It is waiting to be checked, usually against another computer's result.")
        }
        InstanceState::Inconclusive => {
            (Tone::Busy, "undecided", "The results so far disagree, so another computer will decide.")
        }
        InstanceState::Valid => (Tone::Good, "valid", "Its result was accepted."),
        InstanceState::Invalid => (Tone::Bad, "invalid", "Its result differs from the one that others agreed on."),
        InstanceState::Rejected => (Tone::Bad, "rejected", "Its result did not pass the project's check."),
        InstanceState::NeverChecked => (Tone::Plain, "not checked", "The project cancelled the task or gave up on it."),
        InstanceState::Disagreed => {
            (Tone::Plain, "disagreed", "The task's results all differed, so none was accepted.")
        }
        InstanceState::Unverified => (
            Tone::Plain,
            "unverified",
            "Its result differs from the accepted one, as results from different computers can. It could not be \
             checked, so it earns no credit and does not count as an error.",
        ),
        InstanceState::TooLate => {
            (Tone::Plain, "too late", "It was reported too late: the results to compare it with were already deleted.")
        }
    }
}

//! The server status page, and the index of the statistics export.

use crate::http::CREDIT_PER_GFLOPS_DAY;
use crate::http::site::activity::Activity;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::chart::{ChartStyle, Period, chart};
use crate::http::site::view::format::{format_count, format_flops};
use crate::http::site::view::list::{number, page_of, table, text};
use crate::http::site::view::{Tone, badge, cells, definition_list, key_figures, link};
use crate::http::stats::exported_files;
use maud::{Markup, html};
use muster_db::{ActivityPeriod, Measure, Session};
use muster_project::Trigger;

const MAX_JOBS_COUNTED: u64 = 10_000;

pub(super) async fn headline(web: &WebRequest, session: &mut Session) -> PageResult<Markup> {
    let ever = Activity::read(session, Period { span: ActivityPeriod::AllTime, count: 1 }, web.now).await?;
    let days = Activity::read(session, Period { span: ActivityPeriod::Day, count: 2 }, web.now).await?;
    // Use the larger of today's and yesterday's counts, because few hosts have connected just after midnight.
    // The count with an empty subject is that of all hosts.
    let active = days.series_where("", Measure::Hosts, str::is_empty).values.into_iter().fold(0.0, f64::max);
    Ok(key_figures([
        ("volunteers", format_count(ever.total(Measure::Users))),
        ("computers active", format_count(active as u64)),
        ("results validated", format_count(ever.total(Measure::Valid))),
        ("recent average speed", format_flops(1e9 * session.recent_credit(web.now).await? / CREDIT_PER_GFLOPS_DAY)),
    ]))
}

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let headline = headline(&web, &mut session).await?;
    let day = Activity::read(&mut session, Period::DAY, web.now).await?;
    let apps = session.apps().await?;
    let backlogs = session.backlogs().await?;
    let waiting = session.jobs_waiting(MAX_JOBS_COUNTED).await?;
    let [to_validate, to_assimilate] = [waiting.to_validate, waiting.to_assimilate]
        .map(|jobs| format_count(jobs) + if jobs == MAX_JOBS_COUNTED { " or more" } else { "" });
    let (apps, pager) = page_of(&web, apps.values().filter(|app| !app.settings.deprecated));
    let rows = apps.iter().map(|app| {
        let backlog = backlogs.get(&app.id).copied().unwrap_or_default();
        cells![app.name, format_count(backlog.unsent), format_count(backlog.in_progress)]
    });
    let scheduler = match &web.config.host_filter {
        _ if web.project().is_stopped(Trigger::Scheduler) => badge(Tone::Busy, "down for maintenance"),
        filter if filter.ended => badge(Tone::Plain, "the project has ended"),
        filter if filter.closed => badge(Tone::Busy, "sends no new tasks"),
        _ => badge(Tone::Good, "running"),
    };
    let flow = [("Sent", Measure::Sent), ("Returned", Measure::Returned), ("Valid", Measure::Valid)]
        .map(|(name, measure)| day.series(name, measure));
    let body = html! {
        (headline)
        div.columns {
            div {
                (table([text("Application"), number("Ready to send"), number("In progress")], rows, "There are no applications yet."))
                (pager)
                div.card { (definition_list(["Scheduler", "Waiting for validation", "Waiting to be stored"], cells![scheduler, to_validate, to_assimilate])) }
            }
            div { (chart("Tasks per hour, in the last day", ChartStyle::Lines, Period::DAY, web.now, &flow)) }
        }
        p.soft { "These figures are live. Programs can read them as " (link(&web, "server_status.php?xml=1", "XML")) "." }
    };
    response::page("Server status", body)
}

pub(crate) async fn export(web: WebRequest) -> PageResult {
    let (names, pager) = page_of(&web, exported_files(web.project()).await);
    let rows = names.iter().map(|name| cells![html! { a href=(name) { (name) } }]);
    let body = html! {
        p { "Statistics sites read the credit of volunteers, computers and teams from these files." }
        (table([text("File")], rows, "No export has been made yet.")) (pager)
    };
    response::page("Statistics export", body)
}

//! The admin page that shows each app version's error rate, and deprecates or restores versions.

use super::posted_toggle;
use crate::http::site::activity::Activity;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect};
use crate::http::site::view::chart::Period;
use crate::http::site::view::form::Form;
use crate::http::site::view::format::{format_count, percent};
use crate::http::site::view::list::{number, page_of, table, text};
use crate::http::site::view::{Tone, badge, cells, choice_tabs};
use maud::html;
use muster_db::Measure;
use muster_project::operations::change_versions;
use std::cmp::Reverse;

const PERIODS: [(&str, &str, Period); 3] =
    [("month", "Last month", Period::MONTH), ("day", "Last day", Period::DAY), ("hour", "Last hour", Period::HOUR)];

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let (period, periods) = choice_tabs(&web, "show", &PERIODS);
    let mut session = web.read().await?;
    let apps = session.apps().await?;
    let activity = Activity::read(&mut session, period, web.now).await?;
    let counts = [Measure::Valid, Measure::Failed, Measure::Invalid, Measure::TimedOut]
        .map(|measure| activity.by_subject(measure));
    let mut versions: Vec<_> =
        apps.values().flat_map(|app| app.versions.iter().map(move |version| (app, version))).collect();
    versions.sort_by_key(|(app, version)| (version.deprecated, &app.name, Reverse(version.number)));
    let (versions, pager) = page_of(&web, versions);
    let rows = versions.into_iter().map(|(app, version)| {
        let [valid, failed, invalid, late] = counts.each_ref().map(|counts| counts.get(version.id.to_string().as_str()).copied().unwrap_or(0));
        let name = html! {
            (app.name) " " (version.number) " " (version.plan_class) " "
            @if version.deprecated { (badge(Tone::Plain, "deprecated")) } @else if version.settings.beta { (badge(Tone::Busy, "test")) }
            small { (version.platform) }
        };
        let (form, button) = if version.deprecated { ("restore", "Restore") } else { ("deprecate", "Deprecate") };
        let rate = percent(failed + invalid + late, valid + failed + invalid + late);
        cells![name, format_count(valid), format_count(failed), format_count(invalid), format_count(late), rate, Form::new(&web, form).button(button, version.id.0)]
    });
    let [valid, failed, invalid, late] = ["Valid", "Error", "Invalid", "Timed out"].map(|name| number(name).minor());
    let columns = [text("Version"), valid, failed, invalid, late, number("Error rate"), number("Change")];
    let body = html! {
        (periods) (table(columns, rows, "There are no versions yet. Start with “muster version add”.")) (pager)
        p.soft { "A deprecated version is no longer sent. Tasks that were already sent with it still finish with it." }
    };
    response::page("App versions", body)
}

pub(crate) async fn change(web: WebRequest) -> PageResult {
    let id = web.form.parsed("subject");
    let deprecated = posted_toggle(&web, ["deprecate", "restore"])?;
    let changed =
        change_versions(web.project(), |_, version| Some(version.id) == id, |version| version.deprecated = deprecated)
            .await?;
    let version = changed.first().ok_or(PageError::NotFound)?;
    tracing::info!(admin = %web.user()?.id, version = %version.id, deprecated, "an admin changed a version");
    redirect("admin/versions?done=saved")
}

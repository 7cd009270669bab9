//! Links to volunteers and teams, and the figures and chart of their credit.

use super::chart::{ChartStyle, Period, Series, chart};
use super::format::format_amount;
use super::{choice_tabs, key_figures, link};
use crate::http::site::request::WebRequest;
use crate::http::site::response::PageError;
use maud::{Markup, html};
use muster_db::{CreditHolder, Session};
use muster_model::User;
use muster_validator::credit::CreditTotals;

pub(crate) fn user_link(web: &WebRequest, user: &User) -> Markup {
    match web.may_see(user) {
        true => link(web, format_args!("users/{}", user.id), html! { bdi { (user.name) } }),
        false => html! { span.soft { "Anonymous" } },
    }
}

pub(crate) fn team_link(web: &WebRequest, user: &User) -> Markup {
    user.team.as_ref().map(|team| link(web, format_args!("teams/{}", team.id), &team.name)).unwrap_or_default()
}

pub(crate) fn credit_figures(web: &WebRequest, credit: CreditTotals) -> Markup {
    key_figures([
        ("total credit", format_amount(credit.total)),
        ("recent credit per day", format_amount(credit.recent_at(web.now))),
    ])
}

pub(crate) async fn credit_chart(
    web: &WebRequest,
    session: &mut Session,
    holder: CreditHolder,
    id: i64,
) -> Result<Markup, PageError> {
    let (period, periods) =
        choice_tabs(web, "period", &[("month", "Month", Period::MONTH), ("year", "Year", Period::YEAR)]);
    let earned =
        Series { name: "Credit".into(), values: session.daily_credit(holder, id, &period.starts(web.now)).await? };
    let chart = chart("Earned each day", ChartStyle::StackedBars, period, web.now, &[earned]);
    Ok(html! { h2 { "Credit over time" } (periods) (chart) })
}

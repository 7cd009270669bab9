//! A volunteer's public profile.

use crate::http::site::request::WebRequest;
use crate::http::site::response;
use crate::http::site::response::{PageError, PageResult};
use crate::http::site::view::chart::{ChartStyle, Period, Series, chart};
use crate::http::site::view::format::{date, format_amount};
use crate::http::site::view::{cells, choice_tabs, definition_list, external_link, key_figures, link};
use crate::http::site::volunteer::computers;
use maud::{Markup, html};
use muster_db::{CreditHolder, Session};
use muster_model::User;
use muster_validator::credit::CreditTotals;

pub(in crate::http::site) async fn user(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let user = session
        .credentials_by_id(web.id()?)
        .await?
        .map(|account| account.user)
        .filter(|user| web.may_see(user))
        .ok_or(PageError::NotFound)?;
    let settings = &user.settings;
    let options = &web.config.export;
    let about = cells![
        date(user.created_at),
        team_link(&web, &user),
        if options.country { settings.country.as_str() } else { "" },
        external_link(if options.url { &settings.url } else { "" }),
        html! { @if web.may_see_hosts_of(&user) { (link(&web, format_args!("users/{}/computers", user.id), "View")) } @else { "Hidden" } },
    ];
    let body = html! {
        (credit_figures(&web, user.credit))
        div.card { (definition_list(["Joined", "Team", "Country", "Web page", "Computers"], about)) }
        (credit_chart(&web, &mut session, CreditHolder::User, user.id.0).await?)
    };
    response::page(user.name, body)
}

pub(in crate::http::site) async fn hosts(web: WebRequest) -> PageResult {
    let user = web.read().await?.credentials_by_id(web.id()?).await?.map(|account| account.user);
    let user = user.filter(|user| web.may_see_hosts_of(user)).ok_or(PageError::NotFound)?;
    response::page(format!("Computers of {}", user.name), computers::list(&web, user.id).await?)
}

pub(in crate::http::site) fn user_link(web: &WebRequest, user: &User) -> Markup {
    match web.may_see(user) {
        true => link(web, format_args!("users/{}", user.id), html! { bdi { (user.name) } }),
        false => html! { span.soft { "Anonymous" } },
    }
}

pub(in crate::http::site) fn team_link(web: &WebRequest, user: &User) -> Markup {
    user.team.as_ref().map(|team| link(web, format_args!("teams/{}", team.id), &team.name)).unwrap_or_default()
}

pub(in crate::http::site) fn credit_figures(web: &WebRequest, credit: CreditTotals) -> Markup {
    key_figures([
        ("total credit", format_amount(credit.total)),
        ("recent credit per day", format_amount(credit.recent_at(web.now))),
    ])
}

pub(in crate::http::site) async fn credit_chart(
    web: &WebRequest,
    session: &mut Session,
    payee: CreditHolder,
    id: i64,
) -> Result<Markup, PageError> {
    let (period, periods) =
        choice_tabs(web, "period", &[("month", "Month", Period::MONTH), ("year", "Year", Period::YEAR)]);
    let earned =
        Series { name: "Credit".into(), values: session.daily_credit(payee, id, &period.starts(web.now)).await? };
    Ok(
        html! { h2 { "Credit over time" } (periods) (chart("Earned each day", ChartStyle::StackedBars, period, web.now, &[earned])) },
    )
}

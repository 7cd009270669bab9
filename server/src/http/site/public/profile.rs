//! A volunteer's public profile.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult};
use crate::http::site::view::format::date;
use crate::http::site::view::volunteers::{credit_chart, credit_figures, team_link};
use crate::http::site::view::{cells, definition_list, external_link, link};
use crate::http::site::volunteer::computers;
use maud::html;
use muster_db::CreditHolder;

pub(crate) async fn user(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let user = session.find_user(web.id()?).await?.filter(|user| web.may_see(user)).ok_or(PageError::NotFound)?;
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

pub(crate) async fn hosts(web: WebRequest) -> PageResult {
    let user = web.read().await?.find_user(web.id()?).await?;
    let user = user.filter(|user| web.may_see_hosts_of(user)).ok_or(PageError::NotFound)?;
    response::page(format!("Computers of {}", user.name), computers::list(&web, user.id).await?)
}

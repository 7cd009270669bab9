//! The project's news.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::format::date;
use crate::http::site::view::list::{FETCH_LIMIT, paginate};
use crate::http::site::view::prose;
use maud::{Markup, html};
use muster_db::News;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut news = web.read().await?.news(web.query.parsed("after").unwrap_or(i64::MAX), FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut news, |item| item.id);
    let body = html! {
        @if news.is_empty() { p.empty { "There is no news yet." } }
        @for item in &news { (article(item)) }
        (pager)
    };
    response::page("News", body)
}

pub(super) fn article(item: &News) -> Markup {
    html! { article.card #{ "news-" (item.id) } { h3 { (item.title) } small { (date(item.posted_at)) } (prose(&item.body)) } }
}

//! Posting and removing news.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageError, PageResult, redirect};
use crate::http::site::view::cells;
use crate::http::site::view::form::Form;
use crate::http::site::view::format::date;
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use maud::html;
use muster_project::operations::{post_news, remove_news};

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut news = web.read().await?.news(web.query.parsed("after").unwrap_or(i64::MAX), FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut news, |item| item.id);
    let form = Form::new(&web, "post");
    let rows = news
        .iter()
        .map(|item| cells![item.title, date(item.posted_at), Form::new(&web, "remove").button("Remove", item.id)]);
    let fields = html! { (form.text("title", "Title", "")) (form.textarea("text", "Plain text; web addresses become links", "")) };
    let body = html! {
        p { "News appears on the front page, and among the notices in every volunteer's BOINC Manager." }
        div.card { (form.render("Post", fields)) }
        (table([text("Title"), text("Posted"), number("Change")], rows, "Nothing has been posted yet.")) (pager)
    };
    response::page("Post news", body)
}

pub(crate) async fn change(web: WebRequest) -> PageResult {
    let done = if web.posted_form() == "remove" {
        remove_news(web.project(), web.form.parsed("subject").ok_or(PageError::NotFound)?).await?;
        "removed"
    } else {
        post_news(web.project(), web.form.text("title"), &web.form.lines("text")).await?;
        "posted"
    };
    tracing::info!(admin = %web.user()?.id, change = %done, "an admin changed the news");
    redirect(format!("admin/news?done={done}"))
}

//! Posting and removing news.

use super::log_admin_action;
use crate::http::site::request::WebRequest;
use crate::http::site::response;
use crate::http::site::response::{PageError, PageResult, redirect, require};
use crate::http::site::view::cells;
use crate::http::site::view::form::Form;
use crate::http::site::view::format::date;
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use maud::html;

/// The limit on a title, in bytes. A client keeps only 255 bytes of a title, counted after escaping.
const MAX_TITLE_BYTES: usize = 200;
const MAX_TEXT_CHARS: usize = 10_000;

pub(in crate::http::site) async fn page(web: WebRequest) -> PageResult {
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

pub(in crate::http::site) async fn change(web: WebRequest) -> PageResult {
    let title = web.form.text("title");
    let text = web.form.lines("text");
    let mut session = web.project().database.write().await?;
    let done = if web.posted_form() == "remove" {
        session.remove_news(web.form.parsed("subject").ok_or(PageError::NotFound)?).await.map(|()| "removed")?
    } else {
        require(
            (1..=MAX_TITLE_BYTES).contains(&title.len()) && muster_project::accounts::is_short_line(title),
            "Give a title of one line and up to 200 bytes.",
        )?;
        require((1..=MAX_TEXT_CHARS).contains(&text.chars().count()), "Write a text of up to 10,000 characters.")?;
        session.post_news(title, &text, web.now).await.map(|()| "posted")?
    };
    session.commit().await?;
    log_admin_action(&web, format_args!("{done} news"))?;
    redirect(format!("admin/news?done={done}"))
}

//! Tables and pagination. A page starts after the last row of the previous page, so deep pages cost no more than the
//! first.

use crate::http::site::request::{WebRequest, url_encode};
use maud::{Markup, html};
use muster_db::RankPosition;
use std::fmt::Display;

pub(crate) const ROWS_PER_PAGE: usize = 50;
/// How many rows to fetch for a page. The extra row shows whether there is a next page.
pub(crate) const FETCH_LIMIT: usize = ROWS_PER_PAGE + 1;

#[derive(Clone, Copy)]
pub(crate) struct Column {
    heading: &'static str,
    is_number: bool,
    is_minor: bool,
}

pub(crate) fn text(heading: &'static str) -> Column {
    Column { heading, is_number: false, is_minor: false }
}

pub(crate) fn number(heading: &'static str) -> Column {
    Column { is_number: true, ..text(heading) }
}

impl Column {
    /// Marks the column as hidden on narrow screens.
    pub(crate) fn minor(self) -> Column {
        Column { is_minor: true, ..self }
    }
}

pub(crate) fn table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    if_empty: &str,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_none() { p.empty { (if_empty) } } @else {
            div.table { table {
                thead { tr { @for column in columns { th.number[column.is_number].minor[column.is_minor] scope="col" { (column.heading) } } } }
                tbody { @for row in rows {
                    tr { @for (column, cell) in columns.iter().zip(row) { td.number[column.is_number].minor[column.is_minor] { (cell) } } }
                } }
            } }
        }
    }
}

/// Truncates `items` to one page and returns the pagination links. The link to the next page sets `after` to the
/// `cursor` of the last item shown.
pub(crate) fn paginate<T, C: Display>(web: &WebRequest, items: &mut Vec<T>, cursor: impl Fn(&T) -> C) -> Markup {
    let next = (items.len() > ROWS_PER_PAGE).then(|| cursor(&items[ROWS_PER_PAGE - 1]));
    items.truncate(ROWS_PER_PAGE);
    let kept = ["by", "show", "name"].into_iter().filter(|name| web.query.has(name));
    let kept: String = kept.map(|name| format!("{name}={}&", url_encode(web.query.text(name)))).collect();
    let first = web.path_to(format_args!("{}?{kept}", web.route));
    let is_later = web.query.has("after");
    html! {
        @if is_later || next.is_some() {
            nav.pager aria-label="Pages" {
                @if is_later { a href=(first.trim_end_matches(['?', '&'])) { "← First page" } }
                @if let Some(next) = next { a href={ (first) "after=" (url_encode(&next.to_string())) } rel="next" { "Next page →" } }
            }
        }
    }
}

/// Returns the requested page of a list that is already in memory, and the pagination links.
pub(crate) fn page_of<T>(web: &WebRequest, all: impl IntoIterator<Item = T>) -> (Vec<T>, Markup) {
    let skipped: usize = web.query.parsed("after").unwrap_or(0);
    let mut items = all.into_iter().skip(skipped).take(FETCH_LIMIT).collect();
    let pager = paginate(web, &mut items, |_| skipped.saturating_add(ROWS_PER_PAGE));
    (items, pager)
}

/// Returns the position at which the requested page of a ranking starts, and the number of rows before it.
pub(crate) fn ranking_start(web: &WebRequest) -> (RankPosition, u32) {
    let mut parts = web.query.text("after").split('_');
    let mut read = || {
        let value = parts.next()?.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some((RankPosition { value, id: parts.next()?.parse().ok()? }, parts.next()?.parse().ok()?))
    };
    read().unwrap_or((RankPosition::TOP, 0))
}

pub(crate) fn paginate_ranking(web: &WebRequest, positions: &mut Vec<RankPosition>) -> Markup {
    let (_, rows_before) = ranking_start(web);
    let before_next = rows_before.saturating_add(ROWS_PER_PAGE as u32);
    paginate(web, positions, |last| format!("{}_{}_{before_next}", last.value, last.id))
}

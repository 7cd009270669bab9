//! The components that pages are built from. They escape all the text that they are given.

pub(super) mod chart;
pub(super) mod form;
pub(super) mod format;
pub(super) mod layout;
pub(super) mod list;
pub(super) mod message;
pub(super) mod volunteers;

use super::request::WebRequest;
use maud::{Markup, Render, html};
use std::fmt::Display;

/// Builds an array with one `Markup` for each expression.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { [$(maud::html! { ($cell) }),*] };
}
pub(super) use cells;

pub(super) fn link(web: &WebRequest, route: impl Display, text: impl Render) -> Markup {
    html! { a href=(web.path_to(route)) { (text) } }
}

/// Renders a row of prominent numbers, each with a label.
pub(super) fn key_figures<'a>(figures: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { dl.figures { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } } }
}

/// Renders a list of names and values, leaving out empty values.
pub(super) fn definition_list<const N: usize>(names: [&str; N], values: [Markup; N]) -> Markup {
    html! { dl.facts { @for (name, value) in names.iter().zip(values).filter(|(_, value)| !value.0.is_empty()) { dt { (name) } dd { (value) } } } }
}

/// Renders tabs. Each tab is a route, a label, and whether it is the current tab.
pub(super) fn tabs<L: Render>(
    web: &WebRequest,
    name: &str,
    tabs: impl IntoIterator<Item = (String, L, bool)>,
) -> Markup {
    html! {
        nav.tabs aria-label=(name) {
            @for (route, label, is_current) in tabs { a href=(web.path_to(route)) aria-current=[is_current.then_some("true")] { (label) } }
        }
    }
}

/// Returns the choice that the query's `parameter` selects, by default the first, and tabs that switch between the
/// choices. Each choice is its key in the query, its label, and its value.
pub(super) fn choice_tabs<T: Copy>(web: &WebRequest, parameter: &str, choices: &[(&str, &str, T)]) -> (T, Markup) {
    let &(chosen_key, _, value) =
        choices.iter().find(|&&(key, ..)| key == web.query.text(parameter)).unwrap_or(&choices[0]);
    let links =
        choices.iter().map(|&(key, label, _)| (format!("{}?{parameter}={key}", web.route), label, key == chosen_key));
    (value, tabs(web, "Views", links))
}

/// The colour of a badge.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Busy,
    Bad,
    Plain,
}

pub(super) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(["good", "busy", "bad", "plain"][tone as usize]) { (text) } }
}

/// Renders plain text. Blank lines separate paragraphs, and web addresses become links.
pub(super) fn prose(text: &str) -> Markup {
    let word = |word: &str| {
        let address = word.trim_end().trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
        html! { @if is_web_address(address) { (external_link(address)) (word[address.len()..]) } @else { (word) } }
    };
    html! {
        @for paragraph in text.split("\n\n").map(str::trim).filter(|it| !it.is_empty()) {
            p {
                @for (index, line) in paragraph.lines().enumerate() {
                    @if index > 0 { br; }
                    @for piece in line.split_inclusive(' ') { (word(piece)) }
                }
            }
        }
    }
}

pub(super) fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// Renders `address` as a link if it is an http or https address, and otherwise as text.
pub(super) fn external_link(address: &str) -> Markup {
    html! { @if is_web_address(address) { a href=(address) rel="nofollow noopener ugc" { (address) } } @else { (address) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_has_paragraphs_and_web_links_and_no_other_markup() {
        assert_eq!(
            prose("See https://a.b/\"x. <b>\njavascript:x\n\n\nBye").0,
            "<p>See <a href=\"https://a.b/&quot;x\" rel=\"nofollow noopener ugc\">https://a.b/&quot;x</a>. &lt;b&gt;<br>\
             javascript:x</p><p>Bye</p>"
        );
    }
}

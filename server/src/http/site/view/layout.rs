//! The layout shared by all pages: head, menus and footer.

use super::link;
use super::message::message;
use crate::http::SCHEDULER_ROUTE;
use crate::http::site::request::WebRequest;
use crate::http::site::response::CONFIRMATIONS;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_protocol::md5_hex;
use std::sync::LazyLock;

const STYLE: &str = include_str!("style.css");
/// The static files, each as its route, content type and content.
pub(crate) const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("robots.txt", "text/plain", "User-agent: *\nDisallow: /*?\n"),
];
/// Added to the stylesheet's URL, so that browsers do not use a cached stylesheet from an earlier release.
static STYLE_DIGEST: LazyLock<String> = LazyLock::new(|| md5_hex(STYLE)[..8].into());

/// Routes and their labels.
type Menu = &'static [(&'static str, &'static str)];
const PUBLIC_MENU: Menu =
    &[("news", "News"), ("leaders", "Leaders"), ("teams", "Teams"), ("apps", "Applications"), ("status", "Status")];
const VOLUNTEER_MENU: Menu = &[
    ("home", "Overview"),
    ("computers", "Computers"),
    ("tasks", "Tasks"),
    ("preferences", "Preferences"),
    ("account", "Account"),
];
const PORTAL_MENU: Menu =
    &[("portal", "Your batches"), ("portal/new", "New batch"), ("portal/settings", "Mail and tokens")];
const ADMIN_MENU: Menu = &[
    ("admin", "Dashboard"),
    ("admin/batches", "Batches"),
    ("admin/versions", "Versions"),
    ("admin/hosts", "Hosts"),
    ("admin/shares", "Fair share"),
    ("admin/users", "Users"),
    ("admin/news", "News"),
];

pub(crate) fn render_page(web: &WebRequest, title: &str, problem: Option<&str>, body: &Markup) -> Markup {
    let name = &web.config.name;
    let confirmation =
        CONFIRMATIONS.iter().find(|&&(key, _)| key == web.query.text("done") && web.posted_form().is_empty());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if title.is_empty() { (scheduler_tags(web)) title { (name) } } @else { title { (title) " · " (name) } }
                link rel="stylesheet" href=(web.path_to(format_args!("style.css?{}", *STYLE_DIGEST)));
                link rel="icon" href=(web.path_to("icon.svg"));
                link rel="alternate" type="application/rss+xml" href=(web.path_to("notices.php"));
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                (header(web))
                main #content {
                    @if let Some(problem) = problem { p.note.bad role="alert" { (message(problem)) } }
                    @else if let Some((_, text)) = confirmation { p.note.good role="status" { (text) } }
                    @if !title.is_empty() { h1 { (title) } }
                    (body)
                }
                footer {
                    (link(web, "terms", "Terms and privacy")) (link(web, "stats/", "Statistics export"))
                    span { "Times are UTC" }
                }
            }
        }
    }
}

/// Renders the scheduler's address for clients. A client reads line by line, and finds each tag only at the start of a
/// short line. A master URL contains no character that needs escaping.
fn scheduler_tags(web: &WebRequest) -> Markup {
    let scheduler = web.config.master_url.join(SCHEDULER_ROUTE);
    PreEscaped(format!(
        "\n<!-- <scheduler>{scheduler}</scheduler> -->\n<link rel=\"boinc_scheduler\" href=\"{scheduler}\">\n"
    ))
}

fn header(web: &WebRequest) -> Markup {
    let is_in = |menu| web.account.is_some() && current(web, menu).is_some();
    let section = if is_in(ADMIN_MENU) && web.is_admin() {
        Some(ADMIN_MENU)
    } else if is_in(PORTAL_MENU) && web.submitter.is_some() {
        Some(PORTAL_MENU)
    } else {
        Some(VOLUNTEER_MENU).filter(|menu| is_in(menu))
    };
    html! {
        header {
            div.bar {
                a.brand href=(web.path_to("")) { img src=(web.path_to("icon.svg")) alt="" width="26" height="26"; span { (web.config.name) } }
                nav.public aria-label="Project" { (items(web, PUBLIC_MENU)) }
                nav.personal aria-label="You" {
                    @if web.submitter.is_some() { (link(web, "portal", "Portal")) }
                    @if web.is_admin() { (link(web, "admin", "Admin")) }
                    @if web.account.is_some() {
                        (link(web, "home", "You")) (link(web, "logout", "Log out"))
                    } @else {
                        (link(web, "login", "Log in"))
                        @if !web.config.site.sign_up.closed { a.button href=(web.path_to("signup")) { "Join" } }
                    }
                }
            }
            @if let Some(menu) = section { nav.section aria-label="Section" { (items(web, menu)) } }
        }
    }
}

fn current(web: &WebRequest, menu: Menu) -> Option<&'static str> {
    let here = web.route.replace("admin/tasks", "admin/batches");
    let is_below = |route: &&str| here.strip_prefix(route).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    menu.iter().map(|&(route, _)| route).rfind(is_below)
}

fn items(web: &WebRequest, menu: Menu) -> Markup {
    let current = current(web, menu);
    html! { @for (route, label) in menu { a href=(web.path_to(route)) aria-current=[(current == Some(route)).then_some("page")] { (label) } } }
}

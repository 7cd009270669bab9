//! The web site's table of pages and their access levels. Pages are rendered on the server and need no JavaScript.

mod access;
mod account;
mod activity;
mod admin;
mod batch_view;
mod boinc;
mod portal;
mod public;
mod request;
mod response;
mod uploads;
mod view;
mod volunteer;

use crate::http::Server;
use access::AccessLevel::{self, Admin, Anyone, Member, Program, Submitter};
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header;
use axum::routing::{MethodFilter, get, on};
use futures::future::BoxFuture;
use request::WebRequest;
use response::PageResult;
use std::sync::Arc;

const MAX_FORM_BYTES: usize = 256 << 10;

type Handler = Arc<dyn Fn(WebRequest) -> BoxFuture<'static, PageResult> + Send + Sync>;

/// A page and the handler of its forms. A form is posted to its own page, which is shown again if the form is refused.
#[derive(Clone)]
struct Route {
    access_level: AccessLevel,
    path: &'static str,
    page: Handler,
    action: Option<Handler>,
    /// Whether its forms may have files, which are stored at the submitter's charge.
    takes_files: bool,
}

fn table() -> Vec<Route> {
    use {account::*, admin::*, public::*, volunteer::*};
    vec![
        page(Anyone, "", front::page),
        page(Anyone, "apps", apps::page),
        page(Anyone, "status", status::page),
        page(Anyone, "news", news::page),
        page(Anyone, "stats/", status::export),
        page(Anyone, "leaders", leaders::users),
        page(Anyone, "leaders/teams", leaders::teams),
        page(Anyone, "leaders/computers", leaders::hosts),
        page(Anyone, "teams", teams::list).with_action(teams::create),
        page(Anyone, "teams/{id}", teams::show).with_action(teams::change),
        page(Anyone, "users/{id}", profile::user),
        page(Anyone, "users/{id}/computers", profile::hosts),
        page(Anyone, "computers/{id}", computers::show).with_action(computers::set_venue),
        page(Anyone, "terms", terms::page).with_action(terms::agree),
        page(Anyone, "signup", sign_up::page).with_action(sign_up::submit),
        page(Anyone, "login", log_in::page).with_action(log_in::submit),
        page(Anyone, "forgot", reset::request_page).with_action(reset::mail_link),
        page(Anyone, "reset", reset::page).with_action(reset::submit),
        page(Member, "logout", log_in::log_out_page).with_action(log_in::log_out),
        page(Member, "home", home::page),
        page(Member, "computers", computers::list_own),
        page(Member, "computers/{id}/tasks", tasks::list_of_host),
        page(Member, "tasks", tasks::list_own),
        page(Member, "tasks/{name}", tasks::show),
        page(Member, "preferences", preferences::page).with_action(preferences::save),
        page(Member, "account", settings::page).with_action(settings::save),
        page(Member, "account/data.json", data::download),
        page(Submitter, "portal", portal::list::page),
        page(Submitter, "portal/new", portal::submit::page).with_action(portal::submit::submit).with_files(),
        page(Submitter, "portal/settings", portal::settings::page).with_action(portal::settings::change),
        page(Submitter, "portal/batches/{id}", portal::batch::page).with_action(portal::change),
        page(Submitter, "portal/batches/{id}/outputs.zip", portal::downloads::zip),
        page(Submitter, "portal/batches/{id}/tasks", portal::task::list),
        page(Submitter, "portal/batches/{id}/tasks/{task}", portal::task::page),
        page(Submitter, "portal/batches/{id}/tasks/{task}/output", portal::downloads::output),
        page(Admin, "admin", dashboard::page),
        page(Admin, "admin/batches", batches::list),
        page(Admin, "admin/batches/{id}", batches::show).with_action(batches::cancel),
        page(Admin, "admin/tasks/{name}", job::page),
        page(Admin, "admin/versions", versions::page).with_action(versions::change),
        page(Admin, "admin/hosts", hosts::list),
        page(Admin, "admin/hosts/{id}", hosts::show).with_action(hosts::ban),
        page(Admin, "admin/shares", shares::page),
        page(Admin, "admin/users", users::page).with_action(users::make_link),
        page(Admin, "admin/news", announcements::page).with_action(announcements::change),
        page(Program, "notices.php", boinc::feed::notices),
        page(Program, "server_status.php", boinc::server_status::page).with_action(boinc::server_status::page),
        page(Program, "show_user.php", boinc::lookups::user),
        page(Program, "team_lookup.php", boinc::lookups::teams),
        page(Program, "team_email_list.php", boinc::lookups::members),
        page(Program, "{address}", boinc::redirects::forward),
    ]
}

fn handler<F: Future<Output = PageResult> + Send + 'static>(handle: fn(WebRequest) -> F) -> Handler {
    Arc::new(move |web| Box::pin(handle(web)))
}

fn page<F: Future<Output = PageResult> + Send + 'static>(
    access_level: AccessLevel,
    path: &'static str,
    page: fn(WebRequest) -> F,
) -> Route {
    Route { access_level, path, page: handler(page), action: None, takes_files: false }
}

impl Route {
    fn with_action<F: Future<Output = PageResult> + Send + 'static>(self, action: fn(WebRequest) -> F) -> Route {
        Route { action: Some(handler(action)), ..self }
    }

    fn with_files(self) -> Route {
        Route { takes_files: true, ..self }
    }
}

/// Returns each page's path and whether it accepts a form. A test compares these with its own list of access rules.
pub fn site_routes() -> Vec<(&'static str, bool)> {
    table().iter().map(|route| (route.path, route.action.is_some())).collect()
}

pub(crate) fn routes(base: &str) -> Router<Arc<Server>> {
    let serve = |route: Route| move |State(server), request: Request| access::serve(server, route, request);
    let mut router = Router::new().fallback(serve(page(Anyone, "", |_| async { Err(response::PageError::NotFound) })));
    for route in table() {
        let methods = if route.action.is_some() { MethodFilter::GET.or(MethodFilter::POST) } else { MethodFilter::GET };
        router = router.route(&format!("{base}{}", route.path), on(methods, serve(route)));
    }
    for (name, kind, content) in view::layout::ASSETS {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=86400")];
        router = router.route(&format!("{base}{name}"), get((headers, content)));
    }
    router.layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
}

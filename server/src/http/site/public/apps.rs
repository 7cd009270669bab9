//! The page that lists the app versions that volunteers may be sent.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::list::{page_of, table, text};
use crate::http::site::view::{Tone, badge, cells};
use maud::html;
use muster_protocol::Resource;
use std::collections::HashMap;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let mut session = web.read().await?;
    let project_config = web.project().project_config();
    let apps = session.apps().await?;
    let platforms = HashMap::<_, _>::from_iter(session.platforms().await?);
    let served = apps.values().filter(|app| !app.settings.deprecated).flat_map(|app| {
        let served = app.current_versions(&project_config.classes);
        app.versions
            .iter()
            .filter(move |version| served.iter().any(|&(id, _)| id == version.id))
            .map(move |version| (app, version))
    });
    let (served, pager) = page_of(&web, served);
    let rows = served.into_iter().map(|(app, version)| {
        let device = project_config.classes.resource(&version.plan_class).unwrap_or(Resource::CPU);
        let is_test = app.settings.beta || version.settings.beta;
        cells![
            html! {
                (app.name) " " (version.number) @if is_test { " " (badge(Tone::Busy, "test")) }
                small { (version.plan_class) }
            },
            device,
            platforms.get(&version.platform).unwrap_or(&version.platform),
        ]
    });
    let columns = [text("Application"), text("Runs on"), text("System")];
    let body = html! {
        p { "Each computer is sent the versions that suit it best. You can choose applications and devices in your preferences." }
        (table(columns, rows, "There are no applications yet.")) (pager)
    };
    response::page("Applications", body)
}

//! `server_status.php`, in the XML that monitoring sites and BOINC's bindings read.

use super::xml;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageResult, redirect};
use crate::http::{CREDIT_PER_GFLOPS_DAY, Server};
use muster_db::{Backlog, Census, SiteStatus, WorkerKind};
use muster_model::App;
use muster_project::Trigger;
use muster_protocol::xml::XmlWriter;
use muster_protocol::{AppId, Time};
use std::collections::BTreeMap;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let is_given = |name| web.query.has(name) || web.form.has(name);
    if !is_given("xml") && !is_given("counts") {
        return redirect("status");
    }
    let now = muster_project::now();
    let status = web.server.project.database.site_status(now).await?;
    let apps = web.read().await?.apps().await?;
    let document =
        if is_given("counts") { job_counts(&status) } else { server_status(&web.server, &status, &apps, now) };
    xml(format!("<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n{document}"))
}

fn write_instances<'x>(xml: &'x mut XmlWriter, status: &SiteStatus) -> &'x mut XmlWriter {
    let backlog = Backlog::of_all(&status.backlogs);
    xml.leaf("results_ready_to_send", backlog.unsent).leaf("results_in_progress", backlog.in_progress)
}

fn job_counts(status: &SiteStatus) -> String {
    XmlWriter::document("job_counts", |xml| {
        write_instances(xml, status);
        if let Some(census) = &status.census {
            xml.leaf("results_need_file_delete", census.instances_to_delete);
        }
        xml.leaf("wus_need_validate", status.to_validate).leaf("wus_need_assimilate", status.to_assimilate);
        if let Some(census) = &status.census {
            xml.leaf("wus_need_file_delete", census.to_delete);
        }
    })
}

fn server_status(server: &Server, status: &SiteStatus, apps: &BTreeMap<AppId, App>, now: Time) -> String {
    let url = url::Url::parse(server.project.config().master_url.as_str()).ok();
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
    let runs = |trigger| !server.project.is_stopped(trigger);
    let routes =
        [("Download server", true), ("Upload server", runs(Trigger::Uploads)), ("Scheduler", runs(Trigger::Scheduler))];
    let workers =
        WorkerKind::ALL.map(|worker| (worker.name(), server.workers.contains(&worker) && runs(Trigger::Daemons)));
    let backlog_hours = status.next_expiry.map_or(0.0, |expiry| now.since(expiry).as_secs_f64() / 3600.0);
    XmlWriter::document("server_status", |xml| {
        xml.element("daemon_status", |xml| {
            for (command, runs) in routes.into_iter().chain(workers) {
                let status = if runs { "running" } else { "disabled" };
                xml.element("daemon", |xml| _ = xml.leaf("host", host).leaf("command", command).leaf("status", status));
            }
        });
        xml.element("database_file_states", |xml| {
            write_instances(xml, status)
                .leaf("workunits_waiting_for_validation", status.to_validate)
                .leaf("workunits_waiting_for_assimilation", status.to_assimilate);
            if let Some(census) = &status.census {
                xml.leaf("workunits_waiting_for_deletion", census.to_delete)
                    .leaf("results_waiting_for_deletion", census.instances_to_delete);
            }
            xml.leaf("transitioner_backlog_hours", format_args!("{backlog_hours:.2}"));
            if let Some(census) = &status.census {
                write_populations(xml, census);
            }
            xml.element("tasks_by_app", |xml| {
                for app in apps.values().filter(|app| !app.settings.deprecated) {
                    xml.element("app", |xml| write_app(xml, app, status));
                }
            });
        });
    })
}

fn write_populations(xml: &mut XmlWriter, census: &Census) {
    for (kind, population) in [("users", &census.users), ("hosts", &census.hosts)] {
        xml.leaf(&format!("{kind}_with_recent_credit"), population.with_recent_credit)
            .leaf(&format!("{kind}_with_credit"), population.with_credit)
            .leaf(&format!("{kind}_registered_in_past_24_hours"), population.new);
    }
    let gflops = census.users.recent_credit / CREDIT_PER_GFLOPS_DAY;
    xml.leaf("current_floating_point_speed", format_args!("{gflops:.2}"));
    xml.leaf("counted_at", census.taken_at.unix_seconds());
}

fn write_app(xml: &mut XmlWriter, app: &App, status: &SiteStatus) {
    let backlog = status.backlogs.get(&app.id).copied().unwrap_or_default();
    xml.leaf("id", app.id)
        .leaf("name", &app.name)
        .leaf("unsent", backlog.unsent)
        .leaf("in_progress", backlog.in_progress);
    if let Some(runs) = status.census.as_ref().and_then(|census| census.apps.get(&app.id)) {
        let mean = runs.total_seconds / runs.instances as f64;
        for (name, seconds) in
            [("avg_runtime", mean), ("min_runtime", runs.min_seconds), ("max_runtime", runs.max_seconds)]
        {
            // In hours, rounded up to a hundredth.
            xml.leaf(name, format_args!("{:.2}", (seconds / 36.0).ceil() / 100.0));
        }
        xml.leaf("users", runs.users);
    }
}

//! `server_status.php`, in the XML that monitoring sites and BOINC's bindings read.

use super::xml;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageResult, redirect};
use crate::http::status_cache::Counts;
use crate::http::{CREDIT_PER_GFLOPS_DAY, Server};
use muster_db::{AppActivity, SiteStatus, WorkerKind};
use muster_model::App;
use muster_project::Trigger;
use muster_protocol::xml::XmlWriter;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let is_given = |name| web.query.has(name) || web.form.has(name);
    if !is_given("xml") && !is_given("counts") {
        return redirect("status");
    }
    let counts = web.server.status_cache.counts(&web.server.project.database).await?;
    let document = if is_given("counts") { job_counts(&counts.status) } else { server_status(&web.server, &counts) };
    xml(format!("<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n{document}"))
}

fn write_instances<'x>(xml: &'x mut XmlWriter, status: &SiteStatus) -> &'x mut XmlWriter {
    let sum = |count: fn(&AppActivity) -> u64| status.apps.values().map(count).sum::<u64>();
    xml.leaf("results_ready_to_send", sum(|app| app.unsent)).leaf("results_in_progress", sum(|app| app.in_progress))
}

fn job_counts(status: &SiteStatus) -> String {
    XmlWriter::document("job_counts", |xml| {
        write_instances(xml, status)
            .leaf("results_need_file_delete", status.instances_to_delete)
            .leaf("wus_need_validate", status.to_validate)
            .leaf("wus_need_assimilate", status.to_assimilate)
            .leaf("wus_need_file_delete", status.to_delete);
    })
}

fn server_status(server: &Server, Counts { status, apps, at }: &Counts) -> String {
    let url = url::Url::parse(server.project.config().master_url.as_str()).ok();
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
    let runs = |trigger| !server.project.is_stopped(trigger);
    let routes =
        [("Download server", true), ("Upload server", runs(Trigger::Uploads)), ("Scheduler", runs(Trigger::Scheduler))];
    let workers =
        WorkerKind::ALL.map(|worker| (worker.name(), server.workers.contains(&worker) && runs(Trigger::Daemons)));
    let backlog_hours = status.next_expiry.map_or(0.0, |expiry| at.since(expiry).as_secs_f64() / 3600.0);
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
                .leaf("workunits_waiting_for_assimilation", status.to_assimilate)
                .leaf("workunits_waiting_for_deletion", status.to_delete)
                .leaf("results_waiting_for_deletion", status.instances_to_delete)
                .leaf("transitioner_backlog_hours", format_args!("{backlog_hours:.2}"));
            for (kind, population) in [("users", &status.users), ("hosts", &status.hosts)] {
                xml.leaf(&format!("{kind}_with_recent_credit"), population.with_recent_credit)
                    .leaf(&format!("{kind}_with_credit"), population.with_credit)
                    .leaf(&format!("{kind}_registered_in_past_24_hours"), population.new);
            }
            let gflops = status.users.recent_credit / CREDIT_PER_GFLOPS_DAY;
            xml.leaf("current_floating_point_speed", format_args!("{gflops:.2}"));
            xml.element("tasks_by_app", |xml| {
                for app in apps.values().filter(|app| !app.settings.deprecated) {
                    xml.element("app", |xml| {
                        write_app(xml, app, status.apps.get(&app.id).unwrap_or(&AppActivity::default()))
                    });
                }
            });
        });
    })
}

fn write_app(xml: &mut XmlWriter, app: &App, activity: &AppActivity) {
    xml.leaf("id", app.id)
        .leaf("name", &app.name)
        .leaf("unsent", activity.unsent)
        .leaf("in_progress", activity.in_progress);
    if let Some(times) = activity.run_times {
        for (name, seconds) in [("avg_runtime", times.mean), ("min_runtime", times.min), ("max_runtime", times.max)] {
            // In hours, rounded up to a hundredth.
            xml.leaf(name, format_args!("{:.2}", (seconds / 36.0).ceil() / 100.0));
        }
        xml.leaf("users", activity.users);
    }
}

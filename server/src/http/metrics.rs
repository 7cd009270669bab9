//! Metrics for Prometheus: this server's own requests, and the whole project's counts.

use super::faults::plain_text_response;
use super::{Server, ServerState, api};
use crate::logged_error::LoggedError;
use crate::net::origin::RequestOrigin;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_db::{ActivityPeriod, Measure};
use muster_project::error::ProjectError;
use prometheus::core::Collector;
use prometheus::{Gauge, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

const MAX_JOBS_COUNTED: u64 = 100_000;

pub(super) async fn page(State(server): ServerState, origin: RequestOrigin, headers: HeaderMap) -> Response {
    let answer = async {
        let is_allowed_address = server.project.config().site.metrics_readers.contains(origin.address);
        let is_allowed =
            is_allowed_address || api::bearer_submitter(&server, &headers).await?.is_some_and(|caller| caller.operator);
        if !is_allowed {
            let message = "Reading the metrics requires a token from `muster token create --admin`, or an address listed in <metrics_from>.\n";
            return Ok((StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], message).into_response());
        }
        let text = gather(&server).await?;
        Ok::<_, ProjectError>(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
    };
    answer.await.unwrap_or_else(|error| plain_text_response(LoggedError::log("cannot serve the metrics", &error)))
}

async fn gather(server: &Server) -> anyhow::Result<String> {
    let registry = Registry::new();
    register(&registry, server.metrics.requests.clone())?;
    register(&registry, server.metrics.turned_away.clone())?;
    let is_up = gather_project(server, &registry)
        .await
        .inspect_err(|error| tracing::warn!(error = %format_args!("{error:#}"), "metrics are incomplete"));
    register(&registry, Gauge::new("muster_database_up", "Whether the database answered")?)?
        .set(u8::from(is_up.is_ok()).into());
    Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
}

async fn gather_project(server: &Server, registry: &Registry) -> anyhow::Result<()> {
    let mut session = server.project.database.snapshot().await?;
    let now = muster_project::now();
    let counter = |name, help, label| register(registry, IntCounterVec::new(Opts::new(name, help), &[label])?);
    let gauge = |name, help, labels| register(registry, IntGaugeVec::new(Opts::new(name, help), labels)?);
    let instances = counter("muster_instances_total", "What has happened to the project's instances", "event")?;
    let refusals =
        counter("muster_refusals_total", "Requests for work that got none, by the deciding reason", "reason")?;
    let known = gauge("muster_known", "The project's users and hosts", &["kind"][..])?;
    for count in session.activity(ActivityPeriod::AllTime, 1, now).await? {
        let name = count.measure.name();
        let amount = count.amount.unsigned_abs();
        match count.measure {
            Measure::Refused => refusals.with_label_values(&[&count.subject]).inc_by(amount),
            Measure::Users | Measure::Hosts if count.subject.is_empty() => {
                known.with_label_values(&[name]).set(count.amount)
            }
            Measure::Users | Measure::Hosts | Measure::Unsent | Measure::InProgress => {}
            _ => instances.with_label_values(&[name]).inc_by(amount),
        }
    }
    let queued = gauge("muster_instances", "Instances that wait or run", &["app", "state"])?;
    let backlogs = session.backlogs().await?;
    for app in session.apps().await?.values() {
        let backlog = backlogs.get(&app.id).copied().unwrap_or_default();
        queued.with_label_values(&[&app.name, "unsent"]).set(backlog.unsent);
        queued.with_label_values(&[&app.name, "in_progress"]).set(backlog.in_progress);
    }
    let waiting = gauge("muster_tasks_waiting", "Tasks that wait for a worker, counted up to 100,000", &["worker"])?;
    let counted = session.jobs_waiting(MAX_JOBS_COUNTED).await?;
    for (worker, jobs) in [("validate", counted.to_validate), ("assimilate", counted.to_assimilate)] {
        waiting.with_label_values(&[worker]).set(jobs.cast_signed());
    }
    Ok(())
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

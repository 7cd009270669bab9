//! Metrics for Prometheus: this server's own requests, and the whole project's counts.

use super::faults::plain_text_response;
use super::legacy::LegacyRoute;
use super::{SCHEDULER_ROUTE, Server, ServerState, UPLOAD_ROUTE, api};
use crate::logged_error::LoggedError;
use crate::net::origin::RequestOrigin;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use muster_db::{ActivityPeriod, Measure};
use muster_project::error::ProjectError;
use prometheus::core::Collector;
use prometheus::{Gauge, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use std::time::Instant;

const LATENCY_BUCKETS_SECONDS: [f64; 9] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0];
const MAX_JOBS_COUNTED: u64 = 100_000;

pub(crate) struct Metrics {
    requests: HistogramVec,
    pub(super) turned_away: IntCounterVec,
}

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Metrics> {
        let requests = HistogramOpts::new("muster_request_seconds", "Time until this server began its answer");
        let turned_away = Opts::new("muster_turned_away_total", "Scheduler requests that this server could not serve");
        Ok(Metrics {
            requests: HistogramVec::new(requests.buckets(LATENCY_BUCKETS_SECONDS.into()), &["route", "status"])?,
            turned_away: IntCounterVec::new(turned_away, &["cause"])?,
        })
    }
}

pub(super) async fn measure(State(server): ServerState, request: Request, next: Next) -> Response {
    let config = server.project.config();
    let path = request.uri().path();
    let relative_path = match LegacyRoute::recognize(&config, request.method(), path) {
        Some(LegacyRoute::Scheduler) => SCHEDULER_ROUTE,
        Some(LegacyRoute::Upload) => UPLOAD_ROUTE,
        Some(LegacyRoute::Download(_)) => "download/",
        None => path.strip_prefix(config.master_url.path()).unwrap_or_default(),
    };
    let kinds = [(SCHEDULER_ROUTE, "scheduler"), (UPLOAD_ROUTE, "upload"), ("download/", "download"), ("api/", "api")];
    let route =
        kinds.into_iter().find(|(prefix, _)| relative_path.starts_with(prefix)).map_or("site", |(_, kind)| kind);
    let started = Instant::now();
    let response = next.run(request).await;
    let labels = [route, &response.status().as_u16().to_string()];
    server.metrics.requests.with_label_values(&labels).observe(started.elapsed().as_secs_f64());
    response
}

pub(super) async fn page(State(server): ServerState, origin: RequestOrigin, headers: HeaderMap) -> Response {
    let answer = async {
        let is_allowed_address = server.project.config().site.metrics_readers.contains(origin.address);
        if !is_allowed_address
            && !api::authenticate_bearer(&server, &headers).await?.is_some_and(|caller| caller.operator)
        {
            let message = "Reading the metrics requires a token from `muster token create --admin`, or an address listed in <metrics_from>.\n";
            return Ok((StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], message).into_response());
        }
        Ok::<_, ProjectError>(
            ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], gather(&server).await?).into_response(),
        )
    };
    answer.await.unwrap_or_else(|error| plain_text_response(LoggedError::log("cannot serve the metrics", &error)))
}

async fn gather(server: &Server) -> anyhow::Result<String> {
    let registry = Registry::new();
    register(&registry, server.metrics.requests.clone())?;
    register(&registry, server.metrics.turned_away.clone())?;
    let is_up = gather_project(server, &registry)
        .await
        .inspect_err(|error| tracing::warn!("metrics are incomplete: {error:#}"));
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

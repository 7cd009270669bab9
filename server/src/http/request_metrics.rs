//! What this server measures of its own requests.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts};

const LATENCY_BUCKETS_SECONDS: [f64; 9] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0];

pub(crate) struct RequestMetrics {
    pub(super) requests: HistogramVec,
    pub(super) turned_away: IntCounterVec,
}

impl RequestMetrics {
    pub(crate) fn new() -> prometheus::Result<RequestMetrics> {
        let requests = HistogramOpts::new("muster_request_seconds", "Time until this server began its answer");
        let turned_away = Opts::new("muster_turned_away_total", "Scheduler requests that this server could not serve");
        Ok(RequestMetrics {
            requests: HistogramVec::new(requests.buckets(LATENCY_BUCKETS_SECONDS.into()), &["route", "status"])?,
            turned_away: IntCounterVec::new(turned_away, &["cause"])?,
        })
    }
}

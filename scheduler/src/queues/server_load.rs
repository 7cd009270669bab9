//! Estimates how many calls the server can afford to ask for, from the time that its rounds take.

use std::time::Duration;

/// The calls that the server asks for may take this share of its time, even if each needs a round of its own.
const SHARE_FOR_CALLS: f64 = 0.25;
/// The lower bound keeps a lab prompt after a stall. The upper bound spares the project's network.
const MIN_CALLS_PER_SECOND: f64 = 2.0;
const MAX_CALLS_PER_SECOND: f64 = 200.0;
/// The weight of the latest round in the mean.
const LATEST_ROUND_WEIGHT: f64 = 0.02;
/// The mean starts from what a small server on PostgreSQL takes.
const INITIAL_ROUND_SECONDS: f64 = 0.0125;

/// The mean length of the server's recent rounds. Rounds are longer on a slower machine, and grow with the load.
#[derive(Clone, Copy, Debug)]
pub struct ServerLoad {
    round_seconds: f64,
}

impl Default for ServerLoad {
    fn default() -> ServerLoad {
        ServerLoad { round_seconds: INITIAL_ROUND_SECONDS }
    }
}

impl ServerLoad {
    pub fn record_round(&mut self, length: Duration) {
        self.round_seconds += LATEST_ROUND_WEIGHT * (length.as_secs_f64() - self.round_seconds);
    }

    /// Returns the time over which one call from each of the hosts must be spread.
    pub(crate) fn time_for_calls(self, hosts: u64) -> Duration {
        let per_second = (SHARE_FOR_CALLS / self.round_seconds).clamp(MIN_CALLS_PER_SECOND, MAX_CALLS_PER_SECOND);
        Duration::from_secs_f64(hosts as f64 / per_second)
    }
}

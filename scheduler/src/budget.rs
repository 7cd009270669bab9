//! What a host has asked for and has room for, run down as tasks are chosen.

use crate::{App, Refusal};
use muster_config::Config;
use muster_protocol::request::{Demand, Request};
use muster_validator::Cost;
use std::time::Duration;

/// For a host that claims no speed.
const ASSUMED_FLOPS: f64 = 3.3e9;
/// A faster claim would shorten run-time estimates and so draw more work.
const FASTEST_BELIEVED: f64 = 2e10;
/// A faster claim earns no more credit.
const FASTEST_PAID: f64 = 1e10;
/// The client stops asking at this many runnable tasks.
const MOST_TASKS: u32 = 1000;

pub(crate) struct Budget {
    demand: Demand,
    tasks: u32,
    disk: u64,
    memory: u64,
    cores: f64,
    availability: f64,
    ignore_deadlines: bool,
    pub(crate) flops: f64,
}

impl Budget {
    pub(crate) fn new(request: &Request, config: &Config) -> Budget {
        let capacity = &request.capacity;
        let cores = capacity.cores.min(config.max_cores);
        let unreserved = capacity.disk_free.saturating_sub(capacity.disk_reserve.max(config.disk_reserve));
        let claimed = request.profile.flops;
        Budget {
            demand: request.cpu,
            tasks: match config.max_per_reply_per_core {
                0 => MOST_TASKS,
                per_core => per_core.saturating_mul(cores).min(MOST_TASKS),
            },
            disk: capacity.disk_allowance.map_or(unreserved, |allowance| allowance.min(unreserved)),
            memory: capacity.memory,
            cores: request.profile.cores.into(),
            availability: capacity.availability,
            ignore_deadlines: config.ignore_deadlines,
            flops: if claimed > 0.0 { claimed.min(FASTEST_BELIEVED) } else { ASSUMED_FLOPS },
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.tasks > 0 && self.demand.is_open()
    }

    pub(crate) fn paid_flops(&self) -> f64 {
        self.flops.min(FASTEST_PAID)
    }

    /// About how many more tasks of this cost it would take.
    pub(crate) fn appetite(&self, cost: &Cost) -> usize {
        let wanted = (self.demand.seconds / self.duration(cost)).max(self.demand.idle_devices);
        wanted.ceil().clamp(1.0, self.tasks.max(1).into()) as usize
    }

    /// Whether one more task fits, if it has `time` to come back.
    pub(crate) fn admits(&self, app: &App, cost: &Cost, time: Duration) -> Result<(), Refusal> {
        let app = || app.name.clone();
        let (needed_seconds, allowed_seconds) = (self.demand.delay + self.duration(cost), time.as_secs_f64());
        if cost.memory > self.memory {
            Err(Refusal::Memory { app: app(), needed: cost.memory, usable: self.memory })
        } else if cost.disk > self.disk {
            Err(Refusal::Disk { app: app(), needed: cost.disk, usable: self.disk })
        } else if self.demand.delay > 0.0 && needed_seconds > allowed_seconds && !self.ignore_deadlines {
            // An idle host always gets one task, or a poor estimate would keep it idle for ever.
            Err(Refusal::Deadline { app: app(), needed_seconds, allowed_seconds })
        } else {
            Ok(())
        }
    }

    pub(crate) fn spend(&mut self, cost: &Cost) {
        let duration = self.duration(cost);
        self.demand.seconds -= duration;
        self.demand.idle_devices -= 1.0;
        self.demand.delay += duration / self.cores;
        self.disk = self.disk.saturating_sub(cost.disk);
        self.tasks = self.tasks.saturating_sub(1);
    }

    fn duration(&self, cost: &Cost) -> f64 {
        cost.fpops_estimate / self.flops / self.availability
    }
}

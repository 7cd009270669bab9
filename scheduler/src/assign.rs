//! Marks an instance as in progress on the host and adds it to the reply.

use crate::estimate::MOST_TIMES_THEORY;
use crate::offer::Offer;
use crate::{App, Stock, Tenancy, Visit};
use muster_protocol::JobId;
use muster_protocol::names::instance_name;
use muster_protocol::reply::Task;
use muster_validator::{Assignment, Cost, InstanceState, Job, SHORTEST_LIMIT_SECONDS};
use rand::RngExt;
use std::time::Duration;

impl Visit<'_> {
    /// Sends an instance for the first time, and counts it against the host's quota and the account's limits.
    pub(crate) fn send(&mut self, stock: &mut Stock, app: &App, id: JobId, number: u32, offer: &Offer, time: Duration) {
        let Some((job, spread)) = stock.job_with_spread(id) else { return };
        self.count_in_spread(job, spread);
        let upload_token = self.random.random_range(0..i64::MAX);
        self.assign(job, number, offer, upload_token, time);
        let version = offer.key.version.filter(|_| app.settings.homogeneous_app_version);
        job.commit(self.redundancy_class(app).ok().flatten(), version);
        // A targeted job may have no second host to go to. muster's first release imported some targeted jobs with
        // adaptive replication.
        if job.is_unreplicated() && job.traits.target.is_none() && !self.is_trusted(offer) {
            job.replicate(self.config(), self.setting.now);
        }
        self.count_against_quota(&offer.key);
        if let Some((sent, allowed)) = self.quota(&offer.key).filter(|_| self.config().logging.quotas) {
            self.served
                .log
                .push(format!("{} on the {}: {sent} of today's {allowed} sent", app.name, offer.usage.resource));
        }
        if offer.terms.exclusive {
            self.budget.close();
        }
        let account = self.account_mut(stock);
        account.in_progress += 1;
        account.sent_today += 1;
        self.settle(stock, id);
    }

    pub(crate) fn assign(&mut self, job: &mut Job, number: u32, offer: &Offer, upload_token: i64, time: Duration) {
        let now = self.setting.now;
        let host = &self.caller.host;
        let cost = job.cost;
        let terms = offer.terms;
        let expected = offer.expected_seconds(&cost);
        let memory = if terms.reserves_memory { terms.memory } else { 0 };
        let Some(instance) = job.instance_mut(number) else { return };
        instance.state = InstanceState::InProgress;
        instance.assignment = Some(Assignment {
            host: host.id,
            user: host.user,
            version: offer.key.version,
            resource: offer.usage.resource.clone(),
            cores: terms.cores,
            devices: terms.devices,
            speedup: terms.speedup,
            memory,
            expected_seconds: expected,
            upload_token,
            sent_at: now,
            expires_at: now + time + self.config().grace_period,
            flops_estimate: offer.peak.capped,
            claimed_flops: offer.peak.claimed,
            core_cap: self.setting.catalog.speeds.core_cap(),
        });
        if let Some(workload) = &mut self.workload {
            workload.add(self.budget.duration(offer, &cost), time.as_secs_f64());
        }
        self.budget.spend(offer, &cost);
        self.in_progress.add(&Tenancy {
            app: job.app,
            resource: offer.usage.resource.clone(),
            memory,
            exclusive: terms.exclusive,
        });
        self.sticky_files.extend(job.layout.sticky_names());

        let limit = time_limit(&cost, offer);
        if self.config().logging.sends {
            let name = instance_name(&job.name, number);
            self.served.log.push(format!("sent {name}: estimated to run {expected:.0} s, and at most {limit:.0} s"));
        }
        self.served.reply.tasks.push(Task {
            job_name: job.name.clone(),
            instance: number,
            upload_token,
            deadline: now + time,
            version: offer.version.clone(),
            // The client divides the estimate and the bound by `version.flops`, so both are scaled to that speed.
            fpops_estimate: (cost.fpops_estimate * (offer.version.flops / offer.flops))
                .min(terms.time_limit.unwrap_or(f64::INFINITY) * offer.version.flops),
            fpops_bound: limit * offer.version.flops,
            memory: terms.memory,
            disk: cost.disk,
            keywords: job.traits.keywords.clone(),
            layout: job.layout.clone(),
            particulars: job.particulars.clone(),
        });
    }

    /// Applies the effects of a job's changes to this host's records, the submitter's usage and the round's queues.
    pub(crate) fn settle(&mut self, stock: &mut Stock, id: JobId) {
        let quota = self.config().dispatch.daily_quota;
        for event in stock.job_mut(id).map(|job| std::mem::take(&mut job.effects.events)).unwrap_or_default() {
            self.records.note(&event, quota);
        }
        stock.recharge(id, self.setting);
        stock.requeue(id);
    }
}

/// Returns the run time, in seconds, after which the client aborts the instance.
fn time_limit(cost: &Cost, offer: &Offer) -> f64 {
    let by_bound = |bound: f64| bound.max(cost.fpops_estimate * offer.spread) / offer.flops;
    // The client divides the bound by the speed in the latest reply, so an instance that has only a deadline is given
    // enough for the highest speed that a later reply could name.
    let by_deadline =
        cost.time_allowed.as_secs_f64() * (MOST_TIMES_THEORY * offer.usage.projected_flops / offer.flops).max(1.0);
    let limits = offer.terms.time_limit.into_iter().chain(cost.fpops_bound.map(by_bound));
    limits.reduce(f64::min).unwrap_or(by_deadline).max(SHORTEST_LIMIT_SECONDS)
}

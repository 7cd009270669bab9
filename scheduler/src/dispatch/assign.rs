//! Marks an instance as in progress on the host and adds it to the reply.

use crate::filters::partners::preferred_kind;
use crate::versions::estimate::MAX_MEASURED_SPEED_RATIO;
use crate::versions::{VersionMatch, missing_archive_bytes};
use crate::{RequestContext, ResourceUse, WorkingSet};
use muster_model::App;
use muster_protocol::JobId;
use muster_protocol::names::instance_name;
use muster_protocol::reply::SentInstance;
use muster_validator::{Assignment, Cost, InstanceState, Job, MIN_TIME_LIMIT_SECONDS};
use rand::RngExt;
use std::time::Duration;

impl RequestContext<'_> {
    /// Sends an instance for the first time, and records that in the round's working set.
    pub(super) fn send(
        &mut self,
        working_set: &mut WorkingSet,
        app: &App,
        id: JobId,
        number: u32,
        matched: &VersionMatch,
        time: Duration,
    ) {
        let Some((job, spread)) = working_set.job_with_spread(id) else { return };
        if let Some(spread) = spread {
            spread.count(job, self.inputs.caller.host.id);
        }
        self.send_instance(app, job, number, matched, time);
        let account = working_set.account_mut(self.inputs.caller.user.id);
        account.in_progress += 1;
        account.sent_today += 1;
        self.apply_job_effects(working_set, id);
    }

    /// Sends an instance for the first time, and counts it against the host's quota.
    pub(super) fn send_instance(
        &mut self,
        app: &App,
        job: &mut Job,
        number: u32,
        matched: &VersionMatch,
        time: Duration,
    ) {
        let archives = missing_archive_bytes(&self.state, app, matched);
        self.state.budget.disk = self.state.budget.disk.saturating_sub(archives);
        let upload_token = self.rng.random_range(0..i64::MAX);
        self.assign(job, number, matched, upload_token, time);
        self.bind_other_instances(app, job, matched);
        self.state.records.count_against_quota(&matched.key, self.inputs.today());
        if self.inputs.config().logging.quotas
            && let Some((sent, allowed)) = self.state.quota(&self.inputs, &matched.key)
        {
            let resource = &matched.usage.resource;
            self.outcome.log.push(format!("{} on the {resource}: sent {sent} of today's quota of {allowed}", app.name));
        }
        if matched.grant.exclusive {
            self.state.budget.close();
        }
    }

    /// Decides how many other instances the job needs and what may run them, now that this host has one.
    pub(super) fn bind_other_instances(&mut self, app: &App, job: &mut Job, matched: &VersionMatch) {
        let version = matched.key.version.filter(|_| app.settings.homogeneous_app_version);
        job.commit_to(self.inputs.redundancy_class(app).ok().flatten(), version);
        // A targeted job may have no second host to go to. muster's first release imported some targeted jobs with
        // adaptive replication.
        if job.is_unreplicated()
            && job.attributes.target.is_none()
            && !self.state.is_trusted(&self.inputs, &matched.key)
        {
            job.replicate(self.inputs.config(), self.inputs.round.now);
        }
        job.prefer_kind(preferred_kind(&self.inputs, app, job));
    }

    /// Assigns a new or a lost instance to the host.
    pub(super) fn assign(
        &mut self,
        job: &mut Job,
        number: u32,
        matched: &VersionMatch,
        upload_token: i64,
        time: Duration,
    ) {
        let now = self.inputs.round.now;
        let host = &self.inputs.caller.host;
        let cost = job.cost;
        let grant = matched.grant;
        let load = matched.load(&cost);
        let expected_seconds = load.seconds;
        let memory = if grant.reserves_memory { grant.memory } else { 0 };
        let Some(instance) = job.instance_mut(number) else { return };
        instance.state = InstanceState::InProgress;
        instance.assignment = Some(Assignment {
            host: host.id,
            user: host.user,
            version: matched.key.version,
            resource: matched.usage.resource.clone(),
            cores: grant.cores,
            devices: grant.devices,
            speedup: grant.speedup,
            memory,
            expected_seconds,
            upload_token,
            sent_at: now,
            expires_at: now + time + self.inputs.config().grace_period,
            flops_estimate: matched.peak.capped,
            claimed_flops: matched.peak.claimed,
            core_cap: self.inputs.round.catalog.speeds.core_cap(),
            group: None,
        });
        if let Some(workload) = &mut self.state.workload {
            workload.add(self.state.budget.duration(load), time.as_secs_f64());
        }
        self.state.budget.deduct(load);
        self.state.in_progress.add(&ResourceUse {
            app: job.app,
            resource: matched.usage.resource.clone(),
            memory,
            exclusive: grant.exclusive,
        });
        if let Some(kept) = &mut self.state.sticky_files {
            kept.extend(job.layout.sticky_names());
        }

        let limit = time_limit(&cost, matched);
        if self.inputs.config().logging.sends {
            let name = instance_name(&job.name, number);
            let line = format!("sent {name}: estimated to run {expected_seconds:.0} s, and at most {limit:.0} s");
            self.outcome.log.push(line);
        }
        let fpops = grant.measured_seconds.map_or(cost.fpops_estimate, |seconds| seconds * matched.flops);
        self.outcome.reply.instances.push(SentInstance {
            job_name: job.name.clone(),
            number,
            upload_token,
            deadline: now + time,
            version: matched.version.clone(),
            // The client divides the estimate and the bound by `version.flops`, so both are scaled to that speed.
            fpops_estimate: (fpops * (matched.version.flops / matched.flops))
                .min(grant.time_limit.unwrap_or(f64::INFINITY) * matched.version.flops),
            fpops_bound: limit * matched.version.flops,
            memory: grant.memory,
            disk: cost.disk,
            keywords: job.attributes.keywords.clone(),
            layout: job.layout.clone(),
            payload: job.payload.clone(),
            group: None,
        });
    }

    /// Applies the effects of a job's changes to this host's records, the submitter's usage and the round's queues.
    pub(super) fn apply_job_effects(&mut self, working_set: &mut WorkingSet, id: JobId) {
        let quota = self.inputs.config().dispatch.daily_quota;
        for event in working_set.job_mut(id).map(|job| std::mem::take(&mut job.effects.events)).unwrap_or_default() {
            self.state.records.apply_event(&event, quota);
        }
        working_set.update_charges(id, self.inputs.round);
        working_set.requeue(id);
    }
}

/// Returns the run time, in seconds, after which the client aborts the instance.
fn time_limit(cost: &Cost, matched: &VersionMatch) -> f64 {
    let limits = matched.grant.time_limit.into_iter().chain(bound_limit(cost, matched));
    limits.reduce(f64::min).unwrap_or(deadline_limit(cost, matched)).max(MIN_TIME_LIMIT_SECONDS)
}

/// Returns the run time that the job's bound on operations allows.
pub(super) fn bound_limit(cost: &Cost, matched: &VersionMatch) -> Option<f64> {
    cost.fpops_bound.map(|bound| bound.max(cost.fpops_estimate * matched.max_runtime_ratio) / matched.flops)
}

/// Returns the limit for an instance that has only a deadline. The client divides the bound by the speed in the latest
/// reply, so this is enough for the highest speed that a later reply could name.
pub(super) fn deadline_limit(cost: &Cost, matched: &VersionMatch) -> f64 {
    cost.time_allowed.as_secs_f64()
        * (MAX_MEASURED_SPEED_RATIO * matched.usage.projected_flops / matched.flops).max(1.0)
}

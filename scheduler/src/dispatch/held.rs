//! Reconciles the instances that a host says it holds with the server's records: sends aborts and handles lost
//! instances.

use super::choice::VersionChoice;
use super::reports;
use crate::versions::{LostInstance, SendPurpose, VersionQuery};
use crate::{HeldInstance, Queue, QueueRef, Recognition, RequestContext, WorkingSet, filters};
use muster_config::Config;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::reply::{Abort, Message};
use muster_protocol::request::SchedulerRequest;
use muster_validator::{Assignment, InstanceState, Job};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);

impl HeldInstance {
    fn name(&self) -> (&str, u32) {
        (&self.job_name, self.key.number)
    }
}

/// Returns the in-progress instances that the host neither lists nor reports. Nothing counts as lost if the request has
/// no list.
fn lost<'a>(request: &SchedulerRequest, held: &'a [HeldInstance]) -> Vec<&'a HeldInstance> {
    let Some(listed) = &request.held else { return Vec::new() };
    let mentioned = listed.iter().chain(request.reports.iter().map(|report| &report.name));
    let mentioned: HashSet<_> = mentioned.filter_map(|name| split_instance_name(name)).collect();
    held.iter().filter(|held| !mentioned.contains(&held.name())).collect()
}

/// Returns each instance name that the host lists, with the server's record if the instance is in progress there.
fn listed<'a>(
    request: &'a SchedulerRequest,
    held: &'a [HeldInstance],
) -> impl Iterator<Item = (&'a String, Option<&'a HeldInstance>)> {
    let records: HashMap<_, _> = held.iter().map(|held| (held.name(), held)).collect();
    let record = move |name| split_instance_name(name).and_then(|name| records.get(&name).copied());
    request.held.iter().flatten().map(move |name| (name, record(name)))
}

impl RequestContext<'_> {
    /// Returns the names of the jobs that a request may read or change, apart from those that it takes from queues.
    pub fn jobs_needed<'r>(request: &'r SchedulerRequest, held: &'r [HeldInstance], config: &Config) -> Vec<&'r str> {
        let reported = reports::accepted(request, config).iter().map(|report| &report.name);
        let unrecorded = listed(request, held).filter(|(_, record)| config.dispatch.send_aborts && record.is_none());
        let named = reported.chain(unrecorded.map(|(name, _)| name)).filter_map(|name| split_instance_name(name));
        named.map(|(job, _)| job).chain(lost(request, held).into_iter().map(|held| held.job_name.as_str())).collect()
    }

    pub(super) fn abort_unwanted(&mut self, held: &[HeldInstance], working_set: &mut WorkingSet) {
        if !self.inputs.config().dispatch.send_aborts {
            return;
        }
        for (name, record) in listed(self.inputs.request, held) {
            // A started instance is left to finish if it could still earn credit.
            let even_if_started = match record {
                Some(record) if record.job_failures.any() => true,
                Some(record) if record.job_has_canonical => false,
                Some(_) => continue,
                None => !self.may_finish_late(name, working_set),
            };
            self.outcome.reply.aborts.push(Abort { name: name.clone(), even_if_started });
        }
        if let count @ 1.. = self.outcome.reply.aborts.iter().filter(|abort| abort.even_if_started).count() {
            self.add_message(format!("Aborting {count} of this computer's tasks, which the project no longer needs."));
        }
    }

    /// Whether the named instance is overdue on this host but could still earn credit. An instance that is long overdue
    /// is assumed to be a program that never ends.
    fn may_finish_late(&self, name: &str, working_set: &mut WorkingSet) -> bool {
        let found = split_instance_name(name).and_then(|(job, number)| Some((working_set.job_by_name(job)?.0, number)));
        found.is_some_and(|(job, number)| {
            let overdue = job.instance(number).filter(|instance| instance.state == InstanceState::NoReply);
            let sent = overdue
                .and_then(|instance| instance.assignment.as_ref())
                .filter(|sent| sent.host == self.inputs.caller.host.id);
            let is_in_time =
                |sent: &Assignment| self.inputs.round.now <= sent.expires_at + job.cost.time_allowed.max(DAY);
            sent.is_some_and(is_in_time) && !job.progress.failures.any() && !job.is_too_late_to_compare()
        })
    }

    pub(super) fn recover_lost(&mut self, held: &[HeldInstance], missed_a_reply: bool, working_set: &mut WorkingSet) {
        let request = self.inputs.request;
        let config = self.inputs.config();
        let now = self.inputs.round.now;
        let has_rejoined = self.inputs.caller.recognition == Recognition::Rejoined
            && !request.shares_computer
            && request.held.as_ref().is_some_and(Vec::is_empty);
        let limit = config.dispatch.max_per_reply_per_core as usize;
        for lost in lost(request, held) {
            let has_room = limit == 0 || self.outcome.reply.instances.len() < limit;
            let may_resend = (config.dispatch.resend_lost || missed_a_reply) && has_room;
            let Some(job) = working_set.job_mut(lost.key.job) else { continue };
            let instance = job.instance(lost.key.number).filter(|instance| instance.state == InstanceState::InProgress);
            let Some(earlier) = instance.and_then(|instance| instance.assignment.clone()) else { continue };
            let name = instance_name(&lost.job_name, lost.key.number);
            if has_rejoined {
                job.give_up_instance(lost.key.number, InstanceState::Abandoned, config, now);
            } else if !may_resend || !self.state.budget.wants(None) {
                continue;
            } else {
                match self.choose_for_resend(job, &earlier) {
                    Ok((matched, time)) => {
                        self.assign(job, lost.key.number, &matched, earlier.upload_token, time);
                        self.add_message(format!("Sending the lost task {name} again."));
                    }
                    Err(reason) => {
                        job.give_up_instance(lost.key.number, InstanceState::NoReply, config, now);
                        self.add_message(format!("The lost task {name} will not be sent again: {reason}."));
                    }
                }
            }
            let is_given_up =
                job.instance(lost.key.number).is_some_and(|instance| instance.state != InstanceState::InProgress);
            working_set.account_mut(self.inputs.caller.user.id).in_progress -= i64::from(is_given_up);
            self.state.in_progress.remove(&lost.resource_use);
            self.apply_job_effects(working_set, lost.key.job);
        }
    }

    /// Chooses the version and deadline for resending a lost instance, or says why it cannot be resent. The version is
    /// chosen anew. The deadline stays the same if it can still be met.
    fn choose_for_resend(&mut self, job: &Job, earlier: &Assignment) -> Result<VersionChoice, String> {
        let deadline = earlier.expires_at - self.inputs.config().grace_period;
        let time_left = deadline.since(self.inputs.round.now);
        let app = self.inputs.round.catalog.apps.get(&job.app).filter(|_| !job.progress.is_decided());
        let app = app.ok_or("it is no longer needed")?;
        let queue = &Queue::of(job, QueueRef::Hypothetical);
        if time_left.is_zero() {
            return Err("its deadline has passed".into());
        }
        let max_seconds_to_extend = time_left.max(deadline.since(earlier.sent_at) / 2).as_secs_f64();
        let lost = LostInstance { resource: &earlier.resource, time_left, max_seconds_to_extend };
        let query =
            VersionQuery { jobs: job.id.0..=job.id.0, ..VersionQuery::new(app, queue, SendPurpose::Resend(&lost)) };
        filters::queue::check(&self.inputs, &self.state, &mut self.versions, app, queue)
            .and_then(|()| self.choose_version(&query))
            .map_err(|refusal| refusal.describe(&app.name))
    }

    fn add_message(&mut self, text: String) {
        self.outcome.reply.messages.push(Message::log(text));
    }
}

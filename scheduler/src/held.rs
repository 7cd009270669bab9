//! Reconciles the instances that a host says it holds with the server's records: sends aborts and handles lost
//! instances.

use crate::choice::{SendPurpose, VersionChoice, VersionQuery};
use crate::version_match::VersionMatch;
use crate::{Queue, Recognition, RequestContext, ResourceUse, WorkingSet, reports};
use muster_config::Config;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::reply::{Abort, Message};
use muster_protocol::request::SchedulerRequest;
use muster_protocol::{InstanceKey, QueueId};
use muster_validator::{Assignment, Failures, InstanceState, Job};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);

/// An instance that is in progress on a host, by the server's records.
#[derive(Clone, Debug)]
pub struct HeldInstance {
    pub key: InstanceKey,
    pub job_name: String,
    pub resource_use: ResourceUse,
    pub job_has_canonical: bool,
    pub job_failures: Failures,
}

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

    pub(crate) fn abort_unwanted(&mut self, held: &[HeldInstance], working_set: &mut WorkingSet) {
        if !self.config().dispatch.send_aborts {
            return;
        }
        for (name, record) in listed(self.request, held) {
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
                .filter(|sent| sent.host == self.caller.host.id);
            let is_in_time = |sent: &Assignment| self.round.now <= sent.expires_at + job.cost.time_allowed.max(DAY);
            sent.is_some_and(is_in_time) && !job.progress.failures.any() && !job.is_too_late_to_compare()
        })
    }

    pub(crate) fn recover_lost(&mut self, held: &[HeldInstance], missed_a_reply: bool, working_set: &mut WorkingSet) {
        let request = self.request;
        let config = self.config();
        let now = self.round.now;
        let has_rejoined = self.caller.recognition == Recognition::Rejoined
            && !request.shares_computer
            && request.held.as_ref().is_some_and(Vec::is_empty);
        let limit =
            Some(config.dispatch.max_per_reply_per_core as usize).filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        for lost in lost(request, held) {
            let may_resend =
                (config.dispatch.resend_lost || missed_a_reply) && self.outcome.reply.instances.len() < limit;
            let Some(job) = working_set.job_mut(lost.key.job) else { continue };
            let instance = job.instance(lost.key.number).filter(|instance| instance.state == InstanceState::InProgress);
            let Some(earlier) = instance.and_then(|instance| instance.assignment.clone()) else { continue };
            let name = instance_name(&lost.job_name, lost.key.number);
            if has_rejoined {
                job.give_up_instance(lost.key.number, InstanceState::Abandoned, config, now);
            } else if !may_resend || !self.budget.wants(None) {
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
            self.account_mut(working_set).in_progress -= i64::from(is_given_up);
            self.in_progress.remove(&lost.resource_use);
            self.apply_job_effects(working_set, lost.key.job);
        }
    }

    /// Chooses the version and deadline for resending a lost instance, or says why it cannot be resent. The version is
    /// chosen anew. The deadline stays the same if it can still be met.
    fn choose_for_resend(&mut self, job: &Job, earlier: &Assignment) -> Result<VersionChoice, String> {
        let deadline = earlier.expires_at - self.config().grace_period;
        let time_left = deadline.since(self.round.now);
        let app = self.round.catalog.apps.get(&job.app).filter(|_| !job.progress.is_decided());
        let app = app.ok_or("it is no longer needed")?;
        let queue = &Queue::of(job, QueueId(0));
        if time_left.is_zero() {
            return Err("its deadline has passed".into());
        }
        let worth_extending = time_left.max(deadline.since(earlier.sent_at) / 2).as_secs_f64();
        let fit = |context: &Self, matched: &VersionMatch| {
            if queue.attributes.target.is_some() {
                return Ok(time_left);
            }
            // The instance's memory is already reserved, so free memory is not checked.
            context.check_memory(matched)?;
            context.check_disk_and_bandwidth(queue)?;
            let within = |time| context.check_deadline(app, &job.cost, matched, time).map(|()| time);
            let may_extend = context.budget.duration(matched, &job.cost) <= worth_extending;
            within(time_left).or_else(|late| if may_extend { within(job.cost.time_allowed) } else { Err(late) })
        };
        let query =
            VersionQuery { app, queue, jobs: job.id.0..=job.id.0, purpose: SendPurpose::Resend(&earlier.resource) };
        self.admit(app, queue)
            .and_then(|()| self.choose_version_by(&query, fit))
            .map_err(|refusal| refusal.describe(&app.name))
    }

    fn add_message(&mut self, text: String) {
        self.outcome.reply.messages.push(Message::log(text));
    }
}

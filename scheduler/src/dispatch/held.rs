//! Reconciles the instances that a host says it holds with the server's records: sends aborts and handles lost
//! instances.

use super::choice::VersionChoice;
use super::reports;
use crate::versions::{LostInstance, SendPurpose, VersionQuery};
use crate::{HeldInstance, Queue, QueueRef, Recognition, RequestContext, WorkingSet, filters};
use muster_config::Config;
use muster_protocol::group::GroupToken;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::reply::{Abort, Message};
use muster_protocol::request::SchedulerRequest;
use muster_validator::{Assignment, InstanceState, Job};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);

/// The name by which a host knows an instance. The members of a group share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ResultName<'a> {
    Instance(&'a str, u32),
    Group(GroupToken),
}

impl<'a> ResultName<'a> {
    fn new(job: &'a str, number: u32) -> ResultName<'a> {
        GroupToken::of_job_name(job).map_or(ResultName::Instance(job, number), ResultName::Group)
    }

    fn parse(name: &'a str) -> Option<ResultName<'a>> {
        split_instance_name(name).map(|(job, number)| ResultName::new(job, number))
    }

    fn of(held: &'a HeldInstance) -> ResultName<'a> {
        held.group.map_or(ResultName::new(&held.job_name, held.key.number), |(token, _)| ResultName::Group(token))
    }
}

/// Returns the in-progress instances that the host neither lists nor reports. Nothing counts as lost if the request has
/// no list.
fn lost<'a>(request: &SchedulerRequest, held: &'a [HeldInstance]) -> Vec<&'a HeldInstance> {
    let Some(listed) = &request.held else { return Vec::new() };
    let mentioned = listed.iter().chain(request.reports.iter().map(|report| &report.name));
    let mentioned: HashSet<_> = mentioned.filter_map(|name| ResultName::parse(name)).collect();
    held.iter().filter(|held| !mentioned.contains(&ResultName::of(held))).collect()
}

/// How far the project still needs a result that is in progress. A group is needed as much as any of its members.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    CreditOnly,
    Answer,
}

/// Returns each name that the host lists, with its use if it is in progress there.
fn listed<'a>(
    request: &'a SchedulerRequest,
    held: &'a [HeldInstance],
) -> impl Iterator<Item = (&'a String, Option<Use>)> {
    let mut uses = HashMap::new();
    for held in held {
        let own_use = match held.job_has_canonical {
            _ if held.job_failures.any() => Use::None,
            true => Use::CreditOnly,
            false => Use::Answer,
        };
        let greatest = uses.entry(ResultName::of(held)).or_insert(own_use);
        *greatest = own_use.max(*greatest);
    }
    let use_of = move |name| ResultName::parse(name).and_then(|name| uses.get(&name).copied());
    request.held.iter().flatten().map(move |name| (name, use_of(name)))
}

/// Returns the names that the request reports, or lists although they are not in progress.
fn names_to_look_up<'r>(
    request: &'r SchedulerRequest,
    held: &'r [HeldInstance],
    config: &Config,
) -> impl Iterator<Item = &'r String> + use<'r> {
    let send_aborts = config.dispatch.send_aborts;
    let reported = reports::accepted(request, config).iter().map(|report| &report.name);
    let unrecorded = listed(request, held).filter(move |(_, recorded)| send_aborts && recorded.is_none());
    reported.chain(unrecorded.map(|(name, _)| name))
}

impl RequestContext<'_> {
    /// Returns the names of the jobs that a request may read or change, apart from those that it takes from queues and
    /// the members of [`Self::groups_needed`].
    pub fn jobs_needed<'r>(request: &'r SchedulerRequest, held: &'r [HeldInstance], config: &Config) -> Vec<&'r str> {
        let named = names_to_look_up(request, held, config).filter_map(|name| split_instance_name(name));
        named.map(|(job, _)| job).chain(lost(request, held).into_iter().map(|held| held.job_name.as_str())).collect()
    }

    /// Returns the groups whose members a request may read or change.
    pub fn groups_needed(request: &SchedulerRequest, held: &[HeldInstance], config: &Config) -> Vec<GroupToken> {
        let mut names = request.reports.iter().map(|report| &report.name).chain(request.held.iter().flatten());
        if !names.any(|name| GroupToken::of_instance_name(name).is_some()) {
            return Vec::new();
        }
        names_to_look_up(request, held, config).filter_map(|name| GroupToken::of_instance_name(name)).collect()
    }

    pub(super) fn abort_unwanted(&mut self, held: &[HeldInstance], working_set: &WorkingSet) {
        if !self.inputs.config().dispatch.send_aborts {
            return;
        }
        for (name, recorded) in listed(self.inputs.request, held) {
            // A started instance is left to finish if it could still earn credit.
            let even_if_started = match recorded {
                Some(Use::None) => true,
                Some(Use::CreditOnly) => false,
                Some(Use::Answer) => continue,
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
    fn may_finish_late(&self, name: &str, working_set: &WorkingSet) -> bool {
        let alone = split_instance_name(name).and_then(|(job, number)| Some((working_set.job_by_name(job)?, number)));
        let group = GroupToken::of_instance_name(name).and_then(|token| working_set.groups.get(&token));
        let members = group.into_iter().flatten().map(|member| member.key);
        let members = members.filter_map(|key| Some((working_set.job(key.job)?, key.number)));
        alone.into_iter().chain(members).any(|(job, number)| {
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
        let may_resend = |context: &Self| {
            let has_room = limit == 0 || context.outcome.reply.instances.len() < limit;
            (config.dispatch.resend_lost || missed_a_reply) && has_room && context.state.budget.wants(None)
        };
        let (mut members, alone): (Vec<_>, Vec<_>) =
            lost(request, held).into_iter().partition(|held| held.group.is_some());
        members.sort_by_key(|member| member.group);
        for group in members.chunk_by(|one, next| ResultName::of(one) == ResultName::of(next)) {
            if has_rejoined || may_resend(self) {
                self.recover_group(group, !has_rejoined, working_set);
            }
        }
        for lost in alone {
            let Some(job) = working_set.job_mut(lost.key.job) else { continue };
            let instance = job.instance(lost.key.number).filter(|instance| instance.state == InstanceState::InProgress);
            let Some(earlier) = instance.and_then(|instance| instance.assignment.clone()) else { continue };
            let name = instance_name(&lost.job_name, lost.key.number);
            if has_rejoined {
                job.give_up_instance(lost.key.number, InstanceState::Abandoned, config, now);
            } else if !may_resend(self) {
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
    pub(super) fn choose_for_resend(&mut self, job: &Job, earlier: &Assignment) -> Result<VersionChoice, String> {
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

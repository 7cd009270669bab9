//! Squares what a host says it holds with what the server has sent it: aborts, and lost tasks.

use crate::choice::{Purpose, Question};
use crate::offer::Offer;
use crate::{Queue, Recognition, Stock, Visit, reports};
use muster_config::Config;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::reply::{Abort, Message};
use muster_protocol::request::Request;
use muster_protocol::{AppId, InstanceKey, QueueId, Resource};
use muster_validator::{Assignment, Failures, InstanceState, Job};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// An instance that is in progress on a host, by the server's records.
#[derive(Clone, Debug)]
pub struct Held {
    pub key: InstanceKey,
    pub job_name: String,
    pub app: AppId,
    pub resource: Resource,
    pub job_has_answer: bool,
    pub job_failures: Failures,
}

impl Held {
    fn name(&self) -> (&str, u32) {
        (&self.job_name, self.key.number)
    }
}

/// Those that the host neither lists nor reports. None, if it gives no list.
fn lost<'a>(request: &Request, held: &'a [Held]) -> Vec<&'a Held> {
    let Some(listed) = &request.held else { return Vec::new() };
    let mentioned = listed.iter().chain(request.reports.iter().map(|report| &report.name));
    let mentioned: HashSet<_> = mentioned.filter_map(|name| split_instance_name(name)).collect();
    held.iter().filter(|held| !mentioned.contains(&held.name())).collect()
}

/// Each task that the host lists, with the server's record of it if it has one in progress there.
fn listed<'a>(request: &'a Request, held: &'a [Held]) -> impl Iterator<Item = (&'a String, Option<&'a Held>)> {
    let records: HashMap<_, _> = held.iter().map(|held| (held.name(), held)).collect();
    let record = move |name| split_instance_name(name).and_then(|name| records.get(&name).copied());
    request.held.iter().flatten().map(move |name| (name, record(name)))
}

impl Visit<'_> {
    /// The names of the jobs that a visit may read or change, apart from those it takes from queues.
    pub fn jobs_needed<'r>(request: &'r Request, held: &'r [Held], config: &Config) -> Vec<&'r str> {
        let reported = reports::accepted(request, config).iter().map(|report| &report.name);
        let unrecorded = listed(request, held).filter(|(_, record)| config.dispatch.send_aborts && record.is_none());
        let named = reported.chain(unrecorded.map(|(name, _)| name)).filter_map(|name| split_instance_name(name));
        named.map(|(job, _)| job).chain(lost(request, held).into_iter().map(|held| held.job_name.as_str())).collect()
    }

    pub(crate) fn abort_unwanted(&mut self, held: &[Held], stock: &mut Stock) {
        if !self.config().dispatch.send_aborts {
            return;
        }
        for (name, record) in listed(self.request, held) {
            // A started task is left to finish wherever it could still earn credit.
            let even_if_started = match record {
                Some(record) if record.job_failures.any() => true,
                Some(record) if record.job_has_answer => false,
                Some(_) => continue,
                None => !self.is_overdue_here(name, stock),
            };
            self.served.reply.aborts.push(Abort { name: name.clone(), even_if_started });
        }
        if let count @ 1.. = self.served.reply.aborts.iter().filter(|abort| abort.even_if_started).count() {
            self.tell(format!("Aborting {count} of this computer's tasks, which the project no longer needs."));
        }
    }

    fn is_overdue_here(&self, name: &str, stock: &mut Stock) -> bool {
        let found = split_instance_name(name).and_then(|(job, number)| Some((stock.named(job)?.0, number)));
        found.is_some_and(|(job, number)| {
            let sent = job.instance(number).filter(|instance| instance.state == InstanceState::NoReply);
            let sent_here =
                sent.and_then(|sent| sent.assignment.as_ref()).is_some_and(|to| to.host == self.caller.host.id);
            sent_here && !job.progress.failures.any()
        })
    }

    pub(crate) fn recover_lost(&mut self, held: &[Held], missed_a_reply: bool, stock: &mut Stock) {
        let (request, config, now) = (self.request, self.config(), self.setting.now);
        let starts_afresh = self.caller.recognition == Recognition::Rejoined
            && !request.shares_computer
            && request.held.as_ref().is_some_and(Vec::is_empty);
        let most = Some(config.dispatch.max_per_reply_per_core as usize).filter(|&most| most > 0).unwrap_or(usize::MAX);
        for lost in lost(request, held) {
            let may_resend = (config.dispatch.resend_lost || missed_a_reply) && self.served.reply.tasks.len() < most;
            let Some(job) = stock.job_mut(lost.key.job) else { continue };
            let instance = job.instance(lost.key.number).filter(|instance| instance.state == InstanceState::InProgress);
            let Some(earlier) = instance.and_then(|instance| instance.assignment.clone()) else { continue };
            let name = instance_name(&lost.job_name, lost.key.number);
            if starts_afresh {
                job.write_off(lost.key.number, InstanceState::Abandoned, config, now);
            } else if !may_resend || !self.budget.wants(None) {
                continue;
            } else if let Some((offer, time)) = self.terms_for_resending(job, &earlier) {
                self.assign(job, lost.key.number, &offer, earlier.upload_token, time);
                self.tell(format!("Sending the lost task {name} again."));
            } else {
                job.write_off(lost.key.number, InstanceState::NoReply, config, now);
                self.tell(format!("The lost task {name} is no longer needed from this computer."));
            }
            self.in_progress.remove(lost.app, &lost.resource);
            self.settle(stock, lost.key.job);
        }
    }

    /// The version is chosen anew. The deadline stays if it can still be met.
    fn terms_for_resending(&mut self, job: &Job, earlier: &Assignment) -> Option<(Arc<Offer>, Duration)> {
        let deadline = earlier.expires_at - self.config().grace_period;
        let time_left = deadline.since(self.setting.now);
        if job.progress.is_decided() || time_left.is_zero() {
            return None;
        }
        let (app, queue) = (self.setting.catalog.apps.get(&job.app)?, &Queue::of(job, QueueId(0)));
        self.admit(app, queue).ok()?;
        let purpose = Purpose::Resend(&earlier.resource);
        let offer = self.choose(&Question { app, queue, jobs: job.id.0..=job.id.0, purpose }).ok()?;
        if queue.traits.target.is_some() {
            return Some((offer, time_left));
        }
        self.check_room(queue, &offer).ok()?;
        let meets = |time| self.check_deadline(app, &job.cost, &offer, time).is_ok();
        let worth_extending = time_left.max(deadline.since(earlier.sent_at) / 2).as_secs_f64();
        let extended =
            Some(job.cost.time_allowed).filter(|_| self.budget.duration(&offer, &job.cost) <= worth_extending);
        let time = [time_left].into_iter().chain(extended).find(|&time| meets(time))?;
        Some((offer, time))
    }

    fn tell(&mut self, text: String) {
        self.served.reply.messages.push(Message::log(text));
    }
}

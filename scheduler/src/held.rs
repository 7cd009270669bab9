//! Squares what a host says it holds with what the server has sent it: aborts, and lost tasks.

use crate::{Recognition, Stock, Visit, reports};
use muster_config::Config;
use muster_protocol::command_line;
use muster_protocol::names::{instance_name, split_instance_name};
use muster_protocol::reply::{Abort, Message};
use muster_protocol::request::Request;
use muster_validator::{Failures, InstanceState, Job};
use std::collections::{HashMap, HashSet};

/// An instance that is in progress on a host, by the server's records.
#[derive(Clone, Debug)]
pub struct Held {
    pub job_name: String,
    pub number: u32,
    pub job_has_answer: bool,
    pub job_failures: Failures,
}

impl Held {
    fn name(&self) -> (&str, u32) {
        (&self.job_name, self.number)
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
        let unrecorded = listed(request, held).filter(|(_, record)| config.send_aborts && record.is_none());
        let named = reported.chain(unrecorded.map(|(name, _)| name)).filter_map(|name| split_instance_name(name));
        named.map(|(job, _)| job).chain(lost(request, held).into_iter().map(|held| held.job_name.as_str())).collect()
    }

    pub(crate) fn abort_unwanted(&mut self, held: &[Held], stock: &mut Stock) {
        if !self.setting.config.send_aborts {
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
            let sent_here = sent.and_then(|sent| sent.assignment).is_some_and(|to| to.host == self.caller.host.id);
            sent_here && !job.progress.failures.any()
        })
    }

    pub(crate) fn recover_lost(&mut self, held: &[Held], missed_a_reply: bool, stock: &mut Stock) {
        let (request, config, now) = (self.request, self.setting.config, self.setting.now);
        let starts_afresh = self.caller.recognition == Recognition::Rejoined
            && !request.shares_computer
            && request.held.as_ref().is_some_and(Vec::is_empty);
        for lost in lost(request, held) {
            let Some((job, _)) = stock.named(&lost.job_name) else { continue };
            if starts_afresh {
                job.write_off(lost.number, InstanceState::Abandoned, now);
            } else if (config.resend_lost || missed_a_reply) && self.budget.is_open() {
                let name = instance_name(&lost.job_name, lost.number);
                if self.resend(job, lost.number).is_some() {
                    self.tell(format!("Sending the lost task {name} again."));
                } else {
                    job.write_off(lost.number, InstanceState::NoReply, now);
                    self.tell(format!("The lost task {name} is no longer needed from this computer."));
                }
            }
        }
    }

    fn resend(&mut self, job: &mut Job, number: u32) -> Option<()> {
        let (config, now) = (self.setting.config, self.setting.now);
        let instance = job.instance(number).filter(|instance| instance.state == InstanceState::InProgress)?;
        let earlier = instance.assignment.filter(|sent| sent.host == self.caller.host.id)?;
        let time_left = (earlier.expires_at - config.grace_period).since(now);
        if job.progress.is_decided() || time_left.is_zero() {
            return None;
        }
        let app = self.setting.catalog.apps.get(&job.app)?;
        let needs_wrapper =
            job.layout.stdout.is_some() || command_line::check_unwrapped(&job.particulars.arguments).is_err();
        let version = app.version_for(&self.request.profile.platforms, needs_wrapper).ok()?;
        // The deadline stays, or a host that keeps losing a task could hold it for ever.
        self.budget.admits(app, &job.cost, time_left).ok()?;
        self.assign(job, number, version, earlier.upload_token, time_left);
        Some(())
    }

    fn tell(&mut self, text: String) {
        self.served.reply.messages.push(Message::log(text));
    }
}

//! One request, served: reports are taken in, held tasks squared, and then new tasks chosen.

use crate::budget::Budget;
use crate::dispatch::Walk;
use crate::{Caller, Catalog, Held, Owner, Refusal, Stock};
use muster_config::Config;
use muster_protocol::reply::Reply;
use muster_protocol::request::Request;
use muster_protocol::{InstanceKey, Time};
use std::time::Duration;

const MOST_REASONS: usize = 4;
const RETRY_AFTER_CONTENTION: Duration = Duration::from_secs(10);

/// What all the visits of a round share.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub config: &'a Config,
    pub catalog: &'a Catalog,
    pub code_sign_key: &'a str,
    pub now: Time,
}

pub struct Visit<'a> {
    pub(crate) setting: Setting<'a>,
    pub(crate) request: &'a Request,
    pub(crate) caller: &'a Caller,
    pub(crate) budget: Budget,
    /// Absent once no new task is to be chosen.
    pub(crate) walk: Option<Walk>,
    pub(crate) served: Served,
}

#[derive(Debug, Default)]
pub struct Served {
    pub reply: Reply,
    /// The stderr of each report that was taken in.
    pub logs: Vec<(InstanceKey, String)>,
    pub refusals: Vec<Refusal>,
}

impl Setting<'_> {
    pub fn owner(&self, caller: &Caller) -> Option<Owner> {
        let by_user = self.config.one_per_user.then_some(Owner::User(caller.user.id));
        by_user.or(self.config.one_per_host.then_some(Owner::Host(caller.host.id)))
    }
}

impl<'a> Visit<'a> {
    /// Does all but choose new tasks. `stock` must hold the jobs that [`Visit::jobs_needed`] named.
    pub fn begin(
        setting: Setting<'a>,
        request: &'a Request,
        caller: &'a Caller,
        held: &[Held],
        stock: &mut Stock,
    ) -> Visit<'a> {
        let budget = Budget::new(request, setting.config);
        let mut visit = Visit { setting, request, caller, budget, walk: None, served: Served::default() };
        let missed_a_reply = visit.take_reports(stock);
        visit.abort_unwanted(held, stock);
        let same_key = |key: &String| key.split_whitespace().eq(setting.code_sign_key.split_whitespace());
        if !request.code_sign_key.as_ref().is_none_or(same_key) {
            visit.refuse(Refusal::ForeignSigningKey);
            return visit;
        }
        visit.recover_lost(held, missed_a_reply, stock);
        if visit.served.reply.tasks.is_empty() && visit.budget.is_open() {
            let since = caller.previous_contact.map_or(Duration::MAX, |previous| setting.now.since(previous));
            match setting.config.min_send_interval.saturating_sub(since) {
                Duration::ZERO => visit.walk = Some(Walk::default()),
                wait => visit.refuse(Refusal::TooSoon { wait_seconds: wait.as_secs_f64() }),
            }
        }
        visit
    }

    pub fn finish(self) -> Served {
        let Visit { setting: Setting { config, now, .. }, request, caller, mut served, .. } = self;
        let reply = &mut served.reply;
        reply.visitor = Some(caller.introduce(request, now));
        reply.send_code_sign_key = request.code_sign_key.is_none();
        reply.next_call = config.next_call;
        if !config.min_send_interval.is_zero() {
            // A little over, so that the client's next request is not refused by a hair.
            let interval = config.min_send_interval;
            reply.request_delay = interval + (interval / 100).max(Duration::from_secs(1));
        }
        if reply.tasks.is_empty() {
            if served.refusals.is_empty() && request.cpu.is_open() {
                served.refusals.push(Refusal::NothingQueued);
            }
            if served.refusals.contains(&Refusal::Contended) {
                reply.next_call = RETRY_AFTER_CONTENTION;
            }
            reply.messages.splice(..0, served.refusals.iter().map(Refusal::message));
        }
        served
    }

    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        let refusals = &mut self.served.refusals;
        if refusals.len() < MOST_REASONS && !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
}

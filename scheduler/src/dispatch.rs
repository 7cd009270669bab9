//! Walks the queues in order and takes the instances that a host may have.

use crate::stock::Next;
use crate::{App, Cursor, Owner, Page, Queue, Refusal, Stock, Version, Visit};
use muster_protocol::reply::Task;
use muster_validator::{Assignment, InstanceState, Job};
use rand::{Rng, RngExt};
use std::time::Duration;

/// Passing fewer entries than this again is cheaper than storing a cursor.
const WORTH_A_CURSOR: usize = 16;
/// The client replaces any shorter time limit with 12 hours.
const SHORTEST_TIME_LIMIT: Duration = Duration::from_secs(121);

/// Where a visit stands, kept so that it can go on after a page has been read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Walk {
    queue: usize,
    /// Absent before the first step in this queue.
    after: Option<i64>,
    /// How many entries were passed because the owner has had an instance of their jobs.
    passed: usize,
    /// An entry's job was held elsewhere, so nothing is known of it and the cursor must not pass it.
    met_contention: bool,
}

impl Visit<'_> {
    /// Chooses tasks until the host is satisfied or the queues end. Returns early with a page that `stock`
    /// lacks; add it and call again.
    pub fn fill(&mut self, stock: &mut Stock, random: &mut impl Rng) -> Option<Page> {
        let catalog = self.setting.catalog;
        let mut walk = self.walk.take()?;
        while let Some(queue) = catalog.queues.get(walk.queue).filter(|_| self.budget.is_open()) {
            if let Some(app) = catalog.apps.get(&queue.app) {
                match self.draw_from(app, queue, &mut walk, stock, random) {
                    Ok(Some(page)) => {
                        self.walk = Some(walk);
                        return Some(page);
                    }
                    Ok(None) => {}
                    Err(refusal) => self.refuse(refusal),
                }
            }
            walk = Walk { queue: walk.queue + 1, ..Walk::default() };
        }
        None
    }

    fn draw_from(
        &mut self,
        app: &App,
        queue: &Queue,
        walk: &mut Walk,
        stock: &mut Stock,
        random: &mut impl Rng,
    ) -> Result<Option<Page>, Refusal> {
        let version = app.version_for(&self.request.profile.platforms, queue.needs_wrapper)?;
        let owner = self.setting.owner(self.caller);
        let cursor = owner.map_or(0, |owner| stock.cursor(owner, queue.id));
        while self.budget.is_open() {
            self.budget.admits(app, &queue.cost, queue.cost.time_allowed)?;
            let entry = match stock.next(queue.id, walk.after.unwrap_or(cursor)) {
                Next::Entry(entry) => entry,
                Next::Unread { after } => {
                    return Ok(Some(Page { queue: queue.id, after, wanted: self.budget.appetite(&queue.cost) }));
                }
                Next::End if walk.met_contention => return Err(Refusal::Contended),
                Next::End if walk.passed == 0 && cursor == 0 => break,
                Next::End => {
                    return Err(Refusal::HasSibling {
                        app: app.name.clone(),
                        per_user: self.setting.config.one_per_user,
                    });
                }
            };
            let Some(job) = stock.job_mut(entry.job) else {
                (walk.after, walk.met_contention) = (Some(entry.position), true);
                continue;
            };
            let unsent = job.instances.iter().find(|instance| instance.state == InstanceState::Unsent);
            match (unsent.map(|instance| instance.number), owner) {
                (None, _) => stock.spend(entry),
                (Some(_), Some(owner)) if has_had(job, owner) => {
                    (walk.after, walk.passed) = (Some(entry.position), walk.passed + 1);
                    if walk.passed >= WORTH_A_CURSOR && !walk.met_contention {
                        stock.move_cursor(Cursor { owner, queue: queue.id, position: entry.position });
                    }
                }
                (Some(number), _) => {
                    self.assign(job, number, version, random.random_range(0..i64::MAX), job.cost.time_allowed);
                    if !job.has_unsent() {
                        stock.spend(entry);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Puts an instance in progress on this host and into the reply.
    pub(crate) fn assign(&mut self, job: &mut Job, number: u32, version: &Version, upload_token: i64, time: Duration) {
        let (now, host) = (self.setting.now, &self.caller.host);
        let Some(instance) = job.instance_mut(number) else { return };
        instance.state = InstanceState::InProgress;
        instance.assignment = Some(Assignment {
            host: host.id,
            user: host.user,
            version: version.id,
            upload_token,
            sent_at: now,
            expires_at: now + time + self.setting.config.grace_period,
            flops_estimate: self.budget.paid_flops(),
        });
        self.budget.spend(&job.cost);
        self.served.reply.tasks.push(Task {
            job_name: job.name.clone(),
            instance: number,
            upload_token,
            deadline: now + time,
            build: version.build.clone(),
            flops: self.budget.flops,
            fpops_estimate: job.cost.fpops_estimate,
            // Only the deadline bounds the run time.
            fpops_bound: self.budget.flops * job.cost.time_allowed.max(SHORTEST_TIME_LIMIT).as_secs_f64(),
            memory: job.cost.memory,
            disk: job.cost.disk,
            layout: job.layout.clone(),
            particulars: job.particulars.clone(),
        });
    }
}

fn has_had(job: &Job, owner: Owner) -> bool {
    job.instances.iter().filter_map(|instance| instance.assignment).any(|sent| match owner {
        Owner::User(user) => sent.user == user,
        Owner::Host(host) => sent.host == host,
    })
}

//! Walks the queues in order and picks the instances to send to a host.

use crate::agenda::Stage;
use crate::choice::Question;
use crate::refusal::require;
use crate::separation::Obstacle;
use crate::stock::Next;
use crate::{Cursor, Deferral, Entry, Owner, Page, Queue, Refusal, Reservation, Stock, Visit};
use muster_model::App;
use muster_protocol::{HostId, JobId, SubmissionId};
use muster_validator::{InstanceState, Job};
use std::sync::Arc;

/// Skipping fewer entries than this on every request is cheaper than storing a cursor.
const WORTH_A_CURSOR: usize = 16;
/// Limits the jobs skipped for damaged inputs, so that a lost file that all jobs share does not make every request read
/// the whole queue.
const MAX_DAMAGED_JOBS_PASSED: usize = 200;

/// Data that the round must load into its working set before a request can continue.
#[derive(Clone, Debug)]
pub enum Need {
    Page(Page),
    /// A new job of this broadcast, created for the requesting host.
    Job(Arc<Queue>),
    /// The submission's counts of jobs for each host, in [`Stock::spreads`].
    Spread(SubmissionId),
    /// Whether the host may have this reservation, in [`Stock::vacancies`]. It may if the submission's earlier
    /// reservations are fewer than both its unsent instances and the `u64`, which is how many more such instances the
    /// submitter's limits allow.
    Vacancy(Reservation, u64),
    /// The computers and networks of these hosts, in [`Stock::separation`].
    Origins(Vec<HostId>),
    /// Some active hosts outside the group that can run the queue's jobs, in [`Stock::separation`].
    Alternatives(Arc<Queue>, Deferral),
    /// The last position, from this entry on, whose job has a lower id than the given one, in [`Stock::boundaries`].
    Boundary(Entry, JobId),
}

/// A request's position in its current queue, kept so that the request can resume after a [`Need`] is met.
#[derive(Clone, Default)]
pub(crate) struct Spot {
    /// The position of the last entry skipped, or `None` if none has been skipped yet.
    after: Option<i64>,
    /// How many entries were skipped because of who has had an instance of their jobs.
    siblings: usize,
    /// Whether a skipped job went to this computer under another account or host id. If so, only the host's own cursor
    /// may move past that job.
    same_computer: bool,
    /// The group of hosts for which the last deferred job was skipped.
    deferral: Option<Deferral>,
    /// Why an entry was skipped for some other reason. The reason may not hold next time, so the cursor stops before
    /// that entry.
    passed: Option<Refusal>,
    /// How many jobs were skipped because one of their inputs is missing or damaged.
    damaged: usize,
    has_given: bool,
}

impl Visit<'_> {
    /// Chooses instances until the host has enough or the queues run out. Returns early with a [`Need`] if `stock`
    /// lacks something; load it and call again.
    pub fn fill(&mut self, working_set: &mut Stock) -> Option<Need> {
        let apps = &self.setting.catalog.apps;
        while let Some((stage, queue)) = self.current_queue(working_set) {
            if let Some(app) = apps.get(&queue.app) {
                self.log_versions(&queue);
                let query = Question { app, queue: &queue, jobs: queue.jobs.clone(), purpose: stage.purpose() };
                let drawn = self.admit(app, &queue).and_then(|()| match queue.traits.broadcast {
                    Some(_) => self.draw_broadcast(&query, &queue, working_set),
                    None => self.draw(&stage, &query, working_set),
                });
                match drawn {
                    Ok(Some(need)) => return Some(need),
                    Ok(None) => {}
                    Err(refusal) => {
                        if refusal.is_about_history() && !self.spot.has_given {
                            self.served.had_before.entry(queue.id).or_insert(refusal.clone());
                        }
                        self.refuse(stage.resource(), Some(app), refusal);
                    }
                }
            }
            self.spot = Spot::default();
            self.leave_queue(working_set);
        }
        None
    }

    fn draw_broadcast(
        &mut self,
        query: &Question<'_>,
        queue: &Arc<Queue>,
        working_set: &mut Stock,
    ) -> Result<Option<Need>, Refusal> {
        let owner = Owner::Host(self.caller.host.id);
        require(working_set.cursor(owner, queue.id) == 0, Refusal::AlreadyHasOne)?;
        let (matched, time) = self.choose(query)?;
        let Some(job) = working_set.take_made() else { return Ok(Some(Need::Job(queue.clone()))) };
        self.send(working_set, query.app, job, 0, &matched, time);
        working_set.move_cursor(Cursor { owner, queue: queue.id, position: 1 });
        Ok(None)
    }

    fn draw(&mut self, stage: &Stage, query: &Question<'_>, working_set: &mut Stock) -> Result<Option<Need>, Refusal> {
        let Question { app, queue, .. } = *query;
        let owner = self.owner_in(queue);
        let cursor = owner.map_or(0, |owner| working_set.cursor(owner, queue.id));
        let host = Owner::Host(self.caller.host.id);
        let host_cursor = if self.separates(queue) { working_set.cursor(host, queue.id) } else { 0 };
        self.spot.same_computer |= host_cursor > cursor;
        let cursor = cursor.max(host_cursor);
        let is_bounded = self.id_boundaries(app).next().is_some();
        while self.is_open(stage) && !self.is_overtaken(working_set) {
            require(*stage != Stage::Light || self.in_progress.count(Some(app.id), None) == 0, Refusal::AlreadyHasOne)?;
            let (matched, time) = self.choose(query).inspect_err(|_| self.rule_out_alike(app, queue))?;
            self.check_share_limits(queue, &matched, working_set)?;
            let room = match stage {
                Stage::Fill { .. } => {
                    self.account_room(working_set).inspect_err(|_| self.rule_out_alike(app, queue))?
                }
                Stage::Assigned { .. } | Stage::Light => usize::MAX,
            };
            let entry = match working_set.next(queue.id, self.spot.after.unwrap_or(cursor)) {
                Next::Entry(entry) => entry,
                Next::Unread { after } => {
                    let wanted = self.budget.appetite(&matched, &queue.cost).min(room);
                    return Ok(Some(Need::Page(Page { queue: queue.id, after, wanted })));
                }
                Next::End => {
                    let has_siblings = self.spot.siblings > 0 || cursor > 0;
                    let siblings = match self.spot.same_computer {
                        true => Refusal::SameComputer,
                        false => Refusal::HasSibling { per_user: matches!(owner, Some(Owner::User(_))) },
                    };
                    return self.spot.passed.take().or(has_siblings.then_some(siblings)).map_or(Ok(None), Err);
                }
            };
            let Some(number) = self.instance_at(entry, queue, owner, working_set) else { continue };
            let job_inputs = working_set.job(entry.job).into_iter().flat_map(|job| &job.particulars.inputs);
            if let Err(refusal) = self.setting.catalog.check_files(job_inputs) {
                self.spot.damaged += 1;
                require(self.spot.damaged < MAX_DAMAGED_JOBS_PASSED, refusal.clone())?;
                self.spot.after = Some(entry.position);
                self.spot.passed = Some(refusal);
                continue;
            }
            let exact = is_bounded.then(|| self.choose(&Question { jobs: entry.job.0..=entry.job.0, ..query.clone() }));
            let (matched, time) = match exact.unwrap_or(Ok((matched, time))) {
                Ok(choice) => choice,
                Err(refusal) => match self.pass_unbounded(entry, query, refusal, working_set) {
                    Some(need) => return Ok(Some(need)),
                    None => continue,
                },
            };
            match working_set.job(entry.job).map_or(Ok(()), |job| self.check_separation(queue, job, working_set)) {
                Ok(()) => {}
                Err(Obstacle::Unloaded(need)) => return Ok(Some(need)),
                Err(Obstacle::SameComputer) => {
                    self.spot.same_computer = true;
                    self.pass_sibling(entry, host, working_set);
                    continue;
                }
                Err(Obstacle::Deferred(deferral, refusal)) => {
                    self.spot.passed = Some(refusal);
                    self.spot.deferral = Some(deferral);
                    self.pass_sibling(entry, host, working_set);
                    self.spot.after = Some(entry.position.max(working_set.separation.bookmark(queue.id, deferral)));
                    continue;
                }
            }
            if let Some(need) =
                working_set.job(entry.job).map_or(Ok(None), |job| self.place(queue, job, &matched, working_set))?
            {
                return Ok(Some(need));
            }
            self.spot.has_given = true;
            self.send(working_set, app, entry.job, number, &matched, time);
            if working_set.job(entry.job).is_some_and(|job| first_unsent(job, queue).is_none()) {
                working_set.spend(entry);
            }
        }
        Ok(None)
    }

    /// Returns the number of an instance of the entry's job that this host may have. If there is none, moves past the
    /// entry and returns `None`.
    fn instance_at(
        &mut self,
        entry: Entry,
        queue: &Queue,
        owner: Option<Owner>,
        working_set: &mut Stock,
    ) -> Option<u32> {
        let position = &mut self.spot;
        let Some(job) = working_set.job(entry.job) else {
            position.after = Some(entry.position);
            position.passed = Some(Refusal::Contended);
            return None;
        };
        match (first_unsent(job, queue), owner) {
            (None, _) => working_set.spend(entry),
            (Some(_), Some(owner)) if owner.has_had(job) => self.pass_sibling(entry, owner, working_set),
            (number, _) => return number,
        }
        None
    }

    /// Skips an entry because of who has had its job. After a long run of such entries, moves a cursor or bookmark so
    /// that later requests need not read them.
    fn pass_sibling(&mut self, entry: Entry, owner: Owner, working_set: &mut Stock) {
        let position = &mut self.spot;
        position.after = Some(entry.position);
        position.siblings += 1;
        if position.siblings < WORTH_A_CURSOR {
            return;
        }
        if let Some(deferral) = position.deferral {
            working_set.separation.move_bookmark(entry, deferral);
        } else if position.passed.is_none() {
            let owner = if position.same_computer { Owner::Host(self.caller.host.id) } else { owner };
            working_set.move_cursor(Cursor { owner, queue: entry.queue, position: entry.position });
        }
    }

    /// The job ids at which one of the app's plan classes starts or stops applying.
    fn id_boundaries(&self, app: &App) -> impl Iterator<Item = i64> {
        let bounds = app.versions.iter().map(|version| self.setting.rules.classes.job_bounds(&version.plan_class).jobs);
        bounds.flat_map(|ids| [*ids.start(), ids.end().saturating_add(1)]).filter(|id| (1..i64::MAX).contains(id))
    }

    /// Skips a job that no version accepts because of plan class bounds on job ids. A submission's first queue is in
    /// order of id, so all its jobs up to the next boundary are skipped unread.
    fn pass_unbounded(
        &mut self,
        entry: Entry,
        query: &Question<'_>,
        refusal: Refusal,
        working_set: &Stock,
    ) -> Option<Need> {
        let queue = query.queue;
        let last_skipped = match self.id_boundaries(query.app).filter(|&id| id > entry.job.0).min() {
            _ if queue.lane.again => entry.position,
            None => i64::MAX,
            // A submission of a fixed size has consecutive ids. A submission that jobs join later has gaps.
            Some(boundary) if *queue.jobs.end() < i64::MAX => entry.position.saturating_add(boundary - entry.job.0 - 1),
            Some(boundary) => match working_set.boundaries.get(&(queue.id, JobId(boundary))) {
                Some(&position) => position.max(entry.position),
                None => return Some(Need::Boundary(entry, JobId(boundary))),
            },
        };
        self.spot.after = Some(last_skipped);
        self.spot.passed = Some(refusal);
        None
    }

    /// Returns the user or host that may have only one instance of each of the queue's jobs. For targeted jobs it is
    /// the host, because a job meant for one user could never reach a quorum with one instance per user.
    pub(crate) fn owner_in(&self, queue: &Queue) -> Option<Owner> {
        let host = Owner::Host(self.caller.host.id);
        match queue.traits.target {
            Some(_) => Some(host),
            None => self.setting.owner(self.caller).or(queue.traits.shape.is_some().then_some(host)),
        }
    }
}

/// Returns the number of the job's first unsent instance. Returns `None` if the job has moved to another lane, since
/// its entry in this queue is then stale.
fn first_unsent(job: &Job, queue: &Queue) -> Option<u32> {
    let unsent = job.instances.iter().find(|instance| instance.state == InstanceState::Unsent);
    unsent.filter(|_| job.progress.lane == queue.lane).map(|instance| instance.number)
}

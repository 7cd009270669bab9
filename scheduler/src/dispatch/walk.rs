//! Walks the queues in order and picks the instances to send to a host. A *cursor* is a stored position in a queue up
//! to which a user or host has had every job; a *bookmark* does the same for a group of hosts that defers jobs.

use super::choice::VersionChoice;
use super::groups::GroupBlock;
use super::queue_order::DispatchStage;
use crate::filters::job::{PlacementBlock, account_headroom, check_placement, check_share_limits};
use crate::filters::separation::{SeparationBlock, check_separation};
use crate::filters::steadiness::{SteadinessBlock, check_steadiness};
use crate::refusal::require;
use crate::versions::VersionQuery;
use crate::working_set::{BroadcastJob, NextEntry, WaitingJob};
use crate::{
    Deferral, InstanceOwner, Need, Queue, QueueEntry, QueuePage, QueueRef, Refusal, RequestContext, ReservationChange,
    WorkingSet, filters,
};
use muster_model::App;
use muster_protocol::{InstanceKey, JobId};
use muster_validator::{InstanceState, Job};
use std::sync::Arc;

/// Skipping fewer entries than this on every request is cheaper than storing a cursor.
const MIN_SKIPPED_FOR_CURSOR: usize = 16;
/// Limits the jobs skipped for damaged inputs, so that a lost file that all jobs share does not make every request read
/// the whole queue.
const MAX_DAMAGED_JOBS_SKIPPED: usize = 200;

/// A request's position in its current queue, kept so that the request can resume after a [`Need`] is met.
#[derive(Clone, Default)]
pub(super) struct QueuePosition {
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
    skip_reason: Option<Refusal>,
    /// How many jobs were skipped because one of their inputs is missing or damaged.
    damaged: usize,
    has_sent: bool,
}

impl RequestContext<'_> {
    /// Chooses instances until the host has enough or the queues run out. Returns early with a [`Need`] if the
    /// working set lacks something; load it and call again.
    pub fn fill(&mut self, working_set: &mut WorkingSet) -> Option<Need> {
        let apps = &self.inputs.round.catalog.apps;
        while let Some((stage, queue)) = self.current_queue(working_set) {
            if let Some(app) = apps.get(&queue.app) {
                self.log_versions(&queue);
                let query = VersionQuery::new(app, &queue, stage.purpose());
                let admitted = filters::queue::check(&self.inputs, &self.state, &mut self.versions, app, &queue);
                let drawn = admitted.and_then(|()| match queue.attributes.broadcast {
                    Some(_) => self.send_broadcast(&query, &queue, working_set),
                    None => self.send_from_queue(&stage, &query, working_set),
                });
                match drawn {
                    Ok(Some(need)) => return Some(need),
                    Ok(None) => {}
                    Err(refusal) => {
                        if refusal.is_about_history() && !self.position.has_sent {
                            self.outcome.history_refusals.entry(queue.id).or_insert(refusal.clone());
                        }
                        self.refuse(stage.resource(), Some(app), refusal);
                    }
                }
            }
            self.close_group(working_set);
            if self.position.has_sent && matches!(stage, DispatchStage::Fill { .. }) {
                self.last_filled = Some(stage);
            }
            self.position = QueuePosition::default();
            self.leave_queue(working_set);
        }
        None
    }

    fn send_broadcast(
        &mut self,
        query: &VersionQuery<'_>,
        queue: &Arc<Queue>,
        working_set: &mut WorkingSet,
    ) -> Result<Option<Need>, Refusal> {
        // A broadcast has no entries, so the host's cursor only says whether it has had its job: 1 if so, or else 0.
        let owner = InstanceOwner::Host(self.inputs.caller.host.id);
        require(working_set.cursor(owner, queue.id) == 0, Refusal::AlreadyHasOne)?;
        let (matched, time) = self.choose_version(query)?;
        let app = query.app;
        match working_set.take_broadcast_job() {
            None => return Ok(Some(Need::BroadcastJob(queue.clone()))),
            Some(BroadcastJob::Stored(job)) => self.send(working_set, app, job, 0, &matched, time),
            Some(BroadcastJob::Preview) => {
                self.send_instance(app, &mut queue.preview_broadcast_job(&app.name), 0, &matched, time)
            }
        }
        working_set.move_cursor(owner, queue.id, 1);
        Ok(None)
    }

    fn send_from_queue(
        &mut self,
        stage: &DispatchStage,
        query: &VersionQuery<'_>,
        working_set: &mut WorkingSet,
    ) -> Result<Option<Need>, Refusal> {
        let VersionQuery { app, queue, .. } = *query;
        let owner = self.inputs.owner_in(queue);
        let cursor = owner.map_or(0, |owner| working_set.cursor(owner, queue.id));
        let host = InstanceOwner::Host(self.inputs.caller.host.id);
        let host_cursor = if self.inputs.separates(queue) { working_set.cursor(host, queue.id) } else { 0 };
        self.position.same_computer |= host_cursor > cursor;
        let cursor = cursor.max(host_cursor);
        let is_bounded = self.id_boundaries(app).next().is_some();
        while self.group.is_some() || (self.stage_wants_work(stage) && !self.batch_order_changed(working_set)) {
            let ((matched, time), wanted) = match &self.group {
                Some(group) => (group.choice.clone(), group.room()),
                None => self.admit_result(stage, query, working_set)?,
            };
            let entry = match working_set.next(queue.id, self.position.after.unwrap_or(cursor)) {
                NextEntry::Waiting(entry) => entry,
                NextEntry::Unread { queue: id, after } => {
                    return Ok(Some(Need::Page(QueuePage { queue: id, after, wanted })));
                }
                NextEntry::End => {
                    let has_siblings = self.position.siblings > 0 || cursor > 0;
                    let siblings = match self.position.same_computer {
                        true => Refusal::SameComputer,
                        false => Refusal::HasSibling { per_user: matches!(owner, Some(InstanceOwner::User(_))) },
                    };
                    return self.position.skip_reason.take().or(has_siblings.then_some(siblings)).map_or(Ok(None), Err);
                }
            };
            let Some(number) = self.instance_at(entry, queue, owner, working_set) else { continue };
            let job_inputs = working_set.job(entry.job).into_iter().flat_map(|job| &job.payload.inputs);
            if let Err(refusal) = self.inputs.round.catalog.check_files(job_inputs) {
                self.position.damaged += 1;
                require(self.position.damaged < MAX_DAMAGED_JOBS_SKIPPED, refusal.clone())?;
                self.position.after = Some(entry.position);
                self.position.skip_reason = Some(refusal);
                continue;
            }
            let exact = is_bounded
                .then(|| self.choose_version(&VersionQuery { jobs: entry.job.0..=entry.job.0, ..query.clone() }));
            let (matched, time) = match exact.unwrap_or(Ok((matched, time))) {
                Ok(choice) => choice,
                Err(refusal) => match self.skip_out_of_bounds(entry, query, refusal, working_set) {
                    Some(need) => return Ok(Some(need)),
                    None => continue,
                },
            };
            let separated = match working_set.job(entry.job) {
                Some(job) => check_separation(&self.inputs, queue, job, working_set)
                    .and_then(|()| self.choose_comparable(query, job, (matched, time), working_set)),
                None => Ok((matched, time)),
            };
            let (matched, time) = match separated {
                Ok(choice) => choice,
                Err(SeparationBlock::Refused(refusal)) => return Err(refusal),
                Err(SeparationBlock::Unloaded(need)) => return Ok(Some(need)),
                Err(SeparationBlock::SameComputer) => {
                    self.position.same_computer = true;
                    self.skip_sibling(queue.id, entry, host, working_set);
                    continue;
                }
                Err(SeparationBlock::Deferred(deferral, refusal)) => {
                    self.position.skip_reason = Some(refusal);
                    self.position.deferral = Some(deferral);
                    self.skip_sibling(queue.id, entry, host, working_set);
                    self.position.after = Some(entry.position.max(working_set.separation.bookmark(queue.id, deferral)));
                    continue;
                }
            };
            let prefer_steady = |job| check_steadiness(&self.inputs, queue, job, &matched, working_set);
            let is_filling = matches!(stage, DispatchStage::Fill { .. });
            match working_set.job(entry.job).filter(|_| is_filling).map_or(Ok(()), prefer_steady) {
                Ok(()) => {}
                Err(SteadinessBlock::Unloaded(need)) => return Ok(Some(need)),
                Err(SteadinessBlock::Refused(refusal)) => return Err(refusal),
                Err(SteadinessBlock::OtherWorkFirst) => {
                    if self.put_off(queue) {
                        return Ok(None);
                    }
                }
            }
            if is_filling
                && self.group.is_none()
                && let Some(need) = self.check_split(queue, &matched, wanted, working_set)?
            {
                return Ok(Some(need));
            }
            let place = |job| check_placement(&self.inputs, &self.state, queue, job, &matched, working_set);
            match working_set.job(entry.job).map_or(Ok(()), place) {
                Ok(()) => {}
                Err(PlacementBlock::Unloaded(need)) => return Ok(Some(need)),
                Err(PlacementBlock::Refused(refusal)) => return Err(refusal),
                Err(PlacementBlock::Reserve(wanted)) => {
                    let earlier = working_set.reservations.get(&self.inputs.caller.host.id).copied();
                    self.outcome.reservation = ReservationChange::reserve(earlier, wanted);
                    self.state.budget.close();
                    return Err(Refusal::Reserved);
                }
            }
            let key = InstanceKey { job: entry.job, number };
            match self.send_waiting(stage, query, key, (matched, time), working_set) {
                Ok(true) => self.position.has_sent = true,
                Ok(false) => continue,
                Err(GroupBlock::Unloaded(need)) => return Ok(Some(need)),
                Err(GroupBlock::HasEnough) => return Err(Refusal::HasShortTasks),
            }
            if working_set.job(entry.job).is_some_and(|job| first_unsent(job, queue).is_none()) {
                working_set.dequeue(queue.id, entry);
            } else if owner.is_none() && self.group.is_some() {
                // A group has one instance of each job.
                self.position.after = Some(entry.position);
            }
        }
        Ok(None)
    }

    /// Checks the limits on one more result from the queue, and chooses its version. Also returns how many more
    /// instances the host is likely to take.
    fn admit_result(
        &mut self,
        stage: &DispatchStage,
        query: &VersionQuery<'_>,
        working_set: &WorkingSet,
    ) -> Result<(VersionChoice, usize), Refusal> {
        let VersionQuery { app, queue, .. } = *query;
        if *stage == DispatchStage::NonCpuIntensive {
            require(self.state.in_progress.count(Some(app.id), None) == 0, Refusal::AlreadyHasOne)?;
        }
        let (matched, time) = self.choose_version(query).inspect_err(|_| self.skip_similar_queues(app, queue))?;
        check_share_limits(queue, &matched, working_set)?;
        let room = match stage {
            DispatchStage::Fill { .. } => {
                account_headroom(&self.inputs, working_set).inspect_err(|_| self.skip_similar_queues(app, queue))?
            }
            DispatchStage::Assigned { .. } | DispatchStage::NonCpuIntensive => usize::MAX,
        };
        let wanted = self.state.budget.instances_wanted(matched.load(&queue.cost)).min(room);
        Ok(((matched, time), wanted))
    }

    /// Returns the number of an instance of the entry's job that this host may have. If there is none, moves past the
    /// entry and returns `None`.
    fn instance_at(
        &mut self,
        entry: WaitingJob,
        queue: &Queue,
        owner: Option<InstanceOwner>,
        working_set: &mut WorkingSet,
    ) -> Option<u32> {
        let position = &mut self.position;
        let Some(job) = working_set.job(entry.job) else {
            position.after = Some(entry.position);
            position.skip_reason = Some(Refusal::Contended);
            return None;
        };
        match (first_unsent(job, queue), owner) {
            (None, _) => working_set.dequeue(queue.id, entry),
            (Some(_), Some(owner)) if owner.has_had(job) => self.skip_sibling(queue.id, entry, owner, working_set),
            (number, _) => return number,
        }
        None
    }

    /// Skips an entry because of who has had its job. After a long run of such entries, moves a cursor or bookmark so
    /// that later requests need not read them.
    fn skip_sibling(&mut self, queue: QueueRef, entry: WaitingJob, owner: InstanceOwner, working_set: &mut WorkingSet) {
        let position = &mut self.position;
        position.after = Some(entry.position);
        position.siblings += 1;
        if position.siblings < MIN_SKIPPED_FOR_CURSOR {
            return;
        }
        if let Some(deferral) = position.deferral {
            working_set.separation.move_bookmark(queue, deferral, entry.position);
        } else if position.skip_reason.is_none() {
            let owner = if position.same_computer { InstanceOwner::Host(self.inputs.caller.host.id) } else { owner };
            working_set.move_cursor(owner, queue, entry.position);
        }
    }

    /// The job ids at which one of the app's plan classes starts or stops applying.
    fn id_boundaries(&self, app: &App) -> impl Iterator<Item = i64> {
        let classes = self.inputs.round.classes();
        let bounds = app.versions.plan_classes().map(move |class| classes.job_bounds(class).jobs);
        bounds.flat_map(|ids| [*ids.start(), ids.end().saturating_add(1)]).filter(|id| (1..i64::MAX).contains(id))
    }

    /// Skips a job that no version accepts because of plan class bounds on job ids. A submission's first queue is in
    /// order of id, so all its jobs up to the next boundary are skipped unread.
    fn skip_out_of_bounds(
        &mut self,
        entry: WaitingJob,
        query: &VersionQuery<'_>,
        refusal: Refusal,
        working_set: &WorkingSet,
    ) -> Option<Need> {
        let queue = query.queue;
        let boundary = self.id_boundaries(query.app).filter(|&id| id > entry.job.0).min();
        let last_skipped = match (queue.id.stored().filter(|_| !queue.lane.requeued), boundary) {
            (None, _) => entry.position,
            (_, None) => i64::MAX,
            // A submission of a fixed size has consecutive ids. A submission that jobs join later has gaps.
            (_, Some(boundary)) if *queue.jobs.end() < i64::MAX => {
                entry.position.saturating_add(boundary - entry.job.0 - 1)
            }
            (Some(queue), Some(boundary)) => match working_set.boundaries.get(&(queue, JobId(boundary))) {
                Some(&position) => position.max(entry.position),
                None => {
                    let from = QueueEntry { queue, position: entry.position, job: entry.job };
                    return Some(Need::Boundary(from, JobId(boundary)));
                }
            },
        };
        self.position.after = Some(last_skipped);
        self.position.skip_reason = Some(refusal);
        None
    }
}

/// Returns the number of the job's first unsent instance. Returns `None` if the job has moved to another lane, since
/// its entry in this queue is then stale.
fn first_unsent(job: &Job, queue: &Queue) -> Option<u32> {
    let unsent = job.instances.iter().find(|instance| instance.state == InstanceState::Unsent);
    unsent.filter(|_| job.progress.lane == queue.lane).map(|instance| instance.number)
}

//! Decides the order in which a request tries the queues.
//!
//! Targeted and broadcast jobs go first, and if any is sent nothing else follows. Non-CPU-intensive apps come next.
//! Each requested resource is then filled in turn, with the volunteer's chosen apps before the others. Batches are
//! tried in order of priority, which can change with each instance that is sent. A queue that is better left to
//! other hosts is *put off*, and tried again once the stage has no other work.

use crate::versions::SendPurpose;
use crate::{Queue, QueueRef, Refusal, RequestContext, WorkingSet};
use muster_model::App;
use muster_protocol::{QueueId, Resource, SubmissionId};
use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum DispatchStage {
    Assigned {
        broadcast: bool,
    },
    NonCpuIntensive,
    /// Fills the request for one resource. `resource` is `None` for an old client, whose one request covers them all.
    Fill {
        resource: Option<Resource>,
        chosen_apps: bool,
    },
}

impl DispatchStage {
    pub(super) fn purpose(&self) -> SendPurpose<'_> {
        match self {
            DispatchStage::Assigned { .. } | DispatchStage::NonCpuIntensive => SendPurpose::Assigned,
            DispatchStage::Fill { resource, .. } => SendPurpose::Fill(resource.as_ref()),
        }
    }

    pub(super) fn resource(&self) -> Option<&Resource> {
        if let DispatchStage::Fill { resource, .. } = self { resource.as_ref() } else { None }
    }
}

/// The order in which a request tries the queues, and how far it has got. The first of `stages` is the current one.
#[derive(Default)]
pub(super) struct QueueOrder {
    stages: VecDeque<DispatchStage>,
    /// How many groups of queues the current stage has taken so far.
    groups_taken: usize,
    queues: VecDeque<Arc<Queue>>,
    /// The queues that the current stage has finished with.
    done: HashSet<QueueRef>,
    /// The kinds of queue for which the current stage has found no version. The host only gets fuller, so a later try
    /// would fail too.
    unfit_kinds: HashSet<usize>,
    /// The queues that the current stage has put off, and whether it has come back to them.
    put_off: Vec<QueueRef>,
    is_last_resort: bool,
    /// The revision of the batch order at the time when the current group was taken.
    revision: u64,
    /// While the host is reserved, the only submission whose jobs it may be sent.
    only_submission: Option<SubmissionId>,
}

impl RequestContext<'_> {
    pub(super) fn start_queue_order(&mut self, only: Option<SubmissionId>) {
        let mut stages =
            VecDeque::from([DispatchStage::Assigned { broadcast: false }, DispatchStage::Assigned { broadcast: true }]);
        if self.inputs.caller.user.settings.own_jobs_only {
            self.refuse(None, None, Refusal::OwnJobsOnly);
        } else {
            if self.inputs.has_non_cpu_intensive_apps() {
                stages.push_back(DispatchStage::NonCpuIntensive);
            }
            if self.state.budget.is_pooled() {
                stages.extend(self.stages_for(None));
            } else {
                for resource in self.state.budget.wanted_resources() {
                    stages.extend(self.stages_for(Some(resource)));
                }
            }
        }
        self.queue_order = QueueOrder { stages, only_submission: only, ..QueueOrder::default() };
    }

    /// Returns the stages that fill a resource. Returns none if the resource is sure to get no work, which saves a walk
    /// over every batch.
    fn stages_for(&mut self, resource: Option<Resource>) -> Vec<DispatchStage> {
        let catalog = self.inputs.round.catalog;
        let classes = self.inputs.round.classes();
        let has_work = !catalog.queues.by_batch.is_empty();
        if let Some(resource) = &resource {
            if self.inputs.effective_host.preferences.declines(resource) {
                self.refuse(Some(resource), None, Refusal::ResourceDeclined);
                return Vec::new();
            }
            let is_used = |class| classes.uses(class, resource);
            let unused = !catalog.apps.values().flat_map(|app| app.versions.plan_classes()).any(is_used);
            if unused && has_work && !resource.is_cpu() && !self.inputs.effective_host.anonymous {
                self.refuse(Some(resource), None, Refusal::NoVersionForResource { needs: Vec::new() });
                return Vec::new();
            }
        }
        let preferences = &self.inputs.effective_host.preferences;
        let has_queue = |app| catalog.queues.by_batch.iter().any(|queues| queues[0].app == app);
        let empty_apps: Vec<_> =
            preferences.apps.iter().filter(|&&app| !has_queue(app)).filter_map(|id| catalog.apps.get(id)).collect();
        let passes = if preferences.apps.is_empty() { &[true][..] } else { &[true, false] };
        for app in empty_apps {
            self.refuse(None, Some(app), Refusal::NothingQueued);
        }
        passes.iter().map(|&chosen_apps| DispatchStage::Fill { resource: resource.clone(), chosen_apps }).collect()
    }

    pub(super) fn stage_wants_work(&self, stage: &DispatchStage) -> bool {
        match stage {
            _ if self.group.is_some() => true,
            DispatchStage::NonCpuIntensive => self.state.budget.has_room(),
            DispatchStage::Assigned { .. } | DispatchStage::Fill { .. } => self.state.budget.wants(stage.resource()),
        }
    }

    /// Returns the current stage and the queue to draw from. The queue stays the same until [`Self::leave_queue`].
    pub(super) fn current_queue(&mut self, working_set: &WorkingSet) -> Option<(DispatchStage, Arc<Queue>)> {
        loop {
            let Some(stage) = self.queue_order.stages.front().cloned() else {
                // If the host was reserved, the jobs that it waited for have gone elsewhere, so try all queues.
                if self.queue_order.only_submission.take().is_none() || self.state.budget.is_closed {
                    return None;
                }
                self.start_queue_order(None);
                continue;
            };
            if self.stage_wants_work(&stage) {
                if let Some(queue) = self.queue_order.queues.front() {
                    return Some((stage, queue.clone()));
                }
                if let Some(group) = self.queue_group(&stage, self.queue_order.groups_taken, working_set) {
                    self.queue_order.queues = self.sort_queues(&stage, group).into();
                    self.queue_order.groups_taken += 1;
                    self.queue_order.revision = working_set.priority.revision;
                    continue;
                }
                if !self.queue_order.put_off.is_empty() {
                    for queue in std::mem::take(&mut self.queue_order.put_off) {
                        self.queue_order.done.remove(&queue);
                    }
                    self.queue_order.is_last_resort = true;
                    self.queue_order.groups_taken = 0;
                    continue;
                }
            }
            let sent_assigned =
                matches!(stage, DispatchStage::Assigned { .. }) && !self.outcome.reply.instances.is_empty();
            let later = self.queue_order.stages.split_off(1);
            let (stages, only) =
                if sent_assigned { Default::default() } else { (later, self.queue_order.only_submission) };
            self.queue_order = QueueOrder { stages, only_submission: only, ..QueueOrder::default() };
        }
    }

    /// Whether the order of batches has changed since the current batch was chosen.
    pub(super) fn batch_order_changed(&self, working_set: &WorkingSet) -> bool {
        let is_among_batches = self.queue_order.groups_taken > 1
            && matches!(self.queue_order.stages.front(), Some(DispatchStage::Fill { .. }));
        is_among_batches && self.queue_order.revision != working_set.priority.revision
    }

    /// Returns up to `limit` unread queues from which this round is likely to draw after the current one. Fair share
    /// turns from one association to the next, so these are the first queue of each.
    pub fn competing_queues(&self, working_set: &WorkingSet, limit: usize) -> Vec<QueueId> {
        let queues = &self.inputs.round.catalog.queues;
        let order = &self.queue_order;
        let Some((stage, current)) = order.stages.front().zip(order.queues.front()) else { return Vec::new() };
        if !queues.has_competing_batches || !matches!(stage, DispatchStage::Fill { .. }) {
            return Vec::new();
        }
        let mut served = vec![current.attributes.association()];
        let first_of_association = |index: usize| {
            let association = queues.by_batch[working_set.priority.batch_at(index)][0].attributes.association();
            if served.contains(&association) {
                return None;
            }
            let queue = self.queue_group(stage, index + 1, working_set)?.first()?.id.stored()?;
            served.push(association);
            Some(queue)
        };
        let later = (order.groups_taken.saturating_sub(1)..queues.by_batch.len()).filter_map(first_of_association);
        later.take(limit).filter(|&queue| working_set.pages_read(queue) == 0).collect()
    }

    /// Makes the rest of the stage skip queues of the same kind, unless a plan class has bounds on job or batch ids.
    pub(super) fn skip_similar_queues(&mut self, app: &App, queue: &Queue) {
        if !app.has_job_bounds(self.inputs.round.classes()) {
            self.queue_order.unfit_kinds.extend(self.inputs.round.catalog.queues.kinds.get(&queue.id));
        }
    }

    /// Leaves the queue until the stage has no other work. Returns false if that is so already.
    pub(super) fn put_off(&mut self, queue: &Queue) -> bool {
        let can_wait = !self.queue_order.is_last_resort;
        self.queue_order.put_off.extend(can_wait.then_some(queue.id));
        can_wait
    }

    pub(super) fn leave_queue(&mut self, working_set: &WorkingSet) {
        if self.batch_order_changed(working_set) {
            self.queue_order.queues = VecDeque::new();
            self.queue_order.groups_taken = 1;
        }
        self.queue_order.done.extend(self.queue_order.queues.pop_front().map(|queue| queue.id));
    }

    /// Returns the stage's remaining queues in group `number`, or `None` after the last group. Group 0 has the jobs
    /// that changed queues in this round. Each later group is one batch or one target.
    fn queue_group(&self, stage: &DispatchStage, number: usize, working_set: &WorkingSet) -> Option<Vec<Arc<Queue>>> {
        let catalog = self.inputs.round.catalog;
        let queues = match (number.checked_sub(1), stage) {
            (None, _) => working_set.temporary_queues(),
            (Some(_), DispatchStage::Assigned { .. }) if catalog.queues.by_target.is_empty() => return None,
            (Some(index), DispatchStage::Assigned { .. }) => {
                catalog.queues.by_target.get(&self.inputs.targets().nth(index)?).map_or(&[][..], Vec::as_slice)
            }
            (Some(index), _) => catalog.queues.by_batch.get(working_set.priority.batch_at(index))?,
        };
        let belongs = |queue: &&Arc<Queue>| {
            let is_non_cpu_intensive =
                catalog.apps.get(&queue.app).is_some_and(|app| self.inputs.is_non_cpu_intensive(app));
            match (stage, queue.attributes.target) {
                (DispatchStage::Assigned { broadcast }, Some(_)) => *broadcast == queue.attributes.broadcast.is_some(),
                (DispatchStage::NonCpuIntensive, None) => is_non_cpu_intensive,
                (DispatchStage::Fill { chosen_apps, .. }, None) => {
                    !is_non_cpu_intensive && *chosen_apps == self.inputs.effective_host.preferences.prefers(queue.app)
                }
                _ => false,
            }
        };
        let is_remaining = |queue: &&Arc<Queue>| {
            let is_unfit =
                || catalog.queues.kinds.get(&queue.id).is_some_and(|kind| self.queue_order.unfit_kinds.contains(kind));
            !is_unfit()
                && !self.queue_order.done.contains(&queue.id)
                && self.queue_order.only_submission.is_none_or(|only| only == queue.submission)
        };
        Some(queues.iter().filter(is_remaining).filter(belongs).cloned().collect())
    }

    /// Sorts the queues within each batch: retries and missing replicas first, then by score, then by submission.
    fn sort_queues(&mut self, stage: &DispatchStage, mut queues: Vec<Arc<Queue>>) -> Vec<Arc<Queue>> {
        if queues.len() > 1 {
            let apps = &self.inputs.round.catalog.apps;
            queues.sort_by_cached_key(|queue| {
                let score = apps.get(&queue.app).map(|app| self.score(app, queue, stage.purpose()));
                (queue.batch, Reverse((queue.lane.requeued, score)), queue.submission)
            });
        }
        queues
    }
}

//! Decides the order in which a request tries the queues.
//!
//! Targeted and broadcast jobs go first, and if any is sent nothing else follows. Non-CPU-intensive apps come next.
//! Each requested resource is then filled in turn, with the volunteer's chosen apps before the others. Batches are
//! tried in order of priority, which can change with each instance that is sent.

use crate::choice::Purpose;
use crate::{Queue, Refusal, Stock, Visit};
use muster_model::App;
use muster_plan_classes::JobBounds;
use muster_protocol::{QueueId, Resource, SubmissionId};
use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stage {
    Assigned {
        broadcast: bool,
    },
    Light,
    /// Fills the request for one resource. `resource` is `None` for an old client, whose one request covers them all.
    Fill {
        resource: Option<Resource>,
        chosen_apps: bool,
    },
}

impl Stage {
    pub(crate) fn purpose(&self) -> Purpose<'_> {
        match self {
            Stage::Assigned { .. } | Stage::Light => Purpose::Assigned,
            Stage::Fill { resource, .. } => Purpose::Fill(resource.as_ref()),
        }
    }

    pub(crate) fn resource(&self) -> Option<&Resource> {
        if let Stage::Fill { resource, .. } = self { resource.as_ref() } else { None }
    }
}

/// The order in which a request tries the queues, and how far it has got. The first of `stages` is the current one.
#[derive(Default)]
pub(crate) struct Agenda {
    stages: VecDeque<Stage>,
    /// How many groups of queues the current stage has taken so far.
    groups: usize,
    queues: VecDeque<Arc<Queue>>,
    /// The queues that the current stage has finished with.
    done: HashSet<QueueId>,
    /// The kinds of queue for which the current stage has found no version. The host only gets fuller, so a later try
    /// would fail too.
    unfit: HashSet<usize>,
    /// The revision of the batch order at the time when the current group was taken.
    revision: u64,
    /// While the host is reserved, the only submission whose jobs it may be sent.
    only: Option<SubmissionId>,
}

impl Visit<'_> {
    pub(crate) fn draw_up_agenda(&mut self, only: Option<SubmissionId>) {
        let mut stages = VecDeque::from([Stage::Assigned { broadcast: false }, Stage::Assigned { broadcast: true }]);
        if self.caller.user.settings.own_jobs_only {
            self.refuse(None, None, Refusal::OwnJobsOnly);
        } else {
            stages.extend(self.has_light_apps().then_some(Stage::Light));
            let requested =
                self.budget.resources().filter(|resource| self.budget.wants(Some(resource))).cloned().map(Some);
            let requested: Vec<_> = requested.collect();
            for resource in if self.budget.is_pooled() { vec![None] } else { requested } {
                stages.extend(self.stages_for(resource));
            }
        }
        self.agenda = Agenda { stages, only, ..Agenda::default() };
    }

    /// Returns the stages that fill a resource. Returns none if the resource is sure to get no work, which saves a walk
    /// over every batch.
    fn stages_for(&mut self, resource: Option<Resource>) -> Vec<Stage> {
        let catalog = self.setting.catalog;
        let classes = &self.setting.rules.classes;
        let has_work = !catalog.queues.by_batch.is_empty();
        if let Some(resource) = &resource {
            if self.facts.preferences.declines(resource) {
                self.refuse(Some(resource), None, Refusal::Declined);
                return Vec::new();
            }
            let is_used = |version: &muster_model::Version| classes.uses(&version.plan_class, resource);
            let unused = !catalog.apps.values().flat_map(|app| &app.versions).any(is_used);
            if unused && has_work && !resource.is_cpu() && !self.facts.anonymous {
                self.refuse(Some(resource), None, Refusal::NoVersionForResource { needs: Vec::new() });
                return Vec::new();
            }
        }
        let preferences = &self.facts.preferences;
        let has_queue = |app| catalog.queues.by_batch.iter().any(|queues| queues[0].app == app);
        let empty_apps: Vec<_> =
            preferences.apps.iter().filter(|&&app| !has_queue(app)).filter_map(|id| catalog.apps.get(id)).collect();
        let passes = if preferences.apps.is_empty() { &[true][..] } else { &[true, false] };
        empty_apps.into_iter().for_each(|app| self.refuse(None, Some(app), Refusal::NothingQueued));
        passes.iter().map(|&chosen_apps| Stage::Fill { resource: resource.clone(), chosen_apps }).collect()
    }

    pub(crate) fn has_light_apps(&self) -> bool {
        self.setting.catalog.apps.values().any(|app| self.is_light(app))
    }

    pub(crate) fn is_open(&self, stage: &Stage) -> bool {
        match stage {
            Stage::Light => self.budget.has_room(),
            Stage::Assigned { .. } | Stage::Fill { .. } => self.budget.wants(stage.resource()),
        }
    }

    /// Returns the current stage and the queue to draw from. The queue stays the same until [`Visit::leave_queue`].
    pub(crate) fn current_queue(&mut self, working_set: &Stock) -> Option<(Stage, Arc<Queue>)> {
        loop {
            let Some(stage) = self.agenda.stages.front().cloned() else {
                // If the host was reserved, the jobs that it waited for have gone elsewhere, so try all queues.
                self.agenda.only.take().filter(|_| !self.budget.is_closed)?;
                self.draw_up_agenda(None);
                continue;
            };
            if self.is_open(&stage) {
                if let Some(queue) = self.agenda.queues.front() {
                    return Some((stage, queue.clone()));
                }
                if let Some(group) = self.group(&stage, self.agenda.groups, working_set) {
                    self.agenda.queues = self.ordered(&stage, group).into();
                    self.agenda.groups += 1;
                    self.agenda.revision = working_set.standing.revision;
                    continue;
                }
            }
            let sent_assigned = matches!(stage, Stage::Assigned { .. }) && !self.served.reply.tasks.is_empty();
            let later = self.agenda.stages.split_off(1);
            let (stages, only) = if sent_assigned { Default::default() } else { (later, self.agenda.only) };
            self.agenda = Agenda { stages, only, ..Agenda::default() };
        }
    }

    /// Whether the order of batches has changed since the current batch was chosen.
    pub(crate) fn is_overtaken(&self, working_set: &Stock) -> bool {
        let is_among_batches = self.agenda.groups > 1 && matches!(self.agenda.stages.front(), Some(Stage::Fill { .. }));
        is_among_batches && self.agenda.revision != working_set.standing.revision
    }

    /// Makes the rest of the stage skip queues of the same kind, unless a plan class has bounds on job or batch ids.
    pub(crate) fn rule_out_alike(&mut self, app: &App, queue: &Queue) {
        let classes = &self.setting.rules.classes;
        if app.versions.iter().all(|version| classes.job_bounds(&version.plan_class) == JobBounds::default()) {
            self.agenda.unfit.extend(self.setting.catalog.queues.kinds.get(&queue.id));
        }
    }

    pub(crate) fn leave_queue(&mut self, working_set: &Stock) {
        if self.is_overtaken(working_set) {
            self.agenda.queues = VecDeque::new();
            self.agenda.groups = 1;
        }
        self.agenda.done.extend(self.agenda.queues.pop_front().map(|queue| queue.id));
    }

    /// Returns the stage's remaining queues in group `number`, or `None` after the last group. Group 0 has the jobs
    /// that changed queues in this round. Each later group is one batch or one target.
    fn group(&self, stage: &Stage, number: usize, working_set: &Stock) -> Option<Vec<Arc<Queue>>> {
        let catalog = self.setting.catalog;
        let queues = match (number.checked_sub(1), stage) {
            (None, _) => working_set.fresh_queues(),
            (Some(_), Stage::Assigned { .. }) if catalog.queues.by_target.is_empty() => return None,
            (Some(index), Stage::Assigned { .. }) => {
                catalog.queues.by_target.get(self.targets().get(index)?).map_or(&[][..], Vec::as_slice)
            }
            (Some(index), _) => catalog.queues.by_batch.get(working_set.standing.batch_at(index))?,
        };
        let belongs = |queue: &&Arc<Queue>| {
            let is_light = catalog.apps.get(&queue.app).is_some_and(|app| self.is_light(app));
            match (stage, queue.traits.target) {
                (Stage::Assigned { broadcast }, Some(_)) => *broadcast == queue.traits.broadcast.is_some(),
                (Stage::Light, None) => is_light,
                (Stage::Fill { chosen_apps, .. }, None) => {
                    !is_light && *chosen_apps == self.facts.preferences.prefers(queue.app)
                }
                _ => false,
            }
        };
        let is_remaining = |queue: &&Arc<Queue>| {
            let is_unfit = || catalog.queues.kinds.get(&queue.id).is_some_and(|kind| self.agenda.unfit.contains(kind));
            !is_unfit()
                && !self.agenda.done.contains(&queue.id)
                && self.agenda.only.is_none_or(|only| only == queue.submission)
        };
        Some(queues.iter().filter(is_remaining).filter(belongs).cloned().collect())
    }

    /// Sorts the queues within each batch: retries and missing replicas first, then by score, then by submission.
    fn ordered(&mut self, stage: &Stage, mut queues: Vec<Arc<Queue>>) -> Vec<Arc<Queue>> {
        if queues.len() > 1 {
            let apps = &self.setting.catalog.apps;
            queues.sort_by_cached_key(|queue| {
                let score = apps.get(&queue.app).map(|app| self.score(app, queue, stage.purpose()));
                (queue.batch, Reverse((queue.lane.again, score)), queue.submission)
            });
        }
        queues
    }
}

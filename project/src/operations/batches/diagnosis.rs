//! Finds out why a batch's unsent instances wait, by checking each of its queues against the active hosts.

use super::platform_differences::unpaired_kinds;
use crate::Project;
use crate::distinct;
use crate::error::{Context, Result};
use crate::operations::active_hosts::ActiveHosts;
use crate::scheduling::load_priority_state;
use muster_model::{App, ShareLimits};
use muster_protocol::units::size_text;
use muster_protocol::{AppId, BatchId, HostId};
use muster_scheduler::resources::HELD_URGENCY;
use muster_scheduler::{
    Catalog, HostHistory, HostSurvey, InstanceOwner, Queue, QueuePage, Refusal, RequestContext, RoundContext, ShareTree,
};
use muster_validator::Job;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How many jobs at the head of a queue are checked for which users or hosts have already had them.
const MAX_EXAMINED_JOBS: usize = 200;
/// The smaller number of jobs that is checked when the queue's eligible owners cannot all have had its jobs.
const QUICK_CHECK_JOBS: usize = 16;
/// How many owners are remembered for a queue. This is more than any job has instances, so one of them is sure to be
/// free to take the job.
const MAX_OWNERS: usize = 128;

/// The outcome of checking each queue of one batch against the active hosts.
pub struct BatchDiagnosis {
    pub apps: Arc<BTreeMap<AppId, App>>,
    pub active_hosts: u64,
    /// Whether there may be active hosts that were left out of the survey.
    pub(super) is_sample: bool,
    /// How many batches are served before this one.
    pub(super) batches_ahead: usize,
    pub queues: Vec<QueueDiagnosis>,
}

/// The outcome of checking one queue against the active hosts.
#[derive(Clone)]
pub struct QueueDiagnosis {
    pub queue: Arc<Queue>,
    pub fitting_hosts: u64,
    /// How many hosts are refused only because they are currently at a limit or quota.
    pub(super) busy_hosts: u64,
    /// Each kind of refusal, with the number of hosts that got it and an example host, most common first.
    pub refusals: Vec<(Refusal, u64, HostId)>,
    /// A sample of the users, or hosts, that could take an instance unless they have already had one of the same job.
    pub owners: BTreeSet<InstanceOwner>,
    /// A sample of the computers of `owners`, where the rule of one instance per computer applies.
    computers: BTreeSet<(InstanceOwner, i64)>,
    /// The highest quorum among the jobs at the head of the queue.
    pub quorum: u32,
    /// The number of jobs examined at the head of the queue, if each of `owners` has had all of them. Otherwise 0.
    pub(super) exhausted_jobs: u64,
    /// Whether `batch retry` would let some of the exhausted jobs be sent again.
    pub(super) can_retry: bool,
    /// Whether some of the exhausted jobs need another instance because their instances disagree.
    pub(super) has_disagreement: bool,
    /// The kinds of version of one such job, if no two of its answers are of the same kind.
    pub(super) unpaired_kinds: Option<String>,
    pub(super) survey: HostSurvey,
    /// A message if the batch is on hold, its submitter is at a limit, or its inputs are missing or damaged.
    pub(super) hold_reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SurveyDepth {
    /// Every active host is counted.
    Full,
    /// Only the hosts that called last are examined, and a queue is checked against no more once it has enough.
    UntilSatisfied,
}

impl BatchDiagnosis {
    /// Whether the batch has jobs to send and no active host could be sent any of them.
    pub(super) fn is_blocked(&self) -> bool {
        !self.queues.is_empty()
            && self.queues.iter().all(|diagnosis| diagnosis.fitting_hosts + diagnosis.busy_hosts == 0)
    }

    /// Whether the batch has jobs to send, and every active host that could run them has had them and failed.
    pub(super) fn is_exhausted(&self) -> bool {
        !self.is_sample
            && !self.queues.is_empty()
            && self.queues.iter().all(|diagnosis| diagnosis.exhausted_jobs > 0 && diagnosis.can_retry)
    }

    pub(super) fn has_pause_refusal(&self) -> bool {
        self.queues.iter().flat_map(|diagnosis| &diagnosis.refusals).any(|(refusal, ..)| *refusal == Refusal::Paused)
    }
}

pub(in crate::operations) async fn diagnose_batch(project: &Project, batch: BatchId) -> Result<BatchDiagnosis> {
    project.check_config_files()?;
    let catalog = project.database.snapshot().await?.catalog().await?;
    let mut diagnoses = survey_batches(project, &catalog, &BTreeSet::from([batch]), SurveyDepth::Full).await?;
    diagnoses.remove(&batch).context("the batch was not surveyed")
}

pub(super) async fn survey_batches(
    project: &Project,
    catalog: &Catalog,
    batches: &BTreeSet<BatchId>,
    depth: SurveyDepth,
) -> Result<BTreeMap<BatchId, BatchDiagnosis>> {
    if batches.is_empty() {
        return Ok(BTreeMap::new());
    }
    let project_config = project.project_config();
    let round = project.round_context(&project_config, catalog);
    let session = project.database.snapshot().await?;
    let priority_state = load_priority_state(&session, round).await?;
    let tree = session.share_tree(false).await?;
    drop(session);

    // Queues with the same requirements are checked once, so that a thousand batches cost little more than one.
    let mut shared = Vec::<QueueDiagnosis>::new();
    let mut queues = Vec::new();
    for queue in catalog.queues.all().into_iter().filter(|queue| batches.contains(&queue.batch)) {
        let shared_index = shared.iter().position(|diagnosis| have_same_requirements(round, &diagnosis.queue, queue));
        queues.push((queue, shared_index.unwrap_or(shared.len())));
        if shared_index.is_none() {
            shared.push(QueueDiagnosis::new(queue));
        }
    }
    let hosts = match depth {
        SurveyDepth::Full => ActiveHosts::all(project).await?,
        SurveyDepth::UntilSatisfied => ActiveHosts::sample(project).await?,
    };
    let is_sample = hosts.may_omit_some();
    let active_hosts = count_hosts(project, round, hosts, &mut shared, depth).await?;

    let empty = |&batch: &BatchId| {
        let batches_ahead = priority_state.ahead_of(batch, &catalog.queues);
        (
            batch,
            BatchDiagnosis { apps: catalog.apps.clone(), active_hosts, is_sample, batches_ahead, queues: Vec::new() },
        )
    };
    let mut found: BTreeMap<_, _> = batches.iter().map(empty).collect();
    for (queue, shared_index) in queues {
        let mut diagnosis = QueueDiagnosis { queue: queue.clone(), ..shared[shared_index].clone() };
        let is_quick_check =
            depth == SurveyDepth::UntilSatisfied && (diagnosis.owners.is_empty() || diagnosis.is_satisfied());
        let limit = if is_quick_check { QUICK_CHECK_JOBS } else { MAX_EXAMINED_JOBS };
        let jobs = read_queue_head(project, queue, limit).await?;
        diagnosis.finish(round, &tree, &jobs);
        let has_work = !jobs.is_empty() || queue.attributes.broadcast.is_some();
        if has_work && let Some(batch) = found.get_mut(&queue.batch) {
            batch.queues.push(diagnosis);
        }
    }
    Ok(found)
}

/// Whether every host would get the same verdict for both queues.
fn have_same_requirements(round: RoundContext<'_>, one: &Queue, other: &Queue) -> bool {
    let RoundContext { project_config, catalog, .. } = round;
    let is_ordinary = |queue: &Queue| {
        catalog.queues.priority_inputs_of(queue).urgency != HELD_URGENCY
            && !catalog.queues.pauses().in_batches.contains_key(&queue.batch)
    };
    let depends_on_ids =
        |app: &App| project_config.config.dispatch.batch_id_is_user_id || app.has_job_bounds(&project_config.classes);
    (one.app, one.cost, one.lane, &one.attributes, &one.layout)
        == (other.app, other.cost, other.lane, &other.attributes, &other.layout)
        && is_ordinary(one)
        && is_ordinary(other)
        && !catalog.apps.get(&one.app).is_some_and(depends_on_ids)
}

/// Checks the queues against the active hosts, and returns how many hosts were examined.
async fn count_hosts(
    project: &Project,
    round: RoundContext<'_>,
    mut hosts: ActiveHosts<'_>,
    diagnoses: &mut [QueueDiagnosis],
    depth: SurveyDepth,
) -> Result<u64> {
    let needs_more_hosts = |diagnosis: &QueueDiagnosis| depth == SurveyDepth::Full || !diagnosis.is_satisfied();
    let mut active_hosts = 0;
    while (depth == SurveyDepth::Full || diagnoses.iter().any(needs_more_hosts))
        && let Some(page) = hosts.next().await?
    {
        let ids = distinct(page.iter().map(|(_, caller)| caller.host.id));
        let session = project.database.snapshot().await?;
        let held = session.held_by(&ids).await?;
        let records = session.lock_host_app_versions(&ids).await?;
        for (request, caller) in &page {
            let id = caller.host.id;
            let history = HostHistory {
                held: held.get(&id).map_or(&[], Vec::as_slice),
                records: records.get(&id).map_or(&[], Vec::as_slice),
            };
            let mut context = RequestContext::new(round, request, caller, history, &mut rand::rng());
            for diagnosis in diagnoses.iter_mut().filter(|diagnosis| needs_more_hosts(diagnosis)) {
                diagnosis.count_host(&mut context, id);
                if let Some(app) = round.catalog.apps.get(&diagnosis.queue.app) {
                    diagnosis.survey.add_host(caller.user.id, context.evaluate_fit(app, &diagnosis.queue));
                }
            }
            active_hosts += 1;
        }
    }
    Ok(active_hosts)
}

/// Returns the first jobs that still wait in the queue, skipping stale entries.
async fn read_queue_head(project: &Project, queue: &Queue, limit: usize) -> Result<Vec<Job>> {
    let mut session = project.database.snapshot().await?;
    let Some(id) = queue.id.stored() else { return Ok(Vec::new()) };
    let mut page = QueuePage { queue: id, after: 0, wanted: 0 };
    loop {
        let entries = session.queue_entries(page, limit).await?;
        let mut jobs = session.lock_or_skip_jobs(&distinct(entries.iter().map(|entry| entry.job))).await?;
        jobs.retain(|job| job.has_unsent() && job.progress.lane == queue.lane);
        match entries.last() {
            Some(last) if jobs.is_empty() => page.after = last.position,
            _ => return Ok(jobs),
        }
    }
}

impl QueueDiagnosis {
    fn new(queue: &Arc<Queue>) -> QueueDiagnosis {
        let hosts_needed = queue.attributes.spread.filter(|_| !queue.lane.requeued).map_or(1, |spread| spread.hosts);
        QueueDiagnosis {
            queue: queue.clone(),
            fitting_hosts: 0,
            busy_hosts: 0,
            refusals: Vec::new(),
            owners: BTreeSet::new(),
            computers: BTreeSet::new(),
            quorum: 1,
            exhausted_jobs: 0,
            can_retry: false,
            has_disagreement: false,
            unpaired_kinds: None,
            survey: HostSurvey::new(hosts_needed, 1),
            hold_reason: None,
        }
    }

    /// Whether enough hosts can run the queue's jobs that no further host could change the diagnosis.
    fn is_satisfied(&self) -> bool {
        let has_free_owner = self.owners.is_empty() || self.owners.len() >= MAX_OWNERS;
        self.fitting_hosts > 0 && has_free_owner && self.survey.shortfall().is_none()
    }

    /// Completes the diagnosis from the batch's settings and from `jobs`, the first jobs that wait in the queue.
    fn finish(&mut self, round: RoundContext<'_>, tree: &ShareTree, jobs: &[Job]) {
        let catalog = round.catalog;
        self.refusals.sort_by_key(|(_, hosts, _)| std::cmp::Reverse(*hosts));
        let terms = catalog.queues.priority_inputs_of(&self.queue);
        let (cores, gpus) = self.survey.min_charged.unwrap_or_default();
        let association = tree.associations.get(&terms.association);
        self.hold_reason = match association.and_then(|association| association.limit_reached(cores, gpus)) {
            _ if terms.urgency == HELD_URGENCY => {
                Some(format!("The batch is on hold, until `muster batch set {} --urgency 16`.", self.queue.batch))
            }
            Some((ShareLimits::STORAGE, quota)) => Some(format!(
                "The batch's submitter is past their storage quota of {}. The batch continues once they free space with `batch retire` or \
                 `batch fetch --delete`, or the admin raises their --max-storage.",
                size_text(quota)
            )),
            limit => limit.map(|(name, allowed)| {
                format!(
                    "The batch's submitter is at the limit {name} = {allowed}; the batch continues as tasks come back."
                )
            }),
        };
        // Bad inputs block the queue only if every job has one.
        let check_inputs = |job: &Job| catalog.check_files(job.inputs()).err();
        if let Some(refusal) = jobs.iter().map(check_inputs).collect::<Option<Vec<_>>>().and_then(|mut all| all.pop()) {
            self.hold_reason = Some(format!(
                "The batch {refusal}. Run `muster repair FILE` with a good copy, or submit that file again."
            ));
        }
        self.quorum = jobs.iter().map(|job| job.progress.quorum).max().unwrap_or(1);
        let is_used_up =
            |job: &Job| self.owners.iter().all(|&owner| owner.has_had(job) || self.computers_have_had(owner, job));
        if !self.owners.is_empty() && jobs.iter().all(is_used_up) {
            self.exhausted_jobs = jobs.len() as u64;
            self.can_retry = jobs.iter().any(|job| job.clone().forget_errors());
            self.has_disagreement = jobs.iter().any(Job::has_disagreement);
            let config = &round.project_config.config;
            self.unpaired_kinds = jobs.iter().find_map(|job| unpaired_kinds(catalog.apps.get(&job.app)?, config, job));
        }
    }

    /// Whether each of the owner's computers also works for somebody who has had the job.
    fn computers_have_had(&self, owner: InstanceOwner, job: &Job) -> bool {
        let has_had = |computer| self.computers.iter().any(|&(other, shared)| shared == computer && other.has_had(job));
        let mut owner_computers = self.computers.iter().filter(|&&(other, _)| other == owner).peekable();
        owner_computers.peek().is_some() && owner_computers.all(|&(_, computer)| has_had(computer))
    }

    pub(super) fn has_shared_computer(&self) -> bool {
        distinct(self.computers.iter().map(|&(_, computer)| computer)).len() < self.computers.len()
    }

    fn count_host(&mut self, context: &mut RequestContext<'_>, host: HostId) {
        let assessment = context.assess(&self.queue);
        // A refusal's text gives the requirement before the semicolon, and what the host has after it.
        let kind = |refusal: &Refusal| refusal.to_string().split(';').next().map(String::from);
        let is_busy = matches!(
            assessment.verdict,
            Err(Refusal::Limit { .. } | Refusal::Quota { .. } | Refusal::MemoryTaken { .. })
        );
        self.busy_hosts += u64::from(is_busy);
        if is_busy || assessment.verdict.is_ok() {
            if self.owners.len() < MAX_OWNERS {
                self.owners.extend(assessment.owner);
            }
            if self.computers.len() < MAX_OWNERS {
                self.computers.extend(assessment.owner.zip(assessment.computer));
            }
        }
        match assessment.verdict {
            Ok(_) => self.fitting_hosts += 1,
            Err(refusal) => match self.refusals.iter_mut().find(|(seen, ..)| kind(seen) == kind(&refusal)) {
                Some((_, hosts, _)) => *hosts += 1,
                None => self.refusals.push((refusal, 1, host)),
            },
        }
    }
}

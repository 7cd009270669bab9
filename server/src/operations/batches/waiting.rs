//! Why a batch's unsent instances wait: each of its queues is held up to every active host.

use crate::Project;
use crate::distinct;
use crate::operations::active_hosts::ActiveHosts;
use crate::scheduling::standing;
use anyhow::Result;
use muster_protocol::{AppId, BatchId, HostId};
use muster_scheduler::resources::HELD;
use muster_scheduler::{App, History, Owner, Page, Queue, Refusal, Survey, Visit};
use muster_validator::Job;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How many jobs at the head of a queue are looked at for who has had them.
const JOBS_EXAMINED: usize = 200;
/// More owners than any job has had instances, so that one of them is surely free to take it.
const OWNERS_KEPT: usize = 128;

pub struct Waiting {
    pub apps: Arc<BTreeMap<AppId, App>>,
    pub active_hosts: u64,
    /// Batches that are served before this one.
    pub(super) batches_ahead: usize,
    pub queues: Vec<QueueOutlook>,
}

pub struct QueueOutlook {
    pub queue: Arc<Queue>,
    pub fitting_hosts: u64,
    /// Those that are only at a limit or quota just now.
    pub(super) busy_hosts: u64,
    /// Each kind of refusal with how many hosts met it and one of them, commonest first.
    pub refusals: Vec<(Refusal, u64, HostId)>,
    /// Some of the users, or hosts, that could take an instance if they have not had one of its job.
    pub owners: BTreeSet<Owner>,
    /// The highest quorum among the jobs at its head.
    pub quorum: u32,
    /// How many jobs are at its head, if every one of `owners` has had each.
    pub(super) exhausted: u64,
    /// `batch retry` would let some of those be sent again.
    pub(super) can_retry: bool,
    pub(super) survey: Survey,
    /// Its batch is on hold, its submitter is at a limit, or its inputs are missing or damaged.
    pub(super) held_back: Option<String>,
}

pub async fn why_waiting(project: &Project, batch: BatchId) -> Result<Waiting> {
    project.check_rules()?;
    let (rules, catalog) = (project.rules(), project.database.snapshot().await?.catalog().await?);
    let outlook = |queue: &Arc<Queue>| QueueOutlook {
        queue: queue.clone(),
        fitting_hosts: 0,
        busy_hosts: 0,
        refusals: Vec::new(),
        owners: BTreeSet::new(),
        quorum: 1,
        exhausted: 0,
        can_retry: false,
        survey: Survey::new(queue.traits.spread.filter(|_| !queue.lane.again).map_or(1, |spread| spread.hosts), 1),
        held_back: None,
    };
    let all = catalog.queues.all();
    let mut session = project.database.snapshot().await?;
    let batches_ahead =
        standing(&mut session, project.setting(&rules, &catalog)).await?.ahead_of(batch, &catalog.queues);
    let tree = session.tree(false).await?;
    drop(session);
    let mut queues: Vec<_> = all.into_iter().filter(|queue| queue.batch == batch).map(outlook).collect();
    let (mut hosts, mut active_hosts) = (ActiveHosts::new(project), 0);
    while let Some(page) = hosts.next().await? {
        let ids = distinct(page.iter().map(|(_, caller)| caller.host.id));
        let mut session = project.database.snapshot().await?;
        let (held, records) = (session.held_by(&ids).await?, session.lock_records_of(&ids).await?);
        for (request, caller) in &page {
            let id = caller.host.id;
            let history = History {
                held: held.get(&id).map_or(&[], Vec::as_slice),
                records: records.get(&id).map_or(&[], Vec::as_slice),
            };
            let mut visit = Visit::new(project.setting(&rules, &catalog), request, caller, history, &mut rand::rng());
            queues.iter_mut().for_each(|outlook| outlook.count(&mut visit, id));
            for outlook in &mut queues {
                let app = catalog.apps.get(&outlook.queue.app);
                app.inspect(|app| outlook.survey.count(caller.user.id, visit.appraise(app, &outlook.queue)));
            }
            active_hosts += 1;
        }
    }
    let mut waiting = Vec::new();
    for mut outlook in queues {
        let jobs = head_of(project, &outlook.queue).await?;
        outlook.refusals.sort_by_key(|(_, hosts, _)| std::cmp::Reverse(*hosts));
        let (terms, (cores, gpus)) =
            (catalog.queues.terms_of(&outlook.queue), outlook.survey.least_charged.unwrap_or_default());
        outlook.held_back = match tree.associations.get(&terms.association).and_then(|it| it.limit_reached(cores, gpus))
        {
            _ if terms.urgency == HELD => {
                Some(format!("It is on hold, until `muster batch set {batch} --urgency 16`."))
            }
            limit => limit.map(|(name, allowed)| {
                format!("Its submitter is at the limit {name} = {allowed}; it goes on as tasks come back.")
            }),
        };
        let check_inputs =
            |job: &Job| catalog.check_files(job.layout.inputs.iter().chain(&job.particulars.inputs)).err();
        if let Some(refusal) = jobs.iter().map(check_inputs).collect::<Option<Vec<_>>>().and_then(|mut all| all.pop()) {
            outlook.held_back =
                Some(format!("It {refusal}. Run `muster stage-file FILE` with a good copy, or submit that again."));
        }
        outlook.quorum = jobs.iter().map(|job| job.progress.quorum).max().unwrap_or(1);
        let is_used_up = |job: &Job| outlook.owners.iter().all(|owner| owner.has_had(job));
        if !outlook.owners.is_empty() && jobs.iter().all(is_used_up) {
            (outlook.exhausted, outlook.can_retry) =
                (jobs.len() as u64, jobs.iter().any(|job| job.clone().forget_errors()));
        }
        waiting.extend((!jobs.is_empty() || outlook.queue.traits.broadcast.is_some()).then_some(outlook));
    }
    Ok(Waiting { apps: catalog.apps.clone(), active_hosts, batches_ahead, queues: waiting })
}

/// The first jobs that really wait there.
async fn head_of(project: &Project, queue: &Queue) -> Result<Vec<Job>> {
    let (mut session, mut page) = (project.database.snapshot().await?, Page { queue: queue.id, after: 0, wanted: 0 });
    loop {
        let entries = session.queue_entries(page, JOBS_EXAMINED).await?;
        let mut jobs = session.lock_free_jobs(&distinct(entries.iter().map(|entry| entry.job))).await?;
        jobs.retain(|job| job.has_unsent() && job.progress.lane == queue.lane);
        match entries.last() {
            Some(last) if jobs.is_empty() => page.after = last.position,
            _ => return Ok(jobs),
        }
    }
}

impl QueueOutlook {
    fn count(&mut self, visit: &mut Visit<'_>, host: HostId) {
        let assessment = visit.assess(&self.queue);
        // What is needed comes before the semicolon, and what one host has after it.
        let kind = |refusal: &Refusal| refusal.to_string().split(';').next().map(String::from);
        let is_busy = matches!(
            assessment.verdict,
            Err(Refusal::Limit { .. } | Refusal::Quota { .. } | Refusal::MemoryTaken { .. })
        );
        self.busy_hosts += u64::from(is_busy);
        if is_busy || assessment.verdict.is_ok() {
            self.owners.extend(assessment.owner.filter(|_| self.owners.len() < OWNERS_KEPT));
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

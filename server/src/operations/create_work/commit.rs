//! Puts checked jobs into their batches.

use super::supply::{Supply, not_staged};
use super::terms::{Prepared, layout};
use super::{MadeJob, inputs, name_taken};
use crate::Project;
use crate::operations::submit::check_quota;
use crate::operations::{JOBS_PER_COMMIT, retrying};
use anyhow::{Context, Result, anyhow, ensure};
use muster_db::{NamedBatch, NamedJob, NotAdded, Session, Submitter, Terms};
use muster_protocol::files::Particulars;
use muster_protocol::{AssociationId, BatchId, JobId};
use muster_scheduler::resources::USUAL_URGENCY;
use muster_scheduler::{App, Association};
use muster_validator::Traits;
use std::collections::{BTreeMap, BTreeSet};

/// An order of up to this many is made whole or not at all. On SQLite, a server waits for as long as that takes.
pub(crate) const JOBS_AT_ONCE: usize = 50_000;

/// Where the jobs of one batch number go.
struct Home {
    /// Absent if they are all broadcasts, each of which gets a batch that can be cancelled by itself.
    batch: Option<BatchId>,
    boinc_batch: Option<i64>,
    payer: (AssociationId, Association),
}

struct Maker<'a> {
    project: &'a Project,
    app: &'a App,
    /// That of a remote submission.
    named: Option<&'a NamedBatch>,
    homes: BTreeMap<u32, Home>,
    supply: &'a Supply,
}

pub(super) async fn make(
    project: &Project,
    who: &Submitter,
    app: &App,
    named: Option<&NamedBatch>,
    jobs: &[Prepared<'_>],
    supply: &Supply,
) -> Result<Vec<MadeJob>> {
    let mut maker = Maker { project, app, named, homes: BTreeMap::new(), supply };
    let queued = BTreeSet::from_iter(jobs.iter().filter(|job| !job.order.broadcast).map(|job| job.batch_number));
    for number in BTreeSet::from_iter(jobs.iter().map(|job| job.batch_number)) {
        let home = match named {
            Some(batch) => maker.own_home(who, batch).await?,
            None => maker.numbered_home(who, number, queued.contains(&number)).await?,
        };
        maker.homes.insert(number, home);
    }
    maker.check_room(&mut project.database.snapshot().await?, jobs, true).await??;
    let mut made = Vec::with_capacity(jobs.len());
    for part in jobs.chunks(JOBS_AT_ONCE) {
        let outcome = retrying(|| maker.commit(part)).await.map_err(Into::into).flatten();
        made.extend(outcome.with_context(|| match made.len() {
            0 => "no task was made".into(),
            count => format!("only the first {count} tasks were made"),
        })?);
    }
    made.sort_unstable_by_key(|job| job.index);
    Ok(made)
}

pub(crate) fn not_awaited(batch: BatchId) -> anyhow::Error {
    anyhow!("batch {batch} has had its jobs, or was ended; create another")
}

impl Maker<'_> {
    async fn own_home(&self, who: &Submitter, batch: &NamedBatch) -> Result<Home> {
        let payer = self.project.database.read().await?.associations_of(who.id).await?.remove_entry(&batch.payer);
        Ok(Home { batch: Some(batch.id), boinc_batch: None, payer: payer.context("the batch is another's")? })
    }

    async fn numbered_home(&self, who: &Submitter, number: u32, needs_batch: bool) -> Result<Home> {
        ensure!(who.operator, "only operators can make tasks outside a batch of their own");
        let (own, boinc_batch) = (self.payer(who, None).await?, Some(number.into()));
        if !needs_batch {
            return Ok(Home { batch: None, boinc_batch, payer: own });
        }
        // If no job follows, the batch stays out of sight until one does.
        let finding = retrying(|| async {
            let mut session = self.project.database.write().await?;
            let batch = session.numbered_batch(self.app.id, number.into(), own.0, crate::now()).await?;
            session.commit().await.map(|()| batch)
        });
        let batch = Some(finding.await?);
        Ok(Home { batch, boinc_batch, payer: self.payer(who, batch).await? })
    }

    /// That of the batch, or of a new one.
    async fn payer(&self, who: &Submitter, batch: Option<BatchId>) -> Result<(AssociationId, Association)> {
        let mut session = self.project.database.snapshot().await?;
        let batch = match batch {
            Some(id) => session.batch(id).await?,
            None => None,
        };
        let associations = session.associations_of(batch.as_ref().map_or(who.id, |it| it.submitter_id)).await?;
        let is_meant = |(id, it): &(_, Association)| {
            batch.as_ref().map_or(it.bank == who.default_bank, |batch| batch.terms.association == *id)
        };
        associations.into_iter().find(is_meant).context("the batch has no submitter")
    }

    async fn check_room(
        &self,
        session: &mut Session,
        jobs: &[Prepared<'_>],
        are_new: bool,
    ) -> muster_db::Result<Result<()>> {
        let mut counts = BTreeMap::new();
        for job in jobs.iter().filter(|job| !job.order.broadcast) {
            let payer = &self.homes[&job.batch_number].payer;
            counts.entry(payer.0).or_insert((payer, 0)).1 += 1;
        }
        for (payer, count) in counts.into_values() {
            if let Err(refusal) = check_quota(session, payer, count, are_new).await? {
                return Ok(Err(refusal));
            }
        }
        Ok(Ok(()))
    }

    /// The inner error is a refusal.
    async fn commit(&self, jobs: &[Prepared<'_>]) -> muster_db::Result<Result<Vec<MadeJob>>> {
        let (mut session, mut made) = (self.project.database.write().await?, Vec::new());
        if let Some(batch) = self.named
            && !session.start_named_batch(batch).await?
        {
            return Ok(Err(not_awaited(batch.id)));
        }
        let named = jobs.iter().filter(|job| !job.order.broadcast);
        let named = Vec::from_iter(named.filter_map(|job| Some((job, self.homes[&job.batch_number].batch?))));
        for part in named.chunks(JOBS_PER_COMMIT) {
            let new = Vec::from_iter(part.iter().map(|&(job, batch)| self.named_job(job, batch)));
            let ids = match session.add_named_jobs(&new, &self.project.config(), crate::now()).await? {
                Ok(ids) => ids,
                Err(NotAdded::NameTaken(name)) => return Ok(Err(name_taken(&name))),
                Err(NotAdded::InputGone(name)) => return Ok(Err(not_staged(&name))),
                Err(NotAdded::Cancelled(batch)) => return Ok(Err(anyhow!("batch {batch} was cancelled meanwhile"))),
            };
            let classes = part.iter().zip(&ids).filter_map(|((job, _), &id)| Some((id, job.order.redundancy_class?)));
            self.bind_to_classes(&mut session, classes.collect()).await?;
            made.extend(part.iter().zip(ids).map(|(&(job, batch), id)| MadeJob {
                index: job.index,
                id: Some(id),
                batch,
            }));
        }
        for job in jobs.iter().filter(|job| job.order.broadcast) {
            let Some(batch) = self.add_broadcast(&mut session, job).await? else {
                return Ok(Err(anyhow!("the batch was cancelled meanwhile")));
            };
            made.push(MadeJob { index: job.index, id: None, batch });
        }
        let used = Vec::from_iter(jobs.iter().flat_map(|job| inputs::staged(job.order)));
        if let Some(name) = self.supply.hand_over(&mut session, &used).await? {
            return Ok(Err(not_staged(&name)));
        }
        match self.check_room(&mut session, jobs, false).await? {
            Ok(()) => session.commit().await.map(|()| Ok(made)),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    fn traits(&self, job: &Prepared<'_>) -> Traits {
        let Home { boinc_batch, payer, .. } = &self.homes[&job.batch_number];
        Traits {
            association: Some(payer.0),
            boinc_batch: *boinc_batch,
            kept_until_retired: job.traits.kept_until_retired || self.named.is_some(),
            ..job.traits.clone()
        }
    }

    fn named_job(&self, job: &Prepared<'_>, batch: BatchId) -> NamedJob {
        let Prepared { order, quorum, replicas, limits, cost, .. } = *job;
        // Hosts that keep these are preferred. The inputs must stay in order, so only those at the start can be shared.
        let shared = order.input_template.files.iter().take_while(|it| it.sticky && it.physical_name.is_some()).count();
        let (shared, own) = job.inputs.split_at(shared);
        NamedJob {
            name: order.name.clone(),
            app: self.app.id,
            batch,
            quorum,
            replicas,
            limits,
            cost,
            traits: self.traits(job).into(),
            layout: layout(&order.output_template, shared).into(),
            particulars: Particulars {
                inputs: own.into(),
                sub_app: order.sub_app.clone(),
                ..Particulars::of_line(job.line)
            },
        }
    }

    async fn bind_to_classes(&self, session: &mut Session, classes: BTreeMap<JobId, u32>) -> muster_db::Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        let mut jobs = session.lock_jobs(&Vec::from_iter(classes.keys().copied())).await?;
        for job in &mut jobs {
            (job.progress.lane.class, job.effects.needs_entry) = (classes.get(&job.id).copied(), true);
        }
        session.store_jobs(&jobs, &self.project.config(), crate::now()).await.map(drop)
    }

    async fn add_broadcast(&self, session: &mut Session, job: &Prepared<'_>) -> muster_db::Result<Option<BatchId>> {
        let Prepared { quorum, replicas, limits, cost, .. } = *job;
        let (app, app_name) = (self.app.id, self.app.name.clone());
        let (layout, traits) = (layout(&job.order.output_template, &job.inputs), self.traits(job));
        let terms =
            Terms { app, app_name, tasks: 0, urgency: USUAL_URGENCY, quorum, replicas, limits, cost, layout, traits };
        let Some(draft) = session.begin_draft(None, terms, crate::now()).await? else { return Ok(None) };
        Ok(session.publish_draft(&draft).await?.then_some(draft.batch))
    }
}

//! Stores checked jobs in their batches.

use super::supply::{Supply, not_staged};
use super::terms::{Prepared, layout};
use super::{MadeJob, inputs, name_taken};
use crate::Project;
use crate::operations::payers::{Payer, Tasks, check_room};
use crate::transactions::{JOBS_PER_COMMIT, retrying};
use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_db::{NamedBatch, NamedJob, NotAdded, Session, Submitter, Terms};
use muster_model::App;
use muster_protocol::files::Particulars;
use muster_protocol::{BatchId, JobId};
use muster_scheduler::resources::USUAL_URGENCY;
use muster_validator::Traits;
use std::collections::{BTreeMap, BTreeSet};

/// An order of up to this many jobs is stored in one transaction. On SQLite, a running server waits until that
/// transaction ends.
pub const JOBS_AT_ONCE: usize = 50_000;

/// The batch and the payer for the jobs that have one BOINC batch number.
struct Home {
    /// `None` if the jobs are all broadcasts. Each broadcast gets its own batch, so that it can be cancelled
    /// separately.
    batch: Option<BatchId>,
    boinc_batch: Option<i64>,
    payer: Payer,
}

/// Stores the checked jobs of one order.
struct Maker<'a> {
    project: &'a Project,
    app: &'a App,
    /// The batch of a remote submission.
    named: Option<&'a NamedBatch>,
    homes: BTreeMap<u32, Home>,
    supply: &'a Supply,
}

pub(super) async fn make(
    project: &Project,
    submitter: &Submitter,
    app: &App,
    named: Option<&NamedBatch>,
    jobs: &[Prepared<'_>],
    supply: &Supply,
) -> Result<Vec<MadeJob>> {
    let mut writer = Maker { project, app, named, homes: BTreeMap::new(), supply };
    let queued = BTreeSet::from_iter(jobs.iter().filter(|job| !job.order.broadcast).map(|job| job.batch_number));
    for number in BTreeSet::from_iter(jobs.iter().map(|job| job.batch_number)) {
        let destination = match named {
            Some(batch) => writer.own_home(submitter, batch).await?,
            None => writer.numbered_home(submitter, number, queued.contains(&number)).await?,
        };
        writer.homes.insert(number, destination);
    }
    check_room(project, &mut project.database.snapshot().await?, &writer.new_tasks(jobs), Tasks::Planned).await?;
    let mut created = Vec::with_capacity(jobs.len());
    for part in jobs.chunks(JOBS_AT_ONCE) {
        let outcome = retrying(|| writer.commit(part)).await;
        created.extend(outcome.with_context(|| match created.len() {
            0 => "no task was made".into(),
            count => format!("only the first {count} tasks were made"),
        })?);
    }
    created.sort_unstable_by_key(|job| job.index);
    Ok(created)
}

pub fn not_awaited(batch: BatchId) -> anyhow::Error {
    anyhow!("batch {batch} already has its jobs, or was ended; create another batch")
}

impl Maker<'_> {
    async fn own_home(&self, submitter: &Submitter, batch: &NamedBatch) -> Result<Home> {
        let payer = Payer::find(&mut self.project.database.read().await?, submitter.id, batch.payer).await?;
        Ok(Home { batch: Some(batch.id), boinc_batch: None, payer })
    }

    async fn numbered_home(&self, submitter: &Submitter, number: u32, needs_batch: bool) -> Result<Home> {
        ensure!(submitter.operator, "only operators can make tasks outside a batch of their own");
        let default_payer = Payer::usual(&mut self.project.database.read().await?, submitter).await?;
        let boinc_batch = Some(number.into());
        if !needs_batch {
            return Ok(Home { batch: None, boinc_batch, payer: default_payer });
        }
        // If no job is added after this commit, the batch stays hidden until one is.
        let finding = retrying(|| async {
            let mut session = self.project.database.write().await?;
            let batch = session.numbered_batch(self.app.id, number.into(), default_payer.id, crate::now()).await?;
            session.commit().await.map(|()| batch)
        });
        let id = finding.await?;
        let mut session = self.project.database.snapshot().await?;
        let payer = match session.batch(id).await? {
            Some(batch) => Payer::of_batch(&mut session, &batch).await?,
            None => default_payer,
        };
        Ok(Home { batch: Some(id), boinc_batch, payer })
    }

    fn new_tasks(&self, jobs: &[Prepared<'_>]) -> Vec<(&Payer, u64)> {
        let queued = jobs.iter().filter(|job| !job.order.broadcast);
        queued.map(|job| (&self.homes[&job.batch_number].payer, 1)).collect()
    }

    async fn commit(&self, jobs: &[Prepared<'_>]) -> Result<Vec<MadeJob>> {
        let mut session = self.project.database.write().await?;
        let mut created = Vec::new();
        if let Some(batch) = self.named
            && !session.start_named_batch(batch).await?
        {
            return Err(not_awaited(batch.id));
        }
        let named = jobs.iter().filter(|job| !job.order.broadcast);
        let named = Vec::from_iter(named.filter_map(|job| Some((job, self.homes[&job.batch_number].batch?))));
        for part in named.chunks(JOBS_PER_COMMIT) {
            let new = Vec::from_iter(part.iter().map(|&(job, batch)| self.named_job(job, batch)));
            let ids = match session.add_named_jobs(&new, &self.project.config(), crate::now()).await? {
                Ok(ids) => ids,
                Err(NotAdded::NameTaken(name)) => return Err(name_taken(&name)),
                Err(NotAdded::InputGone(name)) => return Err(not_staged(&name)),
                Err(NotAdded::Cancelled(batch)) => bail!("batch {batch} was cancelled meanwhile"),
            };
            let classes = part.iter().zip(&ids).filter_map(|((job, _), &id)| Some((id, job.order.redundancy_class?)));
            self.bind_to_classes(&mut session, classes.collect()).await?;
            created.extend(part.iter().zip(ids).map(|(&(job, batch), id)| MadeJob {
                index: job.index,
                id: Some(id),
                batch,
            }));
        }
        for job in jobs.iter().filter(|job| job.order.broadcast) {
            created.push(MadeJob { index: job.index, id: None, batch: self.add_broadcast(&mut session, job).await? });
        }
        self.supply
            .hand_over(&mut session, &Vec::from_iter(jobs.iter().flat_map(|job| inputs::staged(job.order))))
            .await?;
        check_room(self.project, &mut session, &self.new_tasks(jobs), Tasks::Added).await?;
        session.commit().await?;
        Ok(created)
    }

    fn traits(&self, job: &Prepared<'_>) -> Traits {
        let Home { boinc_batch, payer, .. } = &self.homes[&job.batch_number];
        Traits {
            association: Some(payer.id),
            boinc_batch: *boinc_batch,
            kept_until_retired: job.traits.kept_until_retired || self.named.is_some(),
            ..job.traits.clone()
        }
    }

    fn named_job(&self, job: &Prepared<'_>, batch: BatchId) -> NamedJob {
        let Prepared { order, quorum, replicas, limits, cost, .. } = *job;
        // The scheduler prefers hosts that already have the shared sticky inputs. Inputs must keep their order, so only
        // the leading ones can be shared.
        let shared =
            order.input_template.files.iter().take_while(|file| file.sticky && file.physical_name.is_some()).count();
        let (shared, job_inputs) = job.inputs.split_at(shared);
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
                inputs: job_inputs.into(),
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
            job.progress.lane.class = classes.get(&job.id).copied();
            job.effects.needs_entry = true;
        }
        session.store_jobs(&jobs, &self.project.config(), crate::now()).await.map(drop)
    }

    async fn add_broadcast(&self, session: &mut Session, job: &Prepared<'_>) -> Result<BatchId> {
        let Prepared { quorum, replicas, limits, cost, .. } = *job;
        let app = self.app.id;
        let app_name = self.app.name.clone();
        let layout = layout(&job.order.output_template, &job.inputs);
        let traits = self.traits(job);
        let terms = Terms {
            app,
            app_name,
            tasks: 0,
            urgency: USUAL_URGENCY,
            batch_name: None,
            quorum,
            replicas,
            limits,
            cost,
            layout,
            traits,
        };
        let cancelled = "the batch was cancelled meanwhile";
        let draft = session.begin_draft(None, terms, crate::now()).await?.context(cancelled)?;
        ensure!(session.publish_draft(&draft).await?, cancelled);
        Ok(draft.batch)
    }
}

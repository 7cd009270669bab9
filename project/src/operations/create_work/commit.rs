//! Stores checked jobs in their batches.

use super::prepare::PreparedJob;
use super::{CreatedJob, name_taken_error};
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::{Context, ProjectError, Result, bail, ensure};
use crate::operations::job_spec::ResolvedJob;
use crate::operations::payers::{NewJobs, Payer, check_capacity};
use crate::operations::templates::{InputResolver, not_staged_error};
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_db::{AddJobsError, NamedBatch, NamedJob, Session, Submitter};
use muster_model::App;
use muster_protocol::files::{JobPayload, Layout};
use muster_protocol::{BatchId, JobId};
use muster_validator::JobAttributes;
use std::collections::{BTreeMap, BTreeSet};

/// A request of up to this many jobs is stored in one transaction. On SQLite, a running server waits until that
/// transaction ends.
pub const MAX_JOBS_PER_TRANSACTION: usize = 50_000;

/// The batch and the payer for the jobs that have one BOINC batch number.
struct JobDestination {
    /// `None` if the jobs are all broadcasts. Each broadcast gets its own batch, so that it can be cancelled
    /// separately.
    batch: Option<BatchId>,
    boinc_batch: Option<i64>,
    payer: Payer,
}

/// Stores the checked jobs of one request.
struct JobWriter<'a> {
    project: &'a Project,
    app: &'a App,
    /// The batch of a remote submission.
    remote_batch: Option<&'a NamedBatch>,
    destinations: BTreeMap<u32, JobDestination>,
    resolver: &'a InputResolver,
}

pub(super) async fn store_jobs(
    project: &Project,
    submitter: &Submitter,
    app: &App,
    remote_batch: Option<&NamedBatch>,
    jobs: &[PreparedJob<'_>],
    resolver: &InputResolver,
) -> Result<Vec<CreatedJob>> {
    let mut writer = JobWriter { project, app, remote_batch, destinations: BTreeMap::new(), resolver };
    let queued = BTreeSet::from_iter(jobs.iter().filter(|job| !job.request.broadcast).map(|job| job.batch_number));
    for number in BTreeSet::from_iter(jobs.iter().map(|job| job.batch_number)) {
        let destination = match remote_batch {
            Some(batch) => writer.remote_destination(submitter, batch).await?,
            None => writer.numbered_destination(submitter, number, queued.contains(&number)).await?,
        };
        writer.destinations.insert(number, destination);
    }
    check_capacity(project, &mut project.database.snapshot().await?, &writer.new_jobs(jobs), NewJobs::Planned).await?;
    let mut created = Vec::with_capacity(jobs.len());
    for part in jobs.chunks(MAX_JOBS_PER_TRANSACTION) {
        let outcome = retry_on_conflict(|| writer.commit(part)).await;
        created.extend(outcome.with_context(|| match created.len() {
            0 => "no task was made".into(),
            count => format!("only the first {count} tasks were made"),
        })?);
    }
    created.sort_unstable_by_key(|job| job.index);
    Ok(created)
}

pub fn batch_closed_error(batch: BatchId) -> ProjectError {
    Conflict(format!("batch {batch} already has its jobs, or was ended; create another batch"))
}

impl JobWriter<'_> {
    async fn remote_destination(&self, submitter: &Submitter, batch: &NamedBatch) -> Result<JobDestination> {
        let payer = Payer::find(&mut self.project.database.read().await?, submitter.id, batch.association).await?;
        Ok(JobDestination { batch: Some(batch.id), boinc_batch: None, payer })
    }

    async fn numbered_destination(
        &self,
        submitter: &Submitter,
        number: u32,
        needs_batch: bool,
    ) -> Result<JobDestination> {
        ensure!(submitter.operator, Forbidden, "only operators can make tasks outside a batch of their own");
        let default_payer = Payer::in_default_bank(&mut self.project.database.read().await?, submitter).await?;
        let boinc_batch = Some(number.into());
        if !needs_batch {
            return Ok(JobDestination { batch: None, boinc_batch, payer: default_payer });
        }
        // If no job is added after this commit, the batch stays hidden until one is.
        let finding = retry_on_conflict(|| async {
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
        Ok(JobDestination { batch: Some(id), boinc_batch, payer })
    }

    fn new_jobs(&self, jobs: &[PreparedJob<'_>]) -> Vec<(&Payer, u64)> {
        let queued = jobs.iter().filter(|job| !job.request.broadcast);
        queued.map(|job| (&self.destinations[&job.batch_number].payer, 1)).collect()
    }

    async fn commit(&self, jobs: &[PreparedJob<'_>]) -> Result<Vec<CreatedJob>> {
        let mut session = self.project.database.write().await?;
        let mut created = Vec::new();
        if let Some(batch) = self.remote_batch
            && !session.start_named_batch(batch).await?
        {
            return Err(batch_closed_error(batch.id));
        }
        let named = jobs.iter().filter(|job| !job.request.broadcast);
        let named = Vec::from_iter(named.filter_map(|job| Some((job, self.destinations[&job.batch_number].batch?))));
        for part in named.chunks(JOBS_PER_COMMIT) {
            let new = Vec::from_iter(part.iter().map(|&(job, batch)| self.named_job(job, batch)));
            let ids = match session.add_named_jobs(&new, &self.project.config(), crate::now()).await? {
                Ok(ids) => ids,
                Err(AddJobsError::NameTaken(name)) => return Err(name_taken_error(&name)),
                Err(AddJobsError::InputMissing(name)) => return Err(not_staged_error(&name)),
                Err(AddJobsError::Cancelled(batch)) => bail!(Conflict, "batch {batch} was cancelled meanwhile"),
            };
            let classes = part.iter().zip(&ids).filter_map(|((job, _), &id)| Some((id, job.request.redundancy_class?)));
            self.bind_to_classes(&mut session, classes.collect()).await?;
            for (&(job, batch), id) in part.iter().zip(ids) {
                created.push(CreatedJob { index: job.index, id: Some(id), batch });
            }
        }
        for job in jobs.iter().filter(|job| job.request.broadcast) {
            let batch = self.add_broadcast(&mut session, job).await?;
            created.push(CreatedJob { index: job.index, id: None, batch });
        }
        let inputs = Vec::from_iter(jobs.iter().flat_map(|job| job.request.template_inputs().staged()));
        self.resolver.attach_to_jobs(&mut session, &inputs).await?;
        check_capacity(self.project, &mut session, &self.new_jobs(jobs), NewJobs::Added).await?;
        session.commit().await?;
        Ok(created)
    }

    fn attributes(&self, job: &PreparedJob<'_>) -> JobAttributes {
        let JobDestination { boinc_batch, payer, .. } = &self.destinations[&job.batch_number];
        JobAttributes {
            association: Some(payer.id),
            boinc_batch: *boinc_batch,
            kept_until_retired: job.settings.attributes.kept_until_retired || self.remote_batch.is_some(),
            ..job.settings.attributes.clone()
        }
    }

    fn named_job(&self, job: &PreparedJob<'_>, batch: BatchId) -> NamedJob {
        let request = job.request;
        let ResolvedJob { quorum, replicas, limits, cost, .. } = job.settings;
        // The scheduler prefers hosts that already have the shared sticky inputs. Inputs must keep their order, so only
        // the leading ones can be shared.
        let shared =
            request.input_template.files.iter().take_while(|file| file.sticky && file.physical_name.is_some()).count();
        let (shared, job_inputs) = job.inputs.split_at(shared);
        NamedJob {
            name: request.name.clone(),
            app: self.app.id,
            batch,
            quorum,
            replicas,
            limits,
            cost,
            attributes: self.attributes(job).into(),
            layout: Layout { inputs: shared.into(), ..job.settings.layout.clone() }.into(),
            payload: JobPayload {
                inputs: job_inputs.into(),
                sub_app: request.sub_app.clone(),
                ..JobPayload::from_command_line(job.command_line)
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
            job.effects.needs_queue_entry = true;
        }
        session.store_jobs(&jobs, &self.project.config(), crate::now()).await.map(drop)
    }

    async fn add_broadcast(&self, session: &mut Session, job: &PreparedJob<'_>) -> Result<BatchId> {
        let mut spec = job.settings.clone().into_draft_spec(self.app, 0);
        spec.attributes = self.attributes(job);
        spec.layout.inputs = job.inputs.clone();
        let cancelled = "the batch was cancelled meanwhile";
        let draft = session.begin_draft(None, spec, crate::now()).await?.ok_or_else(|| Conflict(cancelled.into()))?;
        ensure!(session.publish_draft(&draft).await?, Conflict, "{cancelled}");
        Ok(draft.batch)
    }
}

//! Authenticates submitters. Another submitter's batch or job is reported as missing.

use super::message::Node;
use muster_db::{Batch, Submitter, SubmitterAccount};
use muster_model::{App, User};
use muster_project::Project;
use muster_project::error::ProjectError::{Forbidden, Invalid, NotFound};
use muster_project::error::{ProjectError, Result, bail, ensure};
use muster_project::operations::named_batches;
use muster_project::transactions::JOBS_PER_COMMIT;
use muster_protocol::names::check_job_name;
use muster_protocol::xml::shorten;
use muster_protocol::{BatchId, JobId};
use muster_validator::Job;
use std::collections::BTreeSet;
use std::sync::Arc;

const MAX_NAME_BYTES: usize = 254;

/// The submitter behind an RPC, who is identified by the key of the volunteer account that is linked to them.
pub(super) struct RemoteCaller {
    pub(super) project: Arc<Project>,
    pub(super) submitter: Submitter,
    pub(super) user: User,
    account: SubmitterAccount,
}

impl RemoteCaller {
    pub(super) async fn authenticate(project: &Arc<Project>, key: &str) -> Result<RemoteCaller> {
        let mut session = project.database.snapshot().await?;
        let credentials = session.credentials_by_key(&project.keys.digest(key)).await?;
        let user = credentials
            .ok_or_else(|| Forbidden("no account has that key; give the full account key, not the weak one".into()))?
            .user;
        let refusal =
            "this account may not submit; an admin allows it with `muster submitter add NAME --account EMAIL`";
        let submitter = session.submitter_with_account(user.id).await?.ok_or_else(|| Forbidden(refusal.into()))?;
        let account = session.account_of(submitter.id).await?.ok_or_else(|| Forbidden(refusal.into()))?;
        Ok(RemoteCaller { project: project.clone(), submitter, user, account })
    }

    pub(super) async fn app(&self, name: &str) -> Result<App> {
        let app = self.project.app(shorten(name, MAX_NAME_BYTES)).await?;
        ensure!(
            self.account.apps.as_ref().is_none_or(|allowed| allowed.contains(&app.id)),
            Forbidden,
            "this account may not use {name}; an admin allows it with `muster submitter set {} --account-apps`",
            self.submitter.name
        );
        Ok(app)
    }

    /// Returns the batch that the request names by id, or else by name.
    pub(super) async fn batch_in(&self, request: &Node<'_>) -> Result<Batch> {
        match (request.id("batch_id")?, request.text("batch_name")) {
            (Some(id), _) => self.batch(BatchId(id)).await,
            (None, "") => bail!(Invalid, "<{}> names no batch; add a <batch_id> or a <batch_name>", request.name),
            (None, name) => self.batch_named(name).await,
        }
    }

    /// Returns one of the caller's batches. Even an operator cannot get another submitter's batch, because an account
    /// key is stored on every computer attached with it.
    pub(super) async fn batch(&self, id: BatchId) -> Result<Batch> {
        let batch = self.project.database.read().await?.batch(id).await?;
        let owned = batch.filter(|batch| batch.submitter_id == self.submitter.id && !batch.removed);
        owned.ok_or_else(|| NotFound(format!("you have no batch {id}; query_batches lists yours")))
    }

    pub(super) async fn batch_named(&self, name: &str) -> Result<Batch> {
        named_batches::check_name(name)?;
        let batch = self.project.database.read().await?.newest_batch_named(self.submitter.id, name).await?;
        batch.ok_or_else(|| NotFound(format!("you have no batch called {name:?}; query_batches lists yours")))
    }

    pub(super) async fn job(&self, id: JobId) -> Result<Job> {
        let jobs = self.project.database.snapshot().await?.lock_jobs(&[id]).await?;
        self.retain_owned(jobs).await?.pop().ok_or_else(|| no_job_error(id))
    }

    pub(super) async fn job_named(&self, name: &str) -> Result<Job> {
        self.owned_jobs_named(&[name]).await?.pop().ok_or_else(|| no_job_error(name))
    }

    /// Returns the ids of the named jobs. Fails unless all of them belong to the caller.
    pub(super) async fn ids_of_jobs(&self, names: &[&str]) -> Result<Vec<JobId>> {
        let mut ids = Vec::new();
        for names in Vec::from_iter(BTreeSet::from_iter(names.iter().copied())).chunks(JOBS_PER_COMMIT) {
            let jobs = self.owned_jobs_named(names).await?;
            let found = BTreeSet::from_iter(jobs.iter().map(|job| job.name.as_str()));
            if let Some(name) = names.iter().find(|name| !found.contains(*name)) {
                return Err(no_job_error(name));
            }
            ids.extend(jobs.iter().map(|job| job.id));
        }
        Ok(ids)
    }

    async fn owned_jobs_named(&self, names: &[&str]) -> Result<Vec<Job>> {
        names.iter().try_for_each(|name| check_job_name(shorten(name, MAX_NAME_BYTES))).map_err(Invalid)?;
        let jobs = self.project.database.snapshot().await?.lock_jobs_named(names).await?;
        self.retain_owned(jobs).await
    }

    async fn retain_owned(&self, mut jobs: Vec<Job>) -> Result<Vec<Job>> {
        let mut session = self.project.database.read().await?;
        let mut owned_batches = BTreeSet::new();
        for id in BTreeSet::from_iter(jobs.iter().map(|job| job.batch)) {
            if session.batch(id).await?.is_some_and(|batch| batch.submitter_id == self.submitter.id) {
                owned_batches.insert(id);
            }
        }
        jobs.retain(|job| owned_batches.contains(&job.batch));
        Ok(jobs)
    }
}

fn no_job_error(job: impl std::fmt::Display) -> ProjectError {
    NotFound(format!("you have no job {job}; query_batch lists those of a batch"))
}

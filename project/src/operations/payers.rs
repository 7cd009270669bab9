//! Finds the share that new jobs are charged to, and checks that its limits leave room for them.

use crate::Project;
use crate::error::ProjectError::{Conflict, Forbidden};
use crate::error::{Result, ensure};
use crate::storage::check_quota;
use muster_db::{Batch, Session, Submitter};
use muster_model::Association;
use muster_protocol::{AssociationId, SubmitterId};
use std::collections::BTreeMap;

/// An association with its id: the submitter, within one bank (a group of submitters), that jobs are charged to.
pub struct Payer {
    pub id: AssociationId,
    pub(super) association: Association,
}

impl Payer {
    /// The submitter within its default bank.
    pub async fn in_default_bank(session: &mut Session, submitter: &Submitter) -> Result<Payer> {
        let associations = session.associations_of(submitter.id).await?;
        let found = associations.into_iter().find(|(_, association)| association.bank == submitter.default_bank);
        let (id, association) =
            found.ok_or_else(|| Conflict(format!("the submitter {} is in no bank", submitter.name)))?;
        Ok(Payer { id, association })
    }

    pub(super) async fn in_bank(session: &mut Session, submitter: &Submitter, bank: &str) -> Result<Payer> {
        let associations = session.associations_of(submitter.id).await?;
        let banks = session.share_tree(false).await?.banks;
        let name = |association: &Association| banks.get(&association.bank).map_or("", |bank| bank.name.as_str());
        let choices = associations.values().map(name).collect::<Vec<_>>().join(", ");
        let missing = || format!("`bank`: {} is not in {bank:?}; choose from {choices}", submitter.name);
        let found = associations.into_iter().find(|(_, association)| name(association) == bank);
        let (id, association) = found.ok_or_else(|| Forbidden(missing()))?;
        Ok(Payer { id, association })
    }

    pub(super) async fn of_batch(session: &mut Session, batch: &Batch) -> Result<Payer> {
        Payer::find(session, batch.submitter_id, batch.priority_inputs.association).await
    }

    pub(super) async fn find(session: &mut Session, submitter: SubmitterId, id: AssociationId) -> Result<Payer> {
        let has_left =
            || Conflict("the batch's submitter has left the bank that it is charged to; submit a new batch".into());
        let association = session.associations_of(submitter).await?.remove(&id).ok_or_else(has_left)?;
        Ok(Payer { id, association })
    }
}

/// Whether the database already counts the new jobs.
#[derive(Clone, Copy)]
pub(super) enum NewJobs {
    /// The jobs are not written yet, so the check only avoids wasted work.
    Planned,
    /// This session has added the jobs, so the check holds once it commits.
    Added,
}

/// Fails if the new jobs would take a payer past its `max_queued_jobs`, if a payer is past its storage quota, or if the
/// database's disk is too full. A payer may appear in `new` more than once.
pub(super) async fn check_capacity(
    project: &Project,
    session: &mut Session,
    new: &[(&Payer, u64)],
    stage: NewJobs,
) -> Result<()> {
    let unwritten = match stage {
        NewJobs::Planned => new.iter().map(|(_, count)| count).sum(),
        NewJobs::Added => 0,
    };
    project.files.reserve.check_jobs(unwritten, 0)?;
    let mut by_payer = BTreeMap::new();
    for (payer, count) in new {
        by_payer.entry(payer.id).or_insert((&payer.association, 0)).1 += count;
    }
    for (id, (Association { submitter, limits, .. }, new)) in by_payer {
        check_quota(project, session, submitter, 0).await?;
        let Some(limit) = limits.queued_jobs else { continue };
        let counted = session.lock_queued_jobs(id).await?;
        let queued = match stage {
            NewJobs::Planned => counted,
            NewJobs::Added => counted.saturating_sub(new),
        };
        ensure!(
            queued + new <= limit,
            Conflict,
            "{submitter} has {queued} unfinished tasks, and {new} more would exceed the limit max_queued_jobs = {limit}; \
             submit fewer, or wait"
        );
    }
    Ok(())
}

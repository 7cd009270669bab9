//! Loads some jobs of a stage with their parent tasks, and says what each parent has to offer.

use crate::distinct;
use crate::error::{Context, Result};
use muster_db::{OutputKey, Session, Stage, StoredOutput};
use muster_protocol::JobId;
use muster_validator::{Job, Wait};
use std::collections::HashMap;

/// A validated output, under the name that a child opens it by.
#[derive(Clone)]
pub(super) struct Answer {
    pub(super) name: String,
    pub(super) packed: bool,
    pub(super) sha256: String,
    pub(super) stored: StoredOutput,
}

pub(super) enum Offer {
    /// The parent has no answer, so its children are in this state.
    Nothing(Wait),
    /// The parent's answer, without the optional outputs that it lacks.
    Answers(Vec<Answer>),
    /// The parent is validated, but these outputs are deleted.
    Deleted(Vec<Answer>),
    Purged,
}

pub(super) struct Family {
    pub(super) children: Vec<Job>,
    /// The parents by their task numbers.
    pub(super) parents: HashMap<u64, Job>,
    outputs: HashMap<OutputKey, StoredOutput>,
}

impl Family {
    pub(super) async fn lock(session: &mut Session, stage: &Stage, children: &[JobId]) -> Result<Family> {
        let tasks = distinct(children.iter().filter_map(|&child| stage.parent_of(child)));
        let parent_ids = match &stage.plan.each {
            Some(each) => session.jobs_by_task(each.batch, &tasks).await?,
            None => HashMap::new(),
        };
        let ids = Vec::from_iter(parent_ids.values().chain(children).copied());
        let mut jobs: HashMap<_, _> = session.lock_jobs(&ids).await?.into_iter().map(|job| (job.id, job)).collect();
        let parents: HashMap<_, _> =
            parent_ids.into_iter().filter_map(|(task, id)| Some((task, jobs.remove(&id)?))).collect();
        let validated = parents.values().filter(|parent| parent.progress.canonical.is_some());
        let outputs = session.outputs_of(&Vec::from_iter(validated.map(|parent| parent.id))).await?;
        Ok(Family { children: children.iter().filter_map(|id| jobs.remove(id)).collect(), parents, outputs })
    }

    pub(super) fn offer_for(&self, stage: &Stage, child: JobId) -> Result<Offer> {
        let Some(each) = &stage.plan.each else { return Ok(Offer::Answers(Vec::new())) };
        let task = stage.parent_of(child).context("a job of a stage has no parent")?;
        let Some(parent) = self.parents.get(&task) else { return Ok(Offer::Purged) };
        let Some(canonical) = parent.progress.canonical else {
            let is_held = parent.progress.is_decided() || parent.progress.wait == Some(Wait::Held);
            return Ok(Offer::Nothing(if is_held { Wait::Held } else { Wait::Waiting }));
        };
        let answers = each.files.iter().filter_map(|file| {
            let (output, position) =
                parent.layout.outputs.iter().zip(0..).find(|(spec, _)| spec.name == file.output)?;
            let stored = self.outputs.get(&(parent.key(canonical), position))?.clone();
            Some(Answer { name: file.name.clone(), packed: output.packed, sha256: stored.sha256.clone()?, stored })
        });
        let answers = answers.collect();
        Ok(if parent.retention.cleared_at.is_some() { Offer::Deleted(answers) } else { Offer::Answers(answers) })
    }
}

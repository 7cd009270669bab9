//! Brings jobs in line with their parents: releases them, holds them, frees them, or has them run again.

use super::super::long_operations::{change_jobs, read_batch};
use super::parents::{Answer, Family, Offer};
use super::passing::Copies;
use crate::error::{Context, Result};
use crate::transactions::retry_on_conflict;
use crate::{Project, distinct};
use muster_db::{Gate, Stage};
use muster_protocol::JobId;
use muster_protocol::files::Download;
use muster_validator::{Job, Wait};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

pub(super) const JOBS_PER_REVIEW: usize = 512;
pub(super) const BEFORE_ALL: Range<i64> = 0..0;
/// Once this much is copied, its jobs are released before more is.
const BYTES_PER_REVIEW: u64 = 64 << 20;

/// What a job should do next.
enum Verdict {
    /// The job has been released with what its parents still offer.
    Keep,
    Wait(Wait),
    /// The job is held because its parent's outputs cannot be passed on, for this reason.
    Unusable(String),
    Release(Vec<Answer>),
    /// The job waited again for its gate, and is released with the inputs that its own parent gave it before.
    Resume(Vec<Download>),
}

fn judge(stage: &Stage, job: &Job, offer: Offer) -> Verdict {
    let is_released = job.progress.wait.is_none();
    let was_released = !job.instances.is_empty();
    let resume = || Verdict::Resume(passed_inputs(stage, job).cloned().collect());
    match (stage.gate, offer) {
        _ if job.progress.is_cancelled() => Verdict::Keep,
        (Gate::Held | Gate::Unusable, _) | (_, Offer::Nothing(Wait::Held)) => Verdict::Wait(Wait::Held),
        (Gate::Waiting, _) | (_, Offer::Nothing(Wait::Waiting)) => Verdict::Wait(Wait::Waiting),
        (_, Offer::Purged) if is_released => Verdict::Keep,
        (_, Offer::Answers(answers) | Offer::Deleted(answers)) if is_released && has_inputs(stage, job, &answers) => {
            Verdict::Keep
        }
        (_, Offer::Purged) if was_released => resume(),
        (_, Offer::Deleted(answers)) if was_released && has_inputs(stage, job, &answers) => resume(),
        (_, Offer::Purged | Offer::Deleted(_)) => Verdict::Unusable("they are deleted".into()),
        (_, Offer::Answers(answers)) => Verdict::Release(answers),
    }
}

fn is_passed(stage: &Stage, input: &Download) -> bool {
    stage.plan.each.iter().flat_map(|each| &each.files).any(|file| file.name == input.name)
}

fn passed_inputs<'a>(stage: &'a Stage, job: &'a Job) -> impl Iterator<Item = &'a Download> {
    job.payload.inputs.iter().filter(|input| is_passed(stage, input))
}

fn has_inputs(stage: &Stage, job: &Job, answers: &[Answer]) -> bool {
    let inputs = passed_inputs(stage, job);
    inputs.map(|input| (&input.name, &input.sha256)).eq(answers.iter().map(|answer| (&answer.name, &answer.sha256)))
}

/// The first jobs of a stage's reviews.
#[derive(Default)]
struct Page {
    jobs: Vec<JobId>,
    /// The reviews that the jobs come from, and what is left of the last one.
    taken: Vec<Range<i64>>,
    rest: Option<Range<i64>>,
}

impl Page {
    fn of(reviews: &[Range<i64>]) -> Page {
        let mut page = Page::default();
        for review in reviews {
            let end = review.end.min(review.start + (JOBS_PER_REVIEW - page.jobs.len()) as i64);
            page.jobs.extend((review.start..end).map(JobId));
            page.taken.push(review.clone());
            if page.jobs.len() == JOBS_PER_REVIEW {
                page.rest = (end < review.end).then_some(end..review.end);
                break;
            }
        }
        page.jobs = distinct(page.jobs.into_iter());
        page
    }
}

/// Carries out the first of the reviews and removes them. Returns how many jobs were released.
pub(super) async fn finish(project: &Project, stage: &Stage, reviews: &[Range<i64>]) -> Result<u64> {
    let page = Page::of(reviews);
    let copies = Copies::make(project, stage, answers_to_copy(project, stage, &page.jobs).await?).await?;
    let released = retry_on_conflict(|| apply(project, stage, &page, Some(&copies))).await?;
    copies.ensure_stored(project).await?;
    Ok(released)
}

/// Carries out all of the stage's reviews as far as that needs no file, and leaves them in place.
pub(super) async fn anticipate(project: &Project, stage: &Stage) -> Result<()> {
    let mut after = BEFORE_ALL;
    loop {
        let mut reviews = project.database.read().await?.stage_reviews(stage.id, &after, JOBS_PER_REVIEW).await?;
        let Some(last) = reviews.last() else { return Ok(()) };
        after = last.clone();
        while !reviews.is_empty() {
            let page = Page::of(&reviews);
            retry_on_conflict(|| apply(project, stage, &page, None)).await?;
            reviews.splice(..page.taken.len(), page.rest);
        }
    }
}

async fn answers_to_copy(project: &Project, stage: &Stage, jobs: &[JobId]) -> Result<Vec<Answer>> {
    let mut wanted = Vec::new();
    if stage.plan.each.is_none() || stage.gate != Gate::Open {
        return Ok(wanted);
    }
    let family = Family::lock(&mut project.database.snapshot().await?, stage, jobs).await?;
    let mut parents = HashSet::new();
    let mut bytes = 0;
    for job in &family.children {
        if let Verdict::Release(answers) = judge(stage, job, family.offer_for(stage, job.id)?)
            && bytes < BYTES_PER_REVIEW
            && parents.insert(stage.parent_of(job.id))
        {
            bytes += answers.iter().map(|answer| answer.stored.size()).sum::<u64>();
            wanted.extend(answers);
        }
    }
    Ok(wanted)
}

/// The changes that a page's verdicts call for.
#[derive(Default)]
struct Changes {
    waits: HashMap<JobId, Wait>,
    releases: HashMap<JobId, Vec<Download>>,
    /// The jobs whose files are not copied yet.
    postponed: Vec<Range<i64>>,
    problem: Option<String>,
}

impl Changes {
    fn add(&mut self, stage: &Stage, job: JobId, verdict: Verdict, copies: Option<&Copies>) {
        match verdict {
            Verdict::Keep => {}
            Verdict::Wait(wait) => _ = self.waits.insert(job, wait),
            Verdict::Resume(inputs) => _ = self.releases.insert(job, inputs),
            Verdict::Unusable(reason) => {
                self.waits.insert(job, Wait::Held);
                self.problem = stage.plan.each.as_ref().zip(stage.parent_of(job)).map(|(each, task)| {
                    let parent = each.batch;
                    format!(
                        "The outputs of task {task} of batch {parent} cannot be passed on: {reason}. To make them \
                         again, run `muster batch retry {parent} --task {task}`."
                    )
                });
            }
            Verdict::Release(answers) => {
                let copied = |copies: &Copies| answers.iter().map(|answer| copies.get(answer).cloned()).collect();
                match copies.and_then::<Result<Vec<_>, _>, _>(copied) {
                    Some(Ok(inputs)) => _ = self.releases.insert(job, inputs),
                    Some(Err(reason)) => self.add(stage, job, Verdict::Unusable(reason), copies),
                    None => {
                        self.waits.insert(job, Wait::Waiting);
                        self.postponed.push(job.0..job.0 + 1);
                    }
                }
            }
        }
    }
}

/// Changes a page's jobs in one transaction. Without `copies`, it passes nothing on and keeps the reviews.
async fn apply(project: &Project, stage: &Stage, page: &Page, copies: Option<&Copies>) -> Result<u64> {
    let mut session = project.database.write().await?;
    let mut family = Family::lock(&mut session, stage, &page.jobs).await?;
    let stage = &session.lock_stage(stage.id).await?.context("the stage is no longer recorded")?;
    // A cancellation marks its batch before it locks jobs. So either the mark is seen here, or the cancellation reaches
    // these jobs later.
    let batch = read_batch(&mut session, stage.batch).await?;
    let mut changes = Changes::default();
    for job in family.children.iter().filter(|_| !batch.cancelled && !batch.retired) {
        changes.add(stage, job.id, judge(stage, job, family.offer_for(stage, job.id)?), copies);
    }

    let mut with_new_inputs = Vec::new();
    for job in &mut family.children {
        let is_changed = changes.waits.contains_key(&job.id) || changes.releases.contains_key(&job.id);
        if is_changed && !job.can_restart() {
            changes.waits.remove(&job.id);
            changes.releases.remove(&job.id);
            changes.problem = Some(format!(
                "A parent of {} was run again, but that task cannot follow, because its inputs are deleted. Its answer \
                 comes from the parent's earlier one; to replace it, submit the stage again.",
                job.name
            ));
        } else if let Some(passed) = changes.releases.get(&job.id).filter(|_| stage.plan.each.is_some()) {
            let inputs = &mut Arc::make_mut(&mut job.payload).inputs;
            inputs.retain(|input| !is_passed(stage, input));
            inputs.extend(passed.iter().cloned());
            with_new_inputs.push(&*job);
        }
    }
    session.store_own_inputs(&with_new_inputs).await?;
    let sizes = changes.releases.values().map(|inputs| inputs.iter().map(Download::unpacked_size).sum());
    let has_more_disk = session.allow_for_passed_bytes(stage, sizes.max().unwrap_or(0)).await?;

    let config = project.config();
    let now = crate::now();
    let served =
        Vec::from_iter(changes.releases.keys().filter_map(|&job| family.parents.remove(&stage.parent_of(job)?)));
    let served_ids: HashSet<_> = served.iter().map(|parent| parent.id).collect();
    let change = |job: &mut Job| {
        let wait = changes.waits.get(&job.id).copied();
        if served_ids.contains(&job.id) {
            job.review_files(now);
        } else if wait.is_some() || changes.releases.contains_key(&job.id) {
            job.follow_parents(wait, &config, now);
        }
    };
    let jobs = served.into_iter().chain(family.children).collect();
    change_jobs(project, &mut session, jobs, change).await?;

    if changes.problem.is_some() {
        session.set_stage_problem(stage.id, changes.problem.as_deref()).await?;
    }
    if copies.is_some() {
        session.remove_reviews(stage.id, &page.taken).await?;
        changes.postponed.extend(page.rest.clone());
        session.add_reviews(stage.id, &changes.postponed).await?;
    }
    if has_more_disk {
        session.bump_limits_revision().await?;
    }
    session.commit().await?;
    Ok(changes.releases.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_splits_a_long_review_and_names_each_job_once() {
        let page = Page::of(&[1..3, 2..1000, 2000..2001]);
        assert_eq!(page.jobs, Vec::from_iter((1..512).map(JobId)));
        assert_eq!((page.taken, page.rest), (vec![1..3, 2..1000], Some(512..1000)));
    }
}

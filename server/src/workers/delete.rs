//! Deletes outputs that are no longer needed, and releases inputs. The decision is committed before any deletion.

use super::backups::await_backups;
use super::boinc_form::job_xml;
use super::job_duty::{Course, JobDuty, Step, jobs_in_store};
use super::like_pattern::LikePattern;
use super::shift::Shift;
use crate::setback::Setback;
use anyhow::Result;
use muster_db::{OutputKey, StoredOutput};
use muster_protocol::Time;
use muster_scheduler::App;
use muster_validator::{InstanceState, Job, Keeping, Retention};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct DeleteOrders {
    /// How long to keep fetched outputs. `None` uses the project's setting.
    pub keep_fetched: Option<Duration>,
    pub keep_inputs: bool,
    pub keep_outputs: bool,
    /// Selects jobs by their XML, in the form that the archive has.
    pub pattern: Option<LikePattern>,
    /// A mirror to delete unused downloads from, in place of the store.
    pub download_folder: Option<PathBuf>,
    /// Also look through the whole store for files that the database does not know.
    pub orphans: bool,
}

pub(super) struct Delete;

type Outputs = Vec<(OutputKey, StoredOutput)>;

pub(super) fn retention(shift: &Shift) -> Retention {
    let upkeep = shift.project.config().upkeep;
    let orders = &shift.orders.delete;
    let after_fetch = orders.keep_fetched.or(upkeep.keep_fetched);
    Retention {
        after_report: upkeep.delete_delay,
        after_fetch,
        keep_inputs: orders.keep_inputs,
        keep_outputs: orders.keep_outputs,
    }
}

/// Returns the latest `delete_at` that this retention setting could move earlier.
pub(super) fn latest_to_review(retention: Retention) -> Time {
    Keeping::AWAITS_PERIOD - Duration::from_millis(retention.after_fetch.is_none().into())
}

/// Returns the outputs that the job no longer needs and that are not yet deleted.
fn doomed(shift: &Shift, job: &Job, stored: &HashMap<OutputKey, StoredOutput>) -> Outputs {
    let spare = job.spare_instances().filter(|_| !shift.orders.delete.keep_outputs);
    let keys =
        spare.flat_map(|number| (0..job.layout.outputs.len() as u32).map(move |position| (job.key(number), position)));
    keys.filter_map(|key| Some((key, stored.get(&key).filter(|output| !output.deleted)?.clone()))).collect()
}

fn let_go(shift: &Shift, job: &mut Job, stored: &HashMap<OutputKey, StoredOutput>, now: Time) -> Outputs {
    if job.let_go(retention(shift), now) { doomed(shift, job, stored) } else { Vec::new() }
}

/// Fails if the canonical outputs are damaged. Until they are collected, the matching outputs of other valid instances
/// may be deleted only if the canonical ones are intact.
async fn check_answer(shift: &Shift, job: &Job, stored: &HashMap<OutputKey, StoredOutput>) -> Result<()> {
    let has_twin = job.instances.iter().filter(|it| it.state == InstanceState::Valid).count() > 1;
    let Some(canonical) = job.progress.canonical.filter(|_| has_twin && job.keeping.cleared_at.is_none()) else {
        return Ok(());
    };
    let outputs =
        (0..job.layout.outputs.len() as u32).filter_map(|position| stored.get(&(job.key(canonical), position)));
    for output in outputs.filter(|output| output.sha256.is_some()) {
        shift.project.files.check_content(output).await?;
    }
    Ok(())
}

impl JobDuty for Delete {
    /// The outputs that were deleted from the store.
    type Finding = Outputs;

    /// A single pass may use a shorter retention for fetched outputs than the one their deletion was scheduled with.
    fn horizon(&self, shift: &Shift) -> Time {
        if shift.is_one_pass() { latest_to_review(retention(shift)) } else { shift.due_until() }
    }

    async fn plan(&self, step: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<Outputs>>> {
        let shift = step.shift;
        let stored = step.session.outputs_of_loaded(jobs).await?;
        let in_store = jobs_in_store(&stored);
        let mut at_hand = HashSet::new();
        for job in jobs.iter().filter(|job| !in_store.contains(&job.id)) {
            at_hand.extend(check_answer(shift, job, &stored).await.is_ok().then_some(job.id));
        }
        let course = |job: &mut Job| {
            let pattern = shift.orders.delete.pattern.as_ref();
            if pattern.is_some_and(|pattern| !pattern.matches(&job_xml(job, &shift.project.config()))) {
                return Course::Skip;
            }
            let before = job.keeping;
            let doomed = let_go(shift, job, &stored, step.now);
            let releases = job.keeping.inputs_released && !before.inputs_released && job.has_inputs();
            if releases || !doomed.is_empty() || job.keeping.cleared_at != before.cleared_at {
                let inputs = if releases { ", and its inputs unless they are used elsewhere" } else { "" };
                shift.foresee(format_args!("{}: delete {} of its outputs{inputs}", job.name, doomed.len()));
                step.counts.push(("workunits", 1));
            }
            match doomed.is_empty() {
                true if job.keeping == before => Course::Skip,
                false if !shift.orders.dry_run && !at_hand.contains(&job.id) => Course::Errand,
                _ => Course::Settle(doomed),
            }
        };
        Ok(jobs.iter_mut().map(course).collect())
    }

    async fn look(&self, shift: &Shift, _: &App, jobs: &[Job]) -> Result<Vec<(Outputs, Option<Setback>)>> {
        if !await_backups(shift).await? {
            return Ok(vec![(Vec::new(), None); jobs.len()]);
        }
        let stored = shift.project.database.poll().await?.outputs_of_loaded(jobs).await?;
        // In a store that is not mounted, every file would seem to be gone already.
        if let Err(why) = shift.project.files.owner().await {
            let setback = Setback::passing("an output cannot be deleted", format!("{why:#}"));
            return Ok(vec![(Vec::new(), Some(setback)); jobs.len()]);
        }
        let mut found = Vec::new();
        for job in jobs {
            if let Err(why) = check_answer(shift, job, &stored).await {
                let cause = "a task's answer cannot be read, so the outputs that agreed with it are kept";
                found.push((Vec::new(), Some(Setback::passing(cause, format!("{why:#}")))));
                continue;
            }
            let mut gone = Vec::new();
            let mut why = None;
            for (key, output) in doomed(shift, job, &stored) {
                match shift.project.files.delete_chunks(&output.chunks).await {
                    Ok(()) => gone.push((key, output)),
                    Err(error) => why = Some(format!("{error:#}")),
                }
            }
            found.push((gone, why.map(|why| Setback::passing("an output cannot be deleted", why))));
        }
        Ok(found)
    }

    async fn settle(&self, step: &mut Step<'_>, jobs: &mut [Job], findings: &[&Outputs]) -> Result<()> {
        if findings.iter().all(|gone| gone.is_empty()) && jobs.iter().all(|job| job.keeping.delete_at.is_none()) {
            return Ok(());
        }
        let stored = step.session.outputs_of_loaded(jobs).await?;
        let mut deleted = Vec::new();
        for (job, gone) in jobs.iter_mut().zip(findings) {
            // An output uploaded meanwhile is a different file, and is left for the next run.
            let (went, left): (Outputs, Outputs) =
                let_go(step.shift, job, &stored, step.now).into_iter().partition(|it| gone.contains(it));
            if !left.is_empty() {
                job.keeping.delete_at = Some(step.now);
            }
            for (key, output) in went {
                let output = output.into_deleted();
                step.session.count_output(job.batch, stored.get(&key), &output);
                deleted.push((key, output));
            }
        }
        step.counts.push(("outputs", deleted.len()));
        Ok(step.session.store_outputs(&deleted.iter().map(|(key, output)| (*key, output)).collect::<Vec<_>>()).await?)
    }
}

//! Finds a parent, and checks that its tasks have the outputs that a submission asks for.

use super::graph::Node;
use super::inheritance::CellSamples;
use super::{BatchOutput, BatchReference, Scope};
use crate::error::{Context, Result, bail, ensure};
use crate::operations::submit::plan::SubmissionPlan;
use crate::operations::{find_batch, find_batch_named};
use crate::transactions::JOBS_PER_COMMIT;
use muster_db::Batch;
use muster_protocol::BatchId;
use muster_protocol::files::{Layout, OutputSpec};
use muster_protocol::text::counted;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(super) enum Parent {
    Existing(Box<Batch>),
    /// A submission of the same request, by its index among the plans.
    Planned {
        index: usize,
        name: String,
        node: Node,
    },
}

#[derive(Default)]
pub(super) struct ParentTasks {
    pub(super) count: u64,
    /// The task numbers. Those of a planned parent are not known yet.
    pub(super) ranges: Vec<Range<u64>>,
    pub(super) cells: CellSamples,
    /// One for each output that was asked for.
    pub(super) outputs: Vec<OutputSpec>,
}

impl Parent {
    pub(super) async fn find(scope: Scope<'_>, reference: &BatchReference) -> Result<Parent> {
        let Scope { project, submitter, earlier } = scope;
        if let Some((index, plan)) = earlier.iter().enumerate().find(|(_, plan)| reference.names(plan.submission)) {
            let name = plan.submission.name.clone().unwrap_or_default();
            ensure!(!plan.submission.broadcast, Invalid, "{name} is a broadcast, which never ends; name another batch");
            return Ok(Parent::Planned { index, name, node: Node::of(index, plan) });
        }
        let batch = match reference {
            BatchReference::Id(id) => find_batch(project, submitter, *id).await?,
            BatchReference::Name(name) => match name.parse() {
                Ok(id) => find_batch(project, submitter, id).await?,
                Err(_) => find_batch_named(project, submitter, name).await?,
            },
        };
        let id = batch.id;
        ensure!(!batch.broadcasts, Invalid, "batch {id} is a broadcast, which never ends; name another batch");
        ensure!(batch.jobs > 0, Conflict, "batch {id} has no tasks yet; submit those first");
        Ok(Parent::Existing(batch.into()))
    }

    /// Finds the one batch that all of the outputs belong to, or `None` if there are none.
    pub(super) async fn common_to(scope: Scope<'_>, outputs: &[&BatchOutput]) -> Result<Option<Parent>> {
        let Some((first, others)) = outputs.split_first() else { return Ok(None) };
        let parent = Parent::find(scope, &first.batch).await?;
        for output in others.iter().filter(|output| output.batch != first.batch) {
            let other = Parent::find(scope, &output.batch).await?;
            ensure!(
                other.to_string() == parent.to_string(),
                Invalid,
                "these outputs must come from one batch, not from {parent} and {other}; take the other's as a folder \
                 of their own, with `input_outputs`"
            );
        }
        Ok(Some(parent))
    }

    pub(super) fn node(&self) -> Node {
        match self {
            Parent::Existing(batch) => Node::Batch(batch.id),
            Parent::Planned { node, .. } => *node,
        }
    }

    pub(super) fn batch_id(&self, written: &[SubmissionPlan<'_>]) -> Result<BatchId> {
        match self {
            Parent::Existing(batch) => Ok(batch.id),
            Parent::Planned { index, .. } => written[*index].forecast.batch.context("a parent was not written"),
        }
    }

    /// Fails if some task of the parent can never be validated.
    pub(super) fn check_can_finish(&self) -> Result<()> {
        let Parent::Existing(batch) = self else { return Ok(()) };
        let is_closed = batch.cancelled || batch.retired || batch.cancelled_jobs > 0;
        ensure!(
            !is_closed || batch.validated == batch.jobs,
            Conflict,
            "{self} is cancelled or retired with tasks that have no answer, so these tasks could never start; submit \
             that batch again"
        );
        Ok(())
    }

    pub(super) fn hold_warning(&self) -> Option<String> {
        let Parent::Existing(batch) = self else { return None };
        let blocked = batch.failed + batch.cancelled_jobs + batch.held;
        (blocked > 0).then(|| {
            let tasks = counted(blocked, "failed, cancelled or held task");
            format!("{self} has {tasks}, so some of these will be held; see `muster batch show {}`", batch.id)
        })
    }

    /// Describes the parent's tasks. Fails unless each has the `wanted` outputs, or may yet get them.
    pub(super) async fn tasks(&self, scope: Scope<'_>, wanted: &[&BatchOutput]) -> Result<ParentTasks> {
        let batch = match self {
            Parent::Existing(batch) => batch,
            Parent::Planned { index, .. } => return self.planned_tasks(&scope.earlier[*index], wanted),
        };
        let deleted = "submit that batch again, or give the files that you fetched as inputs";
        ensure!(!batch.retired && batch.purged == 0, Conflict, "{self} is retired or partly purged; {deleted}");
        let mut tasks = ParentTasks::default();
        let mut checked: Option<Arc<Layout>> = None;
        loop {
            let from = tasks.ranges.last().map_or(0, |range| range.end);
            let records = scope.project.database.read().await?.job_records(batch.id, from, JOBS_PER_COMMIT).await?;
            if records.is_empty() {
                ensure!(tasks.count > 0, Conflict, "{self} is purged; {deleted}");
                return Ok(tasks);
            }
            for record in records {
                let task = record.task;
                if !checked.as_ref().is_some_and(|layout| Arc::ptr_eq(layout, &record.layout)) {
                    let subject = if checked.is_some() { format!("task {task} of {self}") } else { self.to_string() };
                    tasks.add_outputs(&subject, &record.layout, wanted)?;
                    checked = Some(record.layout.clone());
                }
                let is_deleted = record.cleared && record.canonical.is_some();
                ensure!(!is_deleted, Conflict, "the outputs of task {task} of {self} are deleted; {deleted}");
                tasks.count += 1;
                tasks.cells.add(&record.layout.columns, &record.payload.cells);
                match tasks.ranges.last_mut().filter(|range| range.end == task) {
                    Some(range) => range.end += 1,
                    None => tasks.ranges.push(task..task + 1),
                }
            }
        }
    }

    fn planned_tasks(&self, plan: &SubmissionPlan<'_>, wanted: &[&BatchOutput]) -> Result<ParentTasks> {
        let mut tasks = ParentTasks { count: plan.forecast.tasks, ..ParentTasks::default() };
        ensure!(tasks.count > 0, Invalid, "{self} makes no tasks");
        for part in &plan.parts {
            tasks.add_outputs(&self.to_string(), &part.spec.layout, wanted)?;
            let mut add =
                |cells: Vec<String>| tasks.cells.add(&part.spec.layout.columns, &[&cells[..], &part.cells].concat());
            add(plan.combinations.first().cells);
            plan.combinations.sample(|combination| {
                let length = combination.cells.iter().map(String::len).sum();
                add(combination.cells);
                Ok(length)
            })?;
        }
        Ok(tasks)
    }
}

impl ParentTasks {
    /// Finds the wanted outputs in the layout of some of the parent's tasks, which messages call `subject`.
    fn add_outputs(&mut self, subject: &str, layout: &Layout, wanted: &[&BatchOutput]) -> Result<()> {
        for (index, BatchOutput { output, .. }) in wanted.iter().enumerate() {
            let is_wanted = |spec: &&OutputSpec| spec.name.trim_end_matches('/') == output.trim_end_matches('/');
            let Some(spec) = layout.outputs.iter().find(is_wanted) else {
                let names = Vec::from_iter(layout.outputs.iter().map(|spec| spec.name.as_str()));
                match names.is_empty() {
                    true => bail!(Invalid, "{subject} has no outputs; to wait for it, use `after`"),
                    false => bail!(Invalid, "{subject} has no output {output:?}; choose from {}", names.join(", ")),
                }
            };
            ensure!(
                !spec.gzip_when_done,
                Invalid,
                "hosts compress {output} of {subject}, so it cannot be passed on; fetch it, and give it as an input"
            );
            match self.outputs.get_mut(index) {
                Some(earlier) if earlier.name == spec.name => earlier.optional |= spec.optional,
                Some(_) => bail!(Invalid, "{output} is a folder in some tasks and a file in others; see {subject}"),
                None => self.outputs.push(spec.clone()),
            }
        }
        Ok(())
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Parent::Existing(batch) => write!(f, "batch {}", batch.id),
            Parent::Planned { name, .. } => write!(f, "the stage {name}"),
        }
    }
}

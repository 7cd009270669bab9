//! Plans a submission whose tasks wait for other batches, which are its parents, or take their outputs.

mod graph;
mod inheritance;
mod parent;

pub(super) use graph::{check_cycles, parents_first};
pub(super) use inheritance::{Inheritance, ParentCells};

use super::plan::SubmissionPlan;
use super::{BatchOutput, BatchReference, Submission};
use crate::error::{Context, Result, bail, ensure};
use crate::operations::find_batch;
use crate::{Project, distinct};
use graph::Node;
use muster_db::{EachParent, Gate, GatheredFolder, PassedOutput, Stage, StagePlan, Submitter};
use muster_protocol::BatchId;
use muster_protocol::files::{Archive, ArchiveRole, Download};
use muster_protocol::text::counted;
use muster_wrapper::listing::MAX_ENTRIES;
use parent::{Parent, ParentTasks};
use std::ops::Range;

/// What a submission needs from other batches. The default needs nothing.
#[derive(Default)]
pub(super) struct Parents {
    after: Vec<Parent>,
    each: Option<EachSource>,
    folders: Vec<FolderSource>,
    /// The names of the inputs that will be folders.
    pub(super) folder_names: Vec<String>,
    /// Says what the tasks wait for.
    pub(super) derived: Vec<String>,
    pub(super) warnings: Vec<String>,
}

struct EachSource {
    parent: Parent,
    /// The task numbers of an existing batch.
    tasks: Vec<Range<u64>>,
    files: Vec<PassedOutput>,
    inheritance: Inheritance,
}

struct FolderSource {
    name: String,
    parent: Parent,
    outputs: Vec<String>,
}

/// What the references of a submission are looked up in.
#[derive(Clone, Copy)]
struct Scope<'a> {
    project: &'a Project,
    submitter: &'a Submitter,
    /// The plans of the same request that come before this one. Its parents are among them.
    earlier: &'a [SubmissionPlan<'a>],
}

impl Parents {
    pub(super) async fn find(
        project: &Project,
        submitter: &Submitter,
        submission: &Submission,
        earlier: &[SubmissionPlan<'_>],
    ) -> Result<Parents> {
        let scope = Scope { project, submitter, earlier };
        let mut parents = Parents::default();
        for reference in &submission.after {
            let parent = Parent::find(scope, reference).await.context("`after`")?;
            parent.check_can_finish().context("`after`")?;
            parents.derived.push(format!("the tasks start once {parent} is validated"));
            parents.after.push(parent);
        }
        parents.add_each(scope, &submission.each_outputs).await.context("`each_outputs`")?;
        for name in submission.gathered_names() {
            let outputs = Vec::from_iter(submission.input_outputs.iter().filter(|output| output.name == *name));
            parents.add_folder(scope, name, &outputs).await.context("`input_outputs`")?;
        }
        let warnings = Vec::from_iter(parents.all().filter_map(Parent::hold_warning));
        parents.warnings.extend(distinct(warnings.into_iter()));
        if let Some(id) = submission.batch {
            parents.warn_of_children(scope, id).await?;
        }
        Ok(parents)
    }

    async fn add_each(&mut self, scope: Scope<'_>, outputs: &[BatchOutput]) -> Result<()> {
        let outputs = Vec::from_iter(outputs);
        let Some(parent) = Parent::common_to(scope, &outputs).await? else { return Ok(()) };
        let ParentTasks { count, ranges, cells, outputs: specs } = parent.tasks(scope, &outputs).await?;
        let mut files = Vec::new();
        for (given, spec) in outputs.iter().zip(specs) {
            self.folder_names.extend(spec.packed.then(|| given.name.clone()));
            if spec.optional {
                let name = &given.name;
                self.warnings
                    .push(format!("{} is optional; a task whose parent lacks it runs without {name}", spec.name));
            }
            files.push(PassedOutput { name: given.name.clone(), output: spec.name });
        }
        self.derived
            .push(format!("each task starts once its own of the {} of {parent} is validated", counted(count, "task")));
        let inheritance = Inheritance { tasks: count, cells, input_name: files.first().map(|file| file.name.clone()) };
        self.each = Some(EachSource { parent, tasks: ranges, files, inheritance });
        Ok(())
    }

    async fn add_folder(&mut self, scope: Scope<'_>, name: &str, outputs: &[&BatchOutput]) -> Result<()> {
        let Some(parent) = Parent::common_to(scope, outputs).await? else { return Ok(()) };
        parent.check_can_finish()?;
        let ParentTasks { count, outputs: specs, .. } = parent.tasks(scope, outputs).await?;
        let outputs = distinct(specs.into_iter().map(|spec| spec.name));
        let max_tasks = (MAX_ENTRIES - 1) / (outputs.len() + 1);
        ensure!(
            count <= max_tasks as u64,
            Invalid,
            "{parent} has {count} tasks, but the folder {name} can hold the outputs of at most {max_tasks}; gather \
             them with `muster batch fetch`, or split that batch"
        );
        self.derived.push(format!("the tasks start once {parent} is validated, with its outputs in the folder {name}"));
        self.folder_names.push(name.into());
        self.folders.push(FolderSource { name: name.into(), parent, outputs });
        Ok(())
    }

    /// Warns of the stages that follow the batch, and will not see the tasks that are being added to it.
    async fn warn_of_children(&mut self, scope: Scope<'_>, id: BatchId) -> Result<()> {
        let batch = find_batch(scope.project, scope.submitter, id).await?;
        let stages = scope.project.database.read().await?.stages_after(batch.id).await?;
        let misses_tasks = |stage: &&Stage| {
            let is_each_parent = stage.plan.each.as_ref().is_some_and(|each| each.batch == id);
            stage.is_published && (is_each_parent || (stage.plan.gathers(id) && stage.gate == Gate::Open))
        };
        let children = distinct(stages.iter().filter(misses_tasks).map(|stage| stage.batch));
        self.warnings.extend(
            children
                .iter()
                .map(|child| format!("batch {child} takes outputs of batch {id}, but not of these new tasks")),
        );
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = &Parent> {
        let with_files =
            self.each.iter().map(|each| &each.parent).chain(self.folders.iter().map(|folder| &folder.parent));
        self.after.iter().chain(with_files)
    }

    fn nodes(&self) -> impl Iterator<Item = Node> {
        self.all().map(Parent::node)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub(super) fn inheritance(&self) -> Option<&Inheritance> {
        self.each.as_ref().map(|each| &each.inheritance)
    }

    /// Returns the shared inputs that stand for the gathered folders until those are packed.
    pub(super) fn folder_placeholders(&self) -> impl Iterator<Item = Download> {
        self.folders.iter().map(|folder| Download {
            name: folder.name.clone(),
            archive: Some(Archive { role: ArchiveRole::Folder, unpacked_size: 0, recipe: None }.into()),
            ..Download::default()
        })
    }

    /// Returns what to store for a stage of `jobs` jobs, or `None` if there are no parents. The drafts of `earlier` must
    /// have been written.
    pub(super) fn stage_plan(&self, jobs: u64, earlier: &[SubmissionPlan<'_>]) -> Result<Option<StagePlan>> {
        if self.is_empty() {
            return Ok(None);
        }
        let mut plan = StagePlan::default();
        for parent in &self.after {
            plan.after.push(parent.batch_id(earlier)?);
        }
        for FolderSource { name, parent, outputs } in &self.folders {
            let batch = parent.batch_id(earlier)?;
            plan.folders.push(GatheredFolder { name: name.clone(), batch, outputs: outputs.clone() });
        }
        if let Some(EachSource { parent, tasks, files, inheritance }) = &self.each {
            let tasks = match parent {
                Parent::Existing(_) => tasks.clone(),
                Parent::Planned { index, .. } => earlier[*index].written_tasks.clone(),
            };
            if !jobs.is_multiple_of(inheritance.tasks) {
                bail!(Invalid, "these resources change the number of tasks, so they cannot go with `each_outputs`");
            }
            let children = jobs / inheritance.tasks;
            plan.each = Some(EachParent { batch: parent.batch_id(earlier)?, tasks, children, files: files.clone() });
        }
        Ok(Some(plan))
    }
}

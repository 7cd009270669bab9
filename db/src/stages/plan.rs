//! What a stage takes from its parents. These types are stored as JSON, so their keys are part of the stored format.

use muster_protocol::BatchId;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StagePlan {
    /// The batches that must be validated as a whole, and that give no files.
    pub after: Vec<BatchId>,
    pub each: Option<EachParent>,
    pub folders: Vec<GatheredFolder>,
}

/// The batch whose tasks each have jobs of their own in the stage. Those jobs are the task's *children*.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EachParent {
    pub batch: BatchId,
    /// The numbers of the tasks that have children, in order. A submission that was given up leaves a gap.
    pub tasks: Vec<Range<u64>>,
    /// How many consecutive children each task has.
    pub children: u64,
    pub files: Vec<PassedOutput>,
}

/// An output of a parent task, and the name by which its children open it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedOutput {
    pub name: String,
    pub output: String,
}

/// An input folder that has these outputs of all tasks of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatheredFolder {
    pub name: String,
    pub batch: BatchId,
    pub outputs: Vec<String>,
}

impl StagePlan {
    pub fn gathers(&self, batch: BatchId) -> bool {
        self.folders.iter().any(|folder| folder.batch == batch)
    }

    /// Returns the batches that must be validated as a whole before any job starts.
    pub fn whole_parents(&self) -> impl Iterator<Item = BatchId> {
        self.after.iter().copied().chain(self.folders.iter().map(|folder| folder.batch))
    }

    /// Returns the batches whose outputs the stage takes.
    pub fn file_parents(&self) -> impl Iterator<Item = BatchId> {
        self.each.iter().map(|each| each.batch).chain(self.folders.iter().map(|folder| folder.batch))
    }

    pub fn parents(&self) -> impl Iterator<Item = BatchId> {
        self.after.iter().copied().chain(self.file_parents())
    }
}

impl EachParent {
    /// Returns the indexes of a task's children among the stage's jobs.
    pub fn children_of(&self, task: u64) -> Option<Range<u64>> {
        let position = self.tasks.iter().position(|tasks| tasks.contains(&task))?;
        let earlier: u64 = self.tasks[..position].iter().map(|tasks| tasks.end - tasks.start).sum();
        let rank = earlier + task - self.tasks[position].start;
        Some(rank * self.children..(rank + 1) * self.children)
    }

    /// Returns the parent task of the stage's job at `index`.
    pub fn parent_of(&self, index: u64) -> Option<u64> {
        self.tasks.iter().cloned().flatten().nth((index / self.children) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_and_children_find_each_other_across_a_gap() {
        let each = EachParent { batch: BatchId(1), tasks: vec![0..2, 7..9], children: 3, files: Vec::new() };
        assert_eq!([1, 2, 7, 9].map(|task| each.children_of(task)), [Some(3..6), None, Some(6..9), None]);
        assert_eq!([5, 6, 11, 12].map(|index| each.parent_of(index)), [Some(1), Some(7), Some(8), None]);
    }
}

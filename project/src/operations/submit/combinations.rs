//! The tasks that a submission's table, files and parameters make, each computed from its index and never listed.
//!
//! The order is that of nested loops: the parent's task is outermost, then the table's row, then each list of
//! `each`, then each parameter.

use super::Submission;
use super::parameters::Values;
use super::placeholders::ArgumentTemplate;
use super::stages::{Inheritance, ParentCells};
use super::table::TaskTable;
use crate::error::{Result, bail, ensure};
use crate::files::source::NamedFile;
use muster_protocol::files::JobPayload;
use muster_scheduler::resources::MAX_JOBS;
use std::borrow::Cow;
use std::path::Path;

/// What follows a list's label, such as `input`, in the names of its placeholders.
const FILE_SUFFIXES: [&str; 3] = ["", ".name", ".stem"];

pub(super) struct Combinations<'a> {
    loops: Vec<Loop<'a>>,
    /// The lists from which each task gets one file: those of `each`, then those of `row_inputs`.
    lists: Vec<FileList<'a>>,
    /// The names of the cells: the table's columns, the parameters, and the sources of the files after the first.
    pub(super) columns: Vec<String>,
    /// The names of the placeholders: the table's columns, the parameters, and three for each file.
    pub(super) names: Vec<String>,
    /// The number of combinations for each parent task.
    count: u64,
    /// The parent's columns come first among the cells, and last among the placeholders.
    pub(super) inheritance: Option<Inheritance>,
}

struct Loop<'a> {
    over: LoopOver<'a>,
    length: u64,
    /// The distance between the indexes of two combinations that are one turn of this loop apart.
    stride: u64,
}

enum LoopOver<'a> {
    Rows(&'a TaskTable),
    Files,
    Values(Values<'a>),
}

struct FileList<'a> {
    files: &'a [NamedFile],
    loop_index: usize,
    /// Whether the list has placeholders and a column. A list of `row_inputs` gives them up to a cell of that name.
    is_named: bool,
}

/// What one task has of its own.
pub(super) struct Combination<'a> {
    /// One value for each of [`Combinations::names`].
    pub(super) values: Vec<Cow<'a, str>>,
    /// One cell for each of [`Combinations::columns`].
    pub(super) cells: Vec<String>,
    /// Where the task's first file came from.
    pub(super) source: Option<String>,
}

impl<'a> Combinations<'a> {
    /// Checks the submission's table, lists and parameters. With none of them, there is one empty combination.
    pub(super) fn of(submission: &'a Submission) -> Result<Combinations<'a>> {
        submission.check_loops()?;
        let mut loops = Vec::new();
        let mut add_loop = |over, length| {
            loops.push(Loop { over, length, stride: 1 });
            loops.len() - 1
        };
        let mut columns = submission.columns().to_vec();
        if let Some(table) = submission.table.as_deref() {
            add_loop(LoopOver::Rows(table), table.row_count() as u64);
        }
        let mut lists = Vec::new();
        for files in submission.each_lists() {
            lists.push(FileList { files, loop_index: add_loop(LoopOver::Files, files.len() as u64), is_named: true });
        }
        for parameter in &submission.params {
            let name = &parameter.name;
            let values = parameter.values()?;
            let length = values.count();
            ensure!(
                !columns.contains(name),
                Invalid,
                "`params` {name:?} has the name of another parameter or of a column; give each name once, with all its values"
            );
            add_loop(LoopOver::Values(values), length);
            columns.push(name.clone());
        }
        let each_lists = lists.len();
        lists.extend(submission.row_inputs.iter().map(|files| FileList { files, loop_index: 0, is_named: true }));

        let mut names = columns.clone();
        for (position, list) in lists.iter_mut().enumerate() {
            let label = if position == 0 { "input".into() } else { format!("input{}", position + 1) };
            let own = FILE_SUFFIXES.map(|suffix| format!("{label}{suffix}"));
            match columns.iter().find(|column| own.iter().any(|name| name.eq_ignore_ascii_case(column))) {
                Some(taken) if position < each_lists => {
                    bail!(Invalid, "{{{taken}}} stands for the file of `each`; rename that column or parameter")
                }
                Some(_) => list.is_named = false,
                None => {
                    names.extend(own);
                    columns.extend((position > 0).then_some(label));
                }
            }
        }
        let count = set_strides(&mut loops)?;
        Ok(Combinations { loops, lists, columns, names, count, inheritance: None })
    }

    /// Repeats the combinations for each task of a parent, and adds its columns.
    pub(super) fn inherit(&mut self, submission: &Submission, inheritance: &Inheritance) -> Result<()> {
        let mut inheritance = inheritance.clone();
        let mut given = submission.columns().iter().chain(submission.params.iter().map(|parameter| &parameter.name));
        if let Some(name) = given.find(|&name| inheritance.cells.names().any(|inherited| inherited == name)) {
            bail!(
                Invalid,
                "the tasks already have {{{name}}} from their parents; rename or leave out that column or parameter"
            );
        }
        ensure!(
            inheritance.tasks.saturating_mul(self.count) <= MAX_JOBS,
            Invalid,
            "`each_outputs` makes {} × {} tasks, but a submission can have at most {MAX_JOBS}; use fewer values",
            inheritance.tasks,
            self.count
        );
        inheritance.cells.retain(|name| !self.names.contains(name));
        self.columns.splice(..0, inheritance.cells.names().cloned());
        // The name `input` goes to the parent's output unless a file, a column or a parameter has it.
        let is_taken = self.names.iter().chain(&self.columns).any(|name| name.eq_ignore_ascii_case("input"));
        inheritance.input_name.take_if(|_| is_taken);
        self.names
            .extend(inheritance.input_name.iter().map(|_| "input".into()).chain(inheritance.cells.names().cloned()));
        self.inheritance = Some(inheritance);
        Ok(())
    }

    /// Fails if an argument uses a column in which a parent task has no value.
    pub(super) fn check_inherited_cells(&self, arguments: &ArgumentTemplate) -> Result<()> {
        let Some(Inheritance { cells, .. }) = &self.inheritance else { return Ok(()) };
        cells.check_filled(&arguments.uses(self.names.len())[self.names.len() - cells.names().count()..])
    }

    /// Returns the combination at `index`, as a child of `parent`.
    pub(super) fn child(&self, index: u64, parent: Option<&ParentCells>) -> Combination<'a> {
        let mut combination = self.get(index);
        if let Some((inheritance, parent)) = self.inheritance.as_ref().zip(parent) {
            combination.values.extend(inheritance.input_name.iter().chain(&parent.cells).cloned().map(Cow::Owned));
            combination.cells.splice(..0, parent.cells.iter().cloned());
            combination.source = combination.source.or_else(|| parent.source.clone());
        }
        combination
    }

    pub(super) fn first(&self) -> Combination<'a> {
        self.child(0, self.inheritance.as_ref().map(|inheritance| inheritance.cells.first()).as_ref())
    }

    /// Returns the number of combinations, or `None` if the submission has no parent, table, `each` or parameter.
    pub(super) fn listed_count(&self) -> Option<u64> {
        let for_parents = self.inheritance.as_ref().map(|inheritance| inheritance.tasks * self.count);
        for_parents.or((!self.loops.is_empty()).then_some(self.count))
    }

    /// Returns the combination at `index`. Indexes past the last combination start again at the first.
    pub(super) fn get(&self, index: u64) -> Combination<'a> {
        let mut values = Vec::with_capacity(self.names.len());
        for one @ Loop { over, .. } in &self.loops {
            match over {
                LoopOver::Rows(table) => values.extend(table.row(one.position(index) as usize).map(Cow::from)),
                LoopOver::Files => {}
                LoopOver::Values(parameter) => values.push(parameter.get(one.position(index))),
            }
        }
        let mut cells = Vec::from_iter(values.iter().map(|value| value.to_string()));
        let mut source = None;
        for (list_index, position) in self.file_positions(index).enumerate() {
            let FileList { files, is_named, .. } = self.lists[list_index];
            let origin = files[position].source.origin();
            if is_named {
                values.extend(file_values(&files[position], origin.as_deref()));
            }
            match list_index {
                0 => source = origin,
                _ => cells.extend(is_named.then(|| origin.unwrap_or_default())),
            }
        }
        Combination { values, cells, source }
    }

    /// Returns the position, in each of [`Submission::own_file_lists`], of the file of the combination at `index`.
    pub(super) fn file_positions(&self, index: u64) -> impl Iterator<Item = usize> {
        self.lists.iter().map(move |list| self.loops[list.loop_index].position(index) as usize)
    }

    /// Returns the index of the combination whose files are largest. `sizes` has the size of each file of each list.
    pub(super) fn with_largest_files(&self, sizes: &[Vec<u64>]) -> u64 {
        let offset_of_largest = |(loop_index, one): (usize, &Loop<'_>)| {
            let lists = self.lists.iter().zip(sizes).filter(|(list, _)| list.loop_index == loop_index);
            let sizes = Vec::from_iter(lists.map(|(_, sizes)| sizes));
            let total = |&position: &usize| sizes.iter().map(|sizes| sizes[position]).sum::<u64>();
            (0..sizes.first().map_or(0, |sizes| sizes.len())).rev().max_by_key(total).unwrap_or(0) as u64 * one.stride
        };
        self.loops.iter().enumerate().map(offset_of_largest).sum()
    }

    /// Calls `measure` with enough combinations to stand for all, and returns an estimate of its mean.
    ///
    /// Each row, file and listed value is in one of them, beside the other parameters' empty values. The last is the
    /// combination that measures most, provided that the measure is a sum over the values, as a length is.
    pub(super) fn sample(&self, mut measure: impl FnMut(Combination<'a>) -> Result<usize>) -> Result<usize> {
        let extremes = self.inheritance.as_ref().map(|inheritance| inheritance.cells.extremes());
        let mut measure = |index| match &extremes {
            Some([hardest, longest]) => {
                measure(self.child(index, Some(hardest))).and_then(|_| measure(self.child(index, Some(longest))))
            }
            None => measure(self.get(index)),
        };
        let start_of = |one: &Loop<'_>| match &one.over {
            LoopOver::Values(values) => values.find_empty().unwrap_or(0) * one.stride,
            LoopOver::Rows(_) | LoopOver::Files => 0,
        };
        let start: u64 = self.loops.iter().map(start_of).sum();
        let at_start = measure(start)?;
        let mut mean = at_start;
        let mut largest = 0;
        for one in self.loops.iter().filter(|one| one.length > 1) {
            let others = start - one.position(start) * one.stride;
            let positions = match &one.over {
                LoopOver::Values(values) => values.samples(),
                LoopOver::Rows(_) | LoopOver::Files => Box::new(0..one.length),
            };
            let mut most = (0, 0);
            let mut total = 0;
            let mut samples = 0;
            for position in positions {
                let measured = measure(others + position * one.stride)?;
                most = most.max((measured, position));
                total += measured;
                samples += 1;
            }
            largest += most.1 * one.stride;
            mean = (mean + total / samples).saturating_sub(at_start);
        }
        measure(largest)?;
        Ok(mean)
    }
}

impl Loop<'_> {
    fn position(&self, index: u64) -> u64 {
        index / self.stride % self.length
    }
}

impl Combination<'_> {
    /// Builds the job's payload without its inputs. `part_cells` are both values and cells, after the job's own.
    pub(super) fn into_payload(
        mut self,
        arguments: &ArgumentTemplate,
        number: u64,
        part_cells: &[String],
    ) -> JobPayload {
        self.values.extend(part_cells.iter().cloned().map(Cow::Owned));
        self.cells.extend_from_slice(part_cells);
        JobPayload { cells: self.cells, source: self.source, ..arguments.payload(number, &self.values) }
    }
}

/// Returns the number of combinations. Fails if that is past the limit.
fn set_strides(loops: &mut [Loop<'_>]) -> Result<u64> {
    let mut count = 1;
    for one in loops.iter_mut().rev() {
        one.stride = count;
        count = one.length.saturating_mul(count);
    }
    if count > MAX_JOBS {
        let factors = Vec::from_iter(loops.iter().filter(|one| one.length > 1).map(|one| one.length.to_string()));
        let counted = if count == u64::MAX { "countless".into() } else { factors.join(" × ") };
        bail!(
            Invalid,
            "`params`, `each` and `table` make {counted} tasks, but a submission can have at most {MAX_JOBS}; use fewer \
             values"
        );
    }
    Ok(count)
}

/// Returns a file's name in the task's folder, the name that its submitter had for it, and that name without its
/// extension.
fn file_values<'a>(file: &'a NamedFile, origin: Option<&str>) -> [Cow<'a, str>; 3] {
    let path = Path::new(origin.unwrap_or(&file.name));
    let stem = if file.source.is_folder() { path.file_name() } else { path.file_stem() };
    let [name, stem] = [path.file_name(), stem].map(|part| part.unwrap_or_default().to_string_lossy().into_owned());
    [file.name.as_str().into(), name.into(), stem.into()]
}

//! The lists of a submission from which each task gets one file of its own.

use super::Submission;
use super::combinations::Combinations;
use super::placeholders::has_placeholder;
use super::request::MAX_LIST_ITEMS;
use crate::error::{Context, Result, ensure};
use crate::files::source::{NamedFile, check_distinct_file_names};
use std::collections::HashMap;

impl Submission {
    pub(super) fn each_lists(&self) -> impl Iterator<Item = &Vec<NamedFile>> {
        [&self.each].into_iter().filter(|files| !files.is_empty()).chain(&self.more_each)
    }

    /// Returns the lists in the order in which a task has its files: `each`, `more_each` and `row_inputs`.
    pub(super) fn own_file_lists(&self) -> impl Iterator<Item = &Vec<NamedFile>> {
        self.each_lists().chain(&self.row_inputs)
    }

    /// Returns every input, whether shared or not.
    pub(super) fn files(&self) -> impl Iterator<Item = &NamedFile> {
        self.inputs.iter().chain(self.own_file_lists().flatten())
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut NamedFile> {
        let lists = self.more_each.iter_mut().chain(&mut self.row_inputs);
        self.inputs.iter_mut().chain(&mut self.each).chain(lists.flatten())
    }

    /// Checks what can be checked before any input is read: the number of tasks, and that each input exists.
    pub fn check_inputs(&self) -> Result<()> {
        Combinations::of(self)?;
        self.check_each_file()
    }

    pub(super) fn check_each_file(&self) -> Result<()> {
        self.inputs.iter().chain(self.each_lists().flatten()).try_for_each(|file| file.check("input"))?;
        let Some(table) = &self.table else { return Ok(()) };
        let mut of_rows = self.row_inputs.iter().flat_map(|files| files.iter().enumerate());
        of_rows
            .try_for_each(|(row, file)| file.check("input").with_context(|| format!("in {}", table.describe_row(row))))
    }

    /// Checks that the table, the lists and the parameters fit together.
    pub(super) fn check_loops(&self) -> Result<()> {
        let columns = self.columns().len() + self.params.len();
        let inputs = self.inputs.len() + self.more_each.len() + self.row_inputs.len() + self.passed_names().count();
        for (kind, count) in [("columns", columns), ("inputs", inputs)] {
            ensure!(
                count <= MAX_LIST_ITEMS,
                Invalid,
                "a task can have at most {MAX_LIST_ITEMS} {kind}, not {count}; put them together in a file"
            );
        }
        ensure!(
            self.more_each.iter().all(|files| !files.is_empty() && !self.each.is_empty()),
            Invalid,
            "more_each needs a file in `each` and in each of its own lists; leave out the empty list"
        );
        self.table.iter().try_for_each(|table| table.check())?;
        let rows = self.table.as_ref().map(|table| table.row_count());
        ensure!(
            self.row_inputs.iter().all(|files| Some(files.len()) == rows),
            Invalid,
            "each list of row_inputs needs one file for each row of the `table`"
        );
        Ok(())
    }

    /// Returns the name of a task's own file that has a placeholder. A file may have braces in the name that it came
    /// with.
    pub(super) fn own_file_with_placeholder(&self, names: &[String]) -> Option<&String> {
        let is_renamed = |file: &&NamedFile| file.source.origin().is_none_or(|origin| !origin.ends_with(&file.name));
        let renamed = self.own_file_lists().filter_map(|files| files.first()).filter(is_renamed);
        renamed.map(|file| &file.name).find(|name| has_placeholder(name, names))
    }

    /// Checks that no task would have two files of one name. `shared` names the other files.
    pub(super) fn check_own_names<'a>(&'a self, shared: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut taken = TakenNames::default();
        shared.for_each(|name| taken.add(name));
        // Each file of these lists meets each file of the other lists in some task.
        for files in self.each_lists() {
            files.iter().try_for_each(|file| taken.check(file))?;
            files.iter().for_each(|file| taken.add(&file.name));
        }
        let Some(table) = self.table.as_ref().filter(|_| !self.row_inputs.is_empty()) else { return Ok(()) };
        for row in 0..table.row_count() {
            let files = || self.row_inputs.iter().map(|files| &files[row]);
            files()
                .try_for_each(|file| taken.check(file))
                .and_then(|()| check_distinct_file_names(files().map(|file| file.name.as_str())))
                .with_context(|| format!("in {}", table.describe_row(row)))?;
        }
        Ok(())
    }
}

/// The paths in a task's folder that files take, in lower case, each with the name of one such file.
#[derive(Default)]
struct TakenNames<'a> {
    files: HashMap<String, &'a str>,
    folders: HashMap<String, &'a str>,
}

impl<'a> TakenNames<'a> {
    fn add(&mut self, name: &'a str) {
        let path = name.to_lowercase();
        self.folders.extend(folders_of(&path).map(|folder| (folder.into(), name)));
        self.files.insert(path, name);
    }

    fn check(&self, file: &NamedFile) -> Result<()> {
        let path = file.name.to_lowercase();
        let in_the_way = folders_of(&path).chain([path.as_str()]).find_map(|path| self.files.get(path));
        let other = in_the_way.or(self.folders.get(&path));
        other.map_or(Ok(()), |&other| check_distinct_file_names([other, file.name.as_str()]))
    }
}

fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

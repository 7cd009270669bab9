//! The checks on a submission that need no host.

use super::combinations::Combinations;
use super::placeholders::{ArgumentTemplate, has_placeholder, resembles_placeholder};
use super::request::{MAX_LIST_ITEMS, Submission};
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, bail, ensure};
use crate::operations::batches::check_batch_name;
use crate::operations::check_distinct_file_names;
use crate::operations::job_spec::{MAX_DEADLINE_SECONDS, MAX_FPOPS_BOUND};
use muster_model::App;
use muster_protocol::command_line::{self, ArgumentPassing};
use muster_protocol::files::Layout;
use muster_validator::Cost;
use std::collections::BTreeSet;

const MAX_ARGUMENTS: usize = 10_000;
const MAX_SIZE_BYTES: u64 = 1 << 50;
/// Operations on a batch step through its task numbers from 0, so those cannot start far above it.
const MAX_FIRST_TASK: u64 = 1_000_000;

impl Submission {
    pub(super) fn check_name(&self) -> Result<()> {
        self.name.as_deref().map_or(Ok(()), check_batch_name)
    }

    pub(super) fn check_numbers(&self) -> Result<()> {
        for (kind, count, limit) in [
            ("outputs", self.outputs.len().max(self.optional.len()).max(self.no_validate.len()), MAX_LIST_ITEMS),
            ("keywords", self.keywords.len(), MAX_LIST_ITEMS),
            ("arguments", self.arguments.len(), MAX_ARGUMENTS),
        ] {
            ensure!(
                count <= limit,
                Invalid,
                "a task can have at most {limit} {kind}, not {count}; put them together in a file"
            );
        }
        command_line::check_length(&self.arguments).map_err(too_long_error)?;
        let is_fpops = |fpops| (1.0..=MAX_FPOPS_BOUND).contains(&fpops);
        ensure!(
            is_fpops(self.fpops()) && self.fpops_bound.is_none_or(is_fpops),
            Invalid,
            "`fpops` and `fpops_bound` must be from 1 to 1e24"
        );
        ensure!(
            self.credit.is_none_or(|credit| (0.0..=1e15).contains(&credit)),
            Invalid,
            "`credit` must be from 0 to 1e15"
        );
        ensure!(
            (1..=MAX_DEADLINE_SECONDS).contains(&self.deadline_seconds()),
            Invalid,
            "`deadline_seconds` must be from 1 second to 365 days"
        );
        ensure!(
            !self.sticky || !self.inputs.is_empty() || !self.input_outputs.is_empty(),
            Invalid,
            "`sticky` keeps the `inputs` files, and there are none; add one"
        );
        ensure!(self.first_task <= Some(MAX_FIRST_TASK), Invalid, "`first_task` must be from 0 to {MAX_FIRST_TASK}");
        ensure!(
            self.first_task.is_none() || self.batch.is_none(),
            Invalid,
            "`batch` continues that batch's numbers, so it cannot go with `first_task`; leave out one of them"
        );
        Ok(())
    }

    /// Checks the numbers that a template may have contributed to.
    pub(super) fn check_cost(&self, cost: &Cost) -> Result<()> {
        ensure!(
            cost.fpops_bound.is_none_or(|bound| bound >= cost.fpops_estimate),
            Invalid,
            "`fpops_bound` is below `fpops`; raise it"
        );
        ensure!(
            self.max_output().max(cost.disk) <= MAX_SIZE_BYTES,
            Invalid,
            "`max_output` and `disk` must be at most 1024T"
        );
        Ok(())
    }

    /// Checks how the arguments use the table's columns and the parameters. Returns a warning if some are unused.
    pub(super) fn check_used_columns(&self, arguments: &ArgumentTemplate) -> Result<Option<String>> {
        let columns = self.columns();
        let mut uses = arguments.uses(columns.len() + self.params.len());
        let placeholder = |name: &String| format!("{{{name}}}");
        if let Some(table) = &self.table {
            ensure!(
                uses[..columns.len()].iter().any(|&uses| uses > 0) || !self.row_inputs.is_empty(),
                Invalid,
                "no argument names a column of the table; in `arguments`, write any of {}",
                Vec::from_iter(columns.iter().map(placeholder)).join(" ")
            );
            if !self.allow_empty_cells {
                table.check_filled(&uses, "fill it in, or pass empty cells on with `allow_empty_cells`")?;
            }
            // A request does not say which columns gave the paths of `row_inputs`, so the first row has to show it.
            let paths = Vec::from_iter(self.row_inputs.iter().filter_map(|files| files[0].source.origin()));
            for (uses, cell) in uses.iter_mut().zip(table.row(0)) {
                *uses += paths.iter().filter(|path| path.contains(cell)).count();
            }
        }
        let names = columns.iter().chain(self.params.iter().map(|parameter| &parameter.name));
        let unused = Vec::from_iter(names.zip(uses).filter(|&(_, uses)| uses == 0).map(|(name, _)| placeholder(name)));
        Ok((!unused.is_empty())
            .then(|| format!("no argument has {}, so those values appear only in the index", unused.join(" or "))))
    }

    /// Checks the names of the inputs and outputs. `names` are the placeholders that the arguments may use.
    pub(super) fn check_files(
        &self,
        app: &App,
        names: &[String],
        template_outputs: &[&String],
        passed_folders: &[String],
    ) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| &input.name).chain(self.passed_names());
        let mut unfilled = inputs
            .filter(|name| has_placeholder(name, names))
            .chain(self.own_file_with_placeholder(names))
            .chain(self.output_names().filter(|name| resembles_placeholder(name, names)));
        if let Some(name) = unfilled.next() {
            bail!(
                Invalid,
                "placeholders are not filled in within a file's name, such as {name}; each task has a folder of its \
                 own, so give one name for all. The index of `batch fetch` says which task is which"
            );
        }
        self.check_each_file()?;
        self.check_outputs(app)?;
        for name in self.optional.iter().chain(&self.no_validate) {
            let mut outputs = self.output_names().chain(template_outputs.iter().copied());
            ensure!(
                outputs.any(|output| output == name),
                Invalid,
                "{name} is not an output; name it with `outputs` too"
            );
        }
        let packages = app.live_versions().map(|version| &version.package);
        // The first file, which the client starts, is not placed in the job's folder.
        let app_files = packages.flat_map(|package| package.files().skip(1)).map(|signed| signed.file.name.as_str());
        let app_files: BTreeSet<_> = app_files.collect();
        let outputs = self.outputs_apart_from_inputs(passed_folders)?;
        let shared = || {
            let inputs = self.inputs.iter().map(|input| &input.name).chain(self.passed_names());
            inputs.map(String::as_str).chain(outputs.iter().chain(&app_files).copied())
        };
        check_distinct_file_names(shared())?;
        self.check_own_names(shared())
    }

    /// Returns which kinds of version can pass on the arguments of every job. Fails if the app has live versions and
    /// none of them can.
    pub(super) fn argument_passing(
        &self,
        app: &App,
        combinations: &Combinations<'_>,
        arguments: &ArgumentTemplate,
    ) -> Result<ArgumentPassing> {
        let mut passing = ArgumentPassing::Any;
        let mut obstacle = None;
        let uses = arguments.uses(combinations.names.len());
        let names = self.names_for_wrapper(app);
        let name_bytes = command_line::encoded_length(&names);
        combinations.sample(|combination| {
            let cells = &combination.values;
            let cell_bytes = cells.iter().zip(&uses).map(|(cell, uses)| cell.len() * uses).sum();
            command_line::check_bytes(cell_bytes).map_err(too_long_error)?;
            // A task number has at most ten digits.
            let longest = arguments.fill(u32::MAX, cells);
            let length = command_line::encoded_length(&longest);
            command_line::check_bytes(length).map_err(too_long_error)?;
            if !names.is_empty() {
                command_line::check_bytes(length + name_bytes).map_err(|reason| {
                    Invalid(format!("with the names of the input folders and outputs, {reason}; use fewer of those"))
                })?;
            }
            ensure!(
                !longest.iter().any(|argument| argument.contains('\0')),
                Invalid,
                "an argument contains a NUL, which cannot be passed to a program; remove it"
            );
            passing = passing.max(ArgumentPassing::of(&longest));
            obstacle = obstacle.take().or(command_line::check_unwrapped(&longest).err());
            Ok(length)
        })?;
        let layout = Layout { stdout: self.stdout.clone(), ..Layout::default() };
        let suits: Vec<_> =
            app.live_versions().map(|version| passing.is_supported_by(Some(&version.package), &layout)).collect();
        if suits.is_empty() || suits.contains(&true) {
            return Ok(passing);
        }
        let reason = obstacle.unwrap_or_else(|| match passing {
            ArgumentPassing::NotBoincWrapper
                if app.live_versions().any(|version| version.package.wrapper.is_some()) =>
            {
                "BOINC's wrapper would change an argument that contains a space, ' or $".into()
            }
            _ => "only the wrapper can keep standard output".into(),
        });
        Err(Invalid(format!(
            "{reason}, and {} has no version with muster's wrapper; add one with `muster version add --wrap`",
            app.name
        )))
    }
}

fn too_long_error(reason: String) -> ProjectError {
    Invalid(format!("{reason}; pass them in a file with `inputs`"))
}

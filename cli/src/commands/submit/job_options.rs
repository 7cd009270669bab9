//! The options of `submit` that describe the jobs. A job file has them as keys, and each layer overrides only what it
//! sets.

use super::batch_outputs;
use super::each::matching_files;
use super::table::{self, CommaMeaning};
use crate::commands::{parse_amount, parse_fpops, split_name};
use anyhow::{Result, bail};
use muster_project::operations::{BatchReference, NamedFile, Parameter, Submission};
use muster_protocol::units::{parse_duration, parse_size};
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_validator::Grouping;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct SubmitJobOptions {
    /// The app that runs the tasks
    #[arg(long)]
    app: Option<String>,
    /// Make one task for each file that matches this pattern or is in this folder, with that file as its input; quote
    /// the pattern. With a pattern such as 'runs/*/', each task gets a folder. Repeat it for every combination of files.
    /// With NAME=batch:ID/OUTPUT, make one task for each task of that batch, which starts once that one is validated
    #[arg(long, value_name = "[NAME=]GLOB")]
    each: Vec<String>,
    /// Make one task for each value, as in kelvin=280,300,320, seed=1..100 or x=0..1..0.25. A range includes both ends.
    /// Put a value that has a comma or two dots in double quotes. Several --param, --each and --table make every
    /// combination
    #[arg(long, value_name = "NAME=VALUES", value_parser = parse_param)]
    pub(super) param: Vec<Parameter>,
    /// Make one task for each row of this CSV file, whose first row names its columns
    #[arg(long, value_name = "CSV")]
    table: Option<PathBuf>,
    /// How to read a table cell such as 1,5
    #[arg(long, value_name = "MEANING")]
    commas: Option<CommaMeaning>,
    /// Pass empty table cells to the program, instead of reporting an error
    #[arg(long)]
    allow_empty_cells: bool,
    /// The number of the first task [default: 0]
    #[arg(long, value_name = "N")]
    first_task: Option<u64>,
    /// A file or a folder to put in every task's folder; a NAME such as data/in.txt puts it in a subfolder. A PATH with
    /// a {column} of --table gives each row its own, and is relative to the table. NAME=batch:ID/OUTPUT is a
    /// folder with that output of every task of that batch. Can be repeated
    #[arg(long, value_name = "[NAME=]PATH")]
    input: Vec<String>,
    /// What every task writes in its folder: a file, a folder such as results/, or a quoted pattern such as '*.dat'.
    /// Can be repeated
    #[arg(long, value_name = "NAME")]
    output: Vec<String>,
    /// An output that a task does not have to write; can be repeated
    #[arg(long, value_name = "NAME")]
    optional: Vec<String>,
    /// An output that is not compared between instances, such as a log; can be repeated
    #[arg(long, value_name = "NAME")]
    no_validate: Vec<String>,
    /// Save everything that a wrapped program prints as this output [default: only the end is kept, with the stderr]
    #[arg(long, value_name = "NAME")]
    stdout: Option<String>,
    /// The maximum size of each output, or of all the files of a folder or a pattern [default: 100M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_output: Option<u64>,
    /// The disk space that a task may use [default: the size of its files plus 1GB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    /// About how many floating-point operations a task takes; this sets how many tasks a host is sent at once [default:
    /// 3.6e12]
    #[arg(long, value_name = "X", value_parser = parse_fpops)]
    fpops: Option<f64>,
    /// The client aborts a task after this many operations [default: only --time-limit or the deadline limits it]
    #[arg(long, value_name = "X", value_parser = parse_fpops)]
    fpops_bound: Option<f64>,
    /// The credit for each valid instance, if the app's credit policy is fixed [default: computed from --fpops]
    #[arg(long, value_name = "X", value_parser = parse_amount)]
    credit: Option<f64>,
    /// How long a host has to return a task before it is sent to another host; at least twice --time-limit [default:
    /// 7d]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// How many tasks a host runs in one start, which short tasks need; each still has its own folder, outputs and
    /// retries. auto sizes groups from the first tasks' times, and 1 turns them off [default: auto]
    #[arg(long, value_name = "N|auto")]
    group: Option<Grouping>,
    /// Start the tasks once every task of this batch is validated; give its id or name. Can be repeated
    #[arg(long, value_name = "BATCH")]
    after: Vec<String>,
    /// Add the tasks to this batch
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    /// The program's arguments. {} is replaced by the task's number, {NAME} by its value of that --param or column, and
    /// {cores} by the cores that it is granted. {input} is the name of its --each file in the task's folder,
    /// {input.name} the file's own name, and {input.stem} that without its extension; the next --each is {input2}.
    /// Double the braces to pass one of these unchanged
    #[arg(last = true, value_name = "ARGS", help_heading = "Arguments")]
    arguments: Vec<String>,
    #[command(flatten)]
    placement: PlacementOptions,
    /// The keys that a job file sets to `false` or `[]`, which no option can say.
    #[arg(skip)]
    pub(super) cleared: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which hosts get the tasks")]
struct PlacementOptions {
    /// Tasks with a higher priority are sent before the batch's other tasks; see also <reliable_on_priority>
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Run only with this version of the app, even once there is a newer one
    #[arg(long, value_name = "VERSION")]
    app_version: Option<VersionNumber>,
    /// A number from BOINC's list of keywords, which volunteers can accept or refuse; can be repeated
    #[arg(long, value_name = "ID")]
    keyword: Vec<u32>,
    /// The tasks' size class within their app, from 0 for the smallest
    #[arg(long, value_name = "N")]
    size_class: Option<u32>,
    /// The download speed that a host needs, as a size per second
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    bandwidth: Option<u64>,
    /// Hosts keep the --input files for later tasks
    #[arg(long)]
    sticky: bool,
    /// Only for this host
    #[arg(long, value_name = "ID", group = "target")]
    target_host: Option<HostId>,
    /// Only for this user's hosts
    #[arg(long, value_name = "EMAIL", group = "target")]
    target_user: Option<String>,
    /// Only for the hosts of this team's members
    #[arg(long, value_name = "NAME", group = "target")]
    target_team: Option<String>,
    /// One task for every host, or every host of the target, until the batch is cancelled
    #[arg(long)]
    broadcast: bool,
}

fn parse_param(text: &str) -> Result<Parameter, String> {
    let (name, values) = text.split_once('=').ok_or("there is no =; write NAME=VALUES, such as seed=1..100")?;
    Parameter::parse(name, values)
}

fn set<T: Clone>(field: &mut T, given: &Option<T>) {
    if let Some(given) = given {
        field.clone_from(given);
    }
}

fn set_some<T: Clone>(field: &mut Option<T>, given: &Option<T>) {
    *field = given.clone().or(field.take());
}

/// Merges layers of options into one submission; later layers override earlier ones. Each layer comes with the folder
/// that its paths are relative to.
pub(super) fn merge(layers: &[(&SubmitJobOptions, &Path)]) -> Result<Submission> {
    let mut submission = Submission::default();
    let mut each = Vec::new();
    let mut inputs = Vec::new();
    let mut table = None;
    let mut commas = None;
    for &(options, folder) in layers {
        options.apply(&mut submission);
        options.set_paths("each", &mut each, &options.each, folder);
        options.set_paths("input", &mut inputs, &options.input, folder);
        table = options.table.as_ref().map(|path| folder.join(path)).or(table);
        commas = options.commas.or(commas);
    }
    submission.each_outputs = batch_outputs::take("--each", &mut each)?;
    submission.input_outputs = batch_outputs::take("--input", &mut inputs)?;
    for (pattern, folder) in each {
        let files = matching_files(pattern, folder)?;
        match submission.each.is_empty() {
            true => submission.each = files,
            false => submission.more_each.push(files),
        }
    }
    if let Some(path) = &table {
        let texts = submission.arguments.iter().map(String::as_str).chain(inputs.iter().map(|&(input, _)| input));
        submission.table = Some(table::read(path, commas, &Vec::from_iter(texts.map(String::from)))?.into());
    }
    for (argument, folder) in inputs {
        let (name, path) = split_name(argument, folder);
        let has_placeholder = path.contains('{') && path.contains('}') && !folder.join(path).exists();
        match submission.table.as_deref().zip(table.as_deref().and_then(Path::parent)) {
            _ if !has_placeholder => submission.inputs.push(NamedFile::from_path(name, &folder.join(path))),
            Some((rows, table_folder)) => submission.row_inputs.push(table::row_files(rows, argument, table_folder)?),
            None => bail!(
                "there is no --input {path}, and only the columns of a --table are filled in within a path; for a task \
                 for each file, use --each"
            ),
        }
    }
    Ok(submission)
}

impl SubmitJobOptions {
    fn set_list<T: Clone>(&self, key: &str, field: &mut Vec<T>, given: &[T]) {
        if !given.is_empty() || self.clears(key) {
            *field = given.to_vec();
        }
    }

    fn set_flag(&self, key: &str, field: &mut bool, given: bool) {
        *field = given || (*field && !self.clears(key));
    }

    fn clears(&self, key: &str) -> bool {
        self.cleared.iter().any(|cleared| cleared == key)
    }

    /// Like `set_list`, and keeps with each path the folder that it is relative to.
    fn set_paths<'a>(&self, key: &str, field: &mut Vec<(&'a str, &'a Path)>, given: &'a [String], folder: &'a Path) {
        self.set_list(key, field, &Vec::from_iter(given.iter().map(|path| (path.as_str(), folder))));
    }

    /// Adds this layer's parameters. Each replaces one of its name from an earlier layer, and takes its place.
    fn set_params(&self, params: &mut Vec<Parameter>) {
        if self.clears("param") {
            params.clear();
        }
        for (index, given) in self.param.iter().enumerate() {
            // A name that one layer gives twice is passed on twice, and refused by the project.
            let is_repeat = self.param[..index].iter().any(|other| other.name == given.name);
            match params.iter_mut().find(|earlier| earlier.name == given.name && !is_repeat) {
                Some(earlier) => earlier.clone_from(given),
                None => params.push(given.clone()),
            }
        }
    }

    fn apply(&self, to: &mut Submission) {
        self.set_params(&mut to.params);
        // A later layer adds to the batches to wait for, since dropping one would start the tasks too early.
        to.after.retain(|_| !self.clears("after"));
        to.after.extend(self.after.iter().cloned().map(BatchReference::Name));
        set_some(&mut to.first_task, &self.first_task);
        self.set_flag("allow_empty_cells", &mut to.allow_empty_cells, self.allow_empty_cells);
        set(&mut to.app, &self.app);
        self.set_list("arguments", &mut to.arguments, &self.arguments);
        self.set_list("output", &mut to.outputs, &self.output);
        self.set_list("optional", &mut to.optional, &self.optional);
        self.set_list("no_validate", &mut to.no_validate, &self.no_validate);
        set_some(&mut to.stdout, &self.stdout);
        set_some(&mut to.max_output, &self.max_output);
        set_some(&mut to.disk, &self.disk);
        set_some(&mut to.fpops, &self.fpops);
        set_some(&mut to.fpops_bound, &self.fpops_bound);
        set_some(&mut to.credit, &self.credit);
        set_some(&mut to.deadline_seconds, &self.deadline.map(|span| span.as_secs()));
        set(&mut to.group, &self.group);
        set_some(&mut to.batch, &self.batch);
        self.set_list("keyword", &mut to.keywords, &self.placement.keyword);
        self.set_flag("sticky", &mut to.sticky, self.placement.sticky);
        self.set_flag("broadcast", &mut to.broadcast, self.placement.broadcast);
        self.placement.apply(to);
    }
}

impl PlacementOptions {
    fn apply(&self, to: &mut Submission) {
        set(&mut to.priority, &self.priority);
        set_some(&mut to.app_version, &self.app_version);
        set_some(&mut to.size_class, &self.size_class);
        set_some(&mut to.bandwidth, &self.bandwidth);
        // The three target options are one setting, so giving any of them replaces all three.
        if self.target_host.is_some() || self.target_user.is_some() || self.target_team.is_some() {
            to.target_host = self.target_host;
            to.target_user.clone_from(&self.target_user);
            to.target_team.clone_from(&self.target_team);
        }
    }
}

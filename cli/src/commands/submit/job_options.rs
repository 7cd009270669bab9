//! The options of `submit` that describe the jobs. A job file has them as keys, and each layer overrides only what it
//! sets.

use super::each::matching_files;
use super::table::{self, Commas};
use crate::commands::{parse_amount, split_name};
use anyhow::Result;
use muster_project::operations::{NamedFile, Submission};
use muster_protocol::units::{parse_duration, parse_size};
use muster_protocol::{BatchId, HostId, VersionNumber};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct SubmitJobOptions {
    /// The app that runs the tasks
    #[arg(long)]
    app: Option<String>,
    /// Make one task for each file that matches this pattern or is in this folder, with that file as its input; quote
    /// the pattern. With a pattern such as 'runs/*/', each task gets a folder
    #[arg(long, value_name = "[NAME=]GLOB")]
    each: Option<String>,
    /// Make one task for each row of this CSV file, whose first row names its columns
    #[arg(long, value_name = "CSV")]
    table: Option<PathBuf>,
    /// How to read a table cell such as 1,5
    #[arg(long, value_name = "MEANING")]
    commas: Option<Commas>,
    /// Pass empty table cells to the program, instead of reporting an error
    #[arg(long)]
    allow_empty_cells: bool,
    /// A file or a folder to put in every task's folder; a NAME such as data/in.txt puts it in a subfolder. Can be
    /// repeated
    #[arg(long, value_name = "[NAME=]PATH")]
    input: Vec<String>,
    /// A file that every task writes in its folder; can be repeated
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
    /// The maximum size of each output [default: 100M]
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
    /// Add the tasks to this batch
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    /// The program's arguments. {} is replaced by the task's number (from 0), {input} by the name of its --each file,
    /// and {column} by its cell in that column of --table. Double the braces to pass one of these unchanged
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

fn parse_fpops(text: &str) -> Result<f64, &'static str> {
    let fpops = text.parse().ok().filter(|fpops| (1.0..=1e24).contains(fpops));
    fpops.ok_or("write a number from 1 to 1e24, such as 3.6e12")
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
    let mut each = None;
    let mut table = None;
    let mut commas = None;
    for &(options, folder) in layers {
        options.apply(&mut submission, folder);
        each = options.each.as_deref().map(|pattern| (pattern, folder)).or(each);
        table = options.table.as_ref().map(|path| folder.join(path)).or(table);
        commas = options.commas.or(commas);
    }
    if let Some((pattern, folder)) = each {
        submission.each = matching_files(pattern, folder)?;
    }
    if let Some(path) = table {
        submission.table = Some(table::read(&path, commas, &submission.arguments)?.into());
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

    fn apply(&self, to: &mut Submission, folder: &Path) {
        let input = |argument: &String| {
            let (name, path) = split_name(argument, folder);
            NamedFile::from_path(name, &folder.join(path))
        };
        self.set_list("input", &mut to.inputs, &self.input.iter().map(input).collect::<Vec<_>>());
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

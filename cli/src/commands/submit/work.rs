//! The options that say what the tasks do. A job file has them as keys, and each layer overrides what it names.

use super::table::{self, Commas};
use crate::commands::{parse_amount, split_name};
use crate::output::{self, counted};
use anyhow::{Context as _, Result, ensure};
use muster_protocol::units::{parse_size, parse_span};
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_server::operations::{NamedFile, Submission};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct Work {
    /// The app that runs them
    #[arg(long)]
    app: Option<String>,
    /// One task for each file that matches, or that lies in this folder, as its input; quote the pattern
    #[arg(long, value_name = "[NAME=]GLOB")]
    each: Option<String>,
    /// One task for each row of this CSV file, whose first row names its columns
    #[arg(long, value_name = "CSV")]
    table: Option<PathBuf>,
    /// What a cell of the table such as 1,5 is
    #[arg(long, value_name = "MEANING")]
    commas: Option<Commas>,
    /// A file that every task finds in its folder; repeats
    #[arg(long, value_name = "[NAME=]PATH")]
    input: Vec<String>,
    /// A file that every task writes in its folder; repeats
    #[arg(long, value_name = "NAME")]
    output: Vec<String>,
    /// An output that a task need not write; repeats
    #[arg(long, value_name = "NAME")]
    optional: Vec<String>,
    /// An output that may differ between instances that agree, such as a log; repeats
    #[arg(long, value_name = "NAME")]
    no_validate: Vec<String>,
    /// Keep what a wrapped program prints, as this output
    #[arg(long, value_name = "NAME")]
    stdout: Option<String>,
    /// The largest that each output may be [default: 100M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_output: Option<u64>,
    /// The disk space that a task may use [default: its files, and 1GB more]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    /// About how many floating-point operations a task takes; it sets how many a host is sent at once [default: 3.6e12]
    #[arg(long, value_name = "X", value_parser = parse_fpops)]
    fpops: Option<f64>,
    /// The client aborts a task after this many operations [default: only --time-limit or the deadline limits it]
    #[arg(long, value_name = "X", value_parser = parse_fpops)]
    fpops_bound: Option<f64>,
    /// What each valid instance earns, if the app's credit is fixed [default: the worth of --fpops]
    #[arg(long, value_name = "X", value_parser = parse_amount)]
    credit: Option<f64>,
    /// How long a host has to return a task before another gets it; at least twice --time-limit [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    deadline: Option<Duration>,
    /// Add the tasks to this batch
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    /// The program's arguments; {} stands for the task's number, from 0, {input} for the name of its file of --each, and {column} for its cell of --table
    #[arg(last = true, value_name = "ARGS", help_heading = "Arguments")]
    arguments: Vec<String>,
    #[command(flatten)]
    placement: Placement,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which hosts get them")]
struct Placement {
    /// Goes before the batch's other tasks if higher; see also <reliable_on_priority>
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Run only with this version of the app, even once there is a newer one
    #[arg(long, value_name = "VERSION")]
    app_version: Option<VersionNumber>,
    /// A number from BOINC's list of keywords, to which volunteers can say yes or no; repeats
    #[arg(long, value_name = "ID")]
    keyword: Vec<u32>,
    /// Which of the app's size classes they are, from 0 for the smallest
    #[arg(long, value_name = "N")]
    size_class: Option<u32>,
    /// The download speed that a host needs, as a size a second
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
    text.parse()
        .ok()
        .filter(|fpops| (1.0..=1e24).contains(fpops))
        .ok_or("write a number from 1 to 1e24, such as 3.6e12")
}

fn set<T: Clone>(field: &mut T, given: &Option<T>) {
    given.iter().for_each(|given| field.clone_from(given));
}

fn set_some<T: Clone>(field: &mut Option<T>, given: &Option<T>) {
    *field = given.clone().or(field.take());
}

fn set_list<T: Clone>(field: &mut Vec<T>, given: &[T]) {
    set(field, &Some(given.to_vec()).filter(|list| !list.is_empty()));
}

impl Work {
    /// Paths start from `folder`.
    pub(super) fn apply(&self, to: &mut Submission, folder: &Path) -> Result<()> {
        let input = |argument: &String| {
            let (name, path) = split_name(argument);
            NamedFile::at(name, &folder.join(path))
        };
        set_list(&mut to.inputs, &self.input.iter().map(input).collect::<Vec<_>>());
        set(&mut to.each, &self.each.as_deref().map(|each| matching_files(each, folder)).transpose()?);
        set_some(
            &mut to.table,
            &self.table.as_ref().map(|path| table::read(&folder.join(path), self.commas)).transpose()?,
        );
        set(&mut to.app, &self.app);
        set_list(&mut to.arguments, &self.arguments);
        set_list(&mut to.outputs, &self.output);
        set_list(&mut to.optional, &self.optional);
        set_list(&mut to.no_validate, &self.no_validate);
        set_some(&mut to.stdout, &self.stdout);
        set(&mut to.max_output, &self.max_output);
        set_some(&mut to.disk, &self.disk);
        set(&mut to.fpops, &self.fpops);
        set_some(&mut to.fpops_bound, &self.fpops_bound);
        set_some(&mut to.credit, &self.credit);
        set(&mut to.deadline_seconds, &self.deadline.map(|span| span.as_secs()));
        set_some(&mut to.batch, &self.batch);
        self.placement.apply(to);
        Ok(())
    }
}

impl Placement {
    fn apply(&self, to: &mut Submission) {
        set(&mut to.priority, &self.priority);
        set_some(&mut to.app_version, &self.app_version);
        set_list(&mut to.keywords, &self.keyword);
        set_some(&mut to.size_class, &self.size_class);
        set(&mut to.bandwidth, &self.bandwidth);
        set_some(&mut to.target_host, &self.target_host);
        set_some(&mut to.target_user, &self.target_user);
        set_some(&mut to.target_team, &self.target_team);
        (to.sticky, to.broadcast) = (to.sticky || self.sticky, to.broadcast || self.broadcast);
    }
}

/// In order of name, so that the same command numbers its tasks the same way.
fn matching_files(argument: &str, folder: &Path) -> Result<Vec<NamedFile>> {
    let (name, pattern) = split_name(argument);
    let literal = |path: &Path| PathBuf::from(glob::Pattern::escape(&path.to_string_lossy()));
    let pattern = match folder.join(pattern) {
        inside if inside.is_dir() => literal(&inside).join("*"),
        file if file.is_file() => literal(&file),
        _ => literal(folder).join(pattern),
    };
    let as_a_shell_does = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), as_a_shell_does)
        .with_context(|| format!("--each {pattern:?} is no pattern"))?;
    let mut paths = found.collect::<Result<Vec<PathBuf>, _>>()?;
    let folders = paths.extract_if(.., |path| path.is_dir()).count() as u64;
    if folders > 0 && !pattern.to_string_lossy().contains("**") {
        let left_out = counted(folders, "folder");
        output::warn([format!(
            "--each leaves out {left_out}; for the files within, write a pattern such as 'DIR/**/*'"
        )]);
    }
    ensure!(!paths.is_empty(), "--each {pattern:?} matches no file; check the pattern and the current folder");
    Ok(paths.iter().map(|path| NamedFile::at(name, path)).collect())
}

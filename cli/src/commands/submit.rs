//! `muster submit`.

use super::{named_file, parse_amount, replica_count, split_name};
use crate::context::{Context, stop_on_signal};
use crate::output;
use anyhow::{Context as _, Result, ensure};
use muster_protocol::units::{parse_size, parse_span};
use muster_protocol::{BatchId, HostId, VersionNumber};
use muster_server::Project;
use muster_server::operations::{NamedFile, Submission, Tasks, submit};
use muster_validator::{Target, Traits};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Make a batch of tasks, and print its id
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  muster submit --app fold -n 100 --input protein.pdb --output fold.out -- --seed {}\n  \
                        muster submit --app count --each text.txt='books/*.txt' --stdout words.txt -- text.txt"
)]
pub(crate) struct Submit {
    /// The app that runs them
    #[arg(long)]
    app: String,
    /// How many tasks [default: 1]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000_000))]
    ntasks: Option<u64>,
    /// One task for each file that matches, or that lies in this folder, as its input; quote the pattern
    #[arg(long, value_name = "[NAME=]GLOB", conflicts_with = "ntasks")]
    each: Option<String>,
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
    /// The largest that each output may be
    #[arg(long, value_name = "SIZE", default_value = "100M", value_parser = parse_size)]
    max_output: u64,
    /// The disk space that a task may use [default: its files, and 1GB more]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    /// About how many floating-point operations a task takes; it sets how many a host is sent at once
    #[arg(long, value_name = "X", default_value = "3.6e12", value_parser = parse_fpops)]
    fpops: f64,
    /// The client aborts a task after this many operations [default: only the deadline limits it]
    #[arg(long, value_name = "X", value_parser = parse_fpops)]
    fpops_bound: Option<f64>,
    /// What each valid instance earns, if the app's credit is fixed [default: the worth of --fpops]
    #[arg(long, value_name = "X", value_parser = parse_amount)]
    credit: Option<f64>,
    /// The memory that a host must allow a task
    #[arg(long, value_name = "SIZE", default_value = "500MB", value_parser = parse_size)]
    mem: u64,
    /// How long a host has to return a task before another gets it
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse_span)]
    deadline: Duration,
    /// How many instances of a task are compared [default: the app's, but at most --replicas]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    quorum: Option<u32>,
    /// How many instances of a task are sent at first [default: the quorum]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    replicas: Option<u32>,
    /// Add the tasks to this batch
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    #[command(flatten)]
    placement: Placement,
    /// The program's arguments; {} stands for the task's number, from 0
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which hosts get them")]
struct Placement {
    /// Goes before the batch's other tasks if higher; see also <reliable_on_priority>
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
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
    #[arg(long, requires = "input")]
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
    #[arg(long, conflicts_with_all = ["ntasks", "each", "quorum", "replicas"])]
    broadcast: bool,
}

impl Placement {
    async fn traits(&self, project: &Project) -> Result<Traits> {
        Ok(Traits {
            priority: self.priority,
            keywords: self.keyword.clone(),
            size_class: self.size_class,
            pinned_version: self.app_version,
            bandwidth: self.bandwidth.unwrap_or(0),
            target: self.target(project).await?.or(self.broadcast.then_some(Target::Everyone)),
            ..Traits::default()
        })
    }

    async fn target(&self, project: &Project) -> Result<Option<Target>> {
        if let Some(id) = self.target_host {
            return Ok(Some(Target::Host(super::host::find(project, id).await?.host.id)));
        }
        if let Some(email) = &self.target_user {
            return Ok(Some(Target::User(super::user::find(project, email).await?.id)));
        }
        let Some(name) = &self.target_team else { return Ok(None) };
        let team = project.database.read().await?.team_named(name).await?;
        let missing =
            || format!("there is no team {name:?}; give it a member with `muster user set EMAIL --team NAME`");
        Ok(Some(Target::Team(team.with_context(missing)?.id)))
    }
}

fn parse_fpops(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|fpops| (1.0..=1e24).contains(fpops))
        .ok_or("write a number from 1 to 1e24, such as 3.6e12")
}

impl Submit {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = context.project().await?;
        ensure!(self.fpops_bound.is_none_or(|bound| bound >= self.fpops), "--fpops-bound is below --fpops; raise it");
        let counted = if self.placement.broadcast { Tasks::Broadcast } else { Tasks::Count(self.ntasks.unwrap_or(1)) };
        let own_inputs = self.each.as_deref().map(matching_files).transpose()?;
        let files = self.input.len() + own_inputs.as_ref().map_or(0, Vec::len);
        let submission = Submission {
            app: self.app,
            batch: self.batch,
            tasks: own_inputs.map_or(counted, Tasks::Each),
            arguments: self.arguments,
            inputs: self.input.iter().map(|input| named_file(input)).collect(),
            outputs: self.output,
            optional: self.optional,
            uncompared: self.no_validate,
            credit: self.credit,
            stdout: self.stdout,
            max_output: self.max_output,
            fpops_estimate: self.fpops,
            fpops_bound: self.fpops_bound,
            memory: self.mem,
            sticky: self.placement.sticky,
            traits: self.placement.traits(project).await?,
            deadline: self.deadline,
            disk: self.disk,
            quorum: self.quorum,
            replicas: self.replicas,
        };
        let bar = output::progress_bar("Submitting", files as u64 + submission.task_count());
        let submitted = submit(project, &submission, &stop_on_signal()?, |more| bar.inc(more)).await?;
        drop(bar);
        output::warn(&submitted.warnings);
        context.output.result(json!({"batch": submitted.batch, "tasks": submitted.tasks}), submitted.batch)
    }
}

/// In order of name, so that the same command numbers its tasks the same way.
fn matching_files(argument: &str) -> Result<Vec<NamedFile>> {
    let (name, pattern) = split_name(argument);
    let pattern = match Path::new(pattern) {
        folder if folder.is_dir() => format!("{}/*", glob::Pattern::escape(pattern.trim_end_matches('/'))),
        file if file.is_file() => glob::Pattern::escape(pattern),
        _ => pattern.to_owned(),
    };
    let as_a_shell_does = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found =
        glob::glob_with(&pattern, as_a_shell_does).with_context(|| format!("--each {pattern:?} is no pattern"))?;
    let mut paths = found.collect::<Result<Vec<PathBuf>, _>>()?;
    paths.retain(|path| !path.is_dir());
    ensure!(!paths.is_empty(), "--each {pattern:?} matches no file; check the pattern and the current folder");
    Ok(paths.iter().map(|path| NamedFile::at(name, path)).collect())
}

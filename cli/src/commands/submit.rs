//! `muster submit`.

use super::{named_file, replica_count, split_name};
use crate::context::{Context, stop_on_signal};
use crate::output;
use anyhow::{Context as _, Result, ensure};
use muster_protocol::BatchId;
use muster_protocol::units::{parse_size, parse_span};
use muster_server::operations::{NamedFile, Submission, Tasks, submit};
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
    /// How long a host has to return a task before another gets it
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse_span)]
    deadline: Duration,
    /// How many instances of a task are compared [default: the app's]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    quorum: Option<u32>,
    /// How many instances of a task are sent at first [default: the quorum]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    replicas: Option<u32>,
    /// Add the tasks to this batch
    #[arg(long, value_name = "ID")]
    batch: Option<BatchId>,
    /// The program's arguments; {} stands for the task's number, from 0
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

fn parse_fpops(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|fpops| (1.0..=1e24).contains(fpops))
        .ok_or("write a number from 1 to 1e24, such as 3.6e12")
}

impl Submit {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let own_inputs = self.each.as_deref().map(matching_files).transpose()?;
        let files = self.input.len() + own_inputs.as_ref().map_or(0, Vec::len);
        let submission = Submission {
            app: self.app,
            batch: self.batch,
            tasks: own_inputs.map_or(Tasks::Count(self.ntasks.unwrap_or(1)), Tasks::Each),
            arguments: self.arguments,
            inputs: self.input.iter().map(|input| named_file(input)).collect(),
            outputs: self.output,
            stdout: self.stdout,
            max_output: self.max_output,
            fpops_estimate: self.fpops,
            deadline: self.deadline,
            disk: self.disk,
            quorum: self.quorum,
            replicas: self.replicas,
        };
        let project = context.project().await?;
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

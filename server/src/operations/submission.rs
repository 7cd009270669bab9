//! What a submitter asks for, and the checks that it must pass before anything is stored.

use super::{NamedFile, check_distinct};
use anyhow::{Result, anyhow, ensure};
use muster_config::Dispatch;
use muster_protocol::files::Particulars;
use muster_protocol::names::check_file_name;
use muster_protocol::{BatchId, command_line};
use muster_scheduler::App;
use muster_validator::{Target, Traits};
use std::time::Duration;

pub struct Submission {
    pub app: String,
    pub batch: Option<BatchId>,
    pub tasks: Tasks,
    /// `{}` stands for the task's number.
    pub arguments: Vec<String>,
    pub inputs: Vec<NamedFile>,
    pub outputs: Vec<String>,
    /// Those among the outputs that a task need not write, and those that validation passes over.
    pub optional: Vec<String>,
    pub uncompared: Vec<String>,
    pub stdout: Option<String>,
    pub max_output: u64,
    /// Hosts keep the shared inputs.
    pub sticky: bool,
    pub fpops_estimate: f64,
    pub fpops_bound: Option<f64>,
    pub credit: Option<f64>,
    pub memory: u64,
    pub deadline: Duration,
    /// By default enough for the task's files and a gigabyte more.
    pub disk: Option<u64>,
    pub quorum: Option<u32>,
    pub replicas: Option<u32>,
    /// What follows from the rest of the submission is filled in.
    pub traits: Traits,
}

pub enum Tasks {
    Count(u64),
    /// One task for each of these inputs.
    Each(Vec<NamedFile>),
    /// One for each host of the target, made when that host calls.
    Broadcast,
}

impl Submission {
    pub fn task_count(&self) -> u64 {
        match &self.tasks {
            Tasks::Count(count) => *count,
            Tasks::Each(files) => files.len() as u64,
            Tasks::Broadcast => 0,
        }
    }

    pub(super) fn own_inputs(&self) -> &[NamedFile] {
        match &self.tasks {
            Tasks::Count(_) | Tasks::Broadcast => &[],
            Tasks::Each(files) => files,
        }
    }

    /// `--stdout` makes an output, whether or not it is named as one too.
    pub(super) fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().chain(self.stdout.iter().filter(|name| !self.outputs.contains(name)))
    }

    pub(super) fn check_files(&self, app: &App) -> Result<()> {
        self.inputs.iter().chain(self.own_inputs()).try_for_each(|input| input.check("input"))?;
        self.output_names().try_for_each(|name| check_file_name(name).map_err(|why| anyhow!(why)))?;
        for name in self.optional.iter().chain(&self.uncompared) {
            ensure!(self.output_names().any(|output| output == name), "{name} is not an output; add --output {name}");
        }
        let packages = app.live_versions().map(|version| &version.package);
        // The file that the client starts does not lie in the task's folder.
        let of_app = packages.flat_map(|package| package.files().skip(1)).map(|signed| signed.file.name.as_str());
        let of_app: std::collections::BTreeSet<_> = of_app.collect();
        let shared = || {
            let inputs = self.inputs.iter().map(|input| &input.name);
            inputs.chain(self.output_names()).map(String::as_str).chain(of_app.iter().copied())
        };
        check_distinct(shared())?;
        self.own_inputs().iter().try_for_each(|own| check_distinct(shared().chain([own.name.as_str()])))
    }

    /// Whether only a wrapped version can run these tasks. Fails if the app has versions and none is.
    fn needs_wrapper(&self, app: &App) -> Result<bool> {
        // A task number has at most ten digits.
        let longest = Particulars::numbered(&self.arguments, u32::MAX.into()).arguments;
        command_line::check_length(&longest).map_err(|why| anyhow!("{why}; pass them in a file with --input"))?;
        let for_stdout = self.stdout.as_ref().map(|_| "only the wrapper can keep standard output".to_owned());
        let Some(why) = for_stdout.or(command_line::check_unwrapped(&longest).err()) else { return Ok(false) };
        let wrapped: Vec<_> = app.live_versions().map(|version| version.package.wrapper.is_some()).collect();
        ensure!(
            wrapped.is_empty() || wrapped.contains(&true),
            "{why}, and {} has no wrapped version; add one with `muster version add --wrap`",
            app.name
        );
        Ok(true)
    }

    /// Refuses what no host could ever be sent.
    pub(super) fn traits(&self, app: &App, options: &Dispatch) -> Result<Traits> {
        let (traits, is_broadcast) = (&self.traits, matches!(self.tasks, Tasks::Broadcast));
        ensure!(
            !app.settings.deprecated,
            "{0} is deprecated; undo that with `muster app set {0} --deprecated=false`",
            app.name
        );
        let option = if is_broadcast { "enable_assignment_multi" } else { "enable_assignment" };
        let is_on = traits.target.is_none() || if is_broadcast { options.broadcast } else { options.targeted };
        ensure!(is_on, "such tasks are sent only with <{option}>1</{option}> in config.xml; add that first");
        if let Some(pinned) = traits.pinned_version {
            let exists = app.live_versions().any(|version| version.number == pinned);
            ensure!(exists, "{} has no version {pinned} that is in use; see `muster version list`", app.name);
        }
        let classes = app.settings.size_classes;
        let has_class = traits.size_class.is_none_or(|class| class < classes);
        ensure!(
            has_class,
            "{} has {classes} size classes, counted from 0; see `muster app set --size-classes`",
            app.name
        );
        let on_one_host = matches!(traits.target, Some(Target::Host(_))) && !is_broadcast;
        let one_answer = self.replication(app)?.1 == 1;
        ensure!(!on_one_host || one_answer, "one host cannot give two answers; add --quorum 1");
        Ok(Traits {
            needs_wrapper: self.needs_wrapper(app)?,
            broadcast: is_broadcast.then(|| self.arguments.clone()),
            quorum_if_untrusted: Some(app.quorum).filter(|_| self.is_adaptive(app)),
            ..traits.clone()
        })
    }

    fn is_adaptive(&self, app: &App) -> bool {
        let is_ordinary = self.quorum.is_none() && self.replicas.is_none() && self.traits.target.is_none();
        app.settings.adaptive_replication && app.quorum > 1 && is_ordinary
    }

    /// The quorum and the replicas that a job starts with.
    pub(super) fn replication(&self, app: &App) -> Result<(u32, u32)> {
        if self.is_adaptive(app) {
            return Ok((1, 1));
        }
        let quorum = self.quorum.unwrap_or(app.quorum.min(self.replicas.unwrap_or(u32::MAX)));
        let replicas = self.replicas.unwrap_or(quorum);
        ensure!(
            quorum <= replicas,
            "--quorum {quorum} is above --replicas {replicas}; raise --replicas or leave it out"
        );
        Ok((quorum, replicas))
    }
}

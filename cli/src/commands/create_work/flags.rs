//! The flags of `create_work` that set a job's parameters, target hosts and inputs.

use anyhow::{Result, anyhow, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};
use muster_config::templates::JobParameters;
use muster_project::operations::{JobInput, JobRequest};
use muster_protocol::{HostId, TeamId, UserId, VersionNumber};
use muster_validator::JobTarget;

#[derive(clap::Args)]
#[command(rename_all = "snake_case", next_help_heading = "Numbers and hosts")]
pub(super) struct JobFlags {
    /// BOINC's batch number; the tasks of one app and number make one batch [default: 0]
    #[arg(long, value_name = "N", value_parser = count)]
    batch: Option<u32>,
    /// About how many floating-point operations a task takes [default: 3.6e12]
    #[arg(long, value_name = "X")]
    rsc_fpops_est: Option<f64>,
    /// The client aborts a task after this many floating-point operations [default: 8.64e13]
    #[arg(long, value_name = "X")]
    rsc_fpops_bound: Option<f64>,
    /// The memory that a task needs [default: 5e8]
    #[arg(long, value_name = "BYTES")]
    rsc_memory_bound: Option<f64>,
    /// The disk space that a task may use [default: 1e9]
    #[arg(long, value_name = "BYTES")]
    rsc_disk_bound: Option<f64>,
    /// How long a host has to return a task [default: 604800]
    #[arg(long, value_name = "SECONDS")]
    delay_bound: Option<f64>,
    /// The credit for each valid instance, if the app's credit policy is fixed
    #[arg(long, value_name = "X")]
    credit: Option<f64>,
    /// How many instances must agree [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    min_quorum: Option<u32>,
    /// How many instances are created at first [default: the quorum]
    #[arg(long, value_name = "N", value_parser = count)]
    target_nresults: Option<u32>,
    /// A task fails if it has more errors than this [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    max_error_results: Option<u32>,
    /// A task fails if it has more than this many successful instances that disagree [default: --target_nresults]
    #[arg(long, value_name = "N", value_parser = count)]
    max_success_results: Option<u32>,
    /// A task fails if it would need more instances than this [default: --target_nresults]
    #[arg(long, value_name = "N", value_parser = count)]
    max_total_results: Option<u32>,
    /// Tasks with a higher priority are sent before the batch's other tasks
    #[arg(long, value_name = "N", value_parser = integer, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Run only with this version; 1.05 is 105
    #[arg(long, value_name = "N", value_parser = count)]
    app_version_num: Option<u32>,
    /// The task's size class within its app, counting from 0
    #[arg(long, value_name = "N", value_parser = integer, allow_negative_numbers = true)]
    size_class: Option<i32>,
    /// Only for hosts of this redundancy class
    #[arg(long, value_name = "N", value_parser = count)]
    hr_class: Option<u32>,
    /// Numbers from BOINC's list of keywords, separated by spaces
    #[arg(long, value_name = "IDS")]
    keywords: Option<String>,
    /// Only for this host
    #[arg(long, value_name = "ID", value_parser = id, group = "target")]
    target_host: Option<i64>,
    /// Only for this user's hosts
    #[arg(long, value_name = "ID", value_parser = id, group = "target")]
    target_user: Option<i64>,
    /// Only for the hosts of this team's members
    #[arg(long, value_name = "ID", value_parser = id, group = "target")]
    target_team: Option<i64>,
    /// One task for every host, until the batch is cancelled
    #[arg(long, group = "target")]
    broadcast: bool,
    /// One task for every host of this user
    #[arg(long, value_name = "ID", value_parser = id, group = "target")]
    broadcast_user: Option<i64>,
    /// One task for every host of this team's members
    #[arg(long, value_name = "ID", value_parser = id, group = "target")]
    broadcast_team: Option<i64>,
    /// The name that clients show instead of the app's name
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    sub_appname: Option<String>,
    #[arg(long, hide = true, value_parser = count)]
    wu_id: Option<u32>,
}

/// Parses an integer. It also accepts `2.0`, which work generators that compute in floating point write.
pub(super) fn integer(text: &str) -> Result<i32, String> {
    let number =
        text.trim().parse().ok().filter(|number: &f64| number.fract() == 0.0 && number.abs() <= i32::MAX.into());
    number.map(|number| number as i32).ok_or_else(|| format!("write a whole number of at most {}", i32::MAX))
}

fn count(text: &str) -> Result<u32, String> {
    integer(text)?.try_into().map_err(|_| "write a number that is not negative".into())
}

pub(super) fn id(text: &str) -> Result<i64, String> {
    text.trim().parse().ok().filter(|&id| id > 0).ok_or_else(|| "write an id, which is a number of 1 or more".into())
}

impl JobFlags {
    pub(super) fn job(&self) -> Result<JobRequest> {
        ensure!(self.wu_id.unwrap_or(0) == 0, "--wu_id would overwrite a task, and tasks never change; leave it out");
        let keyword =
            |word: &str| word.parse().map_err(|_| anyhow!("--keywords cannot contain {word:?}; write numbers"));
        let keywords = self.keywords.iter().flat_map(|all| all.split([' ', ','])).filter(|word| !word.is_empty());
        let targets = [
            self.target_host.map(|id| JobTarget::Host(HostId(id))),
            self.target_user.or(self.broadcast_user).map(|id| JobTarget::User(UserId(id))),
            self.target_team.or(self.broadcast_team).map(|id| JobTarget::Team(TeamId(id))),
            self.broadcast.then_some(JobTarget::Everyone),
        ];
        Ok(JobRequest {
            parameters: JobParameters {
                fpops_estimate: self.rsc_fpops_est,
                fpops_bound: self.rsc_fpops_bound,
                memory: self.rsc_memory_bound,
                disk: self.rsc_disk_bound,
                bandwidth: None,
                seconds_allowed: self.delay_bound,
                credit: self.credit,
                quorum: self.min_quorum,
                replicas: self.target_nresults,
                max_errors: self.max_error_results,
                max_successes: self.max_success_results,
                max_instances: self.max_total_results,
                size_class: self.size_class.and_then(|class| class.try_into().ok()),
                batch: self.batch,
            },
            sub_app: self.sub_appname.clone().filter(|name| !name.is_empty()),
            priority: self.priority.unwrap_or(0),
            keywords: keywords.map(keyword).collect::<Result<_>>()?,
            app_version: self.app_version_num.filter(|&number| number > 0).map(VersionNumber),
            redundancy_class: self.hr_class.filter(|&class| class > 0),
            target: targets.into_iter().flatten().next(),
            broadcast: self.broadcast || self.broadcast_user.or(self.broadcast_team).is_some(),
            ..JobRequest::default()
        })
    }
}

/// A job's inputs, each a staged file's name or the URL, size and MD5 of a remote file. The parser is written by hand
/// because a derived one would lose the order of the two kinds.
pub(super) struct Inputs(Vec<Vec<String>>);

impl Inputs {
    pub(super) fn files(&self) -> Result<Vec<JobInput>> {
        let file = |values: &Vec<String>| match &values[..] {
            [url, size, md5] => remote_file(url, size, md5),
            _ => Ok(JobInput::Staged(values.concat())),
        };
        self.0.iter().map(file).collect()
    }
}

pub(super) fn remote_file(url: &str, size: &str, md5: &str) -> Result<JobInput> {
    let bytes = size.parse().ok().filter(|bytes: &f64| (0.0..=1e15).contains(bytes) && bytes.fract() == 0.0);
    let bytes =
        bytes.ok_or_else(|| anyhow!("{size:?} is not a number of bytes; write --remote_file URL NBYTES MD5"))?;
    Ok(JobInput::Remote { url: url.into(), size: bytes as u64, md5: md5.into() })
}

impl clap::Args for Inputs {
    fn augment_args(command: Command) -> Command {
        let staged = Arg::new("input").value_name("INPUT").help("The names of staged files, in the template's order");
        let remote = Arg::new("remote_file").long("remote_file").value_names(["URL", "NBYTES", "MD5"]);
        let remote = remote.help("An input on another server, given instead of a staged file's name");
        command.args([staged, remote].map(|arg| arg.action(ArgAction::Append)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Inputs::augment_args(command)
    }
}

impl clap::FromArgMatches for Inputs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Inputs, clap::Error> {
        let mut indexed = Vec::new();
        for (name, width) in [("input", 1), ("remote_file", 3)] {
            let values: Vec<String> = matches.get_many(name).into_iter().flatten().cloned().collect();
            let indices = matches.indices_of(name).into_iter().flatten().step_by(width);
            indexed.extend(indices.zip(values.chunks(width).map(<[String]>::to_vec)));
        }
        indexed.sort();
        Ok(Inputs(indexed.into_iter().map(|(_, values)| values).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Inputs::from_arg_matches(matches).map(|inputs| *self = inputs)
    }
}

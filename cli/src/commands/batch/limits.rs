//! The options of `batch retry` that change a batch's limits. The project checks them as it checks a submission's.

use muster_project::operations::NewLimits;
use muster_protocol::units::{parse_duration, parse_size};
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "New limits, for every task that is sent from now on")]
pub(super) struct LimitFlags {
    /// How long one instance may run, such as 90s, 2h or 1:30:00; a number without a unit means minutes
    #[arg(short = 't', long, alias = "time", value_name = "DURATION")]
    time_limit: Option<String>,
    /// The RAM of each task, such as 4G
    #[arg(long = "mem", value_name = "SIZE")]
    memory: Option<String>,
    /// The RAM for each core that a task gets
    #[arg(long = "mem-per-cpu", value_name = "SIZE")]
    memory_per_cpu: Option<String>,
    /// The RAM for each GPU that a task gets
    #[arg(long = "mem-per-gpu", value_name = "SIZE")]
    memory_per_gpu: Option<String>,
    /// The disk space that a task may use
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk: Option<u64>,
    /// The maximum size of each output. Without --disk, a task's disk space grows by as much
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_output: Option<u64>,
    /// How long a host has to return a task; at least twice the time limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// About how many floating-point operations a task takes
    #[arg(long, value_name = "X", value_parser = crate::commands::parse_fpops)]
    fpops: Option<f64>,
    /// A higher number of operations after which the client aborts a task
    #[arg(long, value_name = "X", value_parser = crate::commands::parse_fpops)]
    fpops_bound: Option<f64>,
    /// The number of cores for each task
    #[arg(short = 'c', long, alias = "cpus-per-task", value_name = "N")]
    cores_per_task: Option<String>,
    /// The number of GPUs for each task; 0 for none
    #[arg(short = 'g', long, value_name = "N")]
    gpus_per_task: Option<String>,
    /// any, nvidia, amd, intel, apple, or a coprocessor that a plan class names
    #[arg(long, value_name = "TYPE")]
    gpu_type: Option<String>,
    /// Give each task a whole host
    #[arg(long, value_name = "BOOL")]
    exclusive: Option<bool>,
    /// A size such as 4_cores, 2_gpus or 1_2_node
    #[arg(long, value_name = "NAME")]
    scale: Option<String>,
    /// Set the limits even if no active host fits them
    #[arg(long)]
    pub(super) allow_infeasible: bool,
}

impl From<LimitFlags> for NewLimits {
    fn from(flags: LimitFlags) -> NewLimits {
        let resources = [
            ("time_limit", flags.time_limit),
            ("memory", flags.memory),
            ("memory_per_cpu", flags.memory_per_cpu),
            ("memory_per_gpu", flags.memory_per_gpu),
            ("cores_per_task", flags.cores_per_task),
            ("gpus_per_task", flags.gpus_per_task),
            ("gpu_type", flags.gpu_type),
            ("exclusive", flags.exclusive.map(|exclusive| exclusive.to_string())),
            ("scale", flags.scale),
        ];
        NewLimits {
            max_output: flags.max_output,
            disk: flags.disk,
            deadline_seconds: flags.deadline.map(|deadline| deadline.as_secs()),
            fpops: flags.fpops,
            fpops_bound: flags.fpops_bound,
            resources: resources.into_iter().filter_map(|(key, text)| Some((key.into(), text?))).collect(),
        }
    }
}

//! The resource options of `submit`. They stay text here so that the project parses them the same way from every
//! source.

use muster_project::operations::Resources;
use muster_scheduler::resources::check_option;

#[derive(clap::Args)]
#[command(next_help_heading = "What each task needs")]
pub(super) struct ResourceFlags {
    /// Give each task a whole host
    #[arg(long)]
    exclusive: bool,
    /// Spread the tasks over at least this many hosts. Used alone, it makes that many tasks, each with a whole host
    #[arg(short = 'N', long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("nodes"))]
    nodes: Option<String>,
    /// How many tasks [default: --nodes, or 1]
    #[arg(short = 'n', long = "ntasks", value_name = "N", allow_hyphen_values = true, value_parser = option_parser("tasks"))]
    tasks: Option<String>,
    /// The number of cores for each task [default: 1, or if no size is given at all, what the version's plan class
    /// says]
    #[arg(short = 'c', long, alias = "cpus-per-task", value_name = "N", allow_hyphen_values = true, value_parser = option_parser("cores_per_task"))]
    cores_per_task: Option<String>,
    /// The number of GPUs for each task
    #[arg(short = 'g', long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("gpus_per_task"))]
    gpus_per_task: Option<String>,
    /// any, nvidia, amd, intel, apple, or a coprocessor that a plan class names
    #[arg(long, value_name = "TYPE", allow_hyphen_values = true, value_parser = option_parser("gpu_type"))]
    gpu_type: Option<String>,
    /// A size such as 4_cores, 2_gpus, 1_2_node or 2_nodes. A comma-separated list, or all, makes a scale comparison
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, value_parser = option_parser("scale"))]
    scale: Option<String>,
    /// How many classes of host a scale comparison covers [default: 8]
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("max_classes"))]
    max_classes: Option<String>,
    /// The RAM of each task, such as 4G [default: the plan class's, the project's, or 500MB]
    #[arg(long = "mem", value_name = "SIZE", allow_hyphen_values = true, value_parser = option_parser("memory"))]
    memory: Option<String>,
    /// The RAM for each core that a task gets
    #[arg(long = "mem-per-cpu", value_name = "SIZE", allow_hyphen_values = true, value_parser = option_parser("memory_per_cpu"))]
    memory_per_cpu: Option<String>,
    /// The RAM for each GPU that a task gets
    #[arg(long = "mem-per-gpu", value_name = "SIZE", allow_hyphen_values = true, value_parser = option_parser("memory_per_gpu"))]
    memory_per_gpu: Option<String>,
    /// How long one instance may run, such as 90s, 2h or 1:30:00; a number without a unit means minutes
    #[arg(short = 't', long, alias = "time", value_name = "DURATION", allow_hyphen_values = true, value_parser = option_parser("time_limit"))]
    time_limit: Option<String>,
    /// How many instances of a task are compared [default: the app's, but at most --replicas]
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("quorum"))]
    quorum: Option<String>,
    /// How many instances of a task are sent at first [default: the quorum]
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("replicas"))]
    replicas: Option<String>,
    /// The urgency, from 0 (holds the batch) to 16. Operators may go up to 31, which puts the batch before all others
    /// [default: 16]
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = option_parser("urgency"))]
    urgency: Option<String>,
    /// The bank that is charged [default: the submitter's default bank]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, value_parser = option_parser("bank"))]
    bank: Option<String>,
}

fn option_parser(key: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| check_option(key, text).map(|()| text.into())
}

impl ResourceFlags {
    pub(super) fn given(&self) -> Resources {
        Resources {
            exclusive: self.exclusive.then(|| "true".into()),
            nodes: self.nodes.clone(),
            tasks: self.tasks.clone(),
            cores_per_task: self.cores_per_task.clone(),
            gpus_per_task: self.gpus_per_task.clone(),
            gpu_type: self.gpu_type.clone(),
            scale: self.scale.clone(),
            max_classes: self.max_classes.clone(),
            memory: self.memory.clone(),
            memory_per_cpu: self.memory_per_cpu.clone(),
            memory_per_gpu: self.memory_per_gpu.clone(),
            time_limit: self.time_limit.clone(),
            quorum: self.quorum.clone(),
            replicas: self.replicas.clone(),
            urgency: self.urgency.clone(),
            bank: self.bank.clone(),
            ..Resources::default()
        }
    }
}

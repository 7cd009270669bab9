//! `muster plan-class`: evaluates plan classes against a saved scheduler request.

use super::{read_preferences, request_file};
use crate::context::Context;
use crate::output::{self, without_control_chars};
use anyhow::Result;
use muster_config::{DispatchConfig, PreferencesFile};
use muster_model::UserSettings;
use muster_plan_classes::{HostUsage, PlanClasses};
use muster_protocol::UserId;
use muster_protocol::units::size_text;
use muster_scheduler::{EffectiveHost, HostSpeeds};
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(crate) enum PlanClassCommand {
    Eval(Eval),
}

/// Show whether a host can run each class, and with what usage and speed; needs no project
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  muster plan-class eval --request sched_request.xml --spec plan_class_spec.xml --class cuda --class mt"
)]
pub(crate) struct Eval {
    /// A scheduler request, which a client keeps as sched_request_*.xml in its data folder
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    /// A plan_class_spec.xml [default: the built-in classes]
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// The class to try; can be repeated
    #[arg(long, alias = "plan-class", value_name = "NAME", required = true, num_args = 1..)]
    class: Vec<String>,
    /// The median speed of the project's cores, used for a host that reports no speed
    #[arg(long, value_name = "FLOPS", default_value = "3.3e9", value_parser = parse_flops)]
    p50: f64,
    /// The 95th percentile of the project's core speeds; a core's speed is capped at 1.1 times this
    #[arg(long, value_name = "FLOPS", default_value = "3.3e9", value_parser = parse_flops)]
    p95: f64,
    /// The task's id, for a class that limits task ids [default: the limits are not tested]
    #[arg(long, value_name = "ID")]
    job_id: Option<i64>,
    /// The batch's id, for a class that limits batch ids [default: the limits are not tested]
    #[arg(long, value_name = "ID")]
    batch_id: Option<i64>,
    /// The id of the host's owner, for a class that is only for one user
    #[arg(long, value_name = "ID", default_value = "0")]
    user_id: UserId,
    /// A file with the user's <project_preferences>
    #[arg(long, value_name = "FILE")]
    project_prefs: Option<PathBuf>,
}

fn parse_flops(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|flops| (1.0..=1e18).contains(flops)).ok_or("write a speed such as 4e9")
}

impl PlanClassCommand {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let PlanClassCommand::Eval(eval) = self;
        let (classes, diagnostics) =
            eval.spec.as_ref().map(|path| muster_config::load(path, PlanClasses::read)).transpose()?.unzip();
        output::warn(diagnostics.iter().flat_map(|diagnostics| diagnostics.iter()));
        let project_spec = context.folder().join(muster_config::CLASSES_FILE);
        let ignores_project_spec = eval.spec.is_none() && project_spec.exists();
        output::warn(ignores_project_spec.then(|| {
            format!("these are the built-in classes; for the project's, add --spec {}", project_spec.display())
        }));
        let classes = classes.unwrap_or_default();
        let request = request_file::read(&eval.request)?;
        let project_preferences =
            eval.project_prefs.as_ref().map(|path| read_preferences(path, PreferencesFile::Project)).transpose()?;
        let user = UserSettings { project_preferences, ..UserSettings::default() };
        let speeds = HostSpeeds { median: eval.p50, high: eval.p95, ..HostSpeeds::default() };
        let no_venue = "";
        let host = EffectiveHost::new(&request, &user, no_venue, &DispatchConfig::default(), &speeds, |_platform| true);
        for class in &eval.class {
            let usage = classes
                .evaluate(class, &host.candidate(eval.user_id), &mut rand::rng())
                .map_err(|refusal| refusal.to_string());
            let verdict = usage.and_then(|usage| eval.check_bounds(&classes, class).map(|()| usage));
            let text = match &verdict {
                Ok(usage) => format!("{class}: yes; {}", usage_text(usage)),
                Err(reason) => format!("{class}: no; it {reason}"),
            };
            let report = ClassReport {
                plan_class: class,
                eligible: verdict.is_ok(),
                reason: verdict.as_ref().err(),
                usage: verdict.as_ref().ok().map(UsageReport::new),
            };
            context.output.result(report, without_control_chars(&text))?;
        }
        Ok(())
    }
}

impl Eval {
    fn check_bounds(&self, classes: &PlanClasses, class: &str) -> Result<(), String> {
        let bounds = classes.job_bounds(class);
        for (kind, id, ids) in [("jobs", self.job_id, bounds.jobs), ("batches", self.batch_id, bounds.batches)] {
            if let Some(id) = id.filter(|id| !ids.contains(id)) {
                let (side, bound) = if id < *ids.start() { ("from", ids.start()) } else { ("up to", ids.end()) };
                return Err(format!("is for {kind} {side} {bound}; this one is {id}"));
            }
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct ClassReport<'a> {
    plan_class: &'a str,
    eligible: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a String>,
    #[serde(flatten)]
    usage: Option<UsageReport<'a>>,
}

/// A [`HostUsage`] under BOINC's names.
#[derive(Serialize)]
struct UsageReport<'a> {
    resource: &'a str,
    avg_ncpus: f64,
    gpu_usage: f64,
    gpu_ram: f64,
    mem_usage: f64,
    projected_flops: f64,
    peak_flops: f64,
    cmdline: &'a str,
}

impl UsageReport<'_> {
    fn new(usage: &HostUsage) -> UsageReport<'_> {
        UsageReport {
            resource: usage.resource.name(),
            avg_ncpus: usage.cores,
            gpu_usage: usage.devices,
            gpu_ram: usage.gpu_memory,
            mem_usage: usage.memory,
            projected_flops: usage.projected_flops,
            peak_flops: usage.peak_flops,
            cmdline: &usage.arguments,
        }
    }
}

fn usage_text(usage: &HostUsage) -> String {
    let parts = [
        (!usage.resource.is_cpu()).then(|| format!("{} of the {}", usage.devices, usage.resource)),
        Some(format!("{:.2} cores", usage.cores)),
        (usage.gpu_memory > 0.0).then(|| format!("{} of GPU memory", size_text(usage.gpu_memory as u64))),
        (usage.memory > 0.0).then(|| format!("{} of memory", size_text(usage.memory as u64))),
        Some(format!("{:.1} GFLOPS of a peak of {:.1}", usage.projected_flops / 1e9, usage.peak_flops / 1e9)),
        (!usage.arguments.is_empty()).then(|| format!("arguments {}", usage.arguments.trim())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

//! Prints the result of `submit`, or its forecast for a dry run.

use crate::context::Context;
use crate::output::{self, counted, shell_word, without_control_chars};
use anyhow::{Result, bail};
use muster_project::operations::{Estimate, Feasibility, Forecast};
use muster_protocol::BatchId;
use serde::Serialize;

#[derive(Serialize)]
#[serde(untagged)]
enum SubmitReport<'a> {
    DryRun(&'a Forecast),
    Submitted {
        batch: Option<BatchId>,
        tasks: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
    },
    Several {
        actions: Vec<SubmitReport<'a>>,
    },
}

impl SubmitReport<'_> {
    fn new(forecasts: &[Forecast], dry_run: bool) -> SubmitReport<'_> {
        match forecasts {
            [one] if dry_run => SubmitReport::DryRun(one),
            [one] => SubmitReport::Submitted { batch: one.batch, tasks: one.tasks, name: one.name.as_deref() },
            _ => SubmitReport::Several {
                actions: forecasts.chunks(1).map(|one| SubmitReport::new(one, dry_run)).collect(),
            },
        }
    }
}

pub(super) fn show(context: &Context, forecasts: &[Forecast], dry_run: bool, verbose: bool) -> Result<()> {
    let named = |forecast: &Forecast, text: &str| {
        without_control_chars(&forecast.name.as_ref().map_or(text.into(), |name| format!("{name}: {text}")))
    };
    for forecast in forecasts {
        output::warn(forecast.warnings.iter().map(|warning| named(forecast, warning)));
        // The text of a dry run has these lines already.
        if verbose && (!dry_run || context.output.json) {
            for line in forecast.derived.iter().chain(&forecast.limits).cloned().chain(plan_lines(forecast)) {
                output::note(named(forecast, &line));
            }
        }
    }
    let text = |forecast: &Forecast| forecast.batch.map_or_else(|| dry_run_text(forecast), |batch| batch.to_string());
    let text = forecasts.iter().map(text).collect::<Vec<_>>().join(if dry_run { "\n\n" } else { "\n" });
    context.output.result(SubmitReport::new(forecasts, dry_run), text)?;
    match forecasts.iter().find_map(|forecast| Some(named(forecast, forecast.refusal.as_ref()?))) {
        Some(refusal) => bail!(refusal),
        None => Ok(()),
    }
}

fn dry_run_text(forecast: &Forecast) -> String {
    let fields = forecast.request.as_object().into_iter().flatten();
    let given = fields.filter(|&(key, value)| !value.is_null() && value != false && key != "shaped");
    let request: Vec<_> = given.map(|(key, value)| format!("{key} = {}", value.to_string().replace('"', ""))).collect();
    let Feasibility { status, matching_hosts, reason, .. } = &forecast.feasibility;
    let Estimate { core_hours, gpu_hours, hours_per_task, assumed } = forecast.estimate;
    let amount = |hours: Option<f64>, unit| {
        let plural = if hours == Some(1.0) { "" } else { "s" };
        hours.map_or(format!("unknown {unit}s"), |hours| format!("{} {unit}{plural}", rounded(hours)))
    };
    let basis = if assumed { "assumed, as there is no --time-limit" } else { "its time limit" };
    let listed = |words: &[String]| {
        Vec::from_iter((!words.is_empty()).then(|| Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")))
    };
    let hosts = reason.clone().unwrap_or(format!("{} can run it", counted(*matching_hosts, "active host")));
    let cost = format!(
        "{} and {} for {}, at {} h each ({basis})",
        amount(core_hours, "core-hour"),
        amount(gpu_hours, "GPU-hour"),
        counted(forecast.tasks, "task"),
        rounded(hours_per_task)
    );
    let sections = [
        ("Name", Vec::from_iter(forecast.name.clone())),
        ("Arguments", listed(&forecast.example.arguments)),
        ("Inputs", listed(&forecast.example.inputs)),
        ("Outputs", listed(&forecast.example.outputs)),
        ("Request", vec![request.join(", ")]),
        ("Derived", forecast.derived.clone()),
        ("Limits", forecast.limits.clone()),
        ("Plan", plan_lines(forecast)),
        ("Hosts", vec![format!("{status}: {hosts}")]),
        ("Cost", vec![cost]),
    ];
    let lines = sections.iter().flat_map(|(title, lines)| {
        lines.iter().enumerate().map(move |(index, line)| {
            format!("{:10}{}", if index == 0 { title } else { "" }, without_control_chars(line))
        })
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn rounded(hours: f64) -> f64 {
    (hours * 1e4).round() / 1e4
}

/// Describes a scale comparison, a batch that tries several task sizes on each class of host: one line for each size
/// and class.
fn plan_lines(forecast: &Forecast) -> Vec<String> {
    let lines = forecast.plan.iter().flatten().map(|entry| {
        let status = match (&entry.duplicate_of, &entry.reason) {
            (Some(other), _) => format!("the same as {other}"),
            (_, Some(reason)) => format!("skipped; {reason}"),
            _ => format!(
                "runs with {} and {}",
                counted(entry.cores.unwrap_or(0.0) as u64, "core"),
                counted(entry.gpus.unwrap_or(0.0) as u64, "GPU")
            ),
        };
        format!("{} on {} ({}): {status}", entry.member, entry.class, counted(entry.hosts, "host"))
    });
    lines.collect()
}

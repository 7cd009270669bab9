//! Prints what `try` found.

use crate::context::Context;
use crate::output::{self, counted, shell_word, without_control_chars};
use anyhow::{Result, bail};
use muster_project::operations::local_run::{
    Agreement, KeptFile, LocalRunReport, OutputReport, RunReport, TaskDescription, Usage,
};
use muster_protocol::units::{duration_text, size_text};
use serde::Serialize;

/// The shortest setup time that is shown. A shorter one is only the wrapper's start.
const MIN_SHOWN_SETUP_SECONDS: f64 = 0.5;

#[derive(Serialize)]
struct TryReport<'a> {
    succeeded: bool,
    #[serde(flatten)]
    report: &'a LocalRunReport,
    /// The commands to run next, in order. The last is `submit`.
    commands: &'a [String],
}

/// Prints the report and the commands to run next, and fails if the task would fail on a host. `early_warnings` were
/// printed before the run, and are repeated only in JSON.
pub(super) fn show(
    context: &Context,
    mut report: LocalRunReport,
    early_warnings: Vec<String>,
    commands: Vec<String>,
    has_project: bool,
) -> Result<()> {
    let late_warnings = report.warnings.clone();
    report.warnings.splice(..0, early_warnings);
    let json = TryReport { succeeded: report.failures.is_empty(), report: &report, commands: &commands };
    let printed = context.output.result(json, text(&report));
    output::warn(late_warnings.iter().map(|warning| without_control_chars(warning)));
    let printed = printed.and_then(|()| match commands.len() {
        _ if context.output.json => Ok(()),
        0 => Ok(()),
        _ => {
            let place =
                if has_project { "" } else { ", in the folder of a project or with its -C DIR (see `muster init`)" };
            output::print(format_args!("\nTo submit{place}:\n  {}", commands.join("\n  ")))
        }
    });
    // A failure decides the exit status even if the reader of stdout has gone.
    let failures = Vec::from_iter(report.failures.iter().map(|failure| without_control_chars(failure)));
    if !failures.is_empty() {
        bail!(failures.join("\nerror: "));
    }
    printed
}

fn text(report: &LocalRunReport) -> String {
    let mut sections = describe_task(&report.task);
    for (index, run) in report.runs.iter().enumerate() {
        if index == 0 {
            sections.extend(describe_run(run));
        } else {
            sections.push(("Again", describe_second_run(run, report.agreement.is_none())));
        }
    }
    sections.push(("Agreement", report.agreement.iter().flat_map(describe_agreement).collect()));
    sections.push(("Files", vec![format!("kept in {}", report.folder.display())]));
    let lines = sections.iter().flat_map(|(title, lines)| {
        let titled = move |(index, line): (usize, &String)| {
            format!("{:11}{}", if index == 0 { title } else { "" }, without_control_chars(&line.replace('\t', "    ")))
        };
        lines.iter().enumerate().map(titled)
    });
    Vec::from_iter(lines).join("\n")
}

fn describe_task(task: &TaskDescription) -> Vec<(&'static str, Vec<String>)> {
    let TaskDescription { app, platform, plan_class, program, .. } = task;
    let version = task.version.as_ref().map_or(format!("a new program for {app}"), |number| format!("{app} {number}"));
    let class = if plan_class.is_empty() { String::new() } else { format!(", {plan_class}") };
    let gpus =
        if task.gpus > 0.0 { format!(" and {}", counted(task.gpus.ceil() as u64, "GPU")) } else { String::new() };
    let of_all = if task.tasks > 1 { format!(" ({} tasks in all)", task.tasks) } else { String::new() };
    let cores = counted(task.cores.into(), "core");
    let quoted =
        |words: &mut dyn Iterator<Item = &String>| Vec::from_iter(words.map(|word| shell_word(word))).join(" ");
    vec![
        ("Task", vec![format!("number {}{of_all}, with {cores}{gpus}", task.task)]),
        ("Version", vec![format!("{version} ({platform}{class})")]),
        ("Command", vec![quoted(&mut [program].into_iter().chain(&task.arguments))]),
        ("Inputs", Vec::from_iter((!task.inputs.is_empty()).then(|| quoted(&mut task.inputs.iter())))),
    ]
}

fn describe_run(run: &RunReport) -> Vec<(&'static str, Vec<String>)> {
    let other = |file: &KeptFile| format!("{}, {}, which no --output names", file.name, size_text(file.size));
    let mut other_files = Vec::from_iter(run.other_files.iter().map(other));
    other_files.extend((run.unlisted_files > 0).then(|| format!("and {}", counted(run.unlisted_files, "more file"))));
    if run.unlisted_files > 0 || run.other_files.iter().any(|file| file.name.contains('/')) {
        other_files
            .push("One --output can name a whole folder, as results/ does, or a pattern such as '*.dat'.".into());
    }
    vec![
        ("Status", vec![format!("exit status {}", run.exit_status)]),
        ("Stderr", quote(&run.stderr)),
        ("Outputs", run.outputs.iter().flat_map(describe_output).collect()),
        ("Also wrote", other_files),
        ("Time", vec![describe_time(&run.usage)]),
        ("Memory", vec![describe_memory(&run.usage)]),
        ("Disk", vec![format!("{} at the peak", size_text(run.usage.peak_disk))]),
    ]
}

/// The stderr is shown again only if the runs could not be compared.
fn describe_second_run(run: &RunReport, shows_stderr: bool) -> Vec<String> {
    let memory = describe_memory(&run.usage);
    let summary = format!("exit status {}; {}; memory: {memory}", run.exit_status, describe_time(&run.usage));
    [vec![summary], quote(if shows_stderr { &run.stderr } else { "" })].concat()
}

fn describe_output(output: &OutputReport) -> Vec<String> {
    let Some(KeptFile { name, size, path, start, packed }) = &output.file else {
        return vec![format!("{} is missing{}", output.name, if output.optional { ", but optional" } else { "" })];
    };
    let excess =
        if *size > output.max_size { format!(" (the limit is {})", size_text(output.max_size)) } else { String::new() };
    let kind = match packed {
        Some(packed) => &format!(" in {}", counted(packed.files, "file")),
        None if start.is_none() => ", not text",
        None => "",
    };
    let heading = format!("{name}, {}{excess}{kind}: {}", size_text(*size), path.display());
    [vec![heading], quote(start.as_deref().unwrap_or_default())].concat()
}

fn describe_time(usage: &Usage) -> String {
    let time = |seconds: f64| if seconds < 120.0 { format!("{seconds:.2} s") } else { duration_text(seconds) };
    let setup = match usage.setup_seconds >= MIN_SHOWN_SETUP_SECONDS {
        true => format!(", after {} to set up its files", time(usage.setup_seconds)),
        false => String::new(),
    };
    format!("{}, and {} of CPU{setup}", time(usage.wall_seconds), time(usage.cpu_seconds))
}

fn describe_memory(usage: &Usage) -> String {
    match usage.peak_memory {
        0 => "the run was too brief to measure it".into(),
        bytes => format!("{} at the peak", size_text(bytes)),
    }
}

fn describe_agreement(Agreement { agree, validator, difference }: &Agreement) -> Vec<String> {
    let verdict = format!("the two runs {} under the {validator} validator", if *agree { "agree" } else { "disagree" });
    [verdict].into_iter().chain(difference.iter().map(|difference| format!("first difference: {difference}"))).collect()
}

fn quote(text: &str) -> Vec<String> {
    text.lines().map(|line| format!("| {line}")).collect()
}

//! Lays out `--help`, with commands grouped by topic and examples left unwrapped, and adds tips to usage errors.

use clap::Command;
use clap::builder::Styles;
use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

const TOPICS: [(&str, &[&str]); 7] = [
    ("A project", &["demo", "init", "serve", "status", "check", "audit", "repair", "backup", "restore", "set-url"]),
    (
        "Apps and work",
        &["app", "version", "sign", "try", "submit", "batch", "result", "trickle", "explain", "plan-class"],
    ),
    ("Scientists", &["submitter", "bank", "token", "shares"]),
    ("Volunteers", &["user", "host", "team", "invitation"]),
    ("Coming from BOINC", &["import", "create-work", "stage-file", "dir-hier-path"]),
    (
        "Workers, which serve runs automatically",
        &[
            "transition",
            "validate",
            "assimilate",
            "release-tasks",
            "generate",
            "handle-trickles",
            "delete-files",
            "purge",
            "update-stats",
            "dump",
            "retry",
        ],
    ),
    ("Your shell", &["completions", "man-pages"]),
];
const TEMPLATE_HEADER: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n";

pub(crate) fn with_layout(muster: Command) -> Command {
    let muster = muster.mut_subcommands(with_examples);
    let line = |name: &&str| Some(format!("  {name:17}{}\n", muster.find_subcommand(name)?.get_about()?));
    let topics = TOPICS
        .map(|(topic, names)| format!("{}{}\n", heading(topic), String::from_iter(names.iter().filter_map(line))));
    let template =
        format!("{TEMPLATE_HEADER}{}{}{{options}}{}", topics.concat(), heading("Options"), examples_section(&muster));
    muster.help_template(template)
}

/// Sets the help template of a command and its subcommands. A group such as `app` gets each subcommand's first example.
fn with_examples(command: Command) -> Command {
    let mut command = command.mut_subcommands(with_examples);
    let subcommand_examples: Vec<_> =
        command.get_subcommands().filter_map(|subcommand| examples(subcommand).into_iter().next()).collect();
    if !subcommand_examples.is_empty() {
        let title = if subcommand_examples.len() == 1 { "Example" } else { "Examples" };
        command = command.after_help(format!("{title}:\n  {}", subcommand_examples.join("\n  ")));
    }
    let template = format!("{TEMPLATE_HEADER}{{all-args}}{}", examples_section(&command));
    command.help_template(template)
}

/// Returns a command's examples, which are the lines of its `after_help` after the title.
pub(crate) fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    text.lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

/// Returns the examples as text for the help template. clap does not wrap the template, so the examples can be pasted.
fn examples_section(command: &Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    text.split_once(":\n").map(|(title, examples)| format!("\n\n{}{examples}", heading(title))).unwrap_or_default()
}

/// Adds a tip for common mistakes that clap's own tips miss.
pub(crate) fn with_tip(mut error: Error) -> Error {
    let (ErrorKind::UnknownArgument, Some(word)) = (error.kind(), error.get(ContextKind::InvalidArg)) else {
        return error;
    };
    let is_submit = error.get(ContextKind::Usage).is_some_and(|usage| usage.to_string().contains(" submit "));
    let tip = match word.to_string().as_str() {
        word @ ("true" | "false") => format!("join the value to its option with =, as in --beta={word}"),
        "--array" if is_submit => "-n N makes N tasks, and {} in an argument is each task's number".into(),
        word if is_submit && !word.starts_with('-') => {
            "quote a pattern for --each or --output, write the program's arguments after --, and name a job file with --file".into()
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

fn heading(title: &str) -> String {
    let style = *Styles::default().get_header();
    format!("{style}{title}:{style:#}\n")
}

#[cfg(test)]
mod tests;

//! Renders the project's messages, in which a submission's fields and muster's commands are in backticks.

use maud::{Markup, html};
use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

/// Each field as messages and forms name it, with its label.
const LABELS: &[(&str, &str)] = &[
    ("allow_empty_cells", "Allow empty cells"),
    ("allow_infeasible", "Go ahead even if no computer fits yet"),
    ("app", "Application"),
    ("arguments", "Arguments"),
    ("commas", "Commas in numbers"),
    ("cores_per_task", "Cores"),
    ("deadline_seconds", "Deadline"),
    ("disk", "Disk space"),
    ("each", "A file for each task"),
    ("each_column", "Column that names the files"),
    ("each_name", "Name in the task's folder"),
    ("force", "Also delete outputs that I have not downloaded"),
    ("fpops", "Estimated operations"),
    ("fpops_bound", "Most operations"),
    ("gpus_per_task", "GPUs"),
    ("inputs", "Shared files"),
    ("max_output", "Largest output"),
    ("memory", "Memory"),
    ("name", "Batch name"),
    ("no_validate", "Outputs that are not compared"),
    ("optional", "Optional outputs"),
    ("outputs", "Outputs"),
    ("params", "Parameters"),
    ("quorum", "Computers that must agree"),
    ("row_inputs", "Column that names the files"),
    ("stdout", "Save what it prints as"),
    ("table", "Table"),
    ("tasks", "Number of tasks"),
    ("time_limit", "Time limit"),
    ("urgency", "Urgency"),
];

/// The options that advice about limits names, with their fields.
const FLAGS: [(&str, &str); 6] = [
    ("--deadline", "deadline_seconds"),
    ("--disk", "disk"),
    ("--fpops-bound", "fpops_bound"),
    ("--max-output", "max_output"),
    ("--mem", "memory"),
    ("--time-limit", "time_limit"),
];

pub(crate) fn field_of_flag(flag: &str) -> Option<&'static str> {
    FLAGS.iter().find(|&&(name, _)| name == flag).map(|&(_, field)| field)
}

fn with_labels_for_flags(text: &str) -> String {
    let word = |word: &str| {
        let flag = word.trim_end_matches([' ', '.', ',', ';']);
        field_of_flag(flag).map_or(word.into(), |field| format!("“{}”{}", label_of(field), &word[flag.len()..]))
    };
    text.split_inclusive(' ').map(word).collect()
}

fn find_label(field: &str) -> Option<&'static str> {
    LABELS.iter().find(|&&(name, _)| name == field).map(|&(_, label)| label)
}

pub(crate) fn label_of(field: &str) -> &str {
    find_label(field).unwrap_or(field)
}

/// Rewrites the commands that a message advises as the buttons of a batch's page in the portal.
pub(crate) fn with_buttons(text: &str) -> String {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(run )?`muster batch (retry|resume) \d[^`]*`").expect("the pattern is valid"));
    let button = |found: &Captures<'_>| {
        let verb = if found.get(1).is_some() { "press " } else { "" };
        format!("{verb}“{}”", if &found[2] == "retry" { "Retry" } else { "Resume" })
    };
    COMMAND.replace_all(text, button).into()
}

/// Renders a message. A field is given by its label, and anything else in backticks as code.
pub(crate) fn message(text: &str) -> Markup {
    let pieces = Vec::from_iter(text.split('`'));
    html! {
        @for (index, piece) in pieces.iter().enumerate() {
            @if index % 2 == 0 { (with_labels_for_flags(piece)) }
            @else if index + 1 == pieces.len() { "`" (piece) }
            @else if let Some(label) = find_label(piece) { "“" (label) "”" }
            @else { code { (piece) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_get_their_labels_and_commands_become_code() {
        assert_eq!(
            message("raise `max_output`, --disk, or run `muster <retry>`; a ` stays").0,
            "raise “Largest output”, “Disk space”, or run <code>muster &lt;retry&gt;</code>; a ` stays"
        );
    }
}

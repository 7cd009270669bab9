//! Parses the command line. As in BOINC's tools, the commands that replace them accept long flags with one dash and
//! exit with 1 on a usage error.

use crate::help::with_tip;
use clap::{ArgMatches, Command};
use std::ffi::OsString;

const TOOLS: [&str; 3] = ["create-work", "stage-file", "dir-hier-path"];

/// Parses the process's arguments. Exits if they are invalid or ask for help.
pub(crate) fn parse_arguments(definition: Command) -> ArgMatches {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if !words.iter().any(|word| TOOLS.iter().any(|tool| word == tool)) {
        return definition.try_get_matches_from(words).unwrap_or_else(|error| with_tip(error).exit());
    }
    let mut top = definition.clone();
    top.build();
    let at = 1 + double_dashes(&top, &mut words[1..].to_vec());
    let tool = words.get(at).and_then(|word| top.find_subcommand(word)).filter(|it| TOOLS.contains(&it.get_name()));
    let Some(tool) = tool else {
        return definition.try_get_matches_from(words).unwrap_or_else(|error| with_tip(error).exit());
    };
    let mut next = at + 1;
    while next < words.len() {
        next += double_dashes(tool, &mut words[next..]) + 1;
    }
    definition.try_get_matches_from(words).unwrap_or_else(|error| {
        // There is nowhere left to report a failure to write here.
        let _ = error.print();
        std::process::exit(error.exit_code().min(1))
    })
}

/// Rewrites the long flags at the start of `words` to have two dashes. Returns how many words the leading flags and
/// their values take up.
fn double_dashes(command: &Command, words: &mut [OsString]) -> usize {
    let mut at = 0;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        let name = word.trim_start_matches('-').replace('-', "_");
        let is_named = |it: &&clap::Arg| it.get_long() == Some(&name) || name.chars().eq(it.get_short());
        let flag = command.get_arguments().find(is_named);
        if flag.is_some_and(|flag| flag.get_long() == Some(&name)) {
            words[at] = format!("--{name}").into();
        }
        at += 1 + flag.and_then(clap::Arg::get_num_args).map_or(0, |values| values.min_values());
    }
    at
}

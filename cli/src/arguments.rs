//! Parses muster's command line. The commands that replace BOINC's tools keep those tools' habits: they accept long
//! flags with one dash, and exit with 1 on a usage error.

use crate::help::with_tip;
use clap::{ArgMatches, Command};
use std::ffi::OsString;

const BOINC_TOOLS: [&str; 3] = ["create-work", "stage-file", "dir-hier-path"];

/// Parses the process's arguments. Exits if they are invalid or ask for help.
pub(crate) fn parse_arguments(definition: Command) -> ArgMatches {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let Some((index, tool)) = find_boinc_tool(&definition, &args) else {
        return definition.try_get_matches_from(args).unwrap_or_else(|error| with_tip(error).exit());
    };
    let mut next = index + 1;
    while next < args.len() {
        next += normalize_flags(&tool, &mut args[next..]) + 1;
    }
    definition.try_get_matches_from(args).unwrap_or_else(|error| {
        // There is nowhere left to report a failure to write here.
        let _ = error.print();
        std::process::exit(error.exit_code().min(1))
    })
}

/// Returns the subcommand's index in `args` and its definition, if it is one of [`BOINC_TOOLS`].
fn find_boinc_tool(definition: &Command, args: &[OsString]) -> Option<(usize, Command)> {
    if !args.iter().any(|arg| BOINC_TOOLS.iter().any(|tool| arg == tool)) {
        return None;
    }
    let mut muster = definition.clone();
    muster.build();
    // muster's own flags are only skipped, so a copy of them is rewritten.
    let index = 1 + normalize_flags(&muster, &mut args[1..].to_vec());
    let command = muster.find_subcommand(args.get(index)?)?;
    BOINC_TOOLS.contains(&command.get_name()).then(|| (index, command.clone()))
}

/// Rewrites the long flags at the start of `args` to have two dashes. Returns how many words the leading flags and
/// their values take up.
fn normalize_flags(command: &Command, args: &mut [OsString]) -> usize {
    let mut index = 0;
    while let Some(arg) = args.get(index).and_then(|arg| arg.to_str()).filter(|arg| arg.starts_with('-')) {
        let name = arg.trim_start_matches('-').replace('-', "_");
        let is_named = |flag: &&clap::Arg| flag.get_long() == Some(&name) || name.chars().eq(flag.get_short());
        let flag = command.get_arguments().find(is_named);
        if flag.is_some_and(|flag| flag.get_long() == Some(&name)) {
            args[index] = format!("--{name}").into();
        }
        index += 1 + flag.and_then(clap::Arg::get_num_args).map_or(0, |values| values.min_values());
    }
    index
}

//! Checks that the help and the manual match the commands.

use super::{TOPICS, examples};
use clap::Command;
use std::collections::BTreeSet;

/// Returns the words of each `muster` call in a line of shell.
fn calls(line: &str) -> Vec<Vec<String>> {
    let unnested = line.replace("\"$(", "| ").replace("$(", " | ").replace(")\"", "");
    let words = shlex::split(&unnested).unwrap_or_else(|| panic!("a shell cannot read {line}"));
    let parts = words.split(|word| ["&&", "&", "|", ">", ">>", "<"].contains(&word.as_str()));
    let without_sudo = parts
        .map(|part| if part.first().is_some_and(|word| word == "sudo") { &part[part.len().min(3)..] } else { part });
    let commands =
        without_sudo.map(|part| part.iter().skip_while(|word| word.starts_with("MUSTER_")).cloned().collect());
    commands.filter(|words: &Vec<String>| words.first().is_some_and(|word| word == "muster")).collect()
}

/// Calls `find` with each command and its path of subcommand names, and fails if it reports any problem.
#[track_caller]
fn check_every_command(find: fn(&Command, &[&str]) -> Vec<String>) {
    fn walk(command: &Command, path: &[&str], find: fn(&Command, &[&str]) -> Vec<String>) -> Vec<String> {
        let problems = find(command, path).into_iter().map(|problem| format!("muster {}: {problem}", path.join(" ")));
        problems
            .chain(
                command
                    .get_subcommands()
                    .flat_map(|subcommand| walk(subcommand, &[path, &[subcommand.get_name()]].concat(), find)),
            )
            .collect()
    }
    let found = walk(&crate::definition(), &[], find);
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn every_command_has_an_example_and_every_example_is_accepted() {
    check_every_command(|command, path| {
        let mut found = Vec::new();
        let mut is_shown = false;
        for call in examples(command).iter().flat_map(|line| calls(line)) {
            match crate::definition().try_get_matches_from(&call) {
                Ok(matches) => {
                    is_shown |= path.iter().try_fold(&matches, |parent, name| parent.subcommand_matches(name)).is_some()
                }
                Err(error) => found.push(format!("`{}` is refused: {error}", call.join(" "))),
            }
        }
        found.extend((!is_shown).then(|| "has no example".into()));
        found
    });
}

#[test]
fn every_argument_says_what_it_is() {
    check_every_command(|command, _| {
        let lacks_help = |arg: &&clap::Arg| {
            !arg.is_hide_set() && arg.get_help().is_none_or(|help| help.to_string().starts_with('['))
        };
        command.get_arguments().filter(lacks_help).map(|arg| format!("{} has no help", arg.get_id())).collect()
    });
}

/// A group that clap derives includes every field, so a positional argument would always satisfy a required group.
#[test]
fn a_required_choice_is_among_options_only() {
    check_every_command(|command, _| {
        let chosen = command.get_groups().filter(|group| group.is_required_set()).flat_map(|group| group.get_args());
        let positional = chosen.filter(|id| command.get_positionals().any(|arg| arg.get_id() == *id));
        positional.map(|id| format!("{id} is in a required group")).collect()
    });
}

#[test]
fn every_command_is_under_one_topic() {
    let definition = crate::definition();
    let mut listed = TOPICS.map(|(_, names)| names).concat();
    listed.sort_unstable();
    assert_eq!(listed, Vec::from_iter(BTreeSet::from_iter(definition.get_subcommands().map(Command::get_name))));
}

#[test]
fn every_command_in_the_manual_is_accepted() {
    let root = glob::Pattern::escape(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let pages = ["README.md", "docs/**/*.md"].map(|pattern| glob::glob(&format!("{root}/{pattern}")).unwrap());
    let mut accepted = 0;
    for page in pages.into_iter().flatten().map(Result::unwrap) {
        let text = std::fs::read_to_string(&page).unwrap().replace("\\\n", "");
        let scripts = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for call in scripts.flat_map(str::lines).filter(|line| line.contains("muster ")).flat_map(calls) {
            let parsed = crate::definition().try_get_matches_from(&call);
            assert!(parsed.is_ok(), "{}: `{}`: {}", page.display(), call.join(" "), parsed.unwrap_err());
            accepted += 1;
        }
    }
    assert!(accepted > 50, "only {accepted} commands were found");
}

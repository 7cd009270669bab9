//! The examples in `--help`.

use clap::Command;

/// The lines of a command's examples, which follow a heading at the end of its help.
fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let is_example = |line: &&str| line.starts_with("  ") && line.contains("muster ");
    text.lines().filter(is_example).map(|line| line.trim().to_owned()).collect()
}

/// Gives a group of commands, such as `app`, the first example of each member.
pub(crate) fn with_group_examples(command: Command) -> Command {
    let command = command.mut_subcommands(with_group_examples);
    let borrowed: Vec<_> = command.get_subcommands().filter_map(|it| examples(it).into_iter().next()).collect();
    if borrowed.is_empty() || command.get_after_help().is_some() {
        return command;
    }
    let heading = if borrowed.len() == 1 { "Example" } else { "Examples" };
    command.after_help(format!("{heading}:\n  {}", borrowed.join("\n  ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The arguments of each `muster` in a line of shell.
    fn calls(line: &str) -> Vec<Vec<String>> {
        let unnested = line.replace("\"$(", "| ").replace(")\"", "");
        let words = shlex::split(&unnested).unwrap_or_else(|| panic!("a shell cannot read {line}"));
        words
            .split(|word| ["&&", "|", ">", ">>", "<"].contains(&word.as_str()))
            .filter_map(|part| Some(part[part.iter().position(|word| word == "muster")?..].to_vec()))
            .collect()
    }

    fn faults(command: &Command, path: &[&str]) -> Vec<String> {
        let (mut found, mut is_shown) = (Vec::new(), false);
        for call in examples(command).iter().flat_map(|line| calls(line)) {
            match crate::definition().try_get_matches_from(&call) {
                Ok(matches) => {
                    let called = path.iter().try_fold(&matches, |matches, name| matches.subcommand_matches(name));
                    is_shown |= called.is_some();
                }
                Err(error) => found.push(format!("`{}` is refused: {error}", call.join(" "))),
            }
        }
        if !is_shown {
            found.push(format!("`muster {} --help` has no example of that command", path.join(" ")));
        }
        found.extend(command.get_subcommands().flat_map(|it| faults(it, &[path, &[it.get_name()]].concat())));
        found
    }

    #[test]
    fn every_command_has_an_example_and_every_example_is_accepted() {
        let found = faults(&crate::definition(), &[]);
        assert!(found.is_empty(), "{}", found.join("\n"));
    }
}

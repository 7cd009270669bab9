//! Remembers which options were typed, so that they can be printed as part of another command.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

/// A group of options, with the words that gave them.
pub(super) struct WithWords<T> {
    pub(super) options: T,
    pub(super) words: Vec<GivenOption>,
}

/// One use of an option. Each argument for the task's program is stored as a use of the flag `--`.
#[derive(Clone)]
pub(super) struct GivenOption {
    pub(super) flag: String,
    pub(super) value: Option<String>,
}

impl<T: Args> FromArgMatches for WithWords<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let definition = T::augment_args(Command::new("options"));
        let mut given = Vec::new();
        for option in definition.get_arguments() {
            let id = option.get_id().as_str();
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let long = || format!("--{}", option.get_long().unwrap_or_default());
            let flag = option.get_short().map_or_else(long, |short| format!("-{short}"));
            let values = matches.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy().into_owned());
            for (index, value) in matches.indices_of(id).into_iter().flatten().zip(values) {
                given.push((
                    index,
                    GivenOption { flag: flag.clone(), value: option.get_action().takes_values().then_some(value) },
                ));
            }
        }
        given.sort_by_key(|&(index, _)| index);
        Ok(WithWords {
            options: T::from_arg_matches(matches)?,
            words: given.into_iter().map(|(_, option)| option).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl<T: Args> Args for WithWords<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args_for_update(command)
    }
}

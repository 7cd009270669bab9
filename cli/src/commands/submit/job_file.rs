//! Reads a job file such as `workflow.toml`, in which each `[[action]]` makes one batch. An action's keys are the
//! options of `submit`, and go through the same parser.

use super::job_options::{self, SubmitJobOptions};
use anyhow::Result;
use clap::{ArgAction, Args, Command, FromArgMatches};
use muster_config::{Diagnostic, MAX_CONFIG_FILE_BYTES, line_at, placeholder_in, read_text};
use muster_project::operations::{Parameter, Submission};
use muster_scheduler::resources::{RESOURCE_KEYS, check_option};
use std::collections::BTreeMap;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_ACTIONS: usize = 1000;

type Value<'a> = Spanned<DeValue<'a>>;

type ParseResult<T> = Result<T, Diagnostic>;
/// The options and resources of one action, or of the defaults.
type Layer = (SubmitJobOptions, BTreeMap<String, String>);
/// An action's name and settings.
type Action = (String, Layer);

struct JobFile<'a> {
    path: &'a Path,
    text: &'a str,
}

/// Returns a submission for each action, or only for the `wanted` action. `command_line` overrides the file's settings.
pub(super) fn read(path: &Path, wanted: Option<&str>, command_line: &SubmitJobOptions) -> Result<Vec<Submission>> {
    let text = read_text(path, MAX_CONFIG_FILE_BYTES)?;
    let (default, actions) = JobFile { path, text: &text }.actions()?;
    let mut submissions = Vec::<Submission>::new();
    // Only the wanted action is resolved, because another action's inputs may be outputs that do not exist yet.
    for (name, action_layer) in actions.iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted == name)) {
        let folder = path.parent().unwrap_or(path);
        let file_layers = default.iter().chain([action_layer]).map(|(options, _)| (options, folder));
        let layers = Vec::from_iter(file_layers.chain([(command_line, Path::new(""))]));
        let mut submission =
            job_options::merge(&layers).map_err(|error| error.context(format!("in the action {name}")))?;
        submission.name = Some(name.clone());
        for (_, resources) in default.iter().chain([action_layer]) {
            submission.resources.overlay(resources.clone().into());
        }
        // Actions that name the same table share one copy of it.
        let mut earlier_tables = submissions.iter().filter_map(|earlier| earlier.table.as_ref());
        if let Some(same) = earlier_tables.find(|&table| Some(table) == submission.table.as_ref()) {
            submission.table = Some(same.clone());
        }
        submissions.push(submission);
    }
    let names: Vec<_> = actions.iter().map(|(name, _)| name.as_str()).collect();
    anyhow::ensure!(
        !submissions.is_empty(),
        "{} has no action {:?}; choose from {}",
        path.display(),
        wanted.unwrap_or_default(),
        names.join(", ")
    );
    Ok(submissions)
}

/// Returns the names of the file's actions, in order.
pub(super) fn action_names(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path, MAX_CONFIG_FILE_BYTES)?;
    let (_, actions) = JobFile { path, text: &text }.actions()?;
    Ok(actions.into_iter().map(|(name, _)| name).collect())
}

/// Checks a job file without looking for its inputs or opening a project.
pub(crate) fn check(path: &Path) -> Vec<Diagnostic> {
    match read_text(path, MAX_CONFIG_FILE_BYTES) {
        Ok(text) => Vec::from_iter(JobFile { path, text: &text }.actions().err()),
        Err(diagnostics) => diagnostics.iter().cloned().collect(),
    }
}

impl JobFile<'_> {
    /// Parses the file into its defaults and its actions.
    fn actions(&self) -> ParseResult<(Option<Layer>, Vec<Action>)> {
        let root = DeTable::parse(self.text).map_err(|error| self.syntax_error(&error))?;
        let root = Value::new(root.span(), DeValue::Table(root.into_inner()));
        let [default, actions] = self.known_keys(&root, ["default", "action"])?;
        let default =
            default.map(|default| self.known_keys(default, ["action"])).transpose()?.and_then(|[action]| action);
        let Some(actions) =
            actions.and_then(|actions| actions.get_ref().as_array()).filter(|actions| !actions.is_empty())
        else {
            let fix = "start each with a line [[action]], in double brackets";
            return Err(Diagnostic::error(0, "the file has no action", fix).in_file(self.path));
        };
        if let Some(extra) = actions.get(MAX_ACTIONS) {
            let problem = format!("the file has over {MAX_ACTIONS} actions");
            return Err(self.error(extra.span().start, problem, "split the file"));
        }
        let default = default.map(|default| self.layer(default, true)).transpose()?;
        let mut named: Vec<Action> = Vec::new();
        for action in actions.iter() {
            let layer = self.layer(action, false)?;
            let name = self.table(action)?.get("name").filter(|name| name.get_ref().is_str());
            let name = name.map(|name| self.option_value(name)).transpose()?;
            let name = name.filter(|name| !name.is_empty() && named.iter().all(|(other, _)| other != name));
            let nameless =
                || self.error(action.span().start, "this action needs a name of its own", "write name = \"relax\"");
            named.push((name.ok_or_else(nameless)?, layer));
        }
        Ok((default, named))
    }

    fn error(&self, offset: usize, problem: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::error(line_at(self.text, offset), problem, fix).in_file(self.path)
    }

    /// Reports the `message` of a value parser. The command line shares these parsers, so they return plain text.
    fn value_error(&self, offset: usize, message: &str) -> Diagnostic {
        let (problem, fix) = message.split_once("; ").unwrap_or((message, "correct it"));
        self.error(offset, problem, fix)
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Diagnostic {
        let offset = error.span().unwrap_or_default().start;
        let line = self.text.lines().nth(line_at(self.text, offset) - 1).unwrap_or_default();
        let value = line.rsplit('=').next().unwrap_or_default();
        let advice = match placeholder_in(value) {
            Some(placeholder) => return self.placeholder_error(offset, placeholder),
            None if line.starts_with("```") => "remove the lines of backticks, which were copied from a web page",
            None if line.contains(['“', '”', '„', '‘', '’']) => {
                "write straight quotes instead of the curly ones"
            }
            None if line.contains(|c: char| !c.is_ascii() && !c.is_alphabetic()) => "retype its spaces and signs",
            None if line.contains('\\') => "put a path with backslashes in single quotes",
            None if ["true", "false"].iter().any(|boolean| value.trim().eq_ignore_ascii_case(boolean)) => {
                "use lower case"
            }
            None if value.contains(char::is_numeric) && !value.contains(['"', '\'']) => {
                "write a number in the form 1234.5, and put anything else, such as 2G, in quotes"
            }
            None => "correct it",
        };
        self.error(offset, format!("this is not TOML: {}", error.message()), advice)
    }

    fn option_error(&self, offset: usize, error: &clap::Error) -> Diagnostic {
        self.value_error(offset, error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    }

    fn placeholder_error(&self, offset: usize, placeholder: &str) -> Diagnostic {
        self.error(offset, format!("{placeholder} is an unfilled placeholder"), "replace it with its value")
    }

    fn unknown_key_error<'k>(
        &self,
        key: &Spanned<impl AsRef<str>>,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> Diagnostic {
        let name = key.get_ref().as_ref();
        let advice = match muster_config::closest_match(name, known.clone()) {
            _ if RESOURCE_KEYS.contains(&name) => "it belongs in `resources`".into(),
            Some(near) => format!("did you mean {near}?"),
            None => format!("choose from {}", known.collect::<Vec<_>>().join(", ")),
        };
        self.error(key.span().start, format!("there is no key {name:?} here"), advice)
    }

    fn table<'v, 'a>(&self, value: &'v Value<'a>) -> ParseResult<&'v DeTable<'a>> {
        let error = || self.error(value.span().start, "this must be a table", "write it as { key = value }");
        value.get_ref().as_table().ok_or_else(error)
    }

    fn known_keys<'v, 'a, const N: usize>(
        &self,
        value: &'v Value<'a>,
        keys: [&str; N],
    ) -> ParseResult<[Option<&'v Value<'a>>; N]> {
        let table = self.table(value)?;
        match table.keys().find(|key| !keys.contains(&key.get_ref().as_ref())) {
            Some(other) => Err(self.unknown_key_error(other, keys.into_iter())),
            None => Ok(keys.map(|key| table.get(key))),
        }
    }

    /// Returns a value as it was typed, so that `1.10` does not reach the program as `1.1`.
    fn argument(&self, value: &Value<'_>) -> ParseResult<String> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => {
                Err(self.error(value.span().start, "this is a list or a table", "give one value"))
            }
            _ => Ok(self.text[value.span()].replace('_', "")),
        }
    }

    fn option_value(&self, value: &Value<'_>) -> ParseResult<String> {
        let word = self.argument(value)?;
        // A name may contain `{column}`, which is not an unfilled placeholder.
        match placeholder_in(&word).filter(|placeholder| !placeholder.starts_with('{') || placeholder.starts_with("{{"))
        {
            Some(placeholder) => Err(self.placeholder_error(value.span().start, placeholder)),
            None => Ok(word.trim().into()),
        }
    }

    fn read_list(
        &self,
        value: &Value<'_>,
        read: fn(&Self, &Value<'_>) -> ParseResult<String>,
    ) -> ParseResult<Vec<String>> {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
        items.iter().map(|item| read(self, item)).collect()
    }

    fn layer(&self, action: &Value<'_>, is_default: bool) -> ParseResult<Layer> {
        let command = SubmitJobOptions::augment_args(Command::new("action").no_binary_name(true));
        let mut options = Vec::new();
        let mut arguments = vec!["--".to_owned()];
        let mut resources = BTreeMap::new();
        let mut cleared = Vec::new();
        let mut params = Vec::new();
        for (key, value) in self.table(action)? {
            let name: &str = key.get_ref();
            let offset = key.span().start;
            let is_empty_list = value.get_ref().as_array().is_some_and(|items| items.is_empty());
            let is_empty_table = value.get_ref().as_table().is_some_and(|table| table.is_empty());
            if is_empty_list || is_empty_table || value.get_ref().as_bool() == Some(false) {
                cleared.push(name.to_owned());
            }
            match (name, command.get_arguments().find(|option| option.get_id() == name)) {
                ("name", _) if !is_default => {}
                ("resources", _) => resources = self.resources(value, is_default)?,
                ("param", _) if value.get_ref().is_table() => params = self.params(value)?,
                ("arguments", _) if !value.get_ref().is_array() => {
                    return Err(self.error(offset, "arguments must be a list", "write it as [\"--seed\", \"{}\"]"));
                }
                ("arguments", _) => arguments.extend(self.read_list(value, Self::argument)?),
                (_, Some(option)) => {
                    let flag = format!("--{}", option.get_long().unwrap_or(name));
                    options.extend(match (option.get_action(), value.get_ref().as_bool()) {
                        (ArgAction::SetTrue, Some(is_set)) => Vec::from_iter(is_set.then_some(flag)),
                        _ => {
                            let words = self.read_list(value, Self::option_value)?;
                            words.iter().map(|word| format!("{flag}={word}")).collect()
                        }
                    });
                    // Parsing after each key gives an error the line of the key that caused it.
                    command
                        .clone()
                        .try_get_matches_from(&options)
                        .map_err(|error| self.option_error(offset, &error))?;
                }
                (_, None) => {
                    let ids = command.get_arguments().map(|option| option.get_id().as_str());
                    let known: Vec<_> = ids.chain(["name", "resources"]).collect();
                    return Err(self.unknown_key_error(key, known.into_iter()));
                }
            }
        }
        let mut parsed = command
            .try_get_matches_from([options, arguments].concat())
            .and_then(|matches| SubmitJobOptions::from_arg_matches(&matches))
            .map_err(|error| self.option_error(action.span().start, &error))?;
        parsed.cleared = cleared;
        parsed.param.extend(params);
        Ok((parsed, resources))
    }

    /// Reads a table of parameters in the order written. A string is read as `--param` reads it, and a list's items
    /// are taken as they are.
    fn params(&self, table: &Value<'_>) -> ParseResult<Vec<Parameter>> {
        let mut entries = Vec::from_iter(self.table(table)?);
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut params = Vec::new();
        for (key, value) in entries {
            let name: &str = key.get_ref();
            let parameter = match value.get_ref() {
                DeValue::String(_) => Parameter::parse(name, &self.option_value(value)?),
                _ => Parameter::listed(name, &self.read_list(value, Self::argument)?),
            };
            params.push(parameter.map_err(|error| self.value_error(key.span().start, &format!("{name}: {error}")))?);
        }
        Ok(params)
    }

    fn resources(&self, table: &Value<'_>, is_default: bool) -> ParseResult<BTreeMap<String, String>> {
        let mut resources = BTreeMap::new();
        for (key, value) in self.table(table)? {
            let given: &str = key.get_ref();
            let offset = key.span().start;
            let (name, text) = match given {
                "memory_per_cpu_mb" | "memory_per_gpu_mb" if value.get_ref().is_integer() => {
                    (given.trim_end_matches("_mb"), self.option_value(value)? + "MiB")
                }
                "memory_per_cpu_mb" | "memory_per_gpu_mb" => {
                    let problem = format!("{given} takes a whole number");
                    return Err(self.error(offset, problem, "for a size with a unit, leave out _mb"));
                }
                "scale" => (given, self.read_list(value, Self::option_value)?.join(",")),
                _ => (given, self.option_value(value)?),
            };
            check_option(name, &text).map_err(|error| self.value_error(offset, &format!("{given}: {error}")))?;
            // The defaults may set both memory per core and memory per GPU; a request uses one of the two.
            let name =
                if is_default && name.starts_with("memory_per") { format!("default_{name}") } else { name.into() };
            let clashes = |other: &&String| {
                let are_defaults = other.starts_with("default_") && name.starts_with("default_") && **other != name;
                other.contains("memory") && name.contains("memory") && !are_defaults
            };
            if let Some(other) = resources.keys().find(clashes) {
                let other = other.trim_start_matches("default_");
                let problem = format!("{other} and {given} both say how much memory a task needs");
                return Err(self.error(offset, problem, "keep one"));
            }
            resources.insert(name, text);
        }
        Ok(resources)
    }
}

//! Reads a `workflow.toml`. Its keys are the options of `submit`, so they are parsed as those are.

use super::resources::overlay;
use super::text::{self, line_at};
use super::work::Work;
use anyhow::{Result, anyhow, bail, ensure};
use clap::{ArgAction, Args, Command, FromArgMatches};
use muster_scheduler::resources::{KEYS, check_option};
use muster_server::operations::Submission;
use std::collections::BTreeMap;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

type Value<'a> = Spanned<DeValue<'a>>;

struct JobFile<'a> {
    path: &'a Path,
    text: &'a str,
}

/// One for each action, or for the one that is wanted.
pub(super) fn read(path: &Path, wanted: Option<&str>) -> Result<Vec<Submission>> {
    let text = text::read(path)?;
    let file = JobFile { path, text: &text };
    let root = DeTable::parse(&text).map_err(|why| {
        file.error(why.span().unwrap_or_default().start, format_args!("this is not TOML: {}", why.message()))
    })?;
    let root = Value::new(root.span(), DeValue::Table(root.into_inner()));
    let [default, actions] = file.only(&root, ["default", "action"])?;
    let default = default.map(|default| file.only(default, ["action"])).transpose()?.and_then(|[action]| action);
    let Some(DeValue::Array(actions)) = actions.map(Value::get_ref) else {
        bail!("{} has no action; start each with a line [[action]], in double brackets", path.display());
    };
    let (mut names, mut submissions) = (Vec::new(), Vec::new());
    for action in actions.iter() {
        let name = file
            .table(action)?
            .get("name")
            .and_then(|name| name.get_ref().as_str())
            .filter(|name| !name.is_empty() && !names.contains(name));
        let name = name.ok_or_else(|| {
            file.error(action.span().start, "this action needs a name of its own, such as name = \"relax\"")
        })?;
        let (mut submission, is_wanted) =
            (Submission { name: Some(name.into()), ..Submission::default() }, wanted.is_none_or(|it| it == name));
        for (layer, is_default) in default.map(|it| (it, true)).into_iter().chain([(action, false)]) {
            let (work, resources) = file.layer(layer, is_default)?;
            overlay(&mut submission.resources, resources);
            // Another action's inputs may be this one's outputs, and not exist yet.
            if is_wanted {
                work.apply(&mut submission, path.parent().unwrap_or(path))
                    .map_err(|why| why.context(format!("in the action {name}")))?;
            }
        }
        names.push(name);
        submissions.extend(is_wanted.then_some(submission));
    }
    ensure!(
        !submissions.is_empty(),
        "{} has no action {:?}; choose from {}",
        path.display(),
        wanted.unwrap_or_default(),
        names.join(", ")
    );
    Ok(submissions)
}

impl JobFile<'_> {
    fn error(&self, offset: usize, why: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: line {}: {why}", self.path.display(), line_at(self.text, offset))
    }

    fn unknown<'k>(
        &self,
        key: &Spanned<impl AsRef<str>>,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> anyhow::Error {
        let name = key.get_ref().as_ref();
        let advice = match muster_config::nearest(name, known.clone()) {
            _ if KEYS.iter().any(|it| it.0 == name) => "it belongs in `resources`".into(),
            Some(near) => format!("did you mean {near}?"),
            None => format!("choose from {}", known.collect::<Vec<_>>().join(", ")),
        };
        self.error(key.span().start, format_args!("there is no key {name:?} here; {advice}"))
    }

    fn table<'v, 'a>(&self, value: &'v Value<'a>) -> Result<&'v DeTable<'a>> {
        value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.error(value.span().start, "this must be a table, such as { key = value }"))
    }

    fn only<'v, 'a, const N: usize>(
        &self,
        value: &'v Value<'a>,
        keys: [&str; N],
    ) -> Result<[Option<&'v Value<'a>>; N]> {
        let table = self.table(value)?;
        match table.keys().find(|key| !keys.contains(&key.get_ref().as_ref())) {
            Some(other) => Err(self.unknown(other, keys.into_iter())),
            None => Ok(keys.map(|key| table.get(key))),
        }
    }

    /// As it would be typed.
    fn word(&self, value: &Value<'_>) -> Result<String> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => {
                Err(self.error(value.span().start, "this takes one value, not a list or a table"))
            }
            _ => Ok(self.text[value.span()].replace('_', "")),
        }
    }

    fn words(&self, value: &Value<'_>) -> Result<Vec<String>> {
        value
            .get_ref()
            .as_array()
            .map_or(std::slice::from_ref(value), |items| items)
            .iter()
            .map(|item| self.word(item))
            .collect()
    }

    fn layer(&self, action: &Value<'_>, is_default: bool) -> Result<(Work, BTreeMap<String, String>)> {
        let command = Work::augment_args(Command::new("action").no_binary_name(true));
        let (mut options, mut arguments, mut resources) = (Vec::new(), vec!["--".to_owned()], BTreeMap::new());
        for (key, value) in self.table(action)? {
            let name: &str = key.get_ref();
            match (name, command.get_arguments().find(|option| option.get_id() == name)) {
                ("name", _) if !is_default => {}
                ("resources", _) => resources = self.resources(value, is_default)?,
                ("arguments", _) if !value.get_ref().is_array() => {
                    return Err(self.error(key.span().start, "arguments must be a list, such as [\"--seed\", \"{}\"]"));
                }
                ("arguments", _) => arguments.extend(self.words(value)?),
                (_, Some(option)) => {
                    let flag = format!("--{}", option.get_long().unwrap_or(name));
                    options.extend(match (option.get_action(), value.get_ref().as_bool()) {
                        (ArgAction::SetTrue, Some(is_set)) => Vec::from_iter(is_set.then_some(flag)),
                        _ => self.words(value)?.iter().map(|word| format!("{flag}={word}")).collect(),
                    });
                    let why = command.clone().try_get_matches_from(&options).err().map(|why| why.to_string());
                    why.map_or(Ok(()), |why| {
                        Err(self.error(
                            key.span().start,
                            why.lines().next().unwrap_or_default().trim_start_matches("error: "),
                        ))
                    })?;
                }
                (_, None) => {
                    return Err(self.unknown(
                        key,
                        command
                            .get_arguments()
                            .map(|it| it.get_id().as_str())
                            .chain(["name", "resources"])
                            .collect::<Vec<_>>()
                            .into_iter(),
                    ));
                }
            }
        }
        Ok((Work::from_arg_matches(&command.try_get_matches_from([options, arguments].concat())?)?, resources))
    }

    fn resources(&self, table: &Value<'_>, is_default: bool) -> Result<BTreeMap<String, String>> {
        let mut resources = BTreeMap::new();
        for (key, value) in self.table(table)? {
            let (given, at): (&str, _) = (key.get_ref(), key.span().start);
            let (name, text) = match given {
                "memory_per_cpu_mb" | "memory_per_gpu_mb" if value.get_ref().is_integer() => {
                    (given.trim_end_matches("_mb"), self.word(value)? + "MiB")
                }
                "memory_per_cpu_mb" | "memory_per_gpu_mb" => {
                    return Err(self.error(
                        at,
                        format_args!("{given} takes a whole number; for a size with a unit, leave out _mb"),
                    ));
                }
                "scale" => (given, self.words(value)?.join(",")),
                _ => (given, self.word(value)?),
            };
            check_option(name, &text).map_err(|why| self.error(at, format_args!("{given}: {why}")))?;
            // Defaults may give a figure for each core and one for each GPU, of which a request takes one.
            let name =
                if is_default && name.starts_with("memory_per") { format!("default_{name}") } else { name.into() };
            let clashes = |other: &&String| {
                let are_defaults = other.starts_with("default_") && name.starts_with("default_") && **other != name;
                other.contains("memory") && name.contains("memory") && !are_defaults
            };
            if let Some(other) = resources.keys().find(clashes) {
                let other = other.trim_start_matches("default_");
                return Err(
                    self.error(at, format_args!("{other} and {given} both say how much memory a task needs; keep one"))
                );
            }
            resources.insert(name, text);
        }
        Ok(resources)
    }
}

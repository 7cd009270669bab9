//! Reads the values of `--each` and `--input` that name another batch's output, as `NAME=batch:ID/OUTPUT`.

use anyhow::{Result, bail};
use muster_project::operations::{BatchOutput, BatchReference};
use muster_wrapper::output_names::is_pattern;
use std::path::Path;

const PREFIX: &str = "batch:";

/// Removes the values that name a batch's output from those of `option`, and returns them.
pub(super) fn take(option: &str, values: &mut Vec<(&str, &Path)>) -> Result<Vec<BatchOutput>> {
    let taken = values.extract_if(.., |(value, _)| split(value).is_some());
    taken.map(|(value, _)| parse(option, value)).collect()
}

/// Returns the name, if there is one, and what follows the prefix.
fn split(value: &str) -> Option<(Option<&str>, &str)> {
    match value.strip_prefix(PREFIX) {
        Some(rest) => Some((None, rest)),
        None => value.split_once('=').and_then(|(name, rest)| Some((Some(name), rest.strip_prefix(PREFIX)?))),
    }
}

fn parse(option: &str, value: &str) -> Result<BatchOutput> {
    let (name, rest) = split(value).unwrap_or_default();
    let parts = rest.split_once('/').filter(|(batch, output)| !batch.is_empty() && !output.is_empty());
    let Some((batch, output)) = parts else {
        bail!("{option} {value:?} must name a batch and one of its outputs; write NAME=batch:ID/OUTPUT");
    };
    let name = match name {
        Some(name) => name,
        None if option == "--each" && !is_pattern(output) => output,
        None => bail!("{option} {value:?} gives a task a folder, which needs a name; write NAME={value}"),
    };
    let batch = BatchReference::Name(batch.into());
    Ok(BatchOutput { name: name.trim_end_matches('/').into(), batch, output: output.into() })
}

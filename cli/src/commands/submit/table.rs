//! Reads the file of `--table`, and finds the input that each of its rows names.

use crate::commands::split_name;
use crate::flag_names::with_flags;
use anyhow::{Context as _, Result};
use muster_config::{Diagnostic, Diagnostics, read_bytes};
use muster_project::operations::{Commas, MAX_TABLE_BYTES, NamedFile, TaskTable, read_table};
use std::path::Path;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum CommaMeaning {
    /// A number with a decimal comma, which the program gets as 1.5
    Decimal,
    /// Text, which the program gets unchanged
    Text,
}

/// Reads a table. The placeholders in `texts` help to tell the header from title lines above it.
pub(super) fn read(path: &Path, commas: Option<CommaMeaning>, texts: &[String]) -> Result<TaskTable> {
    let commas = commas.map(|meaning| match meaning {
        CommaMeaning::Decimal => Commas::Decimal,
        CommaMeaning::Text => Commas::Text,
    });
    let (table, warnings) = read_table(read_file(path)?, path, commas, texts)?;
    crate::output::warn(warnings.iter().map(Diagnostic::to_string));
    Ok(table)
}

/// Checks a table. A number with a comma is accepted here; `submit` asks what the comma means.
pub(crate) fn check(path: &Path) -> Vec<Diagnostic> {
    match read_file(path) {
        Ok(bytes) => {
            read_table(bytes, path, Some(Commas::Text), &[]).map_or_else(|error| vec![error], |(_, warnings)| warnings)
        }
        Err(diagnostics) => diagnostics.iter().cloned().collect(),
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Diagnostics> {
    let mut diagnostics = Diagnostics::new(path.display().to_string());
    read_bytes(path, MAX_TABLE_BYTES, &mut diagnostics).ok_or(diagnostics)
}

/// Returns each row's file for `argument`, a `[NAME=]PATH` whose path has placeholders and is relative to `folder`.
pub(super) fn row_files(table: &TaskTable, argument: &str, folder: &Path) -> Result<Vec<NamedFile>> {
    let paths = |path| table.paths(path).map_err(with_flags).with_context(|| format!("in --input {argument}"));
    // A path may have an equals sign too, so the first row decides whether the argument starts with a name.
    let first = paths(argument)?.next().unwrap_or_default();
    let (name, path) = match (split_name(&first, folder), argument.split_once('=')) {
        ((Some(_), _), Some((name, path))) => (Some(name), path),
        _ => (None, argument),
    };
    Ok(paths(path)?.map(|path| NamedFile::from_path(name, &folder.join(path))).collect())
}

//! Turns the fields of the form into a submission.

use super::limits;
use crate::http::site::request::Fields;
use crate::http::site::uploads::UploadedFiles;
use futures::TryStreamExt;
use muster_config::Diagnostic;
use muster_project::Project;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, bail, ensure};
use muster_project::files::source::natural_key;
use muster_project::operations::{
    Commas, FileSource, MAX_TABLE_BYTES, NamedFile, NewLimits, Parameter, Submission, TaskTable, read_table,
};
use muster_protocol::files::download_route;
use muster_protocol::names::check_input_name;
use muster_protocol::text::counted;
use muster_protocol::units::size_text;
use std::collections::BTreeSet;
use std::path::Path;

/// The choices for a table's cell such as 1,5: each one's value in the form, its label, and its meaning.
pub(super) const COMMAS: [(&str, &str, Option<Commas>); 3] = [
    ("", "Ask me if there are any", None),
    ("decimal", "1,5 means 1.5", Some(Commas::Decimal)),
    ("text", "Pass them on as they are", Some(Commas::Text)),
];

/// Returns the submission and any warnings about it.
pub(super) async fn read(project: &Project, form: &Fields) -> Result<(Submission, Vec<String>)> {
    let given = |field: &str| Some(form.text(field).to_owned()).filter(|text| !text.is_empty());
    let NewLimits { max_output, disk, deadline_seconds, fpops, fpops_bound, resources } = limits::read(form)?;
    let mut submission = Submission {
        app: form.text("app").into(),
        name: given("name"),
        arguments: split_arguments(form.text("arguments"))?,
        params: lines(form, "params").iter().map(|line| parse_parameter(line)).collect::<Result<_>>()?,
        allow_empty_cells: form.has("allow_empty_cells"),
        inputs: input_files(&UploadedFiles::of(form, "inputs"), "inputs", None)?,
        outputs: lines(form, "outputs"),
        optional: lines(form, "optional"),
        no_validate: lines(form, "no_validate"),
        stdout: given("stdout"),
        max_output,
        disk,
        deadline_seconds,
        fpops,
        fpops_bound,
        resources: resources.into(),
        ..Submission::default()
    };
    submission.resources.tasks = limits::resource(form, "tasks")?;
    submission.resources.quorum = limits::resource(form, "quorum")?;

    let mut warnings = Vec::new();
    // A column's name stands for itself, so `protein` and `{protein}.pdb` both work.
    let path = given("each_column").map(|column| if column.contains('{') { column } else { format!("{{{column}}}") });
    if let Some((name, sha256)) = UploadedFiles::last_of(form, "table").0.pop_first() {
        let commas = COMMAS.iter().find(|(value, ..)| *value == form.text("commas")).and_then(|&(.., meaning)| meaning);
        let texts = Vec::from_iter(submission.arguments.iter().chain(&path).cloned());
        let bytes = read_stored_table(project, &sha256).await?;
        let (table, findings) =
            read_table(bytes, Path::new(&name), commas, &texts).map_err(|error| Invalid(describe(&error)))?;
        warnings.extend(findings.iter().map(describe));
        submission.table = Some(table.into());
    }

    let files = UploadedFiles::of(form, "each");
    let name = given("each_name");
    ensure!(
        !files.0.is_empty() || (name.is_none() && path.is_none()),
        Invalid,
        "`each` has no files; choose them, or clear their options"
    );
    match (&path, &submission.table) {
        (None, _) => submission.each = input_files(&files, "each", name.as_deref())?,
        (Some(path), Some(table)) => {
            submission.row_inputs.push(row_files(table, path, &files, name.as_deref(), &mut warnings)?)
        }
        (Some(_), None) => bail!(Invalid, "`each_column` needs a `table`; choose one, or clear that field"),
    }
    Ok((submission, warnings))
}

fn lines(form: &Fields, field: &str) -> Vec<String> {
    form.text(field).lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect()
}

/// Splits arguments as a shell does, except that `#` starts no comment.
fn split_arguments(text: &str) -> Result<Vec<String>> {
    // No field holds a NUL, so one can stand in for the sign.
    let Some(words) = shlex::split(&text.replace("\r\n", "\n").replace('#', "\0")) else {
        bail!(Invalid, "in `arguments`, a quote is never closed or the last sign is a backslash; correct that");
    };
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

fn parse_parameter(line: &str) -> Result<Parameter> {
    let parts = line.split_once('=').ok_or_else(|| "write a name and its values, such as seed=1..100".to_owned());
    let parameter = parts.and_then(|(name, values)| Parameter::parse(name, values));
    parameter.map_err(|problem| Invalid(format!("in `params`, the line {line:?} is wrong: {problem}")))
}

/// Returns the files in natural order. With `name`, tasks get each of them under that name.
fn input_files(files: &UploadedFiles, field: &str, name: Option<&str>) -> Result<Vec<NamedFile>> {
    let mut files = Vec::from_iter(&files.0);
    files.sort_by_cached_key(|(origin, _)| natural_key(Path::new(origin)));
    files.into_iter().map(|(origin, sha256)| input_file(origin, sha256, field, name)).collect()
}

fn input_file(origin: &str, sha256: &str, field: &str, name: Option<&str>) -> Result<NamedFile> {
    check_input_name(name.unwrap_or(origin)).map_err(|problem| match (name, field) {
        (Some(_), _) => Invalid(format!("in `each_name`, {problem}")),
        (None, "each") => Invalid(format!("in `each`, {problem}; rename the file, or fill in `each_name`")),
        (None, _) => Invalid(format!("in `{field}`, {problem}; rename the file")),
    })?;
    let source =
        FileSource::Stored { sha256: sha256.into(), origin: Some(origin.into()), executable: false, folder: false };
    Ok(NamedFile { name: name.unwrap_or(origin).into(), source })
}

/// Returns for each row the uploaded file whose name is `path`, as that row fills it in.
fn row_files(
    table: &TaskTable,
    path: &str,
    files: &UploadedFiles,
    name: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<NamedFile>> {
    let mut unused = BTreeSet::from_iter(files.0.keys());
    let mut found = Vec::new();
    for (row, origin) in table.paths(path).map_err(|error| error.context("in `each_column`"))?.enumerate() {
        let Some(sha256) = files.0.get(&origin) else {
            bail!(
                Invalid,
                "{} names the file {origin:?}, which is not in `each`; add it there, or correct the cell, which must \
                 have the file's name without a folder",
                table.describe_row(row)
            );
        };
        unused.remove(&origin);
        found.push(input_file(&origin, sha256, "each", name)?);
    }
    let count = counted(unused.len() as u64, "file");
    warnings.extend(unused.first().map(|file| format!("`each` has {count} that no row names, such as {file:?}")));
    Ok(found)
}

async fn read_stored_table(project: &Project, sha256: &str) -> Result<Vec<u8>> {
    let Some((size, mut pieces)) = project.files.find(&download_route(sha256)).await? else {
        bail!(Invalid, "the uploaded `table` has expired; choose it again");
    };
    let limit = MAX_TABLE_BYTES as u64;
    ensure!(size <= limit, Invalid, "the `table` is over {}; split it", size_text(limit));
    let mut bytes = Vec::with_capacity(size as usize);
    while let Some(piece) = pieces.try_next().await? {
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// Describes a finding about the table, with the form's choices in place of the command line's option.
fn describe(Diagnostic { line, problem, fix, .. }: &Diagnostic) -> String {
    let place = if *line == 0 { "in the `table`".into() } else { format!("in line {line} of the `table`") };
    let choices = COMMAS.iter().filter(|(value, ..)| !value.is_empty());
    let fix = choices
        .fold(fix.clone(), |fix, (value, label, _)| fix.replace(&format!("--commas {value}"), &format!("“{label}”")));
    let setting = if fix.contains('“') { ", under `commas`" } else { "" };
    format!("{place}, {problem}; {fix}{setting}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_split_as_by_a_shell_but_have_no_comments() {
        assert_eq!(
            split_arguments("--colour #fff 'a b'\r\n\"\" {x} $HOME").unwrap(),
            ["--colour", "#fff", "a b", "", "{x}", "$HOME"]
        );
        assert!(split_arguments("it's").is_err());
    }
}

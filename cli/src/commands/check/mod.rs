//! `muster check`: reports errors and warnings in a project's files.

mod daemons;
mod file;
mod kinds;

use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::{Result, ensure};
use file::CheckedFile;
use muster_config::{CONFIG_FILE, Severity};
use muster_project::scripts::daemon_warnings::daemon_warnings;
use serde_json::{Value, json};
use std::path::PathBuf;

/// Check the project's files, or the given files
///
/// The exit status is 1 if there are errors, and 0 if there are only warnings.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster check
  muster check new-classes.xml templates/fold_in workflow.toml
  muster check ~/projects/old-boinc-project")]
pub(crate) struct Check {
    /// Any file that muster reads (its kind is detected from its content), or the folder of a muster or BOINC project
    files: Vec<PathBuf>,
}

/// What the check has found, as JSON and as text.
#[derive(Default)]
struct Report {
    files: Vec<Value>,
    findings: Vec<Value>,
    daemons: Vec<Value>,
    text: String,
    errors: u64,
}

impl Check {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut report = Report::default();
        if self.files.is_empty() {
            check_project(context, &mut report).await;
        }
        for path in &self.files {
            match path.join(CONFIG_FILE).exists() {
                true => file::check_folder(path).into_iter().for_each(|file| report.add(file)),
                false => report.add(file::check_file(path)),
            }
        }
        let Report { files, findings, daemons, text, errors } = report;
        let counts = [(files.len() as u64, "file"), (errors, "error"), (findings.len() as u64 - errors, "warning")];
        let [checked, errors_text, warnings] = counts.map(|(count, noun)| counted(count, noun));
        let text = format!("{text}Checked {checked}: {errors_text}, {warnings}.");
        context
            .output
            .result(json!({"ok": errors == 0, "files": files, "findings": findings, "daemons": daemons}), text)?;
        ensure!(errors == 0, "the check found errors; fix them before using these files");
        Ok(())
    }
}

async fn check_project(context: &Context, report: &mut Report) {
    let mut can_open = true;
    for file in file::check_folder(context.folder()) {
        can_open &=
            file.kind != Some("config") || file.findings.iter().all(|finding| finding.severity != Severity::Error);
        report.add(file);
    }
    let mismatches = async {
        let project = context.project().await?;
        project.database.check_writable().await?;
        let mut found = if project.check_config_files().is_ok() { project.setup_warnings().await? } else { Vec::new() };
        found.extend(daemon_warnings(project));
        anyhow::Ok(found)
    };
    match if can_open { mismatches.await } else { Ok(Vec::new()) } {
        Ok(mismatches) => mismatches
            .iter()
            .for_each(|problem| report.add_finding(Severity::Warning, problem, json!({"problem": problem}))),
        Err(error) => {
            report.add_finding(Severity::Error, &format!("{error:#}"), json!({"problem": format!("{error:#}")}))
        }
    }
}

impl Report {
    fn add(&mut self, file: CheckedFile) {
        self.files.push(json!({"file": file.path.display().to_string(), "kind": file.kind}));
        for (object, line) in file.daemons.iter().map(|daemon| daemons::describe(&file.path, daemon)) {
            self.daemons.push(object);
            self.text += &format!("{line}\n");
        }
        for finding in &file.findings {
            let object =
                json!({"file": finding.file, "line": finding.line, "problem": finding.problem, "fix": finding.fix});
            self.add_finding(finding.severity, &finding.to_string(), object);
        }
    }

    fn add_finding(&mut self, severity: Severity, line: &str, mut object: Value) {
        let word = if severity == Severity::Error { "error" } else { "warning" };
        object["severity"] = word.into();
        self.errors += u64::from(severity == Severity::Error);
        self.findings.push(object);
        self.text += &format!("{word}: {}\n", without_control_chars(line));
    }
}

//! `muster check`: reports errors and warnings in a project's files.

mod daemons;
mod file;
mod kinds;

use crate::context::Context;
use crate::output::{counted, without_control_chars};
use anyhow::{Result, ensure};
use daemons::DaemonReport;
use file::CheckedFile;
use muster_config::{CONFIG_FILE, Diagnostic, Severity};
use muster_project::scripts::daemon_warnings::daemon_warnings;
use serde::Serialize;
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
#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    files: Vec<FileReport>,
    findings: Vec<Finding>,
    daemons: Vec<DaemonReport>,
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    errors: u64,
}

#[derive(Serialize)]
struct FileReport {
    file: String,
    kind: Option<&'static str>,
}

/// An error or a warning. One about the project as a whole has no file, line or fix.
#[derive(Default, Serialize)]
struct Finding {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    problem: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    severity: &'static str,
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
        report.ok = report.errors == 0;
        let files = counted(report.files.len() as u64, "file");
        let errors = counted(report.errors, "error");
        let warnings = counted(report.findings.len() as u64 - report.errors, "warning");
        context.output.result(&report, format_args!("{}Checked {files}: {errors}, {warnings}.", report.text))?;
        ensure!(report.ok, "the check found errors; fix them before using these files");
        Ok(())
    }
}

async fn check_project(context: &Context, report: &mut Report) {
    let mut has_broken_config = false;
    for file in file::check_folder(context.folder()) {
        let has_error = file.findings.iter().any(|finding| finding.severity == Severity::Error);
        has_broken_config |= has_error && file.kind == Some("config");
        report.add(file);
    }
    if has_broken_config {
        return;
    }
    let mismatches = async {
        let project = context.project().await?;
        project.database.check_writable().await?;
        let mut found = if project.check_config_files().is_ok() { project.setup_warnings().await? } else { Vec::new() };
        found.extend(daemon_warnings(project));
        anyhow::Ok(found)
    };
    match mismatches.await {
        Ok(mismatches) => mismatches.iter().for_each(|problem| report.add_problem(Severity::Warning, problem)),
        Err(error) => report.add_problem(Severity::Error, &format!("{error:#}")),
    }
}

impl Report {
    fn add(&mut self, checked: CheckedFile) {
        self.files.push(FileReport { file: checked.path.display().to_string(), kind: checked.kind });
        for daemon in &checked.daemons {
            let daemon = DaemonReport::new(&checked.path, daemon);
            self.text += &format!("{}\n", daemon.text());
            self.daemons.push(daemon);
        }
        for diagnostic in checked.findings {
            let text = diagnostic.to_string();
            let Diagnostic { severity, file, line, problem, fix } = diagnostic;
            let finding = Finding { file: Some(file), line: Some(line), problem, fix: Some(fix), ..Finding::default() };
            self.add_finding(severity, &text, finding);
        }
    }

    fn add_problem(&mut self, severity: Severity, problem: &str) {
        self.add_finding(severity, problem, Finding { problem: problem.into(), ..Finding::default() });
    }

    fn add_finding(&mut self, severity: Severity, text: &str, finding: Finding) {
        self.errors += u64::from(severity == Severity::Error);
        let severity = if severity == Severity::Error { "error" } else { "warning" };
        self.findings.push(Finding { severity, ..finding });
        self.text += &format!("{severity}: {}\n", without_control_chars(text));
    }
}

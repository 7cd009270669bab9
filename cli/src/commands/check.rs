//! `muster check`.

use crate::context::Context;
use crate::output::counted;
use anyhow::{Result, ensure};
use muster_config::{Config, Diagnostic, Diagnostics, DumpSpec, Element, JobLimits, Severity};
use muster_plan_classes::Classes;
use serde_json::json;
use std::path::PathBuf;

/// Check the project's files, or the files named; errors exit with 1, warnings do not
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster check\n  muster check new-classes.xml")]
pub(crate) struct Check {
    /// A config.xml, config_aux.xml, plan_class_spec.xml or db_dump_spec.xml, told by its content
    files: Vec<PathBuf>,
}

impl Check {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (mut findings, mut mismatches) = (Vec::new(), Vec::new());
        if self.files.is_empty() {
            let project = context.project().await?;
            findings.clone_from(&project.findings);
            if project.check_files().is_ok() {
                mismatches = project.mismatches().await?;
            }
        }
        for file in &self.files {
            let found = muster_config::load(file, read_any).map_or_else(|found| found, |((), found)| found);
            findings.extend(found.iter().cloned());
        }
        let severity = |it: &Diagnostic| if it.severity == Severity::Error { "error" } else { "warning" };
        let errors = findings.iter().filter(|it| it.severity == Severity::Error).count() as u64;
        let objects = findings.iter().map(|it| {
            json!({"severity": severity(it), "file": it.file, "line": it.line, "problem": it.problem, "fix": it.fix})
        });
        let objects: Vec<_> =
            objects.chain(mismatches.iter().map(|it| json!({"severity": "warning", "problem": it}))).collect();
        let lines = findings.iter().map(|it| format!("{}: {it}\n", severity(it)));
        let lines: String = lines.chain(mismatches.iter().map(|it| format!("warning: {it}\n"))).collect();
        let text =
            format!("{lines}{}, {}.", counted(errors, "error"), counted(objects.len() as u64 - errors, "warning"));
        context.output.result(json!({"ok": errors == 0, "findings": objects}), text)?;
        ensure!(errors == 0, "put the errors right before muster is to use this");
        Ok(())
    }
}

fn read_any(text: &str, found: &mut Diagnostics) -> Option<()> {
    let file = Element::read(text, found)?;
    let top = file.child("config").unwrap_or(&file);
    if file.child("plan_classes").or(file.child("plan_class")).is_some() {
        Classes::read(text, found).map(drop)
    } else if file.child(DumpSpec::ROOT).is_some() {
        DumpSpec::read(text, found).map(drop)
    } else if top.child("max_jobs_in_progress").is_some() && top.child("master_url").is_none() {
        JobLimits::read(text, found).map(drop)
    } else if file.child("boinc").unwrap_or(&file).child("config").is_some() {
        Config::read(text, found).map(drop)
    } else {
        found.error(
            0,
            "it is of no kind that muster reads",
            "give a config.xml, config_aux.xml, plan_class_spec.xml or db_dump_spec.xml",
        );
        None
    }
}

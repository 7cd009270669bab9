//! Finishes an import: tests the scripts, compares the two databases, and lists what was not imported.

use super::ImportProgress;
use crate::importer::{IMPORTED_TABLES, Importer};
use crate::new_project::COPIED_PATHS;
use crate::script_test::{ScriptTestOutcome, test_scripts};
use anyhow::Result;
use muster_config::{CONFIG_FILE, DaemonAction};
use muster_project::operations::audit;
use muster_project::scripts::daemon_warnings::{daemon_warnings, find_database_marker};
use muster_protocol::text::{counted, without_control_chars};
use muster_validator::{ProcessingConfig, Validator};
use serde::Serialize;
use std::fmt;

/// BOINC's name of each table that is compared, and what the report calls it.
const COMPARED_TABLES: [(&str, &str); 7] = [
    ("app", "apps"),
    ("app_version", "versions"),
    ("team", "teams"),
    ("user", "users"),
    ("host", "hosts"),
    ("workunit", "workunits"),
    ("result", "results"),
];

/// What an import prints at its end, and saves in the project's folder.
#[derive(Serialize)]
pub struct ImportReport {
    pub compared: Vec<TotalComparison>,
    /// The problems that make the imported project unfit to serve, apart from mismatches in `compared`.
    pub faults: Vec<String>,
    pub held: Vec<HeldApp>,
    pub notes: Vec<String>,
    /// The rows, tables, files and daemons that were not imported, as lines for the admin.
    pub left_behind: Vec<String>,
}

/// One row count or credit total, in both databases.
#[derive(Serialize)]
pub struct TotalComparison {
    pub what: String,
    pub boinc: f64,
    pub muster: f64,
    /// The part of BOINC's total that was knowingly not imported.
    #[serde(rename = "left_behind")]
    pub skipped: f64,
}

/// An app whose jobs are neither sent nor validated until an admin releases it.
#[derive(Serialize)]
pub struct HeldApp {
    pub app: String,
    #[serde(rename = "why")]
    pub reason: String,
}

impl TotalComparison {
    /// Sums of the same amounts in another order may differ in their last digits.
    fn agrees(&self) -> bool {
        (self.boinc - self.muster - self.skipped).abs() <= 1e-11 * self.boinc.abs().max(1.0)
    }
}

impl ImportReport {
    pub fn is_complete(&self) -> bool {
        self.faults.is_empty() && self.compared.iter().all(TotalComparison::agrees)
    }
}

impl Importer<'_> {
    pub(super) async fn finish(mut self, mut notes: Vec<String>) -> Result<ImportReport> {
        let mut session = self.project.database.write().await?;
        session.record_imported_totals().await?;
        session.commit().await?;
        let held = self.test_apps(&mut notes).await?;
        (self.progress)(ImportProgress { stage: "audit", done: 0, total: None });
        let orphans = self.boinc.results_without_workunit().await?;
        let compared = self.compare(orphans).await?;
        let check_contents = false;
        let violations = match self.is_dry_run {
            true => self.project.database.snapshot().await?.audit().await?,
            false => audit(self.project, check_contents).await?,
        };
        let mut faults = Vec::new();
        for violation in violations {
            faults.push(format!("{}: {}, such as {}", violation.problem, violation.count, violation.example));
        }
        // All reads so far saw one snapshot of BOINC's database. Only a new one shows whether it has changed since.
        self.boinc.start_snapshot().await?;
        if !self.journal.matches(&self.boinc.row_counts().await?) {
            match self.is_dry_run {
                true => notes.push("the project is running; stop it with bin/stop before the real import".into()),
                false => faults.push(
                    "BOINC's database changed during the import; stop the project with bin/stop, and start a new import".into(),
                ),
            }
        }
        notes.extend(self.journal.changes.lines());
        notes.extend(self.project.setup_warnings().await?);
        notes.extend(daemon_warnings(self.project));
        Ok(ImportReport { compared, faults, held, notes, left_behind: self.list_left_behind(orphans)? })
    }

    /// Tests the apps' validator scripts, and holds each app whose scripts do not pass. Returns all held apps in use.
    async fn test_apps(&self, notes: &mut Vec<String>) -> Result<Vec<HeldApp>> {
        let apps = self.project.database.snapshot().await?.apps().await?;
        let mut held = Vec::new();
        for (mut app, done) in apps.into_values().zip(0..) {
            (self.progress)(ImportProgress { stage: "script", done, total: None });
            if app.processing.held.is_none() && app.processing.validator == Validator::Script {
                match test_scripts(self.project, &app).await? {
                    ScriptTestOutcome::Agreed { instances } => notes.push(format!(
                        "{}: its validator scripts agree with BOINC's verdicts on {}",
                        app.name,
                        counted(instances as u64, "result")
                    )),
                    ScriptTestOutcome::Disagreed(reason) => app.processing.held = Some(reason),
                    ScriptTestOutcome::NothingToTest => {
                        app.processing.held =
                            Some("its validator scripts could not be tested, because no validated result still has its outputs".into());
                    }
                }
                let mut session = self.project.database.write().await?;
                session.update_app(&app).await?;
                session.commit().await?;
            }
            let ProcessingConfig { init_script, compare_script, assimilator, .. } = &app.processing;
            let scripts = [init_script, compare_script, assimilator].into_iter().flatten();
            for program in scripts.filter_map(|script| script.first()) {
                if let Some(marker) = find_database_marker(&self.project.folder, program) {
                    let advice = "if it reads BOINC's database, have it read $MUSTER_JOB";
                    notes.push(format!("{}: {program} has {marker:?} in it; {advice}", app.name));
                }
            }
            if let Some(reason) = app.processing.held
                && !app.settings.deprecated
            {
                held.push(HeldApp { app: app.name, reason });
            }
        }
        Ok(held)
    }

    /// Compares the totals of both databases. `orphans` is the number of BOINC's results that have no workunit.
    async fn compare(&mut self, orphans: u64) -> Result<Vec<TotalComparison>> {
        let last_result = self.boinc.highest_id("result").await?;
        let imported = self.project.database.snapshot().await?.imported_row_counts(last_result).await?;
        let mut skipped = self.journal.skipped.clone();
        *skipped.rows.entry("result".into()).or_default() += orphans;
        let columns = [&self.journal.initial_counts, &imported, &skipped];
        let comparison = |what, [boinc, muster, skipped]: [f64; 3]| TotalComparison { what, boinc, muster, skipped };
        let counts = COMPARED_TABLES.map(|(table, what)| {
            comparison(what.into(), columns.map(|counts| counts.rows.get(table).copied().unwrap_or(0) as f64))
        });
        let credit = ["team", "user", "host"].map(|table| {
            let totals = columns.map(|counts| counts.credit.get(table).copied().unwrap_or(0.0));
            comparison(format!("credit of {table}s"), totals)
        });
        Ok(counts.into_iter().chain(credit).collect())
    }

    fn list_left_behind(&self, orphans: u64) -> Result<Vec<String>> {
        let source = self.source;
        let mut lines = Vec::from_iter(self.journal.skip_reasons.lines());
        if orphans > 0 {
            lines.push(format!("results whose workunit is gone: {orphans}"));
        }
        let mut list = |what: &str, items: Vec<String>| {
            if !items.is_empty() {
                lines.push(without_control_chars(&format!("{what}: {}", items.join(", "))));
            }
        };
        let tables = self.journal.initial_counts.rows.iter();
        let tables = tables.filter(|&(table, &rows)| rows > 0 && !IMPORTED_TABLES.contains(&table.as_str()));
        list("tables", tables.map(|(table, rows)| format!("{table} ({rows})")).collect());

        let mut entries = Vec::new();
        for entry in source.folder.read_dir()? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
            let imported_folders = [&source.downloads, &source.uploads, &source.keys];
            let is_imported = path.canonicalize().is_ok_and(|real_path| imported_folders.contains(&&real_path));
            if !is_imported && name != CONFIG_FILE && !COPIED_PATHS.contains(&name.as_str()) {
                entries.push(name);
            }
        }
        entries.sort();
        list("files and folders", entries);

        let enabled = source.config.daemons.iter().filter(|daemon| !daemon.disabled);
        let dropped = enabled.filter(|daemon| matches!(daemon.action(), DaemonAction::Dropped(_)));
        list("daemons and tasks", dropped.map(|daemon| daemon.invocation().name.into()).collect());
        Ok(lines)
    }
}

impl fmt::Display for ImportReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:16}{:>20}{:>20}{:>14}", "", "BOINC", "muster", "left behind")?;
        for row @ TotalComparison { what, boinc, muster, skipped } in &self.compared {
            let digits = if what.starts_with("credit") { 2 } else { 0 };
            let verdict = if row.agrees() { "" } else { "  DIFFERS" };
            write!(f, "\n{what:16}{boinc:>20.digits$}{muster:>20.digits$}{skipped:>14.digits$}{verdict}")?;
        }
        let held = Vec::from_iter(self.held.iter().map(|HeldApp { app, reason }| format!("{app}: {reason}")));
        for (heading, lines) in [
            ("Faults", &self.faults),
            ("Held apps, whose results are kept but not judged", &held),
            ("Notes", &self.notes),
            ("Left behind", &self.left_behind),
        ] {
            if !lines.is_empty() {
                write!(f, "\n\n{heading}:")?;
                lines.iter().try_for_each(|line| write!(f, "\n  - {line}"))?;
            }
        }
        Ok(())
    }
}

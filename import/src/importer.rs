//! Reads BOINC's tables page by page, and keeps the journal of what has been imported.

use crate::source_project::SourceProject;
use anyhow::{Result, ensure};
use muster_db::Session;
use muster_db::import::{BoincDatabase, BoincRow, RowCounts};
use muster_project::Project;
use muster_protocol::text::without_control_chars;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The tables whose rows are imported. Rows of these tables that cannot be imported are reported individually.
pub(super) const IMPORTED_TABLES: [&str; 24] = [
    "platform",
    "app",
    "app_version",
    "team",
    "team_delta",
    "credit_team",
    "user",
    "consent",
    "consent_type",
    "credit_user",
    "user_deleted",
    "host",
    "host_app_version",
    "host_deleted",
    "user_submit",
    "user_submit_app",
    "batch",
    "job_file",
    "batch_file_assoc",
    "assignment",
    "workunit",
    "result",
    "msg_from_host",
    "msg_to_host",
];

/// How far the import has come in one stage, which is usually a table.
pub struct ImportProgress {
    pub stage: &'static str,
    pub done: u64,
    pub total: Option<u64>,
}

/// What has been imported so far. It is stored with every page, so that an interrupted import can continue.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    /// The counts and totals of BOINC's database when the import began.
    #[serde(rename = "census")]
    pub(super) initial_counts: RowCounts,
    /// For each table, the last key read and the number of rows read so far.
    #[serde(rename = "reached")]
    cursors: BTreeMap<String, (i64, u64)>,
    pub(super) last_download: String,
    pub(super) downloads: u64,
    /// The rows and credit that were not imported, which the final comparison allows for.
    #[serde(rename = "left")]
    pub(super) skipped: RowCounts,
    #[serde(rename = "why_left")]
    pub(super) skip_reasons: ReportNotes,
    /// What was imported, but differs from what BOINC had.
    pub(super) changes: ReportNotes,
}

/// Messages for the report, each with the number of cases and the first case.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ReportNotes(BTreeMap<String, (u64, String)>);

impl ReportNotes {
    pub(super) fn add(&mut self, remark: &str, case: impl ToString) {
        self.0.entry(remark.into()).or_insert_with(|| (0, without_control_chars(&case.to_string()))).0 += 1;
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(remark, (count, case))| match count {
            1 => format!("{remark}: {case}"),
            _ => format!("{remark}: {case} and {} more", count - 1),
        })
    }
}

impl Journal {
    pub(super) fn skip_row(&mut self, table: &str, row: &BoincRow, reason: &str, case: impl ToString) {
        *self.skipped.rows.entry(table.into()).or_default() += 1;
        *self.skipped.credit.entry(table.into()).or_default() += row.number("total_credit");
        self.skip_reasons.add(reason, case);
    }

    /// Whether the imported tables are unchanged since the import began. The web site's tables may keep changing.
    pub(super) fn matches(&self, current: &RowCounts) -> bool {
        let RowCounts { rows, credit, last_change } = &self.initial_counts;
        IMPORTED_TABLES.iter().all(|&table| rows.get(table) == current.rows.get(table))
            && (credit, last_change) == (&current.credit, &current.last_change)
    }
}

/// The importer, which copies BOINC's rows and files into the project and journals its progress.
pub(super) struct Importer<'a> {
    pub(super) project: &'a Project,
    pub(super) source: &'a SourceProject,
    pub(super) boinc: BoincDatabase,
    pub(super) journal: Journal,
    pub(super) is_dry_run: bool,
    pub(super) progress: &'a dyn Fn(ImportProgress),
}

impl<'a> Importer<'a> {
    pub(super) async fn resume(
        project: &'a Project,
        source: &'a SourceProject,
        mut boinc: BoincDatabase,
        is_dry_run: bool,
        progress: &'a dyn Fn(ImportProgress),
    ) -> Result<Importer<'a>> {
        let counts = boinc.row_counts().await?;
        let earlier: Option<Journal> = project.database.read().await?.import_journal().await?;
        ensure!(
            earlier.as_ref().is_none_or(|journal| journal.matches(&counts)),
            "BOINC's database has changed since this import began; stop the project with bin/stop, then import it \
             again, into a new folder and an empty database"
        );
        let journal = earlier.unwrap_or(Journal { initial_counts: counts, ..Journal::default() });
        Ok(Importer { project, source, boinc, journal, is_dry_run, progress })
    }

    /// Reads the table's next page. Its rows count as imported from the next [`Importer::commit`] on.
    pub(super) async fn next_page(&mut self, table: &'static str, limit: usize) -> Result<Option<Vec<BoincRow>>> {
        let key = match table {
            "user_submit" => "user_id",
            "user_deleted" => "userid",
            "host_deleted" => "hostid",
            _ => "id",
        };
        let (after, done) = self.journal.cursors.get(table).copied().unwrap_or((0, 0));
        let total = self.journal.initial_counts.rows.get(table).copied().unwrap_or(0);
        (self.progress)(ImportProgress { stage: table, done, total: Some(total) });
        let rows = self.boinc.page(table, key, after, limit).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.journal.cursors.insert(table.into(), (last.integer(key), done + rows.len() as u64));
        Ok(Some(rows))
    }

    pub(super) async fn commit(&self, mut session: Session) -> Result<()> {
        session.store_import_journal(&self.journal).await?;
        Ok(session.commit().await?)
    }
}

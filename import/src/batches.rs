//! Imports remote submitters, their batches and their files.

use crate::accounts::{ROWS_PER_PAGE, single_line};
use crate::importer::Importer;
use anyhow::{Context, Result};
use muster_db::import::BoincRow;
use muster_db::{BatchState, NamedBatch, Session, SubmitterAccount};
use muster_model::ShareLimits;
use muster_protocol::{AppId, AssociationId, BatchId, Time, UserId};

impl Importer<'_> {
    pub(super) async fn import_submitters(&mut self) -> Result<()> {
        while let Some(rows) = self.next_page("user_submit", ROWS_PER_PAGE).await? {
            let users = rows.iter().map(|row| row.integer("user_id"));
            let permits = self.boinc.rows_grouped_by("user_submit_app", "user_id", users).await?;
            let mut session = self.project.database.write().await?;
            for row in &rows {
                let id = UserId(row.integer("user_id"));
                let Some(account) = session.lock_user(id).await? else {
                    self.journal.skip_reasons.add("submitters whose account is gone", format!("user {id}"));
                    continue;
                };
                let ascii_name =
                    account.user.name.chars().filter(char::is_ascii_alphanumeric).take(40).collect::<String>();
                let name =
                    format!("{}-{id}", if ascii_name.is_empty() { "user".into() } else { ascii_name.to_lowercase() });
                let permits = || permits.get(&id.0).into_iter().flatten();
                if row.flag("manage_all") || permits().any(|permit| permit.flag("manage")) {
                    self.journal
                        .changes
                        .add("submitters who managed others' batches, and need --operator for that", &name);
                }
                let apps = (!row.flag("submit_all"))
                    .then(|| permits().map(|permit| AppId(permit.integer("app_id"))).collect());
                let queued_jobs = Some(row.size("max_jobs_in_progress")).filter(|&max_jobs| max_jobs > 0);
                let shares = row.number("quota").round().clamp(1.0, 1e12) as u64;
                let limits = ShareLimits { queued_jobs, ..ShareLimits::default() };
                let account = SubmitterAccount { user: id, apps };
                let linked = session.store_linked_submitter(&name, shares, &limits, &account).await?;
                linked.with_context(|| format!("user {id} is listed as a submitter twice"))?;
            }
            self.commit(session).await?;
        }
        Ok(())
    }

    pub(super) async fn import_batches(&mut self) -> Result<()> {
        let apps = self.project.database.snapshot().await?.apps().await?;
        while let Some(rows) = self.next_page("batch", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            for row in &rows {
                let id = BatchId(row.id());
                let app = AppId(row.integer("app_id"));
                if !apps.contains_key(&app) {
                    self.journal.skip_reasons.add("batches whose app is gone", format!("batch {id}"));
                    continue;
                }
                let state = match row.integer("state") {
                    0 => BatchState::AwaitsJobs,
                    3 => BatchState::Aborted,
                    4 => BatchState::Retired,
                    _ => BatchState::InProgress,
                };
                let association = paying_association(&mut session, row).await?;
                let name = single_line(row, "name");
                // BOINC retires an expired batch only if its admin runs a script for that, and batch_stats.php keeps a
                // turnaround time in this column. So a time in the past must not cause a batch's outputs to be deleted.
                let expire_time = row.time("expire_time");
                let expires_at = Some(expire_time).filter(|&at| at > muster_project::now());
                if expires_at.is_none() && expire_time > Time(0) && state != BatchState::Retired {
                    self.journal.changes.add(
                        "batches whose expiry had passed, and which stay until they are retired",
                        format!("batch {id}"),
                    );
                }
                let created_at = row.time("create_time");
                let batch = NamedBatch { id, app, association, name, state, expires_at, created_at };
                session.store_named_batch(&batch).await?;
            }
            self.commit(session).await?;
        }
        self.import_job_files().await
    }

    /// Imports the `delete_time` of submitters' files. A file that has one is kept until then, and afterwards only
    /// while jobs use it.
    async fn import_job_files(&mut self) -> Result<()> {
        while let Some(rows) = self.next_page("job_file", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            for row in rows.iter().filter(|row| row.time("delete_time") > Time(0)) {
                let name = row.text("name");
                let Some(file) = session.named_downloads(&[&name]).await?.remove(&name) else { continue };
                session.release_names(&[&name]).await?;
                session.name_downloads(&[&file], Some(row.time("delete_time"))).await?;
            }
            self.commit(session).await?;
        }
        Ok(())
    }
}

/// Returns the association (a submitter within a group of shares) that the batch's usage is charged to.
async fn paying_association(session: &mut Session, batch: &BoincRow) -> Result<AssociationId> {
    let Some(submitter) = session.submitter_with_account(UserId(batch.integer("user_id"))).await? else {
        return Ok(AssociationId::PROJECT);
    };
    Ok(session.associations_of(submitter.id).await?.into_keys().next().unwrap_or(AssociationId::PROJECT))
}

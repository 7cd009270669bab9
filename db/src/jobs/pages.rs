//! Locks and loads the jobs at the heads of queues. Rounds that run side by side pass over each other's jobs.

use super::loading::COLUMNS;
use crate::driver::{Row, RowSet, params};
use crate::session::submission_info::LIMITS_REVISION_COLUMN;
use crate::{Result, Session};
use futures::future::try_join_all;
use muster_scheduler::{QueueEntry, QueuePage};
use muster_validator::Job;
use std::collections::HashSet;

/// A part of a queue that has been read.
pub struct LockedPage {
    pub page: QueuePage,
    /// All its entries in order, including those whose jobs are purged or locked by another transaction.
    pub entries: Vec<QueueEntry>,
    pub reaches_end: bool,
}

impl Session {
    /// Locks the first `wanted` jobs of each page that no other transaction has locked. Returns the pages, which must be
    /// of different queues, and those of the jobs that this session had not loaded.
    pub async fn lock_pages(&mut self, pages: &[QueuePage]) -> Result<(Vec<LockedPage>, Vec<Job>)> {
        let select = format!(
            "SELECT queue_id, position, job_id, {COLUMNS}, {LIMITS_REVISION_COLUMN} FROM queue_entries CROSS JOIN jobs
            WHERE queue_id = $1 AND position > $2 AND jobs.id = job_id ORDER BY position LIMIT $3"
        );
        let lock = self.dialect().lock_or_skip(select, "jobs");
        let lock_page = |page: &QueuePage| self.query(&lock, params![page.queue, page.after, page.wanted]);
        let locked = try_join_all(pages.iter().map(lock_page)).await?;
        let mut ends = Vec::new();
        let mut new_rows = Vec::new();
        let mut seen = HashSet::new();
        for (&page, rows) in pages.iter().zip(locked) {
            ends.push((page, rows.get(page.wanted - 1).map(read_entry).transpose()?));
            for row in rows {
                let job = row.get("id")?;
                if !self.loaded.jobs.contains_key(&job) && seen.insert(job) {
                    new_rows.push(row);
                }
            }
        }
        let (earlier, jobs) = tokio::try_join!(self.entries_before(&ends), self.read_jobs(new_rows))?;
        jobs.iter().for_each(|job| self.loaded.remember(job));
        let complete = |(page, last): (QueuePage, Option<QueueEntry>)| {
            let entries = earlier.iter().filter(|entry| entry.queue == page.queue).copied().chain(last).collect();
            LockedPage { page, entries, reaches_end: last.is_none() }
        };
        Ok((ends.into_iter().map(complete).collect(), jobs))
    }

    /// Lists each page's entries before the given one, or else up to the end of its queue.
    async fn entries_before(&self, ends: &[(QueuePage, Option<QueueEntry>)]) -> Result<Vec<QueueEntry>> {
        let find = "SELECT queue_id, position, job_id FROM given CROSS JOIN queue_entries
            WHERE queue_id = given.queue AND position > given.low AND position < given.high";
        let set = RowSet::of(ends)
            .column("queue", |(page, _)| page.queue)
            .column("low", |(page, _)| page.after)
            .column("high", |(_, last)| last.map_or(i64::MAX, |entry| entry.position));
        let mut entries = self.query_set(find, set).await?.iter().map(read_entry).collect::<Result<Vec<_>>>()?;
        entries.sort_unstable_by_key(|entry| entry.position);
        Ok(entries)
    }
}

pub(super) fn read_entry(row: &Row) -> Result<QueueEntry> {
    Ok(QueueEntry { queue: row.get("queue_id")?, position: row.get("position")?, job: row.get("job_id")? })
}

//! `muster batch fetch --follow`: fetches each task as it finishes, for as long as `batch wait` would wait.

use super::index::Index;
use super::saving::{Counts, TaskSaver};
use super::wait::{self, Ending};
use crate::context::{Context, stop_on_signal};
use crate::{output, progress};
use anyhow::{Result, bail};
use indicatif::ProgressBar;
use muster_project::index::{CellStyle, IndexRow};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Updating the index rewrites all of it, so the pause afterwards is this many times as long as the update.
const INDEX_PAUSE_FACTOR: u32 = 20;
/// The index is updated sooner once this many rows wait, which bounds the memory that they take.
const MAX_PENDING_ROWS: usize = 20_000;

pub(super) struct Follower<'a> {
    saver: &'a TaskSaver<'a>,
    columns: Vec<String>,
    style: CellStyle,
    /// The rows of the tasks that were saved since the index was last updated.
    pending: BTreeMap<u64, IndexRow>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(saver: &'a TaskSaver<'a>, columns: Vec<String>, style: CellStyle) -> Follower<'a> {
        Follower { saver, columns, style, pending: BTreeMap::new() }
    }

    /// Saves the tasks that finish after the place `after` in the feed, until waiting for the batch ends.
    pub(super) async fn run(mut self, context: &Context, after: u64) -> Result<()> {
        let TaskSaver { client, batch, .. } = *self.saver;
        client.keep_retrying();
        let interrupted = stop_on_signal()?;
        let ended = CancellationToken::new();
        let bar = progress::bar("Following", 0);
        let watch = async {
            let _guard = ended.drop_guard_ref();
            wait::until_end(context, client, batch, None, &bar).await
        };
        let both = futures::future::try_join(watch, self.save_finished(after, &ended, &bar));
        let outcome = interrupted.run_until_cancelled(both).await;
        self.update_index()?;
        let Some(outcome) = outcome else { bail!("the fetch was interrupted; run it again to continue") };
        // The signals stay caught, so they must now end the process as they otherwise would.
        tokio::spawn(async move {
            interrupted.cancelled().await;
            std::process::exit(1);
        });
        let (Ending { stall, .. }, ()) = outcome?;
        output::warn(stall);
        Ok(())
    }

    async fn save_finished(&mut self, mut after: u64, ended: &CancellationToken, bar: &ProgressBar) -> Result<()> {
        let TaskSaver { client, batch, .. } = *self.saver;
        let mut next_update_at = Instant::now();
        while !ended.is_cancelled() {
            let page = client.finished(batch, after, self.saver.extras(true)).await?;
            after = page.next;
            for task in &page.tasks {
                let row = self.saver.save(task, &mut Counts::default(), bar).await?;
                self.pending.insert(task.task, row);
            }
            if Instant::now() >= next_update_at || self.pending.len() >= MAX_PENDING_ROWS {
                let started = Instant::now();
                let rows = bar.suspend(|| self.update_index())?;
                next_update_at = Instant::now() + INDEX_PAUSE_FACTOR * started.elapsed();
                // A task can be purged once it is marked as fetched, so its row is written first.
                self.saver.mark_fetched(rows.values()).await?;
            }
            if page.tasks.is_empty() {
                ended.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await;
            }
        }
        Ok(())
    }

    /// Writes the pending rows to the index, and returns them.
    fn update_index(&mut self) -> Result<BTreeMap<u64, IndexRow>> {
        let rows = std::mem::take(&mut self.pending);
        if rows.is_empty() {
            return Ok(rows);
        }
        // Tasks that were added to the batch meanwhile may have further columns.
        for column in rows.values().flat_map(|row| row.cells.keys()) {
            if !self.columns.contains(column) {
                self.columns.push(column.clone());
            }
        }
        let mut index = Index::begin(self.saver.folder, &self.columns, self.style)?;
        rows.values().try_for_each(|row| index.add(row))?;
        index.finish().map(|_| rows)
    }
}

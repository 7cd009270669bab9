//! The queues in which jobs with unsent instances stand, and the cursors that pass a user's own siblings.

use crate::catalog::QUEUES_REVISION;
use crate::credit::{HOST, USER};
use crate::seam::{Row, Set, params};
use crate::{Result, Session};
use muster_protocol::{HostId, JobId, QueueId, UserId};
use muster_scheduler::{Cursor, Entry, Owner, Page, Stock};
use std::collections::BTreeSet;

#[derive(Default)]
pub(crate) struct QueueChanges {
    pub(crate) retries: Vec<(QueueId, JobId)>,
    spent: Vec<Entry>,
    drained: Vec<QueueId>,
    cursors: Vec<Cursor>,
}

impl From<&Stock> for QueueChanges {
    fn from(stock: &Stock) -> QueueChanges {
        let spent = stock.spent_entries().to_vec();
        QueueChanges { retries: Vec::new(), spent, drained: stock.drained_queues(), cursors: stock.moved_cursors() }
    }
}

impl Session {
    pub async fn queue_entries(&mut self, page: Page, limit: usize) -> Result<Vec<Entry>> {
        let find = "SELECT position, job_id FROM queue_entries WHERE queue_id = $1 AND position > $2
            ORDER BY position LIMIT $3";
        let rows = self.query(find, params![page.queue, page.after, limit]).await?;
        let entry =
            |row: &Row| Ok(Entry { queue: page.queue, position: row.get("position")?, job: row.get("job_id")? });
        rows.iter().map(entry).collect()
    }

    pub async fn cursors_of(&mut self, owners: &[Owner]) -> Result<Vec<Cursor>> {
        let find = "SELECT owner_kind, owner_id, queue_id, position FROM given CROSS JOIN queue_cursors
            WHERE owner_kind = given.kind AND owner_id = given.id";
        let set = Set::of(owners).column("kind", |&it| owner_key(it).0).column("id", |&it| owner_key(it).1);
        let cursor = |row: &Row| {
            let id = row.get("owner_id")?;
            let by_user = row.get::<String>("owner_kind")? == USER;
            let owner = if by_user { Owner::User(UserId(id)) } else { Owner::Host(HostId(id)) };
            Ok(Cursor { owner, queue: row.get("queue_id")?, position: row.get("position")? })
        };
        self.query_set(find, set).await?.iter().map(cursor).collect()
    }

    pub(crate) async fn add_entries(&mut self, entries: &[Entry]) -> Result<()> {
        self.insert("queue_entries", entry_keys(entries).column("job_id", |entry| entry.job)).await
    }

    /// Makes every server read the open queues again.
    pub(crate) async fn announce_queues(&mut self) -> Result<()> {
        self.reserve(QUEUES_REVISION, 1).await.map(drop)
    }

    /// Returns whether any queue was opened or closed.
    pub(crate) async fn store_queue_changes(&mut self, changes: QueueChanges) -> Result<bool> {
        let remove = "DELETE FROM queue_entries WHERE (queue_id, position) IN (SELECT queue_id, position FROM given)";
        self.query_set(remove, entry_keys(&changes.spent)).await?;
        let cursors = Set::of(&changes.cursors)
            .column("owner_kind", |cursor| owner_key(cursor.owner).0)
            .column("owner_id", |cursor| owner_key(cursor.owner).1)
            .column("queue_id", |cursor| cursor.queue)
            .column("position", |cursor| cursor.position);
        let replace = "ON CONFLICT (owner_kind, owner_id, queue_id) DO UPDATE SET position = excluded.position";
        self.upsert("queue_cursors", cursors, replace).await?;

        // Appending under the queue's lock makes its positions appear in order, which cursors rely on, and
        // keeps a queue from being closed on an entry that is not yet committed.
        let touched: BTreeSet<_> = changes.retries.iter().map(|it| it.0).chain(changes.drained.clone()).collect();
        let touched: Vec<_> = touched.into_iter().collect();
        let lock = "SELECT queues.id, open, last_position FROM given CROSS JOIN queues WHERE queues.id = given.id
            ORDER BY queues.id FOR UPDATE OF queues";
        let (mut entries, mut extended, mut opened) = (Vec::new(), Vec::new(), false);
        for row in self.query_set(lock, Set::of(&touched).column("id", |id| *id)).await? {
            let (queue, last) = (row.get("id")?, row.get::<i64>("last_position")?);
            let jobs = changes.retries.iter().filter(|retry| retry.0 == queue);
            let added: Vec<_> =
                jobs.zip(last + 1..).map(|(&(_, job), position)| Entry { queue, position, job }).collect();
            extended.extend(added.last().copied());
            opened |= !added.is_empty() && !row.get::<bool>("open")?;
            entries.extend(added);
        }
        self.add_entries(&entries).await?;
        let set = Set::of(&extended).column("id", |last| last.queue).column("last_position", |last| last.position);
        self.update("queues", 1, set.column("open", |_| true)).await?;
        Ok(self.close_empty_queues(&changes.drained).await? || opened)
    }

    /// Returns whether any was closed.
    pub(crate) async fn close_empty_queues(&mut self, queues: &[QueueId]) -> Result<bool> {
        let close = "UPDATE queues SET open = FALSE WHERE id IN (SELECT id FROM given) AND open
            AND NOT EXISTS (SELECT 1 FROM queue_entries WHERE queue_id = queues.id) RETURNING id";
        let closed = self.query_set(close, Set::of(queues).column("id", |id| *id)).await?;
        let closed = closed.iter().map(|row| row.get("id")).collect::<Result<Vec<QueueId>>>()?;
        let forget = "DELETE FROM queue_cursors WHERE queue_id IN (SELECT id FROM given)";
        self.query_set(forget, Set::of(&closed).column("id", |id| *id)).await?;
        Ok(!closed.is_empty())
    }

    /// Removes up to `limit` entries from the head of a queue, and returns how many.
    pub(crate) async fn drop_entries(&mut self, queue: QueueId, limit: usize) -> Result<usize> {
        let head = self.queue_entries(Page { queue, after: 0, wanted: limit }, limit).await?;
        let remove = "DELETE FROM queue_entries WHERE queue_id = $1 AND position <= $2";
        self.query(remove, params![queue, head.last().map_or(0, |entry| entry.position)]).await?;
        Ok(head.len())
    }
}

fn entry_keys(entries: &[Entry]) -> Set<'_, Entry> {
    Set::of(entries).column("queue_id", |entry| entry.queue).column("position", |entry| entry.position)
}

fn owner_key(owner: Owner) -> (&'static str, i64) {
    match owner {
        Owner::User(user) => (USER, user.0),
        Owner::Host(host) => (HOST, host.0),
    }
}

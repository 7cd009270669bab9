//! Stores the queues of jobs with unsent instances, and the cursors that skip jobs which a user or host has had.
//! A submission has one queue for each *lane*: its new jobs, and each priority, version, kind or class that they
//! enter later.

use super::pages::read_entry;
use crate::credit::totals::{HOST, USER};
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::{BatchId, HostId, JobId, QueueId, SubmissionId, UserId, VersionId};
use muster_scheduler::{InstanceOwner, QueueCursor, QueueEntry, QueuePage, WorkingSet};
use muster_validator::{Job, Lane, VersionKind};
use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct QueueChanges<'a> {
    /// Jobs that must join the queue of their lane.
    pub(crate) joining: Vec<&'a Job>,
    removed: Vec<QueueEntry>,
    drained: Vec<QueueId>,
    cursors: Vec<QueueCursor>,
}

impl From<&WorkingSet> for QueueChanges<'_> {
    fn from(working_set: &WorkingSet) -> Self {
        QueueChanges {
            joining: Vec::new(),
            removed: working_set.exhausted_entries().to_vec(),
            drained: working_set.drained_queues(),
            cursors: working_set.moved_cursors(),
        }
    }
}

/// Describes the queue for one lane of a submission.
pub(crate) struct QueueSpec {
    pub(crate) submission: SubmissionId,
    pub(crate) lane: Lane,
    pub(crate) batch: BatchId,
}

impl Session {
    pub async fn queue_entries(&mut self, page: QueuePage, limit: usize) -> Result<Vec<QueueEntry>> {
        let find = "SELECT queue_id, position, job_id FROM queue_entries WHERE queue_id = $1 AND position > $2
            ORDER BY position LIMIT $3";
        self.query(find, params![page.queue, page.after, limit]).await?.iter().map(read_entry).collect()
    }

    /// Returns the last position, from `start` on, whose job has a lower id than `boundary`. The queue must be in order
    /// of job id. It is searched by bisection, since it has no index on job ids.
    pub async fn last_position_before(&mut self, start: QueueEntry, boundary: JobId) -> Result<i64> {
        let queue = start.queue;
        let last = self.query_one("SELECT last_position FROM queues WHERE id = $1", params![queue]).await?;
        let mut low = start.position;
        let mut high = last.map_or(Ok(low), |row| row.get("last_position"))?;
        while low < high {
            let middle = low + (high - low) / 2;
            match self.queue_entries(QueuePage { queue, after: middle, wanted: 1 }, 1).await?.pop() {
                Some(next) if next.job < boundary => low = next.position,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    pub async fn cursors_of(&self, owners: &[InstanceOwner]) -> Result<Vec<QueueCursor>> {
        let find = "SELECT owner_kind, owner_id, queue_id, position FROM given CROSS JOIN queue_cursors
            WHERE owner_kind = given.kind AND owner_id = given.id";
        let set =
            RowSet::of(owners).column("kind", |&owner| owner_key(owner).0).column("id", |&owner| owner_key(owner).1);
        let cursor = |row: &Row| {
            let id = row.get("owner_id")?;
            let by_user = row.get::<String>("owner_kind")? == USER;
            let owner = if by_user { InstanceOwner::User(UserId(id)) } else { InstanceOwner::Host(HostId(id)) };
            Ok(QueueCursor { owner, queue: row.get("queue_id")?, position: row.get("position")? })
        };
        self.query_set(find, set).await?.iter().map(cursor).collect()
    }

    pub(crate) async fn add_entries(&mut self, entries: &[QueueEntry]) -> Result<()> {
        self.insert("queue_entries", entry_keys(entries).column("job_id", |entry| entry.job)).await
    }

    /// Returns whether any queue was opened or closed.
    pub(crate) async fn store_queue_changes(&mut self, changes: QueueChanges<'_>) -> Result<bool> {
        let remove = "DELETE FROM queue_entries WHERE (queue_id, position) IN (SELECT queue_id, position FROM given)";
        self.execute_set(remove, entry_keys(&changes.removed)).await?;
        let cursors = RowSet::of(&changes.cursors)
            .column("owner_kind", |cursor| owner_key(cursor.owner).0)
            .column("owner_id", |cursor| owner_key(cursor.owner).1)
            .column("queue_id", |cursor| cursor.queue)
            .column("position", |cursor| cursor.position);
        let replace = "ON CONFLICT (owner_kind, owner_id, queue_id) DO UPDATE SET position = excluded.position";
        self.upsert("queue_cursors", cursors, replace).await?;

        let opened = self.append(&changes.joining).await?;
        // Waiting for the lock first keeps a queue from being closed on an entry that is not yet committed.
        let select = "SELECT queues.id FROM given CROSS JOIN queues WHERE queues.id = given.id";
        let lock = self.dialect().lock_in_order(select, "queues", "queues.id");
        self.query_set(&lock, RowSet::of_ids(&changes.drained)).await?;
        Ok(self.close_empty_queues(&changes.drained).await? || opened)
    }

    /// Appends jobs to the queues of their lanes. Doing so under a queue's lock makes its positions appear in order,
    /// which cursors rely on. Returns whether any queue was opened.
    async fn append(&mut self, jobs: &[&Job]) -> Result<bool> {
        let mut by_lane = BTreeMap::<_, Vec<_>>::new();
        for &job in jobs {
            by_lane.entry((job.submission, job.progress.lane)).or_default().push(job);
        }
        let lanes: Vec<_> = by_lane
            .iter()
            .map(|(&(submission, lane), jobs)| QueueSpec { submission, lane, batch: jobs[0].batch })
            .collect();
        let mut queues = self.lock_lanes(&lanes).await?;
        if queues.len() < lanes.len() {
            self.add_queues(&lanes).await?;
            queues = self.lock_lanes(&lanes).await?;
        }
        let mut entries = Vec::new();
        let mut extended = Vec::new();
        let mut opened = false;
        for row in queues {
            let queue = row.get("id")?;
            let last = row.get::<i64>("last_position")?;
            let jobs = by_lane.remove(&(row.get("submission_id")?, read_lane(&row)?)).unwrap_or_default();
            for (job, position) in jobs.iter().zip(last + 1..) {
                entries.push(QueueEntry { queue, position, job: job.id });
            }
            extended.push((queue, last + jobs.len() as i64));
            opened |= !row.get::<bool>("open")?;
        }
        self.add_entries(&entries).await?;
        let set = RowSet::of(&extended)
            .key("id", |&(queue, _)| queue)
            .column("last_position", |&(_, position)| position)
            .column("open", |_| true);
        self.update("queues", set).await?;
        Ok(opened)
    }

    async fn lock_lanes(&mut self, lanes: &[QueueSpec]) -> Result<Vec<Row>> {
        let select = "SELECT id, open, last_position, given.* FROM given CROSS JOIN queues
            WHERE (queues.submission_id, queues.lane_again, queues.lane_boost, queues.lane_class, queues.lane_version, queues.lane_kind)
                = (given.submission_id, given.lane_again, given.lane_boost, given.lane_class, given.lane_version, given.lane_kind)";
        let lock = self.dialect().lock_in_order(select, "queues", "id");
        let set = RowSet::of(lanes).column("submission_id", |queue| queue.submission);
        self.query_set(&lock, with_lane(set, |queue| queue.lane)).await
    }

    /// Creates the missing queues, closed and empty. Returns the id reserved for the first lane.
    pub(crate) async fn add_queues(&mut self, lanes: &[QueueSpec]) -> Result<QueueId> {
        let first = self.reserve("queues", lanes.len() as u64).await?;
        let numbered: Vec<_> = lanes.iter().zip(first..).collect();
        let set = RowSet::of(&numbered)
            .column("id", |&(_, id)| id)
            .column("submission_id", |(queue, _)| queue.submission)
            .column("batch_id", |(queue, _)| queue.batch);
        self.upsert("queues", with_lane(set, |(queue, _)| queue.lane), "ON CONFLICT DO NOTHING").await?;
        Ok(QueueId(first))
    }

    /// Closes those of `queues` that are empty. Returns whether any was closed.
    pub(crate) async fn close_empty_queues(&mut self, queues: &[QueueId]) -> Result<bool> {
        let or_fail = self.dialect().or_fail();
        let in_given_ids = self.dialect().in_given_ids();
        let close = format!(
            "UPDATE {or_fail} queues SET open = FALSE WHERE id {in_given_ids} AND open
            AND NOT EXISTS (SELECT 1 FROM queue_entries WHERE queue_id = queues.id) RETURNING id"
        );
        let closed = self.query_set(&close, RowSet::of_ids(queues)).await?;
        let closed = closed.iter().map(|row| row.get("id")).collect::<Result<Vec<QueueId>>>()?;
        let forget = format!("DELETE FROM queue_cursors WHERE queue_id {in_given_ids}");
        self.execute_set(&forget, RowSet::of_ids(&closed)).await?;
        self.delete_spreads(&closed).await?;
        Ok(!closed.is_empty())
    }

    /// Removes up to `limit` entries from the head of a queue, and returns how many.
    pub(crate) async fn drop_entries(&mut self, queue: QueueId, limit: usize) -> Result<usize> {
        let head = self.queue_entries(QueuePage { queue, after: 0, wanted: limit }, limit).await?;
        let remove = "DELETE FROM queue_entries WHERE queue_id = $1 AND position <= $2";
        self.execute(remove, params![queue, head.last().map_or(0, |entry| entry.position)]).await?;
        Ok(head.len())
    }
}

pub(crate) fn with_lane<'a, T>(set: RowSet<'a, T>, lane: impl Fn(&T) -> Lane) -> RowSet<'a, T> {
    set.column("lane_again", |item| lane(item).requeued)
        .column("lane_boost", |item| lane(item).boost)
        .column("lane_class", |item| lane(item).class.unwrap_or(0))
        .column("lane_version", |item| lane(item).version.unwrap_or(VersionId(0)))
        .column("lane_kind", |item| lane(item).kind.map_or(VersionId(0), |VersionKind(version)| version))
}

pub(crate) fn read_lane(row: &Row) -> Result<Lane> {
    let version = |column| row.get(column).map(|id| Some(id).filter(|&id| id != VersionId(0)));
    Ok(Lane {
        requeued: row.get("lane_again")?,
        boost: row.get("lane_boost")?,
        class: Some(row.get("lane_class")?).filter(|&class| class != 0),
        version: version("lane_version")?,
        kind: version("lane_kind")?.map(VersionKind),
    })
}

fn entry_keys(entries: &[QueueEntry]) -> RowSet<'_, QueueEntry> {
    RowSet::of(entries).column("queue_id", |entry| entry.queue).column("position", |entry| entry.position)
}

fn owner_key(owner: InstanceOwner) -> (&'static str, i64) {
    match owner {
        InstanceOwner::User(user) => (USER, user.0),
        InstanceOwner::Host(host) => (HOST, host.0),
    }
}

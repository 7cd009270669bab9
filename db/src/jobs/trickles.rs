//! Stores trickle messages from and to running instances.

use crate::driver::{Json, Row, RowSet, params};
use crate::{DueRange, Result, Session};
use muster_protocol::reply::TrickleDown;
use muster_protocol::request::Trickle;
use muster_protocol::{HostId, Time, md5_hex};
use muster_validator::TrickleHandler;
use std::collections::HashMap;

const COLUMNS: &str = "id, host_id, upward, instance_name, variety, body, handled, outcome, handle_at, created_at";

pub struct StoredTrickle {
    pub id: i64,
    pub host: HostId,
    /// Whether the message came from the host.
    pub upward: bool,
    pub instance_name: String,
    pub variety: String,
    pub text: String,
    pub handled: bool,
    /// The outcome that the message's handler reported.
    pub outcome: Option<String>,
    pub handle_at: Option<Time>,
    pub created_at: Time,
}

impl Session {
    /// Stores trickle-up messages, skipping any that the same host has sent before.
    pub async fn add_trickles_up(&mut self, trickles: &[(HostId, &Trickle)], now: Time) -> Result<()> {
        if trickles.is_empty() {
            return Ok(());
        }
        let numbered: Vec<_> = trickles.iter().zip(self.reserve("trickles", trickles.len() as u64).await?..).collect();
        let digest = |Trickle { instance_name, written_at, variety, text }: &Trickle| {
            md5_hex(format!("{instance_name}\n{}\n{variety}\n{text}", written_at.0))
        };
        let set = RowSet::of(&numbered)
            .column("id", |(_, id)| *id)
            .column("host_id", |((host, _), _)| *host)
            .column("instance_name", |((_, trickle), _)| &trickle.instance_name)
            .column("variety", |((_, trickle), _)| &trickle.variety)
            .column("body", |((_, trickle), _)| &trickle.text)
            .column("digest", |((_, trickle), _)| digest(trickle))
            .column("upward", |_| true)
            .column("handle_at", |_| now)
            .column("created_at", |_| now);
        self.upsert("trickles", set, "ON CONFLICT DO NOTHING").await
    }

    pub async fn add_trickle_down(&mut self, host: HostId, trickle: &TrickleDown) -> Result<i64> {
        let id = self.reserve("trickles", 1).await?;
        let insert = "INSERT INTO trickles (id, host_id, upward, instance_name, variety, body, created_at)
            VALUES ($1, $2, FALSE, $3, '', $4, $5)";
        self.execute(insert, params![id, host, &trickle.instance_name, &trickle.text, trickle.sent_at]).await?;
        Ok(id)
    }

    /// Returns the hosts' pending trickle-down messages and marks them handled, so that each is delivered at most once.
    pub async fn take_trickles_down(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, Vec<TrickleDown>>> {
        let find = "SELECT trickles.id, host_id, instance_name, body, created_at FROM given CROSS JOIN trickles
            WHERE host_id = given.id AND NOT upward AND NOT handled ORDER BY trickles.id";
        let mut trickles = HashMap::<_, Vec<_>>::new();
        let mut ids = Vec::<i64>::new();
        for row in self.query_set(find, RowSet::of_ids(hosts)).await? {
            let instance_name = row.get("instance_name")?;
            let sent_at = row.get("created_at")?;
            let text = row.get("body")?;
            trickles.entry(row.get("host_id")?).or_default().push(TrickleDown { instance_name, sent_at, text });
            ids.push(row.get("id")?);
        }
        self.update("trickles", RowSet::of_ids(&ids).column("handled", |_| true)).await?;
        Ok(trickles)
    }

    pub async fn trickles(&mut self, after: i64, limit: usize) -> Result<Vec<StoredTrickle>> {
        let find = format!("SELECT {COLUMNS} FROM trickles WHERE id > $1 ORDER BY id LIMIT $2");
        self.query(&find, params![after, limit]).await?.iter().map(read_trickle).collect()
    }

    /// Returns the messages of a variety that are due for its handler, earliest due time first.
    pub async fn due_trickles(&mut self, variety: &str, range: DueRange) -> Result<Vec<StoredTrickle>> {
        let find = format!(
            "SELECT {COLUMNS} FROM trickles WHERE variety = $1 AND handle_at <= $2 AND (handle_at, id) > ($3, $4)
            ORDER BY handle_at, id LIMIT $5"
        );
        let DueRange { after: (after_time, after_id), until, limit } = range;
        let rows = self.query(&find, params![variety, until, after_time, after_id, limit]).await?;
        rows.iter().map(read_trickle).collect()
    }

    /// Marks a message handled. Returns false if it was already handled.
    pub async fn mark_handled(&mut self, trickle: i64) -> Result<bool> {
        let mark = "UPDATE trickles SET handled = TRUE, handle_at = NULL WHERE id = $1 AND NOT handled RETURNING id";
        Ok(self.query_one(mark, params![trickle]).await?.is_some())
    }

    pub async fn store_trickle_outcome(&mut self, trickle: i64, outcome: &str) -> Result<()> {
        self.execute("UPDATE trickles SET outcome = $2 WHERE id = $1", params![trickle, outcome]).await
    }

    /// Removes up to `limit` handled messages, and returns how many.
    pub async fn purge_trickles(&mut self, before: Time, limit: usize) -> Result<usize> {
        let remove = "DELETE FROM trickles
            WHERE id IN (SELECT id FROM trickles WHERE handled AND created_at <= $1 LIMIT $2) RETURNING id";
        Ok(self.query(remove, params![before, limit]).await?.len())
    }

    pub async fn trickle_handlers(&mut self) -> Result<Vec<(String, TrickleHandler)>> {
        let rows = self.query("SELECT variety, handler FROM trickle_handlers ORDER BY variety", params![]).await?;
        rows.iter().map(|row| Ok((row.get("variety")?, row.json("handler")?))).collect()
    }

    pub async fn set_trickle_handler(&mut self, variety: &str, handler: Option<&TrickleHandler>) -> Result<()> {
        self.execute("DELETE FROM trickle_handlers WHERE variety = $1", params![variety]).await?;
        let set =
            RowSet::of(handler.as_slice()).column("variety", |_| variety).column("handler", |&handler| Json(handler));
        self.insert("trickle_handlers", set).await
    }
}

fn read_trickle(row: &Row) -> Result<StoredTrickle> {
    Ok(StoredTrickle {
        id: row.get("id")?,
        host: row.get("host_id")?,
        upward: row.get("upward")?,
        instance_name: row.get("instance_name")?,
        variety: row.get("variety")?,
        text: row.get("body")?,
        handled: row.get("handled")?,
        outcome: row.optional("outcome")?,
        handle_at: row.optional("handle_at")?,
        created_at: row.get("created_at")?,
    })
}

//! Messages from running tasks, and to them.

use crate::seam::{Row, Set, params};
use crate::{Result, Session};
use muster_protocol::reply::TrickleDown;
use muster_protocol::request::Trickle;
use muster_protocol::{HostId, Time, md5_hex};
use std::collections::HashMap;

pub struct TrickleListing {
    pub id: i64,
    pub host: HostId,
    pub upward: bool,
    pub instance_name: String,
    pub variety: String,
    pub text: String,
    pub handled: bool,
    pub created_at: Time,
}

impl Session {
    /// One that its host has sent before is left out.
    pub async fn add_trickles_up(&mut self, trickles: &[(HostId, &Trickle)], now: Time) -> Result<()> {
        if trickles.is_empty() {
            return Ok(());
        }
        let numbered: Vec<_> = trickles.iter().zip(self.reserve("trickles", trickles.len() as u64).await?..).collect();
        let digest =
            |it: &Trickle| md5_hex(format!("{}\n{}\n{}\n{}", it.instance_name, it.written_at.0, it.variety, it.text));
        let set = Set::of(&numbered)
            .column("id", |(_, id)| *id)
            .column("host_id", |((host, _), _)| *host)
            .column("instance_name", |((_, trickle), _)| &trickle.instance_name)
            .column("variety", |((_, trickle), _)| &trickle.variety)
            .column("body", |((_, trickle), _)| &trickle.text)
            .column("digest", |((_, trickle), _)| digest(trickle))
            .column("upward", |_| true)
            .column("created_at", |_| now);
        self.upsert("trickles", set, "ON CONFLICT DO NOTHING").await
    }

    pub async fn add_trickle_down(&mut self, host: HostId, trickle: &TrickleDown) -> Result<i64> {
        let id = self.reserve("trickles", 1).await?;
        let insert = "INSERT INTO trickles (id, host_id, upward, instance_name, variety, body, created_at)
            VALUES ($1, $2, FALSE, $3, '', $4, $5)";
        self.query(insert, params![id, host, &trickle.instance_name, &trickle.text, trickle.sent_at]).await?;
        Ok(id)
    }

    /// Marks them handled, so each is delivered at most once.
    pub async fn take_trickles_down(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, Vec<TrickleDown>>> {
        let find = "SELECT trickles.id, host_id, instance_name, body, created_at FROM given CROSS JOIN trickles
            WHERE host_id = given.id AND NOT upward AND NOT handled ORDER BY trickles.id";
        let (mut trickles, mut ids) = (HashMap::<_, Vec<_>>::new(), Vec::<i64>::new());
        for row in self.query_set(find, Set::of(hosts).column("id", |id| *id)).await? {
            let (instance_name, sent_at, text) = (row.get("instance_name")?, row.get("created_at")?, row.get("body")?);
            trickles.entry(row.get("host_id")?).or_default().push(TrickleDown { instance_name, sent_at, text });
            ids.push(row.get("id")?);
        }
        self.update("trickles", 1, Set::of(&ids).column("id", |id| *id).column("handled", |_| true)).await?;
        Ok(trickles)
    }

    pub async fn trickles(&mut self, after: i64, limit: usize) -> Result<Vec<TrickleListing>> {
        let find = "SELECT id, host_id, upward, instance_name, variety, body, handled, created_at FROM trickles
            WHERE id > $1 ORDER BY id LIMIT $2";
        let trickle = |row: &Row| {
            Ok(TrickleListing {
                id: row.get("id")?,
                host: row.get("host_id")?,
                upward: row.get("upward")?,
                instance_name: row.get("instance_name")?,
                variety: row.get("variety")?,
                text: row.get("body")?,
                handled: row.get("handled")?,
                created_at: row.get("created_at")?,
            })
        };
        self.query(find, params![after, limit]).await?.iter().map(trickle).collect()
    }
}

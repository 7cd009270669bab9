//! Lists hosts for display, with their owners, their error counts and the reasons why they last got no work.

use super::sent_instances::last_sent_subquery;
use crate::accounts::hosts::{HOST_COLUMNS, WITH_CREDIT, read_known_host};
use crate::credit::leaderboards::read_rank_position;
use crate::driver::{Json, RowSet, params};
use crate::{KnownHost, RankPosition, Result, Session};
use muster_protocol::{HostId, Time, UserId};
use std::collections::HashMap;

pub struct HostListing {
    pub known: KnownHost,
    pub paid_instances: u64,
    /// Instances that failed, were invalid or timed out.
    pub errors: u64,
    pub last_error_at: Option<Time>,
    pub last_sent_at: Option<Time>,
    /// When the host last got no work, and the reasons.
    pub refusal: Option<(Time, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostOrder {
    Newest,
    MostErrors,
    LatestError,
    /// The given user's hosts, most recently contacted first.
    OfUser(UserId),
}

impl Session {
    pub async fn hosts_in_order(
        &mut self,
        order: HostOrder,
        after: RankPosition,
        limit: usize,
    ) -> Result<Vec<RankPosition>> {
        let (figure, id, rows) = match order {
            HostOrder::Newest => ("id", "id", "hosts WHERE TRUE".into()),
            HostOrder::MostErrors => ("errors", "host_id", "host_errors WHERE TRUE".into()),
            HostOrder::LatestError => ("erred_at", "host_id", "host_errors WHERE TRUE".into()),
            HostOrder::OfUser(user) => ("contacted_at", "id", format!("hosts WHERE user_id = {user}")),
        };
        let find = format!(
            "SELECT {figure} AS figure, {id} AS id FROM {rows} AND {figure} <= $1 AND ({figure}, {id}) < ($1, $2)
            ORDER BY 1 DESC, 2 DESC LIMIT $3"
        );
        self.query(&find, params![after.value as i64, after.id, limit]).await?.iter().map(read_rank_position).collect()
    }

    /// Returns the hosts in the order given, omitting unknown ids.
    pub async fn host_listings(&mut self, ids: &[HostId]) -> Result<Vec<HostListing>> {
        let last_sent = last_sent_subquery("TRUE");
        let find = format!(
            "SELECT {HOST_COLUMNS}, situation, profile, paid_instances, errors, erred_at, refused_at, reasons,
                {last_sent} AS last_sent_at
            FROM given CROSS JOIN hosts LEFT JOIN credit ON {WITH_CREDIT}
            LEFT JOIN host_profiles ON host_profiles.host_id = hosts.id LEFT JOIN host_errors ON host_errors.host_id = hosts.id
            LEFT JOIN refusals ON refusals.host_id = hosts.id WHERE hosts.id = given.id"
        );
        let mut found = HashMap::new();
        for row in self.query_set(&find, RowSet::of_ids(ids)).await? {
            let listing = HostListing {
                known: read_known_host(&row)?,
                paid_instances: row.get("paid_instances")?,
                errors: row.optional("errors")?.unwrap_or(0),
                last_error_at: row.optional("erred_at")?,
                last_sent_at: row.optional("last_sent_at")?,
                refusal: row.optional("refused_at")?.zip(row.json("reasons")?),
            };
            found.insert(listing.known.host.id, listing);
        }
        Ok(ids.iter().filter_map(|id| found.remove(id)).collect())
    }

    /// Stores why each host got no work. The hosts must be locked.
    pub async fn store_refusals(&mut self, refusals: &[(HostId, Vec<String>)], now: Time) -> Result<()> {
        let set = RowSet::of(refusals)
            .column("host_id", |&(host, _)| host)
            .column("refused_at", |_| now)
            .column("reasons", |(_, reasons)| Json(reasons));
        let replace =
            "ON CONFLICT (host_id) DO UPDATE SET refused_at = excluded.refused_at, reasons = excluded.reasons";
        self.upsert("refusals", set, replace).await
    }
}

//! Lists the instances that were sent to a host or to a user's hosts, newest first.

use crate::driver::{Row, params};
use crate::{Result, Session};
use muster_protocol::{HostId, InstanceKey, JobId, Time, UserId};
use std::cmp::{Ordering, Reverse};

/// A position in a list of sent instances, used for paging.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SentPosition {
    pub at: Time,
    pub host: HostId,
    pub instance: InstanceKey,
}

const MAX_KEY: InstanceKey = InstanceKey { job: JobId(i64::MAX), number: 0 };
const MIN_KEY: InstanceKey = InstanceKey { job: JobId(0), number: 0 };

/// The conditions of the two partial indexes that together cover all sent instances.
pub(super) const INDEX_CONDITIONS: [&str; 2] =
    ["state = 'in_progress'", "sent_at IS NOT NULL AND state <> 'in_progress'"];

/// Builds a subquery for when the current `hosts` row was last sent an instance that meets `condition`.
pub(crate) fn last_sent_subquery(condition: &str) -> String {
    let [in_progress, past] = INDEX_CONDITIONS.map(|part| {
        format!(
            "SELECT max(sent_at) AS latest FROM instances WHERE instances.host_id = hosts.id AND {part} AND {condition}"
        )
    });
    format!("(SELECT max(latest) FROM ({in_progress} UNION ALL {past}) AS parts)")
}

impl SentPosition {
    pub const LATEST: SentPosition = SentPosition { at: Time::NEVER, host: HostId(0), instance: MIN_KEY };
}

impl Session {
    pub async fn sent_to_host(
        &mut self,
        host: HostId,
        before: SentPosition,
        limit: usize,
    ) -> Result<Vec<SentPosition>> {
        let bound = match host.cmp(&before.host) {
            Ordering::Less => MAX_KEY,
            Ordering::Equal => before.instance,
            Ordering::Greater => MIN_KEY,
        };
        let order = "ORDER BY sent_at DESC, job_id DESC, number DESC LIMIT $5";
        let [in_progress, past] = INDEX_CONDITIONS.map(|part| {
            format!(
                "SELECT * FROM (SELECT sent_at, job_id, number FROM instances
                WHERE host_id = $1 AND {part} AND (sent_at, job_id, number) < ($2, $3, $4) {order}) AS part"
            )
        });
        let find = format!("{in_progress} UNION ALL {past} {order}");
        let read = |row: &Row| Ok(SentPosition { at: row.get("sent_at")?, host, instance: row.instance_key()? });
        self.query(&find, params![host, before.at, bound.job, bound.number, limit]).await?.iter().map(read).collect()
    }

    /// Lists a user's instances by merging the lists of the user's hosts, since an index by user would slow every
    /// round.
    pub async fn sent_to_user(
        &mut self,
        user: UserId,
        before: SentPosition,
        limit: usize,
    ) -> Result<Vec<SentPosition>> {
        let newest = last_sent_subquery("sent_at <= $2 - CASE WHEN hosts.id > $3 THEN 1 ELSE 0 END");
        let find = format!(
            "SELECT id, coalesce({newest}, 0) AS newest FROM hosts WHERE user_id = $1 ORDER BY newest DESC, id DESC LIMIT $4"
        );
        let mut merged = Vec::<SentPosition>::new();
        // Fetch one extra host, because the host of `before` may have no instances left.
        for row in self.query(&find, params![user, before.at, before.host, limit + 1]).await? {
            let newest = SentPosition { at: row.get("newest")?, host: row.get("id")?, instance: MAX_KEY };
            if merged.len() == limit && merged.last().is_some_and(|last| *last > newest) {
                break;
            }
            merged.extend(self.sent_to_host(newest.host, before, limit).await?);
            merged.sort_unstable_by_key(|&position| Reverse(position));
            merged.truncate(limit);
        }
        Ok(merged)
    }
}

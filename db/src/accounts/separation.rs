//! Provides what the scheduler needs to keep a job's instances apart: where hosts are, and which other hosts are
//! active. A group of hosts (a `Deferral`), such as those on one network, may leave a job to hosts outside the group.
//! The group's bookmark in a queue lets its hosts skip the jobs that they have left.

use super::hosts::{HOST_COLUMNS, WITH_CREDIT, read_known_host};
use crate::driver::{Row, RowSet, params};
use crate::{KnownHost, Result, Session};
use muster_model::HostOrigin;
use muster_protocol::{HostId, QueueId, Time, UserId};
use muster_scheduler::Deferral;
use muster_validator::VersionKind;
use std::collections::HashSet;

const HOUR_MILLIS: i64 = 3_600_000;
/// The `owner_kind` values under which bookmarks are stored in `queue_cursors`.
const NETWORK: &str = "network";
const UNPROVEN: &str = "unproven";
const KIND: &str = "kind";
/// The number of recently active hosts that are searched for ones that have run a given platform and plan class.
const MAX_HOSTS_SEARCHED: usize = 8192;
/// Selects up to `$3` hosts that have called since the time `$2`, whose hour is `$1`. The most recent hour comes first.
pub(super) const LATEST_CALLERS: &str = "SELECT id FROM hosts
    WHERE contacted_hour > 0 AND contacted_hour >= $1 AND contacted_at >= $2
    ORDER BY contacted_hour DESC, id DESC LIMIT $3";

/// Returns the value of `hosts.contacted_hour` for a time.
pub(crate) fn hour_of(time: Time) -> i64 {
    time.0.div_euclid(HOUR_MILLIS)
}

impl Session {
    /// Returns the digests of each host's computer and network. A host that does not exist is listed with neither.
    pub async fn origins_of(&self, hosts: &[HostId]) -> Result<Vec<(HostId, HostOrigin)>> {
        let find = "SELECT given.id, coalesce(computer, 0) AS computer, coalesce(network, 0) AS network
            FROM given LEFT JOIN hosts ON hosts.id = given.id";
        let rows = self.query_set(find, RowSet::of_ids(hosts)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, read_origin(row)?))).collect()
    }

    /// Returns hosts outside the group that have called since `since`, the most recent hour first.
    pub async fn active_hosts_outside(&mut self, group: Deferral, since: Time, limit: usize) -> Result<Vec<HostId>> {
        let mut parameters = params![hour_of(since), since, limit];
        let is_outside = match group {
            Deferral::Network(network) => {
                parameters.extend(params![network]);
                "network <> $4"
            }
            Deferral::LacksKind(kind) => return self.active_hosts_for_kind(kind, since, limit).await,
            Deferral::Unproven => {
                "(SELECT valid - invalid - timed_out FROM account_records WHERE account_records.user_id = hosts.user_id) > 0"
            }
        };
        let find = format!(
            "SELECT id FROM hosts WHERE contacted_hour > 0 AND contacted_hour >= $1 AND contacted_at >= $2 AND {is_outside}
            ORDER BY contacted_hour DESC, id DESC LIMIT $3"
        );
        self.query(&find, parameters).await?.iter().map(|row| row.get("id")).collect()
    }

    /// Returns hosts that have called since `since` and may be able to run `kind`, which is a platform and plan class
    /// of an app. Hosts that have had such a version come first, so that a rare platform is found among many hosts.
    async fn active_hosts_for_kind(&mut self, kind: VersionKind, since: Time, limit: usize) -> Result<Vec<HostId>> {
        let experienced = format!(
            "SELECT id FROM ({LATEST_CALLERS}) AS latest WHERE (
                SELECT 1 FROM records CROSS JOIN versions CROSS JOIN versions AS kinds
                WHERE records.host_id = latest.id AND versions.id = records.version_id AND kinds.id = $4
                    AND (versions.app_id, versions.platform, versions.plan_class)
                        = (kinds.app_id, kinds.platform, kinds.plan_class)
                LIMIT 1
            ) IS NOT NULL LIMIT $5"
        );
        let hour = hour_of(since);
        let mut rows = self.query(&experienced, params![hour, since, MAX_HOSTS_SEARCHED, kind.0, limit / 2]).await?;
        rows.extend(self.query(LATEST_CALLERS, params![hour, since, limit / 2]).await?);
        let mut hosts = rows.iter().map(|row| row.get("id")).collect::<Result<Vec<HostId>>>()?;
        let mut seen = HashSet::new();
        hosts.retain(|&host| seen.insert(host));
        Ok(hosts)
    }

    pub async fn known_hosts_among(&mut self, hosts: &[HostId]) -> Result<Vec<KnownHost>> {
        let find = format!(
            "SELECT {HOST_COLUMNS}, situation, profile FROM given CROSS JOIN hosts LEFT JOIN credit ON {WITH_CREDIT}
            LEFT JOIN host_profiles ON host_profiles.host_id = hosts.id WHERE hosts.id = given.id"
        );
        self.query_set(&find, RowSet::of_ids(hosts)).await?.iter().map(read_known_host).collect()
    }

    /// Returns the queue position to which the group's hosts skip, past the jobs that they leave to others, or 0 if
    /// there is none.
    pub async fn bookmark(&mut self, queue: QueueId, group: Deferral) -> Result<i64> {
        let find = "SELECT position FROM queue_cursors WHERE owner_kind = $1 AND owner_id = $2 AND queue_id = $3";
        let (kind, id) = owner_key(group);
        self.query_one(find, params![kind, id, queue]).await?.map_or(Ok(0), |row| row.get("position"))
    }

    pub async fn store_bookmarks(&mut self, bookmarks: &[(QueueId, Deferral, i64)]) -> Result<()> {
        let set = RowSet::of(bookmarks)
            .column("owner_kind", |&(_, group, _)| owner_key(group).0)
            .column("owner_id", |&(_, group, _)| owner_key(group).1)
            .column("queue_id", |&(queue, ..)| queue)
            .column("position", |&(.., position)| position);
        let replace = "ON CONFLICT (owner_kind, owner_id, queue_id) DO UPDATE SET position = excluded.position";
        self.upsert("queue_cursors", set, replace).await
    }

    /// Erases the origins of the user's hosts, and their networks' bookmarks. The hosts must be locked.
    pub(crate) async fn erase_origins(&mut self, user: UserId) -> Result<()> {
        let remove_bookmarks = "DELETE FROM queue_cursors WHERE owner_kind = $2 AND owner_id IN (SELECT network FROM hosts WHERE user_id = $1)";
        self.execute(remove_bookmarks, params![user, NETWORK]).await?;
        let clear =
            "UPDATE hosts SET computer = 0, network = 0, contacted_hour = 0, expected_by = 0 WHERE user_id = $1";
        self.execute(clear, params![user]).await
    }
}

pub(crate) fn read_origin(row: &Row) -> Result<HostOrigin> {
    Ok(HostOrigin {
        computer: Some(row.get("computer")?).filter(|&digest| digest != 0),
        network: Some(row.get("network")?).filter(|&digest| digest != 0),
    })
}

fn owner_key(group: Deferral) -> (&'static str, i64) {
    match group {
        Deferral::Network(network) => (NETWORK, network),
        Deferral::Unproven => (UNPROVEN, 0),
        Deferral::LacksKind(VersionKind(version)) => (KIND, version.0),
    }
}

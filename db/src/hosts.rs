//! Hosts, and the instances that they hold.

use crate::credit::{HOST, read_totals};
use crate::seam::{Json, Row, Set};
use crate::{Result, Session};
use muster_protocol::{HostId, Time, UserId};
use muster_scheduler::{Caller, Held, Host, Marks, Recognition};
use muster_validator::Failures;
use std::collections::HashMap;

pub(crate) const HOST_COLUMNS: &str = "hosts.id, hosts.user_id, sequence, contacted_at, created_at, hosts.cpid,
    hosts.hardware, profile, total, recent, updated_at";
pub(crate) const WITH_CREDIT: &str = "credit.holder_kind = 'host' AND credit.holder_id = hosts.id";

impl Session {
    pub async fn lock_hosts(&mut self, ids: &[HostId]) -> Result<Vec<Host>> {
        self.lock_hosts_where("hosts.id = given.id", Set::of(ids).column("id", |id| *id)).await
    }

    /// Each user's newest host with the one mark, and newest with the other.
    pub async fn lock_hosts_marked(&mut self, marks: &[(UserId, Marks)]) -> Result<Vec<Host>> {
        let newest = "hosts.id IN (
            (SELECT max(id) FROM hosts AS own WHERE own.user_id = given.user_id AND own.cpid = given.cpid),
            (SELECT max(id) FROM hosts AS own WHERE own.user_id = given.user_id AND own.hardware = given.hardware))";
        let set = Set::of(marks)
            .column("user_id", |(user, _)| *user)
            .column("cpid", |(_, marks)| &marks.cpid)
            .column("hardware", |(_, marks)| &marks.hardware);
        self.lock_hosts_where(newest, set).await
    }

    async fn lock_hosts_where<T>(&mut self, condition: &'static str, set: Set<'_, T>) -> Result<Vec<Host>> {
        let find = format!(
            "SELECT {HOST_COLUMNS} FROM given CROSS JOIN hosts CROSS JOIN credit WHERE {condition} AND {WITH_CREDIT}
            ORDER BY hosts.id FOR UPDATE OF hosts"
        );
        self.query_set(&find, set).await?.iter().map(read_host).collect()
    }

    /// The first of `count` consecutive ids.
    pub async fn reserve_host_ids(&mut self, count: u64) -> Result<HostId> {
        self.reserve("hosts", count).await.map(HostId)
    }

    pub async fn store_hosts(&mut self, callers: &[&Caller], now: Time) -> Result<()> {
        let (mut new, mut changed, mut same) = (Vec::new(), Vec::new(), Vec::new());
        for caller in callers {
            match (caller.recognition, caller.description_changed) {
                (Recognition::New, _) => new.push(&caller.host),
                (_, true) => changed.push(&caller.host),
                (_, false) => same.push(&caller.host),
            }
        }
        let created = description(&new).column("user_id", |host| host.user).column("created_at", |it| it.created_at);
        self.insert("hosts", created).await?;
        self.open_credit(HOST, &new.iter().map(|host| host.id.0).collect::<Vec<_>>(), now).await?;
        self.update("hosts", 1, description(&changed)).await?;
        // Writing only these columns leaves the indexes alone.
        self.update("hosts", 1, contact(&same)).await
    }

    pub async fn held_by(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, Vec<Held>>> {
        let find = "SELECT given.id, name, number, canonical, failures FROM given CROSS JOIN instances CROSS JOIN jobs
            WHERE host_id = given.id AND state = 'in_progress' AND jobs.id = job_id";
        let mut held = HashMap::<_, Vec<_>>::new();
        for row in self.query_set(find, Set::of(hosts).column("id", |id| *id)).await? {
            held.entry(row.get("id")?).or_default().push(Held {
                job_name: row.get("name")?,
                number: row.get("number")?,
                job_has_answer: row.maybe::<u32>("canonical")?.is_some(),
                job_failures: Failures(row.get("failures")?),
            });
        }
        Ok(held)
    }
}

fn contact<'a>(hosts: &'a [&'a Host]) -> Set<'a, &'a Host> {
    Set::of(hosts)
        .column("id", |host| host.id)
        .column("sequence", |host| host.sequence)
        .column("contacted_at", |host| host.contacted_at)
}

fn description<'a>(hosts: &'a [&'a Host]) -> Set<'a, &'a Host> {
    contact(hosts)
        .column("cpid", |host| &host.marks.cpid)
        .column("hardware", |host| &host.marks.hardware)
        .column("profile", |host| Json(&host.profile))
}

pub(crate) fn read_host(row: &Row) -> Result<Host> {
    Ok(Host {
        id: row.get("id")?,
        user: row.get("user_id")?,
        sequence: row.get("sequence")?,
        marks: Marks { cpid: row.get("cpid")?, hardware: row.get("hardware")? },
        profile: row.json("profile")?,
        created_at: row.get("created_at")?,
        contacted_at: row.get("contacted_at")?,
        credit: read_totals(row)?,
    })
}

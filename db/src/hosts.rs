//! Loads and stores hosts, and finds the instances that they have in progress.

use crate::credit::read_totals;
use crate::seam::{Json, Row, Set, params};
use crate::separation::{hour_of, read_origin};
use crate::{Payee, Result, Session};
use muster_model::{Host, Marks};
use muster_protocol::request::{HostProfile, Request, Situation};
use muster_protocol::{HostId, Time, UserId, md5_hex};
use muster_scheduler::{Caller, Held, Recognition, Tenancy};
use muster_validator::Failures;
use std::collections::{BTreeSet, HashMap};

pub(crate) const HOST_COLUMNS: &str = "hosts.id, hosts.user_id, sequence, contacted_at, hosts.created_at, hosts.cpid,
    hosts.hardware, model, computer, network, hosts.settings, profile_digest, total, recent, updated_at";
/// The join condition for a host's credit. A writer must use `LEFT JOIN`, or PostgreSQL would treat the two constants
/// as a key and start the join from `credit`.
pub(crate) const WITH_CREDIT: &str = "credit.holder_kind = 'host' AND credit.holder_id = hosts.id AND for_app = 0";

/// A host with the profile and state that it last reported.
pub struct KnownHost {
    pub host: Host,
    pub profile: HostProfile,
    pub situation: Situation,
}

struct Contact<'a> {
    host: &'a Host,
    situation: &'a Situation,
    profile: String,
    profile_digest: String,
}

impl Session {
    /// Returns a page of the hosts that have called since `since`.
    pub async fn known_hosts(&mut self, after: HostId, since: Time, limit: usize) -> Result<Vec<KnownHost>> {
        let find = format!(
            "SELECT {HOST_COLUMNS}, situation, profile FROM hosts CROSS JOIN credit CROSS JOIN host_profiles
            WHERE id > $1 AND holder_id > $1 AND host_id > $1 AND contacted_at >= $2 AND {WITH_CREDIT} AND host_id = id ORDER BY id LIMIT $3"
        );
        self.query(&find, params![after, since, limit]).await?.iter().map(read_known_host).collect()
    }

    pub async fn known_host(&mut self, id: HostId) -> Result<Option<KnownHost>> {
        let next = self.known_hosts(HostId(id.0.saturating_sub(1)), Time(0), 1).await?.pop();
        Ok(next.filter(|known| known.host.id == id))
    }

    /// Stores the host's settings.
    pub async fn change_host(&mut self, host: &Host) -> Result<()> {
        self.execute("UPDATE hosts SET settings = $2 WHERE id = $1", params![host.id, Json(&host.settings)]).await
    }

    /// For each user and fingerprint, locks the user's newest host with that CPID and newest host with that hardware.
    pub async fn lock_hosts_marked(&mut self, fingerprints: &[(UserId, Marks)]) -> Result<Vec<Host>> {
        let newest = "SELECT
            (SELECT max(id) FROM hosts WHERE hosts.user_id = given.user_id AND hosts.cpid = given.cpid) AS by_cpid,
            (SELECT max(id) FROM hosts WHERE hosts.user_id = given.user_id AND hosts.hardware = given.hardware) AS by_hardware
            FROM given";
        let set = Set::of(fingerprints)
            .column("user_id", |(user, _)| *user)
            .column("cpid", |(_, fingerprint)| &fingerprint.cpid)
            .column("hardware", |(_, fingerprint)| &fingerprint.hardware);
        let mut ids = BTreeSet::new();
        for row in self.query_set(newest, set).await? {
            ids.extend([row.maybe::<HostId>("by_cpid")?, row.maybe("by_hardware")?].into_iter().flatten());
        }
        self.lock_hosts(&Vec::from_iter(ids)).await
    }

    pub async fn lock_hosts(&mut self, ids: &[HostId]) -> Result<Vec<Host>> {
        let find = format!(
            "SELECT {HOST_COLUMNS} FROM given CROSS JOIN hosts LEFT JOIN credit ON {WITH_CREDIT} WHERE hosts.id = given.id
            ORDER BY hosts.id FOR UPDATE OF hosts"
        );
        let mut hosts = Vec::new();
        for row in self.query_set(&find, Set::of_ids(ids)).await? {
            self.as_loaded.profile_digests.insert(row.get("id")?, row.get("profile_digest")?);
            hosts.push(read_host(&row)?);
        }
        Ok(hosts)
    }

    /// Reserves `count` consecutive host ids and returns the first.
    pub async fn reserve_host_ids(&mut self, count: u64) -> Result<HostId> {
        self.reserve("hosts", count).await.map(HostId)
    }

    pub async fn store_hosts(&mut self, callers: &[(&Request, &Caller)], now: Time) -> Result<()> {
        let mut new = Vec::new();
        let mut changed = Vec::new();
        let mut same = Vec::new();
        for (request, Caller { host, recognition, marks_changed, .. }) in callers {
            let profile = Json(&request.profile).to_text();
            let contact = Contact { host, situation: &request.situation, profile_digest: md5_hex(&profile), profile };
            match self.as_loaded.profile_digests.get(&host.id) {
                _ if *recognition == Recognition::New => new.push(contact),
                Some(digest) if *digest == contact.profile_digest && !marks_changed => same.push(contact),
                _ => changed.push(contact),
            }
        }
        let created = description(&new)
            .column("user_id", |contact| contact.host.user)
            .column("created_at", |contact| contact.host.created_at);
        self.insert("hosts", created).await?;
        self.open_credit(Payee::Host, &new.iter().map(|contact| contact.host.id.0).collect::<Vec<_>>(), now).await?;
        self.update("hosts", 1, description(&changed)).await?;
        // Writing only the contact columns avoids updating the indexes.
        self.update("hosts", 1, contact(&same)).await?;
        let is_in_new_hour = |caller: &&Caller| caller.previous_contact.is_some_and(|at| hour_of(at) != hour_of(now));
        let hourly: Vec<_> =
            callers.iter().map(|&(_, caller)| caller).filter(is_in_new_hour).map(|caller| caller.host.id).collect();
        self.update("hosts", 1, Set::of_ids(&hourly).column("contacted_hour", |_| hour_of(now))).await?;
        changed.append(&mut new);
        let profiles = Set::of(&changed)
            .column("host_id", |contact| contact.host.id)
            .column("profile", |contact| &contact.profile);
        self.upsert("host_profiles", profiles, "ON CONFLICT (host_id) DO UPDATE SET profile = excluded.profile").await
    }

    pub async fn held_by(&mut self, hosts: &[HostId]) -> Result<HashMap<HostId, Vec<Held>>> {
        let find = "SELECT host_id, job_id, number, resource, memory, name, app_id, submission_id, canonical, failures
            FROM instances CROSS JOIN jobs
            WHERE host_id IN (SELECT id FROM given) AND state = 'in_progress' AND jobs.id = job_id";
        let mut held = HashMap::<_, Vec<_>>::new();
        for row in self.query_set(find, Set::of_ids(hosts)).await? {
            let exclusive = self.commons(row.get("submission_id")?).await?.traits.is_exclusive();
            held.entry(row.get("host_id")?).or_default().push(Held {
                key: row.instance_key()?,
                job_name: row.get("name")?,
                tenancy: Tenancy {
                    app: row.get("app_id")?,
                    resource: row.get("resource")?,
                    memory: row.get("memory")?,
                    exclusive,
                },
                job_has_answer: row.maybe::<u32>("canonical")?.is_some(),
                job_failures: Failures(row.get("failures")?),
            });
        }
        Ok(held)
    }
}

fn contact<'a>(contacts: &'a [Contact<'a>]) -> Set<'a, Contact<'a>> {
    Set::of(contacts)
        .column("id", |contact| contact.host.id)
        .column("sequence", |contact| contact.host.sequence)
        .column("contacted_at", |contact| contact.host.contacted_at)
        .column("situation", |contact| Json(contact.situation))
}

fn description<'a>(contacts: &'a [Contact<'a>]) -> Set<'a, Contact<'a>> {
    contact(contacts)
        .column("cpid", |contact| &contact.host.marks.cpid)
        .column("hardware", |contact| &contact.host.marks.hardware)
        .column("model", |contact| &contact.host.marks.model)
        .column("computer", |contact| contact.host.marks.origin.computer.unwrap_or(0))
        .column("network", |contact| contact.host.marks.origin.network.unwrap_or(0))
        .column("contacted_hour", |contact| hour_of(contact.host.contacted_at))
        .column("profile_digest", |contact| &contact.profile_digest)
}

pub(crate) fn read_known_host(row: &Row) -> Result<KnownHost> {
    Ok(KnownHost { host: read_host(row)?, profile: row.json("profile")?, situation: row.json("situation")? })
}

fn read_host(row: &Row) -> Result<Host> {
    Ok(Host {
        id: row.get("id")?,
        user: row.get("user_id")?,
        sequence: row.get("sequence")?,
        marks: Marks {
            cpid: row.get("cpid")?,
            hardware: row.get("hardware")?,
            model: row.get("model")?,
            origin: read_origin(row)?,
        },
        settings: row.json("settings")?,
        created_at: row.get("created_at")?,
        contacted_at: row.get("contacted_at")?,
        credit: read_totals(row)?,
    })
}

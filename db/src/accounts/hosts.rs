//! Loads and stores hosts, and finds the instances that they have in progress.

use super::separation::{hour_of, read_origin};
use crate::credit::totals::read_totals;
use crate::driver::{Json, Row, RowSet, params};
use crate::{CreditHolder, Result, Session};
use muster_model::{Host, HostFingerprint};
use muster_protocol::group::GroupToken;
use muster_protocol::request::{HostProfile, HostState, SchedulerRequest};
use muster_protocol::{HostId, Time, UserId, md5_hex};
use muster_scheduler::{HeldInstance, IdleHost, Recognition, RequestOutcome, ResourceUse, SchedulerCaller};
use muster_validator::Failures;
use std::collections::{BTreeSet, HashMap};

pub(crate) const HOST_COLUMNS: &str = "hosts.id, hosts.user_id, sequence, contacted_at, hosts.created_at, hosts.cpid,
    hosts.hardware, model, computer, network, hosts.settings, profile_digest, total, recent, updated_at";
/// The join condition for a host's credit. With `for_app = 0`, PostgreSQL would take the two constants for a key, and
/// read the credit of all hosts.
pub(crate) const WITH_CREDIT: &str = "credit.holder_kind = 'host' AND credit.holder_id = hosts.id AND for_app <= 0";

/// A host with the profile and state that it last reported.
pub struct KnownHost {
    pub host: Host,
    pub profile: HostProfile,
    pub state: HostState,
}

/// What one scheduler request says about its host, in the form in which it is stored. It is made before the request
/// joins a round, because rounds run one at a time.
pub struct HostReport {
    state: String,
    profile: String,
    profile_digest: String,
}

impl HostReport {
    pub fn of(request: &SchedulerRequest) -> HostReport {
        let profile = Json(&request.profile).to_text();
        HostReport { state: Json(&request.host_state).to_text(), profile_digest: md5_hex(&profile), profile }
    }
}

struct Contact<'a> {
    host: &'a Host,
    report: &'a HostReport,
    idle: Option<IdleHost>,
}

impl Session {
    /// Returns a page of the hosts that have called since `since`.
    pub async fn known_hosts(&mut self, after: HostId, since: Time, limit: usize) -> Result<Vec<KnownHost>> {
        let find = format!(
            "SELECT {HOST_COLUMNS}, situation, profile FROM hosts CROSS JOIN host_profiles LEFT JOIN credit ON {WITH_CREDIT}
            WHERE id > $1 AND contacted_at >= $2 AND host_id = id + 0 ORDER BY id LIMIT $3"
        );
        self.query(&find, params![after, since, limit]).await?.iter().map(read_known_host).collect()
    }

    pub async fn known_host(&mut self, id: HostId) -> Result<Option<KnownHost>> {
        let next = self.known_hosts(HostId(id.0.saturating_sub(1)), Time(0), 1).await?.pop();
        Ok(next.filter(|known| known.host.id == id))
    }

    pub async fn update_host_settings(&mut self, host: &Host) -> Result<()> {
        self.execute("UPDATE hosts SET settings = $2 WHERE id = $1", params![host.id, Json(&host.settings)]).await
    }

    /// For each user and fingerprint, locks the user's newest host with that CPID and newest host with that hardware.
    pub async fn lock_hosts_by_fingerprint(&mut self, fingerprints: &[(UserId, HostFingerprint)]) -> Result<Vec<Host>> {
        let newest = "SELECT
            (SELECT max(id) FROM hosts WHERE hosts.user_id = given.user_id AND hosts.cpid = given.cpid) AS by_cpid,
            (SELECT max(id) FROM hosts WHERE hosts.user_id = given.user_id AND hosts.hardware = given.hardware) AS by_hardware
            FROM given";
        let set = RowSet::of(fingerprints)
            .column("user_id", |(user, _)| *user)
            .column("cpid", |(_, fingerprint)| &fingerprint.cpid)
            .column("hardware", |(_, fingerprint)| &fingerprint.hardware);
        let mut ids = BTreeSet::new();
        for row in self.query_set(newest, set).await? {
            ids.extend([row.optional::<HostId>("by_cpid")?, row.optional("by_hardware")?].into_iter().flatten());
        }
        self.lock_hosts(&Vec::from_iter(ids)).await
    }

    pub async fn lock_hosts(&mut self, ids: &[HostId]) -> Result<Vec<Host>> {
        let select = format!(
            "SELECT {HOST_COLUMNS} FROM given CROSS JOIN hosts LEFT JOIN credit ON {WITH_CREDIT} WHERE hosts.id = given.id"
        );
        let find = self.dialect().lock_in_order(select, "hosts", "hosts.id");
        let mut hosts = Vec::new();
        for row in self.query_set(&find, RowSet::of_ids(ids)).await? {
            self.loaded.profile_digests.insert(row.get("id")?, row.get("profile_digest")?);
            hosts.push(read_host(&row)?);
        }
        Ok(hosts)
    }

    /// Reserves `count` consecutive host ids and returns the first.
    pub async fn reserve_host_ids(&mut self, count: u64) -> Result<HostId> {
        self.reserve("hosts", count).await.map(HostId)
    }

    /// Stores the hosts of a round. `outcomes` has one entry for each of the callers.
    pub async fn store_hosts(
        &mut self,
        callers: &[(&HostReport, &SchedulerCaller)],
        outcomes: &[RequestOutcome],
        now: Time,
    ) -> Result<()> {
        let mut new = Vec::new();
        let mut changed = Vec::new();
        let mut same = Vec::new();
        for ((report, SchedulerCaller { host, recognition, fingerprint_changed, .. }), outcome) in
            callers.iter().zip(outcomes)
        {
            let contact = Contact { host, report, idle: outcome.idle_host };
            match self.loaded.profile_digests.get(&host.id) {
                _ if *recognition == Recognition::New => new.push(contact),
                Some(digest) if *digest == report.profile_digest && !fingerprint_changed => same.push(contact),
                _ => changed.push(contact),
            }
        }
        let created = description_set(&new)
            .column("user_id", |contact| contact.host.user)
            .column("created_at", |contact| contact.host.created_at);
        self.insert("hosts", created).await?;
        let new_ids = Vec::from_iter(new.iter().map(|contact| contact.host.id.0));
        self.create_balances(CreditHolder::Host, &new_ids, now).await?;
        self.update("hosts", description_set(&changed)).await?;
        // Writing only the contact columns leaves a busy host's index entries alone.
        self.update("hosts", contact_set(&same)).await?;
        let is_in_new_hour =
            |caller: &&SchedulerCaller| caller.previous_contact.is_some_and(|at| hour_of(at) != hour_of(now));
        let hourly: Vec<_> =
            callers.iter().map(|&(_, caller)| caller).filter(is_in_new_hour).map(|caller| caller.host.id).collect();
        self.update("hosts", RowSet::of_ids(&hourly).column("contacted_hour", |_| hour_of(now))).await?;
        changed.append(&mut new);
        let profiles = RowSet::of(&changed)
            .column("host_id", |contact| contact.host.id)
            .column("profile", |contact| &contact.report.profile);
        self.upsert("host_profiles", profiles, "ON CONFLICT (host_id) DO UPDATE SET profile = excluded.profile").await
    }

    pub async fn held_by(&self, hosts: &[HostId]) -> Result<HashMap<HostId, Vec<HeldInstance>>> {
        let in_given_ids = self.dialect().in_given_ids();
        let find = format!(
            "SELECT host_id, job_id, number, resource, memory, name, app_id, submission_id, canonical, failures,
                batch_id, sent_at, upload_token, group_place
            FROM instances CROSS JOIN jobs
            WHERE host_id {in_given_ids} AND state = 'in_progress' AND jobs.id = job_id"
        );
        let mut found = Vec::new();
        self.for_each_row_of_set(&find, RowSet::of_ids(hosts), |row| {
            found.push((row.get("host_id")?, row.get("submission_id")?, read_held_instance(&row)?));
            Ok(())
        })
        .await?;
        let mut held = HashMap::<_, Vec<_>>::new();
        for (host, submission, mut instance) in found {
            instance.resource_use.exclusive = self.submission_info(submission).await?.attributes.is_exclusive();
            held.entry(host).or_default().push(instance);
        }
        Ok(held)
    }
}

/// Reads all but `exclusive`, which is a property of the job's submission.
fn read_held_instance(row: &Row) -> Result<HeldInstance> {
    Ok(HeldInstance {
        key: row.instance_key()?,
        job_name: row.get("name")?,
        resource_use: ResourceUse {
            app: row.get("app_id")?,
            resource: row.get("resource")?,
            memory: row.get("memory")?,
            exclusive: false,
        },
        job_has_canonical: row.optional::<u32>("canonical")?.is_some(),
        job_failures: Failures(row.get("failures")?),
        batch: row.get("batch_id")?,
        sent_at: row.optional("sent_at")?.unwrap_or_default(),
        group: row.optional("upload_token")?.map(GroupToken).zip(row.optional("group_place")?),
    })
}

fn contact_set<'a>(contacts: &'a [Contact<'a>]) -> RowSet<'a, Contact<'a>> {
    RowSet::of(contacts)
        .key("id", |contact| contact.host.id)
        .column("sequence", |contact| contact.host.sequence)
        .column("contacted_at", |contact| contact.host.contacted_at)
        .column("situation", |contact| &contact.report.state)
        .column("idle_cores", |contact| contact.idle.map_or(0, |idle| idle.cores))
        .column("idle_coprocessors", |contact| contact.idle.map_or(0, |idle| idle.coprocessors))
        .column("expected_by", |contact| contact.idle.map_or(Time(0), |idle| idle.expected_by))
}

fn description_set<'a>(contacts: &'a [Contact<'a>]) -> RowSet<'a, Contact<'a>> {
    contact_set(contacts)
        .column("cpid", |contact| &contact.host.fingerprint.cpid)
        .column("hardware", |contact| &contact.host.fingerprint.hardware)
        .column("model", |contact| &contact.host.fingerprint.model)
        .column("computer", |contact| contact.host.fingerprint.origin.computer.unwrap_or(0))
        .column("network", |contact| contact.host.fingerprint.origin.network.unwrap_or(0))
        .column("contacted_hour", |contact| hour_of(contact.host.contacted_at))
        .column("profile_digest", |contact| &contact.report.profile_digest)
}

pub(crate) fn read_known_host(row: &Row) -> Result<KnownHost> {
    Ok(KnownHost { host: read_host(row)?, profile: row.json("profile")?, state: row.json("situation")? })
}

fn read_host(row: &Row) -> Result<Host> {
    Ok(Host {
        id: row.get("id")?,
        user: row.get("user_id")?,
        sequence: row.get("sequence")?,
        fingerprint: HostFingerprint {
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

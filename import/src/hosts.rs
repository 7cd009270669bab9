//! Imports hosts and their statistics for each version.

use super::catalog::read_totals;
use super::profile::{read_host_state, read_profile};
use crate::accounts::{ROWS_PER_PAGE, created_at, single_line, venue};
use crate::importer::Importer;
use anyhow::Result;
use muster_db::import::{BoincRow, ImportedHost};
use muster_db::{CreditHolder, KnownHost};
use muster_model::{App, Host, HostFingerprint, HostSettings, ProjectConfig};
use muster_project::operations::measure_speeds;
use muster_project::scheduling::device_kinds;
use muster_protocol::{AppId, HostId, Resource, Time, UserId, VersionId};
use muster_validator::credit::CreditTotals;
use muster_validator::{Average, HostAppVersion, HostAppVersionKey};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

/// For a program that the volunteer supplies (anonymous platform), BOINC files statistics under the app's id times this
/// factor, minus the negative version id.
const ANONYMOUS_PLATFORM_FACTOR: i64 = 1_000_000;
const DAY: Duration = Duration::from_secs(86_400);

/// The app, resource and platform of each version.
pub(super) struct VersionIndex(HashMap<i64, (AppId, Resource, String)>);

impl VersionIndex {
    pub(super) fn new(apps: &BTreeMap<AppId, App>, project_config: &ProjectConfig) -> VersionIndex {
        let all = apps.values().flat_map(|app| app.versions.iter().map(|version| (app.id, version)));
        let resource = |class| project_config.classes.resource(class).unwrap_or_default();
        let entries =
            all.map(|(app, version)| (version.id.0, (app, resource(&version.plan_class), version.platform.clone())));
        VersionIndex(entries.collect())
    }

    /// Returns the version and the resource for BOINC's `app_version_id`. For a program that the volunteer supplies,
    /// the id is negative and identifies only the resource.
    pub(super) fn resolve(&self, id: i64) -> (Option<VersionId>, Resource) {
        let resource = match id {
            -3 => Resource::NVIDIA,
            -4 => Resource::AMD,
            -5 => Resource::INTEL_GPU,
            -6 => Resource::APPLE_GPU,
            _ => self.0.get(&id).map(|(_, resource, _)| resource.clone()).unwrap_or_default(),
        };
        ((id > 0).then_some(VersionId(id)), resource)
    }

    fn platform(&self, version: VersionId) -> Option<&str> {
        self.0.get(&version.0).map(|(.., platform)| platform.as_str())
    }

    fn record_key(&self, row: &BoincRow) -> Option<HostAppVersionKey> {
        let host = HostId(row.integer("host_id"));
        let id = row.integer("app_version_id");
        let (app, id) = match self.0.get(&id) {
            Some(&(app, ..)) => (app, id),
            None => (AppId(id / ANONYMOUS_PLATFORM_FACTOR), -(id % ANONYMOUS_PLATFORM_FACTOR)),
        };
        let (version, resource) = self.resolve(id);
        (app.0 > 0).then_some(HostAppVersionKey { host, app, version, resource })
    }
}

impl Importer<'_> {
    pub(super) async fn import_hosts(&mut self) -> Result<()> {
        let versions =
            VersionIndex::new(&self.project.database.snapshot().await?.apps().await?, &self.project.project_config());
        while let Some(rows) = self.next_page("host", ROWS_PER_PAGE).await? {
            let statistics =
                self.boinc.rows_grouped_by("host_app_version", "host_id", rows.iter().map(BoincRow::id)).await?;
            let mut session = self.project.database.write().await?;
            let owners =
                session.ids_among(CreditHolder::User, rows.iter().map(|row| row.integer("userid")).collect()).await?;
            let deleted = session.deleted_among(&Vec::from_iter(owners.iter().copied().map(UserId))).await?;
            let mut hosts = Vec::new();
            let mut records = BTreeMap::new();
            for row in &rows {
                let id = HostId(row.id());
                let owner = UserId(row.integer("userid"));
                if !owners.contains(&owner.0) {
                    let reason =
                        if owner.0 == 0 { "hosts that were merged into others" } else { "hosts whose owner is gone" };
                    self.journal.skip_row("host", row, reason, format!("host {id}"));
                } else if deleted.contains(&owner) {
                    hosts.push(erased_host(id, owner, created_at(row), read_totals(row)));
                } else {
                    let host_records = statistics.get(&id.0).into_iter().flatten();
                    let host_records = Vec::from_iter(
                        host_records.filter_map(|row| Some((versions.record_key(row)?, read_host_app_version(row)))),
                    );
                    let platforms = host_records.iter().rev().filter_map(|(key, _)| versions.platform(key.version?));
                    let host = read_host(row, platforms, &host_records);
                    // The charts can use only a contact in the current day or hour.
                    let last_contact =
                        Some(host.known.host.contacted_at).filter(|&at| muster_project::now().since(at) < DAY);
                    // The empty subject counts hosts of every kind.
                    for subject in device_kinds(&host.known.profile).chain([""]) {
                        session.count_host(subject, None, last_contact.unwrap_or_default());
                    }
                    hosts.push(host);
                    records.extend(host_records);
                }
            }
            session.import_hosts(&hosts).await?;
            session.store_host_app_versions(&Vec::from_iter(&records)).await?;
            self.commit(session).await?;
        }
        Ok(measure_speeds(self.project).await?)
    }
}

fn read_host<'a>(
    row: &BoincRow,
    platforms: impl Iterator<Item = &'a str>,
    records: &[(HostAppVersionKey, HostAppVersion)],
) -> ImportedHost {
    let profile = read_profile(row, platforms, records);
    let host = Host {
        id: HostId(row.id()),
        user: UserId(row.integer("userid")),
        sequence: row.integer("rpc_seqno"),
        fingerprint: HostFingerprint::with_cpid(single_line(row, "host_cpid"), &profile),
        settings: HostSettings {
            venue: venue(row),
            banned: row.integer("max_results_day") == -1,
            low_turnaround: row.number("error_rate") > 0.0,
            ..HostSettings::default()
        },
        created_at: created_at(row),
        contacted_at: row.time("rpc_time").max(Time(1)),
        credit: read_totals(row),
    };
    let known = KnownHost { host, profile, state: read_host_state(row) };
    ImportedHost { known, turnaround: row.number("avg_turnaround").max(0.0) }
}

/// Builds a host as it would be after its owner's account was deleted in muster.
pub(super) fn erased_host(id: HostId, user: UserId, created_at: Time, credit: CreditTotals) -> ImportedHost {
    let (fingerprint, settings, profile, state) = Default::default();
    let host = Host { id, user, sequence: 0, fingerprint, settings, created_at, contacted_at: Time(0), credit };
    ImportedHost { known: KnownHost { host, profile, state }, turnaround: 0.0 }
}

fn read_host_app_version(row: &BoincRow) -> HostAppVersion {
    let average = |name: &str| {
        let [mean, variance] = ["avg", "var"].map(|part| row.number(&format!("{name}_{part}")).max(0.0));
        Average { count: row.size(&format!("{name}_n")), mean, variance }
    };
    HostAppVersion {
        pfc: average("pfc"),
        run_time: average("et"),
        turnaround: average("turnaround"),
        daily_quota: row.count("max_jobs_per_day"),
        consecutive_valid: row.count("consecutive_valid"),
        ..HostAppVersion::default()
    }
}

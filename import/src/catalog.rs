//! Imports platforms, apps and their versions.

use super::handlers;
use crate::file_descriptions::{FileDescription, StoredDownloads, file_descriptions};
use crate::importer::Importer;
use anyhow::{Result, ensure};
use muster_db::import::{BoincRow, OpeningBalance};
use muster_db::{CreditHolder, Session};
use muster_model::{App, AppSettings, Version, VersionSettings};
use muster_protocol::boinc_properties::VersionFlags;
use muster_protocol::files::{Package, SignedFile};
use muster_protocol::names::is_portable;
use muster_protocol::signing::PublicKey;
use muster_protocol::xml::Document;
use muster_protocol::{AppId, VersionId, VersionNumber};
use muster_validator::Average;
use muster_validator::credit::CreditTotals;
use std::collections::BTreeMap;

/// The BOINC name and the muster name of each table whose ids are preserved.
const TABLES_WITH_PRESERVED_IDS: [(&str, &str); 8] = [
    ("app", "apps"),
    ("app_version", "versions"),
    ("team", "teams"),
    ("user", "users"),
    ("host", "hosts"),
    ("batch", "batches"),
    ("workunit", "jobs"),
    ("result", "instances"),
];
const ROWS_PER_PAGE: usize = 100;

impl Importer<'_> {
    pub(super) async fn import_catalog(&mut self, notes: &mut Vec<String>) -> Result<()> {
        while let Some(rows) = self.next_page("app", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            for row in &rows {
                let app = self.read_app(row)?;
                // Rows arrive in id order, so advancing the sequence gives each app its original id.
                session.skip_ids("apps", app.id.0 - 1).await?;
                let added = session.add_app(&app, row.time("create_time")).await?;
                ensure!(
                    added == Some(app.id),
                    "two apps are called {:?}; rename one, and start a new import",
                    app.name
                );
                session.store_app_statistics(app.id, &app.pfc_stats, &app.divergences).await?;
            }
            self.commit(session).await?;
        }
        let platforms = self.boinc.all("platform").await?;
        while let Some(rows) = self.next_page("app_version", ROWS_PER_PAGE).await? {
            let mut session = self.project.database.write().await?;
            let apps = session.apps().await?;
            for row in &rows {
                self.add_version(&mut session, row, &apps, &platforms).await?;
            }
            self.commit(session).await?;
        }

        let mut highest = Vec::new();
        for (boinc_table, muster_table) in TABLES_WITH_PRESERVED_IDS {
            highest.push((muster_table, self.boinc.highest_id(boinc_table).await?));
        }
        let mut session = self.project.database.write().await?;
        for (table, id) in highest {
            session.skip_ids(table, id).await?;
        }
        let live = platforms.iter().filter(|row| !row.flag("deprecated"));
        let live: BTreeMap<_, _> = live.map(|row| (row.text("name"), row.text("user_friendly_name"))).collect();
        session.store_platforms(&Vec::from_iter(live)).await?;
        for (variety, handler) in handlers::trickle_handlers(&self.source.config.daemons, notes) {
            session.set_trickle_handler(&variety, Some(&handler)).await?;
        }
        for app in session.apps().await?.values().filter(|app| !app.settings.deprecated) {
            handlers::processing_config(&self.source.config.daemons, &app.name, notes);
        }
        self.commit(session).await
    }

    fn read_app(&self, row: &BoincRow) -> Result<App> {
        let name = row.text("name");
        let daemons = &self.source.config.daemons;
        let replicas = row.count("target_nresults");
        ensure!(
            is_portable(&name),
            "the app {name:?} has a name that BOINC clients cannot store; rename it, and start a new import"
        );
        let mut app = App::new(&name, if replicas > 1 { replicas } else { self.source.config.default_quorum });
        app.id = AppId(row.id());
        app.processing = handlers::processing_config(daemons, &name, &mut Vec::new());
        app.processing.credit.host_scale_check = row.flag("host_scale_check");
        app.pfc_stats.min_avg_pfc = Some(row.number("min_avg_pfc")).filter(|&pfc| pfc > 0.0).unwrap_or(1.0);
        app.settings = AppSettings {
            title: Some(row.text("user_friendly_name")).filter(|title| !title.trim().is_empty()),
            fraction_done_exact: row.flag("fraction_done_exact"),
            homogeneous_app_version: row.flag("homogeneous_app_version"),
            homogeneous_redundancy: row.count("homogeneous_redundancy").min(2) as u8,
            adaptive_replication: replicas > 1,
            beta: row.flag("beta"),
            deprecated: row.flag("deprecated"),
            min_version: Some(VersionNumber(row.count("min_version"))).filter(|number| number.0 > 0),
            non_cpu_intensive: row.flag("non_cpu_intensive"),
            locality: row.flag("locality_scheduling"),
            size_classes: row.count("n_size_classes"),
            hard: row.number("weight") == -1.0,
            punitive: handlers::is_punitive(daemons, &name),
            ..AppSettings::default()
        };
        Ok(app)
    }

    async fn add_version(
        &mut self,
        session: &mut Session,
        row: &BoincRow,
        apps: &BTreeMap<AppId, App>,
        platforms: &[BoincRow],
    ) -> Result<()> {
        let id = VersionId(row.id());
        let app = apps.get(&AppId(row.integer("appid")));
        let platform = platforms.iter().find(|platform| platform.id() == row.integer("platformid"));
        let (Some(app), Some(platform)) = (app, platform) else {
            let reason = "versions whose app or platform is gone";
            self.journal.skip_row("app_version", row, reason, format!("version {id}"));
            return Ok(());
        };
        let number = VersionNumber(row.count("version_num"));
        let deprecated = row.flag("deprecated") || platform.flag("deprecated");
        let label = format!("{} {number} for {} {}", app.name, platform.text("name"), row.text("plan_class"));
        let Some(package) = self.read_package(session, row, (!deprecated).then_some(label.trim_end())).await? else {
            self.journal.skip_row("app_version", row, "versions that describe no main program", label.trim_end());
            return Ok(());
        };
        // Old projects write 708 for 7.8.0.
        let client = |column| match row.count(column) {
            0 => None,
            number @ 1..10_000 => Some(100 * number),
            number => Some(number),
        };
        let settings = VersionSettings {
            beta: row.flag("beta"),
            min_client: client("min_core_version"),
            max_client: client("max_core_version"),
        };
        let platform = platform.text("name");
        let plan_class = row.text("plan_class");
        let version = Version { id, number, platform, plan_class, package: package.into(), settings, deprecated };
        session.skip_ids("versions", id.0 - 1).await?;
        if session.add_version(app.id, &version, row.time("create_time")).await?.is_none() {
            self.journal.skip_row("app_version", row, "duplicate versions", label.trim_end());
            return Ok(());
        }
        session.update_versions(&[version]).await?;

        let (mut pfc_stats, divergences) = session.lock_app_statistics(app.id).await?;
        let pfc = Average { count: row.size("pfc_n"), mean: row.number("pfc_avg").max(0.0), variance: 0.0 };
        if pfc.count > 0 {
            pfc_stats.pfcs.insert(id, pfc);
        }
        if row.number("pfc_scale") > 0.0 {
            pfc_stats.scales.insert(id, row.number("pfc_scale"));
        }
        session.store_app_statistics(app.id, &pfc_stats, &divergences).await?;
        let totals = read_totals(row);
        let balance = OpeningBalance { holder: CreditHolder::Version, id: id.0, app: app.id, totals, instances: 0 };
        Ok(session.import_app_credit(&[balance]).await?)
    }

    /// Reads a version's files. Problems with them are reported only if `label` is given, as it is for a version in
    /// use.
    async fn read_package(
        &mut self,
        session: &mut Session,
        row: &BoincRow,
        label: Option<&str>,
    ) -> Result<Option<Package>> {
        let document = Document::read_fragment(row.bytes("xml_doc"))?;
        let root = document.root();
        let (Some(mut files), Some(version)) = (file_descriptions(root, "app_version"), root.child("app_version"))
        else {
            return Ok(None);
        };
        let Some(main) = files.iter().position(|file| file.reference.flag("main_program")) else { return Ok(None) };
        let program = files.remove(main);
        let names = Vec::from_iter(files.iter().chain([&program]).flat_map(|file| file.stored_names()));
        let stored = session.named_downloads(&Vec::from_iter(names.iter().map(String::as_str))).await?;
        let downloads = StoredDownloads { files: stored, download_url: &self.source.config.download_base() };
        let key = PublicKey::parse(&self.project.keys.code_sign_text)?;
        let mut sign = |description: FileDescription<'_>| {
            let file = description.download(&downloads);
            let signature = description.signature("file_signature");
            let problem = if downloads.is_missing(&file) {
                Some("files of live versions that are not in the download folder")
            } else if file.is_stored() && !key.verify(&signature, &file.md5) {
                Some("files of live versions whose signature clients will refuse")
            } else {
                None
            };
            if let Some((problem, label)) = problem.zip(label) {
                self.journal.changes.add(problem, format!("{} of {label}", description.name()));
            }
            SignedFile { file, signature, executable: description.info.flag("executable") }
        };
        let text = |name| Some(version.string(name)).filter(|text| !text.is_empty());
        let flags = VersionFlags {
            api_version: text("api_version"),
            file_prefix: text("file_prefix"),
            dont_throttle: version.flag("dont_throttle"),
            needs_network: version.flag("needs_network"),
            is_wrapper: version.flag("is_wrapper"),
        };
        Ok(Some(Package { flags, ..Package::new(sign(program), files.into_iter().map(sign).collect()) }))
    }
}

/// Reads the credit totals of any row that has credit. The per-app tables use shorter column names.
pub(super) fn read_totals(row: &BoincRow) -> CreditTotals {
    let [total, recent] = if row.has("expavg") { ["total", "expavg"] } else { ["total_credit", "expavg_credit"] };
    CreditTotals { total: row.number(total), recent: row.number(recent).max(0.0), updated_at: row.time("expavg_time") }
}

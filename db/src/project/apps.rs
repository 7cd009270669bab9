//! Apps, their versions, and platforms.

use crate::driver::{Json, RowSet, params};
use crate::files::downloads::DownloadHolder;
use crate::{Result, Session};
use muster_model::{App, Version, Versions};
use muster_protocol::{AppId, Time, VersionId};
use muster_validator::credit::PfcStats;
use muster_validator::{Average, Divergences};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The column `apps.norms`. Its keys are part of the stored format. It lists the fields of [`PfcStats`] because serde
/// cannot read a flattened map whose keys are numbers.
#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Norms {
    least_pfc: f64,
    pfcs: BTreeMap<VersionId, Average>,
    scales: BTreeMap<VersionId, f64>,
    #[serde(skip_serializing_if = "Divergences::is_empty")]
    divergences: Divergences,
}

impl Norms {
    fn new(PfcStats { min_avg_pfc, pfcs, scales }: PfcStats, divergences: Divergences) -> Norms {
        Norms { least_pfc: min_avg_pfc, pfcs, scales, divergences }
    }

    fn into_parts(self) -> (PfcStats, Divergences) {
        (PfcStats { min_avg_pfc: self.least_pfc, pfcs: self.pfcs, scales: self.scales }, self.divergences)
    }
}

impl Default for Norms {
    fn default() -> Norms {
        Norms::new(PfcStats::default(), Divergences::default())
    }
}

impl Session {
    pub async fn apps(&mut self) -> Result<BTreeMap<AppId, App>> {
        let mut apps = BTreeMap::new();
        for row in self
            .query("SELECT id, name, quorum, settings, handling, norms FROM apps WHERE NOT removed", params![])
            .await?
        {
            let id = row.get("id")?;
            let name = row.get("name")?;
            let quorum = row.get("quorum")?;
            let settings = row.json("settings")?;
            let processing = row.json("handling")?;
            let (pfc_stats, divergences) = row.json::<Norms>("norms")?.into_parts();
            let versions = Versions::default();
            apps.insert(id, App { id, name, quorum, settings, processing, pfc_stats, divergences, versions });
        }
        let versions = "SELECT id, app_id, number, platform, plan_class, package, settings, deprecated
            FROM versions ORDER BY id";
        for row in self.query(versions, params![]).await? {
            let Some(app) = apps.get_mut(&row.get("app_id")?) else { continue };
            app.versions.push(Version {
                id: row.get("id")?,
                number: row.get("number")?,
                platform: row.get("platform")?,
                plan_class: row.get("plan_class")?,
                package: row.json("package")?,
                settings: row.json("settings")?,
                deprecated: row.get("deprecated")?,
            });
        }
        Ok(apps)
    }

    /// Locks and returns the app's statistics. The lock also covers the credit totals for this app.
    pub async fn lock_app_statistics(&mut self, app: AppId) -> Result<(PfcStats, Divergences)> {
        let lock = self.dialect().lock("SELECT norms FROM apps WHERE id = $1", "apps");
        Ok(self.query_row(&lock, params![app]).await?.json::<Norms>("norms")?.into_parts())
    }

    pub async fn store_app_statistics(
        &mut self,
        app: AppId,
        pfc_stats: &PfcStats,
        divergences: &Divergences,
    ) -> Result<()> {
        let norms = Norms::new(pfc_stats.clone(), divergences.clone());
        self.execute("UPDATE apps SET norms = $2 WHERE id = $1", params![app, Json(&norms)]).await
    }

    /// Adds an app and returns its new id, or `None` if the name is taken.
    pub async fn add_app(&mut self, app: &App, now: Time) -> Result<Option<AppId>> {
        let id = AppId(self.reserve("apps", 1).await?);
        let insert = "INSERT INTO apps (id, name, quorum, handling, settings, created_at)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING id";
        let values = params![id, &app.name, app.quorum, Json(&app.processing), Json(&app.settings), now];
        let added = self.query_one(insert, values).await?;
        self.bump_apps_revision().await?;
        Ok(added.map(|_| id))
    }

    pub async fn update_app(&mut self, app: &App) -> Result<()> {
        let update = "UPDATE apps SET quorum = $2, handling = $3, settings = $4 WHERE id = $1";
        self.execute(update, params![app.id, app.quorum, Json(&app.processing), Json(&app.settings)]).await?;
        self.bump_apps_revision().await
    }

    /// Adds a version and returns its new id, or `None` if the app already has that number for that platform and plan
    /// class.
    pub async fn add_version(&mut self, app: AppId, version: &Version, now: Time) -> Result<Option<VersionId>> {
        let id = VersionId(self.reserve("versions", 1).await?);
        let insert =
            "INSERT INTO versions (id, app_id, number, platform, plan_class, package, settings, deprecated, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, FALSE, $8) ON CONFLICT DO NOTHING RETURNING id";
        let Version { number, platform, plan_class, package, settings, .. } = version;
        let values = params![id, app, *number, platform, plan_class, Json(package), Json(settings), now];
        let added = self.query_one(insert, values).await?;
        if added.is_some() {
            let uses = package.files().map(|signed| (DownloadHolder::Version(id), &signed.file));
            self.use_downloads(uses.collect()).await?;
        }
        self.bump_apps_revision().await?;
        Ok(added.map(|_| id))
    }

    /// Stores each version's settings and whether it is deprecated.
    pub async fn update_versions(&mut self, versions: &[Version]) -> Result<()> {
        let set = RowSet::of(versions)
            .key("id", |version| version.id)
            .column("settings", |version| Json(&version.settings))
            .column("deprecated", |version| version.deprecated);
        self.update("versions", set).await?;
        self.bump_apps_revision().await
    }

    /// Adds new platforms and updates the descriptions of existing ones. No name may be given twice.
    pub async fn store_platforms(&mut self, platforms: &[(String, String)]) -> Result<()> {
        let set = RowSet::of(platforms).column("name", |(name, _)| name).column("description", |(_, text)| text);
        self.upsert("platforms", set, "ON CONFLICT (name) DO UPDATE SET description = excluded.description").await?;
        if platforms.is_empty() { Ok(()) } else { self.bump_apps_revision().await }
    }

    /// The name and description of each platform.
    pub async fn platforms(&mut self) -> Result<Vec<(String, String)>> {
        let rows = self.query("SELECT name, description FROM platforms ORDER BY name", params![]).await?;
        rows.iter().map(|row| Ok((row.get("name")?, row.get("description")?))).collect()
    }
}

//! Apps, their versions, and platforms.

use crate::catalog::APPS_REVISION;
use crate::seam::{Json, params};
use crate::{Result, Session};
use muster_protocol::reply::Build;
use muster_protocol::{AppId, Time, VersionId, VersionNumber};
use muster_scheduler::{App, Version};
use muster_validator::Validator;
use std::collections::BTreeMap;

impl Session {
    pub async fn apps(&mut self) -> Result<BTreeMap<AppId, App>> {
        let mut apps = BTreeMap::new();
        for row in self.query("SELECT id, name, quorum, validator FROM apps", params![]).await? {
            let (id, name) = (row.get("id")?, row.get("name")?);
            let (quorum, validator) = (row.get("quorum")?, row.get("validator")?);
            apps.insert(id, App { id, name, quorum, validator, versions: Vec::new() });
        }
        let versions = "SELECT id, app_id, number, platform, package, deprecated FROM versions ORDER BY id";
        for row in self.query(versions, params![]).await? {
            let Some(app) = apps.get_mut(&row.get("app_id")?) else { continue };
            let build = Build {
                app: app.name.clone(),
                number: row.get("number")?,
                platform: row.get("platform")?,
                package: row.json("package")?,
            };
            app.versions.push(Version { id: row.get("id")?, deprecated: row.get("deprecated")?, build: build.into() });
        }
        Ok(apps)
    }

    pub async fn validators(&mut self) -> Result<BTreeMap<AppId, Validator>> {
        let rows = self.query("SELECT id, validator FROM apps", params![]).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("validator")?))).collect()
    }

    /// `None` if the name is taken.
    pub async fn add_app(&mut self, name: &str, quorum: u32, validator: Validator, now: Time) -> Result<Option<AppId>> {
        let id = AppId(self.reserve("apps", 1).await?);
        let insert = "INSERT INTO apps (id, name, quorum, validator, created_at) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT DO NOTHING RETURNING id";
        let added = self.query_one(insert, params![id, name, quorum, validator.to_string(), now]).await?;
        self.reserve(APPS_REVISION, 1).await?;
        Ok(added.map(|_| id))
    }

    pub async fn change_app(&mut self, id: AppId, quorum: Option<u32>, validator: Option<Validator>) -> Result<()> {
        let update = "UPDATE apps SET quorum = coalesce($2, quorum), validator = coalesce($3, validator) WHERE id = $1";
        self.query(update, params![id, quorum, validator.map(|it| it.to_string())]).await?;
        self.reserve(APPS_REVISION, 1).await.map(drop)
    }

    /// `None` if the app has that number on that platform already.
    pub async fn add_version(&mut self, app: AppId, build: &Build, now: Time) -> Result<Option<VersionId>> {
        let id = VersionId(self.reserve("versions", 1).await?);
        let insert = "INSERT INTO versions (id, app_id, number, platform, package, deprecated, created_at)
            VALUES ($1, $2, $3, $4, $5, FALSE, $6) ON CONFLICT DO NOTHING RETURNING id";
        let values = params![id, app, build.number, &build.platform, Json(&build.package), now];
        let added = self.query_one(insert, values).await?;
        self.reserve(APPS_REVISION, 1).await?;
        Ok(added.map(|_| id))
    }

    /// Returns how many versions have that number, on the given platform or on any.
    pub async fn deprecate(&mut self, app: AppId, number: VersionNumber, platform: Option<&str>) -> Result<usize> {
        let update = "UPDATE versions SET deprecated = TRUE
            WHERE app_id = $1 AND number = $2 AND platform = coalesce($3, platform) RETURNING id";
        let found = self.query(update, params![app, number, platform]).await?.len();
        self.reserve(APPS_REVISION, 1).await?;
        Ok(found)
    }

    /// The name and description of each platform.
    pub async fn platforms(&mut self) -> Result<Vec<(String, String)>> {
        let rows = self.query("SELECT name, description FROM platforms ORDER BY name", params![]).await?;
        rows.iter().map(|row| Ok((row.get("name")?, row.get("description")?))).collect()
    }
}

//! Reads and writes the single row of the `project` table.

use crate::driver::{Json, RowSet, params};
use crate::{Error, Result, Session};
use muster_protocol::{Time, platforms};
use muster_scheduler::HostSpeeds;

impl Session {
    /// Creates the project. Returns false, and writes nothing, if the database already holds one.
    pub async fn create_project(&mut self, key_fingerprint: &str, now: Time) -> Result<bool> {
        let insert = "INSERT INTO project (id, key_fingerprint, created_at) VALUES (1, $1, $2)
            ON CONFLICT DO NOTHING RETURNING id";
        if self.query_one(insert, params![key_fingerprint, now]).await?.is_none() {
            return Ok(false);
        }
        let standard =
            RowSet::of(platforms::STANDARD).column("name", |&(name, _)| name).column("description", |&(_, text)| text);
        self.insert("platforms", standard).await?;
        Ok(true)
    }

    pub async fn key_fingerprint(&mut self) -> Result<String> {
        let row = self.query_one("SELECT key_fingerprint FROM project", params![]).await?;
        row.ok_or(Error::NoProject)?.get("key_fingerprint")
    }

    pub async fn speeds(&mut self) -> Result<HostSpeeds> {
        let row = self.query_one("SELECT speeds FROM project WHERE id = 1", params![]).await?;
        row.ok_or(Error::NoProject)?.json("speeds")
    }

    pub async fn store_speeds(&mut self, speeds: &HostSpeeds) -> Result<()> {
        self.execute("UPDATE project SET speeds = $1 WHERE id = 1", params![Json(speeds)]).await?;
        self.bump_apps_revision().await
    }
}

//! Stores the project's current and former master URLs.

use crate::driver::{Json, params};
use crate::{Error, Result, Session};
use serde::{Deserialize, Serialize};

/// The project's master URLs. This type is stored as JSON, so its keys are part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MasterUrls {
    pub current: String,
    /// Earlier master URLs, at which clients are still answered.
    pub former: Vec<String>,
    /// When the URL last changed in more than its scheme, in milliseconds of Unix time.
    pub moved_at: Option<i64>,
}

impl Session {
    /// Returns `None` until the project is first served. A writing session keeps the row locked.
    pub async fn master_urls(&mut self) -> Result<Option<MasterUrls>> {
        let lock = self.dialect().lock("SELECT addresses FROM project WHERE id = 1", "project");
        let row = self.query_one(&lock, params![]).await?;
        row.ok_or(Error::NoProject)?.json("addresses")
    }

    pub async fn store_master_urls(&mut self, urls: &MasterUrls) -> Result<()> {
        self.execute("UPDATE project SET addresses = $1 WHERE id = 1", params![Json(urls)]).await
    }
}

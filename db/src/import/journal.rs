//! How far an import has come, and what has arrived.

use super::Census;
use crate::seam::{Json, params};
use crate::{Error, Result, Session};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// BOINC's name of each table, with the rows here that came from it. A stand-in has no time of creation.
const ARRIVALS: [(&str, &str); 7] = [
    ("app", "apps"),
    ("app_version", "versions"),
    ("team", "teams"),
    ("user", "users WHERE created_at > 0"),
    ("host", "hosts WHERE created_at > 0"),
    ("workunit", "jobs"),
    ("result", "instances WHERE id <= $1"),
];

impl Session {
    pub async fn import_journal<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let row = self.query_one("SELECT import_journal FROM project WHERE id = 1", params![]).await?;
        row.ok_or(Error::NoProject)?.json("import_journal")
    }

    /// It is committed with the rows that it tells of.
    pub async fn store_import_journal(&mut self, journal: &impl Serialize) -> Result<()> {
        self.query("UPDATE project SET import_journal = $1 WHERE id = 1", params![Json(journal)]).await.map(drop)
    }

    /// No id up to `highest` will be given out for that table.
    pub async fn skip_ids(&mut self, table: &str, highest: i64) -> Result<()> {
        let raise = "UPDATE counters SET value = $2 WHERE name = $1 AND value < $2";
        self.query(raise, params![table, highest]).await.map(drop)
    }

    /// Instances above `last_instance` were made here, in place of ones that had failed.
    pub async fn census_of_arrivals(&mut self, last_instance: i64) -> Result<Census> {
        let mut census = Census::default();
        for (table, rows) in ARRIVALS {
            let values = if rows.contains('$') { params![last_instance] } else { params![] };
            let row = self.query_row(&format!("SELECT count(*) AS count FROM {rows}"), values).await?;
            census.rows.insert(table.into(), row.get("count")?);
        }
        let sum = "SELECT holder_kind, sum(total) AS total FROM credit WHERE for_app = 0 GROUP BY holder_kind";
        for row in self.query(sum, params![]).await? {
            census.credit.insert(row.get("holder_kind")?, row.get("total")?);
        }
        Ok(census)
    }
}

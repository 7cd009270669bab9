//! Records the progress of an import, and counts what has been imported.

use super::RowCounts;
use crate::driver::{Json, params};
use crate::{Error, Result, Session};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each BOINC table name, with the muster rows imported from it. Placeholder users and hosts have no creation time, and
/// are not counted.
const IMPORTED_TABLES: [(&str, &str); 7] = [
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

    /// Stores the journal, which is committed together with the rows that it describes.
    pub async fn store_import_journal(&mut self, journal: &impl Serialize) -> Result<()> {
        self.execute("UPDATE project SET import_journal = $1 WHERE id = 1", params![Json(journal)]).await
    }

    /// Advances the table's counter, so that no id up to `highest` is allocated.
    pub async fn skip_ids(&mut self, table: &str, highest: i64) -> Result<()> {
        let raise = "UPDATE counters SET value = $2 WHERE name = $1 AND value < $2";
        self.execute(raise, params![table, highest]).await
    }

    /// Counts the imported rows and credit. Instances with ids above `last_instance` are not counted, because muster
    /// created them to replace failed instances.
    pub async fn imported_row_counts(&mut self, last_instance: i64) -> Result<RowCounts> {
        let mut counts = RowCounts::default();
        for (table, rows) in IMPORTED_TABLES {
            let values = if rows.contains('$') { params![last_instance] } else { params![] };
            let row = self.query_row(&format!("SELECT count(*) AS count FROM {rows}"), values).await?;
            counts.rows.insert(table.into(), row.get("count")?);
        }
        let sum = "SELECT holder_kind, sum(total) AS total FROM credit WHERE for_app = 0 GROUP BY holder_kind";
        for row in self.query(sum, params![]).await? {
            counts.credit.insert(row.get("holder_kind")?, row.get("total")?);
        }
        Ok(counts)
    }
}

//! The scheduler's catalog, kept between rounds and read again only when its revision has moved.

use crate::jobs::read_cost;
use crate::seam::params;
use crate::{Result, Session};
use muster_scheduler::{Catalog, Queue};

pub(crate) const APPS_REVISION: &str = "apps_revision";
pub(crate) const QUEUES_REVISION: &str = "queues_revision";

#[derive(Default)]
pub struct CachedCatalog {
    catalog: Catalog,
    apps_revision: Option<i64>,
    queues_revision: Option<i64>,
}

impl CachedCatalog {
    /// Call it before the session writes, or a rollback would leave the cache ahead of the database.
    pub async fn refresh(&mut self, session: &mut Session) -> Result<&Catalog> {
        let revisions = "SELECT name, value FROM counters WHERE name IN ($1, $2)";
        for row in session.query(revisions, params![APPS_REVISION, QUEUES_REVISION]).await? {
            let revision = Some(row.get("value")?);
            match row.get::<String>("name")?.as_str() {
                APPS_REVISION if self.apps_revision != revision => {
                    self.catalog.apps = session.apps().await?.into();
                    self.apps_revision = revision;
                }
                QUEUES_REVISION if self.queues_revision != revision => {
                    self.catalog.queues = session.open_queues().await?.into();
                    self.queues_revision = revision;
                }
                _ => {}
            }
        }
        Ok(&self.catalog)
    }
}

impl Session {
    /// Oldest batch first, and within a batch the retries.
    async fn open_queues(&mut self) -> Result<Vec<Queue>> {
        let open = "SELECT queues.id, batch_id, app_id, fpops_estimate, memory, disk, seconds_allowed, needs_wrapper
            FROM queues CROSS JOIN batches WHERE open AND batches.id = batch_id AND NOT cancelled
            ORDER BY batch_id, for_retries DESC, queues.id";
        let rows = self.query(open, params![]).await?;
        let queue = |row: &crate::seam::Row| {
            Ok(Queue {
                id: row.get("id")?,
                batch: row.get("batch_id")?,
                app: row.get("app_id")?,
                cost: read_cost(row)?,
                needs_wrapper: row.get("needs_wrapper")?,
            })
        };
        rows.iter().map(queue).collect()
    }
}

//! Gathers the figures of BOINC's status page, from the running totals and the census.

use crate::driver::params;
use crate::{Backlog, Census, Database, Result};
use muster_protocol::{AppId, Time};
use std::collections::BTreeMap;

/// The most rows that are counted while a visitor waits.
const MAX_ROWS_COUNTED: u64 = 5000;

pub struct SiteStatus {
    pub backlogs: BTreeMap<AppId, Backlog>,
    pub to_validate: u64,
    pub to_assimilate: u64,
    /// The earliest deadline of an instance that is in progress.
    pub next_expiry: Option<Time>,
    /// `None` for a large project until a server has stored its first census.
    pub census: Option<Census>,
}

impl Database {
    /// Returns the status. A small project's census is taken now, and a large project's is the stored one.
    pub async fn site_status(&self, now: Time) -> Result<SiteStatus> {
        let mut session = self.snapshot().await?;
        let find = "SELECT CAST(sum(value) AS BIGINT) AS rows_created,
                (SELECT min(expires_at) FROM instances WHERE state = 'in_progress' AND expires_at IS NOT NULL) AS next_expiry
            FROM counters WHERE name IN ('jobs', 'users', 'hosts')";
        let row = session.query_row(find, params![]).await?;
        let backlogs = session.backlogs().await?;
        let waiting = session.jobs_waiting(MAX_ROWS_COUNTED).await?;
        let stored = session.stored_census().await?;
        drop(session);
        let is_small = row.get::<u64>("rows_created")? <= MAX_ROWS_COUNTED;
        let census = if is_small { Some(self.take_census(now).await?) } else { stored };
        let (to_validate, to_assimilate) = census.as_ref().map_or((0, 0), |it| (it.to_validate, it.to_assimilate));
        let best = |present: u64, earlier: u64| if present < MAX_ROWS_COUNTED { present } else { present.max(earlier) };
        Ok(SiteStatus {
            backlogs,
            to_validate: best(waiting.to_validate, to_validate),
            to_assimilate: best(waiting.to_assimilate, to_assimilate),
            next_expiry: row.optional("next_expiry")?,
            census,
        })
    }
}

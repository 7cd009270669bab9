//! Which server runs the project's own daemons, and when each periodic task last began.

use crate::driver::params;
use crate::{Result, Session};
use muster_protocol::Time;

impl Session {
    /// Returns when the lease on the daemons of `host` ends, or `None` if there is no lease.
    pub async fn daemons_leased_until(&mut self, host: &str) -> Result<Option<Time>> {
        let row = self.query_one("SELECT ends_at FROM daemon_leases WHERE host = $1", params![host]).await?;
        row.map(|row| row.get("ends_at")).transpose()
    }

    /// Takes or renews the lease. Returns false if another server holds it.
    pub async fn lease_daemons(&mut self, host: &str, holder: i64, now: Time, until: Time) -> Result<bool> {
        let take = "INSERT INTO daemon_leases (host, holder, ends_at) VALUES ($1, $2, $3)
            ON CONFLICT (host) DO UPDATE SET holder = excluded.holder, ends_at = excluded.ends_at
            WHERE daemon_leases.holder = excluded.holder OR daemon_leases.ends_at <= $4 RETURNING host";
        Ok(self.query_one(take, params![host, holder, until, now]).await?.is_some())
    }

    pub async fn release_daemons(&mut self, host: &str, holder: i64) -> Result<()> {
        self.execute("DELETE FROM daemon_leases WHERE host = $1 AND holder = $2", params![host, holder]).await
    }

    pub async fn last_periodic_run(&mut self, id: i64) -> Result<Option<Time>> {
        let row = self.query_one("SELECT started_at FROM periodic_runs WHERE id = $1", params![id]).await?;
        row.map(|row| row.get("started_at")).transpose()
    }

    pub async fn record_periodic_run(&mut self, id: i64, now: Time) -> Result<()> {
        let note = "INSERT INTO periodic_runs (id, started_at) VALUES ($1, $2)
            ON CONFLICT (id) DO UPDATE SET started_at = excluded.started_at";
        self.execute(note, params![id, now]).await
    }
}

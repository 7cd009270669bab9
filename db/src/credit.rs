//! The credit ledger and the totals that follow from it.

use crate::seam::{Row, Set};
use crate::{Result, Session};
use muster_protocol::Time;
use muster_validator::credit::{Grant, Totals};
use std::collections::BTreeMap;

pub(crate) const USER: &str = "user";
pub(crate) const HOST: &str = "host";

impl Session {
    pub(crate) async fn open_credit(&mut self, kind: &str, ids: &[i64], now: Time) -> Result<()> {
        let empty = Totals { updated_at: now, ..Totals::default() };
        let rows: Vec<_> = ids.iter().map(|&id| (kind.to_owned(), id, empty)).collect();
        self.insert("credit", totals_set(&rows)).await
    }

    /// Enters the grants and adds them to the totals. An instance that was paid before fails the transaction.
    pub async fn pay(&mut self, grants: &[Grant], now: Time) -> Result<()> {
        let entries = Set::of(grants)
            .column("job_id", |grant| grant.instance.job)
            .column("number", |grant| grant.instance.number)
            .column("user_id", |grant| grant.user)
            .column("host_id", |grant| grant.host)
            .column("amount", |grant| grant.amount)
            .column("granted_at", |_| now);
        self.insert("ledger", entries).await?;

        let mut sums = BTreeMap::<_, f64>::new();
        for grant in grants {
            *sums.entry((USER, grant.user.0)).or_default() += grant.amount;
            *sums.entry((HOST, grant.host.0)).or_default() += grant.amount;
        }
        let sums: Vec<_> = sums.into_iter().collect();
        let lock = "SELECT holder_kind, holder_id, total, recent, updated_at, amount FROM given CROSS JOIN credit
            WHERE holder_kind = given.kind AND holder_id = given.id ORDER BY 1, 2 FOR UPDATE OF credit";
        let set = Set::of(&sums).column("kind", |it| it.0.0).column("id", |it| it.0.1).column("amount", |it| it.1);
        let mut updated = Vec::new();
        for row in self.query_set(lock, set).await? {
            let mut totals = read_totals(&row)?;
            totals.add(row.get("amount")?, now);
            updated.push((row.get("holder_kind")?, row.get("holder_id")?, totals));
        }
        self.update("credit", 2, totals_set(&updated)).await
    }
}

fn totals_set(rows: &[(String, i64, Totals)]) -> Set<'_, (String, i64, Totals)> {
    Set::of(rows)
        .column("holder_kind", |row| &row.0)
        .column("holder_id", |row| row.1)
        .column("total", |row| row.2.total)
        .column("recent", |row| row.2.recent)
        .column("updated_at", |row| row.2.updated_at)
}

pub(crate) fn read_totals(row: &Row) -> Result<Totals> {
    Ok(Totals { total: row.get("total")?, recent: row.get("recent")?, updated_at: row.get("updated_at")? })
}

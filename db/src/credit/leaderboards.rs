//! Reads the credit leaderboards, and keeps the credit earned on each day.

use super::totals::read_totals;
use crate::driver::{Row, RowSet, params};
use crate::{ActivityPeriod, CreditHolder, LedgerEntry, Result, Session};
use muster_protocol::Time;
use std::collections::BTreeMap;

/// A position in a list that is sorted by descending figure and then by descending id.
#[derive(Clone, Copy)]
pub struct RankPosition {
    pub value: f64,
    pub id: i64,
}

impl RankPosition {
    pub const TOP: RankPosition = RankPosition { value: f64::MAX, id: 0 };
}

impl Session {
    /// Returns a page of the holders that have any credit, ranked by total or by recent credit.
    pub async fn leaders(
        &mut self,
        holder: CreditHolder,
        by_total: bool,
        after: RankPosition,
        limit: usize,
    ) -> Result<Vec<RankPosition>> {
        let figure = if by_total { "total" } else { "standing" };
        let find = format!(
            "SELECT {figure} AS figure, holder_id AS id FROM credit
            WHERE holder_kind = $1 AND for_app = 0 AND standing IS NOT NULL AND ({figure}, holder_id) < ($2, $3)
            ORDER BY {figure} DESC, holder_id DESC LIMIT $4"
        );
        let rows = self.query(&find, params![holder.name(), after.value, after.id, limit]).await?;
        rows.iter().map(read_rank_position).collect()
    }

    /// Returns the whole project's recent credit. It is summed over versions, because there are few of them.
    pub async fn recent_credit(&mut self, now: Time) -> Result<f64> {
        let find = "SELECT total, recent, updated_at FROM credit WHERE holder_kind = 'version'";
        let rows = self.query(find, params![]).await?;
        rows.iter().try_fold(0.0, |sum, row| Ok(sum + read_totals(row)?.recent_at(now)))
    }

    /// Returns the credit earned on each of the days that begin at `starts`.
    pub async fn daily_credit(&mut self, holder: CreditHolder, id: i64, starts: &[Time]) -> Result<Vec<f64>> {
        let find = "SELECT start, amount FROM given CROSS JOIN daily_credit
            WHERE start = given.day AND holder_kind = given.kind AND holder_id = given.id";
        let set = RowSet::of(starts).column("day", |day| *day).column("kind", |_| holder.name()).column("id", |_| id);
        let rows = self.query_set(find, set).await?;
        let earned: BTreeMap<Time, f64> =
            rows.iter().map(|row| Ok((row.get("start")?, row.get("amount")?))).collect::<Result<_>>()?;
        Ok(starts.iter().map(|day| earned.get(day).copied().unwrap_or(0.0)).collect())
    }

    /// Adds the entries to today's credit of their users and teams, whose totals must be locked.
    pub(crate) async fn add_to_daily_credit(&mut self, entries: &[LedgerEntry], now: Time) -> Result<()> {
        let mut earned = BTreeMap::<_, f64>::new();
        for LedgerEntry { grant, team, .. } in entries {
            *earned.entry((CreditHolder::User, grant.user.0)).or_default() += grant.amount;
            if let Some(team) = team {
                *earned.entry((CreditHolder::Team, team.0)).or_default() += grant.amount;
            }
        }
        let earned = Vec::from_iter(earned);
        let set = RowSet::of(&earned)
            .column("start", |_| ActivityPeriod::Day.start(now, 0))
            .column("holder_kind", |&((holder, _), _)| holder.name())
            .column("holder_id", |&((_, id), _)| id)
            .column("amount", |&(_, amount)| amount);
        let add =
            "ON CONFLICT (start, holder_kind, holder_id) DO UPDATE SET amount = daily_credit.amount + excluded.amount";
        self.upsert("daily_credit", set, add).await
    }
}

pub(crate) fn read_rank_position(row: &Row) -> Result<RankPosition> {
    Ok(RankPosition { value: row.get("figure")?, id: row.get("id")? })
}

//! Reads and expires the running counts of project activity, which spare the pages from counting rows.

use crate::driver::{Row, params};
use crate::{ActivityPeriod, Measure, Result, Session};
use muster_protocol::Time;

pub struct ActivityCount {
    pub start: Time,
    pub measure: Measure,
    pub subject: String,
    pub amount: i64,
}

impl Session {
    /// Returns the counts of the period that contains `now` and of the `periods - 1` before it.
    pub async fn activity(&mut self, period: ActivityPeriod, periods: i64, now: Time) -> Result<Vec<ActivityCount>> {
        let find = "SELECT start, measure, subject, amount FROM activity WHERE span = $1 AND start >= $2";
        let read = |row: &Row| {
            let start = row.get("start")?;
            let measure = row.get("measure")?;
            Ok(ActivityCount { start, measure, subject: row.get("subject")?, amount: row.get("amount")? })
        };
        self.query(find, params![period as i64, period.start(now, periods - 1)]).await?.iter().map(read).collect()
    }

    pub async fn delete_old_activity(&mut self, now: Time) -> Result<()> {
        let oldest_day = ActivityPeriod::Day.start(now, ActivityPeriod::PERIODS_KEPT);
        self.execute("DELETE FROM daily_credit WHERE start < $1", params![oldest_day]).await?;
        for period in [ActivityPeriod::Minute, ActivityPeriod::Hour, ActivityPeriod::Day] {
            let remove = "DELETE FROM activity WHERE span = $1 AND start < $2";
            self.execute(remove, params![period as i64, period.start(now, ActivityPeriod::PERIODS_KEPT)]).await?;
        }
        Ok(())
    }
}

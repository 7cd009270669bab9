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
    /// Returns the counts of the period that contains `now` and of the `spans - 1` periods before it.
    pub async fn activity(&mut self, span: ActivityPeriod, spans: i64, now: Time) -> Result<Vec<ActivityCount>> {
        let find = "SELECT start, measure, subject, amount FROM activity WHERE span = $1 AND start >= $2";
        let read = |row: &Row| {
            let start = row.get("start")?;
            let measure = row.get("measure")?;
            Ok(ActivityCount { start, measure, subject: row.get("subject")?, amount: row.get("amount")? })
        };
        self.query(find, params![span as i64, span.start(now, spans - 1)]).await?.iter().map(read).collect()
    }

    pub async fn delete_old_activity(&mut self, now: Time) -> Result<()> {
        self.execute(
            "DELETE FROM daily_credit WHERE start < $1",
            params![ActivityPeriod::Day.start(now, ActivityPeriod::PERIODS_KEPT)],
        )
        .await?;
        for span in [ActivityPeriod::Minute, ActivityPeriod::Hour, ActivityPeriod::Day] {
            let remove = "DELETE FROM activity WHERE span = $1 AND start < $2";
            self.execute(remove, params![span as i64, span.start(now, ActivityPeriod::PERIODS_KEPT)]).await?;
        }
        Ok(())
    }
}

//! Sums the activity counts of a period into the totals and series that pages show.

use super::view::chart::{Period, Series};
use muster_db::{ActivityCount, Measure, Result, Session};
use muster_protocol::Time;
use std::collections::BTreeMap;

pub(super) struct Activity {
    /// The start of each minute, hour or day of the period.
    starts: Vec<Time>,
    counts: Vec<ActivityCount>,
}

impl Activity {
    pub(super) async fn read(session: &mut Session, period: Period, now: Time) -> Result<Activity> {
        Ok(Activity { starts: period.starts(now), counts: session.activity(period.span, period.count, now).await? })
    }

    fn of(&self, measure: Measure) -> impl Iterator<Item = &ActivityCount> {
        self.counts.iter().filter(move |count| count.measure == measure)
    }

    pub(super) fn total(&self, measure: Measure) -> u64 {
        self.of(measure).map(|count| count.amount).sum::<i64>().try_into().unwrap_or(0)
    }

    /// Sums a measure for each subject that it is counted by, such as a version or a reason for refusing work.
    pub(super) fn by_subject(&self, measure: Measure) -> BTreeMap<&str, u64> {
        let mut sums = BTreeMap::new();
        for count in self.of(measure) {
            *sums.entry(count.subject.as_str()).or_default() += count.amount.unsigned_abs();
        }
        sums
    }

    pub(super) fn series(&self, name: &str, measure: Measure) -> Series {
        self.series_where(name, measure, |_| true)
    }

    pub(super) fn series_where(&self, name: &str, measure: Measure, is_subject: impl Fn(&str) -> bool) -> Series {
        let mut values = vec![0.0; self.starts.len()];
        for count in self.of(measure).filter(|count| is_subject(&count.subject)) {
            if let Ok(index) = self.starts.binary_search(&count.start) {
                values[index] += count.amount as f64;
            }
        }
        Series { name: name.into(), values }
    }
}

//! Keeps running counts of project activity, so that no page has to count rows.

use crate::account_records::AccountChanges;
use crate::driver::{Row, RowSet, params};
use crate::{Result, Session};
use muster_protocol::codes::exit_status;
use muster_protocol::{HostId, Time};
use muster_validator::{Instance, InstanceState};
use std::collections::BTreeMap;

/// The length of a counting period. The discriminant is the length in milliseconds, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActivityPeriod {
    AllTime = 0,
    Minute = 60_000,
    Hour = 3_600_000,
    Day = 86_400_000,
}

impl ActivityPeriod {
    const ALL: [ActivityPeriod; 4] =
        [ActivityPeriod::AllTime, ActivityPeriod::Minute, ActivityPeriod::Hour, ActivityPeriod::Day];
    /// How many periods of each length are kept. This is enough for a year of days.
    const PERIODS_KEPT: i64 = 400;

    /// Returns the start of the period that lies `back` periods before the one containing `time`.
    pub fn start(self, time: Time, back: i64) -> Time {
        Time(time.0.checked_div(self as i64).map_or(0, |number| (number - back) * self as i64))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    // The first six measures count instances, by version.
    Sent,
    Returned,
    Valid,
    Failed,
    Invalid,
    TimedOut,
    /// Refused requests, by the deciding reason.
    Refused,
    /// Hosts that called, each counted once per period, both in total and by kind of device.
    Hosts,
    Users,
    // The last two measures hold the highest level seen in a period.
    Unsent,
    InProgress,
}

impl Measure {
    pub const ERRORS: [Measure; 3] = [Measure::Failed, Measure::Invalid, Measure::TimedOut];
    const NAMES: [(Measure, &str); 11] = [
        (Self::Sent, "sent"),
        (Self::Returned, "returned"),
        (Self::Valid, "valid"),
        (Self::Failed, "failed"),
        (Self::Invalid, "invalid"),
        (Self::TimedOut, "timed_out"),
        (Self::Refused, "refused"),
        (Self::Hosts, "hosts"),
        (Self::Users, "users"),
        (Self::Unsent, "unsent"),
        (Self::InProgress, "in_progress"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(crate) fn from_name(name: &str) -> Option<Measure> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|&(measure, _)| measure)
    }

    /// Returns the measure for an instance's outcome. An abort by the project is not the fault of a host or a version,
    /// so it does not count as a failure.
    fn of_outcome(instance: &Instance) -> Option<Measure> {
        let is_recalled = instance.returned.is_some_and(|it| it.exit_status == exit_status::ABORTED_BY_PROJECT);
        match instance.state {
            InstanceState::Valid => Some(Measure::Valid),
            InstanceState::Failed if !is_recalled => Some(Measure::Failed),
            InstanceState::Invalid | InstanceState::Rejected => Some(Measure::Invalid),
            InstanceState::NoReply => Some(Measure::TimedOut),
            _ => None,
        }
    }
}

pub struct ActivityCount {
    pub start: Time,
    pub measure: Measure,
    pub subject: String,
    pub amount: i64,
}

/// The counts that a transaction has gathered. All transactions add to the same few rows, so these are locked last.
#[derive(Default)]
pub(crate) struct PendingCounts {
    amounts: BTreeMap<(ActivityPeriod, Time, Measure, String), i64>,
    errors: BTreeMap<HostId, (i64, Time)>,
    pub(crate) accounts: AccountChanges,
}

impl PendingCounts {
    /// Drops the counts that depend on when the events happened.
    pub(crate) fn backdate(&mut self) {
        self.amounts.clear();
        self.errors.clear();
        self.accounts.backdate();
    }
}

/// The instance events of one store operation, summed before they are added to each period.
#[derive(Default)]
pub(crate) struct InstanceEvents {
    by_version: BTreeMap<(Measure, i64), i64>,
    hosts_with_errors: Vec<HostId>,
}

impl InstanceEvents {
    pub(crate) fn record(&mut self, before: &Instance, after: &Instance) {
        let Some(sent) = &after.assignment else { return };
        let outcome = Measure::of_outcome(after).filter(|_| before.state != after.state);
        let events = [
            before.assignment.is_none().then_some(Measure::Sent),
            (before.returned.is_none() && after.returned.is_some()).then_some(Measure::Returned),
            outcome,
        ];
        for measure in events.into_iter().flatten() {
            *self.by_version.entry((measure, sent.version.map_or(0, |version| version.0))).or_default() += 1;
        }
        self.hosts_with_errors.extend(outcome.filter(|measure| Measure::ERRORS.contains(measure)).map(|_| sent.host));
    }
}

impl Session {
    pub fn count(&mut self, measure: Measure, subject: &str, amount: i64, now: Time) {
        for span in ActivityPeriod::ALL {
            *self.pending_counts.amounts.entry((span, span.start(now, 0), measure, subject.into())).or_default() +=
                amount;
        }
    }

    /// Counts a host in each period in which this is its first call.
    pub fn count_host(&mut self, subject: &str, previous_call: Option<Time>, now: Time) {
        for (span, start) in ActivityPeriod::ALL.map(|span| (span, span.start(now, 0))) {
            if previous_call.is_none_or(|previous| previous < start) {
                *self.pending_counts.amounts.entry((span, start, Measure::Hosts, subject.into())).or_default() += 1;
            }
        }
    }

    pub(crate) fn count_instance_events(&mut self, events: InstanceEvents, now: Time) {
        for ((measure, version), amount) in events.by_version {
            self.count(measure, &version.to_string(), amount, now);
        }
        for host in events.hosts_with_errors {
            self.pending_counts.errors.entry(host).or_insert((0, now)).0 += 1;
        }
    }

    pub(crate) async fn store_pending_counts(&mut self) -> Result<()> {
        let PendingCounts { amounts, errors, accounts } = std::mem::take(&mut self.pending_counts);
        self.store_account_changes(accounts).await?;
        let errors = Vec::from_iter(errors);
        let set = RowSet::of(&errors)
            .column("host_id", |&(host, _)| host)
            .column("errors", |&(_, (count, _))| count)
            .column("erred_at", |&(_, (_, time))| time);
        let add = "ON CONFLICT (host_id) DO UPDATE SET errors = host_errors.errors + excluded.errors, erred_at = excluded.erred_at";
        self.upsert("host_errors", set, add).await?;
        self.store_amounts(Vec::from_iter(amounts), "amount = activity.amount + excluded.amount").await
    }

    pub async fn record_queue_depth(&mut self, unsent: i64, in_progress: i64, now: Time) -> Result<()> {
        let levels = |span: ActivityPeriod| {
            [(Measure::Unsent, unsent), (Measure::InProgress, in_progress)]
                .map(|(measure, level)| ((span, span.start(now, 0), measure, String::new()), level))
        };
        let amounts = ActivityPeriod::ALL.into_iter().flat_map(levels).collect();
        self.store_amounts(amounts, "amount = excluded.amount WHERE excluded.amount > activity.amount").await
    }

    async fn store_amounts(
        &mut self,
        amounts: Vec<((ActivityPeriod, Time, Measure, String), i64)>,
        change: &str,
    ) -> Result<()> {
        let set = RowSet::of(&amounts)
            .column("span", |&((span, ..), _)| span as i64)
            .column("start", |&((_, start, ..), _)| start)
            .column("measure", |&((_, _, measure, _), _)| measure.name())
            .column("subject", |((.., subject), _)| subject)
            .column("amount", |&(_, amount)| amount);
        self.upsert("activity", set, &format!("ON CONFLICT (span, start, measure, subject) DO UPDATE SET {change}"))
            .await
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_measures_is_in_the_order_of_the_enum() {
        Measure::NAMES.into_iter().for_each(|(measure, name)| assert_eq!(measure.name(), name));
    }

    #[test]
    fn spans_begin_on_the_clock() {
        let starts = ActivityPeriod::ALL.map(|span| span.start(Time(90_061_000), 1).0);
        assert_eq!(starts, [0, 90_000_000, 86_400_000, 0]);
    }
}

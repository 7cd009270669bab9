//! Gathers a transaction's activity counts, and adds them to the stored counts at commit.

use super::Session;
use super::account_changes::AccountChanges;
use crate::driver::RowSet;
use crate::{ActivityPeriod, Measure, Result};
use muster_protocol::{HostId, Time};
use muster_validator::Instance;
use std::collections::BTreeMap;

/// The counts that a transaction has gathered. All transactions add to the same few rows, so these are locked last.
#[derive(Default)]
pub(crate) struct PendingCounts {
    amounts: BTreeMap<CountKey, i64>,
    errors: BTreeMap<HostId, HostErrors>,
    pub(crate) accounts: AccountChanges,
}

/// Identifies a row of `activity`. Rows are locked in the order of these keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CountKey {
    period: ActivityPeriod,
    start: Time,
    measure: Measure,
    subject: String,
}

impl CountKey {
    fn new(period: ActivityPeriod, measure: Measure, subject: &str, now: Time) -> CountKey {
        CountKey { period, start: period.start(now, 0), measure, subject: subject.into() }
    }
}

struct HostErrors {
    count: i64,
    erred_at: Time,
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
        let outcome = if before.state == after.state { None } else { Measure::of_outcome(after) };
        let events = [
            before.assignment.is_none().then_some(Measure::Sent),
            (before.returned.is_none() && after.returned.is_some()).then_some(Measure::Returned),
            outcome,
        ];
        for measure in events.into_iter().flatten() {
            *self.by_version.entry((measure, sent.version.map_or(0, |version| version.0))).or_default() += 1;
        }
        if outcome.is_some_and(|measure| Measure::ERRORS.contains(&measure)) {
            self.hosts_with_errors.push(sent.host);
        }
    }
}

impl Session {
    /// Adds to a measure in every period. `subject` is what the measure is split by, such as a version, or is empty.
    pub fn count(&mut self, measure: Measure, subject: &str, amount: i64, now: Time) {
        for period in ActivityPeriod::ALL {
            *self.pending_counts.amounts.entry(CountKey::new(period, measure, subject, now)).or_default() += amount;
        }
    }

    /// Counts a host in each period in which this is its first call.
    pub fn count_host(&mut self, subject: &str, previous_call: Option<Time>, now: Time) {
        for period in ActivityPeriod::ALL {
            if previous_call.is_none_or(|previous| previous < period.start(now, 0)) {
                let key = CountKey::new(period, Measure::Hosts, subject, now);
                *self.pending_counts.amounts.entry(key).or_default() += 1;
            }
        }
    }

    pub(crate) fn count_instance_events(&mut self, events: InstanceEvents, now: Time) {
        for ((measure, version), amount) in events.by_version {
            self.count(measure, &version.to_string(), amount, now);
        }
        for host in events.hosts_with_errors {
            self.pending_counts.errors.entry(host).or_insert(HostErrors { count: 0, erred_at: now }).count += 1;
        }
    }

    pub(crate) async fn store_pending_counts(&mut self) -> Result<()> {
        let PendingCounts { amounts, errors, accounts } = std::mem::take(&mut self.pending_counts);
        self.store_account_changes(accounts).await?;
        let errors = Vec::from_iter(errors);
        let set = RowSet::of(&errors)
            .column("host_id", |&(host, _)| host)
            .column("errors", |(_, errors)| errors.count)
            .column("erred_at", |(_, errors)| errors.erred_at);
        let add = "ON CONFLICT (host_id) DO UPDATE SET errors = host_errors.errors + excluded.errors, erred_at = excluded.erred_at";
        self.upsert("host_errors", set, add).await?;
        self.store_amounts(Vec::from_iter(amounts), "amount = activity.amount + excluded.amount").await
    }

    pub async fn record_queue_depth(&mut self, unsent: i64, in_progress: i64, now: Time) -> Result<()> {
        let levels = |period: ActivityPeriod| {
            [(Measure::Unsent, unsent), (Measure::InProgress, in_progress)]
                .map(|(measure, level)| (CountKey::new(period, measure, "", now), level))
        };
        let amounts = ActivityPeriod::ALL.into_iter().flat_map(levels).collect();
        self.store_amounts(amounts, "amount = excluded.amount WHERE excluded.amount > activity.amount").await
    }

    async fn store_amounts(&mut self, amounts: Vec<(CountKey, i64)>, change: &str) -> Result<()> {
        let set = RowSet::of(&amounts)
            .column("span", |(key, _)| key.period as i64)
            .column("start", |(key, _)| key.start)
            .column("measure", |(key, _)| key.measure.name())
            .column("subject", |(key, _)| &key.subject)
            .column("amount", |&(_, amount)| amount);
        self.upsert("activity", set, &format!("ON CONFLICT (span, start, measure, subject) DO UPDATE SET {change}"))
            .await
    }
}

//! Names what the activity counts measure, and the periods over which they are kept.

use crate::driver::from_column;
use muster_protocol::Time;
use muster_protocol::codes::exit_status;
use muster_validator::{Instance, InstanceState};

/// The length of a counting period. The discriminant is the length in milliseconds, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActivityPeriod {
    AllTime = 0,
    Minute = 60_000,
    Hour = 3_600_000,
    Day = 86_400_000,
}

impl ActivityPeriod {
    pub(crate) const ALL: [ActivityPeriod; 4] =
        [ActivityPeriod::AllTime, ActivityPeriod::Minute, ActivityPeriod::Hour, ActivityPeriod::Day];
    /// How many periods of each length are kept. This is enough for a year of days.
    pub(crate) const PERIODS_KEPT: i64 = 400;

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

    fn from_name(name: &str) -> Option<Measure> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|&(measure, _)| measure)
    }

    /// Returns the measure for an instance's outcome. An abort by the project is not the fault of a host or a version,
    /// so it does not count as a failure.
    pub(crate) fn of_outcome(instance: &Instance) -> Option<Measure> {
        let is_recalled =
            instance.returned.is_some_and(|returned| returned.exit_status == exit_status::ABORTED_BY_PROJECT);
        match instance.state {
            InstanceState::Valid => Some(Measure::Valid),
            InstanceState::Failed if !is_recalled => Some(Measure::Failed),
            InstanceState::Invalid | InstanceState::Rejected => Some(Measure::Invalid),
            InstanceState::NoReply => Some(Measure::TimedOut),
            _ => None,
        }
    }
}

from_column!(Measure => &str, Self::from_name);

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

//! Works out which limit a failed instance exceeded, and the retry that raises it.

use super::NewLimits;
use super::exits::oversized_output;
use super::usage::{size_option, time_option};
use muster_db::FailedInstance;
use muster_protocol::BatchId;
use muster_protocol::codes::exit_status;
use muster_protocol::request::{peak_disk_in, ram_use_in};
use muster_protocol::units::{duration_text, parse_duration, parse_size, size_text};
use muster_validator::{MIN_TIME_LIMIT_SECONDS, MemoryRequest, SentLimits};
use muster_wrapper::output::OversizedOutput;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// Other tasks may need more than the one that failed, and a task that is aborted had not finished growing.
const SIZE_MARGIN: f64 = 2.0;
const MEMORY_MARGIN: f64 = 1.5;
/// The factor by which a limit is raised if nothing tells how much the task needs.
const BLIND_MARGIN: f64 = 4.0;
/// The suggestions stay within what the options accept, whatever a host claims.
const MAX_BYTES: f64 = (1u64 << 49) as f64;
const MAX_SECONDS: f64 = 180.0 * 86_400.0;
const MAX_FPOPS: f64 = 1e24;
/// The client's clock for a time limit follows its estimate of its own speed, so it may abort a task this much sooner.
const TIME_LIMIT_TOLERANCE: f64 = 0.8;

/// The option that sets a limit, named as in a submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum LimitKind {
    TimeLimit,
    Memory,
    Disk,
    MaxOutput,
    DeadlineSeconds,
    FpopsBound,
}

/// A limit that an attempt exceeded. Amounts are in bytes, in seconds, or for `fpops_bound` in operations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(super) struct ExceededLimit {
    option: LimitKind,
    /// For `memory` this is what the host allows, since a task is not held to the memory that it asked for.
    limit: Option<f64>,
    /// Null if the host did not report it.
    reached: Option<f64>,
    /// Null if the batch's limit is already high enough, or the task came from BOINC's tools.
    raise_to: Option<f64>,
}

impl ExceededLimit {
    pub(super) fn of(failed: &FailedInstance) -> Option<ExceededLimit> {
        let FailedInstance { stderr, sent_limits: sent, elapsed_seconds, cost, attributes, .. } = failed;
        let current = SentLimits::current(cost, attributes, &failed.layout);
        let position = oversized_output(stderr, &failed.layout.outputs);
        let is_time_limit =
            |limit: &u64| cost.fpops_bound.is_none() || *elapsed_seconds >= TIME_LIMIT_TOLERANCE * *limit as f64;
        let of_deadline =
            |reached| Self::new(LimitKind::DeadlineSeconds, sent.deadline_seconds, current.deadline_seconds, reached);
        let mut exceeded = match (failed.exit_status, position) {
            (exit_status::MEMORY_LIMIT, _) => Self::of_memory(failed),
            (exit_status::DISK_LIMIT, _) => Self::new(LimitKind::Disk, sent.disk, current.disk, peak_disk_in(stderr)),
            (exit_status::TIME_LIMIT, _) => match (sent.time_limit.filter(is_time_limit), cost.fpops_bound) {
                (Some(limit), _) => {
                    let now = current.time_limit.unwrap_or(limit);
                    Self::new(LimitKind::TimeLimit, limit, now, Some(*elapsed_seconds))
                }
                (None, Some(bound)) => ExceededLimit {
                    option: LimitKind::FpopsBound,
                    limit: Some(bound),
                    reached: None,
                    raise_to: Some((BLIND_MARGIN * bound).min(MAX_FPOPS)),
                },
                (None, None) => of_deadline(Some(*elapsed_seconds)),
            },
            (exit_status::NOT_STARTED_IN_TIME, _) => of_deadline(None),
            (_, Some(position)) => {
                let size = OversizedOutput::find(stderr).map(|output| output.size as f64);
                Self::of_output(position, &sent.max_outputs, &current.max_outputs, size)?
            }
            _ => return None,
        };
        exceeded.raise_to.take_if(|_| failed.is_named);
        Some(exceeded)
    }

    fn new(option: LimitKind, sent: u64, current: u64, reached: Option<f64>) -> ExceededLimit {
        let limit = sent as f64;
        let needed = match (option, reached) {
            // A host's claim of a longer run says nothing, since the client ends the task at its limit.
            (LimitKind::TimeLimit | LimitKind::DeadlineSeconds, _) => {
                (BLIND_MARGIN * limit.max(MIN_TIME_LIMIT_SECONDS)).min(MAX_SECONDS)
            }
            (_, Some(reached)) => (SIZE_MARGIN * reached.max(limit)).min(MAX_BYTES),
            (_, None) => (BLIND_MARGIN * limit).min(MAX_BYTES),
        };
        let is_high_enough = current as f64 >= needed || (current > sent && current as f64 > reached.unwrap_or(limit));
        ExceededLimit { option, limit: Some(limit), reached, raise_to: (!is_high_enough).then_some(needed) }
    }

    /// The option sets the limit of every output, so the advice is never below the one that a template gave another.
    fn of_output(position: usize, sent: &[u64], current: &[u64], size: Option<f64>) -> Option<ExceededLimit> {
        let exceeded = Self::new(LimitKind::MaxOutput, *sent.get(position)?, *current.get(position)?, size);
        let highest = *current.iter().max()? as f64;
        let raise_to = exceeded.raise_to.map(|needed| needed.max(highest).min(MAX_BYTES));
        Some(ExceededLimit { raise_to, ..exceeded })
    }

    fn of_memory(failed: &FailedInstance) -> ExceededLimit {
        let (reached, allowed) = ram_use_in(&failed.stderr).unzip();
        let asked = match failed.attributes.memory {
            Some(MemoryRequest::PerTask(bytes)) => Some(bytes as f64),
            _ => None,
        };
        let needed =
            reached.map_or(BLIND_MARGIN * asked.unwrap_or(failed.cost.memory as f64), |bytes| MEMORY_MARGIN * bytes);
        let is_high_enough = asked.zip(reached).is_some_and(|(asked, reached)| asked > reached);
        let raise_to = (!is_high_enough).then_some(needed.min(MAX_BYTES));
        ExceededLimit { option: LimitKind::Memory, limit: allowed, reached, raise_to }
    }

    /// Gives the figures, as the end of a sentence about the cause.
    pub(super) fn figures(&self) -> String {
        let text = |amount: f64| match self.option {
            LimitKind::TimeLimit | LimitKind::DeadlineSeconds => duration_text(amount),
            LimitKind::FpopsBound => format!("{amount:e} operations"),
            LimitKind::Memory | LimitKind::Disk | LimitKind::MaxOutput => size_text(amount as u64),
        };
        let bound = match self.option {
            LimitKind::Memory => "the host allows".into(),
            option => format!("{} was", option.flag()),
        };
        let reached = self.reached.map(|amount| format!("it reached {}", text(amount)));
        let figures =
            Vec::from_iter(reached.into_iter().chain(self.limit.map(|limit| format!("{bound} {}", text(limit)))));
        if figures.is_empty() { String::new() } else { format!("; {}", figures.join(", and ")) }
    }
}

impl LimitKind {
    fn flag(self) -> &'static str {
        match self {
            LimitKind::TimeLimit => "--time-limit",
            LimitKind::Memory => "--mem",
            LimitKind::Disk => "--disk",
            LimitKind::MaxOutput => "--max-output",
            LimitKind::DeadlineSeconds => "--deadline",
            LimitKind::FpopsBound => "--fpops-bound",
        }
    }

    /// Rounds an amount up to a value of the option.
    fn value(self, amount: f64) -> String {
        match self {
            LimitKind::TimeLimit | LimitKind::DeadlineSeconds => time_option(amount),
            LimitKind::FpopsBound => format!("{amount:.1e}"),
            LimitKind::Memory | LimitKind::Disk | LimitKind::MaxOutput => size_option(amount),
        }
    }
}

/// The retry that raises every limit which a batch's failed attempts exceeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RetryAdvice {
    /// The options of `muster batch retry`.
    pub options: String,
    /// The same, as the `limits` of a retry through the API.
    pub limits: NewLimits,
}

impl RetryAdvice {
    /// Returns `None` if no limit needs to be raised.
    pub(super) fn of<'a>(exceeded: impl IntoIterator<Item = &'a ExceededLimit>) -> Option<RetryAdvice> {
        let mut highest = BTreeMap::<LimitKind, f64>::new();
        for (option, amount) in exceeded.into_iter().filter_map(|limit| Some((limit.option, limit.raise_to?))) {
            highest.entry(option).and_modify(|highest| *highest = highest.max(amount)).or_insert(amount);
        }
        let mut options = Vec::new();
        let mut limits = NewLimits::default();
        for (option, amount) in highest {
            let value = option.value(amount);
            options.push(format!("{} {value}", option.flag()));
            match option {
                LimitKind::TimeLimit => _ = limits.resources.insert("time_limit".into(), value),
                LimitKind::Memory => _ = limits.resources.insert("memory".into(), value),
                LimitKind::Disk => limits.disk = parse_size(&value).ok(),
                LimitKind::MaxOutput => limits.max_output = parse_size(&value).ok(),
                LimitKind::DeadlineSeconds => {
                    limits.deadline_seconds = parse_duration(&value).ok().map(|span| span.as_secs())
                }
                LimitKind::FpopsBound => limits.fpops_bound = value.parse().ok(),
            }
        }
        (!options.is_empty()).then(|| RetryAdvice { options: options.join(" "), limits })
    }

    pub(super) fn command(&self, batch: BatchId) -> String {
        format!("muster batch retry {batch} {}", self.options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use LimitKind::{Disk, MaxOutput, TimeLimit};

    const MIB: u64 = 1 << 20;

    fn options(exceeded: &[ExceededLimit]) -> Option<String> {
        RetryAdvice::of(exceeded).map(|advice| advice.options)
    }

    #[test]
    fn one_retry_covers_the_largest_need_of_each_kind() {
        let output = |mebibytes: u64| ExceededLimit::new(MaxOutput, MIB, MIB, Some((mebibytes * MIB) as f64));
        let time = ExceededLimit::new(TimeLimit, 1, 1, Some(1e9));
        assert_eq!(options(&[output(3), time, output(20), output(2)]).unwrap(), "--time-limit 10m --max-output 40M");
        let limits = [MIB, 100 * MIB];
        let smaller = ExceededLimit::of_output(0, &limits, &limits, Some((3 * MIB) as f64)).unwrap();
        assert_eq!(options(&[smaller]).unwrap(), "--max-output 100M");
    }

    #[test]
    fn a_limit_that_has_been_raised_enough_is_not_advised_again() {
        let disk = |now: u64| ExceededLimit::new(Disk, MIB, now * MIB, Some((5 * MIB) as f64));
        assert_eq!([options(&[disk(6)]), options(&[disk(4)])], [None, Some("--disk 10M".into())]);
    }

    #[test]
    fn a_hosts_claim_gives_an_option_that_is_accepted() {
        let advice = RetryAdvice::of(&[ExceededLimit::new(Disk, 1, 1, Some(f64::MAX))]).unwrap();
        assert_eq!(advice.limits.disk, Some(1 << 49));
    }
}

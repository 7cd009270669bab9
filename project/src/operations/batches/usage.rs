//! Measures what a batch's validated tasks used, from a sample of fixed size, and suggests limits for similar tasks.

use super::Spread;
use super::fetch::with_outputs;
use crate::Project;
use crate::error::Result;
use crate::task_run::TaskRun;
use muster_db::Batch;
use muster_protocol::text::{counted, without_control_chars};
use muster_protocol::units::{duration_text, size_text};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use utoipa::ToSchema;

const SAMPLE_JOBS: u64 = 1000;
/// The time limit allows for slower computers than the batch has met.
const TIME_MARGIN: f64 = 3.0;
/// The client aborts no task in its first two minutes.
const MIN_TIME_LIMIT_MINUTES: f64 = 5.0;
/// A task is not killed for using more memory than it asked for, so this margin can be small.
const MEMORY_MARGIN: f64 = 1.25;
const OUTPUT_MARGIN: f64 = 2.0;

/// What a batch's validated tasks used.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchUsage {
    /// How many tasks the figures describe. They are drawn from up to 1,000 finished tasks, from all over the batch.
    pub tasks: u64,
    pub run_seconds: Spread,
    /// In bytes. Null if no host reported it.
    pub peak_memory: Option<Spread>,
    /// The bytes of each output, as stored.
    pub output_sizes: BTreeMap<String, Spread>,
    pub suggested: SuggestedLimits,
}

/// Limits that leave room for tasks like the measured ones, as the command line takes them.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SuggestedLimits {
    pub time_limit: String,
    pub memory: Option<String>,
    /// Null if there is no output, or if one is a folder or a pattern, whose size before packing is not known.
    pub max_output: Option<String>,
}

/// Returns `None` if the sample has no validated task.
pub async fn batch_usage(project: &Project, batch: &Batch) -> Result<Option<BatchUsage>> {
    let mut session = project.database.snapshot().await?;
    let mut records = session.finished_at(batch.id, &sample(batch.last_finished)).await?;
    records.retain(|record| record.canonical.is_some());
    let runs = session.runs_of(&Vec::from_iter(records.iter().map(|record| record.job))).await?;
    let runs = Vec::from_iter(runs.into_values().map(TaskRun::from));
    let mut sizes = BTreeMap::<_, Vec<_>>::new();
    let mut has_packed = false;
    for output in with_outputs(&mut session, records).await?.into_iter().flat_map(|(_, outputs)| outputs) {
        has_packed |= output.packed;
        sizes.entry(output.name).or_default().push(output.size as f64);
    }
    let Some(run_seconds) = Spread::of(runs.iter().filter_map(|run| run.run_seconds).collect()) else {
        return Ok(None);
    };
    let peak_memory = Spread::of(runs.iter().filter_map(|run| Some(run.peak_memory? as f64)).collect());
    let output_sizes: BTreeMap<_, _> =
        sizes.into_iter().filter_map(|(name, sizes)| Some((name, Spread::of(sizes)?))).collect();
    let largest_output = output_sizes.values().map(|sizes| sizes.max).reduce(f64::max).filter(|_| !has_packed);
    let suggested = SuggestedLimits {
        time_limit: time_option(TIME_MARGIN * run_seconds.max),
        // A host can claim any peak, so the highest hundredth is left out.
        memory: peak_memory.as_ref().map(|memory| size_option(MEMORY_MARGIN * memory.p99)),
        max_output: largest_output.map(|bytes| size_option(OUTPUT_MARGIN * bytes)),
    };
    Ok(Some(BatchUsage { tasks: runs.len() as u64, run_seconds, peak_memory, output_sizes, suggested }))
}

/// Picks one number from each of up to `SAMPLE_JOBS` equal parts of a feed. A fixed stride could meet only one value of
/// a parameter, so the place within each part is random, though the same on every call.
fn sample(last_finished: u64) -> Vec<u64> {
    let parts = last_finished.min(SAMPLE_JOBS);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let start = |part: u64| 1 + part * last_finished / parts;
    (0..parts).map(|part| random.random_range(start(part)..start(part + 1))).collect()
}

pub(super) fn time_option(seconds: f64) -> String {
    match (seconds / 60.0).max(MIN_TIME_LIMIT_MINUTES) {
        minutes @ ..=90.0 => format!("{}m", (minutes / 5.0).ceil() * 5.0),
        minutes => format!("{}h", (minutes / 60.0).ceil()),
    }
}

/// Rounds a size up to two significant digits, and to at least 1 MiB.
pub(super) fn size_option(bytes: f64) -> String {
    match (bytes / f64::from(1 << 20)).max(1.0) {
        mebibytes @ ..=100.0 => format!("{}M", mebibytes.ceil()),
        mebibytes @ ..=1000.0 => format!("{}M", (mebibytes / 10.0).ceil() * 10.0),
        mebibytes => format!("{}G", (mebibytes / 102.4).ceil() / 10.0),
    }
}

/// Formats a run time, which for a short task needs more than whole seconds.
pub fn run_time_text(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..10.0 => format!("{seconds:.1} s"),
        _ => duration_text(seconds),
    }
}

/// The alternate form leaves out the suggested limits.
impl fmt::Display for BatchUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts =
            |spread: &Spread, text: fn(f64) -> String| [spread.min, spread.median, spread.p90, spread.max].map(text);
        let sizes = |spread| texts(spread, |bytes| size_text(bytes as u64));
        let heading = format!("Use of {}:", counted(self.tasks, "validated task"));
        let mut rows = vec![(heading, ["least", "median", "90%", "most"].map(String::from))];
        rows.push(("  run time".into(), texts(&self.run_seconds, run_time_text)));
        rows.extend(self.peak_memory.iter().map(|memory| ("  peak memory".into(), sizes(memory))));
        for (name, spread) in &self.output_sizes {
            rows.push((format!("  size of {}", without_control_chars(name)), sizes(spread)));
        }
        let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
        let line = |(label, [least, median, p90, most]): &(String, [String; 4])| {
            format!("{label:width$} {least:>11} {median:>11} {p90:>11} {most:>11}")
        };
        f.write_str(&Vec::from_iter(rows.iter().map(line)).join("\n"))?;
        if f.alternate() { Ok(()) } else { write!(f, "\nLimits that suit tasks like these: {}", self.suggested) }
    }
}

impl fmt::Display for SuggestedLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-t {}", self.time_limit)?;
        self.memory.iter().try_for_each(|memory| write!(f, " --mem {memory}"))?;
        self.max_output.iter().try_for_each(|size| write!(f, " --max-output {size}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_protocol::units::{parse_duration, parse_size};

    #[test]
    fn a_sample_is_the_whole_of_a_short_feed_and_is_spread_over_a_long_one() {
        assert_eq!([0, 3].map(sample), [vec![], vec![1, 2, 3]]);
        let numbers = sample(1_000_000);
        assert!(numbers.iter().map(|number| (number - 1) / 1000).eq(0..SAMPLE_JOBS));
        assert!((400..600).contains(&numbers.iter().filter(|&number| number % 2 == 0).count()));
    }

    #[test]
    fn a_suggestion_is_a_valid_option_that_covers_its_need() {
        assert_eq!([0.0, 601.0, 5401.0].map(time_option), ["5m", "15m", "2h"]);
        assert_eq!([0.0, 3e8, 3e9].map(size_option), ["1M", "290M", "2.8G"]);
        for need in (0..40).map(|exponent| 1.5_f64.powi(exponent)) {
            assert!(parse_duration(&time_option(need)).unwrap().as_secs_f64() >= need);
            assert!(parse_size(&size_option(need * 1e4)).unwrap() as f64 >= need * 1e4);
        }
    }
}

//! Summarises measurements by their quantiles and a histogram.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_EQUAL_BUCKETS: f64 = 16.0;
/// Buckets grow in width if the largest value is more than this many times the median, which would otherwise leave
/// nearly all values in the first bucket.
const LONG_TAIL_RATIO: f64 = 10.0;
/// Values have no finer steps than a millisecond or a byte, so edges are computed as whole thousandths.
const STEPS_PER_UNIT: f64 = 1000.0;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub min: f64,
    pub median: f64,
    /// Nine in ten values are no higher than this.
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
    /// Adjacent ranges with round edges, in rising order. They are equally wide unless the values have a long tail.
    pub buckets: Vec<Bucket>,
}

/// The number of values that are at least `from` and less than `to`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Bucket {
    pub from: f64,
    pub to: f64,
    pub count: u64,
}

impl Spread {
    /// Returns `None` if there are no values. They must be finite and not negative.
    pub(super) fn of(mut values: Vec<f64>) -> Option<Spread> {
        values.sort_by(f64::total_cmp);
        let min = *values.first()?;
        let max = *values.last()?;
        let percentile = |percent: usize| values[(values.len() * percent).div_ceil(100) - 1];
        let median = percentile(50);
        let edges = if max > LONG_TAIL_RATIO * median { growing_edges(min, max) } else { equal_edges(min, max) };
        let below = |edge: f64| values.partition_point(|&value| value < edge) as u64;
        let bucket = |edge: &[f64]| Bucket { from: edge[0], to: edge[1], count: below(edge[1]) - below(edge[0]) };
        let buckets = edges.windows(2).map(bucket).collect();
        Some(Spread { min, median, p90: percentile(90), p99: percentile(99), max, buckets })
    }
}

/// Returns 1, 2, 5, 10, 20 and so on.
fn round_numbers() -> impl Iterator<Item = f64> {
    (0..).flat_map(|exponent| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(exponent)))
}

fn equal_edges(min: f64, max: f64) -> Vec<f64> {
    let least_width = (max - min).max(max / 100.0) * STEPS_PER_UNIT / MAX_EQUAL_BUCKETS;
    let width = round_numbers().find(|&width| width >= least_width).unwrap_or(least_width);
    let before_first = ((min * STEPS_PER_UNIT / width) as u64).saturating_sub(1);
    edges_around(min, max, (before_first..).map(|index| index as f64 * width))
}

fn growing_edges(min: f64, max: f64) -> Vec<f64> {
    edges_around(min, max, [0.0].into_iter().chain(round_numbers()))
}

/// Takes from rising thousandths the fewest edges that enclose `min` and `max`.
fn edges_around(min: f64, max: f64, thousandths: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut edges = Vec::new();
    for edge in thousandths.map(|steps| steps / STEPS_PER_UNIT) {
        if edge <= min {
            edges.clear();
        }
        edges.push(edge);
        if edge > max {
            break;
        }
    }
    edges
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets(values: &[f64]) -> String {
        let spread = Spread::of(values.into()).unwrap();
        assert_eq!(spread.buckets.iter().map(|bucket| bucket.count).sum::<u64>(), values.len() as u64);
        Vec::from_iter(spread.buckets.iter().map(|Bucket { from, to, count }| format!("{from}-{to}:{count}"))).join(" ")
    }

    #[test]
    fn every_value_is_in_one_bucket_with_round_edges() {
        assert_eq!(buckets(&[0.0]), "0-0.001:1");
        assert_eq!(buckets(&[0.057, 0.057, 0.06]), "0.057-0.058:2 0.058-0.059:0 0.059-0.06:0 0.06-0.061:1");
        assert!(buckets(&[3.0, 12.0, 40.0]).starts_with("0-5:1 5-10:0 10-15:1 "));
        assert_eq!(buckets(&[1.0, 1.5, 30.0]), "1-2:2 2-5:0 5-10:0 10-20:0 20-50:1");
        buckets(&[0.0, 0.0, 1e15]);
        buckets(&[1e15, 1e15 + 1.0]);
    }

    #[test]
    fn quantiles_are_values_that_occurred() {
        let Spread { min, median, p90, p99, max, .. } = Spread::of((1..=200).rev().map(f64::from).collect()).unwrap();
        assert_eq!([min, median, p90, p99, max], [1.0, 100.0, 180.0, 198.0, 200.0]);
        assert!(Spread::of(Vec::new()).is_none());
    }
}

//! A running mean and variance that follow a host or a version as it changes.

use serde::{Deserialize, Serialize};

/// A plain mean of the first samples, and an exponential moving average after that. It is stored as JSON, so its keys
/// are part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Average {
    pub count: u64,
    pub mean: f64,
    pub variance: f64,
}

/// How many samples are averaged plainly, and the weight of each later sample.
#[derive(Clone, Copy)]
pub struct Smoothing {
    plain_samples: u64,
    weight: f64,
}

impl Smoothing {
    pub const HOST: Smoothing = Smoothing { plain_samples: 20, weight: 0.01 };
    pub(crate) const VERSION: Smoothing = Smoothing { plain_samples: 100, weight: 0.001 };
}

impl Average {
    /// Adds a sample. An outlier counts as at most ten times the mean.
    pub fn add(&mut self, sample: f64, smoothing: Smoothing) {
        if sample < 0.0 || !sample.is_finite() {
            return;
        }
        let sample = if self.mean > 0.0 { sample.min(10.0 * self.mean) } else { sample };
        self.count += 1;
        let count = self.count as f64;
        let deviation = sample - self.mean;
        if self.count < smoothing.plain_samples {
            self.mean += deviation / count;
            self.variance += (deviation * (sample - self.mean) - self.variance) / count;
        } else {
            self.mean += smoothing.weight * deviation;
            self.variance += smoothing.weight * (deviation * deviation - self.variance);
        }
    }

    /// Returns the mean if it is positive and there are more than `samples` samples.
    pub fn mean_if_more_than(&self, samples: u64) -> Option<f64> {
        (self.count > samples && self.mean > 0.0).then_some(self.mean)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(count: u64, mean: f64, variance: f64, samples: &[f64], smoothing: Smoothing) -> String {
        let mut average = Average { count, mean, variance };
        samples.iter().for_each(|&sample| average.add(sample, smoothing));
        format!("{:.8} {:.3}", average.mean, average.variance)
    }

    #[test]
    fn an_average_is_plain_at_first_and_limits_freaks() {
        for (samples, mean) in [(&[2.0][..], "2.0"), (&[2.0, -1.0, 4.0], "3.0"), (&[2.0, 4.0, 100.0], "12.0")] {
            assert!(after(0, 0.0, 0.0, samples, Smoothing::HOST).starts_with(mean));
        }
        assert!(after(18, 2.0, 0.0, &[4.0], Smoothing::HOST).starts_with("2.10526316"));
        assert!(after(19, 2.0, 0.0, &[4.0], Smoothing::HOST).starts_with("2.020"));
        assert!(after(500, 2.0, 0.0, &[3.0], Smoothing::VERSION).starts_with("2.001"));
        assert_eq!(after(0, 0.0, 0.0, &[1000.0, 2000.0, 3000.0], Smoothing::HOST), "2000.00000000 666666.667");
        assert_eq!(after(50, 2000.0, 1e6, &[4000.0], Smoothing::HOST), "2020.00000000 1030000.000");
    }
}

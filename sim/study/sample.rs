//! The mean of a figure over seeds, and how sure it is.

use serde::{Deserialize, Serialize};

use super::Interval;
use super::exact::Exact;

/// Any number of values, in constant space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub count: u64,
    sum: Exact,
    squares: Exact,
}

impl Sample {
    /// Beyond this, sums of squares would overflow.
    const LARGEST: f64 = 1e140;

    /// Nulls are left out.
    pub fn add(&mut self, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.abs() < Sample::LARGEST) else { return };
        self.count += 1;
        if value != 0.0 {
            self.sum.add(value);
            self.squares.add_product(value, value);
        }
    }

    pub fn merge(&mut self, other: Sample) {
        self.count += other.count;
        self.sum.add_scaled(&other.sum, 1.0);
        self.squares.add_scaled(&other.squares, 1.0);
    }

    pub fn mean(&self) -> Option<f64> {
        let count = (self.count > 0).then_some(self.count as f64)?;
        // Corrected once, so that the mean of equal values is that value.
        let estimate = self.sum.value() / count;
        let mut remainder = self.sum.clone();
        remainder.add_product(-estimate, count);
        Some(estimate + remainder.value() / count)
    }

    /// Student's 95% interval for the mean. One value has none.
    pub fn interval(&self) -> Option<Interval> {
        let mean = self.mean().filter(|_| self.count > 1)?;
        let count = self.count as f64;
        let mut spread = Exact::default();
        spread.add_scaled(&self.squares, count);
        spread.subtract_square(&self.sum);
        let error = (spread.value().max(0.0) / (count - 1.0)).sqrt() / count;
        let margin = critical_value(self.count - 1) * error;
        Some([mean - margin, mean + margin])
    }
}

/// The 97.5th percentile of Student's t.
fn critical_value(degrees: u64) -> f64 {
    #[rustfmt::skip]
    const SMALL: [f64; 30] = [
        12.7062047362, 4.3026527297, 3.1824463053, 2.7764451052, 2.5705818356, 2.4469118511,
        2.3646242516, 2.3060041352, 2.2621571628, 2.2281388520, 2.2009851601, 2.1788128297,
        2.1603686565, 2.1447866879, 2.1314495456, 2.1199052992, 2.1098155778, 2.1009220402,
        2.0930240544, 2.0859634473, 2.0796138447, 2.0738730679, 2.0686576104, 2.0638985616,
        2.0595385528, 2.0555294386, 2.0518305165, 2.0484071418, 2.0452296421, 2.0422724563,
    ];
    // Abramowitz and Stegun 26.7.5, as coefficients of powers of 1 / degrees.
    const SERIES: [f64; 5] = [1.9599639845, 2.3722712303, 2.8224986157, 2.5558496795, 1.5895340534];
    SMALL.get(degrees as usize - 1).copied().unwrap_or_else(|| {
        SERIES.iter().rev().fold(0.0, |sum, coefficient| sum / degrees as f64 + coefficient)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(values: &[f64]) -> Sample {
        let mut sample = Sample::default();
        values.iter().for_each(|&value| sample.add(Some(value)));
        sample
    }

    #[test]
    fn three_values_give_the_textbook_interval() {
        // The standard deviation is 1, so the margin is 4.3027 / sqrt(3), however large the mean.
        for centre in [2.0, 1e12] {
            let [low, high] = sample(&[centre - 1.0, centre, centre + 1.0]).interval().unwrap();
            assert!((centre - low - 2.484).abs() < 1e-3 && (high - centre - 2.484).abs() < 1e-3);
        }
    }

    #[test]
    fn equal_values_have_no_spread() {
        assert_eq!(sample(&[0.1; 3]).interval(), Some([0.1, 0.1]));
        assert_eq!(sample(&[0.1]).interval(), None);
    }

    #[test]
    fn critical_values_match_the_incomplete_beta_function() {
        for (degrees, expected) in [(31, 2.03951345), (60, 2.00029782), (1000, 1.96233908)] {
            assert!((critical_value(degrees) - expected).abs() < 1e-7);
        }
    }
}

//! The mean of a figure over seeds, and how sure it is.

use serde::{Deserialize, Serialize};

use super::exact::Exact;
use crate::study::Interval;

/// Any number of values, in constant space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub count: u64,
    values: Values,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Values {
    /// As on one seed, and for most metrics on any number. This needs no memory of its own.
    Alike(f64),
    Varied(Box<Sums>),
}

impl Default for Values {
    fn default() -> Values {
        Values::Alike(0.0)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sums {
    values: Exact,
    squares: Exact,
}

impl Sample {
    /// Beyond this, sums of squares would overflow.
    const LARGEST: f64 = 1e140;

    /// Nulls are left out.
    pub fn add(&mut self, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.abs() < Sample::LARGEST) else { return };
        match &mut self.values {
            Values::Alike(alike) if *alike == value => {}
            Values::Alike(_) => {
                return self.merge(Sample { count: 1, values: Values::Alike(value) });
            }
            Values::Varied(sums) => {
                sums.values.add(value);
                sums.squares.add_product(value, value);
            }
        }
        self.count += 1;
    }

    pub fn merge(&mut self, other: Sample) {
        let count = self.count + other.count;
        match (&self.values, &other.values) {
            _ if other.count == 0 => {}
            _ if self.count == 0 => self.values = other.values,
            (Values::Alike(ours), Values::Alike(theirs)) if ours == theirs => {}
            _ => {
                let (mut ours, theirs) = (std::mem::take(self).sums(), other.sums());
                ours.values.add_scaled(&theirs.values, 1.0);
                ours.squares.add_scaled(&theirs.squares, 1.0);
                self.values = Values::Varied(ours);
            }
        }
        self.count = count;
    }

    fn sums(self) -> Box<Sums> {
        match self.values {
            Values::Varied(sums) => sums,
            Values::Alike(value) => {
                let mut sums = Sums::default();
                sums.values.add_product(value, self.count as f64);
                sums.squares.add_scaled(&sums.values, value);
                Box::new(sums)
            }
        }
    }

    pub fn mean(&self) -> Option<f64> {
        let count = (self.count > 0).then_some(self.count as f64)?;
        let sum = match &self.values {
            // Adding zero takes the sign off a negative zero.
            Values::Alike(value) => return Some(value + 0.0),
            Values::Varied(sums) => &sums.values,
        };
        // Corrected once, for the rounding of the sum.
        let estimate = sum.value() / count;
        let mut remainder = sum.clone();
        remainder.add_product(-estimate, count);
        Some(estimate + remainder.value() / count)
    }

    /// Student's 95% interval for the mean. One value has none.
    pub fn interval(&self) -> Option<Interval> {
        let (mean, error) = (self.mean()?, self.standard_error()?);
        let margin = critical_value(self.count - 1) * error;
        Some([mean - margin, mean + margin])
    }

    /// How often a mean this far from zero would come by chance, by Student's test.
    pub fn p_value(&self) -> Option<f64> {
        let (mean, error) = (self.mean()?, self.standard_error()?);
        Some(if mean == 0.0 { 1.0 } else { both_tails((mean / error).abs(), self.count - 1) })
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.values, Values::Alike(_))
    }

    fn standard_error(&self) -> Option<f64> {
        let sums = match &self.values {
            _ if self.count < 2 => return None,
            Values::Alike(_) => return Some(0.0),
            Values::Varied(sums) => sums,
        };
        let count = self.count as f64;
        let mut spread = Exact::default();
        spread.add_scaled(&sums.squares, count);
        spread.subtract_square(&sums.values);
        Some((spread.value().max(0.0) / (count - 1.0)).sqrt() / count)
    }
}

/// The chance that Student's t is beyond `t` on either side (Abramowitz and Stegun 26.7.3, 26.7.4).
fn both_tails(t: f64, degrees: u64) -> f64 {
    // By then it is the normal distribution, to three figures.
    let degrees = degrees.min(2000);
    let angle = libm::atan(t / (degrees as f64).sqrt());
    let (sine, cosine) = libm::sincos(angle);
    let is_odd = degrees % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (degrees % 2..degrees - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    1.0 - if is_odd { (angle + sine * sum) * std::f64::consts::FRAC_2_PI } else { sine * sum }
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
    fn runs_of_equal_values_merge_as_their_values_would() {
        // 1, 1, 1, 5 and 5 have a mean of 2.6 and a variance of 4.8: 2.7764 * sqrt(4.8 / 5) = 2.7203.
        let mut merged = sample(&[1.0; 3]);
        merged.merge(sample(&[]));
        merged.merge(sample(&[5.0; 2]));
        assert_eq!(merged.mean(), Some(2.6));
        assert!((merged.interval().unwrap()[1] - 2.6 - 2.7203).abs() < 1e-4);
        assert_eq!(merged.interval(), sample(&[5.0, 1.0, 1.0, 5.0, 1.0]).interval());
    }

    #[test]
    fn equal_values_have_no_spread() {
        assert_eq!(sample(&[0.1; 3]).interval(), Some([0.1, 0.1]));
        assert_eq!(sample(&[0.1]).interval(), None);
    }

    #[test]
    fn a_critical_value_has_a_chance_of_one_in_twenty() {
        for degrees in [1, 2, 3, 4, 9, 30, 61, 1000] {
            assert!((both_tails(critical_value(degrees), degrees) - 0.05).abs() < 1e-7);
        }
        assert!(sample(&[3.0; 2]).p_value() < Some(1e-9));
        assert_eq!(sample(&[-1.0, 1.0]).p_value(), Some(1.0));
    }

    #[test]
    fn critical_values_match_the_incomplete_beta_function() {
        for (degrees, expected) in [(31, 2.03951345), (60, 2.00029782), (1000, 1.96233908)] {
            assert!((critical_value(degrees) - expected).abs() < 1e-7);
        }
    }
}

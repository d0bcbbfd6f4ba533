//! Sums with no rounding error, so that neither threads nor shards can change a result.

use serde::{Deserialize, Serialize};

/// A number held as parts whose bits do not overlap, smallest first (Shewchuk, "Adaptive Precision
/// Floating-Point Arithmetic", 1997).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exact(Vec<f64>);

impl Exact {
    pub fn add(&mut self, mut value: f64) {
        if value == 0.0 {
            return;
        }
        self.0.retain_mut(|part| {
            (value, *part) = sum_and_error(value, *part);
            *part != 0.0
        });
        if value != 0.0 {
            self.0.push(value);
        }
    }

    pub fn add_product(&mut self, left: f64, right: f64) {
        let product = left * right;
        self.add(libm::fma(left, right, -product));
        self.add(product);
    }

    pub fn add_scaled(&mut self, other: &Exact, factor: f64) {
        other.0.iter().for_each(|&part| self.add_product(part, factor));
    }

    pub fn subtract_square(&mut self, other: &Exact) {
        other.0.iter().for_each(|&part| self.add_scaled(other, -part));
    }

    /// The nearest `f64`, however the parts happen to be split.
    pub fn value(&self) -> f64 {
        let mut parts = self.0.iter().rev().copied();
        let (mut total, mut error) = (0.0, 0.0);
        while error == 0.0 {
            let Some(part) = parts.next() else { return total };
            (total, error) = sum_and_error(total, part);
        }
        // What looked like a tie is none if the smaller parts lean the same way.
        let leans = parts.next().is_some_and(|part| (part > 0.0) == (error > 0.0));
        let neighbour = total + 2.0 * error;
        if leans && neighbour - total == 2.0 * error { neighbour } else { total }
    }
}

fn sum_and_error(left: f64, right: f64) -> (f64, f64) {
    let sum = left + right;
    let right_share = sum - left;
    (sum, (left - (sum - right_share)) + (right - right_share))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    fn sum(values: impl IntoIterator<Item = f64>) -> f64 {
        let mut sum = Exact::default();
        values.into_iter().for_each(|value| sum.add(value));
        sum.value()
    }

    #[test]
    fn a_sum_is_the_integer_sum_rounded_once_in_any_order() {
        let terms = prop::collection::vec((-9i128..10, 0u32..120), 0..12);
        let property = |terms: Vec<(i128, u32)>| {
            let terms = terms.iter().map(|(digit, shift)| digit << shift);
            let expected = terms.clone().sum::<i128>() as f64;
            prop_assert_eq!(sum(terms.clone().map(|term| term as f64)), expected);
            prop_assert_eq!(sum(terms.rev().map(|term| term as f64)), expected);
            Ok(())
        };
        TestRunner::deterministic().run(&terms, property).unwrap();
    }

    #[test]
    fn the_smallest_part_breaks_a_tie() {
        assert_eq!(sum([1e16, 1.0]), 1e16);
        assert_eq!(sum([1e16, 1.0, 1e-30]), 1e16 + 2.0);
    }
}

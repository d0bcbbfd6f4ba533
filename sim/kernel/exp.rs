//! A quick `exp`, for where only the nearest integer counts.

use std::f64::consts::LN_2;

use super::whole;

const STEPS: usize = 256;

/// Two to the power of each step from 0 to 1.
static POWERS: [f64; STEPS] = {
    let (mut powers, mut step) = ([0.0; STEPS], 0);
    while step < STEPS {
        let (x, mut term) = (step as f64 * LN_2 / STEPS as f64, 20.0);
        while term > 0.0 {
            (powers[step], term) = (1.0 + powers[step] * x / term, term - 1.0);
        }
        step += 1;
    }
    powers
};

/// The same as `whole(factor * libm::exp(x))`, which it asks only where the rounding is in doubt.
#[inline(always)]
pub fn whole_exp(factor: f64, x: f64) -> u64 {
    // Adding this rounds a float, and leaves the integer in its low bits.
    const ROUND: f64 = (3u64 << 51) as f64;
    const TOLERANCE: f64 = 1e-13;
    let steps = x * (STEPS as f64 / LN_2);
    let rounded = steps + ROUND;
    let (nearest, rest) = (rounded.to_bits(), (steps - (rounded - ROUND)) * (LN_2 / STEPS as f64));
    let doublings = (nearest / STEPS as u64) << 52;
    let power = f64::from_bits(POWERS[nearest as usize % STEPS].to_bits().wrapping_add(doublings));
    let square = rest * rest;
    let amount =
        factor * power * (1.0 + rest + square * (0.5 + rest * (1.0 / 6.0) + square * (1.0 / 24.0)));
    let integer = amount + ROUND;
    if x.abs() < 32.0 && (amount - (integer - ROUND)).abs() + amount * TOLERANCE < 0.5 {
        return integer.to_bits() - ROUND.to_bits();
    }
    std::hint::cold_path();
    whole(factor * libm::exp(x))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{Lineage, Purpose, Site};

    #[test]
    fn it_gives_what_libm_does() {
        for nth in 0..2_000_000 {
            let mut draw = Site::new(1, "exp").draw(Purpose::Work, Lineage::nth(nth));
            let (factor, x) =
                (libm::exp(36.0 * draw.unit()), (draw.unit() - 0.5) * (nth % 80) as f64);
            assert_eq!(whole_exp(factor, x), whole(factor * libm::exp(x)), "{factor} and {x}");
        }
        for (factor, x) in [(2.5, 0.0), (0.0, 3.0), (1e9, 800.0), (1e9, -800.0), (1e300, 1.0)] {
            assert_eq!(whole_exp(factor, x), whole(factor * libm::exp(x)));
        }
    }
}

//! How long something takes, as a few dozen values and their chances. Means are not enough: the
//! slowest of several calls, and the share of calls that are hedged, depend on the tail.

use std::f64::consts::SQRT_2;

use crate::units::{Dist, OrderBy};

/// A distribution is cut into slices where a standard normal has these many parts to a deviation, out
/// to `TAIL` deviations either way. That makes them thin in the tails.
const SLICES: i32 = 6;
const TAIL: i32 = 4;

/// Values in rising order, each with its chance.
#[derive(Clone, Debug)]
pub struct Times(Vec<(f64, f64)>);

impl Times {
    pub fn fixed(value: f64) -> Times {
        Times(vec![(value, 1.0)])
    }

    /// It keeps the distribution's unit, and its mean exactly.
    pub fn of(dist: &Dist) -> Times {
        let sliced = |at: &dyn Fn(f64) -> f64| {
            let slice = |nth: i32| {
                let deviate = (f64::from(nth) - 0.5) / f64::from(SLICES);
                (at(deviate), edge(nth) - edge(nth - 1))
            };
            let times = Times((-TAIL * SLICES..=TAIL * SLICES + 1).map(slice).collect());
            times.scaled(dist.mean() / times.mean().max(f64::MIN_POSITIVE))
        };
        match *dist {
            Dist::Fixed(value) => Times::fixed(value as f64),
            Dist::Exponential { mean } => sliced(&|at| -mean * libm::log(below(-at))),
            Dist::Uniform { low, high } => {
                sliced(&|at| low as f64 + below(at) * (high - low) as f64)
            }
            Dist::LogNormal { median, sigma } => sliced(&|at| median * libm::exp(sigma * at)),
            Dist::Percentiles(ref percentiles) => sliced(&|at| percentiles.at(at)),
            Dist::Normal { mean, deviation } => sliced(&|at| (mean + deviation * at).max(0.0)),
            Dist::Pareto { min, shape, max } => {
                sliced(&|at| (min * libm::pow(below(-at), -1.0 / shape)).min(max as f64))
            }
            Dist::Weighted(ref choices) => {
                let before = [0.0].into_iter().chain(choices.iter().map(|(sum, _)| *sum));
                let each = choices.iter().zip(before);
                Times::mixed(each.map(|((sum, it), before)| (Times::of(it), sum - before)))
            }
            Dist::Samples(ref all) => {
                Times::new(all.iter().map(|&it| (it as f64, 1.0 / all.len() as f64)).collect())
            }
        }
    }

    /// Merges the values that fall in one slice into their mean.
    fn new(mut values: Vec<(f64, f64)>) -> Times {
        values.retain(|&(_, chance)| chance > 0.0);
        values.order_by(|a, b| a.0.total_cmp(&b.0));
        let (mut merged, mut sum) = (Vec::<(f64, f64)>::new(), 0.0);
        let (mut slice, mut end) = (-TAIL * SLICES - 1, 0.0);
        for (value, chance) in values {
            let middle = sum + chance / 2.0;
            sum += chance;
            match merged.last_mut().filter(|(last, _)| middle <= end || *last == value) {
                Some((mean, all)) => {
                    *all += chance;
                    *mean += (value - *mean) * chance / *all;
                }
                None => merged.push((value, chance)),
            }
            while end < middle.min(1.0) {
                slice += 1;
                end = edge(slice);
            }
        }
        if merged.is_empty() { Times::fixed(0.0) } else { Times(merged) }
    }

    /// One of these, each with its chance.
    pub fn mixed(choices: impl IntoIterator<Item = (Times, f64)>) -> Times {
        let weighed = |(times, share): (Times, f64)| {
            times.0.into_iter().map(move |(value, chance)| (value, chance * share))
        };
        Times::new(choices.into_iter().flat_map(weighed).collect())
    }

    /// This with some chance, and otherwise nothing.
    pub fn sometimes(self, chance: f64) -> Times {
        Times::mixed([(self, chance), (Times::fixed(0.0), 1.0 - chance)])
    }

    pub fn values(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().copied()
    }

    pub fn mean(&self) -> f64 {
        self.mean_of(|value| value)
    }

    pub fn mean_of(&self, figure: impl Fn(f64) -> f64) -> f64 {
        self.values().map(|(value, chance)| figure(value) * chance).sum()
    }

    /// `change` must keep the order.
    pub fn map(&self, change: impl Fn(f64) -> f64) -> Times {
        Times(self.values().map(|(value, chance)| (change(value), chance)).collect())
    }

    pub fn scaled(&self, factor: f64) -> Times {
        self.map(|value| value * factor)
    }

    /// Such as the sum or the larger of two that are independent.
    pub fn with(&self, other: &Times, join: impl Fn(f64, f64) -> f64) -> Times {
        let pairs = self.values().flat_map(|one| other.values().map(move |other| (one, other)));
        Times::new(pairs.map(|((a, p), (b, q))| (join(a, b), p * q)).collect())
    }

    /// When the `nth` ends, of `all` that begin together.
    pub fn nth_of(&self, nth: u32, all: u32) -> Times {
        let (mut ended, mut before) = (0.0, 0.0);
        let chance = |(value, chance): (f64, f64)| {
            ended += chance;
            let by_now = at_least(nth, all, ended);
            (value, by_now - std::mem::replace(&mut before, by_now))
        };
        Times::new(self.values().map(chance).collect())
    }
}

/// The binomial chance of that many successes or more.
fn at_least(least: u32, tries: u32, chance: f64) -> f64 {
    if chance >= 1.0 - 1e-12 {
        return 1.0;
    }
    let log_factorial = |count: f64| libm::lgamma(count + 1.0);
    let exactly = |hits: u32| {
        let (hits, misses) = (f64::from(hits), f64::from(tries - hits));
        let ways = log_factorial(hits + misses) - log_factorial(hits) - log_factorial(misses);
        libm::exp(ways + hits * libm::log(chance) + misses * libm::log1p(-chance))
    };
    (least..=tries).map(exactly).sum()
}

/// The chance of all the slices up to this one.
fn edge(slice: i32) -> f64 {
    match slice.abs() > TAIL * SLICES {
        true => f64::from(slice > 0),
        false => below(f64::from(slice) / f64::from(SLICES)),
    }
}

/// Of a standard normal.
fn below(deviate: f64) -> f64 {
    libm::erfc(-deviate / SQRT_2) / 2.0
}

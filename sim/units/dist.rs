//! Distributions of durations and sizes.

use std::sync::Arc;

/// A distribution of nanoseconds or of bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Dist {
    Fixed(u64),
    Exponential {
        mean: f64,
    },
    /// Both ends are included.
    Uniform {
        low: u64,
        high: u64,
    },
    LogNormal {
        median: f64,
        sigma: f64,
    },
    /// Draws above `max` are cut down to it.
    Pareto {
        min: f64,
        shape: f64,
        max: u64,
    },
    /// Each choice comes with the running total of the weights, which ends at 1.
    Weighted(Arc<[(f64, Dist)]>),
    /// Observed values, all equally likely. Never empty.
    Samples(Arc<[u64]>),
}

impl Dist {
    pub const ZERO: Dist = Dist::Fixed(0);
}

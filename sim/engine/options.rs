//! What a caller may ask of a run, apart from the plan and the seed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::metric::Metric;
use crate::units::Time;

/// No option changes a result, unless it stops the run.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Options {
    pub limits: Limits,
    /// Metrics to follow over time. Neither probes nor the user's own.
    pub series: Vec<Metric>,
    /// How many windows each series has.
    pub buckets: usize,
    pub tracks: Vec<Track>,
    /// Whether the census is to give how long each item took.
    pub times: bool,
    pub progress: Option<Arc<Progress>>,
}

/// A metric to read over each of some windows. A level is read at a window's end.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub struct Track {
    pub metric: Metric,
    /// Whether it counts the items outside the measured span too, as a dashboard would.
    pub every_item: bool,
    /// In order. None overlaps another.
    pub windows: Arc<[Range<Time>]>,
}

/// Where a run is stopped. These are counted, never timed, so it stops at the same point everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Events in one run.
    pub max_events: u64,
    /// Live items and copies.
    pub max_live: u64,
    /// Hops by one item or replica at one instant.
    pub max_hops: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { max_events: 20_000_000_000, max_live: 50_000_000, max_hops: 1_000_000 }
    }
}

/// How far runs have got. It is shared between any number of runs and whoever waits for them.
#[derive(Debug, Default)]
pub struct Progress {
    /// Each run adds [`Progress::PER_RUN`] in all, as its simulated time passes.
    pub done: AtomicU64,
    /// Set this to stop the runs early.
    pub cancelled: AtomicBool,
}

impl Progress {
    /// What one whole run adds to [`done`](Self::done).
    pub const PER_RUN: u64 = 1000;
}

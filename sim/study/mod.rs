//! Many runs turned into decisions: variants on seeds, sweeps, tipping points and fault search.

// What to run.
mod cast;
mod error;
mod setup;
mod shard;

// From runs to a report.
mod doubts;
mod exact;
mod json;
mod judge;
mod outline;
mod result;
mod sample;
mod summary;
mod tally;
mod verdict;

pub use error::{Error, Result};
pub use result::{Check, FORMAT, Interval, Outcome, Report, Status, Stop, Verdict, Worst};
pub use setup::{MAX_RUNS, Study};
pub use shard::Shard;
pub use verdict::RANKED;

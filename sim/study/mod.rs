//! Many runs turned into decisions: variants on seeds, sweeps, tipping points and fault search.

// What to run.
mod cast;
mod error;
mod live;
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

// Studies made of studies.
mod axis;
mod bisect;
pub mod explain;
mod label;
mod merge;
mod search;
mod sensitivity;
mod sweep;

pub use axis::Axis;
pub use bisect::{BisectReport, Bisection, Flip, Probe};
pub use error::{Error, Result};
pub use label::Label;
pub use live::REPLAY_SEED;
pub use merge::{Merged, Piece, merge};
pub use result::{Check, FORMAT, Interval, Outcome, Report, Status, Stop, Verdict, Worst};
pub use search::{Coverage, Fault, FaultSearch, Finding, Halt, SearchReport, Tried};
pub use sensitivity::{Influence, Nudge, Sensitivity};
pub use setup::{MAX_RUNS, Study, check_runs};
pub use shard::Shard;
pub use sweep::{Point, Sweep, SweepReport};
pub use verdict::RANKED;

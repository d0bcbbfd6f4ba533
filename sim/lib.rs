//! A deterministic fault-injection testbed: cost, loss and throughput for each candidate
//! mitigation.
//!
//! A [`Study`] runs a [`Scenario`]'s variants and gives a [`Report`]. In a test:
//!
//! ```
//! use incident_sim::Study;
//!
//! # fn main() -> incident_sim::Result<()> {
//! let report = Study::load("oom-retry-loop")?.only(["stream"])?.seeds(3).run()?;
//! report.assert_held();
//! assert_eq!(report.metric("stream", "lost"), Some(0.0));
//! # Ok(())
//! # }
//! ```
//!
//! [`Study::sweep`], [`Study::bisect`] and [`Study::search`] ask further questions of the same
//! scenario.

// Each layer uses only those listed before it.
pub mod units;

pub mod metric;

pub mod plan;

pub mod scenario;

pub mod kernel;

mod model;

pub mod engine;

pub mod live;

pub mod study;

pub mod report;

pub use scenario::Scenario;
pub use study::{Error, Report, Result, Study, Verdict};

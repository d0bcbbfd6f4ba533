//! A deterministic fault-injection testbed.

// Each layer uses only those listed before it.
pub mod units;

pub mod metric;

pub mod plan;

pub mod scenario;

pub mod engine;

pub mod study;

pub mod report;

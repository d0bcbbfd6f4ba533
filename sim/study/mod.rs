//! Many runs turned into decisions: variants on seeds, sweeps, tipping points and fault search.

mod json;
mod result;

pub use result::{Check, FORMAT, Interval, Outcome, Report, Status, Stop, Verdict, Worst};

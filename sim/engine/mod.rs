//! Owns the models and routes between them.

mod options;

use std::sync::Arc;

pub use options::{Limits, Options, Progress};

use crate::metric::Run;
use crate::plan::Plan;

/// Runs one plan to its end.
pub fn run(_plan: &Arc<Plan>, _seed: u64, _options: &Options) -> Run {
    unimplemented!("the engine is not written yet")
}

//! A report as the verdict of a Rust test.

use super::run::{command, expectation};
use crate::study::Report;

impl Report {
    /// Passes the report on if every run finished and every expectation held.
    ///
    /// # Panics
    /// Otherwise, with what went wrong, its seed and the command that replays it.
    #[track_caller]
    pub fn assert_held(&self) -> &Report {
        let mut lines = Vec::new();
        for outcome in &self.variants {
            let stop = outcome.stopped.as_ref();
            lines.extend(stop.map(|stop| format!("{} stopped: {}", outcome.name, stop.reason)));
            lines.extend(outcome.misses().map(|check| expectation(self, outcome, check).words));
        }
        let (seed, replay) =
            self.failing_seed().map_or((self.seed, &self.replay), |it| (it.seed, &it.replay));
        assert!(
            self.held(),
            "{} failed on seed {seed}:\n  {}\nreplay it with: {}\n",
            self.scenario,
            lines.join("\n  "),
            command(replay)
        );
        self
    }
}

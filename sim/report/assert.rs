//! A report as the verdict of a Rust test.

use super::escape::{plain, shell};
use super::results::run::{command, expectation};
use crate::study::{REPLAY_SEED, Report};

impl Report {
    /// A line for each run that stopped and each expectation that missed.
    pub fn failures(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for outcome in &self.variants {
            let stop = outcome.stopped.as_ref();
            lines.extend(stop.map(|stop| format!("{} stopped: {}", outcome.name, stop.reason)));
            lines.extend(outcome.misses().map(|check| expectation(self, outcome, check).words));
        }
        lines.iter().map(|line| plain(line)).collect()
    }

    /// Passes the report on if every run finished and every expectation held.
    ///
    /// # Panics
    /// Otherwise, with what went wrong, its seed and the command that replays it.
    #[track_caller]
    pub fn assert_held(&self) -> &Report {
        let failing = self.failing_seed();
        let (seed, replay) = failing.map_or((self.seed, &self.replay), |it| (it.seed, &it.replay));
        let replay = match replay.is_empty() {
            true => this_test((failing.is_some() || self.seeds == 1).then_some(seed)),
            false => command(replay),
        };
        assert!(
            self.held(),
            "{} failed on seed {seed}:\n  {}\nreplay it with: {replay}\n",
            self.scenario,
            self.failures().join("\n  "),
        );
        self
    }
}

/// Only its test can replay live code. The harness names each thread after the test that it runs.
fn this_test(seed: Option<u64>) -> String {
    let thread = std::thread::current();
    let test = thread.name().filter(|&name| name != "main");
    let words: Vec<_> = ["cargo", "test"].into_iter().chain(test).map(String::from).collect();
    seed.map(|seed| format!("{REPLAY_SEED}={seed} ")).unwrap_or_default() + &shell(&words)
}

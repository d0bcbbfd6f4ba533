//! The search's own random choices, which follow from its seed alone.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub struct SearchRng(TestRunner);

impl SearchRng {
    /// Each `stream` is independent, so any machine can make schedule number N by itself.
    pub fn new(seed: u64, stream: u64) -> SearchRng {
        let key = [seed, stream, 0, 0].map(u64::to_le_bytes).concat();
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &key);
        SearchRng(TestRunner::new_with_rng(Config::default(), rng))
    }

    /// A value, with the ways to shrink it.
    pub fn tree<S: Strategy>(&mut self, strategy: S) -> S::Tree {
        strategy.new_tree(&mut self.0).expect("no strategy here rejects a value")
    }

    pub fn roll<S: Strategy>(&mut self, strategy: S) -> S::Value {
        self.tree(strategy).current()
    }
}

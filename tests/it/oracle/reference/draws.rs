//! Keyed random draws: all that the reference shares with the engine.

pub use incident_sim::kernel::{Draw, Lineage, Purpose, Site, mix};
pub use incident_sim::units::Dist;

use super::Sim;
use super::spec::{Backoff, Jitter};

impl Sim {
    /// The draw that the component or step at `path` makes.
    pub fn draw(&self, path: &str, purpose: Purpose, lineage: Lineage) -> Draw {
        Site::new(self.spec.seed, path).draw(purpose, lineage)
    }

    /// One try of an item. A `salt` stands for the branches and attempts that led to the copy.
    pub fn lineage(&self, stage: usize, salt: u32, delivery: u64) -> Lineage {
        let item = &self.items[self.stages[stage].item];
        let source = Site::new(self.spec.seed, &format!("source.{}", item.source));
        Lineage::item(source, item.ordinal as u32).copy(salt, delivery as u32)
    }
}

/// To the nearest nanosecond.
pub fn scale(time: u64, factor: f64) -> u64 {
    (time as f64 * factor).round() as u64
}

impl Backoff {
    /// The wait after the `nth` failure, counting from 1.
    pub fn wait(&self, nth: u64, mut draw: Draw) -> u64 {
        let earlier = nth.saturating_sub(1);
        let wait = match self.delays.get(earlier as usize).or(self.delays.last()) {
            Some(delay) => draw.amount(delay),
            None => scale(draw.amount(&self.first), (0..earlier).map(|_| self.factor).product()),
        };
        let wait = wait.min(self.cap);
        match self.jitter {
            None => wait,
            Some(Jitter::Full) => draw.below(wait),
            Some(Jitter::Equal) => wait / 2 + draw.below(wait - wait / 2),
        }
    }
}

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
        let path =
            if item.is_real() { format!("source.{}", item.source) } else { "startup".into() };
        Lineage::item(Site::new(self.spec.seed, &path), item.ordinal as u32)
            .copy(salt, delivery as u32)
    }
}

/// To the nearest nanosecond.
pub fn scale(time: u64, factor: f64) -> u64 {
    (time as f64 * factor).round() as u64
}

impl Backoff {
    /// The wait after the `nth` failure, counting from 1. `draws` gives the draw of the failure so
    /// many before it.
    pub fn wait(&self, nth: u64, draws: impl Fn(u32) -> Draw) -> u64 {
        let (earlier, mut draw) = (nth.saturating_sub(1), draws(0));
        let wait = match self.delays.get(earlier as usize).or(self.delays.last()) {
            Some(delay) => draw.amount(delay),
            None => scale(draw.amount(&self.first), (0..earlier).map(|_| self.factor).product()),
        };
        let wait = wait.min(self.cap);
        match self.jitter {
            None => wait,
            Some(Jitter::Full) => draw.below(wait),
            Some(Jitter::Equal) => wait / 2 + draw.below(wait - wait / 2),
            Some(Jitter::Share(share)) => scale(wait, 1.0 + share * (2.0 * draw.unit() - 1.0)),
            Some(Jitter::Decorrelated) => {
                let mut last = None;
                for mut draw in (0..=earlier as u32).rev().map(draws) {
                    let least = draw.amount(&self.first);
                    let most = last.unwrap_or(least).saturating_mul(3);
                    last = Some(
                        self.cap.min(least.saturating_add(draw.below(most.saturating_sub(least)))),
                    );
                }
                last.unwrap()
            }
        }
    }
}

/// Lamping and Veach's jump hash: which of so many buckets a key falls in.
pub fn jump_hash(mut key: u64, buckets: usize) -> usize {
    let (mut bucket, mut next) = (0, 0);
    while next < buckets as u64 {
        (bucket, key) = (next, mix(key.wrapping_add(1)));
        next = ((bucket + 1) << 32) / ((key >> 32) + 1);
    }
    bucket as usize
}

//! Which key each of a source's items has.

use crate::kernel::{Lineage, Map, Purpose, Site, Zipf};
use crate::plan::Source;
use crate::units::{Span, Time};

#[derive(Clone, Debug, Default)]
pub struct Keys {
    /// For keys that end: how many have held each position so far, and when the present one ends.
    lives: Map<u64, (u64, Time)>,
    skew: Zipf,
}

impl Keys {
    pub fn next(&mut self, now: Time, spec: &Source, site: Site, ordinal: u64) -> u32 {
        let mut draw = site.draw(Purpose::Key, Lineage::nth(ordinal));
        let position = match spec.keys {
            count if spec.each_key => ordinal / spec.batch % count,
            count if spec.skew > 0.0 => {
                if !self.skew.is_for(count, spec.skew) {
                    self.skew = Zipf::new(count, spec.skew);
                }
                draw.zipf(&self.skew)
            }
            count => draw.below(count),
        };
        let mut generation = 0;
        if let Some(life) = &spec.key_life {
            let (holders, ends) = self.lives.entry(position).or_insert((0, Time(spec.start.0)));
            while *ends <= now {
                let lineage = Lineage::nth(position).branch(*holders);
                let life = site.draw(Purpose::KeyLife, lineage).span(life).max(Span(1));
                // A long gap is crossed in strides, so that cost follows items and not time.
                let lives = 1 + (now - *ends).0 / life.0 / 64;
                (*holders, *ends) = (*holders + lives, *ends + Span(life.0.saturating_mul(lives)));
            }
            generation = *holders - 1;
        }
        (spec.first_key + position).wrapping_add(generation.wrapping_mul(spec.keys)) as u32
    }
}

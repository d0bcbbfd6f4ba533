//! Counts against a limit that starts over with each window.

use crate::plan::RateLimit;
use crate::units::{Span, Time};

#[derive(Clone, Debug, Default)]
pub struct Quota {
    used: u64,
    until: Time,
}

impl Quota {
    pub fn has_room(&self, now: Time, limit: &RateLimit) -> bool {
        let used = if now < self.until { self.used } else { 0 };
        used < limit.count
    }

    pub fn spend(&mut self, now: Time, limit: &RateLimit) {
        if now >= self.until {
            (self.used, self.until) = (0, (now + Span(1)).round_up(limit.window));
        }
        self.used += 1;
    }
}

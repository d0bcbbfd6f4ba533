//! A webhook provider's subscriptions, counted in runs of consecutive serial numbers.

use std::collections::VecDeque;
use std::ops::Range;

use crate::kernel::Map;
use crate::plan::Webhook;

/// Numbers a key's subscriptions in the order that they were made, from 1.
pub type Serial = u32;

/// The subscription that a copy was delivered under, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscription(u32);

impl Subscription {
    pub const NONE: Subscription = Subscription(0);

    pub fn new(serial: Serial, is_stale: bool) -> Subscription {
        Subscription(serial << 1 | u32::from(is_stale))
    }

    pub fn serial(self) -> Option<Serial> {
        (self != Subscription::NONE).then_some(self.0 >> 1)
    }

    /// Whether its key had a newer one at the time.
    pub fn is_stale(self) -> bool {
        self.0 & 1 == 1
    }
}

/// One key's live subscriptions.
#[derive(Clone, Debug, Default)]
pub struct Cohorts {
    runs: VecDeque<Range<Serial>>,
    count: u32,
    made: Serial,
}

impl Cohorts {
    fn of(count: u32) -> Cohorts {
        let runs = (count > 0).then_some(1..count + 1).into_iter().collect();
        Cohorts { runs, count, made: count }
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn newest(&self) -> Option<Serial> {
        self.runs.back().map(|run| run.end - 1)
    }

    /// The oldest whose serial is at least `from`.
    pub fn next(&self, from: Serial) -> Option<Serial> {
        let run = self.runs.get(self.runs.partition_point(|run| run.end <= from))?;
        Some(run.start.max(from))
    }

    fn add(&mut self) -> Serial {
        (self.count, self.made) = (self.count + 1, self.made + 1);
        match self.runs.back_mut() {
            Some(run) if run.end == self.made => run.end += 1,
            _ => self.runs.push_back(self.made..self.made + 1),
        }
        self.made
    }

    /// Returns how many of `serials` were live.
    fn remove(&mut self, serials: Range<Serial>) -> u32 {
        let before = self.count;
        let position = self.runs.partition_point(|run| run.end <= serials.start);
        while self.runs.get(position).is_some_and(|run| run.start < serials.end) {
            let Some(run) = self.runs.remove(position) else { break };
            self.count -= run.end.min(serials.end) - run.start.max(serials.start);
            let remains = [serials.end..run.end, run.start..serials.start];
            for part in remains.into_iter().filter(|part| !part.is_empty()) {
                self.runs.insert(position, part);
            }
            if run.start < serials.start {
                return before - self.count + self.remove(serials);
            }
        }
        before - self.count
    }
}

#[derive(Clone, Debug, Default)]
pub struct Subscriptions {
    /// The keys subscribed at the start, which are stored only once they change.
    first_keys: Range<u64>,
    first: Cohorts,
    changed: Map<u32, Cohorts>,
    none: Cohorts,
    total: u64,
}

impl Subscriptions {
    pub fn new(spec: &Webhook) -> Subscriptions {
        let end = spec.first_subscribed.saturating_add(spec.subscribed).min(1 << 32);
        let first = Cohorts::of(spec.subscriptions_each.min(1 << 30) as u32);
        Subscriptions {
            total: end.saturating_sub(spec.first_subscribed) * u64::from(first.count),
            first_keys: spec.first_subscribed..end,
            first,
            changed: Map::default(),
            none: Cohorts::default(),
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn of(&self, key: u32) -> &Cohorts {
        let subscribed = self.first_keys.contains(&key.into());
        self.changed.get(&key).unwrap_or(if subscribed { &self.first } else { &self.none })
    }

    pub fn add(&mut self, key: u32) -> Serial {
        self.total += 1;
        self.change(key).add()
    }

    /// Says whether it was live.
    pub fn remove(&mut self, key: u32, serial: Serial) -> bool {
        let removed = self.change(key).remove(serial..serial + 1);
        self.total -= u64::from(removed);
        removed > 0
    }

    /// Ends those that existed at the start.
    pub fn remove_first(&mut self) {
        // Their serials stay taken, so that an old delivery cannot end a new subscription.
        self.first = Cohorts { made: self.first.made, ..Cohorts::default() };
        for (_, cohorts) in
            self.changed.iter_mut().filter(|it| self.first_keys.contains(&(*it.0).into()))
        {
            cohorts.remove(1..self.first.made + 1);
        }
        self.total = self.changed.values().map(|cohorts| u64::from(cohorts.count)).sum();
    }

    pub fn clear(&mut self) {
        for cohorts in self.changed.values_mut() {
            *cohorts = Cohorts { made: cohorts.made, ..Cohorts::default() };
        }
        self.remove_first();
    }

    fn change(&mut self, key: u32) -> &mut Cohorts {
        if !self.changed.contains_key(&key) {
            self.changed.insert(key, self.of(key).clone());
        }
        &mut self.changed[&key]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::kernel::mix;

    #[test]
    fn runs_of_serials_agree_with_a_set() {
        let (mut cohorts, mut set) = (Cohorts::of(5), BTreeSet::from_iter(1..=5));
        for bits in (0..2000).map(mix) {
            let serial = (bits >> 32) as Serial % (cohorts.made + 2);
            if bits % 3 == 0 {
                let serials = serial..serial + (bits >> 8) as Serial % 6 + 1;
                let removed = set.extract_if(serials.clone(), |_| true).count();
                assert_eq!(cohorts.remove(serials) as usize, removed);
            } else {
                set.insert(cohorts.add());
            }
            assert_eq!(cohorts.count() as usize, set.len());
            assert_eq!(cohorts.newest(), set.last().copied());
            assert_eq!(cohorts.next(serial), set.range(serial..).next().copied());
        }
    }
}

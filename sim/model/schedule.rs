//! Things that are due at set times, and that can also be taken out before then.

use std::collections::BTreeMap;

use crate::units::Time;

/// Names an entry.
pub type Booking = (Time, u64);

#[derive(Clone, Debug)]
pub struct Schedule<T> {
    /// Those of one instant keep their order.
    entries: BTreeMap<Booking, T>,
    sequence: u64,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Schedule { entries: BTreeMap::new(), sequence: 0 }
    }
}

impl<T> Schedule<T> {
    pub fn insert(&mut self, due: Time, entry: T) -> Booking {
        self.sequence += 1;
        self.entries.insert((due, self.sequence), entry);
        (due, self.sequence)
    }

    pub fn remove(&mut self, booking: Booking) -> Option<T> {
        self.entries.remove(&booking)
    }

    pub fn next_time(&self) -> Time {
        self.entries.first_key_value().map_or(Time::NEVER, |(&(due, _), _)| due)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.entries.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove())
    }

    pub fn extract(&mut self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.entries.extract_if(.., |_, it| is_wanted(it)).map(|(_, entry)| entry).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.values()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

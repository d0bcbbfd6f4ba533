//! A cache, a record of what has been seen, or bytes stored by key.

use crate::kernel::Lookup;
use crate::units::{Bytes, Time};

/// A key, or an item.
pub type Row = u64;

#[derive(Clone, Copy, Debug)]
struct Entry {
    expires: Time,
    /// When it will next be looked at.
    checked: Time,
    bytes: Bytes,
}

#[derive(Clone, Debug)]
pub struct Table {
    entries: Lookup<Row, Entry>,
    /// Until then a row is present unless it is in `cold`.
    warm_until: Time,
    cold: Lookup<Row, ()>,
    bytes: u128,
}

impl Table {
    pub fn new(warm_until: Time) -> Table {
        Table { entries: Lookup::default(), warm_until, cold: Lookup::default(), bytes: 0 }
    }

    /// Changes how long its first entries last.
    pub fn keep_warm_until(&mut self, until: Time) {
        self.warm_until = until;
    }

    pub fn contains(&self, now: Time, row: Row) -> bool {
        let is_warm = || now < self.warm_until && !self.cold.contains_key(&row);
        self.entries.get(&row).map_or_else(is_warm, |entry| now < entry.expires)
    }

    pub fn bytes_of(&self, row: Row) -> Bytes {
        self.entries.get(&row).map_or(Bytes::ZERO, |entry| entry.bytes)
    }

    /// Returns whether the row must be looked at when it `expires`: no earlier look is due.
    pub fn write(&mut self, row: Row, expires: Time, size: Bytes, append: bool) -> bool {
        let absent = Entry { expires, checked: Time::NEVER, bytes: Bytes::ZERO };
        let entry = self.entries.entry(row).or_insert(absent);
        let bytes = if append { entry.bytes + size } else { size };
        let checked = entry.checked.min(expires);
        let before = std::mem::replace(entry, Entry { expires, checked, bytes });
        self.bytes = self.bytes - u128::from(before.bytes.0) + u128::from(bytes.0);
        checked < before.checked
    }

    pub fn delete(&mut self, now: Time, row: Row) {
        if let Some(entry) = self.entries.remove(&row) {
            self.bytes -= u128::from(entry.bytes.0);
        }
        if now < self.warm_until {
            self.cold.insert(row, ());
        }
    }

    /// Removes a row whose time is up, or else says when to look at it again.
    pub fn evict(&mut self, now: Time, row: Row) -> Option<Time> {
        let entry = self.entries.get_mut(&row).filter(|entry| entry.checked == now)?;
        entry.checked = entry.expires;
        if entry.expires > now {
            return Some(entry.expires).filter(|&expires| expires != Time::NEVER);
        }
        self.delete(now, row);
        None
    }

    /// Empties it, and returns how much there was to lose, counting warmth as one entry.
    pub fn clear(&mut self, now: Time) -> u64 {
        let lost = self.entries() + u64::from(now < self.warm_until);
        *self = Table::new(Time::ZERO);
        lost
    }

    pub fn entries(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn bytes(&self) -> u128 {
        self.bytes
    }
}

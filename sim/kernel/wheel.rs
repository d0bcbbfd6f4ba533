//! Deadlines in any order, at a cost that does not grow with their number.

use crate::units::Time;

const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

#[derive(Clone, Debug)]
struct Bucket<T> {
    earliest: Time,
    entries: Vec<(Time, T)>,
}

/// A radix heap. An entry is filed under the highest digit in which its time differs from that of
/// the last one taken, so it moves a few times in all, always along with its neighbours. Entries
/// with one time keep their order.
#[derive(Clone, Debug)]
pub struct Wheel<T> {
    /// No entry is earlier than this.
    base: Time,
    /// The entries that are due at `base`, last first.
    due: Vec<(Time, T)>,
    /// By level and then digit, which is also their order in time.
    buckets: Vec<Bucket<T>>,
    /// A bit for each bucket that has entries, and one for each level that has such a bucket.
    occupied: [u64; LEVELS],
    levels: u16,
    len: usize,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        let empty = |_| Bucket { earliest: Time::NEVER, entries: Vec::new() };
        let buckets = (0..LEVELS * DIGITS).map(empty).collect();
        Wheel {
            base: Time::ZERO,
            due: Vec::new(),
            buckets,
            occupied: [0; LEVELS],
            levels: 0,
            len: 0,
        }
    }
}

impl<T> Wheel<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// `at` is no earlier than the last entry taken.
    pub fn push(&mut self, at: Time, entry: T) {
        self.len += 1;
        self.file(at, entry);
    }

    pub fn next_time(&self) -> Time {
        match self.first_bucket() {
            _ if !self.due.is_empty() => self.base,
            Some(bucket) => self.buckets[bucket].earliest,
            None => Time::NEVER,
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        if self.due.is_empty() {
            let first = self.first_bucket()?;
            self.base = self.buckets[first].earliest;
            let mut entries = self.clear_bucket(first);
            for (at, entry) in entries.drain(..) {
                if at == self.base { self.due.push((at, entry)) } else { self.file(at, entry) }
            }
            self.due.reverse();
            // A large bucket is not filled again for a long time, so its memory is let go.
            if entries.capacity() <= DIGITS {
                self.buckets[first].entries = entries;
            }
        }
        self.len -= 1;
        self.due.pop().map(|(_, entry)| entry)
    }

    /// Empties it. Entries with one time come in their order.
    pub fn drain(&mut self) -> Vec<(Time, T)> {
        let mut entries: Vec<_> = self.due.drain(..).rev().collect();
        while let Some(bucket) = self.first_bucket() {
            entries.append(&mut self.clear_bucket(bucket));
        }
        self.len = 0;
        entries
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let filed = self.buckets.iter().flat_map(|bucket| &bucket.entries);
        self.due.iter().chain(filed).map(|(_, entry)| entry)
    }

    fn file(&mut self, at: Time, entry: T) {
        let level = ((at.0 ^ self.base.0) | 1).ilog2() / DIGIT_BITS;
        let digit = (at.0 >> (level * DIGIT_BITS)) as usize % DIGITS;
        self.levels |= 1 << level;
        self.occupied[level as usize] |= 1 << digit;
        let bucket = &mut self.buckets[level as usize * DIGITS + digit];
        bucket.earliest = bucket.earliest.min(at);
        bucket.entries.push((at, entry));
    }

    fn first_bucket(&self) -> Option<usize> {
        let level = self.levels.trailing_zeros() as usize;
        Some(level * DIGITS + self.occupied.get(level)?.trailing_zeros() as usize)
    }

    fn clear_bucket(&mut self, bucket: usize) -> Vec<(Time, T)> {
        let level = bucket / DIGITS;
        self.occupied[level] &= !(1 << (bucket % DIGITS));
        self.levels &= !(u16::from(self.occupied[level] == 0) << level);
        self.buckets[bucket].earliest = Time::NEVER;
        std::mem::take(&mut self.buckets[bucket].entries)
    }
}

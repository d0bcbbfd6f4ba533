//! Keeps one item in progress in each partition of a queue.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::backlog::Message;
use super::ledger::StageId;
use crate::kernel::{Lookup, mix};
use crate::units::UNLIMITED;

/// One delivery of one copy.
type Holder = (StageId, u32, u16);

fn holder(message: &Message) -> Holder {
    (message.stage, message.salt, message.deliveries)
}

#[derive(Debug)]
struct Parked<T> {
    owner: u32,
    sequence: u64,
    key: u32,
    holder: Holder,
    delivery: T,
}

#[derive(Debug)]
struct Busy<T> {
    /// More than one only after the keys were rehashed.
    holders: u32,
    parked: VecDeque<Parked<T>>,
}

impl<T> Busy<T> {
    fn held_by(holders: u32) -> Self {
        Busy { holders, parked: VecDeque::new() }
    }
}

/// What follows when a delivery leaves its partition.
#[derive(Debug)]
pub enum Vacancy<T> {
    None,
    /// This parked delivery now holds the partition.
    Taken(T),
    Free(u32),
}

/// `T` is a delivery that was prefetched and waits for its partition.
#[derive(Debug)]
pub struct Partitions<T> {
    count: u64,
    keys: Lookup<Holder, u32>,
    busy: Lookup<u32, Busy<T>>,
    /// The key of each parked delivery, by its owner and sequence.
    owned: BTreeMap<(u32, u64), u32>,
    sequence: u64,
}

impl<T> Partitions<T> {
    pub fn new(count: u64) -> Self {
        let (keys, busy, owned) = Default::default();
        Partitions { count, keys, busy, owned, sequence: 0 }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The same on every seed, as a real partitioner is.
    pub fn of(&self, key: u32) -> u32 {
        if self.count == UNLIMITED { key } else { (mix(u64::from(key) + 1) % self.count) as u32 }
    }

    pub fn is_busy(&self, key: u32) -> bool {
        self.busy.contains_key(&self.of(key))
    }

    pub fn busy(&self) -> impl Iterator<Item = u32> {
        self.busy.keys().copied()
    }

    /// Says whether the delivery may start, and otherwise parks it.
    #[inline(always)]
    pub fn enter(&mut self, key: u32, message: &Message, owner: u32, delivery: T) -> bool {
        self.sequence += 1;
        let (sequence, holder) = (self.sequence, holder(message));
        self.admit(Parked { owner, sequence, key, holder, delivery }).is_some()
    }

    /// Does nothing unless this delivery holds a partition.
    #[inline]
    pub fn leave(&mut self, message: &Message) -> Vacancy<T> {
        let Some(key) = self.keys.remove(&holder(message)) else { return Vacancy::None };
        let partition = self.of(key);
        let Entry::Occupied(mut entry) = self.busy.entry(partition) else { return Vacancy::None };
        let busy = entry.get_mut();
        if busy.holders > 1 {
            busy.holders -= 1;
            Vacancy::None
        } else if let Some(next) = busy.parked.pop_front() {
            self.owned.remove(&(next.owner, next.sequence));
            self.keys.insert(next.holder, next.key);
            Vacancy::Taken(next.delivery)
        } else {
            entry.remove();
            Vacancy::Free(partition)
        }
    }

    /// Rehashes the keys, keeping each one's order. Returns the deliveries that may now start.
    pub fn resize(&mut self, count: u64) -> Vec<T> {
        let mut parked: Vec<_> = self.busy.drain().flat_map(|(_, busy)| busy.parked).collect();
        parked.sort_by_key(|parked| parked.sequence);
        self.count = count;
        self.owned.clear();
        for &key in self.keys.values() {
            self.busy.entry(self.of(key)).or_insert_with(|| Busy::held_by(0)).holders += 1;
        }
        parked.into_iter().filter_map(|parked| self.admit(parked)).collect()
    }

    /// Takes out the parked deliveries of these owners.
    pub fn unpark(&mut self, owners: RangeInclusive<u32>) -> Vec<T> {
        let places = (*owners.start(), 0)..=(*owners.end(), u64::MAX);
        let mut taken = Vec::new();
        for ((_, sequence), key) in self.owned.extract_if(places, |_, _| true).collect::<Vec<_>>() {
            let partition = self.of(key);
            let Some(Busy { parked: line, .. }) = self.busy.get_mut(&partition) else { continue };
            taken.extend(line.remove(line.partition_point(|it| it.sequence < sequence)));
        }
        taken.sort_by_key(|parked| parked.sequence);
        taken.into_iter().map(|parked| parked.delivery).collect()
    }

    pub fn parked(&self) -> impl Iterator<Item = &T> {
        self.busy.values().flat_map(|busy| &busy.parked).map(|parked| &parked.delivery)
    }

    #[inline(always)]
    fn admit(&mut self, candidate: Parked<T>) -> Option<T> {
        match self.busy.entry(self.of(candidate.key)) {
            Entry::Occupied(busy) => {
                self.owned.insert((candidate.owner, candidate.sequence), candidate.key);
                busy.into_mut().parked.push_back(candidate);
                None
            }
            Entry::Vacant(free) => {
                free.insert(Busy::held_by(1));
                self.keys.insert(candidate.holder, candidate.key);
                Some(candidate.delivery)
            }
        }
    }
}

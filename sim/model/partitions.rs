//! Keeps one item in progress in each partition of a queue.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::backlog::Message;
use super::ledger::StageId;
use crate::kernel::{Map, mix};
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
    keys: Map<Holder, u32>,
    busy: Map<u32, Busy<T>>,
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

    /// Gives the delivery back if it may start, and otherwise parks it.
    pub fn enter(&mut self, key: u32, message: &Message, owner: u32, delivery: T) -> Option<T> {
        self.sequence += 1;
        let (sequence, holder) = (self.sequence, holder(message));
        self.admit(Parked { owner, sequence, key, holder, delivery })
    }

    /// Does nothing unless this delivery holds a partition.
    pub fn leave(&mut self, message: &Message) -> Vacancy<T> {
        let Some(key) = self.keys.swap_remove(&holder(message)) else { return Vacancy::None };
        let partition = self.of(key);
        let busy = &mut self.busy[&partition];
        if busy.holders > 1 {
            busy.holders -= 1;
            Vacancy::None
        } else if let Some(next) = busy.parked.pop_front() {
            self.owned.remove(&(next.owner, next.sequence));
            self.keys.insert(next.holder, next.key);
            Vacancy::Taken(next.delivery)
        } else {
            self.busy.swap_remove(&partition);
            Vacancy::Free(partition)
        }
    }

    /// Rehashes the keys, keeping each one's order. Returns the deliveries that may now start.
    pub fn resize(&mut self, count: u64) -> Vec<T> {
        let mut parked: Vec<_> = self.busy.drain(..).flat_map(|(_, busy)| busy.parked).collect();
        parked.sort_by_key(|parked| parked.sequence);
        self.count = count;
        self.owned.clear();
        for index in 0..self.keys.len() {
            self.occupy(self.keys[index]);
        }
        parked.into_iter().filter_map(|parked| self.admit(parked)).collect()
    }

    /// Takes out the parked deliveries of these owners.
    pub fn unpark(&mut self, owners: RangeInclusive<u32>) -> Vec<T> {
        let places = (*owners.start(), 0)..=(*owners.end(), u64::MAX);
        let mut taken = Vec::new();
        for ((_, sequence), key) in self.owned.extract_if(places, |_, _| true).collect::<Vec<_>>() {
            let partition = self.of(key);
            let line = &mut self.busy[&partition].parked;
            taken.extend(line.remove(line.partition_point(|it| it.sequence < sequence)));
        }
        taken.sort_by_key(|parked| parked.sequence);
        taken.into_iter().map(|parked| parked.delivery).collect()
    }

    pub fn parked(&self) -> impl Iterator<Item = &T> {
        self.busy.values().flat_map(|busy| &busy.parked).map(|parked| &parked.delivery)
    }

    fn admit(&mut self, candidate: Parked<T>) -> Option<T> {
        if let Some(busy) = self.busy.get_mut(&self.of(candidate.key)) {
            self.owned.insert((candidate.owner, candidate.sequence), candidate.key);
            busy.parked.push_back(candidate);
            return None;
        }
        self.occupy(candidate.key);
        self.keys.insert(candidate.holder, candidate.key);
        Some(candidate.delivery)
    }

    fn occupy(&mut self, key: u32) {
        let vacant = Busy { holders: 0, parked: VecDeque::new() };
        self.busy.entry(self.of(key)).or_insert(vacant).holders += 1;
    }
}

//! Keeps one item, or one batch, in progress in each partition of a queue.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::backlog::Message;
use super::ledger::StageId;
use crate::kernel::{Lookup, Map, mix};
use crate::units::UNLIMITED;

/// What chooses an item's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionKey {
    Key(u32),
    /// Items with no key take the partitions in turn.
    Turn(u32),
}

/// One delivery of one copy.
type Holder = (StageId, u32, u16);

fn holder(message: &Message) -> Holder {
    (message.stage, message.salt, message.deliveries)
}

#[derive(Clone, Debug)]
struct Parked<T> {
    owner: u32,
    sequence: u64,
    key: PartitionKey,
    holder: Holder,
    delivery: T,
}

#[derive(Clone, Debug)]
struct Busy<T> {
    holder: Holder,
    key: PartitionKey,
    /// The owner that is gathering a batch from it, and so may add further holders.
    gatherer: Option<u32>,
    /// Most partitions have no more than their holder.
    crowd: Option<Box<Crowd<T>>>,
}

#[derive(Clone, Debug)]
struct Crowd<T> {
    /// Further holders, with their keys: the rest of a batch, or those that a rehash brought together.
    others: Map<Holder, PartitionKey>,
    parked: VecDeque<Parked<T>>,
}

impl<T> Busy<T> {
    fn crowd(&mut self) -> &mut Crowd<T> {
        let empty = || Box::new(Crowd { others: Map::default(), parked: VecDeque::new() });
        self.crowd.get_or_insert_with(empty)
    }
}

/// What follows when a delivery leaves its partition.
#[derive(Clone, Debug)]
pub enum Vacancy<T> {
    None,
    /// This parked delivery now holds the partition.
    Taken(T),
    Free(u32),
}

/// `T` is a delivery that was prefetched and waits for its partition.
#[derive(Clone, Debug)]
pub struct Partitions<T> {
    count: u64,
    busy: Lookup<u32, Busy<T>>,
    /// The key of each parked delivery, by its owner and sequence.
    owned: BTreeMap<(u32, u64), PartitionKey>,
    sequence: u64,
}

impl<T> Partitions<T> {
    pub fn new(count: u64) -> Self {
        let (busy, owned) = Default::default();
        Partitions { count, busy, owned, sequence: 0 }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The same on every seed, as a real partitioner is.
    pub fn of(&self, key: PartitionKey) -> u32 {
        match key {
            PartitionKey::Key(key) if self.count == UNLIMITED => key,
            PartitionKey::Key(key) => (mix(u64::from(key) + 1) % self.count) as u32,
            PartitionKey::Turn(turn) => (u64::from(turn) % self.count) as u32,
        }
    }

    pub fn is_busy(&self, key: PartitionKey) -> bool {
        self.busy.contains_key(&self.of(key))
    }

    pub fn busy(&self) -> impl Iterator<Item = u32> {
        self.busy.keys().copied()
    }

    /// Says whether the delivery may start, and otherwise parks it.
    #[inline(always)]
    pub fn enter(&mut self, key: PartitionKey, message: &Message, owner: u32, delivery: T) -> bool {
        self.sequence += 1;
        let (sequence, holder) = (self.sequence, holder(message));
        self.admit(Parked { owner, sequence, key, holder, delivery }).is_some()
    }

    /// As [`enter`](Self::enter), for a batch. Its further deliveries may join until it is closed.
    pub fn join(&mut self, key: PartitionKey, message: &Message, owner: u32, delivery: T) -> bool {
        let (holder, gatherer) = (holder(message), Some(owner));
        match self.busy.entry(self.of(key)) {
            Entry::Vacant(free) => _ = free.insert(Busy { holder, key, gatherer, crowd: None }),
            Entry::Occupied(busy) if busy.get().gatherer == gatherer => {
                busy.into_mut().crowd().others.insert(holder, key);
            }
            Entry::Occupied(_) => return self.enter(key, message, owner, delivery),
        }
        true
    }

    /// No more may join a batch here. Returns the partition, if it is busy.
    pub fn close(&mut self, key: PartitionKey) -> Option<u32> {
        let partition = self.of(key);
        self.busy.get_mut(&partition)?.gatherer = None;
        Some(partition)
    }

    /// Does nothing unless this delivery holds its key's partition.
    #[inline]
    pub fn leave(&mut self, key: PartitionKey, message: &Message) -> Vacancy<T> {
        let (partition, holder) = (self.of(key), holder(message));
        let Entry::Occupied(mut entry) = self.busy.entry(partition) else { return Vacancy::None };
        let busy = entry.get_mut();
        if busy.holder != holder {
            busy.crowd.iter_mut().for_each(|crowd| _ = crowd.others.swap_remove(&holder));
            return Vacancy::None;
        }
        if let Some(crowd) = &mut busy.crowd {
            if let Some(other) = crowd.others.pop() {
                (busy.holder, busy.key) = other;
                return Vacancy::None;
            } else if let Some(next) = crowd.parked.pop_front() {
                self.owned.remove(&(next.owner, next.sequence));
                (busy.holder, busy.key) = (next.holder, next.key);
                return Vacancy::Taken(next.delivery);
            }
        }
        entry.remove();
        Vacancy::Free(partition)
    }

    /// Rehashes the keys, keeping each one's order. Returns the deliveries that may now start.
    pub fn resize(&mut self, count: u64) -> Vec<T> {
        let (mut holders, mut parked) = (Vec::new(), Vec::new());
        for (_, Busy { holder, key, crowd, .. }) in self.busy.drain() {
            holders.push((holder, key));
            if let Some(crowd) = crowd {
                holders.extend(crowd.others);
                parked.extend(crowd.parked);
            }
        }
        self.count = count;
        self.owned.clear();
        holders.into_iter().for_each(|(holder, key)| self.add_holder(holder, key));
        parked.sort_by_key(|parked| parked.sequence);
        parked.into_iter().filter_map(|parked| self.admit(parked)).collect()
    }

    /// Notes a delivery that was in progress before there were partitions.
    pub fn hold(&mut self, key: PartitionKey, message: &Message) {
        self.add_holder(holder(message), key);
    }

    fn add_holder(&mut self, holder: Holder, key: PartitionKey) {
        let entry = self.busy.entry(self.of(key));
        let entry = entry.and_modify(|busy| _ = busy.crowd().others.insert(holder, key));
        entry.or_insert(Busy { holder, key, gatherer: None, crowd: None });
    }

    /// Takes out the parked deliveries of these owners.
    pub fn unpark(&mut self, owners: RangeInclusive<u32>) -> Vec<T> {
        let places = (*owners.start(), 0)..=(*owners.end(), u64::MAX);
        let mut taken = Vec::new();
        for ((_, sequence), key) in self.owned.extract_if(places, |_, _| true).collect::<Vec<_>>() {
            let partition = self.of(key);
            let Some(busy) = self.busy.get_mut(&partition) else { continue };
            let line = &mut busy.crowd().parked;
            taken.extend(line.remove(line.partition_point(|it| it.sequence < sequence)));
        }
        taken.sort_by_key(|parked| parked.sequence);
        taken.into_iter().map(|parked| parked.delivery).collect()
    }

    pub fn parked(&self) -> impl Iterator<Item = &T> {
        let crowds = self.busy.values().flat_map(|busy| &busy.crowd);
        crowds.flat_map(|crowd| &crowd.parked).map(|parked| &parked.delivery)
    }

    #[inline(always)]
    fn admit(&mut self, candidate: Parked<T>) -> Option<T> {
        match self.busy.entry(self.of(candidate.key)) {
            Entry::Occupied(busy) => {
                self.owned.insert((candidate.owner, candidate.sequence), candidate.key);
                let busy = busy.into_mut();
                busy.gatherer = None;
                busy.crowd().parked.push_back(candidate);
                None
            }
            Entry::Vacant(free) => {
                let Parked { holder, key, .. } = candidate;
                free.insert(Busy { holder, key, gatherer: None, crowd: None });
                Some(candidate.delivery)
            }
        }
    }
}

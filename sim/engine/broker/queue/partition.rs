//! Deliveries entering and leaving their partitions, and a change of partitions or order.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::{Delivery, ReplicaId};
use crate::model::backlog::{Backlog, Message};
use crate::model::partitions::{PartitionKey, Partitions, Vacancy};
use crate::units::{Bytes, Id};

impl Queue {
    /// What chooses the partition of a copy.
    #[inline(always)]
    pub fn partition_key(&self, cx: &Context, message: &Message) -> PartitionKey {
        let stage = &cx.ledger[message.stage];
        if { message.since } < self.spreads_from {
            return PartitionKey::Key(stage.key);
        }
        let source = cx.plan.sources.get(stage.item().source.index());
        match stage.key == 0 && !self.is_rekeyed && source.is_none_or(|it| !it.is_keyed) {
            true => PartitionKey::Turn(stage.item().ordinal),
            false => PartitionKey::Key(stage.key),
        }
    }

    pub fn partition_of(&self, cx: &Context, message: &Message) -> Option<u32> {
        Some(self.partitions.as_ref()?.of(self.partition_key(cx, message)))
    }

    /// As [`enter_partition`](Self::enter_partition), for a batch that is being gathered. More of the
    /// partition's copies may follow until it is [closed](Self::close_partition).
    pub fn join_partition(
        &mut self,
        cx: &Context,
        holder: ReplicaId,
        delivery: Delivery,
    ) -> Option<Delivery> {
        let key = self.partition_key(cx, &delivery.message);
        let Some(partitions) = &mut self.partitions else { return Some(delivery) };
        let has_joined = partitions.join(key, &delivery.message, holder.0, (holder, delivery));
        if !has_joined && self.by_partition {
            self.backlog.block(partitions.of(key));
        }
        has_joined.then_some(delivery)
    }

    /// Has a copy that will not run hold its partition, beside any other holder.
    pub fn hold_partition(&mut self, cx: &Context, message: &Message) {
        let key = self.partition_key(cx, message);
        self.partitions.iter_mut().for_each(|it| it.hold(key, message));
    }

    pub fn close_partition(&mut self, cx: &Context, message: &Message) {
        let key = self.partition_key(cx, message);
        if let Some(partition) = self.partitions.as_mut().and_then(|it| it.close(key))
            && self.by_partition
        {
            self.backlog.block(partition);
        }
    }

    /// Returns the delivery if it may start. Otherwise it is parked until its partition is free.
    #[inline(always)]
    pub fn enter_partition(
        &mut self,
        cx: &Context,
        holder: ReplicaId,
        delivery: Delivery,
    ) -> Option<Delivery> {
        if self.partitions.is_none() {
            return Some(delivery);
        }
        let (key, partitions) =
            (self.partition_key(cx, &delivery.message), self.partitions.as_mut()?);
        if self.by_partition {
            self.backlog.block(partitions.of(key));
        }
        partitions.enter(key, &delivery.message, holder.0, (holder, delivery)).then_some(delivery)
    }

    /// A copy of an item with this key is no longer out. Returns the parked delivery that may now
    /// start.
    #[inline(always)]
    pub fn end_flight(
        &mut self,
        cx: &mut Context,
        key: PartitionKey,
        message: &Message,
    ) -> Option<(ReplicaId, Delivery)> {
        if self.in_flight == self.spec.max_in_flight {
            self.wake_members();
            cx.defer(Action::Wake(self.id));
            self.offer_room(cx);
        }
        self.in_flight -= 1;
        match self.partitions.as_mut()?.leave(key, message) {
            Vacancy::Taken(next) => return Some(next),
            Vacancy::Free(partition) if self.by_partition => {
                if self.backlog.unblock(partition) {
                    cx.defer(Action::Wake(self.id));
                }
                self.offer_room(cx);
            }
            Vacancy::None | Vacancy::Free(_) => {}
        }
        None
    }

    pub fn parked(&self) -> impl Iterator<Item = &(ReplicaId, Delivery)> {
        self.partitions.iter().flat_map(Partitions::parked)
    }

    /// Takes out the deliveries that are parked for a replica.
    pub fn unpark(&mut self, holder: ReplicaId) -> impl Iterator<Item = Delivery> {
        let parked = self.partitions.iter_mut().flat_map(move |it| it.unpark(holder.0..=holder.0));
        parked.map(|(_, delivery)| delivery)
    }

    /// Hashes the keys anew, and returns the parked deliveries that may now start.
    pub fn repartition(&mut self) -> Vec<(ReplicaId, Delivery)> {
        match self.spec.partitions {
            Some(count) => {
                self.partitions.get_or_insert_with(|| Partitions::new(count)).resize(count)
            }
            None => self.partitions.take().map_or_else(Vec::new, |mut it| it.unpark(0..=u32::MAX)),
        }
    }

    /// Has new partitions held by the copies that are out: these, and those that the queue keeps.
    pub fn hold_partitions<'a>(
        &mut self,
        cx: &Context,
        started: impl Iterator<Item = &'a Delivery>,
    ) {
        let Some(mut partitions) = self.partitions.take() else { return };
        let mut hold =
            |message: &Message| partitions.hold(self.partition_key(cx, message), message);
        started.filter(|it| self.is_current(it)).for_each(|it| hold(&it.message));
        self.backing_off().chain(self.abandoned()).for_each(hold);
        self.partitions = Some(partitions);
    }

    /// Whether it is one of this queue's deliveries, and no stale one.
    pub fn is_current(&self, delivery: &Delivery) -> bool {
        delivery.queue == self.id && !self.is_stale(delivery)
    }

    /// Sorts the waiting copies anew.
    pub fn sort(&mut self, cx: &Context) {
        let empty = match self.is_grouped() {
            true => Backlog::of_group(self.owners()),
            false => Backlog::new(self.spec.order, self.by_partition),
        };
        let mut before = std::mem::replace(&mut self.backlog, empty);
        self.reoffers.drain();
        let partitions = self.partitions.iter().filter(|_| self.by_partition);
        partitions.flat_map(Partitions::busy).for_each(|partition| self.backlog.block(partition));
        while let Some(message) = before.pop_oldest() {
            let label = self.label(cx, &message);
            match message.deliveries {
                0 => self.backlog.sort_in(message, label),
                _ => self.backlog.restore(message, label),
            }
        }
    }
}

/// What a member of a group has taken, for one batch, from the partition that it is reading.
#[derive(Default)]
pub struct Fetch {
    partition: Option<u32>,
    bytes: Bytes,
}

impl Queue {
    /// Closes the partition once it has given all that one fetch may.
    pub fn add_to_fetch(&mut self, cx: &Context, fetch: &mut Fetch, message: &Message) {
        let (size, most) = (cx.ledger[message.stage].size, self.spec.group.fetch);
        if size == Bytes::ZERO || most == Bytes::UNLIMITED || !self.is_grouped() {
            return;
        }
        let partition = self.partition_of(cx, message);
        let earlier = if partition == fetch.partition { fetch.bytes } else { Bytes::ZERO };
        *fetch = Fetch { partition, bytes: earlier + size };
        if fetch.bytes >= most {
            self.close_partition(cx, message);
        }
    }

    pub fn end_fetch(&mut self) {
        self.backlog.stop_reading();
    }
}

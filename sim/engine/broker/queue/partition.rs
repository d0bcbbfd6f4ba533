//! Deliveries entering and leaving their partitions, and a change of partitions or order.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::{Delivery, ReplicaId};
use crate::model::backlog::{Backlog, Message};
use crate::model::partitions::{Partitions, Vacancy};

impl Queue {
    /// Returns the delivery if it may start. Otherwise it is parked until its partition is free.
    #[inline(always)]
    pub fn enter_partition(
        &mut self,
        cx: &Context,
        holder: ReplicaId,
        delivery: Delivery,
    ) -> Option<Delivery> {
        let Some(partitions) = &mut self.partitions else { return Some(delivery) };
        let key = cx.ledger[delivery.message.stage].key;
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
        key: u32,
        message: &Message,
    ) -> Option<(ReplicaId, Delivery)> {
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
        let mut hold = |message: &Message| partitions.hold(cx.ledger[message.stage].key, message);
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
        let empty = Backlog::new(self.order, self.by_partition);
        let mut before = std::mem::replace(&mut self.backlog, empty);
        let partitions = self.partitions.iter().filter(|_| self.by_partition);
        partitions.flat_map(Partitions::busy).for_each(|partition| self.backlog.block(partition));
        while let Some(message) = before.pop_oldest() {
            let label = self.label(cx, message.stage);
            match message.deliveries {
                0 => self.backlog.sort_in(message, label),
                _ => self.backlog.restore(message, label),
            }
        }
    }
}

//! Slots taking, waiting for and giving back the units of a resource.

use super::{Reply, SlotId, Wait};
use crate::engine::clock::Event;
use crate::engine::{Engine, Setup};
use crate::kernel::{Lane, Phase};
use crate::model::gauge::{Occurrences, Peak};
use crate::model::resource::{self, Ticket};
use crate::plan::{self, Part, ResourceBy};
use crate::units::*;

pub struct Resource {
    pub spec: plan::Resource,
    pub stock: resource::Resource<SlotId>,
    /// The keys whose next token is due.
    refills: Lane<u32, Event>,
    pub requests: u64,
    pub acquired: u64,
    pub timeouts: Occurrences,
    pub in_use: u64,
    pub in_use_peak: Peak,
    pub waiting: u64,
    pub waiting_peak: Peak,
}

impl Resource {
    pub fn new(setup: &Setup, id: ResourceId) -> Resource {
        let spec = setup.plan.resources[id].clone();
        Resource {
            stock: resource::Resource::new(&spec),
            refills: setup.lane(Part::Resource(id), Phase::Expiry, Event::Token(id)),
            requests: 0,
            acquired: 0,
            timeouts: Occurrences::default(),
            in_use: 0,
            in_use_peak: Peak::default(),
            waiting: 0,
            waiting_peak: Peak::default(),
            spec,
        }
    }
}

impl Engine<'_> {
    /// Which of a resource's pools or buckets a slot's item uses.
    pub(in crate::engine) fn stock_key(&self, slot: SlotId, id: ResourceId) -> u32 {
        match self.resources[id].spec.by {
            ResourceBy::All => 0,
            ResourceBy::Key => self.ledger[self.slots[slot].delivery.message.stage].key,
        }
    }

    pub(super) fn acquire(
        &mut self,
        slot: SlotId,
        id: ResourceId,
        patience: Span,
    ) -> Option<Reply> {
        let key = self.stock_key(slot, id);
        let resource = &mut self.resources[id];
        resource.requests += 1;
        if resource.stock.try_acquire(self.now, key) {
            self.hand_unit(slot, id, key);
            return Some(Ok(()));
        }
        if patience == Span::ZERO {
            resource.timeouts.note(self.now);
            return Some(Err(Code::TIMEOUT.into()));
        }
        let (ticket, has_deadline) = (resource.stock.wait(key, slot), patience != Span::FOREVER);
        resource.waiting += 1;
        resource.waiting_peak.note(resource.waiting);
        if resource.stock.waiting(key) == 1 {
            self.await_token(id, key);
        }
        self.slots[slot].wait = Wait::Resource { resource: id, ticket, has_deadline };
        if has_deadline {
            self.slots[slot].wait_epoch = self.epoch.advance();
            self.arm_deadline(slot, patience, self.slots[slot].wait_epoch);
        }
        None
    }

    fn hand_unit(&mut self, slot: SlotId, id: ResourceId, key: u32) {
        let resource = &mut self.resources[id];
        resource.acquired += 1;
        if !resource.stock.is_bucket() {
            resource.in_use += 1;
            resource.in_use_peak.note(resource.in_use);
            self.slots[slot].holdings.push((id, key));
        }
    }

    pub(super) fn leave_line(&mut self, slot: SlotId, id: ResourceId, ticket: Ticket) {
        let key = self.stock_key(slot, id);
        self.resources[id].stock.give_up(key, ticket);
        self.resources[id].waiting -= 1;
    }

    /// Gives back one unit, if the slot has one.
    pub(super) fn release(&mut self, slot: SlotId, id: ResourceId) {
        let holdings = &mut self.slots[slot].holdings;
        if let Some(position) = holdings.iter().rposition(|&(held, _)| held == id) {
            let (_, key) = holdings.remove(position);
            self.resources[id].in_use -= 1;
            self.resources[id].stock.release(key);
            self.grant(id, key);
        }
    }

    pub(super) fn release_holdings(&mut self, slot: SlotId) {
        while let Some(&(id, _)) = self.slots[slot].holdings.last() {
            self.release(slot, id);
        }
    }

    /// Serves as many of a line as it can, and says whether that was any.
    fn grant(&mut self, id: ResourceId, key: u32) -> bool {
        let before = self.resources[id].waiting;
        while let Some(slot) = self.resources[id].stock.grant(self.now, key) {
            self.resources[id].waiting -= 1;
            self.hand_unit(slot, id, key);
            self.resume(slot, Ok(()));
        }
        self.resources[id].waiting < before
    }

    fn await_token(&mut self, id: ResourceId, key: u32) {
        let resource = &mut self.resources[id];
        if let Some(due) = resource.stock.next_token(key) {
            resource.refills.push(&mut self.calendar, due.max(self.now), key);
        }
    }

    pub(in crate::engine) fn on_token(&mut self, id: ResourceId) {
        let due = self.resources[id].refills.fire(&mut self.calendar, self.now, |_| true);
        // A wake-up that finds no token was one of two for the same line; the other carries on.
        if let Some(key) = due.filter(|&key| self.grant(id, key)) {
            self.await_token(id, key);
        }
    }

    pub(in crate::engine) fn sync_resource(&mut self, id: ResourceId) {
        let resource = &mut self.resources[id];
        resource.stock.configure(self.now, &resource.spec);
        for key in resource.stock.keys() {
            self.grant(id, key);
            self.await_token(id, key);
        }
    }
}

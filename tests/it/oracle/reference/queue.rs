//! Queues: what they let in, and what they drop.

use std::collections::BTreeSet;

use super::clock::Event;
use super::draws::Purpose;
use super::ledger::{End, Need};
use super::request::{Caller, Request, Status};
use super::spec::{Effect, Name, Overflow, Part};
use super::webhook::Subscribed;
use super::{Action, Sim, select};

#[derive(Default)]
pub struct Queue {
    idle_since: Option<u64>,
    is_deleted: bool,
    is_partitioned: bool,
    /// While it is down: whether it kept its items, as `durable` said when it died.
    pub survived: Option<bool>,
}

/// A copy that a queue accepted. It is one record however often it is delivered.
#[derive(Clone, Copy)]
pub struct Message {
    pub queue: Name,
    pub stage: usize,
    pub salt: u32,
    pub caller: Option<Caller>,
    pub subscribed: Option<Subscribed>,
    pub accepted: u64,
    pub deliveries: u64,
    /// Deliveries that ended in a death and do not count towards `max_deliveries`.
    pub crashes: u64,
    pub is_acknowledged: bool,
    /// Its holder died when the queue would not deliver it again.
    pub is_given_up: bool,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Waiting(Turn),
    BackingOff {
        delivery: usize,
        until: u64,
    },
    /// Under that delivery, whether or not its holder lives.
    Delivered(usize),
    /// With how it ended, if the queue dropped it.
    Gone(Option<End>),
}

/// The order among messages that were accepted at one instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// By their items' ordinals, and then as they came back.
    Returned(u64, u64),
    New(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Accepted,
    Refused(Name),
    Blocked(Name),
}

impl Sim {
    /// Oldest first.
    pub fn waiting(&self, queue: Name) -> Vec<usize> {
        let mut waiting =
            select(&self.messages, |it| matches!(it.place, Place::Waiting(_)) && it.queue == queue);
        waiting.sort_by_key(|&it| match self.messages[it] {
            Message { accepted, place: Place::Waiting(turn), .. } => (accepted, turn),
            _ => unreachable!(),
        });
        waiting
    }

    pub fn waiting_bytes(&self, queue: Name) -> u64 {
        self.waiting(queue).iter().map(|&it| self.stages[self.messages[it].stage].size).sum()
    }

    pub fn is_deleted(&self, queue: Name) -> bool {
        self.queues.get(&queue).is_some_and(|it| it.is_deleted)
    }

    /// Whether it is down, and lost its items when it died.
    pub fn is_wiped(&self, queue: Name) -> bool {
        self.queues.get(&queue).is_some_and(|it| it.survived == Some(false))
    }

    pub fn exists(&self, queue: Name) -> bool {
        self.spec.queues[&queue].enabled && !self.is_deleted(queue)
    }

    pub fn is_down(&self, queue: Name) -> bool {
        self.is_under(Effect::Kill, Part::Queue(queue))
            || self.spec.queues[&queue].is_mailbox
                && self.workers.get(&queue).is_some_and(|it| it.is_dead)
    }

    fn refuses(&self, queue: Name) -> bool {
        let spec = &self.spec.queues[&queue];
        !self.exists(queue)
            || self.is_down(queue)
            || self.is_under(Effect::Cut, Part::Queue(queue))
            || spec.is_mailbox && self.is_cut_off(queue)
    }

    fn is_over_limit(&self, queue: Name, more: u64, more_bytes: u64) -> bool {
        let spec = &self.spec.queues[&queue];
        self.waiting(queue).len() as u64 + more > spec.capacity
            || self.waiting_bytes(queue) + more_bytes > spec.max_bytes
    }

    pub fn is_full_for(&mut self, queue: Name, stage: usize) -> bool {
        self.is_over_limit(queue, 1, self.stages[stage].size) && !self.can_go_straight(queue, stage)
    }

    /// What the queue would say to a copy from that request.
    pub fn admission(&mut self, queue: Name, stage: usize, request: Option<usize>) -> Admission {
        let spec = self.spec.queues[&queue].clone();
        if self.refuses(queue) {
            return Admission::Refused(Name::new("down"));
        }
        let first = self.first_blocked(queue);
        let is_behind = request.is_some() && first.is_some() && first != request;
        match spec.overflow {
            Overflow::Reject if self.is_full_for(queue, stage) => Admission::Refused(spec.code),
            Overflow::Block if self.is_full_for(queue, stage) => Admission::Blocked(queue),
            Overflow::Block if is_behind && !self.can_go_straight(queue, stage) => {
                self.mark("a sender waits its turn though there is room");
                Admission::Blocked(queue)
            }
            _ => Admission::Accepted,
        }
    }

    fn first_blocked(&self, queue: Name) -> Option<usize> {
        let turn = |(id, request): (usize, &Request)| match request.status {
            Status::Blocked(by, turn) if by == queue => Some((turn, id)),
            _ => None,
        };
        self.requests.iter().enumerate().filter_map(turn).min().map(|(_, id)| id)
    }

    pub fn offer_room(&mut self, queue: Name) {
        if self.first_blocked(queue).is_some() {
            self.later(Action::Unblock(queue));
        }
    }

    pub fn unblock(&mut self, queue: Name) {
        while let Some(request) = self.first_blocked(queue) {
            self.offer(request);
            if self.first_blocked(queue) == Some(request) {
                return;
            }
            self.mark("a blocked sender goes on");
        }
    }

    /// Takes a copy that has been admitted, and any duplicates that faults make of it.
    pub fn accept(
        &mut self,
        queue: Name,
        stage: usize,
        salt: u32,
        caller: Option<Caller>,
        subscribed: Option<Subscribed>,
    ) {
        if self.spec.queues[&queue].optional {
            self.set_need(stage, Need::Optional);
        } else if caller.is_none() {
            self.set_need(stage, Need::Required);
        }
        let message = Message {
            queue,
            stage,
            salt,
            caller,
            subscribed,
            accepted: self.now,
            deliveries: 0,
            crashes: 0,
            is_acknowledged: false,
            is_given_up: false,
            place: Place::Gone(None),
        };
        self.store(message);
        // Overlapping firings of one fault act as one.
        let mut seen = BTreeSet::new();
        let faults = self.faults_on(Effect::Duplicate, Part::Queue(queue), 0);
        for (name, fault) in faults.into_iter().filter(|it| seen.insert(it.0)) {
            let lineage = self.lineage(stage, salt, 0);
            let branch = self.draw(&format!("queue.{queue}"), Purpose::Branch, lineage).bits();
            let mut draw =
                self.draw(&format!("fault.{name}"), Purpose::Chance, lineage.branch(branch));
            if draw.unit() < fault.share
                && self.admission(queue, stage, None) == Admission::Accepted
            {
                self.mark("a fault stores a copy twice");
                // No attempt has this number, so nobody waits for the duplicate of a call.
                let caller = caller.map(|it| Caller { attempt: 0, ..it });
                self.store(Message { salt: draw.bits() as u32, caller, ..message });
            }
        }
    }

    fn store(&mut self, message: Message) {
        let (queue, id) = (message.queue, self.messages.len());
        let spec = self.spec.queues[&queue].clone();
        self.count(format!("queue.{queue}.sends"));
        self.messages.push(message);
        if self.can_go_straight(queue, message.stage) {
            if self.is_worth_delivering(id) {
                self.deliver_in_turn(id);
            }
            return;
        }
        self.messages[id].place = Place::Waiting(Turn::New(id));
        while spec.overflow == Overflow::DropOldest && self.is_over_limit(queue, 0, 0) {
            self.mark("the oldest is dropped");
            self.count(format!("queue.{queue}.dropped"));
            self.destroy(self.waiting(queue)[0], "overflow");
        }
        self.note_depth(queue);
    }

    pub fn remove(&mut self, id: usize) {
        let place = std::mem::replace(&mut self.messages[id].place, Place::Gone(None));
        match place {
            Place::Waiting(_) => self.offer_room(self.messages[id].queue),
            Place::BackingOff { delivery, .. } => {
                self.cancel(Event::Redeliver(id));
                self.open_partition(delivery);
            }
            Place::Delivered(_) | Place::Gone(_) => {}
        }
    }

    /// The queue gives up a copy that has not finished its stage.
    pub fn drop_copy(&mut self, id: usize, end: End) {
        self.remove(id);
        self.messages[id].place = Place::Gone(Some(end));
        if self.messages[id].caller.is_none() {
            self.end_copy(self.messages[id].stage, end);
        }
        self.notice_dropped_call(id);
        self.note_loss(self.stages[self.messages[id].stage].item);
    }

    pub fn destroy(&mut self, id: usize, cause: &'static str) {
        self.count(format!("queue.{}.lost", self.messages[id].queue));
        self.drop_copy(id, End::Lost(cause));
    }

    /// Those that wait, and then those that are backing off.
    fn undelivered(&self, queue: Name) -> Vec<usize> {
        let mut backing_off = select(&self.messages, |it| {
            matches!(it.place, Place::BackingOff { .. }) && it.queue == queue
        });
        backing_off.sort_by_key(|&it| self.timer(Event::Redeliver(it)));
        [self.waiting(queue), backing_off].concat()
    }

    pub fn empty(&mut self, queue: Name, cause: &'static str) {
        for id in self.undelivered(queue) {
            self.mark("a queue is emptied");
            self.destroy(id, cause);
        }
    }

    pub fn has_expired(&self, id: usize) -> bool {
        let message = &self.messages[id];
        self.now - message.accepted >= self.spec.queues[&message.queue].ttl
    }

    /// When the oldest message that waits will have expired.
    pub fn arm_ttl(&mut self, queue: Name) {
        self.cancel(Event::Ttl(queue));
        if let Some(&oldest) = self.waiting(queue).first() {
            let deadline =
                self.messages[oldest].accepted.saturating_add(self.spec.queues[&queue].ttl);
            self.at(deadline.max(self.now), Event::Ttl(queue));
        }
    }

    pub fn expire(&mut self, queue: Name) {
        for id in self.waiting(queue) {
            if self.has_expired(id) {
                self.mark("the TTL drops an item");
                self.expire_message(id);
            }
        }
        self.arm_ttl(queue);
    }

    /// Its keys, its faults or its consumers have changed.
    pub fn wake_queue(&mut self, queue: Name) {
        let spec = self.spec.queues[&queue].clone();
        let is_consumed = self
            .spec
            .workers
            .iter()
            .any(|(&name, it)| it.consume == queue && self.is_any_alive(name));
        self.cancel(Event::Idle(queue));
        let is_down = self.is_down(queue);
        let state = self.queues.entry(queue).or_default();
        state.survived = is_down.then_some(state.survived.unwrap_or(spec.durable));
        let was_partitioned =
            std::mem::replace(&mut state.is_partitioned, spec.partitions.is_some());
        if is_consumed {
            (state.idle_since, state.is_deleted) = (None, false);
        } else if !state.is_deleted {
            let deadline =
                state.idle_since.get_or_insert(self.now).saturating_add(spec.idle_expiry);
            self.at(deadline.max(self.now), Event::Idle(queue));
        }
        if spec.partitions.is_some() && !was_partitioned {
            self.begin_partitions(queue);
        }
        self.admit_to_partitions(queue);
        self.arm_ttl(queue);
        self.later(Action::GiveOut(queue));
        self.later(Action::Unblock(queue));
    }

    pub fn delete(&mut self, queue: Name) {
        self.mark("an idle queue is deleted");
        self.undelivered(queue).into_iter().for_each(|id| self.expire_message(id));
        self.queues.entry(queue).or_default().is_deleted = true;
        self.wake_queue(queue);
    }

    pub fn expire_message(&mut self, id: usize) {
        self.count(format!("queue.{}.expired", self.messages[id].queue));
        self.destroy(id, "expiry");
    }
}

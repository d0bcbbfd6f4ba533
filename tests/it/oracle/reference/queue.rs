//! Queues: what they let in, and what they drop.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::admission::{Admission, Quota};
use super::clock::Event;
use super::draws::Purpose;
use super::ledger::{End, Need};
use super::replica::Life;
use super::spec::{Effect, Name, Order, Overflow, Part, UNLIMITED};
use super::webhook::Subscribed;
use super::{Action, Sim, select};

/// A declared queue or a mailbox, or the queue that one of its balancer's members has behind it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId {
    pub member: Option<usize>,
    pub name: Name,
}

impl From<Name> for QueueId {
    fn from(name: Name) -> QueueId {
        QueueId { member: None, name }
    }
}

/// Reports know a queue and those behind it as one.
impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name.fmt(f)
    }
}

#[derive(Default)]
pub struct Queue {
    idle_since: Option<u64>,
    is_deleted: bool,
    layout: Layout,
    pub quota: Quota,
    /// Until when it ignores another send for each stage.
    recent: BTreeMap<usize, u64>,
    /// From when it has had a consumer group, it spreads the items that have no key.
    pub spreads_from: Option<u64>,
    /// Which of its consumers' replicas is next to keep a delayed item.
    pub next_keeper: usize,
    /// While it is down: whether it kept its items, as `durable` said when it died.
    pub survived: Option<bool>,
    /// No replica takes from it: it has a balancer, or its own replica has left it.
    is_forwarding: bool,
    /// For a replica's own: whether that takes no new work, and whether it is down.
    pub is_shut: bool,
    has_dead_owner: bool,
}

/// What the order of its copies depends on.
#[derive(Clone, Copy, Default, PartialEq)]
struct Layout {
    partitions: Option<u64>,
    is_by_partition: bool,
    is_grouped: bool,
    order: Option<(Order, bool, u64)>,
}

/// A copy that a queue accepted. It is one record however often it is delivered.
#[derive(Clone, Copy)]
pub struct Message {
    pub queue: QueueId,
    pub stage: usize,
    pub salt: u32,
    /// The attempt, if it is a call.
    pub caller: Option<usize>,
    pub operation: Option<Name>,
    pub subscribed: Option<Subscribed>,
    /// Or when it is due, if that is later.
    pub accepted: u64,
    /// For a delayed one that waits in line.
    pub due: u64,
    pub deliveries: u64,
    /// Deliveries that ended in a death and do not count towards `max_deliveries`.
    pub crashes: u64,
    /// Those that a stopping replica gave up, which count towards nothing.
    pub interruptions: u64,
    pub is_acknowledged: bool,
    /// Its holder died when the queue would not deliver it again.
    pub is_given_up: bool,
    /// It waits, but is not on offer.
    pub is_aside: bool,
    pub place: Place,
}

impl Message {
    pub fn new(queue: QueueId, stage: usize, salt: u32, accepted: u64) -> Message {
        Message {
            queue,
            stage,
            salt,
            caller: None,
            operation: None,
            subscribed: None,
            accepted,
            due: 0,
            deliveries: 0,
            crashes: 0,
            interruptions: 0,
            is_acknowledged: false,
            is_given_up: false,
            is_aside: false,
            place: Place::Gone(None),
        }
    }

    /// The deliveries that count towards `max_deliveries`.
    pub fn counted(&self) -> u64 {
        self.deliveries - self.crashes - self.interruptions
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Waiting(Turn),
    /// The number orders those that are due together.
    Delayed(u64),
    /// A group's member has finished it, and has yet to commit that.
    Uncommitted,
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
    New(u64),
}

impl Sim {
    /// Oldest first.
    pub fn waiting(&self, queue: QueueId) -> Vec<usize> {
        let mut waiting =
            select(&self.messages, |it| matches!(it.place, Place::Waiting(_)) && it.queue == queue);
        waiting.sort_by_key(|&it| match self.messages[it] {
            Message { accepted, place: Place::Waiting(turn), .. } => (accepted, turn),
            _ => unreachable!(),
        });
        waiting
    }

    /// With the queues behind it.
    pub fn depth(&self, queue: Name) -> usize {
        self.messages
            .iter()
            .filter(|it| matches!(it.place, Place::Waiting(_)) && it.queue.name == queue)
            .count()
    }

    pub fn is_forwarding(&self, queue: QueueId) -> bool {
        self.queues.get(&queue).is_some_and(|it| it.is_forwarding)
    }

    pub fn waiting_bytes(&self, queue: QueueId) -> u64 {
        self.waiting(queue).iter().map(|&it| self.stages[self.messages[it].stage].size).sum()
    }

    pub fn is_deleted(&self, queue: QueueId) -> bool {
        self.queues.get(&queue).is_some_and(|it| it.is_deleted)
    }

    /// Whether it is down, and lost its items when it died.
    pub fn is_wiped(&self, queue: QueueId) -> bool {
        self.queues.get(&queue).is_some_and(|it| it.survived == Some(false))
    }

    pub fn exists(&self, queue: QueueId) -> bool {
        self.spec.queues[&queue.name].enabled && !self.is_deleted(queue)
    }

    pub fn is_down(&self, queue: QueueId) -> bool {
        self.is_under(Effect::Kill, Part::Queue(queue.name))
            || self.queues.get(&queue).is_some_and(|it| it.has_dead_owner)
            || self.is_mailbox(queue) && self.workers.get(&queue.name).is_some_and(|it| it.is_dead)
    }

    pub fn is_mailbox(&self, queue: QueueId) -> bool {
        queue.member.is_none() && self.spec.queues[&queue.name].is_mailbox
    }

    /// Takes a copy that has been admitted, and any duplicates that faults make of it.
    pub fn accept(&mut self, message: Message) {
        let Message { queue, stage, salt, caller, .. } = message;
        if caller.is_none()
            && self.taking_letter != Some(queue.name.into())
            && self.is_repeat(queue.name, stage)
        {
            return self.mark("a queue ignores a repeated send");
        }
        if self.spec.queues[&queue.name].optional {
            self.set_need(stage, Need::Optional);
        } else if caller.is_none() {
            self.set_need(stage, Need::Required);
        }
        self.store(message);
        // Overlapping firings of one fault act as one.
        let mut seen = BTreeSet::new();
        let faults = self.faults_on(Effect::Duplicate, Part::Queue(queue.name));
        for (name, fault) in faults.into_iter().filter(|it| seen.insert(it.0)) {
            let lineage = self.lineage(stage, salt, 0);
            let branch = self.draw(&format!("queue.{queue}"), Purpose::Branch, lineage).bits();
            let mut draw =
                self.draw(&format!("fault.{name}"), Purpose::Chance, lineage.branch(branch));
            if draw.unit() < fault.share
                && !self.refuses(queue)
                && self.find_room(queue, stage, None) == Admission::Accepted
            {
                self.mark("a fault stores a copy twice");
                self.store(Message { salt: draw.bits() as u32, ..message });
            }
        }
    }

    fn is_repeat(&mut self, queue: Name, stage: usize) -> bool {
        let Some(window) = self.spec.queues[&queue].dedupe else { return false };

        let until = self.queues.get_mut(&queue.into()).unwrap().recent.entry(stage).or_default();
        let is_repeat = self.now < *until;
        if !is_repeat {
            *until = self.now + window;
        }
        is_repeat
    }

    fn store(&mut self, message: Message) {
        let (queue, id, now) = (message.queue, self.messages.len(), self.now);
        let spec = self.spec.queues[&queue.name].clone();
        self.count(format!("queue.{queue}.sends"));
        // What is there at time zero came at no rate that is known.
        if now > 0 && spec.throttle.count != UNLIMITED {
            self.queues.get_mut(&queue).unwrap().quota.spend(now, spec.throttle);
        }
        self.messages.push(message);
        if message.accepted > now { self.delay_in_turn(id) } else { self.line_up(id) }
    }

    /// A copy that is due is delivered, or it waits.
    pub fn line_up(&mut self, id: usize) {
        let Message { queue, stage, .. } = self.messages[id];
        self.messages[id].place = Place::Gone(None);
        if self.is_next(queue, stage) && self.next_consumer(queue).is_some() {
            if self.is_worth_delivering(id) {
                self.deliver_in_turn(id);
            }
            return;
        }
        self.wait_in_line(id, self.taking_letter != Some(queue));
    }

    pub fn wait_in_line(&mut self, id: usize, may_be_pulled: bool) {
        let Message { queue, accepted, .. } = self.messages[id];
        // A dead letter that has kept its age is as one that comes back.
        let turn = if accepted < self.now {
            self.turn_of_returned(id)
        } else {
            Turn::New(self.next_serial())
        };
        self.messages[id].place = Place::Waiting(turn);
        if may_be_pulled && self.is_over_limit(queue, 1, 0) {
            self.pull_at_once(queue);
        }
        while self.spec.queues[&queue.name].overflow == Overflow::DropOldest
            && self.is_over_limit(queue, 0, 0)
        {
            self.mark("the oldest is dropped");
            self.count(format!("queue.{queue}.dropped"));
            self.discard(self.waiting(queue)[0], "overflow");
        }
        self.note_depth(queue);
        if self.is_forwarding(queue)
            || self.queues[&queue].spreads_from.is_some() && !self.is_grouped(queue)
            || self.busy_backoff(queue).is_some()
        {
            self.later(Action::GiveOut(queue));
        }
        self.call_pullers(queue);
    }

    pub fn remove(&mut self, id: usize) {
        self.bring_back(id);
        let place = std::mem::replace(&mut self.messages[id].place, Place::Gone(None));
        match place {
            Place::Waiting(_) => {
                let queue = self.messages[id].queue;
                // Its replica may be stopping, and have nothing else left to do.
                if queue.member.is_some() && self.waiting(queue).is_empty() {
                    self.later(Action::GiveOut(queue));
                }
                self.offer_room(queue);
            }
            Place::BackingOff { delivery, .. } => {
                self.cancel(Event::Redeliver(id));
                self.open_partition(delivery);
            }
            Place::Delayed(_) => self.cancel(Event::Due(id)),
            Place::Delivered(_) | Place::Uncommitted | Place::Gone(_) => {}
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

    /// For a copy that has expired or been pushed out.
    fn discard(&mut self, id: usize, cause: &'static str) {
        let queue = self.messages[id].queue;
        let spec = &self.spec.queues[&queue.name];
        if !spec.dead_letters_drops
            || spec.dead_letter.is_none_or(|it| it == Name::new("discard"))
            || self.is_deleted(queue)
            || self.dropping.contains(&(queue, cause))
        {
            return self.destroy(id, cause);
        }
        self.mark("a dropped item is dead-lettered");
        self.remove(id);
        self.dropping.push((queue, cause));
        self.dead_letter(id);
        self.dropping.pop();
    }

    /// In it and the queues behind it: those that wait, that are backing off, and that are delayed.
    fn undelivered(&self, queue: QueueId) -> Vec<usize> {
        let mut all = Vec::new();
        for queue in self.family(queue) {
            let mut backing_off = select(&self.messages, |it| {
                matches!(it.place, Place::BackingOff { .. }) && it.queue == queue
            });
            backing_off.sort_by_key(|&it| self.timer(Event::Redeliver(it)));
            all.extend([self.waiting(queue), backing_off, self.delayed(queue)].concat());
        }
        all
    }

    pub fn empty(&mut self, queue: QueueId, cause: &'static str) {
        for id in self.undelivered(queue) {
            self.mark("a queue is emptied");
            self.destroy(id, cause);
        }
    }

    pub fn has_expired(&self, id: usize) -> bool {
        let message = &self.messages[id];
        self.now.saturating_sub(message.accepted) >= self.spec.queues[&message.queue.name].ttl
    }

    /// When the oldest message that waits will have expired.
    pub fn arm_ttl(&mut self, queue: QueueId) {
        self.cancel(Event::Ttl(queue));
        if let Some(&oldest) = self.waiting(queue).first() {
            let deadline =
                self.messages[oldest].accepted.saturating_add(self.spec.queues[&queue.name].ttl);
            self.at(deadline.max(self.now), Event::Ttl(queue));
        }
    }

    pub fn expire(&mut self, queue: QueueId) {
        for id in self.waiting(queue) {
            if self.has_expired(id) {
                self.mark("the TTL drops an item");
                self.expire_message(id);
            }
        }
        self.arm_ttl(queue);
    }

    /// Its keys, its faults or its consumers have changed.
    pub fn wake_queue(&mut self, queue: QueueId) {
        let spec = self.spec.queues[&queue.name].clone();
        let is_consumed = queue.member.is_some()
            || self
                .spec
                .workers
                .iter()
                .any(|(&name, it)| it.queues.contains(&queue.name) && self.is_any_alive(name));
        let (was_forwarding, was_grouped) = (self.is_forwarding(queue), self.is_grouped(queue));
        self.reconfigure_group(queue);
        self.note_demand(queue);
        self.cancel(Event::Idle(queue));
        let is_down = self.is_down(queue);
        let state = self.queues.entry(queue).or_default();
        state.survived = is_down.then_some(state.survived.unwrap_or(spec.durable));

        if is_consumed {
            (state.idle_since, state.is_deleted) = (None, false);
        } else if !state.is_deleted {
            let deadline =
                state.idle_since.get_or_insert(self.now).saturating_add(spec.idle_expiry);
            self.at(deadline.max(self.now), Event::Idle(queue));
        }
        self.rearrange(queue);
        self.admit_to_partitions(queue);
        self.arm_ttl(queue);
        self.later(Action::GiveOut(queue));
        self.later(Action::Unblock(queue));
        if queue.member.is_some() {
            return;
        }
        self.family(queue).into_iter().skip(1).for_each(|member| self.wake_queue(member));
        let workers = self.consumers(queue.name);
        let replicas: Vec<_> = workers.iter().flat_map(|&it| self.replicas_of(it)).collect();
        if self.is_forwarding(queue) != was_forwarding {
            replicas.iter().for_each(|&id| self.resume_replica(id));
        }
        if self.is_grouped(queue) != was_grouped {
            for worker in workers {
                self.wake_queues_of(worker);
                self.clear_pullers(worker);
            }
            replicas.iter().for_each(|&id| self.resume_replica(id));
        }
    }

    /// A change of order or of partitions sorts its copies anew, and closes batches to more of them.
    fn rearrange(&mut self, queue: QueueId) {
        let spec = self.spec.queues[&queue.name].clone();
        let (is_by_partition, is_grouped) =
            (self.gives_by_partition(queue), self.is_grouped(queue));
        let layout = Layout {
            partitions: spec.partitions,
            is_by_partition,
            is_grouped,
            order: Some((spec.order, spec.lowest_first, spec.priority_step)),
        };
        let before = std::mem::replace(&mut self.queues.get_mut(&queue).unwrap().layout, layout);
        if before == layout {
            return;
        } else if before.partitions.is_none() && spec.partitions.is_some() {
            self.begin_partitions(queue);
        }
        self.deliveries
            .iter_mut()
            .filter(|it| it.queue == queue)
            .for_each(|it| it.invites_more = false);
        for id in self.waiting(queue) {
            self.bring_back(id);
            let is_new = self.messages[id].deliveries == 0;
            self.messages[id].place = Place::Waiting(if is_new {
                Turn::New(self.next_serial())
            } else {
                self.turn_of_returned(id)
            });
        }
    }

    /// Takes up its balancer, or how its own replica is.
    fn note_demand(&mut self, queue: QueueId) {
        let Some(id) = queue.member.map(|it| self.members[it].replica) else {
            self.queues.entry(queue).or_default().is_forwarding = self.take_up_balance(queue.name);
            return;
        };
        let replica = &self.replicas[id];
        let is_in_use = replica.queue == queue && replica.life != Life::Gone;
        let is_open = is_in_use
            && self.is_up(id)
            && replica.stopping.is_none()
            && !self.is_replica_under(Effect::Cut, id);
        let has_dead_owner = is_in_use && !self.is_alive(id);
        let state = self.queues.entry(queue).or_default();
        (state.is_forwarding, state.is_shut, state.has_dead_owner) =
            (!is_in_use, !is_open, has_dead_owner);
    }

    pub fn delete(&mut self, queue: QueueId) {
        self.mark("an idle queue is deleted");
        for id in self.undelivered(queue) {
            self.count(format!("queue.{queue}.expired"));
            self.destroy(id, "expiry");
        }
        self.queues.entry(queue).or_default().is_deleted = true;
        self.wake_queue(queue);
    }

    pub fn expire_message(&mut self, id: usize) {
        self.count(format!("queue.{}.expired", self.messages[id].queue));
        self.discard(id, "expiry");
    }
}

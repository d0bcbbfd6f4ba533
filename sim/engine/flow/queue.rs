//! A queue's state, and what it does with a copy that is offered to it.

use std::collections::VecDeque;

use super::delivery::Delivery;
use super::lease::{LeaseId, Twins};
use super::target::Offer;
use super::{Blocker, Replica, ReplicaId};
use crate::engine::clock::{Action, Event};
use crate::engine::control::{Effect, Effects};
use crate::engine::{Engine, Fate, Happening, Need, Setup, StageId};
use crate::kernel::{Epoch, Lane, Lookup, Phase, Purpose, Site, Timer};
use crate::model::backlog::{Backlog, Message, RequestId};
use crate::model::gauge::{Gauge, Occurrences, Peak};
use crate::model::partitions::Partitions;
use crate::plan::{self, Ack, Order, Overflow, Part};
use crate::units::*;

type Replicas = List<ReplicaId, Replica>;

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Queue {
    pub depth: Gauge,
    pub bytes: u128,
    pub peak: Peak,
    /// The depth below which it accepts with no further checks.
    unchecked_below: u64,
    pub in_flight: u64,
    /// Whether the queue needs no more than a line with a capacity. Everything else that
    /// a queue can do is behind this one test.
    pub is_plain: bool,
    /// Whether it is plain, and giving copies out.
    pub is_routine: bool,
    /// Replicas that had room when last seen, in the order of their turns.
    pub ready: VecDeque<ReplicaId>,
    pub backlog: Backlog,
    pub counts: Counts,

    pub spec: plan::Queue,
    pub effects: Effects,
    pub site: Site,
    pub consumers: Vec<WorkerId>,
    pub blocked: VecDeque<(RequestId, Epoch)>,
    is_open: bool,
    pub is_giving: bool,
    pub is_polled: bool,
    pub is_dead: bool,
    pub is_deleted: bool,
    /// Whether it gives out only items whose partition is free, in place of a strict order.
    pub by_partition: bool,
    /// The order that its backlog is arranged for.
    order: Order,
    /// When it last died and lost its items, and whether its present death is such a one.
    pub wiped: Time,
    pub is_wiped: bool,
    /// Whether its keys, its consumers and the faults upon it would let it be plain.
    may_be_plain: bool,
    pub leases_out: u64,
    pub partitions: Option<Partitions<(ReplicaId, Delivery)>>,
    /// By stage and salt.
    pub twins: Lookup<(StageId, u32), Twins>,
    pub lease_deadlines: Lane<(LeaseId, Epoch), Event>,
    /// With the ends of their backoffs, which a TTL may cut short.
    pub redeliveries: Lane<(Message, Time), Event>,
    pub ttl_timer: Timer<Event>,
    pub idle_timer: Timer<Event>,
    pub idle_since: Time,
}

#[derive(Default)]
#[repr(C)] // The busiest fields come first.
pub struct Counts {
    pub sends: u64,
    pub rejected: u64,
    pub deliveries: u64,
    pub redeliveries: u64,
    pub acks: u64,
    pub dropped: u64,
    pub lost: u64,
    /// Senders that it blocked, and has not since accepted or refused.
    pub held_up: u64,
    /// By consumers that have left.
    pub empty_polls: u64,
    pub full: Occurrences,
    pub expired: Occurrences,
    pub dead_lettered: Occurrences,
    pub leases_expired: Occurrences,
    pub killed: Occurrences,
    pub deleted: Occurrences,
}

#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    Down,
    Full,
    Wait(Blocker),
}

impl Queue {
    pub fn new(setup: &Setup, id: QueueId) -> Queue {
        let part = Part::Queue(id);
        Queue {
            spec: setup.plan.queues[id].clone(),
            effects: Effects::default(),
            site: setup.site(part),
            backlog: Backlog::default(),
            depth: Gauge::default(),
            peak: Peak::default(),
            bytes: 0,
            in_flight: 0,
            ready: VecDeque::new(),
            consumers: Vec::new(),
            blocked: VecDeque::new(),
            is_plain: true,
            is_routine: false,
            unchecked_below: 0,
            is_open: false,
            is_giving: false,
            is_polled: false,
            is_dead: false,
            is_deleted: false,
            by_partition: false,
            order: Order::Fifo,
            wiped: Time::ZERO,
            is_wiped: false,
            may_be_plain: false,
            leases_out: 0,
            partitions: None,
            twins: Lookup::default(),
            lease_deadlines: setup.lane(part, Phase::Expiry, Event::Lease(id)),
            redeliveries: setup.lane(part, Phase::Arrival, Event::Redeliver(id)),
            ttl_timer: setup.timer(part, Phase::Expiry, Event::Ttl(id)),
            idle_timer: setup.timer(part, Phase::Expiry, Event::Idle(id)),
            idle_since: Time::NEVER,
            counts: Counts::default(),
        }
    }

    /// Whether [`Engine::accept`] may be called with no more ado.
    #[inline(always)]
    pub fn accepts_anything(&self) -> bool {
        self.depth.level() < self.unchecked_below
    }

    /// A lease that is still out keeps it from being plain, whatever its keys now say.
    pub fn choose_path(&mut self) {
        self.is_plain = self.may_be_plain && self.leases_out == 0 && self.twins.is_empty();
        self.is_routine = self.is_plain && self.is_giving;
        self.unchecked_below = if self.is_routine && self.is_open { self.spec.capacity } else { 0 };
    }

    /// Whether a topic sends to it.
    pub fn is_bound(&self) -> bool {
        self.spec.enabled && !self.is_deleted
    }

    #[inline(always)]
    pub fn need(&self) -> Need {
        if self.spec.optional { Need::Optional } else { Need::Required }
    }

    /// In a queue that accepts anything: has a new copy wait, unless there is an idle replica to
    /// take it.
    #[inline(always)]
    pub fn place(
        &mut self,
        now: Time,
        id: QueueId,
        message: Message,
        size: Bytes,
        replicas: &mut Replicas,
    ) -> Option<ReplicaId> {
        self.counts.sends += 1;
        let taker = if self.depth.level() == 0 { self.next_replica(id, replicas) } else { None };
        if taker.is_none() {
            self.note_come(now, size);
            self.peak.note(self.depth.level());
            self.backlog.push(message, None);
        }
        taker
    }

    #[inline(always)]
    pub fn ready_replica(&mut self, id: QueueId, replicas: &mut Replicas) -> Option<ReplicaId> {
        loop {
            let candidate = *self.ready.front()?;
            let replica = &mut replicas[candidate];
            if replica.queue == id {
                if replica.has_room() {
                    return Some(candidate);
                }
                replica.is_listed = false;
            }
            self.ready.pop_front();
        }
    }

    /// The replica that must take the next copy. Those with room take turns, and one that fills up
    /// joins again at the back, however it came by its copies.
    #[inline(always)]
    pub fn next_replica(&mut self, id: QueueId, replicas: &mut Replicas) -> Option<ReplicaId> {
        let taker = self.ready_replica(id, replicas)?;
        let replica = &mut replicas[taker];
        replica.is_listed = replica.held + 1 < replica.room;
        if !replica.is_listed {
            self.ready.pop_front();
        } else if self.ready.len() > 1 {
            self.ready.pop_front();
            self.ready.push_back(taker);
        }
        Some(taker)
    }

    #[inline(always)]
    pub fn is_lifo(&self) -> bool {
        self.spec.order == Order::Lifo
    }

    #[inline(always)]
    pub fn note_come(&mut self, now: Time, size: Bytes) {
        self.depth.rise(now);
        self.bytes += u128::from(size.0);
    }

    #[inline(always)]
    pub fn note_gone(&mut self, now: Time, size: Bytes) {
        self.depth.fall(now);
        self.bytes -= u128::from(size.0);
    }

    #[inline(always)]
    pub fn note_delivery(&mut self, message: &mut Message) {
        self.counts.deliveries += 1;
        self.counts.redeliveries += u64::from(message.deliveries != 0);
        // It wraps to 2, so that a redelivery never looks like a first delivery.
        message.deliveries = message.deliveries.checked_add(1).unwrap_or(2);
        message.counted = message.counted.saturating_add(1);
    }

    /// A plain queue's answer to a run that is starting, if that is when it is acknowledged.
    #[inline(always)]
    pub fn early_ack(&mut self) -> Option<bool> {
        let is_early = self.spec.ack == Ack::Before;
        self.counts.acks += u64::from(is_early);
        self.in_flight += u64::from(!is_early);
        is_early.then_some(true)
    }

    pub fn backing_off(&self) -> impl Iterator<Item = &Message> {
        self.redeliveries.iter().map(|(message, _)| message)
    }

    pub fn holding(&self) -> u64 {
        self.depth.level() + self.in_flight
    }

    fn is_over(&self, items: u64, size: Bytes) -> bool {
        self.depth.level() + items > self.spec.capacity
            || self.spec.max_bytes != Bytes::UNLIMITED
                && self.bytes + u128::from(size.0) > self.spec.max_bytes.0.into()
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn sync_queue(&mut self, id: QueueId) {
        let queue = &self.queues[id];
        let consumers = || queue.consumers.iter().map(|&worker| &self.workers[worker]);
        let is_polled = consumers().any(|worker| worker.spec.poll.is_some());
        let is_strict = consumers().any(|worker| worker.spec.prefetch_limit().is_some());
        let is_consumed = consumers().any(|worker| worker.alive > 0);
        let owner = queue.spec.mailbox_of.map(|worker| &self.workers[worker]);
        let is_dead = queue.effects.has(Effect::Down) || owner.is_some_and(|it| it.is_dead);
        let is_cut = queue.effects.has(Effect::Cut);
        let is_unreachable = is_cut || owner.is_some_and(|worker| worker.is_cut_off());

        let queue = &mut self.queues[id];
        let spec = &queue.spec;
        queue.is_wiped = is_dead && if queue.is_dead { queue.is_wiped } else { !spec.durable };
        (queue.is_dead, queue.is_polled) = (is_dead, is_polled);
        queue.is_deleted &= !is_consumed;
        queue.is_open = queue.is_bound() && !is_dead && !is_unreachable;
        queue.is_giving = !is_dead && !is_cut && !queue.effects.has(Effect::Paused);
        queue.may_be_plain = !is_polled
            && (spec.ttl, spec.lease) == (Span::FOREVER, Span::FOREVER)
            && spec.max_bytes == Bytes::UNLIMITED
            && spec.overflow != Overflow::Block
            && spec.order != Order::Priority
            && (spec.host, spec.partitions, spec.min_remaining) == (None, None, None)
            && queue.effects.duplicates().next().is_none();
        queue.choose_path();
        let spec = &queue.spec;

        queue.idle_since = if is_consumed { Time::NEVER } else { queue.idle_since.min(self.now) };
        let deletion = (queue.idle_since + spec.idle_expiry).max(self.now);
        self.calendar
            .set(&mut queue.idle_timer, if queue.is_deleted { Time::NEVER } else { deletion });

        let by_partition = spec.partitions.is_some() && !is_strict;
        let before = queue.partitions.as_ref().map(Partitions::count);
        if (before, queue.by_partition, queue.order) != (spec.partitions, by_partition, spec.order)
        {
            (queue.by_partition, queue.order) = (by_partition, spec.order);
            self.rearrange(id);
        }
        self.arm_ttl(id);
        self.defer(Action::Wake(id));
        self.defer(Action::Unblock(Blocker::Queue(id)));
    }

    /// Whether the queue would take a copy of this stage from a sender connected to `via`.
    #[inline(always)]
    pub(super) fn admission(
        &mut self,
        id: QueueId,
        stage: StageId,
        via: Option<HostId>,
    ) -> Result<(), Refusal> {
        let queue = &self.queues[id];
        let is_behind = queue.spec.overflow == Overflow::Block
            && self.unblocking != Some(id)
            && queue.blocked.iter().any(|&(request, epoch)| self.requests[request].is_at(epoch));
        self.admission_in_line(id, stage, via, is_behind)
    }

    /// A sender that `is_behind` others must let them go first.
    #[inline(always)]
    pub(super) fn admission_in_line(
        &mut self,
        id: QueueId,
        stage: StageId,
        via: Option<HostId>,
        is_behind: bool,
    ) -> Result<(), Refusal> {
        let queue = &self.queues[id];
        if queue.accepts_anything() {
            return Ok(());
        }
        if !queue.is_open {
            let is_coming_back = via.is_some() && queue.is_bound();
            return Err(if is_coming_back {
                Refusal::Wait(Blocker::Queue(id))
            } else {
                Refusal::Down
            });
        }
        if let Some(host) =
            queue.spec.host.filter(|&host| via.is_none() && self.hosts[host].is_blocked())
        {
            return Err(Refusal::Wait(Blocker::Host(host)));
        }
        let overflow = queue.spec.overflow;
        match overflow {
            Overflow::DropOldest => Ok(()),
            _ if !is_behind && !queue.is_over(1, self.ledger[stage].size)
                || self.can_hand_over(id, stage) =>
            {
                Ok(())
            }
            Overflow::Reject => Err(Refusal::Full),
            Overflow::Block => Err(Refusal::Wait(Blocker::Queue(id))),
        }
    }

    /// How a dead letter is lost, if this queue cannot take it. It has no sender to hold up, so it
    /// passes an alarm, a block, and an outage that the queue's items survive.
    pub(super) fn bar_dead_letter(&mut self, id: QueueId, stage: StageId) -> Option<Fate> {
        let queue = &self.queues[id];
        let is_keeping = !queue.is_wiped && queue.spec.mailbox_of.is_none();
        if !queue.is_bound() || queue.is_dead && !is_keeping {
            return Some(Fate::LostRefused);
        }
        let is_full = queue.spec.overflow == Overflow::Reject
            && queue.is_over(1, self.ledger[stage].size)
            && !self.can_hand_over(id, stage);
        is_full.then_some(Fate::LostOverflow)
    }

    /// Whether the queue has room for an item, will be waited for, and has no fault upon it.
    #[inline(always)]
    pub(super) fn simply_takes(&self, id: QueueId, size: Bytes) -> bool {
        let queue = &self.queues[id];
        queue.is_open
            && !queue.spec.optional
            && queue.effects.is_empty()
            && queue.blocked.is_empty()
            && !queue.is_over(1, size)
            && queue.spec.host.is_none_or(|host| !self.hosts[host].is_blocked())
    }

    pub(super) fn refuse(&mut self, id: QueueId, refusal: Refusal) -> Offer {
        let queue = &mut self.queues[id];
        if queue.is_open && !matches!(refusal, Refusal::Wait(Blocker::Host(_))) {
            queue.counts.full.note(self.now);
        }
        queue.counts.rejected += u64::from(!matches!(refusal, Refusal::Wait(_)));
        match refusal {
            Refusal::Down => Offer::Refused(Code::DOWN),
            Refusal::Full => Offer::Refused(queue.spec.code),
            Refusal::Wait(blocker) => Offer::Blocked(blocker),
        }
    }

    /// Takes a copy into a queue that [accepts anything](Queue::accepts_anything).
    #[inline(never)]
    pub(super) fn accept(&mut self, id: QueueId, message: Message) {
        self.take_on(id, &message);
        let size = self.ledger[message.stage].size;
        if let Some(replica) =
            self.queues[id].place(self.now, id, message, size, &mut self.replicas)
        {
            self.hand_over(id, replica, message);
        }
    }

    /// Takes a copy that has passed [`admission`](Self::admission).
    #[inline(always)]
    pub(super) fn accept_with_checks(&mut self, id: QueueId, message: Message) {
        self.take_on(id, &message);
        self.store(id, message);
        if !self.queues[id].effects.is_empty() {
            self.duplicate(id, message);
        }
    }

    /// Stores a copy again for each fault that says so.
    #[cold]
    fn duplicate(&mut self, id: QueueId, message: Message) {
        for position in 0.. {
            let Some((trigger, share)) = self.queues[id].effects.duplicates().nth(position) else {
                break;
            };
            let lineage = self.lineage(message.stage).copy(message.salt, 0);
            let lineage =
                lineage.branch(self.queues[id].site.draw(Purpose::Branch, lineage).bits());
            let mut draw = self.triggers[trigger].site.draw(Purpose::Chance, lineage);
            if draw.unit() < share.0
                && self.admission_in_line(id, message.stage, None, false).is_ok()
            {
                self.triggers[trigger].hits += 1;
                self.take_on(id, &message);
                self.store(id, Message { salt: draw.bits() as u32, ..message });
            }
        }
    }

    /// Delivers a copy that the ledger has entered, or has it wait.
    #[inline(never)]
    pub(super) fn store(&mut self, id: QueueId, message: Message) {
        self.queues[id].counts.sends += 1;
        self.charge_queue(id, message.stage);
        if self.can_hand_over(id, message.stage) {
            if self.is_too_late(id, &message) {
                self.queues[id].counts.expired.note(self.now);
                return self.destroy(id, message, Fate::LostExpiry);
            } else if let Some(replica) = self.queues[id].next_replica(id, &mut self.replicas) {
                return self.deliver(id, replica, message, true);
            }
        }
        self.enqueue(id, message);
        while self.queues[id].spec.overflow == Overflow::DropOldest
            && self.queues[id].is_over(0, Bytes::ZERO)
            && self.destroy_oldest(id, Fate::LostOverflow)
        {
            self.queues[id].counts.dropped += 1;
            self.queues[id].counts.full.note(self.now);
        }
        self.note_waiting(id, message.since);
    }

    #[inline(always)]
    fn take_on(&mut self, id: QueueId, message: &Message) {
        let queue = &self.queues[id];
        let is_call = message.is_call();
        let need = if is_call && !queue.spec.optional { Need::Called } else { queue.need() };
        self.ledger.hold(message.stage);
        self.ledger.accept(self.now, message.stage, need);
        self.trace(message.stage, Part::Queue(id), Happening::Accepted { need });
    }

    /// Whether a copy could go straight to a replica without passing any that waits.
    #[inline]
    fn can_hand_over(&mut self, id: QueueId, stage: StageId) -> bool {
        let queue = &self.queues[id];
        let is_next = match queue.partitions.as_ref().filter(|_| queue.by_partition) {
            Some(partitions) => {
                !queue.backlog.has_next() && !partitions.is_busy(self.ledger[stage].key)
            }
            None => queue.depth.level() == 0,
        };
        is_next
            && queue.is_giving
            && self.queues[id].ready_replica(id, &mut self.replicas).is_some()
    }
}

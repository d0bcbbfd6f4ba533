//! A queue, with its leases, partitions and dead letters.

mod admission;
mod busy;
mod dedupe;
mod delay;
mod delivery;
mod fast;
mod footprint;
mod group;
mod lease;
mod member;
mod partition;
mod readings;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use admission::Refusal;
pub use delivery::{Nack, Orphan, Release, Return};
pub use footprint::Resize;
use footprint::{Kept, Requests};
use group::Group;
pub use group::{Departure, Presence};
use lease::{Lease, StaleHolders};
pub use partition::Fetch;
use readings::Counts;

use crate::engine::context::Context;
use crate::engine::effect::{Effect, Effects};
use crate::engine::event::{Action, Event};
use crate::engine::protocol::{AttemptId, Blocker, Delivery, Demand, LeaseId, ReplicaId};
use crate::engine::setup::Setup;
use crate::kernel::{Deadlines, Lane, Lookup, Phase, Site, Slab, Timer};
use crate::model::backlog::{Backlog, Message, Place};
use crate::model::gauge::{Gauge, Peak};

use crate::model::ledger::{Fate, Item, StageId};
use crate::model::partitions::Partitions;
use crate::model::quota::Quota;
use crate::model::schedule::Schedule;
use crate::plan::{self, Keyed, Order, Overflow, Part, PriorityFirst};
use crate::units::*;

#[derive(Clone)]
// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Queue {
    depth: Gauge,
    bytes: u128,
    peak: Peak,
    /// The depth below which it accepts with no further checks.
    unchecked_below: u64,
    /// Copies that it has given out, until their runs end or it takes them back.
    in_flight: u64,
    /// Whether it needs no more than a line with a capacity. Everything else that a queue can do is
    /// behind this one test.
    is_simple: bool,
    /// Whether it is simple, and giving copies out.
    is_fast: bool,
    /// Whether it is fast, and all that waits in its line is on its first delivery.
    turns_over: bool,
    /// These two are as `unchecked_below` and `turns_over`, for a queue that is simple but for its
    /// *limits*: a TTL, a lease, `max_bytes`, a host, or senders that it may block.
    turns_over_within_limits: bool,
    limited_below: u64,
    /// The depth below which only its bytes and its blocked senders can keep an item out.
    open_below: u64,
    /// When its TTL's timer is due.
    next_expiry: Time,
    id: QueueId,
    backlog: Backlog,
    counts: Counts,

    spec: plan::Queue,
    effects: Effects,
    site: Site,
    rank: u32,
    /// Itself, unless it is a replica's own.
    front: QueueId,
    members: Vec<QueueId>,
    /// The depth of a front and its members together, which each keeps up.
    family_depth: Option<Arc<AtomicU64>>,
    is_forwarding: bool,
    /// Senders that wait for it, in order. Some may have given up.
    blocked: VecDeque<AttemptId>,
    /// Whether its keys, its consumers and the faults upon it would let it be simple.
    may_be_simple: bool,
    is_simple_within_limits: bool,
    is_open: bool,
    is_giving: bool,
    is_polled: bool,
    is_pulled: bool,
    /// Whether it limits, bills or remembers what it accepts.
    is_metered: bool,
    /// Whether a copy that was sent anew has joined its line since that was last empty.
    has_resent: bool,
    /// While a copy that it has pushed out, or that has expired, is on its way to the dead-letter queue.
    dropping: Vec<Fate>,
    /// While a dead letter comes in.
    is_taking_letter: bool,
    is_dead: bool,
    is_deleted: bool,
    /// The copies that were out when it last died and lost its items, and whether its present death
    /// is such a one.
    forgotten: Lookup<(StageId, Item, u32, Time), ()>,
    is_wiped: bool,
    /// Whether it gives out only items whose partition is free, in place of a strict order.
    by_partition: bool,
    /// The order that its backlog is arranged for, and whether that is for a group.
    order: (Order, PriorityFirst, u64, bool),
    partitions: Option<Partitions<(ReplicaId, Delivery)>>,
    leases: Slab<LeaseId, Lease>,
    lease_deadlines: Deadlines<LeaseId, Event>,
    /// By stage and salt.
    stale: Lookup<(StageId, u32), StaleHolders>,
    /// With the ends of their backoffs, which a TTL may cut short.
    redeliveries: Lane<(Message, Time), Event>,
    ttl_timer: Timer<Event>,
    idle_timer: Timer<Event>,
    idle_since: Time,
    delayed: Schedule<Message>,
    /// Those of the delayed copies that wait in line, by stage, item and salt.
    due_times: Lookup<(StageId, Item, u32), Time>,
    due_timer: Timer<Event>,
    group: Option<Box<Group>>,
    /// The session, heartbeat and `max_poll` for which its members' alarms are set.
    group_terms: (Span, Option<Span>, Span),
    /// Copies with no key that it has accepted from this time on take its partitions in turn.
    spreads_from: Time,
    /// Whether a step upstream gives items keys of its own.
    is_rekeyed: bool,
    quota: Quota,
    recent: dedupe::Recent,
    /// When the copies that found every consumer busy are offered again.
    reoffers: Lane<Place, Event>,
    busy_timer: Timer<Event>,
    kept: Kept,
    requests: Requests,
}

/// What a change means for the arrangement of a queue's copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Layout {
    Same,
    /// It has another order, or other partitions.
    Changed,
    /// It has partitions, and had none.
    NewlyPartitioned,
}

impl Queue {
    pub(super) fn new(setup: &Setup, id: QueueId) -> Queue {
        let part = Part::Queue(id);
        Queue::with(id, setup.plan.queues[id].clone(), setup.site(part), setup.rank(part))
    }

    pub(super) fn rekeyed(self, is_rekeyed: bool) -> Queue {
        Queue { is_rekeyed, ..self }
    }

    fn with(id: QueueId, spec: plan::Queue, site: Site, rank: u32) -> Queue {
        let timer = |phase, event| Timer::new(phase, rank, event);
        Queue {
            id,
            spec,
            effects: Effects::default(),
            site,
            rank,
            front: id,
            members: Vec::new(),
            family_depth: None,
            is_forwarding: false,
            backlog: Backlog::default(),
            depth: Gauge::default(),
            peak: Peak::default(),
            bytes: 0,
            in_flight: 0,
            blocked: VecDeque::new(),
            may_be_simple: false,
            is_simple_within_limits: false,
            turns_over_within_limits: false,
            limited_below: 0,
            open_below: 0,
            next_expiry: Time::NEVER,
            is_simple: false,
            is_fast: false,
            unchecked_below: 0,
            is_open: false,
            is_giving: false,
            is_polled: false,
            is_dead: false,
            is_deleted: false,
            forgotten: Lookup::default(),
            is_wiped: false,
            by_partition: false,
            order: (Order::Fifo, PriorityFirst::Highest, 1, false),
            turns_over: false,
            is_pulled: false,
            is_metered: false,
            has_resent: false,
            dropping: Vec::new(),
            is_taking_letter: false,
            delayed: Schedule::default(),
            due_times: Lookup::default(),
            due_timer: timer(Phase::Arrival, Event::Due(id)),
            group: None,
            group_terms: (Span::FOREVER, None, Span::FOREVER),
            spreads_from: Time::NEVER,
            is_rekeyed: false,
            quota: Quota::default(),
            recent: Default::default(),
            busy_timer: timer(Phase::Poll, Event::SetAside(id)),
            reoffers: Lane::new(timer(Phase::Arrival, Event::Reoffer(id))),
            kept: Kept::default(),
            requests: Requests::default(),
            partitions: None,
            leases: Slab::default(),
            lease_deadlines: Deadlines::new(timer(Phase::Expiry, Event::Lease(id))),
            stale: Lookup::default(),
            redeliveries: Lane::new(timer(Phase::Arrival, Event::Redeliver(id))),
            ttl_timer: timer(Phase::Expiry, Event::Ttl(id)),
            idle_timer: timer(Phase::Expiry, Event::Idle(id)),
            idle_since: Time::NEVER,
            counts: Counts::default(),
        }
    }

    #[inline(always)]
    pub fn spec(&self) -> &plan::Queue {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    /// Takes up its keys, its consumers and the faults upon it. Once its copies are arranged to
    /// suit, it must [`resume`](Self::resume).
    pub fn reconfigure(&mut self, cx: &mut Context, demand: Demand) -> Layout {
        self.reconfigure_group(cx);
        let spec = &self.spec;
        let is_dead = self.effects.has(Effect::Down) || demand.is_owner_dead;
        let is_cut = self.effects.has(Effect::Cut);
        self.is_wiped = is_dead && if self.is_dead { self.is_wiped } else { !spec.durable };
        (self.is_dead, self.is_polled) = (is_dead, demand.is_polled);
        self.is_deleted &= !demand.has_live_consumer;
        self.is_open = self.is_bound() && !is_dead && !is_cut && !demand.is_owner_cut_off;
        self.is_giving = !is_dead && !is_cut && !self.effects.has(Effect::Paused);
        self.is_forwarding = demand.is_forwarding;
        self.is_pulled = demand.is_pulled;
        self.is_metered = spec.throttle.count != UNLIMITED
            || spec.dedupe.is_some()
            || (spec.max_size, spec.request_size) != (Bytes::UNLIMITED, Bytes::UNLIMITED);
        self.is_simple_within_limits = !demand.is_polled
            && !self.is_metered
            && !spec.direct_calls
            && spec.busy.backoff.is_none()
            && spec.max_in_flight == UNLIMITED
            && !demand.is_forwarding
            && self.family_depth.is_none()
            && spec.order != Order::Priority
            && (spec.partitions, spec.min_remaining) == (None, None)
            && (spec.host.is_none() || !self.acks_early())
            && self.effects.duplicates().next().is_none()
            && !cx.is_traced();
        self.may_be_simple = self.is_simple_within_limits
            && (spec.ttl, spec.lease) == (Span::FOREVER, Span::FOREVER)
            && (spec.max_bytes, spec.host) == (Bytes::UNLIMITED, None)
            && spec.overflow != Overflow::Block;

        self.idle_since =
            if demand.has_live_consumer { Time::NEVER } else { self.idle_since.min(cx.now) };
        let deletion = (self.idle_since + spec.idle_expiry).max(cx.now);
        cx.calendar.set(&mut self.idle_timer, if self.is_deleted { Time::NEVER } else { deletion });

        let by_partition =
            spec.partitions.is_some() && (self.is_grouped() || !demand.is_prefetched);
        let wanted = (
            spec.partitions,
            by_partition,
            (spec.order, spec.priority_first, spec.priority_step, self.is_grouped()),
        );
        let before =
            (self.partitions.as_ref().map(Partitions::count), self.by_partition, self.order);
        (_, self.by_partition, self.order) = wanted;
        self.choose_path();
        match (before, wanted) {
            _ if before == wanted => Layout::Same,
            ((None, ..), (Some(_), ..)) => Layout::NewlyPartitioned,
            _ => Layout::Changed,
        }
    }

    /// Lets whatever waits for the queue have another look.
    pub fn resume(&mut self, cx: &mut Context) {
        self.arm_ttl(cx);
        self.wake_members();
        cx.defer(Action::Wake(self.id));
        cx.defer(Action::Unblock(Blocker::Queue(self.id)));
    }

    /// A lease that is still out keeps it from being simple, whatever its keys now say.
    fn choose_path(&mut self) {
        let is_clear =
            self.stale.is_empty() && self.due_times.is_empty() && self.backlog.aside() == 0;
        self.is_simple = self.may_be_simple && is_clear && self.leases.is_empty();
        self.is_fast = self.is_simple && self.is_giving;
        let is_fast_within_limits = self.is_simple_within_limits && is_clear && self.is_giving;
        self.turns_over = self.is_fast && !self.has_resent;
        self.turns_over_within_limits = is_fast_within_limits && !self.has_resent;
        let room = if self.is_open && !self.spec.optional { self.spec.capacity } else { 0 };
        self.unchecked_below = if self.is_fast { room } else { 0 };
        self.limited_below = if is_fast_within_limits { room } else { 0 };
        self.open_below =
            if self.is_forwarding || self.is_metered || self.has_faults() { 0 } else { room };
    }

    pub(super) fn has_limits(&self, demand: Demand) -> bool {
        self.is_simple_within_limits && (!self.may_be_simple || demand.is_prefetched)
    }

    /// Whether a topic sends to it.
    pub fn is_bound(&self) -> bool {
        self.spec.enabled && !self.is_deleted
    }
}

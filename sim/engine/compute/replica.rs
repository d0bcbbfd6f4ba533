//! The life and death of one replica, and the deliveries in its hands.

use std::collections::VecDeque;

use super::{Compute, Worker};
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::effect::Effect;
use crate::engine::event::Event;
use crate::engine::limit::Mover;
use crate::engine::protocol::{Death, Delivery, Live, ReplicaId, TaskId};
use crate::kernel::{Lineage, Phase, Purpose, Timer};
use crate::model::retry;
use crate::plan::{Part, ScaleIn};
use crate::units::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Waiting to start, or to restart.
    Down,
    Starting,
    Up,
    /// Scaled away.
    Retired,
}

/// What is to become of a surplus replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum ScaleDown {
    Retire,
    Kill,
    Drain,
}

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Replica {
    pub(super) worker: WorkerId,
    pub(super) queue: QueueId,
    /// Deliveries in its hands, and how many of them are running.
    pub(super) held: u64,
    pub(super) running: u64,
    /// How many it may hold just now.
    pub(super) room: u64,
    /// `room`, if each delivery simply starts a run, and otherwise zero.
    pub(super) fast_room: u64,
    pub(super) free_slots: Vec<TaskId>,
    /// Whether it is among its queue's ready replicas.
    pub(super) is_listed: bool,

    pub(super) index: u32,
    pub(super) life: Life,
    pub(super) is_draining: bool,
    /// How many it may run just now.
    pub(super) width: u64,
    /// Runs beyond a `concurrency` that was lowered under them.
    pub(super) surplus: u64,
    /// In place of `room`, if it takes items only when it polls.
    pub(super) poll_room: u64,
    /// Whether it is counted among its worker's pollers.
    pub(super) is_polling: bool,
    /// What `work` is multiplied by.
    pub(super) slowdown: f64,
    pub(super) frozen_since: Time,
    /// Those of its slots and its side tasks, free ones included.
    pub(super) tasks: Vec<TaskId>,
    pub(super) free_side_tasks: Vec<TaskId>,
    pub(super) prefetched: VecDeque<Delivery>,
    /// What it held when it died, kept for its restart.
    pub(super) reserved: Vec<Delivery>,
    pub(super) deaths: u32,
    /// Deaths since it last lived long enough for its backoff to start over.
    streak: u32,
    started: Time,
    pub(super) restart_at: Time,
    timer: Timer<Event>,
}

impl Replica {
    fn new(id: ReplicaId, worker: WorkerId, index: u32, of: &Worker) -> Replica {
        Replica {
            worker,
            index,
            queue: of.spec.consume,
            life: Life::Retired,
            is_draining: false,
            is_listed: false,
            held: 0,
            running: 0,
            room: 0,
            width: 0,
            surplus: 0,
            poll_room: 0,
            is_polling: false,
            fast_room: 0,
            slowdown: 1.0,
            frozen_since: Time::NEVER,
            tasks: Vec::new(),
            free_slots: Vec::new(),
            free_side_tasks: Vec::new(),
            prefetched: VecDeque::new(),
            reserved: Vec::new(),
            deaths: 0,
            streak: 0,
            started: Time::ZERO,
            restart_at: Time::ZERO,
            timer: Timer::new(Phase::Expiry, of.rank, Event::Replica(id)),
        }
    }

    #[inline(always)]
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    #[inline(always)]
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    pub fn index(&self) -> u32 {
        self.index
    }

    pub fn life(&self) -> Life {
        self.life
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.life, Life::Starting | Life::Up)
    }

    #[inline(always)]
    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    #[inline(always)]
    pub fn has_drained(&self) -> bool {
        self.is_draining && self.held == 0
    }

    /// Whether it may start runs.
    pub fn is_working(&self) -> bool {
        self.width > 0
    }

    #[inline(always)]
    pub fn frozen_since(&self) -> Time {
        self.frozen_since
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen_since != Time::NEVER
    }

    #[inline(always)]
    pub fn held(&self) -> u64 {
        self.held
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.held < self.room
    }

    #[inline(always)]
    pub fn has_prefetched(&self) -> bool {
        !self.prefetched.is_empty()
    }

    pub fn is_timer_due(&self, cx: &Context) -> bool {
        cx.calendar.due(&self.timer) == cx.now
    }

    #[inline(always)]
    pub fn note_delivery(&mut self) {
        self.held += 1;
    }

    #[inline(always)]
    pub fn note_delivery_ended(&mut self) {
        self.held -= 1;
    }

    /// Returns the delivery if a slot is free for it, and otherwise keeps it in the prefetch.
    #[inline(always)]
    pub fn start_or_prefetch(&mut self, delivery: Delivery) -> Option<Delivery> {
        if self.running < self.width && self.prefetched.is_empty() {
            return Some(delivery);
        }
        self.prefetched.push_back(delivery);
        None
    }

    /// The first in the prefetch, if a slot is free for it.
    #[inline(always)]
    pub fn next_prefetched(&mut self) -> Option<Delivery> {
        self.prefetched.pop_front_if(|_| self.running < self.width)
    }

    pub fn retain_prefetched(&mut self, keep: impl FnMut(&Delivery) -> bool) {
        self.prefetched.retain(keep);
    }

    pub fn take_prefetched(&mut self) -> impl Iterator<Item = Delivery> {
        self.prefetched.drain(..)
    }

    pub fn reserve(&mut self, delivery: Delivery) {
        self.reserved.push(delivery);
    }

    pub fn take_reserved(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.reserved)
    }

    /// It is about to die, and takes and starts nothing more.
    pub fn halt(&mut self) {
        (self.room, self.fast_room, self.width) = (0, 0, 0);
    }
}

impl Compute {
    pub fn replica_ids(&self) -> impl Iterator<Item = ReplicaId> + use<> {
        self.replicas.ids()
    }

    /// Works out what a replica may do, from its life, its worker's keys and the faults on it.
    pub(super) fn resize_replica(&mut self, cx: &Context, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let Worker { spec, effects, is_simple, counts, .. } = &mut self.workers[replica.worker];
        let surplus = replica.running.saturating_sub(spec.concurrency);
        counts.surplus.set(cx.now, counts.surplus.level() + surplus - replica.surplus);
        replica.surplus = surplus;
        let suffers = |effect| effects.has_on(effect, replica.index.into());
        let is_held = suffers(Effect::Frozen) || suffers(Effect::Paused) || suffers(Effect::Cut);
        replica.width = if replica.life == Life::Up && !is_held { spec.concurrency } else { 0 };
        let (limit, is_taking) = (spec.prefetch_limit(), replica.width > 0 && !replica.is_draining);
        (replica.room, replica.poll_room) = match spec.poll {
            _ if !is_taking => (0, 0),
            None => (limit.unwrap_or(spec.concurrency), 0),
            Some(_) => (0, limit.unwrap_or(spec.concurrency.max(spec.batch.unwrap_or(0)))),
        };
        let is_fast = *is_simple && replica.room <= replica.width && !cx.is_traced();
        replica.fast_room = if is_fast { replica.room } else { 0 };
        replica.slowdown = effects.slowdown(replica.index.into());
    }

    /// Resizes a replica, moves it to its worker's queue, and freezes or thaws its tasks.
    pub fn reconfigure_replica(&mut self, cx: &mut Context, id: ReplicaId) {
        self.resize_replica(cx, id);
        let replica = &mut self.replicas[id];
        let Worker { spec, effects, .. } = &self.workers[replica.worker];
        if replica.queue != spec.consume {
            self.consumers[replica.queue].unlist(id, replica);
            replica.queue = spec.consume;
        }
        let is_frozen = replica.is_alive() && effects.has_on(Effect::Frozen, replica.index.into());
        if is_frozen != replica.is_frozen() {
            replica.frozen_since = if is_frozen { cx.now } else { Time::NEVER };
            replica.tasks.iter().for_each(|&task| self.tasks[task].freeze(cx, task, is_frozen));
        }
    }

    /// The memory that it takes with nothing to do.
    pub fn base_memory(&self, id: ReplicaId) -> Bytes {
        let replica = &self.replicas[id];
        if replica.is_alive() { self.workers[replica.worker].spec.base_memory } else { Bytes::ZERO }
    }

    /// Puts the replica of this index in service, and makes it if the worker never had it.
    pub fn scale_out(&mut self, now: Time, id: WorkerId, index: usize) -> ReplicaId {
        let worker = &mut self.workers[id];
        if worker.replicas.len() == index {
            let next = ReplicaId::new(self.replicas.len());
            worker.replicas.push(self.replicas.push(Replica::new(next, id, index as u32, worker)));
        }
        let replica = &mut self.replicas[worker.replicas[index]];
        replica.is_draining = false;
        if replica.life == Life::Retired {
            (replica.life, replica.restart_at) = (Life::Down, now);
            worker.counts.provisioned.rise(now);
        }
        worker.replicas[index]
    }

    pub fn scale_in(&mut self, cx: &mut Context, id: ReplicaId) -> ScaleDown {
        let replica = &mut self.replicas[id];
        let spec = &self.workers[replica.worker].spec;
        replica.is_draining = true;
        match spec.scale_in {
            _ if replica.life == Life::Down => ScaleDown::Retire,
            ScaleIn::Kill => ScaleDown::Kill,
            ScaleIn::Drain if replica.held == 0 => ScaleDown::Retire,
            ScaleIn::Drain => {
                cx.calendar.set(&mut replica.timer, cx.now + spec.grace);
                ScaleDown::Drain
            }
        }
    }

    pub fn is_due_to_start(&self, now: Time, id: ReplicaId) -> bool {
        let replica = &self.replicas[id];
        let is_held_down =
            self.workers[replica.worker].effects.has_on(Effect::Down, replica.index.into());
        replica.life == Life::Down && now >= replica.restart_at && !is_held_down
    }

    /// `Down` to `Starting`.
    pub fn start(&mut self, now: Time, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        (replica.life, replica.started) = (Life::Starting, now);
        self.workers[replica.worker].alive += 1;
    }

    pub fn has_startup(&self, id: WorkerId) -> bool {
        let worker = &self.workers[id];
        worker.spec.startup.steps().next().is_some() || worker.live == Some(Live::StepsAndStartup)
    }

    /// `Starting` to `Up`.
    pub fn come_up(&mut self, now: Time, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let worker = &mut self.workers[replica.worker];
        (replica.life, worker.up, worker.is_dead) = (Life::Up, worker.up + 1, false);
        worker.count_slots(now);
    }

    /// Counts the death of a live replica, and sets its restart. It is then to be shut down.
    pub fn note_death(&mut self, cx: &mut Context, id: ReplicaId, death: Death) {
        let (now, replica) = (cx.now, &mut self.replicas[id]);
        let (worker, part) = (&mut self.workers[replica.worker], Part::Worker(replica.worker));
        worker.counts.deaths[death as usize].note(now);
        let is_stable = now - replica.started >= worker.spec.restart_reset;
        replica.streak = if is_stable { 1 } else { replica.streak.saturating_add(1) };
        replica.deaths = replica.deaths.wrapping_add(1);
        let lineage = Lineage::nth(replica.index.into()).branch(replica.deaths.into());
        let draw = worker.site.draw(Purpose::Backoff, lineage);
        replica.restart_at = now + retry::backoff(&worker.spec.restart, replica.streak, draw);
        cx.calendar.set(&mut replica.timer, replica.restart_at);
        let out_of_memory = death == Death::OutOfMemory;
        cx.trace_part(part, TraceEvent::Died { replica: Some(replica.index), out_of_memory });
        cx.hop(Mover::Replica(id), part);
        self.first_death = self.first_death.min(now);
    }

    /// `Starting` or `Up` to `Down`. Its tasks and deliveries are yet to be ended.
    pub fn shut_down(&mut self, now: Time, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let worker = &mut self.workers[replica.worker];
        worker.alive -= 1;
        worker.up -= u64::from(replica.life == Life::Up);
        worker.count_slots(now);
        // If the last one alive was draining, those that are wanted have died before it.
        worker.is_dead |= worker.alive == 0 && worker.wanted > 0;
        (replica.life, replica.poll_room) = (Life::Down, 0);
        replica.halt();
    }

    /// A replica that is down has given up all its deliveries. Returns when it was last heard from.
    pub fn clear(&mut self, now: Time, id: ReplicaId) -> Time {
        self.replicas[id].held = 0;
        self.count_poller(now, id);
        now.min(std::mem::replace(&mut self.replicas[id].frozen_since, Time::NEVER))
    }

    /// `Down` to `Retired`.
    pub fn retire(&mut self, cx: &mut Context, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        replica.life = Life::Retired;
        cx.calendar.set(&mut replica.timer, Time::NEVER);
        self.workers[replica.worker].counts.provisioned.fall(cx.now);
    }
}

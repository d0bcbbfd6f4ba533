//! The life and death of one replica.

use std::collections::VecDeque;

use super::delivery::Delivery;
use super::{Live, SlotId, Wait, Worker};
use crate::engine::clock::{Action, Event};
use crate::engine::control::Effect;
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Happening};
use crate::kernel::{Lineage, Phase, Purpose, Timer};
use crate::model::memory::Memory;
use crate::model::retry;
use crate::plan::Part;
use crate::units::*;

ids!(ReplicaId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Waiting to start, or to restart.
    Down,
    Starting,
    Up,
    /// Scaled away.
    Retired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    OutOfMemory,
    Crashed,
    /// From outside: by a fault, a host, a supervisor or scaling in.
    Killed,
}

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Replica {
    pub worker: WorkerId,
    pub queue: QueueId,
    /// Deliveries in its hands, and how many of them are running.
    pub held: u64,
    pub running: u64,
    /// How many it may hold and run just now.
    pub room: u64,
    /// `room`, if its runs are routine, and otherwise zero.
    pub routine_room: u64,
    pub free_slots: Vec<SlotId>,
    /// Whether it is among its queue's ready replicas.
    pub is_listed: bool,

    pub index: u32,
    pub life: Life,
    pub is_draining: bool,
    pub width: u64,
    /// Runs beyond a `concurrency` that was lowered under them.
    pub surplus: u64,
    /// In place of `room`, if it takes items only when it polls.
    pub poll_room: u64,
    /// Whether it is counted among its worker's pollers.
    pub is_polling: bool,
    /// What `work` is multiplied by.
    pub slowdown: f64,
    pub frozen_since: Time,
    pub slots: Vec<SlotId>,
    pub prefetched: VecDeque<Delivery>,
    /// What it held when it died, kept for its restart.
    pub reserved: Vec<Delivery>,
    pub memory: Memory,
    pub base_memory: Bytes,
    pub deaths: u32,
    /// Deaths since it last lived long enough for its backoff to start over.
    streak: u32,
    started: Time,
    pub restart_at: Time,
    pub timer: Timer<Event>,
}

impl Replica {
    pub fn new(id: ReplicaId, worker: WorkerId, index: u32, of: &Worker) -> Replica {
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
            routine_room: 0,
            slowdown: 1.0,
            frozen_since: Time::NEVER,
            slots: Vec::new(),
            free_slots: Vec::new(),
            prefetched: VecDeque::new(),
            reserved: Vec::new(),
            memory: Memory::default(),
            base_memory: Bytes::ZERO,
            deaths: 0,
            streak: 0,
            started: Time::ZERO,
            restart_at: Time::ZERO,
            timer: Timer::new(Phase::Expiry, of.rank, Event::Replica(id)),
        }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.held < self.room
    }

    /// Joins its queue's `ready` replicas, unless it is among them.
    #[inline(always)]
    pub fn list(&mut self, id: ReplicaId, ready: &mut VecDeque<ReplicaId>) {
        if !std::mem::replace(&mut self.is_listed, true) {
            ready.push_back(id);
        }
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.life, Life::Starting | Life::Up)
    }
}

impl Engine<'_> {
    /// Works out what the replica may do, from its life, its worker's keys and the faults on it.
    pub(super) fn sync_replica(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let Worker { spec, effects, is_plain, counts, .. } = &mut self.workers[replica.worker];
        let surplus = replica.running.saturating_sub(spec.concurrency);
        if surplus != replica.surplus {
            counts.surplus.set(self.now, counts.surplus.level() + surplus - replica.surplus);
            replica.surplus = surplus;
        }
        let suffers = |effect| effects.has_on(effect, replica.index.into());
        let is_frozen = replica.is_alive() && suffers(Effect::Frozen);
        let is_held = is_frozen || suffers(Effect::Paused) || suffers(Effect::Cut);
        replica.width = if replica.life == Life::Up && !is_held { spec.concurrency } else { 0 };
        let (limit, is_taking) = (spec.prefetch_limit(), replica.width > 0 && !replica.is_draining);
        (replica.room, replica.poll_room) = match spec.poll {
            _ if !is_taking => (0, 0),
            None => (limit.unwrap_or(spec.concurrency), 0),
            Some(_) => (0, limit.unwrap_or(spec.concurrency.max(spec.batch.unwrap_or(0)))),
        };
        let is_routine = *is_plain && replica.room <= replica.width && self.tracer.is_none();
        replica.routine_room = if is_routine { replica.room } else { 0 };
        replica.slowdown = effects.slowdown(replica.index.into());
        if replica.queue != spec.consume {
            (replica.queue, replica.is_listed) = (spec.consume, false);
        }
        if is_frozen != (replica.frozen_since != Time::NEVER) {
            replica.frozen_since = if is_frozen { self.now } else { Time::NEVER };
            self.freeze_slots(id, is_frozen);
        }
        self.start_prefetched(id);
        self.count_poller(id);
        if self.list_if_ready(id) || self.replicas[id].width > 0 {
            let queue = self.replicas[id].queue;
            if self.queues[queue].depth.level() > 0 {
                self.defer(Action::Wake(queue));
            }
            self.offer_room(queue);
        }
    }

    fn freeze_slots(&mut self, id: ReplicaId, is_frozen: bool) {
        if self.workers[self.replicas[id].worker].live.is_some() {
            self.freeze_process(id, is_frozen);
        }
        for &slot_id in &self.replicas[id].slots {
            let slot = &mut self.slots[slot_id];
            match slot.wait {
                Wait::Work | Wait::Failing(_) if is_frozen => {
                    let error = if let Wait::Failing(code) = slot.wait { Some(code) } else { None };
                    slot.wait = Wait::Frozen(self.slot_timers.due(&slot.timer) - self.now, error);
                    self.slot_timers.set(&mut slot.timer, Time::NEVER);
                }
                Wait::Frozen(left, error) => {
                    slot.wait = error.map_or(Wait::Work, Wait::Failing);
                    self.slot_timers.set(&mut slot.timer, self.now + left);
                }
                Wait::Start | Wait::Done(_) if !is_frozen => {
                    self.deferred.push_back(Action::Run(slot_id))
                }
                _ => {}
            }
        }
    }

    #[inline(always)]
    pub(super) fn list_if_ready(&mut self, id: ReplicaId) -> bool {
        let replica = &mut self.replicas[id];
        if replica.has_room() {
            replica.list(id, &mut self.queues[replica.queue].ready);
        }
        replica.has_room()
    }

    pub(in crate::engine) fn on_replica_timer(&mut self, id: ReplicaId) {
        if self.replicas[id].is_draining {
            self.kill_replica(id, Death::Killed);
        } else {
            self.restart_if_due(id);
        }
    }

    pub(super) fn restart_if_due(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let worker = &mut self.workers[replica.worker];
        let is_held_down = worker.effects.has_on(Effect::Down, replica.index.into());
        if replica.life != Life::Down || self.now < replica.restart_at || is_held_down {
            return;
        }
        (replica.life, replica.started) = (Life::Starting, self.now);
        worker.alive += 1;
        let (worker_id, is_first) = (replica.worker, worker.alive == 1);
        let has_startup = worker.spec.startup.steps().next().is_some()
            || worker.live == Some(Live::StepsAndStartup);
        if is_first {
            self.sync_queues_of(worker_id);
        }
        self.set_base_memory(id);
        if has_startup {
            self.start_up(id);
            self.sync_replica(id);
        } else {
            self.come_up(id);
        }
    }

    /// Start-up is over.
    pub(super) fn come_up(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        replica.life = Life::Up;
        let (worker_id, index) = (replica.worker, replica.index);
        let worker = &mut self.workers[worker_id];
        worker.up += 1;
        worker.count_slots(self.now);
        if std::mem::take(&mut worker.is_dead) {
            self.sync_queues_of(worker_id);
        }
        self.trace_part(Part::Worker(worker_id), Happening::Up { replica: Some(index) });
        self.sync_replica(id);
        for delivery in std::mem::take(&mut self.replicas[id].reserved) {
            self.reclaim(Some(id), delivery);
        }
        self.count_poller(id);
    }

    /// Kills a replica, and holds that against its supervisor.
    pub(super) fn crash(&mut self, id: ReplicaId, death: Death) {
        if self.kill_replica(id, death) {
            self.blame(Part::Worker(self.replicas[id].worker));
        }
    }

    /// Says whether it was alive.
    pub(super) fn kill_replica(&mut self, id: ReplicaId, death: Death) -> bool {
        let replica = &mut self.replicas[id];
        if !replica.is_alive() {
            return false;
        }
        let (now, worker_id, will_restart) = (self.now, replica.worker, !replica.is_draining);
        let worker = &mut self.workers[worker_id];
        worker.counts.deaths[death as usize].note(now);
        let is_stable = now - replica.started >= worker.spec.restart_reset;
        replica.streak = if is_stable { 1 } else { replica.streak.saturating_add(1) };
        replica.deaths = replica.deaths.wrapping_add(1);
        let lineage = Lineage::nth(replica.index.into()).branch(replica.deaths.into());
        let draw = worker.site.draw(Purpose::Backoff, lineage);
        replica.restart_at = now + retry::backoff(&worker.spec.restart, replica.streak, draw);
        self.calendar.set(&mut replica.timer, replica.restart_at);
        let died = Happening::Died {
            replica: Some(replica.index),
            out_of_memory: death == Death::OutOfMemory,
        };
        self.trace_part(Part::Worker(worker_id), died);
        self.control.trouble = self.control.trouble.min(now);
        self.hop(Hopper::Replica(id), Part::Worker(worker_id));
        self.shut_down(id, will_restart);
        if !will_restart {
            self.retire_replica(id);
        }
        true
    }

    pub(super) fn retire_replica(&mut self, id: ReplicaId) {
        if self.replicas[id].is_alive() {
            self.shut_down(id, false);
        }
        let replica = &mut self.replicas[id];
        replica.life = Life::Retired;
        self.calendar.set(&mut replica.timer, Time::NEVER);
        self.workers[replica.worker].provision(self.now, -1);
        for delivery in std::mem::take(&mut replica.reserved) {
            self.reclaim(None, delivery);
        }
    }

    /// Ends everything that a replica is doing, and gives up what it holds.
    fn shut_down(&mut self, id: ReplicaId, will_restart: bool) {
        let replica = &mut self.replicas[id];
        let worker_id = replica.worker;
        let worker = &mut self.workers[worker_id];
        worker.alive -= 1;
        worker.up -= u64::from(replica.life == Life::Up);
        worker.count_slots(self.now);
        replica.life = Life::Down;
        (replica.room, replica.poll_room, replica.routine_room, replica.width) = (0, 0, 0, 0);
        // If the last one alive was draining, those that are wanted have died before it.
        let is_last = worker.alive == 0;
        worker.is_dead |= is_last && worker.wanted > 0;
        let is_dead = worker.is_dead;

        if worker.live.is_some() {
            self.end_process(id);
        }
        let mut deliveries = self.abort_runs(id);
        deliveries.iter_mut().for_each(|delivery| self.forfeit(delivery));
        deliveries.extend(self.replicas[id].prefetched.drain(..));
        if deliveries.len() < self.replicas[id].held as usize {
            let partitions = self.queues.iter_mut().filter_map(|queue| queue.partitions.as_mut());
            let parked = partitions.flat_map(|it| it.unpark(id.0..=id.0));
            deliveries.extend(parked.map(|(_, delivery)| delivery));
        }
        self.replicas[id].held = 0;
        self.set_base_memory(id);
        self.count_poller(id);
        if is_last {
            self.sync_queues_of(worker_id);
        }
        deliveries.into_iter().for_each(|delivery| self.orphan(id, delivery, will_restart));
        let mailbox = self.plan.workers[worker_id].consume;
        if is_last && is_dead && self.queues[mailbox].spec.mailbox_of == Some(worker_id) {
            self.kill_queue(mailbox);
        }
        self.replicas[id].frozen_since = Time::NEVER;
    }
}

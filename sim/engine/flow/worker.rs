//! A worker's state, and keeping the number of replicas that it asks for.

use super::poll::Polls;
use super::replica::Life;
use super::{Account, Death, Live, Replica, ReplicaId, SlotId};
use crate::engine::clock::Event;
use crate::engine::control::{Effect, Effects};
use crate::engine::{Engine, Setup};
use crate::kernel::{Epoch, Lane, Map, Phase, Site, Timer};
use crate::model::gauge::{Gauge, Occurrences, Peak};
use crate::plan::{self, MAX_SLOTS, Part, ScaleIn};
use crate::units::*;

pub struct Worker {
    pub spec: plan::Worker,
    pub effects: Effects,
    pub site: Site,
    pub rank: u32,
    /// Every replica that it has ever had, by index. The first `wanted` are in service.
    pub replicas: Vec<ReplicaId>,
    pub wanted: u64,
    pub alive: u64,
    pub up: u64,
    /// From the death of its last replica until one is up again.
    pub is_dead: bool,
    pub live: Option<Live>,
    /// Whether its runs have no timeout, no injected errors and no live handler.
    pub is_plain: bool,
    pub queue: Option<QueueId>,
    /// Added to its queue's activity, this gives the work that has come to the worker.
    pub activity: u64,
    /// Timeouts of runs and of `acquire`.
    pub deadlines: Lane<(SlotId, Epoch), Event>,
    pub polls: Polls,
    pub poll_timer: Timer<Event>,
    pub counts: Counts,
}

#[derive(Default)]
#[repr(C)] // The busiest fields come first.
pub struct Counts {
    pub runs: u64,
    pub finished: u64,
    pub errors: Map<Code, u64>,
    pub duplicates: u64,
    pub wasted: u64,
    pub timed_out: Occurrences,
    /// By [`Death`].
    pub deaths: [Occurrences; 3],
    pub busy: Gauge,
    /// Replicas that are not retired.
    pub provisioned: Gauge,
    /// The slots of the replicas that are up, unless those are unlimited.
    pub slots: Gauge,
    /// The integral of `busy` while they were unlimited, and its value when they last became so.
    unlimited_busy: i128,
    unlimited_from: Option<i128>,
    /// Slots that have been taken away, and are still finishing their runs.
    pub surplus: Gauge,
    pub replicas_peak: Peak,
    pub memory_peak: Peak,
}

impl Counts {
    /// In seconds.
    pub fn limited_busy_time(&self, now: Time) -> f64 {
        let total = self.unlimited_from.unwrap_or_else(|| self.busy.integral(now));
        (total - self.unlimited_busy) as f64 / 1e9
    }
}

impl Worker {
    pub fn new(setup: &Setup, id: WorkerId) -> Worker {
        let part = Part::Worker(id);
        Worker {
            spec: setup.plan.workers[id].clone(),
            effects: Effects::default(),
            site: setup.site(part),
            rank: setup.rank(part),
            replicas: Vec::new(),
            wanted: 0,
            alive: 0,
            up: 0,
            is_dead: false,
            live: None,
            is_plain: true,
            queue: None,
            activity: 0,
            deadlines: setup.lane(part, Phase::Expiry, Event::Deadline(id)),
            polls: Polls::default(),
            poll_timer: setup.timer(part, Phase::Poll, Event::Poll(id)),
            counts: Counts::default(),
        }
    }

    /// What `wanted` becomes at the next sync.
    pub fn asked_for(&self) -> u64 {
        if self.spec.enabled { self.spec.replicas } else { 0 }
    }

    pub fn kills(&self) -> u64 {
        self.counts.deaths.iter().map(|deaths| deaths.count).sum()
    }

    pub fn is_cut_off(&self) -> bool {
        self.effects.has_on(Effect::Cut, self.wanted.saturating_sub(1))
    }

    /// Notes a change in the number of replicas that are not retired.
    pub(super) fn provision(&mut self, now: Time, change: i64) {
        let replicas = self.counts.provisioned.level().saturating_add_signed(change);
        self.counts.provisioned.set(now, replicas);
    }

    /// Call when `up` or `concurrency` has changed.
    pub(super) fn count_slots(&mut self, now: Time) {
        let (counts, is_limited) = (&mut self.counts, self.spec.concurrency != UNLIMITED);
        let busy = counts.busy.integral(now);
        counts.unlimited_busy += counts.unlimited_from.map_or(0, |from| busy - from);
        counts.unlimited_from = (!is_limited).then_some(busy);
        let each = if is_limited { self.spec.concurrency.min(MAX_SLOTS) } else { 0 };
        counts.slots.set(now, self.up * each);
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn sync_worker(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        let spec = &worker.spec;
        let (queue, wanted) = (spec.consume, worker.asked_for());
        if wanted > MAX_SLOTS {
            let path = self.plan.path(Part::Worker(id));
            return self.stop(format!("{path} was asked for more than {MAX_SLOTS} replicas"));
        }
        worker.is_plain = spec.timeout == Span::FOREVER
            && worker.effects.errors(0).next().is_none()
            && worker.live.is_none();
        worker.count_slots(self.now);
        worker.counts.replicas_peak.note(wanted);
        let before = std::mem::replace(&mut worker.wanted, wanted);
        worker.is_dead &= wanted > 0;
        let former = worker.queue;
        let steps = worker.spec.steps.steps().chain(worker.spec.startup.steps());
        steps.for_each(|step| self.sync_step(step));
        if former != Some(queue) {
            self.move_consumer(id, queue);
            former.inspect(|&old| self.sync_queue(old));
        }
        self.sync_polls(id);
        // First, so that the queue knows its terms before a replica takes from it.
        self.sync_queues_of(id);
        for index in (wanted..before).rev() {
            self.scale_in(self.workers[id].replicas[index as usize]);
        }
        for index in before..wanted {
            self.scale_out(id, index as u32);
        }
        for index in 0..self.workers[id].replicas.len() {
            let replica = self.workers[id].replicas[index];
            if self.replicas[replica].life != Life::Retired {
                // A restart that is due at this instant waits its turn.
                if self.calendar.due(&self.replicas[replica].timer) != self.now {
                    self.restart_if_due(replica);
                }
                self.sync_replica(replica);
                self.set_base_memory(replica);
                self.review(Account::Replica(replica), true);
            }
        }
    }

    /// What the worker did at its former queue stays counted there.
    fn move_consumer(&mut self, id: WorkerId, to: QueueId) {
        let activity = |queue| self.activity(Part::Queue(queue));
        let before = self.workers[id].queue.map_or(0, activity);
        let past = activity(to).saturating_sub(self.load(Part::Queue(to)));
        let worker = &mut self.workers[id];
        worker.activity = worker.activity.wrapping_add(before).wrapping_sub(past);
        if let Some(former) = worker.queue.replace(to) {
            self.queues[former].counts.empty_polls += worker.polls.bank(self.now);
            self.queues[former].consumers.retain(|&consumer| consumer != id);
        }
        self.queues[to].consumers.push(id);
    }

    /// Its queue and its mailbox, which are usually the same.
    pub(super) fn sync_queues_of(&mut self, id: WorkerId) {
        let (now, first) = (self.workers[id].spec.consume, self.plan.workers[id].consume);
        self.sync_queue(now);
        if first != now {
            self.sync_queue(first);
        }
    }

    fn scale_out(&mut self, id: WorkerId, index: u32) {
        let worker = &mut self.workers[id];
        if worker.replicas.len() == index as usize {
            let next = ReplicaId::new(self.replicas.len());
            worker.replicas.push(self.replicas.push(Replica::new(next, id, index, worker)));
        }
        let replica = &mut self.replicas[worker.replicas[index as usize]];
        replica.is_draining = false;
        if replica.life == Life::Retired {
            (replica.life, replica.restart_at) = (Life::Down, self.now);
            worker.provision(self.now, 1);
        }
    }

    fn scale_in(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let spec = &self.workers[replica.worker].spec;
        replica.is_draining = true;
        if replica.life == Life::Down || replica.held == 0 && spec.scale_in == ScaleIn::Drain {
            self.retire_replica(id);
        } else if spec.scale_in == ScaleIn::Kill {
            self.kill_replica(id, Death::Killed);
        } else {
            self.calendar.set(&mut replica.timer, self.now + spec.grace);
        }
    }
}

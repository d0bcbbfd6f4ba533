//! A worker's keys, and the number of replicas that they ask for.

use super::Compute;
use super::poll::Polls;
use super::readings::Counts;
use crate::engine::context::Context;
use crate::engine::effect::Effects;
use crate::engine::event::Event;
use crate::engine::limit::Stop;
use crate::engine::protocol::{Live, ReplicaId, TaskId};
use crate::engine::setup::Setup;
use crate::kernel::{Epoch, Lane, Phase, Site, Timer};
use crate::plan::{self, Keyed, MAX_SLOTS, Part};
use crate::units::*;

pub struct Worker {
    pub(super) spec: plan::Worker,
    pub(super) effects: Effects,
    pub(super) site: Site,
    pub(super) rank: u32,
    /// Every replica that it has ever had, by index. The first `wanted` are in service.
    pub(super) replicas: Vec<ReplicaId>,
    pub(super) wanted: u64,
    pub(super) alive: u64,
    pub(super) up: u64,
    /// From the death of its last replica until one is up again.
    pub(super) is_dead: bool,
    pub(super) live: Option<Live>,
    /// Whether its runs simply take its steps: no fault fails them, and no live code serves them.
    pub(super) is_simple: bool,
    /// The queue among whose consumers it is.
    pub(super) queue: Option<QueueId>,
    /// Timeouts of runs and of `acquire`.
    pub(super) deadlines: Lane<(TaskId, Epoch), Event>,
    pub(super) polls: Polls,
    pub(super) poll_timer: Timer<Event>,
    pub(super) counts: Counts,
}

impl Worker {
    pub(super) fn new(setup: &Setup, id: WorkerId, live: Option<Live>) -> Worker {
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
            live,
            is_simple: true,
            queue: None,
            deadlines: setup.lane(part, Phase::Expiry, Event::Deadline(id)),
            polls: Polls::default(),
            poll_timer: setup.timer(part, Phase::Poll, Event::Poll(id)),
            counts: Counts::default(),
        }
    }

    #[inline(always)]
    pub fn spec(&self) -> &plan::Worker {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    pub fn site(&self) -> Site {
        self.site
    }

    pub fn queue(&self) -> Option<QueueId> {
        self.queue
    }

    pub fn replicas(&self) -> &[ReplicaId] {
        &self.replicas
    }

    /// How many of its replicas are in service.
    pub fn wanted(&self) -> u64 {
        self.wanted
    }

    pub fn alive(&self) -> u64 {
        self.alive
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead
    }

    pub fn is_all_up(&self) -> bool {
        self.up >= self.wanted
    }

    pub fn live(&self) -> Option<Live> {
        self.live
    }

    /// What `wanted` becomes when it is next reconfigured.
    pub(super) fn asked_for(&self) -> u64 {
        if self.spec.enabled { self.spec.replicas } else { 0 }
    }

    /// Call when `up` or `concurrency` has changed.
    pub(super) fn count_slots(&mut self, now: Time) {
        let each = Some(self.spec.concurrency).filter(|&it| it != UNLIMITED);
        self.counts.set_slots(now, each.map(|each| self.up * each.min(MAX_SLOTS)));
    }
}

impl Compute {
    /// Takes up a worker's keys and the faults upon it. Its replicas are yet to follow.
    pub fn reconfigure_worker(&mut self, cx: &mut Context, id: WorkerId) {
        let worker = &mut self.workers[id];
        if worker.asked_for() > MAX_SLOTS {
            let path = cx.plan.path(Part::Worker(id));
            return cx
                .stop(Stop::Other(format!("{path} was asked for more than {MAX_SLOTS} replicas")));
        }
        worker.wanted = worker.asked_for();
        worker.is_dead &= worker.wanted > 0;
        worker.count_slots(cx.now);
        worker.counts.replicas_peak.note(worker.wanted);
        self.reconfigure_steps(id);
    }

    /// Has any run that starts from now on meet the worker's keys and the faults upon it. It starts
    /// none itself.
    pub fn prepare_worker(&mut self, cx: &Context, id: WorkerId) {
        self.reconfigure_steps(id);
        for index in 0..self.workers[id].replicas.len() {
            self.resize_replica(cx, self.workers[id].replicas[index]);
        }
    }

    fn reconfigure_steps(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        worker.is_simple = worker.effects.errors(0).next().is_none() && worker.live.is_none();
        let steps = worker.spec.steps.steps().chain(worker.spec.startup.steps());
        steps.for_each(|step| self.reconfigure_step(step));
    }
}

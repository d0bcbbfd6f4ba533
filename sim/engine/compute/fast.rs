//! The two commonest moves, each made in one stroke: a copy goes straight to an idle slot, and a
//! slot that has finished takes the next copy.
//!
//! They apply where the replica has no fault upon it, and come to the same as the steps in `run`,
//! less those that would cancel out. Without `LIMITS` they leave out the prefetch too.

use super::{Compute, Consumers, Replica, Step, Task, TaskKind, Wait, Worker};
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::{Delivery, ReplicaId, TaskId};
use crate::kernel::{Lineage, Watched};
use crate::units::*;

/// A slot on such a replica, with all that a run in it touches.
pub struct FastSlot<'a> {
    id: TaskId,
    task: &'a mut Task,
    replica: &'a mut Replica,
    worker: &'a mut Worker,
    steps: &'a mut Watched<StepId, Step>,
    consumers: &'a mut List<QueueId, Consumers>,
}

/// A run that has begun.
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Begun {
    /// Its first step is more than bare `work`.
    needs_resuming: bool,
}

impl Compute {
    /// Takes an idle slot for a delivery that is to start at once.
    #[inline(always)]
    pub fn take_fast_slot(&mut self, now: Time, id: ReplicaId) -> Option<FastSlot<'_>> {
        let replica = &mut self.replicas[id];
        let is_idle = replica.held < replica.fast_width && replica.held == replica.running;
        let id = replica.free_slots.pop_if(|_| is_idle)?;
        replica.held += 1;
        replica.running += 1;
        let (task, worker) = (&mut self.tasks[id], &mut self.workers[replica.worker]);
        worker.counts.take_slot(now);
        Some(FastSlot {
            id,
            task,
            replica,
            worker,
            steps: &mut self.steps,
            consumers: &mut self.consumers,
        })
    }

    /// Whether a task's timer ends its last step.
    #[inline(always)]
    pub fn is_at_last_work(&self, id: TaskId) -> bool {
        matches!(self.tasks[id].wait, Wait::Work) && self.tasks[id].is_at_last_step()
    }

    /// The slot of a run that has passed its last step, if it can go straight on to the next copy.
    #[inline(always)]
    pub fn fast_slot<const LIMITS: bool>(&mut self, id: TaskId) -> Option<FastSlot<'_>> {
        let task = &mut self.tasks[id];
        let replica = &mut self.replicas[task.replica];
        let is_fast = task.kind == TaskKind::Run
            && match LIMITS && replica.has_prefetched() {
                true => replica.can_start_prefetched(),
                false => replica.held <= replica.fast_width,
            }
            && replica.queue == task.delivery.queue
            && task.holds_nothing();
        is_fast.then(|| {
            let worker = &mut self.workers[replica.worker];
            FastSlot {
                id,
                task,
                replica,
                worker,
                steps: &mut self.steps,
                consumers: &mut self.consumers,
            }
        })
    }
}

impl Replica {
    /// Whether the first in its prefetch may simply take the slot of a run that ends.
    #[inline(always)]
    fn can_start_prefetched(&self) -> bool {
        self.held <= self.fast_room
            && self.running == self.fast_width
            && !self.weighs_prefetch()
            && self.prefetched.front().is_some_and(|it| it.queue == self.queue)
    }
}

impl Begun {
    #[inline(always)]
    pub fn resume_if_needed(self, cx: &mut Context, id: TaskId) {
        if self.needs_resuming {
            cx.defer(Action::Resume(id));
        }
    }
}

impl FastSlot<'_> {
    #[inline(always)]
    pub fn id(&self) -> TaskId {
        self.id
    }

    #[inline(always)]
    pub fn replica(&self) -> ReplicaId {
        self.task.replica
    }

    #[inline(always)]
    pub fn queue(&self) -> QueueId {
        self.replica.queue
    }

    /// Counts its run as finished, and returns what that served.
    #[inline(always)]
    pub fn finish(&mut self, now: Time) -> Delivery {
        self.worker.note_finished(now, &self.task.delivery.message);
        self.task.delivery
    }

    #[inline(always)]
    pub fn has_prefetched(&self) -> bool {
        self.replica.has_prefetched()
    }

    #[inline(always)]
    pub fn prefetch(&mut self, delivery: Delivery) {
        self.replica.prefetch(delivery);
    }

    #[inline(always)]
    pub fn take_prefetched(&mut self) -> Delivery {
        self.replica.prefetched.pop_front().expect("it has one")
    }

    #[inline(always)]
    pub fn begin(self, cx: &mut Context, delivery: Delivery, item: Lineage) -> Begun {
        self.task.begin_run(cx, self.id, self.worker, delivery, item);
        Begun { needs_resuming: !self.task.try_bare_work(cx, self.steps) }
    }

    #[inline(always)]
    pub fn free(mut self, now: Time) {
        (self.task.wait, self.task.timeout.at) = (Wait::Free, Time::NEVER);
        self.worker.counts.busy.fall(now);
        self.replica.running -= 1;
        self.replica.free_slots.push(self.id);
        self.let_go();
    }

    /// The replica holds one delivery fewer.
    #[inline(always)]
    pub fn let_go(&mut self) {
        self.replica.held -= 1;
        self.consumers[self.replica.queue].list(self.task.replica, self.replica);
    }
}

//! A run in its slot, from its start to its end, and its deadlines.

use super::task::Slot;
use super::{Compute, TaskKind, Wait, Worker};
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::{Delivery, Pool, ReplicaId, TaskId};
use crate::kernel::{Epoch, Lineage, Purpose, mix};
use crate::model::backlog::Message;
use crate::model::resource::Ticket;
use crate::plan::Part;
use crate::units::*;

/// What a new run does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum RunStart {
    TakesSteps,
    /// This fault fails it.
    Fails(TriggerId),
    AwaitsHandler(TaskId),
}

/// What has taken too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Run(TaskId),
    Acquire(TaskId),
}

impl Compute {
    #[inline(always)]
    pub fn start_run(&mut self, cx: &mut Context, to: ReplicaId, delivery: Delivery) -> RunStart {
        let id = self.free_slot(cx, to, delivery);
        let replica = &mut self.replicas[to];
        let (worker_id, started) =
            (replica.worker, TraceEvent::Started { slot: id.0, replica: replica.index });
        let worker = &mut self.workers[worker_id];
        replica.running += 1;
        worker.counts.busy.rise(cx.now);
        self.tasks.slots[id].begin(worker, delivery, cx.lineage(delivery.message.stage));
        cx.trace(delivery.message.stage, Part::Worker(worker_id), started);
        let (is_simple, timeout) = (worker.is_simple, worker.spec.timeout);
        if timeout != Span::FOREVER {
            self.arm_run_timeout(cx, id);
        }
        let start = if is_simple { RunStart::TakesSteps } else { self.choose_start(cx, id) };
        if start != RunStart::TakesSteps || !self.try_bare_work(cx, id) {
            cx.defer(Action::Resume(id));
        }
        start
    }

    #[inline(never)]
    fn choose_start(&mut self, cx: &mut Context, id: TaskId) -> RunStart {
        let task = &mut self.tasks[id];
        let worker = &self.workers[task.worker];
        let error = (worker.effects.errors(self.replicas[task.replica].index.into()))
            .find(|&((_, site), share, _)| site.draw(Purpose::Chance, task.lineage).happens(share));
        let Some(((trigger, _), _, code)) = error else {
            return if worker.live.is_some() {
                RunStart::AwaitsHandler(id)
            } else {
                RunStart::TakesSteps
            };
        };
        // The run takes no step, but fails only after the time of its first plain `work`. Were it to
        // fail at once, a queue with no backoff would redeliver it for ever at one instant.
        let time = task.program.steps().find_map(|step| self.steps[step].plain_time(task.lineage));
        task.program.start = task.program.end;
        let wait = match self.work(cx, id, time.unwrap_or_default()) {
            None => Wait::Failing(code),
            Some(_) => Wait::Done(Err(code.into())),
        };
        self.tasks[id].wait = wait;
        RunStart::Fails(trigger)
    }

    /// Has a replica run its start-up steps, for no item, once the present call has returned.
    pub fn start_up(&mut self, cx: &mut Context, to: ReplicaId) -> TaskId {
        let replica = &self.replicas[to];
        let ordinal = mix(u64::from(replica.index) << 32 | u64::from(replica.deaths)) as u32;
        let stage = cx.ledger.open_without_item(cx.now, ordinal);
        let delivery = Delivery::new(replica.queue, Message::new(cx.now, stage, 0));
        let program = self.workers[replica.worker].spec.startup;
        let id = self.free_slot(cx, to, delivery);
        let slot = &mut self.tasks.slots[id];
        slot.delivery = delivery;
        slot.task.begin(TaskKind::Startup, program, &delivery, cx.lineage(stage));
        cx.defer(Action::Resume(id));
        id
    }

    /// Frees a task, and with a slot's own task the slot. It keeps what it holds until that is taken.
    #[inline(always)]
    pub fn end_task(&mut self, now: Time, id: TaskId) {
        let Some(Slot { task, timeout, .. }) = self.tasks.slots.get_mut(id.index()) else {
            self.tasks[id].wait = Wait::Free;
            return self.replicas[self.tasks[id].replica].free_side_tasks.push(id);
        };
        (task.wait, *timeout) = (Wait::Free, None);
        let replica = &mut self.replicas[task.replica];
        replica.free_slots.push(id);
        if task.kind == TaskKind::Run {
            replica.running -= 1;
            let counts = &mut self.workers[task.worker].counts;
            counts.busy.fall(now);
            if replica.surplus > 0 {
                replica.surplus -= 1;
                counts.surplus.fall(now);
            }
        }
    }

    #[inline(never)]
    pub(super) fn arm_run_timeout(&mut self, cx: &mut Context, id: TaskId) {
        let worker = self.tasks.slots[id].task.worker;
        let timeout = self.workers[worker].spec.timeout;
        self.tasks.slots[id].timeout = Some(self.arm_deadline(cx, id, worker, timeout));
    }

    /// Has a task wait in line for a unit.
    pub fn await_unit(
        &mut self,
        cx: &mut Context,
        id: TaskId,
        pool: Pool,
        ticket: Ticket,
        patience: Span,
    ) {
        let worker = self.tasks[id].worker;
        let epoch =
            (patience != Span::FOREVER).then(|| self.arm_deadline(cx, id, worker, patience));
        self.tasks[id].wait = Wait::Resource(pool, ticket, epoch);
    }

    #[inline(always)]
    fn arm_deadline(
        &mut self,
        cx: &mut Context,
        id: TaskId,
        worker: WorkerId,
        after: Span,
    ) -> Epoch {
        let (deadlines, epoch) = (&mut self.workers[worker].deadlines, cx.next_epoch());
        deadlines.sweep(|&(task, epoch)| self.tasks.is_timed_by(task, epoch));
        deadlines.push(&mut cx.calendar, cx.now + after, (id, epoch));
        epoch
    }

    pub fn on_deadline(&mut self, cx: &mut Context, worker: WorkerId) -> Option<Deadline> {
        let worker = &mut self.workers[worker];
        let stands = |&(task, epoch): &_| self.tasks.is_timed_by(task, epoch);
        let (id, epoch) = worker.deadlines.fire(&mut cx.calendar, cx.now, stands)?;
        if self.tasks.timeout(id) != Some(epoch) {
            return Some(Deadline::Acquire(id));
        }
        worker.counts.timed_out.note(cx.now);
        Some(Deadline::Run(id))
    }
}

impl Slot {
    #[inline(always)]
    pub(super) fn begin(&mut self, worker: &mut Worker, delivery: Delivery, item: Lineage) {
        worker.counts.runs += 1;
        (self.delivery, self.timeout) = (delivery, None);
        self.task.begin(TaskKind::Run, worker.spec.steps, &delivery, item);
    }
}

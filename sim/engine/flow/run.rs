//! A run of one item in one slot, from its start to its end.

use super::delivery::Delivery;
use super::{Death, Duty, Failure, Live, ReplicaId, Slot, SlotId, Wait};
use crate::engine::clock::Action;
use crate::engine::{Engine, Happening};
use crate::kernel::{Epoch, Purpose, mix};
use crate::model::backlog::Message;
use crate::plan::{Ack, MAX_SLOTS, Part, PollWhen, Program};
use crate::units::*;

impl Engine<'_> {
    /// Runs a delivery now if the replica has a free slot, and otherwise when it does.
    #[inline(always)]
    pub(super) fn assign(&mut self, id: ReplicaId, delivery: Delivery) {
        let replica = &mut self.replicas[id];
        if replica.running < replica.width && replica.prefetched.is_empty() {
            self.start_run(id, delivery);
        } else {
            replica.prefetched.push_back(delivery);
        }
    }

    #[inline(always)]
    pub(super) fn start_prefetched(&mut self, id: ReplicaId) {
        while self.replicas[id].running < self.replicas[id].width
            && let Some(delivery) = self.replicas[id].prefetched.pop_front()
        {
            self.start_run(id, delivery);
        }
    }

    #[inline(never)]
    fn start_run(&mut self, replica_id: ReplicaId, mut delivery: Delivery) {
        if self.queues[delivery.queue].spec.ack == Ack::Before {
            delivery.ack = Some(self.acknowledge(&delivery));
        }
        let replica = &mut self.replicas[replica_id];
        replica.running += 1;
        let (worker_id, index) = (replica.worker, replica.index);
        let worker = &mut self.workers[worker_id];
        worker.counts.runs += 1;
        worker.counts.busy.rise(self.now);
        let (program, is_plain) = (worker.spec.steps, worker.is_plain);
        let id = self.seat(replica_id, delivery, program);
        let started = Happening::Started { slot: id.0, replica: index };
        self.trace(delivery.message.stage, Part::Worker(worker_id), started);
        if !is_plain {
            self.start_terms(id);
        }
        if self.slots[id].wait != Wait::Start || !self.try_bare_work(id) {
            self.defer(Action::Run(id));
        }
    }

    /// Arms the run's timeout, and fails the run if a fault says so.
    #[inline(never)]
    fn start_terms(&mut self, id: SlotId) {
        let (epoch, slot) = (self.epoch.advance(), &mut self.slots[id]);
        let worker = &self.workers[slot.worker];
        let mut errors = worker.effects.errors(self.replicas[slot.replica].index.into());
        let error = errors.find(|&(trigger, share, _)| {
            self.triggers[trigger].site.draw(Purpose::Chance, slot.lineage).happens(share)
        });
        drop(errors);
        let is_live = worker.live.is_some();
        if worker.spec.timeout != Span::FOREVER {
            slot.run_epoch = Some(epoch);
            self.arm_deadline(id, worker.spec.timeout, epoch);
        }
        match error {
            Some((trigger, _, code)) => {
                self.triggers[trigger].hits += 1;
                self.doom_run(id, code);
            }
            None if is_live => self.open_job(id),
            None => {}
        }
    }

    /// The run takes no step, but fails only after the time of its first plain `work`. Were it to
    /// fail at once, a queue with no backoff would redeliver it for ever at one instant.
    fn doom_run(&mut self, id: SlotId, code: Code) {
        let slot = &mut self.slots[id];
        let mut steps = slot.program.steps().map(|step| &self.steps[step]);
        let time = steps.find_map(|step| step.plain_time(slot.lineage)).unwrap_or_default();
        slot.program.start = slot.program.end;
        let takes_time = self.work(id, time);
        self.slots[id].wait =
            if takes_time { Wait::Failing(code) } else { Wait::Done(Err(code.into())) };
    }

    /// Runs a replica's start-up steps, for no item.
    pub(super) fn start_up(&mut self, id: ReplicaId) {
        let replica = &self.replicas[id];
        let ordinal = mix(u64::from(replica.index) << 32 | u64::from(replica.deaths)) as u32;
        let stage = self.ledger.chore(self.now, ordinal);
        let delivery = Delivery::new(replica.queue, Message::new(self.now, stage, 0));
        let worker = &self.workers[replica.worker];
        let is_live = worker.live == Some(Live::StepsAndStartup);
        let slot = self.occupy(id, delivery, worker.spec.startup, Duty::Startup);
        if is_live {
            self.open_job(slot);
        }
    }

    /// Takes a slot for something other than a run, which begins once the present call returns.
    pub(super) fn occupy(
        &mut self,
        replica: ReplicaId,
        delivery: Delivery,
        program: Program,
        duty: Duty,
    ) -> SlotId {
        let id = self.seat(replica, delivery, program);
        self.slots[id].duty = duty;
        self.defer(Action::Run(id));
        id
    }

    #[inline(always)]
    fn seat(&mut self, replica: ReplicaId, delivery: Delivery, program: Program) -> SlotId {
        let free = self.replicas[replica].free_slots.pop();
        let id = free.unwrap_or_else(|| self.add_slot(replica, delivery));
        let slot = &mut self.slots[id];
        slot.delivery = delivery;
        slot.begin(program, &self.ledger[delivery.message.stage], &self.origins);
        id
    }

    #[cold]
    fn add_slot(&mut self, replica: ReplicaId, delivery: Delivery) -> SlotId {
        let (id, worker) = (SlotId::new(self.slots.len()), self.replicas[replica].worker);
        if self.slots.len() as u64 == MAX_SLOTS {
            let path = self.plan.path(Part::Worker(worker));
            self.stop(format!("more than {MAX_SLOTS} slots were in use, the last in {path}"));
        }
        self.replicas[replica].slots.push(id);
        self.slots.push(Slot::new(id, replica, worker, self.workers[worker].rank, delivery))
    }

    /// The run has passed its last step.
    #[inline(never)]
    pub(super) fn finish_run(&mut self, id: SlotId) {
        let Slot { delivery, replica, worker, duty, .. } = self.slots[id];
        if duty != Duty::Run {
            return self.finish_other(id);
        }
        self.vacate(id);
        self.workers[worker].counts.finished += 1;
        let counts = self.acknowledge(&delivery);
        let key = self.ledger[delivery.message.stage].key;
        self.credit(id, worker, delivery.message, counts);
        self.end_keyed_flight(delivery.queue, key, &delivery.message);
        self.refill(replica);
    }

    /// Enters a finished run in the ledger, lets go of its copy, and answers its caller. The run
    /// `counts` unless its acknowledgement was refused.
    #[inline(always)]
    pub(super) fn credit(
        &mut self,
        slot: SlotId,
        worker: WorkerId,
        message: Message,
        counts: bool,
    ) {
        let stage = message.stage;
        let caller = self.caller(&message).filter(|_| counts);
        let is_unheard = message.is_call() && caller.is_none();
        let wasted = !counts || is_unheard || self.ledger.has_failed(stage);
        let duplicate = counts && self.ledger.finish(self.now, stage);
        if wasted || duplicate {
            if !counts {
                self.ledger.set_spared(stage, false);
            }
            let tally = &mut self.workers[worker].counts;
            tally.wasted += u64::from(wasted);
            tally.duplicates += u64::from(duplicate);
        }
        let finished = Happening::Finished { slot: slot.0, counts, duplicate, wasted };
        self.trace(stage, Part::Worker(worker), finished);
        self.ledger.release(self.now, stage);
        if let Some(caller) = caller {
            self.end_attempt(caller, Ok(()));
        }
    }

    #[inline(never)]
    fn finish_other(&mut self, id: SlotId) {
        if self.slots[id].duty != Duty::Startup {
            return self.report(id, Ok(()));
        }
        self.free_spare_slot(id);
        self.come_up(self.slots[id].replica);
    }

    #[inline(never)]
    pub(super) fn fail_run(&mut self, id: SlotId, failure: Failure) {
        let Slot { delivery, replica, worker, duty, .. } = self.slots[id];
        match duty {
            Duty::Run => {}
            Duty::Startup => return self.crash(replica, Death::Crashed),
            Duty::Step | Duty::Operation => return self.report(id, Err(failure)),
        }
        self.vacate(id);
        let errored = Happening::Errored { slot: id.0, code: failure.code };
        self.trace(delivery.message.stage, Part::Worker(worker), errored);
        let is_wasted = self.reject(&delivery, failure);
        let counts = &mut self.workers[worker].counts;
        counts.wasted += u64::from(is_wasted);
        *counts.errors.entry(failure.code).or_default() += 1;
        // A copy that went back goes to whichever replica's turn it is, not straight to this one.
        self.replicas[replica].held -= 1;
        self.refill_with_checks(replica);
    }

    /// Stops a replica's runs where they are, and returns their deliveries.
    pub(super) fn abort_runs(&mut self, id: ReplicaId) -> Vec<Delivery> {
        let slots = self.replicas[id].slots.iter().copied();
        let busy: Vec<_> = slots.filter(|&slot| self.slots[slot].wait != Wait::Free).collect();
        // All stop waiting first, so that none is handed what another lets go of.
        busy.iter().for_each(|&slot| self.stop_waiting(slot));
        let mut deliveries = Vec::new();
        for slot in busy {
            let Slot { delivery, worker, duty, .. } = self.slots[slot];
            self.vacate(slot);
            if duty == Duty::Startup {
                self.ledger.release(self.now, delivery.message.stage);
            } else {
                self.trace(
                    delivery.message.stage,
                    Part::Worker(worker),
                    Happening::Aborted { slot: slot.0 },
                );
                deliveries.push(delivery);
            }
        }
        deliveries
    }

    pub(super) fn stop_waiting(&mut self, id: SlotId) {
        match std::mem::replace(&mut self.slots[id].wait, Wait::Start) {
            Wait::Free | Wait::Start | Wait::Frozen(..) | Wait::Done(_) | Wait::Kept => {}
            Wait::Handler(job) => self.cancel_job(job),
            Wait::Work | Wait::Failing(_) => {
                self.slot_timers.set(&mut self.slots[id].timer, Time::NEVER)
            }
            Wait::Latency(transfer) => {
                self.slot_timers.set(&mut self.slots[id].timer, Time::NEVER);
                self.transfers.free(transfer);
            }
            Wait::Transfer(transfer) => self.end_transfer(transfer),
            Wait::Request(request) => {
                self.make_way(request);
                self.close_request(request);
            }
            Wait::Resource { resource, ticket, .. } => self.leave_line(id, resource, ticket),
        }
    }

    #[inline(always)]
    pub(super) fn vacate(&mut self, id: SlotId) {
        let slot = &mut self.slots[id];
        slot.free();
        let has_more = !slot.holds_nothing();
        let replica = &mut self.replicas[slot.replica];
        replica.free_slots.push(id);
        if slot.duty == Duty::Run {
            replica.running -= 1;
            let counts = &mut self.workers[slot.worker].counts;
            counts.busy.fall(self.now);
            if replica.surplus > 0 {
                replica.surplus -= 1;
                counts.surplus.fall(self.now);
            }
        }
        if has_more {
            self.let_go(id);
        }
    }

    #[inline(never)]
    pub(super) fn let_go(&mut self, id: SlotId) {
        self.release_memory(id);
        self.release_holdings(id);
    }

    /// A replica has finished with one delivery, and takes what it can.
    #[inline(always)]
    fn refill(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        replica.held -= 1;
        let queue = &self.queues[replica.queue];
        let is_simple = queue.is_routine && replica.prefetched.is_empty();
        if !is_simple || !replica.has_room() {
            return self.refill_with_checks(id);
        }
        let queue = replica.queue;
        match self.take(queue) {
            Some(message) => self.deliver(queue, id, message, true),
            None => _ = self.list_if_ready(id),
        }
    }

    #[inline(never)]
    fn refill_with_checks(&mut self, id: ReplicaId) {
        self.start_prefetched(id);
        self.count_poller(id);
        let replica = &self.replicas[id];
        let (queue, spec) = (replica.queue, &self.workers[replica.worker].spec);
        if replica.held == 0 && replica.is_draining {
            return self.retire_replica(id);
        }
        if replica.held == 0 && spec.poll.is_some() && spec.poll_when == PollWhen::Idle {
            self.poll_again(id);
        }
        self.list_if_ready(id);
        self.wake(queue);
        self.offer_room(queue);
    }

    pub(super) fn arm_deadline(&mut self, id: SlotId, after: Span, epoch: Epoch) {
        let deadlines = &mut self.workers[self.slots[id].worker].deadlines;
        deadlines.sweep(|&(slot, epoch)| self.slots[slot].is_timed_by(epoch));
        deadlines.push(&mut self.calendar, self.now + after, (id, epoch));
    }

    pub(in crate::engine) fn on_deadline(&mut self, worker: WorkerId) {
        let worker = &mut self.workers[worker];
        let is_live = |&(slot, epoch): &_| self.slots[slot].is_timed_by(epoch);
        let Some((id, epoch)) = worker.deadlines.fire(&mut self.calendar, self.now, is_live) else {
            return;
        };
        if self.slots[id].run_epoch == Some(epoch) {
            worker.counts.timed_out.note(self.now);
            self.stop_waiting(id);
            return self.fail_run(id, Code::TIMEOUT.into());
        }
        if let Wait::Resource { resource, .. } = self.slots[id].wait {
            self.resources[resource].timeouts.note(self.now);
        }
        self.stop_waiting(id);
        self.resume(id, Err(Code::TIMEOUT.into()));
    }
}

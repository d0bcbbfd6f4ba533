//! What live code asks for: each operation is one step, taken by a spare slot.

use super::job::{JobId, Loan, Notice};
use super::{Duty, Failure, Reply, Request, SlotId, Wait};
use crate::engine::Engine;
use crate::kernel::{Map, Purpose, mix};
use crate::model::ledger::Branch;
use crate::plan::{Direction, Outcome, Program, Verb};
use crate::units::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationId(SlotId);

#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Work(Span),
    Hold(Bytes),
    /// The worker's step of this name, with its conditions and its `on_error`.
    Step(&'a str),
    /// A verb on the component of this name. Any error is left to the handler.
    On(Verb, &'a str),
    /// A transfer over the link of this name: all of it, or its next chunk.
    Transfer(&'a str, Direction, Option<Chunk>),
}

#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    pub most: Bytes,
    pub is_first: bool,
}

/// What a handler may say of an operation in place of its step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub size: Option<Bytes>,
    /// Which of the run's requests to one target it is.
    pub part: Option<u32>,
}

/// What came of an operation that went well.
#[derive(Debug, Default)]
pub struct Yield {
    /// Whether the entry was there, or the step was taken.
    pub is_hit: bool,
    pub loan: Option<Loan>,
    /// What remains of a transfer after this chunk.
    pub left: Bytes,
}

/// An open operation.
pub(super) struct Errand {
    job: JobId,
    /// Its place in the job's `uses`.
    usage: Option<usize>,
    reply: Option<Reply>,
    is_hit: bool,
    left: Bytes,
}

/// A job's tries at one part of one step.
pub(super) struct Use {
    step: StepId,
    part: u32,
    tries: u64,
    /// Its last request, if that failed or was given up.
    pub unsent: Option<Request>,
}

/// For whoever runs the live code.
impl Engine<'_> {
    /// `None` if it will never conclude, because its process is dead or the run is over.
    pub fn begin_operation(
        &mut self,
        job: JobId,
        what: Operation,
        terms: Terms,
    ) -> Option<OperationId> {
        if !self.note_turn(job) {
            return None;
        }
        let process = self.outside.jobs[job].process;
        let found = self.program_for(process.worker, what).and_then(|program| {
            Ok((program, self.count_use(job, what, program.start, terms.part)?))
        });
        let (program, usage) = found.map_err(|reason| self.halt(process.worker, &reason)).ok()?;
        let duty = if matches!(what, Operation::Step(_)) { Duty::Step } else { Duty::Operation };
        let slot = self.take_spare_slot(job, duty);
        self.slots[slot].program = program;
        if let Some(&Use { part, tries, .. }) = usage.map(|it| &self.outside.jobs[job].uses[it]) {
            let slot = &mut self.slots[slot];
            slot.fanned_out = part;
            // A first try meets the same draws as the modelled step.
            slot.lineage = if tries == 1 { slot.lineage } else { slot.lineage.branch(!tries) };
        }
        let errand = Errand { job, usage, reply: None, is_hit: false, left: Bytes::ZERO };
        self.outside.errands.insert(slot, errand);
        if let Some(reply) = self.launch(slot, what, terms.size) {
            self.resume(slot, reply);
        }
        self.settle();
        Some(OperationId(slot))
    }

    /// The outcome, once there is one.
    pub fn collect(&mut self, job: JobId, id: OperationId) -> Option<Result<Yield, Failure>> {
        if !self.is_alive(self.outside.jobs[job].process) {
            return None;
        }
        let Errand { reply, is_hit, left, .. } = self.outside.errands[&id.0];
        Some(reply?.map(|()| Yield { is_hit, loan: self.lend(id.0), left }))
    }

    /// Gives up the operation if it is still under way, and whatever it has acquired.
    pub fn end_operation(&mut self, job: JobId, OperationId(slot): OperationId) {
        if self.is_alive(self.outside.jobs[job].process) {
            self.interrupt(slot);
            self.outside.errands.swap_remove(&slot);
            self.free_spare_slot(slot);
            self.settle();
        }
    }
}

impl Engine<'_> {
    /// A request is the next part of its step, unless one has failed: then it is that one's retry.
    /// So a rerun rejoins the stages of the run before, however often either had to try.
    fn count_use(
        &mut self,
        job: JobId,
        what: Operation,
        step: StepId,
        part: Option<u32>,
    ) -> Result<Option<usize>, String> {
        let job = &mut self.outside.jobs[job];
        let known = || job.uses.iter().filter(|it| it.step == step);
        let part = match what {
            _ if job.is_startup => return Ok(None),
            Operation::Work(_) | Operation::Hold(_) => return Ok(None),
            Operation::On(Verb::Send | Verb::Call, target) => {
                let retry = || known().find(|it| it.unsent.is_some()).map(|it| it.part);
                let next = || known().map(|it| it.part + 1).max().unwrap_or(0);
                let part = part.or_else(retry).unwrap_or_else(next);
                if part >= Branch::MAX_REQUESTS {
                    let most = Branch::MAX_REQUESTS;
                    return Err(format!(
                        "made more than {most} requests to `{target}` for one item"
                    ));
                }
                part
            }
            _ => 0,
        };
        let position = job.uses.iter().position(|it| (it.step, it.part) == (step, part));
        let position = position.unwrap_or_else(|| {
            job.uses.push(Use { step, part, tries: 0, unsent: None });
            job.uses.len() - 1
        });
        let usage = &mut job.uses[position];
        (usage.tries, usage.unsent) = (usage.tries + 1, None);
        Ok(Some(position))
    }

    /// Returns the outcome if there is one at once.
    fn launch(&mut self, id: SlotId, what: Operation, size: Option<Bytes>) -> Option<Reply> {
        let step = self.slots[id].program.start;
        let (verb, size) = (self.steps[step].spec.verb, size.unwrap_or_else(|| self.step_size(id)));
        match what {
            Operation::Work(time) => (!self.work(id, time)).then_some(Ok(())),
            Operation::Hold(bytes) => {
                self.hold_memory(id, bytes);
                Some(Ok(()))
            }
            Operation::Step(_) => {
                self.launch_step(id);
                None
            }
            Operation::Transfer(_, _, chunk) => self.launch_transfer(id, size, chunk),
            Operation::On(..) => {
                self.steps[step].runs += 1;
                match verb {
                    Verb::Send | Verb::Call => self.hand_on(id, size),
                    Verb::Read | Verb::Write | Verb::Delete => {
                        let spec = &self.steps[step].spec;
                        let is_hit = self.access(id, spec.table, verb, size, spec.append);
                        self.note_outcome(id, if is_hit { Outcome::Hit } else { Outcome::Miss });
                        self.outside.errands[&id].is_hit = is_hit;
                        Some(Ok(()))
                    }
                    _ => self.perform(id),
                }
            }
        }
    }

    fn launch_step(&mut self, id: SlotId) {
        let program = self.slots[id].program;
        let runs = |it: &Self| program.steps().map(|step| it.steps[step].runs).sum::<u64>();
        let before = runs(self);
        // What steps acquire belongs to the run, so that is where a `release` must look.
        let releases = program.steps().any(|step| self.steps[step].spec.verb == Verb::Release);
        if let Some(run) = self.run_of(id).filter(|_| releases) {
            self.slots[id].holdings = std::mem::take(&mut self.slots[run].holdings);
        }
        self.slots[id].wait = Wait::Start;
        self.run_slot(id);
        let is_taken = runs(self) > before;
        // A step that crashed the replica has left no errand.
        self.outside.errands.entry(id).and_modify(|errand| errand.is_hit = is_taken);
    }

    /// A chunk fills memory as its bytes arrive. Only the first waits for the link's latency.
    fn launch_transfer(&mut self, id: SlotId, size: Bytes, chunk: Option<Chunk>) -> Option<Reply> {
        let slot = &self.slots[id];
        let step = &mut self.steps[slot.program.start];
        let is_first = chunk.is_none_or(|chunk| chunk.is_first);
        step.runs += u64::from(is_first);
        let latency = is_first.then(|| step.site.draw(Purpose::Delay, slot.lineage));
        let moved = chunk.map_or(size, |chunk| size.min(chunk.most));
        let buffer = if chunk.is_some() { moved } else { Bytes::ZERO };
        self.outside.errands[&id].left = Bytes(size.0 - moved.0);
        let pipe = (step.spec.link, step.spec.direction);
        self.transfer(id, pipe, moved, buffer, latency)
    }

    /// A verb has ended. What follows from an error is for the handler to say.
    pub(super) fn conclude_operation(&mut self, id: SlotId, reply: Reply) {
        self.steps[self.slots[id].program.start].errors += u64::from(reply.is_err());
        self.note_outcome(id, if reply.is_ok() { Outcome::Ok } else { Outcome::Error });
        self.report(id, reply);
    }

    /// The slot waits to be collected, and keeps what it has until its operation is ended.
    pub(super) fn report(&mut self, id: SlotId, reply: Reply) {
        let errand = &mut self.outside.errands[&id];
        errand.reply = Some(reply);
        let (job, slot) = (&mut self.outside.jobs[errand.job], &mut self.slots[id]);
        slot.wait = Wait::Kept;
        job.outcomes.add(slot.outcomes);
        if let Some(run) = job.run.filter(|_| slot.duty == Duty::Step) {
            let (memory, holdings) =
                (std::mem::take(&mut slot.memory), std::mem::take(&mut slot.holdings));
            let run = &mut self.slots[run];
            run.memory = run.memory + memory;
            run.holdings.extend(holdings);
        }
        self.outside.notices.push_back(Notice::Concluded(OperationId(id)));
    }

    pub(super) fn note_unsent(&mut self, id: SlotId, request: Request) {
        let Errand { job, usage, .. } = self.outside.errands[&id];
        if let Some(usage) = usage.and_then(|it| self.outside.jobs[job].uses.get_mut(it)) {
            usage.unsent = Some(request);
        }
    }

    pub(super) fn interrupt(&mut self, id: SlotId) {
        if let Wait::Request(request) = self.slots[id].wait {
            self.note_unsent(id, self.requests[request]);
        }
        self.stop_waiting(id);
    }

    /// For each slot that waits on live code which in turn waits on one operation alone: the slot
    /// of that operation.
    pub(in crate::engine) fn awaited_operations(&self) -> Map<SlotId, SlotId> {
        let errands = &self.outside.errands;
        let mut sole: Map<JobId, Option<SlotId>> = Map::default();
        for (&slot, errand) in errands.iter().filter(|(_, errand)| errand.reply.is_none()) {
            sole.entry(errand.job).and_modify(|it| *it = None).or_insert(Some(slot));
        }
        sole.retain(|&job, _| {
            self.outside.jobs[job].run.is_none_or(|run| self.slots[run].run_epoch.is_none())
        });
        let runs = sole.keys().filter_map(|&job| Some((self.outside.jobs[job].run?, job)));
        let slots = errands.iter().map(|(&slot, errand)| (slot, errand.job)).chain(runs);
        slots.filter_map(|(slot, job)| Some((slot, (*sole.get(&job)?)?))).collect()
    }

    fn run_of(&self, id: SlotId) -> Option<SlotId> {
        self.outside.jobs[self.outside.errands[&id].job].run
    }

    /// It holds the job's stage. A start-up's context may last as long as its process, so each of
    /// its operations is a chore of its own.
    pub(super) fn take_spare_slot(&mut self, id: JobId, duty: Duty) -> SlotId {
        let job = &mut self.outside.jobs[id];
        let (mut delivery, replica, outcomes) = (job.delivery, job.process.replica, job.outcomes);
        delivery.message.caller = Optional::NONE;
        if job.is_startup {
            job.draws += 1;
            let ordinal = mix(job.draws << 32 | u64::from(job.item.ordinal)) as u32;
            delivery.message.stage = self.ledger.chore(self.now, ordinal);
        } else {
            self.ledger.hold(delivery.message.stage);
        }
        let slot = self.occupy(replica, delivery, Program::default(), duty);
        (self.slots[slot].wait, self.slots[slot].outcomes) = (Wait::Kept, outcomes);
        slot
    }

    pub(super) fn free_spare_slot(&mut self, id: SlotId) {
        self.vacate(id);
        self.ledger.release(self.now, self.slots[id].delivery.message.stage);
    }
}

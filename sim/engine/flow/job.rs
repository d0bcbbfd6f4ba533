//! Runs whose steps are chosen from outside the engine, by a live handler.
//!
//! Such a run, or start-up, is a *job*. It occupies its slot like any other and waits there, while
//! each of its operations takes a spare slot of the same replica.

use std::collections::VecDeque;

use super::delivery::Delivery;
use super::operation::{Errand, Use};
use super::repertoire::Repertoire;
use super::{Death, Duty, OperationId, Outcomes, ReplicaId, Reply, SlotId, Wait};
use crate::engine::clock::Action;
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Item};
use crate::kernel::{Draw, Lineage, Map, Purpose, Slab};
use crate::plan::Part;
use crate::units::*;

ids!(JobId);

/// What of a worker's is left to live code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Live {
    Steps,
    StepsAndStartup,
}

/// A replica, from one start to the next death.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub replica: ReplicaId,
    pub worker: WorkerId,
    generation: u32,
}

/// What live code must act on before any more time passes.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    Starting(Process, JobId),
    Assigned(Process, JobId, Parcel),
    /// The worker's `timeout` has ended the run.
    Cancelled(Process, JobId),
    Concluded(OperationId),
    Frozen(Process, bool),
    Died(Process),
}

/// The item of a job.
#[derive(Clone, Copy, Debug)]
pub struct Parcel {
    pub item: Item,
    pub born: Time,
    pub size: Bytes,
    pub key: u32,
    pub deliveries: u16,
}

/// Memory that live code owns, until it repays it or its process dies.
#[derive(Debug)]
pub struct Loan {
    process: Process,
    pub bytes: Bytes,
}

pub(super) struct Job {
    pub process: Process,
    pub item: Item,
    pub delivery: Delivery,
    pub lineage: Lineage,
    pub outcomes: Outcomes,
    pub is_startup: bool,
    pub uses: Vec<Use>,
    /// Numbers the draws that belong to no use of a step.
    pub draws: u64,
    /// Its slot, until its run ends.
    pub run: Option<SlotId>,
    /// The slot that keeps its stage open after that, for tasks that the handler left behind.
    keeper: Option<SlotId>,
    has_succeeded: bool,
    /// Whether live code can still submit operations for it.
    is_reachable: bool,
}

#[derive(Clone, Copy, Default)]
struct Tenancy {
    generation: u32,
    lent: Bytes,
}

#[derive(Default)]
pub struct Outside {
    pub(super) jobs: Slab<JobId, Job>,
    pub(super) errands: Map<SlotId, Errand>,
    pub(super) repertoire: Repertoire,
    pub notices: VecDeque<Notice>,
    keepers: Map<SlotId, JobId>,
    tenancies: Map<ReplicaId, Tenancy>,
}

/// For whoever runs the live code.
impl Engine<'_> {
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.outside.notices.pop_front()
    }

    /// The handler has returned.
    pub fn finish_job(&mut self, id: JobId, reply: Reply) {
        self.outside.jobs[id].has_succeeded = reply.is_ok();
        let Some(run) = self.detach(id) else { return };
        let slot = &mut self.slots[run];
        slot.program.start = slot.program.end;
        slot.wait = if reply.is_ok() { Wait::Start } else { Wait::Done(reply) };
        self.defer(Action::Run(run));
        self.settle();
    }

    /// No more operations will come for this job, and none is open.
    pub fn drop_job(&mut self, id: JobId) {
        let job = &mut self.outside.jobs[id];
        job.is_reachable = false;
        if job.run.is_none() {
            job.keeper.inspect(|&keeper| self.dismiss_keeper(keeper));
            self.outside.jobs.free(id);
            self.settle();
        }
    }

    pub fn crash_process(&mut self, process: Process) {
        if self.is_alive(process) {
            self.crash(process.replica, Death::Crashed);
            self.settle();
        }
    }

    pub fn repay(&mut self, loan: &Loan) {
        if self.is_alive(loan.process) {
            let Loan { process: Process { replica, .. }, bytes } = *loan;
            self.outside.tenancies[&replica].lent.0 -= bytes.0;
            self.change_memory(replica, false, |memory| memory.refund(bytes));
            self.settle();
        }
    }

    /// A generator that is the same for this try of this item in every variant.
    pub fn draw_for(&mut self, id: JobId) -> Draw {
        let job = &mut self.outside.jobs[id];
        job.draws += 1;
        self.workers[job.process.worker].site.draw(Purpose::Key, job.lineage.branch(job.draws))
    }

    /// Counts a turn of live code, which could be one of an endless loop that takes no time, and
    /// says whether it may have it.
    pub fn note_turn(&mut self, id: JobId) -> bool {
        let Job { process, item, .. } = self.outside.jobs[id];
        self.hop(Hopper::Item(item), Part::Worker(process.worker));
        self.is_alive(process) && !self.is_over()
    }

    /// Ends the run early, because live code asked for something that cannot be done.
    pub fn halt(&mut self, worker: WorkerId, reason: &str) {
        self.stop(format!("the live code of {} {reason}", self.plan.path(Part::Worker(worker))));
    }

    /// Call before `finish`, to settle the fates of items that only a leftover task keeps open.
    pub fn end_live(&mut self) {
        while let Some((&keeper, _)) = self.outside.keepers.last() {
            self.dismiss_keeper(keeper);
        }
        self.outside.notices.clear();
    }
}

impl Engine<'_> {
    /// Hands a run that is about to take its first step to live code.
    pub(super) fn open_job(&mut self, id: SlotId) {
        let slot = &self.slots[id];
        let (delivery, lineage, is_startup) =
            (slot.delivery, slot.lineage, slot.duty == Duty::Startup);
        let (process, stage) = (self.process(slot.replica), self.ledger[delivery.message.stage]);
        let job = self.outside.jobs.insert(Job {
            process,
            item: stage.item(),
            delivery,
            lineage,
            outcomes: Outcomes::default(),
            is_startup,
            uses: Vec::new(),
            draws: 0,
            run: Some(id),
            keeper: None,
            has_succeeded: false,
            is_reachable: true,
        });
        self.slots[id].wait = Wait::Handler(job);
        let parcel = Parcel {
            item: stage.item(),
            born: stage.born,
            size: stage.size,
            key: stage.key,
            deliveries: delivery.message.deliveries,
        };
        self.outside.notices.push_back(match is_startup {
            true => Notice::Starting(process, job),
            false => Notice::Assigned(process, job, parcel),
        });
    }

    /// The engine is ending a run before its handler has returned.
    pub(super) fn cancel_job(&mut self, id: JobId) {
        self.outside.notices.push_back(Notice::Cancelled(self.outside.jobs[id].process, id));
        self.detach(id);
    }

    /// Parts a job from its run, and returns the run's slot.
    fn detach(&mut self, id: JobId) -> Option<SlotId> {
        let job = &mut self.outside.jobs[id];
        let (run, process, is_startup) = (job.run.take()?, job.process, job.is_startup);
        if !job.is_reachable {
            self.forsake_unsent(id);
            self.outside.jobs.free(id);
        } else if !is_startup && self.is_alive(process) {
            let keeper = self.take_spare_slot(id, Duty::Operation);
            self.outside.jobs[id].keeper = Some(keeper);
            self.outside.keepers.insert(keeper, id);
        }
        Some(run)
    }

    fn dismiss_keeper(&mut self, keeper: SlotId) {
        if let Some(id) = self.outside.keepers.swap_remove(&keeper) {
            self.outside.jobs[id].keeper = None;
            self.forsake_unsent(id);
            self.free_spare_slot(keeper);
        }
    }

    /// A handler that reported success has passed over any send that it did not get through.
    fn forsake_unsent(&mut self, id: JobId) {
        let job = &mut self.outside.jobs[id];
        let (uses, has_succeeded) = (std::mem::take(&mut job.uses), job.has_succeeded);
        for request in uses.iter().filter_map(|it| it.unsent).filter(|_| has_succeeded) {
            self.forsake(request);
        }
    }

    /// Ends whatever live code has open on a replica that is going down, apart from its runs.
    pub(super) fn end_process(&mut self, id: ReplicaId) {
        let process = self.process(id);
        self.outside.notices.push_back(Notice::Died(process));
        let is_spare = |slot: &SlotId| {
            let slot = &self.slots[*slot];
            slot.wait != Wait::Free && matches!(slot.duty, Duty::Step | Duty::Operation)
        };
        let spare: Vec<_> = self.replicas[id].slots.iter().copied().filter(is_spare).collect();
        // All stop waiting first, so that none is handed what another lets go of.
        spare.iter().for_each(|&slot| self.interrupt(slot));
        for slot in spare {
            match self.outside.errands.swap_remove(&slot) {
                Some(_) => self.free_spare_slot(slot),
                None => self.dismiss_keeper(slot),
            }
        }
        let next = Tenancy { generation: process.generation.wrapping_add(1), lent: Bytes::ZERO };
        let Tenancy { lent, .. } = self.outside.tenancies.insert(id, next).unwrap_or_default();
        self.change_memory(id, false, |memory| memory.refund(lent));
    }

    pub(super) fn freeze_process(&mut self, id: ReplicaId, is_frozen: bool) {
        self.outside.notices.push_back(Notice::Frozen(self.process(id), is_frozen));
    }

    /// Moves what a slot has in memory to live code.
    pub(super) fn lend(&mut self, slot: SlotId) -> Option<Loan> {
        let bytes = std::mem::take(&mut self.slots[slot].memory);
        (bytes > Bytes::ZERO).then(|| {
            let process = self.process(self.slots[slot].replica);
            let lent = &mut self.outside.tenancies.entry(process.replica).or_default().lent;
            let bytes = Bytes(bytes.0.min(u64::MAX - lent.0));
            *lent = *lent + bytes;
            Loan { process, bytes }
        })
    }

    fn process(&self, replica: ReplicaId) -> Process {
        let generation = self.outside.tenancies.get(&replica).map_or(0, |it| it.generation);
        Process { replica, worker: self.replicas[replica].worker, generation }
    }

    pub(super) fn is_alive(&self, process: Process) -> bool {
        self.process(process.replica) == process
    }
}

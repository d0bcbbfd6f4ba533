//! A slot: one run's place in a replica, and how far that run has come.

use super::delivery::Delivery;
use super::{JobId, ReplicaId, Reply, Step, TransferId};
use crate::kernel::{Calendar, Epoch, Lineage, Phase, Purpose, Site, Timer};
use crate::model::backlog::RequestId;
use crate::model::ledger::Stage;
use crate::model::resource::Ticket;
use crate::plan::{Outcome, Program};
use crate::units::*;

ids!(SlotId);

/// What a slot's present step is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// The slot has no run.
    Free,
    /// It has a run whose first step is yet to begin.
    Start,
    Work,
    /// The time that a run takes to fail with an injected error.
    Failing(Code),
    /// Work, with this much left to do, and the error that it will end in.
    Frozen(Span, Option<Code>),
    /// A link's latency, and then its bandwidth.
    Latency(TransferId),
    Transfer(TransferId),
    Request(RequestId),
    Resource {
        resource: ResourceId,
        ticket: Ticket,
        has_deadline: bool,
    },
    /// Nothing: the step has ended, and the slot is about to go on.
    Done(Reply),
    /// Live code, to return.
    Handler(JobId),
    /// Live code, to let go of it.
    Kept,
}

/// What a slot is in use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Run,
    Startup,
    /// For live code: one step just as it is written, or only its verb.
    Step,
    Operation,
}

pub struct Slot {
    pub replica: ReplicaId,
    pub worker: WorkerId,
    pub wait: Wait,
    pub delivery: Delivery,
    pub duty: Duty,
    /// The present step, and the one past the last.
    pub program: Program,
    pub lineage: Lineage,
    pub outcomes: Outcomes,
    /// Requests that the present step has finished.
    pub fanned_out: u32,
    pub memory: Bytes,
    /// What it has acquired, by resource and key.
    pub holdings: Vec<(ResourceId, u32)>,
    /// Those of the run's timeout and of the present `acquire`'s.
    pub run_epoch: Option<Epoch>,
    pub wait_epoch: Epoch,
    pub timer: Timer<SlotId>,
}

impl Slot {
    pub(super) fn new(
        id: SlotId,
        replica: ReplicaId,
        worker: WorkerId,
        rank: u32,
        delivery: Delivery,
    ) -> Slot {
        Slot {
            replica,
            worker,
            wait: Wait::Free,
            delivery,
            duty: Duty::Run,
            program: Program::default(),
            lineage: Lineage::default(),
            outcomes: Outcomes::default(),
            fanned_out: 0,
            memory: Bytes::ZERO,
            holdings: Vec::new(),
            run_epoch: None,
            wait_epoch: Epoch::default(),
            timer: Timer::new(Phase::Completion, rank, id),
        }
    }

    /// Readies the slot to run its delivery, which is a copy of `stage`.
    #[inline(always)]
    pub(super) fn begin(
        &mut self,
        program: Program,
        stage: &Stage,
        origins: &List<SourceId, Site>,
    ) {
        let (item, message) = (stage.item(), &self.delivery.message);
        let lineage = Lineage::item(origins[item.source], item.ordinal);
        self.lineage = lineage.copy(message.salt, message.deliveries.into());
        (self.wait, self.program, self.run_epoch) = (Wait::Start, program, None);
        (self.duty, self.outcomes, self.fanned_out) = (Duty::Run, Outcomes::default(), 0);
    }

    /// Begins the present step if it is no more than `work` that takes time, and says whether it
    /// did. Such a step calls on nothing else, so it never needs to be deferred.
    #[inline(always)]
    pub(super) fn begin_work(
        &mut self,
        steps: &mut List<StepId, Step>,
        now: Time,
        timers: &mut Calendar<SlotId>,
    ) -> bool {
        if self.program.start == self.program.end {
            return false;
        }
        let step = &mut steps[self.program.start];
        if !step.is_bare_work {
            return false;
        }
        let time = step.site.draw(Purpose::Work, self.lineage).span(&step.spec.work.time);
        if time == Span::ZERO {
            return false;
        }
        step.runs += 1;
        self.wait = Wait::Work;
        timers.set_after(&mut self.timer, now, time);
        true
    }

    #[inline(always)]
    pub(super) fn holds_nothing(&self) -> bool {
        self.memory == Bytes::ZERO && self.holdings.is_empty()
    }

    #[inline(always)]
    pub(super) fn free(&mut self) {
        (self.wait, self.run_epoch) = (Wait::Free, None);
    }

    pub(super) fn is_timed_by(&self, epoch: Epoch) -> bool {
        self.run_epoch == Some(epoch)
            || self.wait_epoch == epoch
                && matches!(self.wait, Wait::Resource { has_deadline: true, .. })
    }
}

/// How the steps that guards refer to have ended: four bits for each flag.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcomes([u64; 2]);

impl Outcomes {
    #[inline(always)]
    pub(super) fn note(&mut self, flag: Option<u8>, outcome: Outcome) {
        if let Some(flag) = flag {
            self.0[usize::from(flag % 2)] |= Outcomes::bit(flag, outcome);
        }
    }

    #[inline(always)]
    pub(super) fn has(&self, flag: u8, outcome: Outcome) -> bool {
        self.0[usize::from(flag % 2)] & Outcomes::bit(flag, outcome) != 0
    }

    #[inline(always)]
    pub(super) fn conclude(&mut self, flag: u8, is_ok: bool) {
        self.0[usize::from(flag % 2)] &= !Outcomes::bit(flag, Outcome::Ok);
        self.note(Some(flag), if is_ok { Outcome::Ok } else { Outcome::Error });
    }

    pub fn add(&mut self, other: Outcomes) {
        self.0 = [0, 1].map(|half| self.0[half] | other.0[half]);
    }

    #[inline(always)]
    fn bit(flag: u8, outcome: Outcome) -> u64 {
        1 << (flag / 2 * 4 + outcome as u8)
    }
}

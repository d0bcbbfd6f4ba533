//! Tasks, and the slots that runs occupy.
//!
//! A *run* is one delivery, or one batch, being served. A *task* takes steps for it, and waits for one thing at a
//! time. A *slot* is the task that a run begins with. Any further ones are *side tasks*.

use super::Compute;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::limit::Stop;
use crate::engine::protocol::{
    Delivery, Holding, JobId, JoinId, Pool, ReplicaId, Reply, TaskId, TransferId,
};
use crate::kernel::{Deadline, Lineage, Phase, Timed, Timer};
use crate::model::backlog::CallId;
use crate::model::marks::Mark;
use crate::model::outcomes::Outcomes;
use crate::model::resource::Ticket;
use crate::plan::{MAX_SLOTS, Part, ProbeKind, Program};
use crate::units::*;

/// What a task's present step is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
// A plain tag, which every task's timer tests.
#[repr(u8)]
pub enum Wait {
    /// The task is not in use.
    Free,
    /// Nothing: its first step is yet to begin.
    Start,
    Work,
    /// The time that a run takes to fail with an injected error.
    Failing(Code),
    /// Work, with this much left to do, and the error that it will end in.
    Frozen(Span, Option<Code>),
    /// Time on a core, and the injected error that it will end in.
    Cpu(Mark, Option<Code>),
    /// The tasks that it has forked.
    Join(JoinId),
    /// A link's latency, and then its bandwidth.
    Latency(TransferId),
    Transfer(TransferId),
    Call(CallId),
    Resource(Pool, Ticket),
    /// Nothing: the step has ended, and the task is about to go on.
    Done(Reply),
    /// Live code, to return.
    Handler(JobId),
    /// Live code, to collect it.
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TaskKind {
    /// A slot's own, which ends its run, its replica's start-up or its probe when it ends.
    Run,
    Batch,
    Startup,
    Probe(ProbeKind),
    /// A side task for one step of a parallel group.
    Branch,
    /// A side task for live code: one step just as it is written, or only its verb.
    Step,
    Operation,
    /// A side task for one request of a fan-out.
    Request,
}

impl TaskKind {
    /// Whether another task waits for it at a join.
    pub fn is_child(self) -> bool {
        matches!(self, TaskKind::Branch | TaskKind::Request)
    }

    /// Whether it counts against `concurrency`.
    #[inline(always)]
    pub fn takes_a_slot(self) -> bool {
        matches!(self, TaskKind::Run | TaskKind::Batch | TaskKind::Probe(_))
    }

    #[inline(always)]
    pub(super) fn is_side(self) -> bool {
        self.is_child() || matches!(self, TaskKind::Step | TaskKind::Operation)
    }

    pub fn is_run(self) -> bool {
        matches!(self, TaskKind::Run | TaskKind::Batch)
    }
}

#[derive(Clone)]
// The first fields are those that every run touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Task {
    pub(super) replica: ReplicaId,
    pub(super) worker: WorkerId,
    /// The present step, and the one past the last.
    pub(super) program: Program,
    pub(super) lineage: Lineage,
    pub(super) timer: Timer<TaskId>,
    pub(super) wait: Wait,
    /// A side task may outlive its run, so it has its own copy.
    pub(super) delivery: Delivery,
    pub(super) kind: TaskKind,
    /// Requests that the present step has finished.
    pub(super) fanned_out: u32,
    pub(super) memory: Bytes,
    /// The units that it has acquired.
    pub(super) holdings: Vec<Holding>,
    pub(super) outcomes: Outcomes,
    /// That of the run whose slot it is.
    pub(super) timeout: Deadline,
    pub(super) filed: Time,
    /// That of the `acquire` at which it last waited.
    pub(super) patience: Deadline,
    /// The join that it was forked for, and its position among the children there.
    pub(super) place: Option<(JoinId, u32)>,
}

impl Timed for Task {
    fn deadline(&self) -> Deadline {
        if let Wait::Resource(..) = self.wait {
            self.timeout.min(self.patience)
        } else {
            self.timeout
        }
    }

    fn filed(&mut self) -> &mut Time {
        &mut self.filed
    }
}

crate::engine::index_by!(Compute: TaskId => tasks: Task);

impl Task {
    /// The bytes of one, with its timer.
    pub const WEIGHT: usize = size_of::<Task>() + 64;

    /// Readies it to take these steps for a delivery.
    #[inline(always)]
    pub(super) fn begin(
        &mut self,
        kind: TaskKind,
        program: Program,
        delivery: Delivery,
        item: Lineage,
    ) {
        let message = &delivery.message;
        self.delivery = delivery;
        self.lineage = item.copy(message.salt, message.deliveries.into());
        (self.kind, self.wait, self.program) = (kind, Wait::Start, program);
        (self.outcomes, self.fanned_out) = (Outcomes::default(), 0);
    }

    #[inline(always)]
    pub fn replica(&self) -> ReplicaId {
        self.replica
    }

    #[inline(always)]
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    #[inline(always)]
    pub fn kind(&self) -> TaskKind {
        self.kind
    }

    #[inline(always)]
    pub fn wait(&self) -> Wait {
        self.wait
    }

    #[inline(always)]
    pub fn step(&self) -> StepId {
        self.program.start
    }

    /// The steps that it has yet to end.
    pub fn program(&self) -> Program {
        self.program
    }

    pub fn outcomes(&self) -> Outcomes {
        self.outcomes
    }

    pub fn memory(&self) -> Bytes {
        self.memory
    }

    pub fn holdings(&self) -> &[Holding] {
        &self.holdings
    }

    #[inline(always)]
    pub fn holds_nothing(&self) -> bool {
        self.memory == Bytes::ZERO && self.holdings.is_empty()
    }

    #[inline(always)]
    pub fn wait_for(&mut self, wait: Wait) {
        self.wait = wait;
    }

    /// Waits for a time, which is not zero.
    #[inline(always)]
    pub fn sleep(&mut self, cx: &mut Context, wait: Wait, time: Span) {
        self.wait = wait;
        cx.task_timers.set(&mut self.timer, cx.now + time);
    }

    /// Has it go on, once the present call has returned.
    #[inline(always)]
    pub fn resume(&mut self, cx: &mut Context, id: TaskId, reply: Reply) {
        self.wait = Wait::Done(reply);
        cx.defer(Action::Resume(id));
    }

    /// Skips whatever steps are left, and has it end so once the present call has returned.
    pub fn end_with(&mut self, cx: &mut Context, id: TaskId, reply: Reply) {
        self.program.start = self.program.end;
        self.wait = if reply.is_ok() { Wait::Start } else { Wait::Done(reply) };
        cx.defer(Action::Resume(id));
    }

    /// Stops its timer, and returns what it was waiting for.
    pub fn interrupt(&mut self, cx: &mut Context) -> Wait {
        cx.task_timers.set(&mut self.timer, Time::NEVER);
        std::mem::replace(&mut self.wait, Wait::Start)
    }

    pub(super) fn freeze(&mut self, cx: &mut Context, id: TaskId, is_frozen: bool) {
        match self.wait {
            Wait::Work | Wait::Failing(_) if is_frozen => {
                let error = if let Wait::Failing(code) = self.wait { Some(code) } else { None };
                self.wait = Wait::Frozen(cx.task_timers.due(&self.timer) - cx.now, error);
                cx.task_timers.set(&mut self.timer, Time::NEVER);
            }
            Wait::Frozen(left, error) => {
                self.sleep(cx, error.map_or(Wait::Work, Wait::Failing), left)
            }
            Wait::Start | Wait::Done(_) if !is_frozen => cx.defer(Action::Resume(id)),
            _ => {}
        }
    }

    /// Returns as much of `bytes` as it can count.
    #[inline(always)]
    pub fn add_memory(&mut self, bytes: Bytes) -> Bytes {
        let bytes = Bytes(bytes.0.min(u64::MAX - self.memory.0));
        self.memory = self.memory + bytes;
        bytes
    }

    #[inline(always)]
    pub fn take_memory(&mut self) -> Bytes {
        std::mem::take(&mut self.memory)
    }

    #[inline(always)]
    pub fn add_units(&mut self, units: Holding) {
        self.holdings.push(units);
    }

    /// What it acquired last.
    #[inline(always)]
    pub fn take_last_units(&mut self) -> Option<Holding> {
        self.holdings.pop()
    }
}

impl Compute {
    #[inline(always)]
    pub fn delivery(&self, id: TaskId) -> &Delivery {
        &self.tasks[id].delivery
    }

    /// Whether its wait, or its whole run, will be cut short.
    pub fn has_timeout(&self, id: TaskId) -> bool {
        self.tasks[id].deadline().at.min(self.tasks[self.root_of(id)].timeout.at) != Time::NEVER
    }

    pub fn is_running(&self, id: TaskId, kind: TaskKind) -> bool {
        self.tasks[id].wait != Wait::Free && self.tasks[id].kind == kind
    }

    /// Every task that is in use.
    pub fn tasks(&self) -> impl Iterator<Item = (TaskId, &Task, &Delivery)> {
        let in_use = self.tasks.entries().filter(|(_, task)| task.wait != Wait::Free);
        in_use.map(|(id, task)| (id, task, &task.delivery))
    }

    /// Those that are in use on one replica.
    pub fn tasks_on(&self, id: ReplicaId) -> impl Iterator<Item = TaskId> {
        self.replicas[id].tasks.iter().copied().filter(|&task| self.tasks[task].wait != Wait::Free)
    }

    #[inline(always)]
    pub(super) fn free_slot(
        &mut self,
        cx: &mut Context,
        replica: ReplicaId,
        delivery: Delivery,
    ) -> TaskId {
        self.replicas[replica]
            .free_slots
            .pop()
            .unwrap_or_else(|| self.add_task(cx, replica, delivery))
    }

    /// Opens a further task for a delivery, which is yet to be given its steps. It answers no
    /// caller, and whoever opens it gives it a hold on the stage.
    pub fn side_task(
        &mut self,
        cx: &mut Context,
        replica: ReplicaId,
        kind: TaskKind,
        mut delivery: Delivery,
        outcomes: Outcomes,
    ) -> TaskId {
        let id = self.replicas[replica]
            .free_side_tasks
            .pop()
            .unwrap_or_else(|| self.add_task(cx, replica, delivery));
        delivery.message.caller = Optional::NONE;
        self.tasks[id].begin(
            kind,
            Program::default(),
            delivery,
            cx.lineage(delivery.message.stage),
        );
        self.tasks[id].outcomes = outcomes;
        id
    }

    /// Gives a task of live code its steps, for this part of a fan-out and this try at it.
    pub fn assign_steps(&mut self, id: TaskId, program: Program, part: u32, tries: u64) {
        let task = &mut self.tasks[id];
        (task.wait, task.program, task.fanned_out) = (Wait::Kept, program, part);
        // A first try meets the same draws as the modelled step.
        task.lineage = if tries == 1 { task.lineage } else { task.lineage.branch(!tries) };
    }

    /// What a task acquired last of this resource.
    pub fn take_units(&mut self, id: TaskId, resource: ResourceId) -> Option<Holding> {
        let position = self.tasks[id].holdings.iter().rposition(|held| held.pool.0 == resource)?;
        if self.tasks[id].kind == TaskKind::Batch {
            self.note_released(id, position);
        }
        Some(self.tasks[id].holdings.remove(position))
    }

    /// Moves the units that one task holds to another.
    pub fn move_units(&mut self, from: TaskId, to: TaskId) {
        let holdings = std::mem::take(&mut self.tasks[from].holdings);
        self.tasks[to].holdings.extend(holdings);
    }

    #[cold]
    fn add_task(&mut self, cx: &mut Context, replica: ReplicaId, delivery: Delivery) -> TaskId {
        let (id, worker) = (TaskId::new(self.tasks.len()), self.replicas[replica].worker);
        if self.tasks.len() as u64 == MAX_SLOTS {
            let path = cx.plan.path(Part::Worker(worker));
            cx.stop(Stop::Other(format!(
                "more than {MAX_SLOTS} slots were in use, the last in {path}"
            )));
        }
        self.replicas[replica].tasks.push(id);
        self.tasks.push(Task {
            replica,
            delivery,
            timeout: Deadline::NONE,
            filed: Time::NEVER,
            patience: Deadline::NONE,
            place: None,
            worker,
            kind: TaskKind::Run,
            wait: Wait::Free,
            program: Program::default(),
            lineage: Lineage::default(),
            outcomes: Outcomes::default(),
            fanned_out: 0,
            memory: Bytes::ZERO,
            holdings: Vec::new(),
            timer: Timer::new(Phase::Completion, self.workers[worker].rank, id),
        })
    }
}

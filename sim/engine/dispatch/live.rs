//! What live code does to the system, and what it is told of.

use crate::engine::System;
use crate::engine::compute::{Life, TaskKind, Wait};
use crate::engine::limit::{Mover, Stop};
use crate::engine::live::*;
use crate::engine::protocol::{Death, Failure, JobId, ReplicaId, Reply, TaskId};
use crate::engine::setup::Setup;
use crate::engine::shared::Access;
use crate::kernel::{Draw, Purpose};
use crate::plan::{Outcome, Part, Program, Verb};
use crate::units::*;

/// For whoever runs the live code.
impl System<'_> {
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.live.next_notice()
    }

    /// The handler has returned.
    pub fn finish_job(&mut self, id: JobId, reply: Reply) {
        self.live[id].note_return(reply.is_ok());
        if let Some(run) = self.live[id].run() {
            self.detach(id);
            self.compute[run].end_with(&mut self.cx, run, reply);
            self.settle();
        }
    }

    /// No more operations will come for this job, and none is open.
    pub fn drop_job(&mut self, id: JobId) {
        let is_over = self.live[id].run().is_none();
        self.stop_lingering(id);
        self.live.drop_job(id);
        if is_over {
            self.settle();
        }
    }

    /// With the `job` that did it, its run may die alone.
    pub fn crash_process(&mut self, process: Process, job: Option<JobId>) {
        if self.live.is_alive(process) {
            match job.and_then(|job| self.live[job].run()) {
                Some(run) => self.crash_task(run),
                None => self.crash(process.replica, Death::Crashed),
            }
            self.settle();
        }
    }

    pub fn repay(&mut self, loan: &Loan) {
        if self.live.is_alive(loan.process) {
            self.live.repay(loan);
            self.shared.refund(&mut self.cx, loan.process.replica, loan.bytes);
            self.settle();
        }
    }

    /// A generator that is the same for this try of this item in every variant.
    pub fn draw_for(&mut self, id: JobId) -> Draw {
        let job = &mut self.live[id];
        self.compute[job.process().worker].site().draw(Purpose::Key, job.next_lineage())
    }

    /// Counts a turn of live code, which could be one of an endless loop that takes no time, and
    /// says whether it may have it.
    pub fn note_turn(&mut self, id: JobId) -> bool {
        let job = &self.live[id];
        self.cx.hop(Mover::Item(job.item()), Part::Worker(job.process().worker));
        self.live.is_alive(job.process()) && !self.cx.is_over()
    }

    /// Ends the run early, because live code asked for something that cannot be done.
    pub fn halt(&mut self, worker: WorkerId, reason: &str) {
        let path = self.cx.plan.path(Part::Worker(worker));
        self.cx.stop(Stop::Other(format!("the live code of {path} {reason}")));
    }

    /// Settles the fates of items that only a leftover task keeps open. Returns a warning for each
    /// fault, rule or deployment that changed what live code does not look at.
    pub fn end_live(&mut self) -> Vec<String> {
        self.live
            .lingering()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.stop_lingering(id));
        while self.live.next_notice().is_some() {}
        let plan = &self.cx.plan;
        let fired = plan.triggers.entries().filter(|&(id, _)| self.control[id].began().count > 0);
        let changes = fired.flat_map(|(id, it)| it.changes.iter().map(move |it| (id, it)));
        changes.filter_map(|(id, change)| self.live.unheeded(plan, id, change)).collect()
    }

    /// `None` if it will never conclude, because its process is dead or the run is over.
    pub fn begin_operation(
        &mut self,
        job: JobId,
        what: Operation,
        options: OperationOptions,
    ) -> Option<OperationHandle> {
        if !self.note_turn(job) {
            return None;
        }
        let Process { replica, worker, .. } = self.live[job].process();
        let found = self.steps_for(job, what).and_then(|program| {
            Ok((program, self.live.count_use(job, what, program.start, options.part)?))
        });
        let (program, usage) = found.map_err(|reason| self.halt(worker, &reason)).ok()?;
        let kind =
            if matches!(what, Operation::Step(_)) { TaskKind::Step } else { TaskKind::Operation };
        let delivery = self.live[job].hold_delivery(&mut self.cx);
        let id = self.compute.side_task(
            &mut self.cx,
            replica,
            kind,
            delivery,
            self.live[job].outcomes(),
        );
        let (part, tries) = self.live.open_operation(id, job, usage);
        self.compute.assign_steps(id, program, part, tries);
        let is_warm = self.live[job].is_starting() && self.compute[replica].life() == Life::Up;
        if is_warm && what.is_skipped_when_warm() {
            self.report(id, Ok(()));
        } else if let Some(reply) = self.launch(id, program, what, options.size) {
            self.compute[id].resume(&mut self.cx, id, reply);
        }
        self.settle();
        Some(OperationHandle(id))
    }

    /// The outcome, once there is one. What the task has in memory moves to live code.
    pub fn collect(
        &mut self,
        job: JobId,
        OperationHandle(id): OperationHandle,
    ) -> Option<Result<OperationOutput, Failure>> {
        let process = Some(self.live[job].process()).filter(|&it| self.live.is_alive(it))?;
        let outcome = self.live.outcome(id)?;
        Some(outcome.map(|it| OperationOutput {
            loan: self.live.lend(process, self.compute[id].take_memory()),
            ..it
        }))
    }

    /// Gives up the operation if it is still under way, and whatever it has acquired.
    pub fn end_operation(&mut self, job: JobId, OperationHandle(id): OperationHandle) {
        if self.live.is_alive(self.live[job].process()) {
            self.interrupt_operation(id);
            self.close_operation(id);
            self.settle();
        }
    }
}

impl System<'_> {
    /// Hands a run, a probe or a start-up that is about to take its first step to live code.
    #[inline(never)]
    pub(super) fn open_job(&mut self, id: TaskId) {
        let (task, mut delivery) = (&self.compute[id], *self.compute.delivery(id));
        if let TaskKind::Probe(kind) = task.kind() {
            let probe = self.compute[task.worker()].spec().probe(kind);
            delivery.message.operation = probe.operation.into();
        }
        let (process, is_startup) =
            (self.live.process(task.replica(), task.worker()), task.kind() == TaskKind::Startup);
        let served = (delivery, self.compute.left_in_batch(id));
        let job = self.live.open_job(&self.cx, process, (id, task.program()), served, is_startup);
        self.compute[id].wait_for(Wait::Handler(job));
    }

    /// The engine is ending a run before its handler has returned.
    pub(super) fn cancel_job(&mut self, id: JobId) {
        let notice = Notice::Cancelled(self.live[id].process(), id);
        self.live.notify(notice);
        self.detach(id);
    }

    fn detach(&mut self, id: JobId) {
        for (stage, route, target) in self.live.detach(&mut self.cx, id) {
            self.pass_over(stage, route, target);
        }
    }

    fn stop_lingering(&mut self, id: JobId) {
        if let Some(unsent) = self.live.stop_lingering(id) {
            unsent
                .into_iter()
                .for_each(|(stage, route, target)| self.pass_over(stage, route, target));
            self.cx.release(self.live[id].stage());
        }
    }

    /// Ends whatever live code has open on a replica that is going down, apart from its runs.
    pub(super) fn end_process(&mut self, id: ReplicaId) {
        let process = self.live.process(id, self.compute[id].worker());
        self.live.notify(Notice::Died(process));
        let is_operation =
            |&it: &TaskId| matches!(self.compute[it].kind(), TaskKind::Step | TaskKind::Operation);
        let operations: Vec<_> = self.compute.tasks_on(id).filter(is_operation).collect();
        // All stop waiting first, so that none is handed what another lets go of.
        operations.iter().for_each(|&task| self.interrupt_operation(task));
        operations.iter().for_each(|&task| self.close_operation(task));
        let jobs: Vec<_> =
            self.live.lingering().filter(|&job| self.live[job].process() == process).collect();
        jobs.into_iter().for_each(|job| self.stop_lingering(job));
        self.shared.refund(&mut self.cx, id, self.live.end_process(process));
    }

    fn steps_for(&mut self, job: JobId, what: Operation) -> Result<Program, String> {
        let id = match self.live.steps_for(&mut self.cx.plan, job, what)? {
            Lookup::Found(program) => return Ok(program),
            Lookup::Added(id) => id,
        };
        let (setup, step) = (Setup::new(&self.cx.plan, self.cx.seed), &self.cx.plan.steps[id]);
        self.compute.add_step(&setup, id);
        if step.verb.is_routed() {
            self.clients.add_route(&setup, step.route);
            self.clients[step.route].reconfigure(&self.cx);
        }
        Ok(Program::of(id))
    }

    /// Returns the outcome if there is one at once.
    fn launch(
        &mut self,
        id: TaskId,
        program: Program,
        what: Operation,
        size: Option<Bytes>,
    ) -> Option<Reply> {
        let size = size.unwrap_or_else(|| self.compute.step_size(&self.cx, id));
        match what {
            Operation::Work(time) => return self.compute.work(&mut self.cx, id, time),
            Operation::Cpu(time) => return self.compute.compute(&mut self.cx, id, time, None),
            Operation::Hold(bytes) => self.hold_memory(id, bytes),
            Operation::Acquire(_, amount) => {
                self.compute[program.start].note_run();
                self.live.note_amount(id, amount);
                let step = self.compute.step_of(id);
                return self.acquire(id, (step.resource, amount), step.patience());
            }
            Operation::Step(_) => {
                self.launch_step(id, program);
                return None;
            }
            Operation::Transfer(_, _, chunk) => return self.launch_transfer(id, size, chunk),
            Operation::On(verb, _) => {
                self.compute[program.start].note_run();
                let outcome = match verb {
                    Verb::Send | Verb::Call => return self.start_request(id, size),
                    Verb::Read => self.access(id, Access::Read),
                    Verb::Write => self.write(id, size),
                    Verb::Delete => self.access(id, Access::Delete),
                    // These take no size from the handler, and give it no more than their reply.
                    Verb::Work
                    | Verb::Cpu
                    | Verb::Leak
                    | Verb::Transfer
                    | Verb::Hold
                    | Verb::Acquire
                    | Verb::Release
                    | Verb::Subscribe
                    | Verb::Unsubscribe
                    | Verb::Done
                    | Verb::Fail
                    | Verb::Crash => {
                        return self.perform(id);
                    }
                };
                self.live.note_hit(id, outcome == Outcome::Hit);
            }
        }
        Some(Ok(()))
    }

    fn launch_step(&mut self, id: TaskId, program: Program) {
        let runs = |it: &Self| program.steps().map(|step| it.compute[step].runs()).sum::<u64>();
        let before = runs(self);
        // What steps acquire belongs to the run, so that is where a `release` must look.
        let releases = program.steps().any(|step| self.compute[step].spec().verb == Verb::Release);
        if let Some(run) = self.live[self.live.job_of(id)].run().filter(|_| releases) {
            self.compute.move_units(run, id);
        }
        self.compute[id].wait_for(Wait::Start);
        self.resume(id);
        let is_hit = runs(self) > before;
        self.live.note_hit(id, is_hit);
    }

    /// A chunk fills memory as its bytes arrive. Only the first waits for the link's latency.
    fn launch_transfer(&mut self, id: TaskId, size: Bytes, chunk: Option<Chunk>) -> Option<Reply> {
        let (step, is_first) = (self.compute[id].step(), chunk.is_none_or(|chunk| chunk.is_first));
        if is_first {
            self.compute[step].note_run();
        }
        let moved = chunk.map_or(size, |chunk| size.min(chunk.most));
        let buffer = if chunk.is_some() { moved } else { Bytes::ZERO };
        self.live.note_left(id, Bytes(size.0 - moved.0));
        self.transfer(id, moved, buffer, is_first.then(|| self.compute.draw(id, Purpose::Delay)))
    }

    /// A verb has ended. What follows from an error is for the handler to say.
    #[inline(never)]
    pub(super) fn conclude_operation(&mut self, id: TaskId, reply: Reply) {
        if let Err(failure) = reply {
            self.compute.note_step_error(id, failure.code);
        }
        self.compute.note_outcome(id, if reply.is_ok() { Outcome::Ok } else { Outcome::Error });
        self.report(id, reply);
    }

    /// The task waits to be collected. What a step has taken goes to its run, and anything else is
    /// kept until the operation is ended.
    pub(super) fn report(&mut self, id: TaskId, reply: Reply) {
        let task = &mut self.compute[id];
        task.wait_for(Wait::Kept);
        self.live.conclude(id, reply, task.outcomes());
        if let Some(run) =
            self.live[self.live.job_of(id)].run().filter(|_| task.kind() == TaskKind::Step)
        {
            let memory = task.take_memory();
            self.compute[run].add_memory(memory);
            self.compute.move_units(id, run);
        }
    }

    fn interrupt_operation(&mut self, id: TaskId) {
        if let Wait::Call(call) = self.compute[id].wait() {
            let call = &self.clients[call];
            self.live.note_unsent(id, (call.stage(), call.route(), call.target()));
        }
        self.interrupt(id);
    }

    fn close_operation(&mut self, id: TaskId) {
        self.live.close_operation(id);
        self.end_task(id);
        self.cx.release(self.compute.delivery(id).message.stage);
    }
}

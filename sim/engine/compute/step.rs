//! Which steps a task takes, and what each draws.

use super::{Compute, Task, Wait};
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::protocol::{Delivery, Reply, TaskId};
use crate::engine::setup::Setup;
use crate::kernel::{Draw, Lineage, Lookup, Purpose, Site};
use crate::model::ledger::{Branch, Item, Ledger, Stage, StageId};
use crate::model::pipe::divide;
use crate::plan::{self, Keyed, OnError, Outcome, Part, Per, Test, Verb};
use crate::units::*;

pub struct Step {
    pub(super) spec: plan::Step,
    site: Site,
    /// Whether every run takes it, with nothing to check.
    is_unconditional: bool,
    /// Whether it is also `work` whose time is one draw and no more, and that no guard refers to.
    is_bare_work: bool,
    /// For an `ordered` step, the youngest item of each key that has passed.
    youngest: Lookup<u32, (Time, Item)>,
    runs: u64,
    errors: u64,
}

/// Where a task has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next {
    /// It is at work, and its timer is set.
    Working,
    /// Its present step is to be performed.
    Step,
    End,
}

impl Step {
    pub(super) fn new(setup: &Setup, id: StepId) -> Step {
        Step {
            spec: setup.plan.steps[id].clone(),
            site: setup.site(Part::Step(id)),
            is_unconditional: false,
            is_bare_work: false,
            youngest: Lookup::default(),
            runs: 0,
            errors: 0,
        }
    }

    #[inline(always)]
    pub fn spec(&self) -> &plan::Step {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn runs(&self) -> u64 {
        self.runs
    }

    pub fn errors(&self) -> u64 {
        self.errors
    }

    pub fn note_run(&mut self) {
        self.runs += 1;
    }

    /// The time of a `work` step that every run takes, and that grows with nothing.
    pub(super) fn plain_time(&self, lineage: Lineage) -> Option<Span> {
        (self.is_unconditional && self.spec.verb == Verb::Work && self.spec.scale().is_none())
            .then(|| self.site.draw(Purpose::Work, lineage).span(&self.spec.work.time))
    }

    /// Whether this task takes the step.
    #[inline(always)]
    fn admits(&mut self, task: &Task, delivery: &Delivery, ledger: &mut Ledger) -> bool {
        let (spec, message) = (&self.spec, &delivery.message);
        let holds = |test| match test {
            Test::Step(flag, outcome) => task.outcomes.has(flag, outcome),
            Test::From(source) => ledger[message.stage].item().source == source,
            Test::Size(least, most) => (least..=most).contains(&ledger[message.stage].size),
            Test::Stale => { message.subscription }.is_stale(),
            Test::FirstOfBatch => delivery.is_first_of_batch,
            Test::Redelivered => message.deliveries > 1,
        };
        let is_taken = spec.enabled
            && spec.armed
            && spec.guards.iter().all(|guard| holds(guard.test) != guard.negated)
            && self.site.draw(Purpose::Chance, task.lineage).happens(spec.chance);
        if is_taken && spec.ordered && self.is_overtaken(&ledger[message.stage]) {
            ledger.note_out_of_order(message.stage);
        }
        is_taken
    }

    /// Notes an item at an `ordered` step, and says whether a younger one of its key came first.
    #[inline(never)]
    fn is_overtaken(&mut self, stage: &Stage) -> bool {
        let age = (stage.born, stage.item());
        let youngest = self.youngest.entry(stage.key).or_insert(age);
        *youngest = age.max(*youngest);
        *youngest != age
    }
}

impl Task {
    /// Begins the present step if it is no more than `work` that takes time, and says whether it
    /// did. Such a step calls on nothing else, so it never needs to be deferred.
    #[inline(always)]
    pub(super) fn try_bare_work(
        &mut self,
        cx: &mut Context,
        steps: &mut List<StepId, Step>,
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
        cx.task_timers.set_after(&mut self.timer, cx.now, time);
        true
    }

    #[inline(always)]
    fn trace_step(&self, cx: &mut Context, id: TaskId, delivery: &Delivery) {
        cx.trace(delivery.message.stage, Part::Step(self.step()), TraceEvent::Step { slot: id.0 });
    }

    #[inline(always)]
    pub(super) fn is_at_last_step(&self) -> bool {
        self.program.start.0 + 1 == self.program.end.0
    }

    #[inline(always)]
    pub fn pass_step(&mut self) {
        self.program.start.0 += 1;
    }

    pub fn make_step_last(&mut self) {
        self.program.end = StepId(self.program.start.0 + 1);
    }
}

impl Compute {
    pub fn reconfigure_step(&mut self, id: StepId) {
        let Step { spec, is_unconditional, is_bare_work, .. } = &mut self.steps[id];
        *is_unconditional = spec.enabled
            && spec.armed
            && spec.guards.is_empty()
            && spec.chance == Share::ALL
            && !spec.ordered;
        let is_scaled = self.workers[spec.worker].effects.is_slowed() || spec.scale().is_some();
        *is_bare_work =
            *is_unconditional && spec.verb == Verb::Work && !is_scaled && spec.flag.is_none();
    }

    /// The keys of a task's present step.
    #[inline(always)]
    pub fn step_of(&self, id: TaskId) -> &plan::Step {
        &self.steps[self.tasks[id].program.start].spec
    }

    #[inline(always)]
    pub(super) fn try_bare_work(&mut self, cx: &mut Context, id: TaskId) -> bool {
        let (task, delivery) = self.tasks.entry_mut(id);
        let has_begun = task.try_bare_work(cx, &mut self.steps);
        if has_begun {
            task.trace_step(cx, id, delivery);
        }
        has_begun
    }

    /// Passes over the steps that a task does not take, and begins the first that it does.
    #[inline(always)]
    pub fn next_step(&mut self, cx: &mut Context, id: TaskId) -> Next {
        let (task, delivery) = self.tasks.entry_mut(id);
        let next = loop {
            if task.try_bare_work(cx, &mut self.steps) {
                break Next::Working;
            } else if task.program.start == task.program.end {
                return Next::End;
            } else if task.fanned_out > 0 {
                // A step that fans out is begun once.
                return Next::Step;
            }
            let step = &mut self.steps[task.program.start];
            if step.is_unconditional || step.admits(task, delivery, &mut cx.ledger) {
                step.runs += 1;
                break Next::Step;
            }
            task.pass_step();
        };
        task.trace_step(cx, id, delivery);
        next
    }

    /// The present step's draw for this purpose.
    #[inline(always)]
    pub fn draw(&self, id: TaskId, purpose: Purpose) -> Draw {
        let task = &self.tasks[id];
        self.steps[task.program.start].site.draw(purpose, task.lineage)
    }

    /// What the present step hands on, moves or stores.
    #[inline(always)]
    pub fn step_size(&self, cx: &Context, id: TaskId) -> Bytes {
        let (task, delivery) = self.tasks.entry(id);
        let Step { spec, site, .. } = &self.steps[task.program.start];
        match &spec.size {
            Some(size) => {
                site.draw(Purpose::Size, task.lineage.branch(task.fanned_out.into())).bytes(size)
            }
            None => cx.ledger[delivery.message.stage].size,
        }
    }

    /// The time of the present `work`. `stored` gives the bytes that a table has for the item.
    #[inline(always)]
    pub fn work_time(
        &self,
        cx: &Context,
        id: TaskId,
        stored: impl FnOnce(TableId) -> Bytes,
    ) -> Span {
        let spec = self.step_of(id);
        let time = self.draw(id, Purpose::Work).span(&spec.work.time);
        let amount = match spec.scale() {
            None => return time,
            Some(Per::Size) => self.step_size(cx, id).0,
            Some(Per::Table(table)) => stored(table).0,
            Some(Per::Concurrency) => self.replicas[self.tasks[id].replica].running,
        };
        let each = spec.work.each.map_or(1, |Bytes(each)| each.max(1));
        let nanos = u128::from(time.0) * u128::from(amount);
        Span(divide(nanos + u128::from(each - 1), each).try_into().unwrap_or(u64::MAX))
    }

    /// Keeps a task busy. Returns its outcome at once if that takes no time.
    #[inline(always)]
    pub fn work(&mut self, cx: &mut Context, id: TaskId, time: Span) -> Option<Reply> {
        let task = &mut self.tasks[id];
        let slowdown = self.replicas[task.replica].slowdown;
        let time = if slowdown == 1.0 { time } else { time.scaled(slowdown) };
        if time == Span::ZERO {
            return Some(Ok(()));
        }
        task.sleep(cx, Wait::Work, time);
        None
    }

    /// The stage and the salt of the present step's next request.
    #[inline(always)]
    pub fn branch_request(&self, cx: &mut Context, id: TaskId, size: Bytes) -> (StageId, u32) {
        let (task, Delivery { message, .. }) = self.tasks.entry(id);
        let (Step { spec, site, .. }, part) =
            (&self.steps[task.program.start], Part::Step(task.program.start));
        let (lineage, own_key) =
            (task.lineage.branch(task.fanned_out.into()), cx.ledger[message.stage].key);
        let key =
            spec.keys.map_or(own_key, |keys| site.draw(Purpose::Key, lineage).below(keys) as u32);
        let stage =
            cx.child(message.stage, Branch::request(spec.route, task.fanned_out), part, size, key);
        cx.hop_item(stage, part);
        (stage, site.draw(Purpose::Branch, lineage).bits() as u32)
    }

    #[inline(always)]
    pub fn note_outcome(&mut self, id: TaskId, outcome: Outcome) {
        let task = &mut self.tasks[id];
        task.outcomes.note(self.steps[task.program.start].spec.flag, outcome);
    }

    /// Counts an error of the present step, and returns what is to follow from it.
    pub fn note_step_error(&mut self, id: TaskId) -> OnError {
        // An injected error belongs to no step.
        self.tasks[id].program.steps().next().map_or(OnError::Fail, |step| {
            self.steps[step].errors += 1;
            self.steps[step].spec.on_error
        })
    }

    /// Moves a task on from a request or a step that has ended so.
    #[inline(always)]
    pub fn end_step(&mut self, id: TaskId, reply: Reply) {
        let task = &mut self.tasks[id];
        let spec = &self.steps[task.program.start].spec;
        if let Some(flag) = spec.flag {
            // A step that fans out is `ok` only if all its requests are.
            let has_failed = task.fanned_out > 0 && task.outcomes.has(flag, Outcome::Error);
            task.outcomes.conclude(flag, reply.is_ok() && !has_failed);
        }
        task.fanned_out += 1;
        if u64::from(task.fanned_out) >= spec.fanout.min(Branch::MAX_REQUESTS.into()) {
            (task.program.start.0, task.fanned_out) = (task.program.start.0 + 1, 0);
        }
    }
}

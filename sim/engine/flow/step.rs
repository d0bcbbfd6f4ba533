//! Interprets a worker's steps.

use super::{Death, Duty, Failure, Reply, Request, Sender, Slot, SlotId, Wait};
use crate::engine::clock::Action;
use crate::engine::{Engine, Happening, Item, Setup};
use crate::kernel::{Draw, Lineage, Lookup, Purpose, Site};
use crate::model::backlog::RequestId;
use crate::model::ledger::{Branch, Ledger, Stage};
use crate::model::pipe::divide;
use crate::plan::{self, OnError, Outcome, Part, Per, Test, Verb};
use crate::units::*;

pub struct Step {
    pub spec: plan::Step,
    pub site: Site,
    /// Whether every run takes it, with nothing to check.
    is_plain: bool,
    /// Whether it is also `work` whose time is one draw and no more, and that no guard refers to.
    pub is_bare_work: bool,
    /// For an `ordered` step, the youngest item of each key that has passed.
    youngest: Lookup<u32, (Time, Item)>,
    pub runs: u64,
    pub errors: u64,
}

impl Step {
    pub fn new(setup: &Setup, id: StepId) -> Step {
        Step {
            spec: setup.plan.steps[id].clone(),
            site: setup.site(Part::Step(id)),
            is_plain: false,
            is_bare_work: false,
            youngest: Lookup::default(),
            runs: 0,
            errors: 0,
        }
    }

    /// The time of a `work` step that every run takes, and that grows with nothing.
    pub fn plain_time(&self, lineage: Lineage) -> Option<Span> {
        let plan::Step { verb, work, .. } = &self.spec;
        let is_plain = self.is_plain && *verb == Verb::Work && self.spec.scale().is_none();
        is_plain.then(|| self.site.draw(Purpose::Work, lineage).span(&work.time))
    }

    /// Whether this run takes the step.
    #[inline(always)]
    fn admits(&mut self, slot: &Slot, ledger: &mut Ledger) -> bool {
        let (spec, message) = (&self.spec, &slot.delivery.message);
        let holds = |test| match test {
            Test::Step(flag, outcome) => slot.outcomes.has(flag, outcome),
            Test::From(source) => ledger[message.stage].item().source == source,
            Test::Size(least, most) => (least..=most).contains(&ledger[message.stage].size),
            Test::Stale => { message.subscription }.is_stale(),
            Test::FirstOfBatch => slot.delivery.is_first_of_batch,
            Test::Redelivered => message.deliveries > 1,
        };
        let is_taken = spec.enabled
            && spec.armed
            && spec.guards.iter().all(|guard| holds(guard.test) != guard.negated)
            && self.site.draw(Purpose::Chance, slot.lineage).happens(spec.chance);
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

    pub fn sync(&mut self, is_slowed: bool) {
        let spec = &self.spec;
        self.is_plain = spec.enabled
            && spec.armed
            && spec.guards.is_empty()
            && spec.chance == Share::ALL
            && !spec.ordered;
        let is_scaled = is_slowed || spec.scale().is_some();
        self.is_bare_work =
            self.is_plain && spec.verb == Verb::Work && !is_scaled && spec.flag.is_none();
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn sync_step(&mut self, id: StepId) {
        let step = &mut self.steps[id];
        step.sync(self.workers[step.spec.worker].effects.is_slowed());
    }

    #[inline(always)]
    pub(in crate::engine) fn on_step(&mut self, id: SlotId) {
        let slot = &mut self.slots[id];
        match slot.wait {
            Wait::Work => {}
            Wait::Latency(transfer) => return self.start_flowing(transfer),
            Wait::Failing(code) => return self.resume(id, Err(code.into())),
            _ => unreachable!("a slot's timer runs only while it waits for time"),
        }
        if slot.program.start.0 + 1 == slot.program.end.0 {
            return self.turn_over(id);
        }
        slot.program.start.0 += 1;
        self.advance(id);
    }

    /// Has a slot go on, once the present call has returned.
    #[inline]
    pub(super) fn resume(&mut self, id: SlotId, reply: Reply) {
        self.slots[id].wait = Wait::Done(reply);
        self.defer(Action::Run(id));
    }

    #[inline(always)]
    pub(in crate::engine) fn run_slot(&mut self, id: SlotId) {
        let slot = &self.slots[id];
        let goes_on = match slot.wait {
            _ if self.replicas[slot.replica].frozen_since != Time::NEVER => false,
            Wait::Start => true,
            Wait::Done(reply) => self.conclude(id, reply),
            _ => false,
        };
        if goes_on {
            self.advance(id);
        }
    }

    /// Out of line, to keep the interpreter small.
    #[inline(never)]
    fn end_run(&mut self, id: SlotId) {
        self.turn_over(id);
    }

    /// Takes steps until one has to wait or the run ends.
    #[inline(never)]
    fn advance(&mut self, id: SlotId) {
        while !self.try_bare_work(id) {
            let slot = &mut self.slots[id];
            let (step_id, stage) = (slot.program.start, slot.delivery.message.stage);
            if step_id == slot.program.end {
                return self.end_run(id);
            }
            // A step that fans out is begun once.
            if slot.fanned_out == 0 {
                let step = &mut self.steps[step_id];
                if !step.is_plain && !step.admits(slot, &mut self.ledger) {
                    slot.program.start.0 += 1;
                    continue;
                }
                step.runs += 1;
                self.trace(stage, Part::Step(step_id), Happening::Step { slot: id.0 });
            }
            if !self.perform(id).is_some_and(|reply| self.conclude(id, reply)) {
                return;
            }
        }
    }

    #[inline(always)]
    pub(super) fn try_bare_work(&mut self, id: SlotId) -> bool {
        let slot = &mut self.slots[id];
        let has_begun = slot.begin_work(&mut self.steps, self.now, &mut self.slot_timers);
        if has_begun {
            let (stage, step) = (slot.delivery.message.stage, slot.program.start);
            self.trace(stage, Part::Step(step), Happening::Step { slot: id.0 });
        }
        has_begun
    }

    /// Begins the present step, and returns its outcome if it has one at once.
    #[inline(always)]
    pub(super) fn perform(&mut self, id: SlotId) -> Option<Reply> {
        let slot = &mut self.slots[id];
        let Step { spec, site, .. } = &self.steps[slot.program.start];
        let (site, lineage) = (*site, slot.lineage);
        match spec.verb {
            Verb::Work => {
                let time = self.scaled_work(id, site.draw(Purpose::Work, lineage));
                self.note_outcome(id, Outcome::Ok);
                (!self.work(id, time)).then_some(Ok(()))
            }
            Verb::Send | Verb::Call => self.hand_on(id, self.step_size(id)),
            Verb::Transfer => {
                let (size, latency) = (self.step_size(id), site.draw(Purpose::Delay, lineage));
                self.transfer(id, (spec.link, spec.direction), size, spec.buffer, Some(latency))
            }
            Verb::Hold => {
                self.hold_memory(id, site.draw(Purpose::Work, lineage).bytes(&spec.hold));
                // If that was too much, the kill comes first.
                self.resume(id, Ok(()));
                None
            }
            Verb::Acquire => self.acquire(id, spec.resource, spec.patience),
            Verb::Release => {
                self.release(id, spec.resource);
                Some(Ok(()))
            }
            Verb::Read | Verb::Write | Verb::Delete => {
                let (table, verb, append) = (spec.table, spec.verb, spec.append);
                let was_present = self.access(id, table, verb, self.step_size(id), append);
                self.note_outcome(id, if was_present { Outcome::Hit } else { Outcome::Miss });
                Some(Ok(()))
            }
            Verb::Subscribe => {
                self.subscribe(id, spec.webhook);
                Some(Ok(()))
            }
            Verb::Unsubscribe => {
                self.unsubscribe(id, spec.webhook);
                Some(Ok(()))
            }
            Verb::Done => {
                slot.program.end = StepId(slot.program.start.0 + 1);
                if spec.follows_hit() {
                    self.ledger.set_spared(slot.delivery.message.stage, true);
                }
                Some(Ok(()))
            }
            Verb::Fail => Some(Err(Failure { code: spec.code, is_final: spec.is_final })),
            Verb::Crash => {
                self.crash(self.slots[id].replica, Death::Crashed);
                None
            }
        }
    }

    /// What the present step hands on, moves or stores.
    #[inline(always)]
    pub(super) fn step_size(&self, id: SlotId) -> Bytes {
        let slot = &self.slots[id];
        let Step { spec, site, .. } = &self.steps[slot.program.start];
        match &spec.size {
            Some(size) => {
                site.draw(Purpose::Size, slot.lineage.branch(slot.fanned_out.into())).bytes(size)
            }
            None => self.ledger[slot.delivery.message.stage].size,
        }
    }

    fn scaled_work(&self, id: SlotId, draw: Draw) -> Span {
        let slot = &self.slots[id];
        let spec = &self.steps[slot.program.start].spec;
        let amount = match spec.scale() {
            None => return draw.span(&spec.work.time),
            Some(Per::Size) => self.step_size(id).0,
            Some(Per::Table(table)) => self.stored_bytes(id, table).0,
            Some(Per::Concurrency) => self.replicas[slot.replica].running,
        };
        let each = spec.work.each.map_or(1, |Bytes(each)| each.max(1));
        let nanos = u128::from(draw.span(&spec.work.time).0) * u128::from(amount);
        Span(divide(nanos + u128::from(each - 1), each).try_into().unwrap_or(u64::MAX))
    }

    /// Keeps a slot busy, and says whether that takes any time.
    #[inline(always)]
    pub(super) fn work(&mut self, id: SlotId, time: Span) -> bool {
        let slot = &mut self.slots[id];
        let slowdown = self.replicas[slot.replica].slowdown;
        let time = if slowdown == 1.0 { time } else { time.scaled(slowdown) };
        if time > Span::ZERO {
            slot.wait = Wait::Work;
            self.slot_timers.set(&mut slot.timer, self.now + time);
        }
        time > Span::ZERO
    }

    #[inline(never)]
    pub(super) fn hand_on(&mut self, id: SlotId, size: Bytes) -> Option<Reply> {
        let slot = &self.slots[id];
        let (step_id, from) = (slot.program.start, slot.delivery.message);
        let Step { spec, site, .. } = &self.steps[step_id];
        let (route, lineage) = (spec.route, slot.lineage.branch(slot.fanned_out.into()));
        let own_key = self.ledger[from.stage].key;
        let key =
            spec.keys.map_or(own_key, |keys| site.draw(Purpose::Key, lineage).below(keys) as u32);
        let salt = site.draw(Purpose::Branch, lineage).bits() as u32;
        let branch = Branch::request(route, slot.fanned_out);
        let stage = self.child_as(from.stage, branch, false, Part::Step(step_id), (size, key));
        self.hop_item(stage, Part::Step(step_id));
        let mut request = Request::new(Sender::Slot(id), route, stage, salt);
        request.subscription = from.subscription;
        if !self.make_request(request) {
            return None;
        }
        // A send that is accepted lets its run go straight on. Only a kill that it caused comes first.
        if let Some(Action::OutOfMemory(..)) = self.deferred.front() {
            self.resume(id, Ok(()));
            return None;
        }
        Some(Ok(()))
    }

    #[inline(never)]
    pub(super) fn answer_slot(&mut self, id: SlotId, request: RequestId, reply: Reply) {
        if reply.is_err() {
            let (slot, request) = (&self.slots[id], self.requests[request]);
            let goes_on = self.steps[slot.program.start].spec.on_error == OnError::Continue;
            match slot.duty {
                Duty::Run | Duty::Startup | Duty::Step if goes_on => self.forsake(request),
                Duty::Run | Duty::Startup => {}
                Duty::Step | Duty::Operation => self.note_unsent(id, request),
            }
        }
        self.resume(id, reply);
    }

    /// Acts on the outcome of the present step, and says whether the run goes on.
    #[inline(always)]
    fn conclude(&mut self, id: SlotId, reply: Reply) -> bool {
        if self.slots[id].duty == Duty::Operation {
            self.conclude_operation(id, reply);
            return false;
        }
        if reply.is_err_and(|failure| !self.survives(id, failure)) {
            return false;
        }
        let slot = &mut self.slots[id];
        let spec = &self.steps[slot.program.start].spec;
        if let Some(flag) = spec.flag {
            // A step that fans out is `ok` only if all its requests are.
            let has_failed = slot.fanned_out > 0 && slot.outcomes.has(flag, Outcome::Error);
            slot.outcomes.conclude(flag, reply.is_ok() && !has_failed);
        }
        slot.fanned_out += 1;
        if u64::from(slot.fanned_out) >= spec.fanout.min(Branch::MAX_REQUESTS.into()) {
            (slot.program.start.0, slot.fanned_out) = (slot.program.start.0 + 1, 0);
        }
        true
    }

    /// Follows the present step's `on_error`, and says whether the run goes on.
    #[inline(never)]
    fn survives(&mut self, id: SlotId, failure: Failure) -> bool {
        let slot = &self.slots[id];
        // An injected error belongs to no step.
        let policy = slot.program.steps().next().map_or(OnError::Fail, |step| {
            self.steps[step].errors += 1;
            self.steps[step].spec.on_error
        });
        match policy {
            OnError::Continue => {}
            OnError::Fail => self.fail_run(id, failure),
            OnError::Crash => self.crash(slot.replica, Death::Crashed),
        }
        policy == OnError::Continue
    }

    #[inline(always)]
    pub(super) fn note_outcome(&mut self, id: SlotId, outcome: Outcome) {
        let slot = &mut self.slots[id];
        slot.outcomes.note(self.steps[slot.program.start].spec.flag, outcome);
    }
}

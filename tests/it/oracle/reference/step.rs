//! Steps: which of them a run takes, and what each does.

use std::rc::Rc;

use super::clock::Event;
use super::draws::{Draw, Purpose, scale};
use super::ledger::Branch;
use super::queue::Message;
use super::request::{Failure, Reply, Sender};
use super::run::Run;
use super::spec::{Effect, OnError, Part, Step, Verb, amount};
use super::{Action, Sim};

impl Sim {
    pub fn present_step(&self, id: usize) -> Option<Rc<Step>> {
        let (spec, run) = (&self.spec.workers[&self.worker_of(id)], &self.runs[id]);
        if run.delivery.is_some() { &spec.steps } else { &spec.startup }.get(run.step).cloned()
    }

    fn step_path(&self, id: usize) -> String {
        let list = if self.runs[id].delivery.is_some() { "steps" } else { "startup" };
        format!("worker.{}.{list}.{}", self.worker_of(id), self.present_step(id).unwrap().name)
    }

    fn step_draw(&self, id: usize, purpose: Purpose) -> Draw {
        self.draw(&self.step_path(id), purpose, self.runs[id].lineage)
    }

    /// Takes steps until one has to be waited for.
    pub fn advance(&mut self, id: usize) {
        while !self.runs[id].is_over && !self.is_runaway() {
            if self.is_replica_under(Effect::Freeze, self.runs[id].replica) {
                self.runs[id].is_held = true;
                return;
            }
            if let Some(reply) = self.runs[id].reply.take() {
                self.end_step(id, reply);
                continue;
            }
            let Some(step) = self.present_step(id) else {
                return self.end_run(id, self.runs[id].injected.map_or(Ok(()), Err));
            };
            if self.runs[id].fanned_out == 0 {
                if !self.takes(id, &step) {
                    self.runs[id].step += 1;
                    continue;
                }
                if self.runs[id].injected.is_none() {
                    self.count(format!("{}.runs", self.step_path(id)));
                }
                if step.ordered {
                    self.check_order(id);
                }
            }
            let Some(reply) = self.perform(id, &step) else { return };
            self.end_step(id, reply);
        }
    }

    fn takes(&self, id: usize, step: &Step) -> bool {
        if self.runs[id].injected.is_some() {
            return step.is_certain_work();
        }
        step.enabled
            && step.guards.iter().all(|guard| self.holds(id, guard))
            && self.step_draw(id, Purpose::Chance).unit() < step.chance
    }

    fn holds(&self, id: usize, guard: &str) -> bool {
        if let Some(guard) = guard.strip_prefix("not ") {
            return !self.holds(id, guard);
        }
        let (run, message) = (&self.runs[id], self.message_of(id));

        if let Some(size) = guard.strip_prefix("size > ") {
            return self.stages[message.stage].size > amount(&size.into());
        }
        match guard.split_once('.').unwrap_or((guard, "")) {
            ("redelivered", "") => self.delivery_of(id).nth > 1,
            ("stale", "") => message.subscribed.is_some_and(|it| it.is_stale),
            ("batch", "first") => self.delivery_of(id).is_first_of_poll,

            (step, "ok") => run.outcomes.get(step) == Some(&true),
            (step, "error") => run.outcomes.get(step) == Some(&false),
            _ => panic!("the reference lacks the guard {guard}"),
        }
    }

    fn check_order(&mut self, id: usize) {
        let stage = &self.stages[self.message_of(id).stage];
        let (place, item) = ((self.step_path(id), stage.key), stage.item);
        let birth = |item: usize| {
            (self.items[item].born, self.items[item].source, self.items[item].ordinal)
        };
        if self.youngest.get(&place).is_some_and(|&other| birth(other) > birth(item)) {
            self.mark("an item is out of order");
            self.count(format!("source.{}.out_of_order", self.items[item].source));
        } else {
            self.youngest.insert(place, item);
        }
    }

    /// Begins a step, and returns its outcome if the run goes straight on.
    fn perform(&mut self, id: usize, step: &Step) -> Option<Reply> {
        let worker = self.worker_of(id);
        match &step.verb {
            Verb::Work(time) => {
                let index = self.replicas[self.runs[id].replica].index;
                let faults = self.faults_on(Effect::Slow, Part::Worker(worker), index);
                let factor = faults.iter().map(|(_, fault)| fault.factor).product();
                let time = scale(self.step_draw(id, Purpose::Work).amount(time), factor);
                if time > 0 {
                    self.after(time, Event::WorkDone(id));
                    return None;
                }
            }
            Verb::Request { size, keys, .. } => {
                let Run { lineage, fanned_out: nth, step, .. } = self.runs[id];
                let Message { stage, subscribed, .. } = self.message_of(id);
                let draw = |purpose| self.draw(&self.step_path(id), purpose, lineage.branch(nth));
                let size = size
                    .as_ref()
                    .map_or(self.stages[stage].size, |it| draw(Purpose::Size).amount(it));
                let key =
                    keys.map_or(self.stages[stage].key, |keys| draw(Purpose::Key).below(keys));
                let salt = draw(Purpose::Branch).bits() as u32;
                let child = self.child(stage, Branch::Step { worker, step, nth }, size, key);
                self.runs[id].is_sending = true;
                self.request(Sender::Run(id), child, salt, subscribed);
                self.runs[id].is_sending = false;
                return self.runs[id].reply.take_if(|reply| reply.is_ok());
            }
            &Verb::Subscribe(webhook) => {
                self.count(format!("webhook.{webhook}.subscribes"));
                self.subscribe(webhook, self.stages[self.message_of(id).stage].key);
            }
            &Verb::Unsubscribe(webhook) => {
                let Message { stage, subscribed, .. } = self.message_of(id);
                self.unsubscribe(webhook, self.stages[stage].key, subscribed);
            }
            &Verb::Fail { code, is_final } => return Some(Err(Failure { code, is_final })),
            Verb::Done => {
                self.end_run(id, Ok(()));
                return None;
            }
            Verb::Crash => {
                self.mark("a step crashes its replica");
                self.kill_replica(self.runs[id].replica);
                return None;
            }
        }
        Some(Ok(()))
    }

    pub fn finish_work(&mut self, id: usize) {
        self.runs[id].reply = Some(Ok(()));
        self.advance(id);
    }

    pub fn answer_run(&mut self, id: usize, request: usize, reply: Reply) {
        if reply.is_err() && self.present_step(id).unwrap().on_error == OnError::Continue {
            self.ignore_refusal(request);
        }
        self.runs[id].reply = Some(reply);
        // Only a send that is accepted on the spot lets its run go straight on.
        if !(self.runs[id].is_sending && reply.is_ok()) {
            self.later(Action::Advance(id));
        }
    }

    fn end_step(&mut self, id: usize, reply: Reply) {
        if let Some(injected) = self.runs[id].injected {
            self.mark("a fault fails a run");
            return self.end_run(id, Err(injected));
        }
        let step = self.present_step(id).unwrap();
        if let Err(failure) = reply {
            self.count(format!("{}.errors", self.step_path(id)));
            match step.on_error {
                OnError::Fail => return self.end_run(id, Err(failure)),
                OnError::Crash => return self.kill_replica(self.runs[id].replica),
                OnError::Continue => self.runs[id].has_failed = true,
            }
        }
        let run = &mut self.runs[id];
        run.fanned_out += 1;
        if matches!(step.verb, Verb::Request { fanout, .. } if run.fanned_out < fanout) {
            return self.mark("a fan-out");
        }
        run.outcomes.insert(step.name.to_string(), !run.has_failed);
        (run.step, run.fanned_out, run.has_failed) = (run.step + 1, 0, false);
    }
}

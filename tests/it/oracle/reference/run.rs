//! Runs: one delivery's way through its worker's steps.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::clock::Event;
use super::delivery::Progress;
use super::draws::{Draw, Lineage, Purpose, scale};
use super::keys::Name;
use super::ledger::{Branch, State};
use super::queue::Message;
use super::request::{Failure, Reply, Sender, failure};
use super::spec::{Effect, OnError, Part, Step, Verb};
use super::{Action, Sim, select};

pub struct Run {
    pub replica: usize,
    pub delivery: usize,
    /// A worker numbers its slots as it first needs them.
    pub slot: usize,
    pub is_over: bool,
    pub step: usize,
    lineage: Lineage,
    /// How many of the present step's requests have ended, and whether any failed.
    fanned_out: u64,
    has_failed: bool,
    /// Whether each step that it took ended well.
    outcomes: BTreeMap<String, bool>,
    /// The error that a fault has in store for it.
    injected: Option<Failure>,
    /// The work that a freeze has halted.
    work_left: Option<u64>,
    /// It would go on, but for a freeze.
    is_held: bool,
    /// It is in the middle of making a request.
    is_sending: bool,
    /// How the present step ended.
    reply: Option<Reply>,
}

impl Sim {
    fn worker_of(&self, id: usize) -> Name {
        self.replicas[self.runs[id].replica].worker
    }

    pub fn message_of(&self, id: usize) -> &Message {
        &self.messages[self.deliveries[self.runs[id].delivery].message]
    }

    fn present_step(&self, id: usize) -> Option<Rc<Step>> {
        self.spec.workers[&self.worker_of(id)].steps.get(self.runs[id].step).cloned()
    }

    fn step_path(&self, id: usize) -> String {
        format!("worker.{}.steps.{}", self.worker_of(id), self.present_step(id).unwrap().name)
    }

    fn step_draw(&self, id: usize, purpose: Purpose) -> Draw {
        self.draw(&self.step_path(id), purpose, self.runs[id].lineage)
    }

    pub fn start_run(&mut self, delivery: usize) {
        let (id, replica) = (self.runs.len(), self.deliveries[delivery].replica);
        let (worker, index) = (self.replicas[replica].worker, self.replicas[replica].index);
        let message = &self.messages[self.deliveries[delivery].message];
        let lineage = self.lineage(message.stage, message.salt, self.deliveries[delivery].nth);
        let mut faults = self.faults_on(Effect::Error, Part::Worker(worker), index).into_iter();
        let injected = faults
            .find(|(name, fault)| {
                self.draw(&format!("fault.{name}"), Purpose::Chance, lineage).unit() < fault.share
            })
            .map(|(_, fault)| Failure { code: fault.code, is_final: false });
        let slot = self.replicas[replica].free_slots.pop().unwrap_or(id);
        self.deliveries[delivery].progress = Progress::Running(slot);
        self.runs.push(Run {
            replica,
            delivery,
            slot,
            is_over: false,
            step: 0,
            lineage,
            fanned_out: 0,
            has_failed: false,
            outcomes: BTreeMap::new(),
            injected,
            work_left: None,
            is_held: false,
            is_sending: false,
            reply: None,
        });
        self.count(format!("worker.{worker}.runs"));
        self.after(self.spec.workers[&worker].timeout, Event::RunTimeout(id));
        self.later(Action::Advance(id));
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
            }
            let Some(reply) = self.perform(id, &step) else { return };
            self.end_step(id, reply);
        }
    }

    fn takes(&self, id: usize, step: &Step) -> bool {
        if self.runs[id].injected.is_some() {
            let is_certain = step.enabled && step.guards.is_empty() && step.chance == 1.0;
            return is_certain && matches!(step.verb, Verb::Work(_));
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
        let source = self.items[self.stages[message.stage].item].source;
        match guard.split_once('.').unwrap_or((guard, "")) {
            ("redelivered", "") => self.deliveries[run.delivery].nth > 1,
            ("stale", "") => message.subscribed.is_some_and(|it| it.is_stale),
            ("batch", "first") => self.deliveries[run.delivery].is_first_of_poll,
            ("from", name) => source == Name::new(name),
            (step, "ok") => run.outcomes.get(step) == Some(&true),
            (step, "error") => run.outcomes.get(step) == Some(&false),
            _ => panic!("the reference lacks the guard {guard}"),
        }
    }

    /// Begins a step, and returns its outcome if the run goes straight on.
    fn perform(&mut self, id: usize, step: &Step) -> Option<Reply> {
        let Message { stage, subscribed, .. } = *self.message_of(id);
        let (worker, key) = (self.worker_of(id), self.stages[stage].key);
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
                let draw = |purpose| self.draw(&self.step_path(id), purpose, lineage.branch(nth));
                let size = size
                    .as_ref()
                    .map_or(self.stages[stage].size, |it| draw(Purpose::Size).amount(it));
                let key = keys.map_or(key, |keys| draw(Purpose::Key).below(keys));
                let salt = draw(Purpose::Branch).bits() as u32;
                let child = self.child(stage, Branch::Step { worker, step, nth }, size, key);
                self.runs[id].is_sending = true;
                self.request(Sender::Run(id), child, salt, subscribed);
                self.runs[id].is_sending = false;
                return self.runs[id].reply.take_if(|reply| reply.is_ok());
            }
            &Verb::Subscribe(webhook) => {
                self.count(format!("webhook.{webhook}.subscribes"));
                self.subscribe(webhook, key);
            }
            &Verb::Unsubscribe(webhook) => self.unsubscribe(webhook, key, subscribed),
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

    pub fn time_out_run(&mut self, id: usize) {
        self.mark("a run times out");
        self.end_run(id, Err(failure("timeout")));
    }

    pub fn stop_run(&mut self, id: usize) {
        let Run { replica, slot, .. } = self.runs[id];
        self.runs[id].is_over = true;
        self.replicas[replica].free_slots.push(slot);
        self.cancel(Event::WorkDone(id));
        self.cancel(Event::RunTimeout(id));
        self.abandon_requests(id);
    }

    fn end_run(&mut self, id: usize, reply: Reply) {
        let Run { replica, delivery, .. } = self.runs[id];
        let (worker, Message { stage, caller, .. }) = (self.worker_of(id), *self.message_of(id));
        let item = self.stages[stage].item;
        let is_unwanted =
            caller.is_some_and(|it| !self.is_waiting(it)) || self.state(item) == State::Failed;
        self.stop_run(id);
        if let Err(failure) = reply {
            self.count(format!("worker.{worker}.errors"));
            self.count(format!("worker.{worker}.errors.{}", failure.code));
            self.reject(delivery, failure);
        } else {
            self.count(format!("worker.{worker}.finished"));
            if self.acknowledge(delivery) {
                if self.stages[stage].is_met {
                    self.mark("a duplicate finishes");
                    self.count(format!("worker.{worker}.duplicates"));
                    self.count(format!("source.{}.duplicates", self.items[item].source));
                }
                self.meet(stage);
                caller.inspect(|&caller| self.reply(caller, reply));
            }
            self.close(delivery);
        }
        self.excuse(
            "wasted",
            reply.is_err()
                && (self.state(item) == State::Failed && is_unwanted
                    || self.deliveries[delivery].ack == Some(false)),
        );
        if is_unwanted || self.deliveries[delivery].ack == Some(false) {
            self.count(format!("worker.{worker}.wasted"));
        }
        self.take_next(replica);
    }

    /// Halts a replica's work if it is frozen, and resumes it if not.
    pub fn apply_freeze(&mut self, replica: usize) {
        let mut runs = select(&self.runs, |it| !it.is_over && it.replica == replica);
        runs.sort_by_key(|&it| self.runs[it].slot);
        for id in runs {
            if self.is_replica_under(Effect::Freeze, replica) {
                if let Some(due) = self.due(Event::WorkDone(id)) {
                    self.mark("work is frozen");
                    self.cancel(Event::WorkDone(id));
                    self.runs[id].work_left = Some(due - self.now);
                }
            } else if let Some(left) = self.runs[id].work_left.take() {
                self.after(left, Event::WorkDone(id));
            } else if std::mem::take(&mut self.runs[id].is_held) {
                self.later(Action::Advance(id));
            }
        }
    }
}

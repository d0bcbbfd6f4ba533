//! Sends and calls: attempts, timeouts and retries, and publishing to a topic.

use std::rc::Rc;

use super::clock::Event;
use super::draws::Purpose;
use super::keys::{Name, UNLIMITED};
use super::ledger::{Branch, Need};
use super::queue::{Admission, Message, Place};
use super::spec::{Route, Verb};
use super::webhook::Subscribed;
use super::{Action, Sim, select};

pub type Reply = Result<(), Failure>;

#[derive(Clone, Copy)]
pub struct Failure {
    pub code: Name,
    pub is_final: bool,
}

pub fn failure(code: &str) -> Failure {
    Failure { code: Name::new(code), is_final: false }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Source(Name),
    Run(usize),
    Webhook(Name),
}

/// One attempt of one request.
#[derive(Clone, Copy, PartialEq)]
pub struct Caller {
    pub request: usize,
    pub attempt: u64,
}

pub struct Request {
    pub sender: Sender,
    /// The component that makes it, and the position of the step if that is a worker.
    pub origin: (Name, usize),
    pub stage: usize,
    pub salt: u32,
    pub subscribed: Option<Subscribed>,
    pub attempt: u64,
    pub target: Name,
    pub deadline: u64,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    /// By that queue. The number orders the senders that it blocks.
    Blocked(Name, u64),
    Awaiting,
    BackingOff,
    Over,
}

impl Sim {
    pub fn request(
        &mut self,
        sender: Sender,
        stage: usize,
        salt: u32,
        subscribed: Option<Subscribed>,
    ) {
        let origin = match sender {
            Sender::Source(name) | Sender::Webhook(name) => (name, 0),
            Sender::Run(run) => (self.replicas[self.runs[run].replica].worker, self.runs[run].step),
        };
        let (attempt, target, status) = (0, Name::default(), Status::Awaiting);
        self.requests.push(Request {
            sender,
            origin,
            stage,
            salt,
            subscribed,
            attempt,
            target,
            deadline: UNLIMITED,
            status,
        });
        self.attempt(self.requests.len() - 1);
    }

    /// Its keys as they now are, and the path of the component or step that has them.
    fn route(&self, id: usize) -> (Rc<Route>, String) {
        match (self.requests[id].sender, self.requests[id].origin) {
            (Sender::Source(name), _) => {
                (self.spec.sources[&name].route.clone(), format!("source.{name}"))
            }
            (Sender::Webhook(name), _) => {
                (self.spec.webhooks[&name].route.clone(), format!("webhook.{name}"))
            }
            (Sender::Run(_), (worker, step)) => {
                let step = &self.spec.workers[&worker].steps[step];
                let Verb::Request { route, .. } = &step.verb else { unreachable!() };
                (route.clone(), format!("worker.{worker}.steps.{}", step.name))
            }
        }
    }

    pub fn retry(&mut self, id: usize) {
        if self.requests[id].status == Status::BackingOff {
            self.attempt(id);
        }
    }

    fn attempt(&mut self, id: usize) {
        let (route, path) = self.route(id);
        let request = &mut self.requests[id];
        (request.attempt, request.salt) = (request.attempt + 1, request.salt.wrapping_add(1));
        request.status = Status::Awaiting;
        if matches!(request.sender, Sender::Webhook(name) if !self.spec.webhooks[&name].enabled) {
            return self.fail_attempt(id, failure("down"));
        }
        let turn = self.count(format!("{path}.attempts")) as usize;
        self.requests[id].target = route.targets[turn % route.targets.len()];
        self.requests[id].deadline = self.now.saturating_add(route.timeout);
        self.offer(id);
        if matches!(self.requests[id].status, Status::Awaiting | Status::Blocked(..)) {
            self.at(self.requests[id].deadline, Event::AttemptTimeout(id));
        }
    }

    /// Puts the present attempt to its target.
    pub fn offer(&mut self, id: usize) {
        let Request { target, stage, salt, subscribed, attempt, .. } = self.requests[id];
        let admission = if self.spec.topics.contains_key(&target) {
            self.publish(id, target)
        } else if self.spec.webhooks.contains_key(&target) {
            self.accept_event(id, target)
        } else {
            let admission = self.admission(target, stage, Some(id));
            if admission == Admission::Accepted && self.route(id).0.is_call {
                self.mark("a call");
                self.requests[id].status = Status::Awaiting;
                return self.accept(
                    target,
                    stage,
                    salt,
                    Some(Caller { request: id, attempt }),
                    subscribed,
                );
            }
            self.enqueue(id, target, stage, admission)
        };
        match admission {
            Admission::Accepted => self.conclude(id, Ok(())),
            Admission::Refused(code) => self.fail_attempt(id, Failure { code, is_final: false }),
            Admission::Blocked(queue) => {
                self.mark("a sender is blocked");
                if !matches!(self.requests[id].status, Status::Blocked(by, _) if by == queue) {
                    self.requests[id].status = Status::Blocked(queue, self.next_serial());
                }
            }
        }
    }

    /// Acts on a queue's answer to a copy that awaits no reply, and returns that answer.
    fn enqueue(&mut self, id: usize, queue: Name, stage: usize, admission: Admission) -> Admission {
        let Request { salt, subscribed, .. } = self.requests[id];
        match admission {
            Admission::Accepted => self.accept(queue, stage, salt, None, subscribed),
            Admission::Refused(_) => {
                self.mark("a queue refuses");
                self.count(format!("queue.{queue}.rejected"));
            }
            Admission::Blocked(_) => {}
        }
        admission
    }

    fn bound_queues(&self, topic: Name) -> Vec<Name> {
        let queues = self.spec.topics[&topic].queues.iter().copied();
        queues.filter(|queue| self.spec.queues[queue].enabled).collect()
    }

    fn publish(&mut self, id: usize, topic: Name) -> Admission {
        let (spec, stage) = (self.spec.topics[&topic].clone(), self.requests[id].stage);
        if !spec.enabled {
            return Admission::Refused(Name::new("down"));
        }
        let queues = self.bound_queues(topic);
        for &queue in &queues {
            let admission = self.admission(queue, stage, Some(id));
            match admission {
                Admission::Blocked(_) => self.mark("one queue holds up a publish"),
                Admission::Refused(_) if spec.atomic => self.mark("an atomic topic refuses"),
                _ => continue,
            }
            return self.enqueue(id, queue, stage, admission);
        }
        self.mark("a publish");
        self.count(format!("topic.{topic}.sends"));
        let mut answer = Admission::Accepted;
        for &queue in &queues {
            if let refusal @ Admission::Refused(_) = self.admission(queue, stage, None) {
                answer = self.enqueue(id, queue, stage, refusal);
            } else {
                let child = self.plain_child(stage, Branch::Topic(queue));
                self.enqueue(id, queue, child, Admission::Accepted);
            }
        }
        // A publish that reaches no queue leaves a stage that only a later publish can meet.
        let children = select(&self.stages, |it| it.parent.is_some_and(|it| it.0 == stage));
        let is_unrouted = |it: &usize| self.stages[*it].parent == Some((stage, Branch::NoQueue));
        if queues.is_empty() && children.is_empty() {
            self.mark("a topic has no queue");
            let child = self.plain_child(stage, Branch::NoQueue);
            self.miss(child, Need::Required, "refused");
        } else if let Some(child) =
            children.iter().copied().find(is_unrouted).filter(|_| children.len() > 1)
        {
            self.mark("a rerun makes good a publish that reached no queue");
            self.excuse("", true);
            self.meet(child);
        }
        answer
    }

    pub fn is_waiting(&self, caller: Caller) -> bool {
        let request = &self.requests[caller.request];
        request.attempt == caller.attempt && request.status == Status::Awaiting
    }

    /// With no timeout, the caller of a dropped call never learns of it.
    pub fn notice_dropped_call(&mut self, message: usize) {
        let Message { stage, caller: Some(caller), place: Place::Gone(Some(end)), .. } =
            self.messages[message]
        else {
            return;
        };
        let is_held = self.deliveries.iter().any(|it| it.message == message && it.can_answer());
        if is_held
            || !self.is_waiting(caller)
            || self.requests[caller.request].deadline != UNLIMITED
        {
            return;
        }
        self.mark("a call is never answered");
        match self.requests[caller.request].sender {
            Sender::Source(_) => self.end_copy(stage, end),
            Sender::Webhook(name) => self.give_up_delivery(name),
            Sender::Run(_) => return,
        }
        self.requests[caller.request].status = Status::Over;
    }

    pub fn reply(&mut self, caller: Caller, reply: Reply) {
        match reply {
            _ if !self.is_waiting(caller) => self.mark("a reply comes too late"),
            Ok(()) => self.conclude(caller.request, reply),
            Err(failure) => self.fail_attempt(caller.request, failure),
        }
    }

    pub fn time_out_attempt(&mut self, id: usize) {
        self.mark("an attempt times out");
        self.count(format!("{}.timeouts", self.route(id).1));
        self.leave_line(id);
        self.fail_attempt(id, failure("timeout"));
    }

    fn fail_attempt(&mut self, id: usize, failure: Failure) {
        let (route, path) = self.route(id);
        let Request { stage, salt, attempt, .. } = self.requests[id];
        let is_listed = route.retry_on.is_empty() || route.retry_on.contains(&failure.code);
        if attempt >= route.attempts || failure.is_final || !is_listed {
            return self.conclude(id, Err(failure));
        }
        self.mark("a retry");
        self.stop_waiting(id, Status::BackingOff);
        let draw = self.draw(&path, Purpose::Backoff, self.lineage(stage, salt, 0));
        match route.backoff.wait(attempt, draw) {
            0 => self.later(Action::Retry(id)),
            wait => self.after(wait, Event::Retry(id)),
        }
    }

    fn conclude(&mut self, id: usize, reply: Reply) {
        self.stop_waiting(id, Status::Over);
        let Request { sender, stage, .. } = self.requests[id];
        match sender {
            Sender::Source(name) => self.answer_source(name, self.stages[stage].item, reply),
            Sender::Webhook(name) if reply.is_err() => self.give_up_delivery(name),
            Sender::Webhook(_) => {}
            Sender::Run(run) => self.answer_run(run, id, reply),
        }
    }

    /// A run that ends gives up its request. What that has already sent stays sent.
    pub fn abandon_requests(&mut self, run: usize) {
        for id in select(&self.requests, |it| it.sender == Sender::Run(run)) {
            self.leave_line(id);
            self.stop_waiting(id, Status::Over);
        }
    }

    /// A blocked sender that gives up may have been all that held up those behind it.
    fn leave_line(&mut self, id: usize) {
        if let Status::Blocked(queue, _) = self.requests[id].status {
            self.later(Action::Unblock(queue));
        }
    }

    fn stop_waiting(&mut self, id: usize, status: Status) {
        self.cancel(Event::AttemptTimeout(id));
        self.cancel(Event::Retry(id));
        self.requests[id].status = status;
    }

    /// A `send` whose refusal is passed over leaves its stages with no copy.
    pub fn ignore_refusal(&mut self, id: usize) {
        let Request { stage, target, .. } = self.requests[id];
        let mut missed = Vec::new();
        if self.spec.topics.contains_key(&target) {
            for queue in self.bound_queues(target) {
                missed.push((queue, self.plain_child(stage, Branch::Topic(queue))));
            }
        } else if !self.route(id).0.is_call {
            missed.push((target, stage));
        }
        for (queue, stage) in missed {
            self.mark("a refused send is passed over");
            let need =
                if self.spec.queues[&queue].optional { Need::Optional } else { Need::Required };
            self.miss(stage, need, "refused");
        }
    }
}

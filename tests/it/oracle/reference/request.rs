//! Sends and calls: attempts, timeouts and retries, and publishing to a topic.

use std::rc::Rc;

use super::breaker::Client;
use super::clock::Event;
use super::draws::Purpose;
use super::ledger::{Branch, Need};
use super::queue::{Admission, Message, Place};
use super::spec::{Name, Route, Scope, UNLIMITED, Verb};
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
    began: u64,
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
            began: 0,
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
        let ((route, path), now) = (self.route(id), self.now);
        let request = &mut self.requests[id];
        (request.attempt, request.salt) = (request.attempt + 1, request.salt.wrapping_add(1));
        (request.began, request.deadline) = (now, now.saturating_add(route.timeout));
        request.status = Status::Awaiting;
        let Request { sender, attempt, deadline, .. } = *request;
        if matches!(sender, Sender::Webhook(name) if !self.is_provider_on(name)) {
            self.mark("a webhook's retry falls due while it is off");
            return self.retry_or_fail(id, failure("down"));
        }
        self.requests[id].target = self.next_target(&route, &path);
        if self.client(id).is_some_and(|it| !it.admit(now, &route, attempt == 1)) {
            self.mark("a breaker is open");
            return self.retry_or_fail(id, failure("open"));
        }
        self.count(format!("{path}.attempts"));
        self.offer(id);
        if matches!(self.requests[id].status, Status::Awaiting | Status::Blocked(..)) {
            self.at(deadline, Event::AttemptTimeout(id));
        }
    }

    fn next_target(&mut self, route: &Route, path: &str) -> Name {
        if let [only] = route.targets[..] {
            return only;
        }
        let turn = self.counts.entry(format!("{path}.turn")).or_default();
        *turn = if *turn < route.targets.len() as u64 { *turn + 1 } else { 1 };
        route.targets[*turn as usize - 1]
    }

    /// Attempts are remembered only while a budget, a breaker or `max_errors` asks for it.
    fn client(&mut self, id: usize) -> Option<&mut Client> {
        let (route, path) = self.route(id);
        let scope = match (route.scope, self.requests[id].sender) {
            (Some(Scope::Key), _) => self.stages[self.requests[id].stage].key,
            (Some(Scope::Replica), Sender::Run(run)) => self.runs[run].replica as u64,
            _ => 0,
        };
        let is_needed =
            route.budget_ratio.or(route.max_errors).is_some() || route.breaker.is_some();
        is_needed.then(|| self.clients.entry((path, scope)).or_default())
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
            Admission::Accepted => self.end_attempt(id, Ok(())),
            Admission::Refused(code) => {
                self.end_attempt(id, Err(Failure { code, is_final: false }))
            }
            Admission::Blocked(queue) => {
                self.mark("a sender is blocked");
                if !matches!(self.requests[id].status, Status::Blocked(by, _) if by == queue) {
                    self.requests[id].status = Status::Blocked(queue, self.next_serial());
                }
            }
        }
    }

    /// Acts on a queue's answer to a copy that awaits no reply, and returns that answer.
    pub fn enqueue(
        &mut self,
        id: usize,
        queue: Name,
        stage: usize,
        admission: Admission,
    ) -> Admission {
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
            Sender::Run(_) => {}
        }
        self.requests[caller.request].status = Status::Over;
    }

    pub fn reply(&mut self, caller: Caller, reply: Reply) {
        if self.is_waiting(caller) {
            self.end_attempt(caller.request, reply);
        } else {
            self.mark("a reply comes too late");
        }
    }

    pub fn time_out_attempt(&mut self, id: usize) {
        self.mark("an attempt times out");
        self.count(format!("{}.timeouts", self.route(id).1));
        self.leave_line(id);
        self.end_attempt(id, Err(failure("timeout")));
    }

    fn end_attempt(&mut self, id: usize, reply: Reply) {
        let (route, now, Request { sender, began, .. }) =
            (self.route(id).0, self.now, &self.requests[id]);
        let (sender, began) = (*sender, *began);
        if let Some(client) = self.client(id) {
            client.record(now, &route, began, reply.is_err());
        }
        if let Sender::Webhook(name) = sender {
            self.note_delivery_attempt(name, reply.is_err());
        }
        match reply {
            Ok(()) => self.conclude(id, reply),
            Err(failure) => self.retry_or_fail(id, failure),
        }
    }

    fn retry_or_fail(&mut self, id: usize, failure: Failure) {
        let (route, path) = self.route(id);
        let Request { stage, salt, attempt, .. } = self.requests[id];
        let is_listed = route.retry_on.is_empty() || route.retry_on.contains(&failure.code);
        if attempt >= route.attempts || failure.is_final || !is_listed {
            return self.conclude(id, Err(failure));
        }
        if self.client(id).is_some_and(|it| !it.allow_retry(&route)) {
            self.mark("a retry is held back");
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
        } else if self.spec.webhooks.contains_key(&target) {
            self.miss(stage, Need::Required, "refused");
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

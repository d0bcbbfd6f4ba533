//! A send or call: its attempts, timeouts and retries.

use super::target::Offer;
use super::{Blocker, Failure, Reply, SlotId};
use crate::engine::clock::{Action, Event};
use crate::engine::{Engine, Fate, Happening, Setup, StageId};
use crate::kernel::{Calendar, Lane, Lineage, Map, Phase, Purpose, Site, Slab};
use crate::model::backlog::{Message, RequestId};
use crate::model::gauge::Occurrences;
use crate::model::retry::{self, Restraint};
use crate::model::subscriptions::Subscription;
use crate::plan::{self, Part, Scope};
use crate::units::*;

pub struct Route {
    pub spec: plan::Route,
    site: Site,
    /// Its one queue, if nothing can stand between a sender and that queue: for a send, and for a
    /// call that is not being traced.
    pub direct_send: Option<QueueId>,
    direct_call: Option<QueueId>,
    turn: usize,
    /// By [`Scope`]; empty unless the route has a budget or a breaker.
    restraints: Map<u32, Restraint>,
    is_restrained: bool,
    /// Requests, with their epochs.
    deadlines: Lane<(RequestId, u32), Event>,
    backoffs: Lane<(RequestId, u32), Event>,
    pub attempts: u64,
    pub timeouts: Occurrences,
    pub breaker_opened: Occurrences,
}

impl Route {
    pub fn new(setup: &Setup, id: RouteId) -> Route {
        let part = Part::Route(id);
        Route {
            spec: setup.plan.routes[id].clone(),
            site: setup.site(part),
            direct_send: None,
            direct_call: None,
            turn: 0,
            restraints: Map::default(),
            is_restrained: false,
            deadlines: setup.lane(part, Phase::Expiry, Event::Timeout(id)),
            backoffs: setup.lane(part, Phase::Arrival, Event::Backoff(id)),
            attempts: 0,
            timeouts: Occurrences::default(),
            breaker_opened: Occurrences::default(),
        }
    }

    pub fn sync(&mut self, is_traced: bool) {
        self.is_restrained = Restraint::is_needed(&self.spec);
        let direct = match *self.spec.targets {
            [Part::Queue(queue)] if !self.is_restrained && self.spec.via.is_none() => Some(queue),
            _ => None,
        };
        self.direct_send = direct.filter(|_| !self.spec.waits);
        self.direct_call = direct.filter(|_| self.spec.waits && !is_traced);
    }

    fn next_target(&mut self) -> Option<Part> {
        if self.spec.targets.len() < 2 {
            return self.spec.targets.first().copied();
        }
        self.turn = if self.turn < self.spec.targets.len() { self.turn + 1 } else { 1 };
        Some(self.spec.targets[self.turn - 1])
    }

    #[inline(always)]
    fn arm(
        &mut self,
        id: RequestId,
        requests: &Slab<RequestId, Request>,
        calendar: &mut Calendar<Event>,
    ) {
        let Request { deadline, epoch, .. } = requests[id];
        if deadline != Time::NEVER {
            self.deadlines.sweep(|&(id, epoch)| requests[id].is_at(epoch));
            self.deadlines.push(calendar, deadline, (id, epoch));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Source(SourceId),
    Slot(SlotId),
    Webhook(WebhookId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Its call is in a queue or running.
    Waiting,
    /// Its call was dropped, and it has no timeout to tell it so.
    Forgotten,
    Blocked(Blocker),
    BackingOff,
    Closed,
}

/// It holds its stage from the first attempt until its outcome.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub stage: StageId,
    pub route: RouteId,
    pub sender: Sender,
    pub status: Status,
    pub target: Option<Part>,
    /// That of the present attempt's copy. It goes up by one with each attempt.
    pub salt: u32,
    pub subscription: Subscription,
    pub began: Time,
    pub deadline: Time,
    attempt: u32,
    pub(super) epoch: u32,
}

impl Request {
    #[inline(always)]
    pub fn new(sender: Sender, route: RouteId, stage: StageId, salt: u32) -> Request {
        Request {
            stage,
            route,
            sender,
            status: Status::BackingOff,
            target: None,
            salt,
            subscription: Subscription::NONE,
            began: Time::ZERO,
            deadline: Time::NEVER,
            attempt: 0,
            epoch: 0,
        }
    }

    #[inline(always)]
    pub(super) fn message(&self, now: Time, caller: Optional<RequestId>) -> Message {
        Message {
            caller,
            subscription: self.subscription,
            ..Message::new(now, self.stage, self.salt)
        }
    }

    #[inline(always)]
    pub(super) fn is_at(&self, epoch: u32) -> bool {
        self.epoch == epoch && self.status != Status::Closed
    }
}

impl Engine<'_> {
    /// Most sends are accepted on the spot, and need no record. Says whether this one was.
    #[inline(always)]
    pub(super) fn send_at_once(&mut self, mut request: Request) -> bool {
        let route = &mut self.routes[request.route];
        let Some(queue) = route.direct_send else { return false };
        if !self.queues[queue].accepts_anything() {
            return false;
        }
        route.attempts += 1;
        request.salt = request.salt.wrapping_add(1);
        let (stage, part) = (request.stage, Part::Route(request.route));
        self.trace(stage, part, Happening::Attempted { attempt: 1 });
        self.accept(queue, request.message(self.now, Optional::NONE));
        self.trace(stage, part, Happening::Answered { error: None });
        true
    }

    /// The outcome goes to the request's sender, perhaps before this returns.
    #[inline(always)]
    pub(super) fn open_request(&mut self, request: Request) {
        let id = self.requests.insert(request);
        if let Sender::Slot(slot) = request.sender {
            self.slots[slot].wait = super::Wait::Request(id);
        }
        self.attempt(id);
    }

    #[inline(never)]
    fn attempt(&mut self, id: RequestId) {
        let (now, epoch) = (self.now, self.next_epoch());
        let request = &mut self.requests[id];
        let route = &mut self.routes[request.route];
        request.attempt = request.attempt.saturating_add(1);
        request.salt = request.salt.wrapping_add(1);
        (request.epoch, request.began, request.deadline) = (epoch, now, now + route.spec.timeout);
        // Most calls are accepted on the spot.
        let Some(queue_id) = route.direct_call else { return self.attempt_with_checks(id) };
        let queue = &mut self.queues[queue_id];
        if !queue.accepts_anything() || queue.spec.optional {
            return self.attempt_with_checks(id);
        }
        (request.target, request.status) = (Some(Part::Queue(queue_id)), Status::Waiting);
        let message = request.message(now, Optional::some(id));
        route.attempts += 1;
        route.arm(id, &self.requests, &mut self.calendar);
        let size = self.ledger[message.stage].size;
        self.ledger.hold(message.stage);
        if let Some(replica) = queue.place(now, queue_id, message, size, &mut self.replicas) {
            self.hand_over(queue_id, replica, message);
        }
    }

    #[inline(never)]
    fn attempt_with_checks(&mut self, id: RequestId) {
        let (now, request) = (self.now, &mut self.requests[id]);
        let route = &mut self.routes[request.route];
        request.target = route.next_target();
        let Request { stage, route: route_id, attempt, .. } = *request;
        if route.is_restrained && !self.restrain(id, |it, spec| it.admit(now, spec, attempt == 1)) {
            return self.retry_or_fail(id, Code::OPEN.into());
        }
        self.routes[route_id].attempts += 1;
        self.trace(stage, Part::Route(route_id), Happening::Attempted { attempt });
        let offer = self.submit(id);
        if self.follow(id, offer) {
            self.routes[route_id].arm(id, &self.requests, &mut self.calendar);
        }
    }

    /// Acts on a target's answer, and says whether the attempt is still open.
    #[inline(always)]
    pub(super) fn follow(&mut self, id: RequestId, offer: Offer) -> bool {
        match offer {
            Offer::Called => self.requests[id].status = Status::Waiting,
            Offer::Forgotten => {}
            Offer::Accepted => self.end_attempt(id, Ok(())),
            Offer::Refused(code) => self.end_attempt(id, Err(code.into())),
            Offer::Blocked(blocker) => {
                let request = &mut self.requests[id];
                request.status = Status::Blocked(blocker);
                let Request { stage, route, epoch, .. } = *request;
                self.trace(stage, Part::Route(route), Happening::Blocked);
                self.blocked_on(blocker).push_back((id, epoch));
            }
        }
        matches!(offer, Offer::Called | Offer::Blocked(_))
    }

    /// The request that is still waiting for this copy, if there is one.
    #[inline(always)]
    pub(in crate::engine) fn caller(&self, message: &Message) -> Option<RequestId> {
        let id = { message.caller }.get()?;
        let request = &self.requests[id];
        let is_waiting = request.status == Status::Waiting
            && (request.stage, request.salt) == (message.stage, message.salt)
            && request.subscription == { message.subscription };
        is_waiting.then_some(id)
    }

    #[inline]
    pub(super) fn end_attempt(&mut self, id: RequestId, reply: Reply) {
        let Request { route, sender, began, .. } = self.requests[id];
        let (now, failed) = (self.now, reply.is_err());
        if self.routes[route].is_restrained
            && self.restrain(id, |it, spec| it.record(now, spec, began, failed))
        {
            self.routes[route].breaker_opened.note(now);
        }
        if let Sender::Webhook(webhook) = sender {
            self.webhooks[webhook].note_attempt(now, failed);
        }
        match reply {
            Ok(()) => self.conclude_request(id, Ok(())),
            Err(failure) => self.retry_or_fail(id, failure),
        }
    }

    #[inline(never)]
    fn retry_or_fail(&mut self, id: RequestId, failure: Failure) {
        let Request { stage, route, attempt, salt, .. } = self.requests[id];
        let (spec, code) = (&self.routes[route].spec, failure.code);
        let may_retry = u64::from(attempt) < spec.attempts
            && !failure.is_final
            && spec.retry_on.as_ref().is_none_or(|codes| codes.contains(&code))
            && (!self.routes[route].is_restrained || self.restrain(id, Restraint::allow_retry));
        let retry = may_retry.then(|| {
            let Route { spec, site, .. } = &self.routes[route];
            let draw = site.draw(Purpose::Backoff, self.lineage(stage).copy(salt, 0));
            retry::backoff(&spec.retry, attempt, draw)
        });
        self.trace(stage, Part::Route(route), Happening::AttemptFailed { code, retry });
        let Some(wait) = retry else { return self.conclude_request(id, Err(failure)) };
        let epoch = self.next_epoch();
        let request = &mut self.requests[id];
        (request.status, request.epoch) = (Status::BackingOff, epoch);
        if wait == Span::ZERO {
            self.defer(Action::Retry(id, epoch));
        } else {
            self.routes[route].backoffs.push(&mut self.calendar, self.now + wait, (id, epoch));
        }
    }

    #[inline(always)]
    fn conclude_request(&mut self, id: RequestId, reply: Reply) {
        let Request { stage, route, sender, .. } = self.requests[id];
        let error = reply.err().map(|failure| failure.code);
        self.trace(stage, Part::Route(route), Happening::Answered { error });
        match sender {
            Sender::Source(source) => self.answer_source(source, stage, reply),
            Sender::Slot(slot) => self.answer_slot(slot, id, reply),
            Sender::Webhook(webhook) => self.webhooks[webhook].failed += u64::from(reply.is_err()),
        }
        self.close_request(id);
    }

    #[inline(always)]
    fn answer_source(&mut self, source: SourceId, stage: StageId, reply: Reply) {
        self.ledger.answer(self.now, stage, reply.is_ok());
        self.client_answered(source, self.ledger[stage].item().ordinal);
    }

    /// Ends a request with no word to its sender. A call already made goes on.
    #[inline(always)]
    pub(super) fn close_request(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        request.status = Status::Closed;
        self.ledger.release(self.now, request.stage);
        self.requests.free(id);
    }

    /// A call's copy is gone without a reply. Only a timeout will tell the caller.
    pub(super) fn forget_call(&mut self, id: RequestId, ending: Fate) {
        let request = &mut self.requests[id];
        match request.sender {
            _ if request.deadline != Time::NEVER => {}
            Sender::Slot(_) => request.status = Status::Forgotten,
            Sender::Source(_) => {
                self.ledger.end_copy(request.stage, ending);
                self.close_request(id);
            }
            Sender::Webhook(webhook) => {
                self.webhooks[webhook].failed += 1;
                self.close_request(id);
            }
        }
    }

    /// The last stale holder of a dropped call has gone. It may have replied first.
    pub(in crate::engine) fn forget_if_unanswered(
        &mut self,
        id: RequestId,
        epoch: u32,
        ending: Fate,
    ) {
        if self.requests[id].is_at(epoch) {
            self.forget_call(id, ending);
        }
    }

    pub(in crate::engine) fn on_timeout(&mut self, route: RouteId) {
        let route = &mut self.routes[route];
        let is_live = |&(id, epoch): &_| self.requests[id].is_at(epoch);
        if let Some((id, _)) = route.deadlines.fire(&mut self.calendar, self.now, is_live) {
            route.timeouts.note(self.now);
            self.make_way(id);
            self.end_attempt(id, Err(Code::TIMEOUT.into()));
        }
    }

    pub(in crate::engine) fn on_backoff(&mut self, route: RouteId) {
        let is_live = |&(id, epoch): &_| self.requests[id].is_at(epoch);
        let due = self.routes[route].backoffs.fire(&mut self.calendar, self.now, is_live);
        if let Some((id, _)) = due {
            self.attempt(id);
            self.check_live();
        }
    }

    pub(in crate::engine) fn retry_at_once(&mut self, id: RequestId, epoch: u32) {
        let request = self.requests[id];
        if request.is_at(epoch) {
            self.hop_item(request.stage, Part::Route(request.route));
            self.attempt(id);
        }
    }

    /// Consults the budget and breaker that a request falls under.
    #[inline(never)]
    fn restrain(
        &mut self,
        id: RequestId,
        ask: impl FnOnce(&mut Restraint, &plan::Route) -> bool,
    ) -> bool {
        let request = &self.requests[id];
        let route = &mut self.routes[request.route];
        let scope = match (route.spec.scope, request.sender) {
            (Scope::Key, _) => self.ledger[request.stage].key,
            (Scope::Replica, Sender::Slot(slot)) => self.slots[slot].replica.0,
            _ => 0,
        };
        ask(route.restraints.entry(scope).or_default(), &route.spec)
    }

    #[inline(always)]
    pub(super) fn lineage(&self, stage: StageId) -> Lineage {
        let item = self.ledger[stage].item();
        Lineage::item(self.origins[item.source], item.ordinal)
    }

    pub(in crate::engine) fn open_requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.records().iter().filter(|request| request.status != Status::Closed)
    }

    /// How many open requests have no copy in a queue.
    pub(in crate::engine) fn requests_by_route(&self) -> Map<RouteId, u64> {
        let mut counts = Map::default();
        for request in self.open_requests().filter(|it| it.status != Status::Waiting) {
            *counts.entry(request.route).or_default() += 1;
        }
        counts
    }
}

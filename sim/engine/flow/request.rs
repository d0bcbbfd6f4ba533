//! A send or call: its attempts, timeouts and retries.

use super::target::Offer;
use super::{Blocker, Failure, Reply, Route, SlotId};
use crate::engine::clock::Action;
use crate::engine::{Engine, Fate, Happening, StageId};
use crate::kernel::{Epoch, Lineage, Map, Purpose};
use crate::model::backlog::{Message, RequestId};
use crate::model::retry::{self, Restraint};
use crate::model::subscriptions::Subscription;
use crate::plan::{self, Part, Scope};
use crate::units::*;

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
    pub(super) epoch: Epoch,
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
            epoch: Epoch::default(),
        }
    }

    #[inline(always)]
    fn begin_attempt(&mut self, now: Time, route: &Route) {
        self.attempt = self.attempt.saturating_add(1);
        self.salt = self.salt.wrapping_add(1);
        (self.began, self.deadline) = (now, now + route.spec.timeout);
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
    pub(super) fn is_at(&self, epoch: Epoch) -> bool {
        self.epoch == epoch && self.status != Status::Closed
    }
}

impl Engine<'_> {
    /// Says whether this was a send that was accepted on the spot, as most are. That needs no
    /// record. Any other outcome goes to the request's sender, perhaps before this returns.
    #[inline(always)]
    pub(super) fn make_request(&mut self, mut request: Request) -> bool {
        let route = &mut self.routes[request.route];
        if route.expects_reply() {
            let id = self.open_request(request);
            self.attempt(id, request.stage);
            return false;
        }
        request.begin_attempt(self.now, route);
        request.target = route.next_target();
        let offer = self.offer_attempt(request, Optional::NONE);
        if offer == Offer::Accepted {
            self.note_attempt(request, false);
            let answered = Happening::Answered { error: None };
            self.trace(request.stage, Part::Route(request.route), answered);
        } else {
            request.epoch = self.epoch.advance();
            let id = self.open_request(request);
            self.follow_attempt(id, offer);
        }
        offer == Offer::Accepted
    }

    /// A slot keeps its own hold on the stage. Any other sender passes its hold on.
    #[inline(always)]
    fn open_request(&mut self, request: Request) -> RequestId {
        let id = self.requests.insert(request);
        if let Sender::Slot(slot) = request.sender {
            self.slots[slot].wait = super::Wait::Request(id);
            self.ledger.hold(request.stage);
        }
        id
    }

    #[inline(never)]
    fn attempt(&mut self, id: RequestId, stage: StageId) {
        let (now, epoch) = (self.now, self.epoch.advance());
        let request = &mut self.requests[id];
        let route = &mut self.routes[request.route];
        request.epoch = epoch;
        request.begin_attempt(now, route);
        // Most calls are accepted on the spot.
        let Some(queue_id) = route.direct_call else { return self.attempt_with_checks(id) };
        let queue = &mut self.queues[queue_id];
        if !queue.accepts_anything() || queue.spec.optional {
            return self.attempt_with_checks(id);
        }
        (request.target, request.status) = (Some(Part::Queue(queue_id)), Status::Waiting);
        let message = request.message(now, Optional::some(id));
        let size = self.ledger[stage].size;
        self.ledger.hold(stage);
        route.attempts += 1;
        route.arm(id, &self.requests, &mut self.calendar);
        if let Some(replica) = queue.place(now, queue_id, message, size, &mut self.replicas) {
            self.hand_over(queue_id, replica, message);
        }
    }

    #[inline(never)]
    fn attempt_with_checks(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        let route = &mut self.routes[request.route];
        request.target = route.next_target();
        let (request, caller) = (*request, route.caller(id));
        let offer = self.offer_attempt(request, caller);
        self.follow_attempt(id, offer);
    }

    #[inline(always)]
    fn offer_attempt(&mut self, request: Request, caller: Optional<RequestId>) -> Offer {
        let (now, Request { stage, route: id, attempt, .. }) = (self.now, request);
        if !self.restrain(request, |it, spec| it.admit(now, spec, attempt == 1)).unwrap_or(true) {
            return Offer::Withheld;
        }
        let route = &mut self.routes[id];
        route.attempts += 1;
        let via = route.spec.via;
        self.trace(stage, Part::Route(id), Happening::Attempted { attempt });
        self.submit(request.target, via, request.message(now, caller))
    }

    fn follow_attempt(&mut self, id: RequestId, offer: Offer) {
        if self.follow(id, offer) {
            self.routes[self.requests[id].route].arm(id, &self.requests, &mut self.calendar);
        }
    }

    /// Acts on a target's answer, and says whether the attempt is still open.
    #[inline(always)]
    pub(super) fn follow(&mut self, id: RequestId, offer: Offer) -> bool {
        match offer {
            Offer::Called => self.requests[id].status = Status::Waiting,
            Offer::Forgotten => {}
            Offer::Withheld => self.retry_or_fail(id, Code::OPEN.into()),
            Offer::Accepted => self.end_attempt(id, Ok(())),
            Offer::Refused(code) => self.end_attempt(id, Err(code.into())),
            Offer::Blocked(blocker) => {
                let request = &mut self.requests[id];
                request.status = Status::Blocked(blocker);
                let Request { stage, route, epoch, .. } = *request;
                self.trace(stage, Part::Route(route), Happening::Blocked);
                self.blocked_on(blocker).push_back((id, epoch));
                if let Blocker::Queue(queue) = blocker {
                    self.queues[queue].counts.held_up += 1;
                }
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
        self.note_attempt(self.requests[id], reply.is_err());
        match reply {
            Ok(()) => self.conclude_request(id, Ok(())),
            Err(failure) => self.retry_or_fail(id, failure),
        }
    }

    /// Tells whatever keeps count of failed attempts.
    #[inline(always)]
    fn note_attempt(&mut self, request: Request, failed: bool) {
        let (now, began) = (self.now, request.began);
        if self.restrain(request, |it, spec| it.record(now, spec, began, failed)) == Some(true) {
            self.routes[request.route].breaker_opened.note(now);
        }
        if let Sender::Webhook(webhook) = request.sender {
            self.webhooks[webhook].note_attempt(now, failed);
        }
    }

    #[inline(never)]
    fn retry_or_fail(&mut self, id: RequestId, failure: Failure) {
        let Request { stage, route, attempt, salt, .. } = self.requests[id];
        let (spec, code) = (&self.routes[route].spec, failure.code);
        let may_retry = u64::from(attempt) < spec.attempts
            && !failure.is_final
            && spec.retry_on.as_ref().is_none_or(|codes| codes.contains(&code))
            && self.restrain(self.requests[id], Restraint::allow_retry).unwrap_or(true);
        let retry = may_retry.then(|| {
            let Route { spec, site, .. } = &self.routes[route];
            let draw = site.draw(Purpose::Backoff, self.lineage(stage).copy(salt, 0));
            retry::backoff(&spec.retry, attempt, draw)
        });
        self.trace(stage, Part::Route(route), Happening::AttemptFailed { code, retry });
        let Some(wait) = retry else { return self.conclude_request(id, Err(failure)) };
        let epoch = self.epoch.advance();
        let request = &mut self.requests[id];
        (request.status, request.epoch) = (Status::BackingOff, epoch);
        if wait == Span::ZERO {
            self.defer(Action::Retry(id, epoch));
        } else {
            self.routes[route].backoffs.push(
                &mut self.calendar,
                self.now + wait,
                (id, epoch, stage),
            );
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
    pub(super) fn answer_source(&mut self, source: SourceId, stage: StageId, reply: Reply) {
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
        epoch: Epoch,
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
        let is_live = |&(id, epoch, _): &_| self.requests[id].is_at(epoch);
        let due = self.routes[route].backoffs.fire(&mut self.calendar, self.now, is_live);
        if let Some((id, _, stage)) = due {
            self.retry(id, stage);
            self.check_live();
        }
    }

    pub(in crate::engine) fn retry_at_once(&mut self, id: RequestId, epoch: Epoch) {
        let request = self.requests[id];
        if request.is_at(epoch) {
            self.hop_item(request.stage, Part::Route(request.route));
            self.retry(id, request.stage);
        }
    }

    /// A provider that is off lets its attempt go by.
    #[inline(always)]
    fn retry(&mut self, id: RequestId, stage: StageId) {
        let request = &mut self.requests[id];
        if matches!(request.sender, Sender::Webhook(it) if !self.webhooks[it].is_on(self.now)) {
            request.begin_attempt(self.now, &self.routes[request.route]);
            return self.retry_or_fail(id, Code::DOWN.into());
        }
        self.attempt(id, stage);
    }

    /// Consults the budget and breaker that a request falls under, if there are any.
    #[inline(always)]
    fn restrain(
        &mut self,
        request: Request,
        ask: impl FnOnce(&mut Restraint, &plan::Route) -> bool,
    ) -> Option<bool> {
        let route = Some(&mut self.routes[request.route]).filter(|it| it.is_restrained)?;
        let scope = match (route.spec.scope, request.sender) {
            (Scope::Key, _) => self.ledger[request.stage].key,
            (Scope::Replica, Sender::Slot(slot)) => self.slots[slot].replica.0,
            _ => 0,
        };
        Some(ask(route.restraints.of(scope), &route.spec))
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

//! A call's attempts go out, and their outcomes come back to its sender.

use crate::engine::broker::WebhookCall;
use crate::engine::client::{Call, Retry, Sender, Status};
use crate::engine::compute::Wait;
use crate::engine::protocol::{AttemptId, Blocker, Envelope, Failure, Offer, Reply};
use crate::engine::{Fate, StageId, System, TraceEvent};
use crate::model::backlog::CallId;
use crate::model::subscriptions::Subscription;
use crate::plan::Part;
use crate::units::*;

impl System<'_> {
    /// Returns the outcome of a send that is accepted on the spot, as most are. That needs no record.
    /// Any other outcome goes to the call's sender, perhaps before this returns.
    #[inline(always)]
    pub(super) fn start_call(&mut self, call: Call) -> Option<Reply> {
        if let Some(queue) = self.clients[call.route()].direct_call()
            && self.call_fast(queue, call)
        {
            return None;
        }
        self.start_call_with_checks(call.sender(), call.route(), call.stage(), call.origin())
    }

    /// Most calls are accepted on the spot.
    #[inline(always)]
    fn call_fast(&mut self, queue: QueueId, call: Call) -> bool {
        let mut id = CallId::default();
        let size = self.cx.ledger[call.stage()].size;
        let is_stored = self.store_fast::<false>(
            queue,
            size,
            #[inline(always)]
            |cx, clients| {
                let message;
                (id, message) = clients.open_directly(cx, call, queue);
                message
            },
        );
        if is_stored && let Sender::Task(task, _) = call.sender() {
            self.compute[task].wait_for(Wait::Call(id));
        }
        is_stored
    }

    #[inline(never)]
    fn start_call_with_checks(
        &mut self,
        sender: Sender,
        route: RouteId,
        stage: StageId,
        (salt, subscription): (u32, Subscription),
    ) -> Option<Reply> {
        // Built anew, so that the fast path can keep the call in registers.
        let mut call = Call::new(sender, route, stage, salt).under(subscription);
        if self.clients[call.route()].needs_record() {
            let id = self.open_call(call);
            self.attempt_with_checks(id);
            return None;
        }
        let envelope = self.clients.begin_send(&mut self.cx, &mut call);
        let offer = self.submit_unless_withheld(envelope);
        if offer != Offer::Accepted {
            let id = self.open_call(call);
            self.follow_first_offer(self.clients.latest_attempt(id), offer);
            return None;
        }
        self.note_outcome(&call, None);
        call.trace(&mut self.cx, TraceEvent::Answered { error: None });
        Some(Ok(()))
    }

    #[inline(always)]
    fn open_call(&mut self, call: Call) -> CallId {
        let id = self.clients.open(&mut self.cx, call);
        if let Sender::Task(task, _) = call.sender() {
            self.compute[task].wait_for(Wait::Call(id));
        }
        id
    }

    #[inline(never)]
    fn attempt(&mut self, call: CallId, stage: StageId) {
        if let Some(queue) = self.clients.direct_queue(call)
            && self.store_fast::<false>(
                queue,
                self.cx.ledger[stage].size,
                #[inline(always)]
                |cx, clients| clients.call_directly(cx, call, queue),
            )
        {
            return;
        }
        self.attempt_with_checks(call);
    }

    #[inline(never)]
    fn attempt_with_checks(&mut self, call: CallId) {
        let id = self.clients.begin_attempt(&mut self.cx, call);
        let envelope = self.clients.address(&mut self.cx, id);
        if let Some(envelope) =
            envelope.filter(|_| self.clients[self.clients[call].route()].is_elaborate())
        {
            return self.connect(id, envelope);
        }
        let offer = self.submit_unless_withheld(envelope);
        self.follow_first_offer(id, offer);
    }

    #[inline(always)]
    fn submit_unless_withheld(&mut self, envelope: Option<Envelope>) -> Offer {
        match envelope {
            Some(envelope) => self.submit(envelope),
            None => Offer::Withheld,
        }
    }

    pub(super) fn follow_first_offer(&mut self, id: AttemptId, offer: Offer) {
        self.follow(id, offer);
        if matches!(offer, Offer::Called | Offer::Blocked(_)) {
            self.clients.arm_timeout(&mut self.cx, id);
        }
    }

    /// Acts on a target's answer.
    #[inline(always)]
    pub(super) fn follow(&mut self, id: AttemptId, offer: Offer) {
        match offer {
            Offer::Called => self.clients.set_status(id, Status::Waiting),
            Offer::Forgotten => {}
            Offer::Withheld => self.retry_or_fail(id, Code::OPEN.into()),
            Offer::Accepted => self.end_attempt(id, Ok(())),
            Offer::Refused(code) => self.end_attempt(id, Err(code.into())),
            Offer::Blocked(blocker) => {
                self.clients.set_status(id, Status::Blocked(blocker));
                self.clients[id.call].trace(&mut self.cx, TraceEvent::Blocked);
                match blocker {
                    Blocker::Queue(queue) => self.broker[queue].block(id),
                    Blocker::Host(host) => self.shared[host].block(id),
                }
            }
        }
    }

    #[inline]
    pub(super) fn end_attempt(&mut self, id: AttemptId, reply: Reply) {
        match reply {
            Ok(()) => self.succeed(id),
            Err(failure) => self.fail_attempt(id, failure),
        }
    }

    #[inline(always)]
    fn fail_attempt(&mut self, id: AttemptId, failure: Failure) {
        if self.clients[id.call].has_extras() {
            return self.end_attempt_with_extras(id, Err(failure));
        }
        self.note_outcome(&{ self.clients[id.call] }, Some(failure.code));
        self.retry_or_fail(id, failure);
    }

    #[inline(always)]
    pub(super) fn succeed(&mut self, id: AttemptId) {
        // Most have nothing to tell but their task.
        if let Some(task) = self.clients.close_if_plain(&mut self.cx, id.call) {
            return self.compute[task].resume(&mut self.cx, task, Ok(()));
        }
        if self.clients[id.call].has_extras() {
            return self.end_attempt_with_extras(id, Ok(()));
        }
        self.note_outcome(&{ self.clients[id.call] }, None);
        self.end_call(id.call, Ok(()));
    }

    /// Tells whatever keeps count of failed attempts.
    #[inline(always)]
    pub(super) fn note_outcome(&mut self, call: &Call, error: Option<Code>) {
        self.clients.note_outcome(&self.cx, call, error.is_some());
        if let Sender::Webhook(webhook) = call.sender() {
            self.broker[webhook].note_attempt(self.cx.now, error);
        }
    }

    #[inline(never)]
    pub(super) fn retry_or_fail(&mut self, id: AttemptId, failure: Failure) {
        if self.clients.retry(&mut self.cx, id, failure) == Retry::GivenUp {
            self.end_call(id.call, Err(failure));
        }
    }

    #[inline(always)]
    pub(super) fn end_call(&mut self, id: CallId, reply: Reply) {
        let call = &self.clients[id];
        let (stage, sender, error) = (call.stage(), call.sender(), reply.err().map(|it| it.code));
        call.trace(&mut self.cx, TraceEvent::Answered { error });
        match sender {
            Sender::Source(source) => self.answer_source(source, stage, reply),
            Sender::Task(task, _) => self.answer_task(task, id, reply),
            Sender::Webhook(webhook) if reply.is_err() => {
                self.broker[webhook].note_given_up(self.cx.now)
            }
            Sender::Webhook(_) => {}
        }
        self.close_call(id);
    }

    /// Ends a call with no word to its sender.
    #[inline(always)]
    pub(super) fn close_call(&mut self, id: CallId) {
        if self.clients[id].has_extras() {
            self.let_go(id, None);
            self.clients.free_extras(id);
        }
        self.clients.close(&mut self.cx, id);
    }

    /// An attempt's copy is gone without a reply. Only a timeout will tell the caller.
    pub(super) fn forget(&mut self, id: AttemptId, ending: Fate) {
        let call = &self.clients[id.call];
        match call.sender() {
            _ if call.deadline() != Time::NEVER => return,
            _ if self.clients.is_racing(id.call) => return self.forget_rival(id.call, ending),
            Sender::Task(..) => return self.clients.set_status(id, Status::Forgotten),
            Sender::Source(_) => self.cx.ledger.end_copy(call.stage(), ending),
            Sender::Webhook(webhook) => self.broker[webhook].note_given_up(self.cx.now),
        }
        self.close_call(id.call);
    }

    /// The last stale holder of a dropped call has gone. It may have replied first.
    pub(super) fn forget_if_unanswered(&mut self, id: AttemptId, ending: Fate) {
        if self.clients[id.call].is_at(id) {
            self.forget(id, ending);
        }
    }

    #[inline(always)]
    pub(super) fn on_timeout(&mut self, route: RouteId) {
        if let Some(id) = self.clients.on_timeout(&mut self.cx, route) {
            self.cancel_work(id.call);
            self.fail_attempt(id, Code::TIMEOUT.into());
        }
    }

    #[inline(always)]
    pub(super) fn on_backoff(&mut self, route: RouteId) {
        if let Some((call, stage)) = self.clients.on_backoff(&mut self.cx, route) {
            self.retry(call, stage);
            self.cx.check_copies();
        }
    }

    pub(super) fn retry_at_once(&mut self, id: AttemptId) {
        let call = self.clients[id.call];
        if call.is_at(id) {
            self.cx.hop_item(call.stage(), Part::Route(call.route()));
            self.retry(id.call, call.stage());
        }
    }

    /// A provider that is off lets its attempt go by.
    #[inline(always)]
    fn retry(&mut self, call: CallId, stage: StageId) {
        if self.clients[call].has_extras() && self.clients.is_past_deadline(self.cx.now, call) {
            let route = self.clients[call].route();
            self.clients[route].note_deadline_passed(self.cx.now);
            return self.end_call(call, Err(Code::TIMEOUT.into()));
        }
        if matches!(self.clients[call].sender(), Sender::Webhook(it) if !self.broker[it].is_on(self.cx.now))
        {
            let id = self.clients.begin_attempt(&mut self.cx, call);
            return self.retry_or_fail(id, Code::DOWN.into());
        }
        self.attempt(call, stage);
    }

    pub(super) fn on_fanout(&mut self, id: WebhookId) {
        if let Some(WebhookCall { route, stage, salt, subscription }) =
            self.broker[id].on_fanout(&mut self.cx)
        {
            self.start_call(Call::new(Sender::Webhook(id), route, stage, salt).under(subscription));
            self.cx.check_copies();
        }
    }
}

//! Offers one attempt to its queue, topic or webhook, or finds what it must wait for.

use std::collections::VecDeque;

use crate::engine::broker::Refusal;
use crate::engine::client::Status;
use crate::engine::protocol::{AttemptId, Blocker, Envelope, Offer};
use crate::engine::{Fate, Need, StageId, System, TraceEvent};
use crate::model::backlog::{CallId, Message};
use crate::model::ledger::Branch;
use crate::plan::Part;
use crate::units::*;

impl System<'_> {
    #[inline(always)]
    pub(super) fn submit(&mut self, envelope: Envelope) -> Offer {
        if let Envelope { target: Some(Part::Queue(queue)), via: None, message, .. } = envelope
            // A worker that cancels must find the caller waiting as the run starts.
&& !(message.is_call() && self.compute.may_cancel()) && self.accept_fast(queue, message)
        {
            return if message.is_call() { Offer::Called } else { Offer::Accepted };
        }
        self.submit_with_checks(envelope)
    }

    #[inline(never)]
    fn submit_with_checks(&mut self, envelope: Envelope) -> Offer {
        let Envelope { target, via, message, .. } = envelope;
        if let Some(host) = via.filter(|&host| self.shared[host].stalls_connections()) {
            return Offer::Blocked(Blocker::Host(host));
        }
        let unawaited = Message { caller: Optional::NONE, ..message };
        match target {
            // A delayed copy is balanced once it is due.
            Some(Part::Queue(front))
                if self.broker[front].is_balanced() && { message.since } <= self.cx.now =>
            {
                return self.offer_to_replica(front, &envelope);
            }
            Some(Part::Queue(queue)) => return self.offer(queue, &envelope),
            Some(Part::Topic(id)) => {
                return self.publish(id, &Envelope { message: unawaited, ..envelope });
            }
            Some(Part::Webhook(id)) => self.broker[id].accept(&mut self.cx, unawaited),
            _ => return Offer::Refused(Code::DOWN),
        }
        Offer::Accepted
    }

    #[inline(always)]
    fn offer(&mut self, queue: QueueId, envelope @ &Envelope { message, .. }: &Envelope) -> Offer {
        match (self.admit(queue, envelope), { message.caller }.get()) {
            (Err(refusal), _) => self.broker[queue].refuse(self.cx.now, refusal),
            (Ok(()), Some(caller)) => self.accept_call(queue, caller, message),
            (Ok(()), None) => {
                self.accept(queue, message);
                Offer::Accepted
            }
        }
    }

    /// A call keeps its seat until its attempt ends. A send's outcome is known at once.
    #[inline(never)]
    fn offer_to_replica(&mut self, front: QueueId, envelope: &Envelope) -> Offer {
        let (queue, seat) = match self.balance(front, &envelope.message) {
            Ok(choice) => choice,
            Err(refusal) => return self.broker[front].refuse(self.cx.now, refusal),
        };
        let (Some(seat), caller) = (seat, { envelope.message.caller }.get()) else {
            return self.offer(queue, envelope);
        };
        if let Some(call) = caller {
            let earlier = self.clients.holds_mut(call).seat.replace((front, seat));
            earlier.inspect(|&(front, seat)| self.clients.balancer_mut(front).uncommit(seat));
            self.clients.balancer_mut(front).commit(seat);
        }
        let offer = self.offer(queue, envelope);
        if caller.is_none() && !matches!(offer, Offer::Blocked(_)) {
            self.clients.balancer_mut(front).note_outcome(
                &mut self.cx,
                seat,
                offer != Offer::Accepted,
            );
        }
        offer
    }

    /// Whether the queue would take the envelope's copy from its sender.
    #[inline(always)]
    fn admit(&mut self, id: QueueId, envelope: &Envelope) -> Result<(), Refusal> {
        let is_ahead =
            |it: AttemptId| envelope.first_at != Some(id) && self.clients[it.call].is_at(it);
        let (stage, is_blocked) = (&self.cx.ledger[envelope.message.stage], |host: HostId| {
            self.shared[host].is_blocked()
        });
        let queue = &self.broker[id];
        queue.check_limits(self.cx.now, stage.size)?;
        if envelope.message.is_call() && queue.turns_away(stage, || self.compute.has_room_at(id)) {
            return Err(Refusal::Full);
        }
        queue.admit(stage, envelope.via, is_ahead, is_blocked, || self.compute.has_room_at(id))
    }

    /// The queue may shed or drop the copy as it takes it, so the caller must be waiting by then.
    fn accept_call(&mut self, queue: QueueId, call: CallId, message: Message) -> Offer {
        self.clients.set_status(self.clients.latest_attempt(call), Status::Waiting);
        self.cx.ledger.hold(message.stage);
        self.accept(queue, message);
        self.cx.release(message.stage);
        if self.clients[call].status() == Status::Waiting {
            Offer::Called
        } else {
            Offer::Forgotten
        }
    }

    /// Every queue that accepts gets its copy, even when another refuses and the sender sees an
    /// error. One that blocks holds up the whole attempt.
    #[inline(never)]
    fn publish(&mut self, id: TopicId, envelope: &Envelope) -> Offer {
        let (spec, now, hub) = (self.broker[id].spec(), self.cx.now, envelope.message.stage);
        let (is_atomic, bindings) = (spec.atomic, 0..spec.queues.len());
        if !spec.enabled {
            return Offer::Refused(Code::DOWN);
        }
        let size = self.cx.ledger[hub].size;
        let is_decisive = |refusal: &Refusal| is_atomic || matches!(refusal, Refusal::Wait(_));
        // What a balancer chose for each queue that has one, in order. They choose last, so that a publisher
        // that another queue holds up takes no turn.
        let mut choices = VecDeque::new();
        for position in bindings.clone() {
            match self.broker.bound_queue(id, position).filter(|&it| !self.takes_at_once(it, size))
            {
                Some(queue) if self.broker[queue].is_balanced() => {
                    choices.push_back((queue, Ok(())))
                }
                Some(queue)
                    if let Some(refusal) =
                        self.admit(queue, envelope).err().filter(is_decisive) =>
                {
                    return self.broker[queue].refuse(now, refusal);
                }
                _ => {}
            }
        }
        for (queue, choice) in &mut choices {
            *choice = self.balance(*queue, &envelope.message).map(|(own, _)| *queue = own);
            if let Some(refusal) =
                choice.and_then(|()| self.admit(*queue, envelope)).err().filter(is_decisive)
            {
                return self.broker[*queue].refuse(now, refusal);
            }
        }
        self.broker[id].note_send();
        let (is_rerun, mut offer, mut has_reached) =
            (self.cx.ledger.has_children(hub), Offer::Accepted, false);
        for position in bindings {
            let Some(front) = self.broker.bound_queue(id, position) else { continue };
            let is_balanced = self.broker[front].is_balanced();
            let (queue, choice) = choices.pop_front_if(|_| is_balanced).unwrap_or((front, Ok(())));
            let admit = |()| {
                if self.takes_at_once(queue, size) { Ok(()) } else { self.admit(queue, envelope) }
            };
            match choice.and_then(admit) {
                // What blocks only now was filled by this very item, which is let through.
                Ok(()) | Err(Refusal::Wait(_)) => {
                    let stage = self.cx.copy_stage(hub, Branch::binding(front), Part::Topic(id));
                    let message = Message { stage, ..envelope.message };
                    if !self.accept_fast(queue, message) {
                        self.accept(queue, message);
                    }
                    has_reached = true;
                }
                Err(refusal) => offer = self.broker[queue].refuse(now, refusal),
            }
        }
        if has_reached {
            self.cx.ledger.make_good(now, hub);
        } else if offer == Offer::Accepted && !is_rerun {
            self.lose_unsent(hub, Need::Required, Part::Topic(id));
        }
        offer
    }

    /// A send failed and its sender went on regardless, so what did not arrive is lost unless a
    /// rerun sends it.
    pub(super) fn pass_over(&mut self, stage: StageId, route: RouteId, target: Option<Part>) {
        match target {
            Some(Part::Queue(_)) if self.clients[route].spec().waits => {}
            Some(Part::Queue(id)) => {
                self.lose_unsent(stage, self.broker[id].need(), Part::Queue(id))
            }
            Some(Part::Topic(topic)) => {
                for position in 0..self.broker[topic].spec().queues.len() {
                    let Some(id) = self.broker.bound_queue(topic, position) else { continue };
                    let child = self.cx.copy_stage(stage, Branch::binding(id), Part::Topic(topic));
                    self.lose_unsent(child, self.broker[id].need(), Part::Queue(id));
                }
            }
            _ => self.lose_unsent(stage, Need::Required, Part::Route(route)),
        }
    }

    fn lose_unsent(&mut self, stage: StageId, need: Need, at: Part) {
        self.cx.trace(stage, at, TraceEvent::Unsent { need });
        self.cx.ledger.note_unsent(self.cx.now, stage, need, Fate::LostRefused);
    }

    /// Lets waiting senders through in order, until one is held up by the same thing again.
    pub(super) fn unblock(&mut self, blocker: Blocker) {
        while let Some(id) = match blocker {
            Blocker::Queue(queue) => self.broker[queue].take_blocked(),
            Blocker::Host(host) => self.shared[host].take_blocked(),
        } {
            let Some(envelope) = self.clients.held_envelope(&self.cx, id, Status::Blocked(blocker))
            else {
                continue;
            };
            let offer = match blocker {
                Blocker::Queue(queue) => self.resubmit(queue, true, envelope),
                Blocker::Host(_) => self.submit_with_checks(envelope),
            };
            match blocker {
                _ if offer != Offer::Blocked(blocker) => self.follow(id, offer),
                Blocker::Queue(queue) => return self.broker[queue].block_again(id),
                Blocker::Host(host) => return self.shared[host].block_again(id),
            }
        }
    }

    /// Each publisher that a queue holds up tries again, and keeps its place if it is held up still.
    pub(super) fn republish(&mut self, topic: TopicId) {
        let lines = self.broker.queue_ids();
        let waiting =
            lines.flat_map(|queue| self.broker[queue].blocked().map(move |id| (queue, id)));
        for (queue, id) in waiting.collect::<Vec<_>>() {
            let blocker = Blocker::Queue(queue);
            let envelope = self.clients.held_envelope(&self.cx, id, Status::Blocked(blocker));
            let Some(envelope) = envelope.filter(|it| it.target == Some(Part::Topic(topic))) else {
                continue;
            };
            let first = self.broker[queue].blocked().find(|&it| self.clients[it.call].is_at(it));
            let offer = self.resubmit(queue, first == Some(id), envelope);
            if offer != Offer::Blocked(blocker) {
                self.broker[queue].leave_line(id);
                self.follow(id, offer);
                self.broker[queue].offer_room(&mut self.cx);
            }
        }
    }

    /// For a sender that the queue has blocked.
    fn resubmit(&mut self, queue: QueueId, is_first: bool, envelope: Envelope) -> Offer {
        let answered = self.broker[queue].answered();
        // It has been committed to this replica.
        let is_its = envelope.target == Some(Part::Queue(self.broker[queue].front()))
            && !self.broker[queue].is_forwarding();
        let target = if is_its { Some(Part::Queue(queue)) } else { envelope.target };
        if let Some(call) =
            { envelope.message.caller }.get().filter(|&it| !is_its && self.clients[it].has_extras())
        {
            let seat = self.clients.holds_mut(call).seat.take();
            seat.inspect(|&(front, seat)| self.clients.balancer_mut(front).uncommit(seat));
        }
        let offer = self.submit_with_checks(Envelope {
            target,
            first_at: is_first.then_some(queue),
            ..envelope
        });
        self.broker[queue].note_retried(answered);
        offer
    }
}

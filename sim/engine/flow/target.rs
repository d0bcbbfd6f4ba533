//! Offers one attempt to its queue, topic or webhook, or finds what it must wait for.

use std::collections::VecDeque;

use super::queue::Refusal;
use super::{Request, Status};
use crate::engine::clock::Action;
use crate::engine::{Engine, Fate, Happening, Need, Setup, StageId};
use crate::kernel::Epoch;
use crate::model::backlog::{Message, RequestId};
use crate::model::ledger::{Branch, Stage};
use crate::plan::{self, Part};
use crate::units::*;

pub struct Topic {
    pub spec: plan::Topic,
    pub sends: u64,
}

impl Topic {
    pub fn new(setup: &Setup, id: TopicId) -> Topic {
        Topic { spec: setup.plan.topics[id].clone(), sends: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    Accepted,
    /// Accepted, with a reply to come.
    Called,
    /// Accepted and dropped at once, with no timeout to tell the caller.
    Forgotten,
    /// Never made, because a breaker is open.
    Withheld,
    Refused(Code),
    Blocked(Blocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    Queue(QueueId),
    Host(HostId),
}

impl Engine<'_> {
    /// Offers a copy from a sender that is connected to `via`.
    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        target: Option<Part>,
        via: Option<HostId>,
        message: Message,
    ) -> Offer {
        if let Some(Part::Queue(queue)) = target
            && via.is_none()
            && self.queues[queue].accepts_anything()
        {
            self.accept(queue, message);
            return if message.is_call() { Offer::Called } else { Offer::Accepted };
        }
        self.submit_with_checks(target, via, message)
    }

    #[inline(never)]
    fn submit_with_checks(
        &mut self,
        target: Option<Part>,
        via: Option<HostId>,
        message: Message,
    ) -> Offer {
        if let Some(host) = via.filter(|&host| self.hosts[host].stalls_connections()) {
            return Offer::Blocked(Blocker::Host(host));
        }
        let unawaited = Message { caller: Optional::NONE, ..message };
        match target {
            Some(Part::Queue(queue)) => {
                match (self.admission(queue, message.stage, via), { message.caller }.get()) {
                    (Err(refusal), _) => self.refuse(queue, refusal),
                    (Ok(()), Some(caller)) => self.call(caller, queue, message),
                    (Ok(()), None) => {
                        self.accept_with_checks(queue, message);
                        Offer::Accepted
                    }
                }
            }
            Some(Part::Topic(topic)) => self.publish(topic, unawaited, via),
            Some(Part::Webhook(webhook)) => self.announce(webhook, unawaited),
            _ => Offer::Refused(Code::DOWN),
        }
    }

    /// The queue may shed or drop the copy as it takes it, so the caller must be waiting by then.
    fn call(&mut self, id: RequestId, queue: QueueId, message: Message) -> Offer {
        self.requests[id].status = Status::Waiting;
        self.ledger.hold(message.stage);
        self.accept_with_checks(queue, message);
        self.ledger.release(self.now, message.stage);
        if self.requests[id].status == Status::Waiting { Offer::Called } else { Offer::Forgotten }
    }

    /// Every queue that accepts gets its copy, even when another refuses and the sender sees an
    /// error. One that blocks holds up the whole attempt.
    #[inline(never)]
    fn publish(&mut self, id: TopicId, message: Message, via: Option<HostId>) -> Offer {
        let plan::Topic { enabled, atomic, queues, .. } = &self.topics[id].spec;
        let (atomic, bindings, hub) = (*atomic, 0..queues.len(), message.stage);
        if !enabled {
            return Offer::Refused(Code::DOWN);
        }
        for position in bindings.clone() {
            let Some(queue) = self.bound_queue(id, position) else { continue };
            match self.admission(queue, hub, via) {
                Err(refusal @ Refusal::Wait(_)) => return self.refuse(queue, refusal),
                Err(refusal) if atomic => return self.refuse(queue, refusal),
                _ => {}
            }
        }
        self.topics[id].sends += 1;
        let is_first = !self.ledger.has_children(hub);
        let (mut offer, mut has_reached) = (None, false);
        for position in bindings {
            let Some(queue) = self.bound_queue(id, position) else { continue };
            match self.admission(queue, hub, via) {
                // What blocks only now was filled by this very item, which is let through.
                Ok(()) | Err(Refusal::Wait(_)) => {
                    let stage = self.child(hub, Branch::binding(queue), is_first, Part::Topic(id));
                    if self.queues[queue].accepts_anything() {
                        self.accept(queue, Message { stage, ..message });
                    } else {
                        self.accept_with_checks(queue, Message { stage, ..message });
                    }
                    offer.get_or_insert(Offer::Accepted);
                    has_reached = true;
                }
                Err(refusal) => offer = Some(self.refuse(queue, refusal)),
            }
        }
        if has_reached {
            self.ledger.make_good(self.now, hub);
        }
        offer.unwrap_or_else(|| {
            if !self.ledger.has_children(hub) {
                self.forsake_stage(hub, Need::Required, Part::Topic(id));
            }
            Offer::Accepted
        })
    }

    #[inline(always)]
    fn bound_queue(&self, topic: TopicId, position: usize) -> Option<QueueId> {
        self.topics[topic].spec.queues[position].queue().filter(|&id| self.queues[id].is_bound())
    }

    /// The child of `parent` with the same size and key, made if need be.
    pub(super) fn child(
        &mut self,
        parent: StageId,
        branch: Branch,
        is_new: bool,
        at: Part,
    ) -> StageId {
        let Stage { size, key, .. } = self.ledger[parent];
        self.child_as(parent, branch, is_new, at, (size, key))
    }

    #[inline(always)]
    pub(super) fn child_as(
        &mut self,
        parent: StageId,
        branch: Branch,
        is_new: bool,
        at: Part,
        (size, key): (Bytes, u32),
    ) -> StageId {
        let known = if is_new { None } else { self.ledger.rejoin(parent, branch) };
        let stage = known.unwrap_or_else(|| self.ledger.branch(parent, branch, size, key));
        self.trace(stage, at, Happening::Branched { parent, rejoined: known.is_some() });
        stage
    }

    /// A send failed and its sender went on regardless, so what did not arrive is lost unless a
    /// rerun sends it.
    pub(super) fn forsake(&mut self, Request { stage, target, route, .. }: Request) {
        match target {
            Some(Part::Queue(_)) if self.routes[route].spec.waits => {}
            Some(Part::Queue(id)) => {
                self.forsake_stage(stage, self.queues[id].need(), Part::Queue(id))
            }
            Some(Part::Topic(topic)) => {
                for position in 0..self.topics[topic].spec.queues.len() {
                    let Some(id) = self.bound_queue(topic, position) else { continue };
                    let child = self.child(stage, Branch::binding(id), false, Part::Topic(topic));
                    self.forsake_stage(child, self.queues[id].need(), Part::Queue(id));
                }
            }
            _ => self.forsake_stage(stage, Need::Required, Part::Route(route)),
        }
    }

    fn forsake_stage(&mut self, stage: StageId, need: Need, at: Part) {
        self.trace(stage, at, Happening::Forsaken { need });
        self.ledger.forsake(self.now, stage, need, Fate::LostRefused);
    }

    pub(super) fn blocked_on(&mut self, blocker: Blocker) -> &mut VecDeque<(RequestId, Epoch)> {
        match blocker {
            Blocker::Queue(queue) => &mut self.queues[queue].blocked,
            Blocker::Host(host) => &mut self.hosts[host].blocked,
        }
    }

    /// A sender that gives up may have been all that held up those behind it.
    pub(super) fn make_way(&mut self, id: RequestId) {
        if let Status::Blocked(blocker) = self.requests[id].status {
            self.defer(Action::Unblock(blocker));
        }
    }

    /// Lets waiting senders through in order, until one is held up by the same thing again.
    pub(in crate::engine) fn unblock(&mut self, blocker: Blocker) {
        while let Some((id, epoch)) = self.blocked_on(blocker).pop_front() {
            let request = &self.requests[id];
            if !request.is_at(epoch) || request.status != Status::Blocked(blocker) {
                continue;
            }
            let route = &self.routes[request.route];
            let message = request.message(self.now, route.caller(id));
            let (target, via) = (request.target, route.spec.via);
            let seen = |it: &Self| match blocker {
                Blocker::Queue(queue) => {
                    it.queues[queue].counts.sends + it.queues[queue].counts.rejected
                }
                Blocker::Host(_) => 0,
            };
            let before = seen(self);
            self.unblocking = if let Blocker::Queue(queue) = blocker { Some(queue) } else { None };
            let offer = self.submit_with_checks(target, via, message);
            self.unblocking = None;
            if let Blocker::Queue(queue) = blocker {
                self.queues[queue].counts.held_up -= u64::from(seen(self) > before);
            }
            if offer == Offer::Blocked(blocker) {
                return self.blocked_on(blocker).push_front((id, epoch));
            }
            self.follow(id, offer);
        }
    }
}

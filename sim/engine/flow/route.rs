//! The place where a source, step or webhook sends or calls, and what it remembers.

use super::Request;
use crate::engine::clock::Event;
use crate::engine::{Setup, StageId};
use crate::kernel::{Calendar, Epoch, Lane, Phase, Site, Slab};
use crate::model::backlog::RequestId;
use crate::model::gauge::Occurrences;
use crate::model::retry::{Restraint, Restraints};
use crate::plan::{self, Part};
use crate::units::*;

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Route {
    /// Its one queue, if nothing can stand between a sender and that queue: for a send, and for a
    /// call that is not being traced.
    pub direct_send: Option<QueueId>,
    pub(super) direct_call: Option<QueueId>,
    pub attempts: u64,
    pub(super) is_restrained: bool,

    pub spec: plan::Route,
    pub(super) site: Site,
    turn: usize,
    pub(super) restraints: Restraints,
    pub(super) deadlines: Lane<(RequestId, Epoch), Event>,
    /// With their stages, so that both records can be fetched at once.
    pub(super) backoffs: Lane<(RequestId, Epoch, StageId), Event>,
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
            restraints: Restraints::default(),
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

    /// Whom the copy of this request must answer.
    #[inline(always)]
    pub(super) fn caller(&self, id: RequestId) -> Optional<RequestId> {
        if self.spec.waits { Optional::some(id) } else { Optional::NONE }
    }

    #[inline(always)]
    pub(super) fn upcoming_target(&self) -> Option<Part> {
        self.spec.targets.get(self.turn).or(self.spec.targets.first()).copied()
    }

    /// Targets take turns.
    #[inline(always)]
    pub(super) fn next_target(&mut self) -> Option<Part> {
        let (target, count) = (self.upcoming_target(), self.spec.targets.len());
        if count > 1 {
            self.turn = if self.turn < count { self.turn + 1 } else { 1 };
        }
        target
    }

    /// Only a queue replies. A call to anything else is over once it is accepted.
    #[inline(always)]
    pub(super) fn expects_reply(&self) -> bool {
        self.direct_call.is_some()
            || self.spec.waits && matches!(self.upcoming_target(), Some(Part::Queue(_)))
    }

    #[inline(always)]
    pub(super) fn arm(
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

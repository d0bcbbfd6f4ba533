//! The place where a source, step or webhook sends or calls, and what it remembers.

use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::protocol::AttemptId;
use crate::engine::setup::Setup;
use crate::kernel::{Lane, Phase, Site};
use crate::metric::MomentKind;
use crate::model::gauge::Occurrences;
use crate::model::ledger::StageId;
use crate::model::retry::{Throttle, Throttles};
use crate::plan::{self, Keyed, Part};
use crate::units::*;

// The first fields are those that every item touches, laid out to share cache lines.
#[repr(C, align(64))]
pub struct Route {
    /// Its one queue, if nothing can stand between a sender and that queue: for a send, and for a
    /// call that is not being traced.
    pub(super) direct_send: Option<QueueId>,
    pub(super) direct_call: Option<QueueId>,
    pub(super) attempts: u64,
    /// Whether it has a retry budget or a breaker.
    pub(super) is_throttled: bool,

    pub(super) spec: plan::Route,
    pub(super) site: Site,
    turn: usize,
    pub(super) throttles: Throttles,
    pub(super) deadlines: Lane<AttemptId, Event>,
    /// The attempts to come, with their stages so that both records can be fetched at once.
    pub(super) backoffs: Lane<(AttemptId, StageId), Event>,
    pub(super) timeouts: Occurrences,
    pub(super) breaker_opened: Occurrences,
}

impl Route {
    pub(super) fn new(setup: &Setup, id: RouteId) -> Route {
        let part = Part::Route(id);
        Route {
            spec: setup.plan.routes[id].clone(),
            site: setup.site(part),
            direct_send: None,
            direct_call: None,
            turn: 0,
            throttles: Throttles::default(),
            is_throttled: false,
            deadlines: setup.lane(part, Phase::Expiry, Event::Timeout(id)),
            backoffs: setup.lane(part, Phase::Arrival, Event::Backoff(id)),
            attempts: 0,
            timeouts: Occurrences::default(),
            breaker_opened: Occurrences::default(),
        }
    }

    pub fn spec(&self) -> &plan::Route {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn reconfigure(&mut self, cx: &Context) {
        self.is_throttled = Throttle::is_needed(&self.spec);
        let direct = match *self.spec.targets {
            [Part::Queue(queue)] if !self.is_throttled && self.spec.via.is_none() => Some(queue),
            _ => None,
        };
        self.direct_send = direct.filter(|_| !self.spec.waits);
        self.direct_call = direct.filter(|_| self.spec.waits && !cx.is_traced());
    }

    #[inline(always)]
    pub fn direct_send(&self) -> Option<QueueId> {
        self.direct_send
    }

    /// Only a queue replies. A call to anything else is over once it is accepted.
    #[inline(always)]
    pub fn expects_reply(&self) -> bool {
        self.direct_call.is_some()
            || self.spec.waits && matches!(self.upcoming_target(), Some(Part::Queue(_)))
    }

    #[inline(always)]
    fn upcoming_target(&self) -> Option<Part> {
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

    pub fn attempts(&self) -> u64 {
        self.attempts
    }

    pub fn timeouts(&self) -> u64 {
        self.timeouts.count
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        vec![
            (MomentKind::TimedOut, self.timeouts),
            (MomentKind::BreakerOpened, self.breaker_opened),
        ]
    }
}

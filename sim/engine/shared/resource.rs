//! Tasks taking, waiting for and giving back the units of a resource.

use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::protocol::TaskId;
use crate::engine::setup::Setup;
use crate::kernel::{Lane, Phase};
use crate::metric::{MomentKind, ResourceStat};
use crate::model::gauge::{Occurrences, Peak};
use crate::model::ledger::Stage;
use crate::model::resource::{self, Ticket};
use crate::plan::{self, Keyed, Part, ResourceBy};
use crate::units::*;

pub struct Resource {
    spec: plan::Resource,
    stock: resource::Resource<TaskId>,
    /// The keys whose next token is due.
    refills: Lane<u32, Event>,
    requests: u64,
    acquired: u64,
    timeouts: Occurrences,
    in_use: u64,
    in_use_peak: Peak,
    waiting: u64,
    waiting_peak: Peak,
}

/// A resource's answer to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Acquire {
    Granted,
    Refused,
    Queued(Ticket),
}

impl Resource {
    pub(super) fn new(setup: &Setup, id: ResourceId) -> Resource {
        let spec = setup.plan.resources[id].clone();
        Resource {
            stock: resource::Resource::new(&spec),
            refills: setup.lane(Part::Resource(id), Phase::Expiry, Event::Token(id)),
            requests: 0,
            acquired: 0,
            timeouts: Occurrences::default(),
            in_use: 0,
            in_use_peak: Peak::default(),
            waiting: 0,
            waiting_peak: Peak::default(),
            spec,
        }
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    /// Returns the keys whose lines may now move.
    pub fn reconfigure(&mut self, now: Time) -> Vec<u32> {
        self.stock.configure(now, &self.spec);
        self.stock.keys()
    }

    /// Which of its pools or buckets an item uses.
    #[inline(always)]
    pub fn key_for(&self, stage: &Stage) -> u32 {
        match self.spec.by {
            ResourceBy::All => 0,
            ResourceBy::Key => stage.key,
        }
    }

    /// Whether what it grants is to be given back. A bucket's tokens are not.
    #[inline(always)]
    pub fn lends(&self) -> bool {
        !self.stock.is_bucket()
    }

    #[inline]
    pub fn acquire(&mut self, cx: &mut Context, key: u32, task: TaskId, patience: Span) -> Acquire {
        self.requests += 1;
        if self.stock.try_acquire(cx.now, key) {
            self.count_grant();
            return Acquire::Granted;
        }
        if patience == Span::ZERO {
            self.note_timeout(cx.now);
            return Acquire::Refused;
        }
        let ticket = self.stock.wait(key, task);
        self.waiting += 1;
        self.waiting_peak.note(self.waiting);
        if self.stock.waiting(key) == 1 {
            self.await_token(cx, key);
        }
        Acquire::Queued(ticket)
    }

    /// Gives a unit to the first in a line, if there are both.
    #[inline(always)]
    pub fn grant(&mut self, now: Time, key: u32) -> Option<TaskId> {
        let task = (self.waiting > 0).then(|| self.stock.grant(now, key))??;
        self.waiting -= 1;
        self.count_grant();
        Some(task)
    }

    #[inline(always)]
    fn count_grant(&mut self) {
        self.acquired += 1;
        self.in_use += u64::from(self.lends());
        self.in_use_peak.note(self.in_use);
    }

    #[inline]
    pub fn release(&mut self, key: u32) {
        self.in_use -= 1;
        self.stock.release(key);
    }

    pub fn leave_line(&mut self, key: u32, ticket: Ticket) {
        self.stock.give_up(key, ticket);
        self.waiting -= 1;
    }

    pub fn note_timeout(&mut self, now: Time) {
        self.timeouts.note(now);
    }

    /// Sets a timer for when a bucket will have a token for the first in this line.
    pub fn await_token(&mut self, cx: &mut Context, key: u32) {
        if let Some(due) = self.stock.next_token(key) {
            self.refills.push(&mut cx.calendar, due.max(cx.now), key);
        }
    }

    /// The key whose token is due.
    pub fn on_token(&mut self, cx: &mut Context) -> Option<u32> {
        self.refills.fire(&mut cx.calendar, cx.now, |_| true)
    }

    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn read(&self, stat: ResourceStat) -> u64 {
        match stat {
            ResourceStat::Acquired => self.acquired,
            ResourceStat::Timeouts => self.timeouts.count,
            ResourceStat::InUse => self.in_use,
            ResourceStat::InUseMax => self.in_use_peak.overall(),
            ResourceStat::Waiting => self.waiting,
            ResourceStat::WaitingMax => self.waiting_peak.overall(),
        }
    }

    pub fn peak(&self, stat: ResourceStat) -> (&Peak, u64) {
        match stat {
            ResourceStat::InUseMax => (&self.in_use_peak, self.in_use),
            _ => (&self.waiting_peak, self.waiting),
        }
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        vec![(MomentKind::TimedOut, self.timeouts)]
    }

    /// Tasks hold units under the `held` keys, and wait under the `awaited`.
    pub fn check(&self, now: Time, path: &str, held: &[u32], awaited: &[u32]) {
        assert_eq!(self.in_use, held.len() as u64, "units in use of {path}");
        assert_eq!(self.waiting, awaited.len() as u64, "waiters of {path}");
        for key in awaited {
            let is_spent = match self.lends() {
                true => {
                    Some(held.iter().filter(|&it| it == key).count() as u64) >= self.spec.capacity
                }
                false => self.stock.next_token(*key).is_none_or(|due| due > now),
            };
            assert!(self.spec.enabled && is_spent, "a task waits for a free unit of {path}");
        }
    }
}

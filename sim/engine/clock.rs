//! The passing of time: which event is next, and who handles it.

use super::flow::{Account, Blocker, ReplicaId, SlotId};
use super::{Engine, Fate};
use crate::kernel::Epoch;
use crate::model::backlog::RequestId;
use crate::plan::Direction;
use crate::units::*;

/// What a timer stands for, unless it is a slot's.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Arrival(SourceId),
    Timeout(RouteId),
    Backoff(RouteId),
    /// A source starts or stops, or its burst or curve moves on.
    Shape(SourceId),
    Thought(SourceId),
    Ttl(QueueId),
    Idle(QueueId),
    Lease(QueueId),
    Redeliver(QueueId),
    Deadline(WorkerId),
    Poll(WorkerId),
    /// A replica's restart or grace is over.
    Replica(ReplicaId),
    HostUp(HostId),
    SupervisorUp(SupervisorId),
    Pipe(LinkId, Direction),
    Token(ResourceId),
    Evict(TableId),
    Fanout(WebhookId),
    Lapse(WebhookId),
}

/// What must happen at this instant, once the present call has returned.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Run(SlotId),
    Wake(QueueId),
    Retry(RequestId, Epoch),
    /// With how its call ended.
    Forget(RequestId, Epoch, Fate),
    Unblock(Blocker),
    /// An account, and how often its owner had died.
    OutOfMemory(Account, u32),
    /// Draws the event loop's attention to a run that has stopped.
    Halt,
}

/// Limits and progress are looked at after at most this many events.
const BATCH: u64 = 1 << 16;

impl Engine<'_> {
    pub fn now(&self) -> Time {
        self.now
    }

    /// Whether the run has reached its end or a limit.
    pub fn is_over(&self) -> bool {
        self.stopped.is_some() || self.now >= self.end()
    }

    /// When something will next happen, or else the end of the run.
    pub fn next_time(&mut self) -> Time {
        let due = self.next_event().min(self.next_control());
        if self.deferred.is_empty() { due.min(self.end()) } else { self.now }
    }

    /// Handles everything that is due up to and including `until`, but stops short as soon as
    /// there is a notice for live code.
    pub fn run_until(&mut self, until: Time) {
        let until = until.clamp(self.now, self.end());
        let limit = (until + Span(1)).min(self.end());
        while self.stopped.is_none() {
            let control = self.next_control();
            if control > self.now {
                self.settle();
                self.trace_decisions();
            }
            if !self.outside.notices.is_empty() {
                return;
            }
            let event = self.next_event();
            let next = control.min(event);
            if self.stopped.is_some() || next > self.now && self.watch(next.min(until)) {
                continue;
            }
            if next >= limit {
                self.now = until;
                return;
            }
            let most = if self.tracer.is_some() || self.is_live { 1 } else { BATCH };
            if control <= event {
                self.now = control;
                self.run_control(event.min(limit));
            } else {
                self.run_events(control.min(limit), most);
            }
            self.report_progress();
        }
    }

    pub(super) fn end(&self) -> Time {
        Time::ZERO + self.plan.duration
    }

    #[inline]
    pub(super) fn next_event(&mut self) -> Time {
        self.calendar.next_turn().time.min(self.slot_timers.next_turn().time)
    }

    /// The loop in which nearly all time is spent.
    #[inline(never)]
    fn run_events(&mut self, limit: Time, most: u64) {
        let quota = most.min(self.options.limits.max_events.saturating_sub(self.events));
        if quota == 0 {
            return self.stop_for_events();
        }
        // A countdown is all that an event pays for limits and conditions.
        let stride = if self.is_watching() { 1 } else { quota };
        let (mut left, end) = (stride, self.events + quota);
        loop {
            let (step, event) = (self.slot_timers.next_turn(), self.calendar.next_turn());
            if step.is_before(event) {
                if step.time >= limit {
                    break;
                }
                self.now = step.time;
                let slot = self.slot_timers.fire(step);
                self.on_step(slot);
            } else {
                if event.time >= limit {
                    break;
                }
                self.now = event.time;
                match self.calendar.fire(event) {
                    Event::Arrival(source) => self.on_arrival(source),
                    rarer => self.handle(rarer),
                }
            }
            left -= 1;
            if !self.deferred.is_empty() && !self.settle() {
                break;
            }
            if left == 0 {
                self.events += stride;
                if self.events >= end || self.has_news(limit) {
                    return;
                }
                left = stride;
            }
        }
        self.events += stride - left;
    }

    #[inline(never)]
    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival(_) => unreachable!("handled by the caller"),
            Event::Timeout(route) => self.on_timeout(route),
            Event::Backoff(route) => self.on_backoff(route),
            Event::Shape(source) => self.sync_source(source),
            Event::Thought(source) => self.on_thought(source),
            Event::Ttl(queue) => self.on_ttl(queue),
            Event::Idle(queue) => self.on_idle(queue),
            Event::Lease(queue) => self.on_lease(queue),
            Event::Redeliver(queue) => self.on_redeliver(queue),
            Event::Deadline(worker) => self.on_deadline(worker),
            Event::Poll(worker) => self.on_poll(worker),
            Event::Replica(replica) => self.on_replica_timer(replica),
            Event::HostUp(host) => self.end_outage(crate::plan::Part::Host(host)),
            Event::SupervisorUp(id) => self.end_outage(crate::plan::Part::Supervisor(id)),
            Event::Pipe(link, direction) => self.on_pipe((link, direction)),
            Event::Token(resource) => self.on_token(resource),
            Event::Evict(table) => self.on_evict(table),
            Event::Fanout(webhook) => self.on_fanout(webhook),
            Event::Lapse(webhook) => self.on_lapse(webhook),
        }
    }

    #[inline(always)]
    pub(super) fn defer(&mut self, action: Action) {
        self.deferred.push_back(action);
    }

    /// Does all that was deferred, and says whether the run goes on.
    #[inline(never)]
    pub(super) fn settle(&mut self) -> bool {
        while self.stopped.is_none()
            && let Some(action) = self.deferred.pop_front()
        {
            match action {
                Action::Run(slot) => self.run_slot(slot),
                Action::Wake(queue) => self.wake(queue),
                Action::Retry(request, epoch) => self.retry_at_once(request, epoch),
                Action::Forget(id, epoch, ending) => self.forget_if_unanswered(id, epoch, ending),
                Action::Unblock(blocker) => self.unblock(blocker),
                Action::OutOfMemory(account, deaths) => self.out_of_memory(account, deaths),
                Action::Halt => {}
            }
        }
        self.stopped.is_none()
    }
}

//! One heap of events, in the order that `docs/semantics.md` gives under "Time".

use std::cmp::Reverse;

use super::Sim;
use super::spec::{Name, UNLIMITED};

/// A number names a record in one of the simulator's lists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    FaultEnds(usize),
    Deploy,
    FaultTick(Name),
    FaultBegins(Name),
    Reconfigure,
    Ttl(Name),
    Idle(Name),
    LeaseEnds(usize),
    Renew(usize),
    RunTimeout(usize),
    Restart(usize),
    GraceEnds(usize),
    SubscriptionEnds(usize),
    AttemptTimeout(usize),
    WorkDone(usize),
    SourceOpens(Name),
    Arrival(Name),
    Thought(Name),
    Redeliver(usize),
    Notify(usize),
    Retry(usize),
    Poll(Name),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Renewal,
    End,
    Deploy,
    Begin,
    Reconfigure,
    Expiry,
    Completion,
    Arrival,
    Poll,
}

/// Which of a component's timers. Those that fall due together go in order of their first use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Itself,
    Ttl,
    Idleness,
    Leases,
    Replica(usize),
    Slot(usize),
    Route(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub time: u64,
    phase: Phase,
    component: Name,
    /// A component's own timers come before those of its sends and calls.
    is_of_route: bool,
    first_use: usize,
    serial: u64,
    pub event: Event,
}

impl Timer {
    /// All the faults of one instant act before anything that they set off.
    pub fn is_control(&self) -> bool {
        self.phase < Phase::Reconfigure
    }
}

impl Sim {
    pub fn after(&mut self, wait: u64, event: Event) {
        self.at(self.now.saturating_add(wait), event);
    }

    pub fn at(&mut self, time: u64, event: Event) {
        if time == UNLIMITED {
            return;
        }
        let (phase, component, owner) = self.place(event);
        let count = self.first_uses.len();
        let first_use = *self.first_uses.entry((phase, component, owner)).or_insert(count);
        let (is_of_route, serial) = (matches!(owner, Owner::Route(_)), self.next_serial());
        self.heap.push(Reverse(Timer {
            time,
            phase,
            component,
            is_of_route,
            first_use,
            serial,
            event,
        }));
    }

    pub fn cancel(&mut self, event: Event) {
        self.heap.retain(|timer| timer.0.event != event);
    }

    pub fn timer(&self, event: Event) -> Option<Timer> {
        self.heap.iter().map(|it| it.0).find(|timer| timer.event == event)
    }

    pub fn due(&self, event: Event) -> Option<u64> {
        self.timer(event).map(|timer| timer.time)
    }

    fn place(&self, event: Event) -> (Phase, Name, Owner) {
        let worker_of = |run: usize| self.replicas[self.runs[run].replica].worker;
        let sender = |phase, request: usize| {
            let (component, step) = self.requests[request].origin;
            (phase, component, Owner::Route(step))
        };
        match event {
            Event::Renew(_) => (Phase::Renewal, Name::default(), Owner::Itself),
            Event::FaultEnds(firing) => (Phase::End, self.firings[firing].name, Owner::Itself),
            Event::Deploy => (Phase::Deploy, Name::default(), Owner::Itself),
            Event::FaultTick(fault) | Event::FaultBegins(fault) => {
                (Phase::Begin, fault, Owner::Itself)
            }
            Event::Reconfigure => (Phase::Reconfigure, Name::default(), Owner::Itself),
            Event::SourceOpens(source) => (Phase::Expiry, source, Owner::Itself),
            Event::Ttl(queue) => (Phase::Expiry, queue, Owner::Ttl),
            Event::Idle(queue) => (Phase::Expiry, queue, Owner::Idleness),
            Event::LeaseEnds(it) => (Phase::Expiry, self.deliveries[it].queue, Owner::Leases),
            Event::RunTimeout(run) => (Phase::Expiry, worker_of(run), Owner::Itself),
            Event::Restart(it) | Event::GraceEnds(it) => {
                (Phase::Expiry, self.replicas[it].worker, Owner::Replica(it))
            }
            Event::SubscriptionEnds(it) => {
                (Phase::Expiry, self.subscriptions[it].webhook, Owner::Itself)
            }
            Event::AttemptTimeout(request) => sender(Phase::Expiry, request),
            Event::WorkDone(run) => {
                (Phase::Completion, worker_of(run), Owner::Slot(self.runs[run].slot))
            }
            Event::Arrival(source) | Event::Thought(source) => {
                (Phase::Arrival, source, Owner::Itself)
            }
            Event::Redeliver(message) => {
                (Phase::Arrival, self.messages[message].queue, Owner::Itself)
            }
            Event::Notify(it) => (Phase::Arrival, self.fanouts[it].webhook, Owner::Itself),
            Event::Retry(request) => sender(Phase::Arrival, request),
            Event::Poll(worker) => (Phase::Poll, worker, Owner::Itself),
        }
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::FaultEnds(firing) => self.end_fault(firing),
            Event::Deploy => self.deploy(),
            Event::FaultTick(fault) => self.tick_fault(fault),
            Event::FaultBegins(fault) => self.begin_fault(fault),
            Event::Reconfigure => self.reconfigure(),
            Event::Ttl(queue) => self.expire(queue),
            Event::Idle(queue) => self.delete(queue),
            Event::LeaseEnds(delivery) => self.end_lease(delivery),
            Event::Renew(delivery) => self.renew(delivery),
            Event::RunTimeout(run) => self.time_out_run(run),
            Event::Restart(replica) => self.restart(replica),
            Event::GraceEnds(replica) => self.end_grace(replica),
            Event::SubscriptionEnds(it) => self.subscriptions[it].is_live = false,
            Event::AttemptTimeout(request) => self.time_out_attempt(request),
            Event::WorkDone(run) => self.finish_work(run),
            Event::SourceOpens(source) => self.retune_source(source),
            Event::Arrival(source) => self.arrive(source),
            Event::Thought(source) => self.finish_thinking(source),
            Event::Redeliver(message) => self.redeliver(message),
            Event::Notify(fanout) => self.notify(fanout),
            Event::Retry(request) => self.retry(request),
            Event::Poll(worker) => self.poll(worker),
        }
    }
}

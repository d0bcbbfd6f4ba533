//! One heap of events, in the order that `docs/semantics.md` gives under "Time".

use std::cmp::Reverse;

use super::Sim;
use super::probe::Kind;
use super::queue::QueueId;
use super::spec::{Name, Program, UNLIMITED};

/// A number names a record in one of the simulator's lists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    FaultEnds(usize),
    Deploy,
    FaultTick(Name),
    FaultBegins(Name),
    Reconfigure,
    /// The next look of a worker's autoscaler.
    Look(Name),
    Ttl(QueueId),
    Idle(QueueId),
    LeaseEnds(usize),
    Renew(usize),
    RunTimeout(usize),
    AcquireTimeout(usize),
    SlotRestart(usize),
    Token(usize),
    ProbeTimeout(usize, Kind),
    /// A balancer learns of a member's nth change, or ends its ejection.
    News(usize, u64),
    EjectionEnds(usize),
    Restart(usize),
    ShutdownEnds(usize),
    GraceEnds(usize),
    SubscriptionEnds(usize),
    AttemptTimeout(usize),
    WorkDone(usize),
    Cpu(usize),
    SourceOpens(Name),
    Arrival(Name),
    Thought(Name),
    Redeliver(usize),
    Reoffer(usize),
    Notify(usize),
    Retry(usize),
    Hedge(usize),
    Probe(usize, Kind),
    Due(usize),
    EarlyDue(usize),
    SessionAlarm(usize),
    Rebalance(Name),
    SetAside(QueueId),
    Poll(Name),
    Pull(Name),
    BatchWindow(usize),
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
    Ttl(QueueId),
    Idleness,
    Deliveries(QueueId),
    Delayed(QueueId),
    Aside,
    Group,
    Balancer,
    Source,
    Runs,
    DeadSlots,
    Early,
    Pulls,
    Windows,
    Probes,
    Replica(usize),
    Slot(usize),
    Cpu(usize),
    Route(Program, usize),
    Hedges(Program, usize),
}

impl Owner {
    /// A queue comes before its worker or its backlog, and a component's own timers before those of its cores,
    /// its pulls, its sends and its calls.
    fn rank(self) -> u8 {
        use Owner::*;
        match self {
            Itself | Ttl(_) | Idleness | Deliveries(_) | Delayed(_) | Aside | Group | Balancer => 0,
            Source | Runs | DeadSlots | Early | Probes | Replica(_) | Slot(_) => 1,
            Cpu(_) | Pulls | Windows | Route(..) | Hedges(..) => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub time: u64,
    phase: Phase,
    component: Name,
    rank: u8,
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
        let (rank, serial) = (owner.rank(), self.next_serial());
        self.heap.push(Reverse(Timer { time, phase, component, rank, first_use, serial, event }));
    }

    /// Unless it is due sooner.
    pub fn by(&mut self, time: u64, event: Event) {
        if self.due(event).is_none_or(|due| time < due) {
            self.cancel(event);
            self.at(time, event);
        }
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
        let worker = |replica: usize| self.replicas[replica].worker;
        let sender = |phase, request: usize, owner: fn(Program, usize) -> Owner| {
            let (component, program, step) = self.requests[request].origin;
            (phase, component, owner(program, step))
        };
        match event {
            Event::Renew(_) => (Phase::Renewal, Name::default(), Owner::Itself),
            Event::FaultEnds(firing) => (Phase::End, self.firings[firing].name, Owner::Itself),
            Event::Deploy => (Phase::Deploy, Name::default(), Owner::Itself),
            Event::FaultTick(fault) | Event::FaultBegins(fault) => {
                (Phase::Begin, fault, Owner::Itself)
            }
            Event::Reconfigure | Event::Look(_) => {
                (Phase::Reconfigure, Name::default(), Owner::Itself)
            }
            Event::SourceOpens(source) => (Phase::Expiry, source, Owner::Source),
            Event::Ttl(queue) => (Phase::Expiry, queue.name, Owner::Ttl(queue)),
            Event::Idle(queue) => (Phase::Expiry, queue.name, Owner::Idleness),
            Event::LeaseEnds(it) => {
                let queue = self.deliveries[it].queue;
                (Phase::Expiry, queue.name, Owner::Deliveries(queue))
            }
            Event::News(it, _) | Event::EjectionEnds(it) => {
                (Phase::Expiry, self.members[it].front, Owner::Balancer)
            }
            Event::RunTimeout(run) => (Phase::Expiry, worker(self.runs[run].replica), Owner::Runs),
            Event::AcquireTimeout(task) => {
                (Phase::Expiry, worker(self.replica_of(task)), Owner::Runs)
            }
            Event::SlotRestart(it) => (Phase::Expiry, worker(it), Owner::DeadSlots),
            Event::Token(stock) => (Phase::Expiry, self.stocks[stock].resource, Owner::Itself),
            Event::ProbeTimeout(it, _) => (Phase::Expiry, worker(it), Owner::Probes),
            Event::Restart(it) | Event::ShutdownEnds(it) | Event::GraceEnds(it) => {
                (Phase::Expiry, worker(it), Owner::Replica(it))
            }
            Event::SubscriptionEnds(it) => {
                (Phase::Expiry, self.subscriptions[it].webhook, Owner::Itself)
            }
            Event::AttemptTimeout(it) => {
                sender(Phase::Expiry, self.attempts[it].request, Owner::Route)
            }
            Event::WorkDone(task) => (
                Phase::Completion,
                worker(self.replica_of(task)),
                Owner::Slot(self.tasks[task].slot),
            ),
            Event::Cpu(it) => (Phase::Completion, worker(it), Owner::Cpu(it)),
            Event::Arrival(source) | Event::Thought(source) => {
                (Phase::Arrival, source, Owner::Source)
            }
            Event::Redeliver(message) => {
                let queue = self.messages[message].queue;
                (Phase::Arrival, queue.name, Owner::Deliveries(queue))
            }
            Event::Reoffer(it) => (Phase::Arrival, self.messages[it].queue.name, Owner::Aside),
            Event::Notify(it) => (Phase::Arrival, self.fanouts[it].webhook, Owner::Itself),
            Event::Retry(request) => sender(Phase::Arrival, request, Owner::Route),
            Event::Hedge(request) => sender(Phase::Arrival, request, Owner::Hedges),
            Event::Probe(it, _) => (Phase::Arrival, worker(it), Owner::Probes),
            Event::Poll(worker) => (Phase::Poll, worker, Owner::Runs),
            Event::Due(message) => {
                let queue = self.messages[message].queue;
                (Phase::Arrival, queue.name, Owner::Delayed(queue))
            }
            Event::EarlyDue(it) => {
                (Phase::Arrival, worker(self.deliveries[it].replica), Owner::Early)
            }
            Event::SessionAlarm(it) => (Phase::Expiry, self.sessions[it].queue, Owner::Group),
            Event::SetAside(queue) => (Phase::Poll, queue.name, Owner::Aside),
            Event::Rebalance(queue) => (Phase::Poll, queue, Owner::Group),
            Event::Pull(worker) => (Phase::Poll, worker, Owner::Pulls),
            Event::BatchWindow(it) => (Phase::Poll, worker(it), Owner::Windows),
        }
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::FaultEnds(firing) => self.end_fault(firing),
            Event::Deploy => self.deploy(),
            Event::FaultTick(fault) => self.tick_fault(fault),
            Event::FaultBegins(fault) => self.begin_fault(fault),
            Event::Reconfigure | Event::Look(_) => {
                self.reconfigure();
                self.run_autoscalers();
            }
            Event::Ttl(queue) => self.expire(queue),
            Event::Idle(queue) => self.delete(queue),
            Event::LeaseEnds(delivery) => self.end_lease(delivery),
            Event::Renew(delivery) => self.renew(delivery),
            Event::RunTimeout(run) => self.time_out_run(run),
            Event::Restart(replica) => self.restart(replica),
            Event::AcquireTimeout(task) => self.time_out_acquire(task),
            Event::SlotRestart(replica) => self.restart_slot(replica),
            Event::Token(stock) => self.take_token(stock),
            Event::ProbeTimeout(replica, kind) => self.time_out_probe(replica, kind),
            Event::News(member, nth) => self.learn(member, nth),
            Event::EjectionEnds(member) => self.end_ejection(member),
            Event::ShutdownEnds(replica) => self.end_shutdown(replica),
            Event::GraceEnds(replica) => self.end_grace(replica),
            Event::SubscriptionEnds(it) => self.subscriptions[it].is_live = false,
            Event::AttemptTimeout(attempt) => self.time_out_attempt(attempt),
            Event::WorkDone(task) => self.finish_work(task),
            Event::Cpu(replica) => self.finish_cpu_steps(replica),
            Event::SourceOpens(source) => self.retune_source(source),
            Event::Arrival(source) => self.arrive(source),
            Event::Thought(source) => self.finish_thinking(source),
            Event::Redeliver(message) => self.redeliver(message),
            Event::SetAside(queue) => self.set_rest_aside(queue),
            Event::Reoffer(message) => self.reoffer(message),
            Event::Notify(fanout) => self.notify(fanout),
            Event::Retry(request) => self.retry(request),
            Event::Hedge(request) => self.hedge(request),
            Event::Probe(replica, kind) => self.probe(replica, kind),
            Event::Poll(worker) => self.poll(worker),
            Event::Due(message) => self.line_up(message),
            Event::EarlyDue(delivery) => self.fall_due(delivery),
            Event::SessionAlarm(session) => self.sound_alarm(session),
            Event::Rebalance(queue) => self.rebalance(queue),
            Event::Pull(worker) => self.pull_in_turn(worker),
            Event::BatchWindow(replica) => self.close_window(replica),
        }
    }
}

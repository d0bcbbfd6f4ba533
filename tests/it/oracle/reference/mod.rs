//! A naive simulator, written from `docs/semantics.md`.
//!
//! It keeps every record that it ever made, and finds what it needs by looking through them all.
//! Nothing is cached, pooled or skipped, so each rule can be read beside the manual's.

mod clock;
mod delivery;
mod dispatch;
mod draws;
mod fault;
mod keys;
mod ledger;
mod metrics;
mod queue;
mod redelivery;
mod request;
mod run;
mod source;
mod spec;
mod webhook;
mod worker;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::rc::Rc;

use keys::Name;
pub use keys::merge;
use spec::Spec;
use toml::Table;

/// Where a scenario that never settles is given up.
const MAX_EFFORT: u64 = 3000;
const MAX_MESSAGES: usize = 250;

pub struct Outcome {
    /// By their names in reports; `None` is null.
    pub metrics: Vec<(String, Option<f64>)>,
    /// The rules that came into play.
    pub marks: BTreeSet<&'static str>,
    /// The endings of the metrics that a known fault of the engine may spoil in this run.
    pub excused: BTreeSet<&'static str>,
}

/// Runs a scenario with its mitigation, if it has one. `None` if it does not settle.
pub fn simulate(scenario: &Table) -> Option<Outcome> {
    let mut sim = Sim::new(scenario.clone());
    sim.start();
    while let Some(Reverse(timer)) = sim.heap.pop().filter(|it| it.0.time < sim.spec.duration) {
        sim.advance_to(timer.time);
        sim.handle(timer.event);
        if !timer.is_control() {
            sim.settle();
        }
        if sim.is_runaway() {
            return None;
        }
    }
    sim.advance_to(sim.spec.duration);
    Some(Outcome { metrics: sim.metrics(), marks: sim.marks, excused: sim.excused })
}

/// What an event sets off, to be done in order before the next event.
#[derive(Clone, Copy)]
enum Action {
    Advance(usize),
    GiveOut(Name),
    Unblock(Name),
    Retry(usize),
}

struct Sim {
    file: Table,
    late: Option<fault::Mitigation>,
    spec: Rc<Spec>,
    now: u64,
    serial: u64,
    effort: u64,
    heap: BinaryHeap<Reverse<clock::Timer>>,
    first_uses: BTreeMap<(clock::Phase, Name, clock::Owner), usize>,
    actions: VecDeque<Action>,

    items: Vec<ledger::Item>,
    stages: Vec<ledger::Stage>,
    sources: BTreeMap<Name, source::Source>,
    requests: Vec<request::Request>,
    messages: Vec<queue::Message>,
    deliveries: Vec<delivery::Delivery>,
    replicas: Vec<worker::Replica>,
    runs: Vec<run::Run>,
    /// Replicas in the order of their turns, each with its queue.
    line: Vec<(Name, usize)>,
    /// Those whose last replica has died, until one is up.
    dead_workers: BTreeSet<Name>,
    /// What faults have acted on at this instant.
    changed: BTreeSet<spec::Part>,
    subscriptions: Vec<webhook::Subscription>,
    fanouts: Vec<webhook::Fanout>,
    firings: Vec<fault::Firing>,

    /// By metric, or by a name of the same form for what no report shows.
    counts: BTreeMap<String, u64>,
    marks: BTreeSet<&'static str>,
    excused: BTreeSet<&'static str>,
}

impl Sim {
    fn new(mut file: Table) -> Sim {
        let late = file.remove("mitigation").map(fault::Mitigation::read);
        Sim {
            spec: Rc::new(Spec::read(file.clone())),
            file,
            late,
            now: 0,
            serial: 0,
            effort: 0,
            heap: BinaryHeap::new(),
            first_uses: BTreeMap::new(),
            actions: VecDeque::new(),
            items: Vec::new(),
            stages: Vec::new(),
            sources: BTreeMap::new(),
            requests: Vec::new(),
            messages: Vec::new(),
            deliveries: Vec::new(),
            replicas: Vec::new(),
            runs: Vec::new(),
            line: Vec::new(),
            dead_workers: BTreeSet::new(),
            changed: BTreeSet::new(),
            subscriptions: Vec::new(),
            fanouts: Vec::new(),
            firings: Vec::new(),
            counts: BTreeMap::new(),
            marks: BTreeSet::new(),
            excused: BTreeSet::new(),
        }
    }

    fn start(&mut self) {
        self.start_faults();
        self.note_changes(&self.file.clone());
        self.reconfigure();
        self.settle();
    }

    fn settle(&mut self) {
        self.effort += 1;
        self.note_losses();
        while let Some(action) = self.actions.pop_front().filter(|_| !self.is_runaway()) {
            self.effort += 1;
            match action {
                Action::Advance(run) => self.advance(run),
                Action::GiveOut(queue) => self.give_out(queue),
                Action::Unblock(queue) => self.unblock(queue),
                Action::Retry(request) => self.retry(request),
            }
            self.note_losses();
        }
    }

    fn is_runaway(&self) -> bool {
        self.effort > MAX_EFFORT || self.messages.len() > MAX_MESSAGES
    }

    fn later(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    /// Numbers whatever must be told apart by which came first.
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Adds one to a count, and returns what it was before.
    fn count(&mut self, name: String) -> u64 {
        let count = self.counts.entry(name).or_default();
        std::mem::replace(count, *count + 1)
    }

    fn counted(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    fn excuse(&mut self, ending: &'static str, is_due: bool) {
        self.excused.extend(is_due.then_some(ending));
    }

    fn mark(&mut self, rule: &'static str) {
        self.marks.insert(rule);
    }
}

/// The positions of the records that pass a test.
fn select<T>(records: &[T], test: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..records.len()).filter(|&it| test(&records[it])).collect()
}

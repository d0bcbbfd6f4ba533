//! The figures of a finished run, under the names that reports give them.

use super::Sim;
use super::delivery::{Delivery, Progress};
use super::ledger::State;
use super::queue::{Message, Place};
use super::spec::{Name, UNLIMITED, Verb};

type Figures = Vec<(String, Option<f64>)>;

const CAUSES: [&str; 7] =
    ["crash", "overflow", "expiry", "purge", "refused", "webhook", "discarded"];

const SOURCE_COUNTS: &str = "duplicates out_of_order attempts timeouts";
const QUEUE_COUNTS: &str = "sends rejected deliveries redeliveries acks dropped expired lost
    dead_lettered leases_expired empty_polls depth.max";
const WORKER_COUNTS: &str = "runs finished errors duplicates wasted kills replicas.max";
const WEBHOOK_COUNTS: &str = "events deliveries redundant attempts failed subscribes unsubscribes
    subscriptions.max disabled";

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

impl Sim {
    /// Moves the clock, and adds up what is measured over time.
    pub fn advance_to(&mut self, time: u64) {
        let elapsed = time - std::mem::replace(&mut self.now, time);
        if elapsed == 0 {
            return;
        }
        let spec = self.spec.clone();
        for &name in spec.queues.keys() {
            self.accrue(format!("queue.{name}.depth_time"), self.waiting(name).len(), elapsed);
        }
        for (&name, worker) in &spec.workers {
            if worker.concurrency != UNLIMITED {
                let up = self.replicas_of(name).into_iter().filter(|&it| self.is_up(it));
                let slots: u64 = up.map(|it| self.running(it).max(worker.concurrency)).sum();
                self.accrue(format!("worker.{name}.slot_time"), slots as usize, elapsed);
                self.accrue(format!("worker.{name}.used_slot_time"), self.busy(name), elapsed);
            }
            self.accrue(format!("worker.{name}.busy_time"), self.busy(name), elapsed);
            self.accrue(
                format!("worker.{name}.replica_time"),
                self.replicas_of(name).len(),
                elapsed,
            );
        }
    }

    fn accrue(&mut self, name: String, level: usize, elapsed: u64) {
        *self.counts.entry(name).or_default() += level as u64 * elapsed;
    }

    pub fn note_peak(&mut self, name: String, level: usize) {
        let peak = self.counts.entry(name).or_default();
        *peak = (level as u64).max(*peak);
    }

    pub fn note_depth(&mut self, queue: Name) {
        self.arm_ttl(queue);
        self.note_peak(format!("queue.{queue}.depth.max"), self.waiting(queue).len());
    }

    pub fn note_pending(&mut self) {
        self.note_losses();
        let pending = (0..self.items.len()).filter(|&it| self.state(it) == State::Pending);
        let sources: Vec<Name> = pending.map(|it| self.items[it].source).collect();
        self.note_peak("pending.max".into(), sources.len());
        for &name in self.spec.clone().sources.keys() {
            self.note_peak(
                format!("source.{name}.pending.max"),
                sources.iter().filter(|it| **it == name).count(),
            );
        }
    }

    fn busy(&self, worker: Name) -> usize {
        self.replicas_of(worker).into_iter().map(|it| self.running(it) as usize).sum()
    }

    pub fn metrics(&self) -> Figures {
        let mut all = Figures::new();
        let mut add = |path: String, counts: &str, figures: Figures| {
            let count = |name: &str| Some(self.counted(&format!("{path}{name}")) as f64);
            let counts = counts.split_whitespace().map(|name| (name.to_owned(), count(name)));
            all.extend(counts.chain(figures).map(|(name, value)| (format!("{path}{name}"), value)));
        };
        add(String::new(), "pending.max", self.outcomes(None));
        for &name in self.spec.sources.keys() {
            add(format!("source.{name}."), "pending.max", self.outcomes(Some(name)));
        }
        for &name in self.spec.queues.keys() {
            add(format!("queue.{name}."), QUEUE_COUNTS, self.queue_levels(name));
        }
        for name in self.spec.topics.keys() {
            add(format!("topic.{name}."), "sends", Vec::new());
        }
        for (&name, worker) in &self.spec.workers {
            add(format!("worker.{name}."), WORKER_COUNTS, self.worker_levels(name));
            let steps = worker.steps.iter().map(|step| ("steps", step));
            for (list, step) in steps.chain(worker.startup.iter().map(|step| ("startup", step))) {
                let counts = match step.verb {
                    Verb::Request { .. } => "runs errors attempts timeouts",
                    _ => "runs errors",
                };
                add(format!("worker.{name}.{list}.{}.", step.name), counts, Vec::new());
            }
        }
        for &name in self.spec.webhooks.keys() {
            let live = named([("subscriptions", self.live_subscriptions(name) as f64)]);
            add(format!("webhook.{name}."), WEBHOOK_COUNTS, live);
        }
        for name in self.spec.faults.keys() {
            add(format!("fault.{name}."), "fired", Vec::new());
        }
        let by_code = self.counts.iter().filter(|(name, _)| name.contains(".errors."));
        all.extend(by_code.map(|(name, &count)| (name.clone(), Some(count as f64))));
        all
    }

    /// For one source's items, or for all.
    fn outcomes(&self, source: Option<Name>) -> Figures {
        let items =
            super::select(&self.items, |it| source.is_none_or(|source| it.source == source));
        let states: Vec<State> = items.iter().map(|&item| self.state(item)).collect();
        let count = |state: State| states.iter().filter(|it| **it == state).count() as f64;
        let items = || items.iter().map(|&item| &self.items[item]);
        let latencies: Vec<u64> = items().filter_map(|it| Some(it.completed? - it.born)).collect();
        let pending = items().zip(&states).filter(|(_, state)| **state == State::Pending);
        let mut figures = vec![
            ("offered".into(), Some(states.len() as f64)),
            ("completed".into(), Some(count(State::Completed))),
            ("throughput".into(), Some(count(State::Completed) / seconds(self.now))),
            ("failed".into(), Some(count(State::Failed))),
            ("dead_lettered".into(), Some(count(State::DeadLettered))),
            ("pending".into(), Some(count(State::Pending))),
            ("pending.oldest".into(), pending.map(|(it, _)| self.now - it.born).max().map(seconds)),
            ("lost".into(), Some(CAUSES.iter().map(|it| count(State::Lost(it))).sum())),
        ];
        figures.extend(CAUSES.map(|it| (format!("lost.{it}"), Some(count(State::Lost(it))))));
        for count in SOURCE_COUNTS.split(' ') {
            let sources =
                self.spec.sources.keys().filter(|&&it| source.is_none_or(|source| it == source));
            let total: u64 = sources.map(|it| self.counted(&format!("source.{it}.{count}"))).sum();
            figures.push((count.into(), Some(total as f64)));
        }
        figures.extend(summary("latency", latencies));
        let responses =
            items().filter_map(|it| it.answered.filter(|it| it.1).map(|(at, _)| at - it.born));
        figures.extend(summary("response", responses.collect()));
        figures
    }

    fn queue_levels(&self, name: Name) -> Figures {
        let waiting = self.waiting(name);
        let age = waiting.iter().map(|&it| self.now - self.messages[it].accepted).max();
        let is_out =
            |it: &&Message| matches!(it.place, Place::Delivered(_) | Place::BackingOff { .. });
        let current = self.messages.iter().filter(is_out).filter(|it| it.queue == name);
        let has_no_copy =
            |it: &&Delivery| (it.is_stale || it.ack.is_some()) && it.progress != Progress::Closed;
        let others = self.deliveries.iter().filter(has_no_copy).filter(|it| it.queue == name);
        let depth_time = self.counted(&format!("queue.{name}.depth_time"));
        named([
            ("depth", waiting.len() as f64),
            ("depth.mean", depth_time as f64 / self.now as f64),
            ("in_flight", (current.count() + others.count()) as f64),
            ("bytes", self.waiting_bytes(name) as f64),
            ("age", seconds(age.unwrap_or(0))),
        ])
    }

    fn worker_levels(&self, name: Name) -> Figures {
        let time = |total: &str| seconds(self.counted(&format!("worker.{name}.{total}")));
        let up = self.replicas_of(name).into_iter().filter(|&it| self.is_up(it));
        let mut figures = named([
            ("replicas", self.spec.workers[&name].replicas as f64),
            ("replicas.up", up.count() as f64),
            ("replica_time", time("replica_time")),
            ("busy", self.busy(name) as f64),
            ("busy_time", time("busy_time")),
        ]);
        let utilization = Some(time("used_slot_time") / time("slot_time"));
        figures.push(("utilization".into(), utilization.filter(|it| it.is_finite())));
        figures
    }
}

fn named<const N: usize>(figures: [(&str, f64); N]) -> Figures {
    figures.into_iter().map(|(name, value)| (name.to_owned(), Some(value))).collect()
}

fn summary(name: &str, mut times: Vec<u64>) -> Figures {
    times.sort();
    let rank = |percent: usize| {
        times.get((times.len() * percent).div_ceil(100).checked_sub(1)?).copied().map(seconds)
    };
    let mean = (!times.is_empty()).then(|| seconds(times.iter().sum()) / times.len() as f64);
    let figures = [("mean", mean), ("p50", rank(50)), ("p90", rank(90)), ("max", rank(100))];
    figures.into_iter().map(|(stat, value)| (format!("{name}.{stat}"), value)).collect()
}

//! Writes small scenarios from a seed.
//!
//! Each scenario uses only some of the features, so that none drowns out the rest. Half of them
//! take their times from a few round numbers, so that much happens at the same instant.

use std::collections::BTreeMap;

use incident_sim::kernel::mix;
use toml::{Table, Value};

use super::grammar::{self, Key, Kind};
use super::reference::merge;

pub fn scenario(seed: u64) -> Table {
    let mut generator = Generator { seed: mix(seed), ..Generator::default() };
    generator.is_round = generator.odds(50);
    generator.system();
    generator.changes();
    generator.file
}

#[derive(Default)]
struct Generator {
    seed: u64,
    draws: u64,
    is_round: bool,
    file: Table,
    /// Whether this scenario may use a feature, settled when that is first asked.
    features: BTreeMap<&'static str, bool>,
    names: Vec<String>,
    sources: Vec<String>,
    queues: Vec<String>,
    workers: Vec<String>,
    webhooks: Vec<String>,
    /// What a sender may name. It grows as the system is written from its last hop to its first.
    targets: Vec<String>,
    /// The keys that may change during the run, each with its component's path.
    changeable: Vec<(String, &'static Key)>,
}

impl Generator {
    fn below(&mut self, count: usize) -> usize {
        self.draws += 1;
        (mix(self.seed.wrapping_add(self.draws)) % count as u64) as usize
    }

    fn odds(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of a list, or sometimes two.
    fn some(&mut self, choices: &[String], odds_of_two: usize) -> Value {
        let (first, second) = (self.pick(choices), self.pick(choices));
        if first != second && self.odds(odds_of_two) {
            vec![first, second].into()
        } else {
            first.into()
        }
    }

    fn uses(&mut self, feature: &'static str) -> bool {
        let is_used = self.odds(50);
        *self.features.entry(feature).or_insert(is_used)
    }

    /// Ties go by name, so the first letter is random.
    fn name(&mut self, kind: &str) -> String {
        let name = format!("{}-{kind}{}", self.pick(&["a", "b", "c", "d"]), self.names.len());
        self.names.push(name.clone());
        name
    }

    /// Between half a second and that many seconds.
    fn time(&mut self, most: usize) -> Value {
        if !self.is_round {
            return format!("{}us", 100_000 + self.below(most * 1_000_000)).into();
        }
        let step = self.pick(&[500, 1000, 1000]);
        format!("{}ms", step * (1 + self.below(most * 1000 / step))).into()
    }

    fn value(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::OneOf(choices) => self.pick(choices).parse().expect("a TOML value"),
            Kind::Time(most) => self.time(most),
            Kind::Times(most) => vec![self.time(most), self.time(most)].into(),
            Kind::Drawn(most) if self.odds(60) => self.time(most),
            Kind::Drawn(most) if self.is_round => {
                nested("samples", vec![self.time(most), self.time(most), self.time(most)].into())
                    .into()
            }
            Kind::Drawn(most) if self.odds(50) => {
                nested("exponential", self.time(most.div_ceil(2))).into()
            }
            Kind::Drawn(most) => {
                nested("uniform", vec!["50ms".into(), self.time(most)].into()).into()
            }
        }
    }

    /// Adds keys from the grammar to the component or step at `path`.
    fn fill(&mut self, path: &str, table: &mut Table, keys: &'static [Key]) {
        for key in keys {
            if !key.fits(table) || key.odds < 100 && !self.uses(key.feature) {
                continue;
            }
            if self.odds(key.odds) {
                merge(table, &nested(key.name, self.value(key.kind)));
            }
            if key.can_change {
                self.changeable.push((path.to_owned(), key));
            }
        }
    }

    fn put(&mut self, path: &str, value: impl Into<Value>) {
        merge(&mut self.file, &nested(path, value.into()));
    }

    fn system(&mut self) {
        let (duration, seed) = (8 + self.below(12), self.below(1000) as i64);
        self.put("duration", format!("{duration}s"));
        self.put("seed", seed);
        let webhook = (self.uses("webhooks") && self.odds(60)).then(|| self.name("hook"));
        self.webhooks.extend(webhook.clone());
        for _ in 0..1 + self.below(3) {
            self.service();
            if self.uses("topics") && self.odds(40) {
                self.topic();
            }
        }
        if let Some(name) = webhook {
            let mut table = nested("call", self.some(&self.queues.clone(), 15));
            self.fill(&format!("webhook.{name}"), &mut table, grammar::WEBHOOK);
            self.fill(&format!("webhook.{name}"), &mut table, grammar::ROUTE);
            self.put(&format!("webhook.{name}"), table);
            self.targets.push(name);
        }
        for _ in 0..1 + self.below(2) {
            let (path, table) = self.source();
            self.put(&path, table);
        }
    }

    /// A worker with a mailbox, or a queue with its consumers.
    fn service(&mut self) {
        if self.odds(25) {
            let (name, table) = self.worker(None);
            self.put(&format!("worker.{name}"), table);
            self.queues.push(name.clone());
            return self.targets.push(name);
        }
        let name = self.name("q");
        let mut table = Table::new();
        self.fill(&format!("queue.{name}"), &mut table, grammar::QUEUE);
        if table.contains_key("max_deliveries") && self.odds(60) {
            let choices = [self.queues.clone(), vec!["discard".into()]].concat();
            table.insert("dead_letter".into(), self.pick(&choices).into());
        }
        self.put(&format!("queue.{name}"), table);
        for _ in 0..self.pick(&[1, 1, 1, 1, 1, 1, 2, 2, 2, 0]) {
            let (worker, table) = self.worker(Some(&name));
            self.put(&format!("worker.{worker}"), table);
        }
        self.queues.push(name.clone());
        self.targets.push(name);
    }

    fn topic(&mut self) {
        let name = self.name("t");
        let mut table = nested("queues", self.some(&self.queues.clone(), 100));
        self.fill(&format!("topic.{name}"), &mut table, grammar::TOPIC);
        self.put(&format!("topic.{name}"), table);
        self.targets.push(name);
    }

    fn source(&mut self) -> (String, Table) {
        let name = self.name("s");
        let (path, mut table) = (format!("source.{name}"), self.route());
        let pace = match self.below(10) {
            0..2 => grammar::CLIENTS,
            2..6 if !self.is_round => grammar::RATE,
            _ => grammar::EVERY,
        };
        for keys in [pace, grammar::SOURCE, grammar::ROUTE] {
            self.fill(&path, &mut table, keys);
        }
        self.sources.push(name);
        (path, table)
    }

    /// Most often to the latest target, so that every hop gets traffic.
    fn route(&mut self) -> Table {
        let verb = if self.uses("calls") && self.odds(65) { "call" } else { "send" };
        let latest = self.targets.last().unwrap().clone();
        let targets =
            if self.odds(55) { latest.into() } else { self.some(&self.targets.clone(), 40) };
        nested(verb, targets)
    }

    fn worker(&mut self, queue: Option<&str>) -> (String, Table) {
        let name = self.name("w");
        let path = format!("worker.{name}");
        let mut table = queue.map_or_else(Table::new, |queue| nested("consume", queue.into()));
        self.fill(&path, &mut table, grammar::WORKER);
        let mut guards = vec!["redelivered".to_owned(), "not redelivered".to_owned()];
        guards.extend(table.contains_key("poll").then(|| "batch.first".to_owned()));
        guards.extend(self.webhooks.first().map(|_| "stale".to_owned()));
        let count = 1 + self.below(4);
        let work = self.below(count.min(2));
        let steps: Vec<_> =
            (0..count).map(|nth| self.step(&path, nth, nth == work, &mut guards)).collect();
        table.insert("steps".into(), steps.into());
        self.workers.push(name.clone());
        (name, table)
    }

    fn step(&mut self, worker: &str, nth: usize, is_work: bool, guards: &mut Vec<String>) -> Table {
        let (name, mut table) = (format!("s{nth}"), Table::new());
        let path = format!("{worker}.steps.{name}");
        let keys: &[_] = match self.below(10) {
            _ if is_work => &[grammar::WORK],
            0..5 if !self.targets.is_empty() => {
                table = self.route();
                &[grammar::REQUEST, grammar::ROUTE, grammar::STEP]
            }
            0..7 if self.uses("errors") => &[grammar::FAIL],
            7 if self.uses("crashes") => &[grammar::CRASH],
            8 | 9 if !self.webhooks.is_empty() => {
                table = nested(
                    self.pick(&["subscribe", "unsubscribe"]),
                    self.webhooks[0].clone().into(),
                );
                &[grammar::STEP]
            }
            8 => &[grammar::DONE],
            _ => &[grammar::WORK, grammar::STEP],
        };
        for keys in keys {
            self.fill(&path, &mut table, keys);
        }
        if !is_work && self.uses("guards") && self.odds(35) {
            table.insert("if".into(), self.pick(guards).into());
        }
        if table.get("on_error").and_then(Value::as_str) == Some("continue") {
            guards.extend([format!("{name}.ok"), format!("{name}.error")]);
        }
        table.insert("name".into(), name.into());
        table
    }

    /// Faults, and perhaps a late mitigation.
    fn changes(&mut self) {
        for _ in 0..self.pick(&[0, 1, 1, 2, 2, 3]) {
            let (name, mut table) = (self.name("f"), Table::new());
            let changeable = self.changeable.len();
            self.fill("", &mut table, grammar::FAULT);
            if self.odds(40) {
                self.changeable.truncate(changeable);
                table.insert("set".into(), self.assignments().into());
            } else {
                self.effect(&mut table);
            }
            self.put(&format!("fault.{name}"), table);
        }
        if self.odds(25) {
            let (at, set) = (self.time(8), self.assignments());
            self.put("mitigation.late.at", at);
            self.put("mitigation.late.set", set);
        }
    }

    fn effect(&mut self, fault: &mut Table) {
        let (verb, sections, keys) = self.pick(grammar::EFFECTS);
        let section = self.pick(sections);
        let names = match section {
            "source" => self.sources.clone(),
            "worker" => self.workers.clone(),
            "webhook" => self.webhooks.clone(),
            _ => self.queues.clone(),
        };
        if names.is_empty() {
            return self.effect(fault);
        }
        fault.insert(verb.into(), format!("{section}.{}", self.pick(&names)).into());
        self.fill("", fault, keys);
        if section == "worker" && verb != "purge" && self.odds(35) {
            fault.insert("replicas".into(), 1.into());
        }
    }

    fn assignments(&mut self) -> Table {
        let mut set = Table::new();
        for _ in 0..1 + self.below(3) {
            let (path, key) = self.pick(&self.changeable.clone());
            merge(&mut set, &nested(&format!("{path}.{}", key.name), self.value(key.kind)));
        }
        set
    }
}

/// The table that holds only this value, at this dotted path.
fn nested(path: &str, value: Value) -> Table {
    match path.split_once('.') {
        Some((first, rest)) => Table::from_iter([(first.to_owned(), nested(rest, value).into())]),
        None => Table::from_iter([(path.to_owned(), value)]),
    }
}

//! Writes small scenarios from a seed.
//!
//! Each scenario uses only some of the features, so that none drowns out the rest. Half of them
//! take their times from a few round numbers, so that much happens at the same instant.

mod brokers;
mod changes;
mod grammar;
mod services;
mod system;
mod worker;

use std::collections::BTreeMap;

use incident_sim::kernel::mix;
use toml::{Table, Value};

use self::grammar::{Key, Kind, has};
use super::reference::merge;

pub fn scenario(seed: u64) -> Table {
    let mut generator = Generator { seed: mix(seed), ..Generator::default() };
    generator.is_round = generator.odds(50);
    generator.density = generator.pick(&[30, 50, 70, 90]);
    generator.service_density = generator.pick(&[0, 30, 50, 80]);
    generator.broker_density = generator.pick(&[0, 30, 50, 80]);
    generator.system();
    generator.changes();
    generator.file
}

#[derive(Default)]
struct Generator {
    seed: u64,
    draws: u64,
    is_round: bool,
    /// The share of the features that it may use, in percent, and the same for those of services and
    /// of brokers.
    density: usize,
    broker_density: usize,
    service_density: usize,
    file: Table,
    /// Whether this scenario may use a feature, settled when that is first asked.
    features: BTreeMap<&'static str, bool>,
    names: Vec<String>,
    sources: Vec<String>,
    queues: Vec<String>,
    /// The queues that are not mailboxes, and the paths of their workers.
    declared: Vec<String>,
    consumers: Vec<String>,
    workers: Vec<String>,
    webhooks: Vec<String>,
    resources: Vec<String>,
    host: Option<String>,
    /// What a sender may name. It grows as the system is written from its last hop to its first.
    targets: Vec<String>,
    /// The path of a source's `send` or `call`, which a mitigation may turn to what it adds.
    entrance: String,
    /// The paths of the keys that may change during the run.
    changeable: Vec<(String, Change)>,
}

#[derive(Clone)]
enum Change {
    Value {
        kind: Kind,
        can_be_unset: bool,
    },
    /// To one of these names, or with those odds to two.
    Names(Vec<String>, usize),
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
        let is_used = self.odds(self.density);
        *self.features.entry(feature).or_insert(is_used)
    }

    /// Settles a feature of services, so that `uses` then has the same answer.
    fn serves(&mut self, feature: &'static str) -> bool {
        let is_used = self.odds(self.service_density);
        *self.features.entry(feature).or_insert(is_used)
    }

    /// The same for a feature of brokers.
    fn brokers(&mut self, feature: &'static str) -> bool {
        let is_used = self.odds(self.broker_density);
        *self.features.entry(feature).or_insert(is_used)
    }

    /// Ties go by name, so the first letter is random.
    fn name(&mut self, kind: &str) -> String {
        let name = format!("{}-{kind}{}", self.pick(&["a", "b", "c", "d"]), self.names.len());
        self.names.push(name.clone());
        name
    }

    /// Up to about that many seconds.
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
        let mut changeable = Vec::new();
        for key in keys {
            if !key.fits(table) || key.odds < 100 && !self.uses(key.feature) {
                continue;
            }
            if self.odds(key.odds) {
                merge(table, &nested(key.name, self.value(key.kind)));
            }
            if key.can_change {
                changeable.push(key);
            }
        }
        for key in changeable {
            // Unsetting a key also takes away those that need it, which the reference does not know.
            let is_needed = key.name == "batch.count"
                || keys
                    .iter()
                    .any(|other| other.needs.contains(&key.name) && has(table, other.name));
            let change =
                Change::Value { kind: key.kind, can_be_unset: key.odds < 100 && !is_needed };
            self.changeable.push((format!("{path}.{}", key.name), change));
        }
    }

    fn fill_service(&mut self, path: &str, table: &mut Table, keys: &'static [Key]) {
        keys.iter()
            .filter(|key| key.odds < 100 && key.name != "enabled")
            .for_each(|key| _ = self.serves(key.feature));
        self.fill(path, table, keys);
    }

    fn fill_broker(&mut self, path: &str, table: &mut Table, keys: &'static [Key]) {
        keys.iter().for_each(|key| _ = self.brokers(key.feature));
        self.fill(path, table, keys);
    }

    fn put(&mut self, path: &str, value: impl Into<Value>) {
        merge(&mut self.file, &nested(path, value.into()));
    }
}

/// The table that holds only this value, at this dotted path.
fn nested(path: &str, value: Value) -> Table {
    match path.split_once('.') {
        Some((first, rest)) => Table::from_iter([(first.to_owned(), nested(rest, value).into())]),
        None => Table::from_iter([(path.to_owned(), value)]),
    }
}

//! A scenario's keys and their defaults, as `docs/reference/` lists them.

mod broker;
mod client;
mod fault;
mod keys;
mod service;
mod step;
mod worker;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use broker::*;
pub use client::*;
pub use fault::*;
use keys::Keys;
pub use keys::{Name, Portion, UNLIMITED, amount, merge};
pub use service::*;
pub use step::*;
use toml::Table;
pub use worker::*;

const SECOND: u64 = 1_000_000_000;

pub type Section<T> = BTreeMap<Name, Rc<T>>;

/// The values in force at one time.
#[derive(Default)]
pub struct Spec {
    pub duration: u64,
    pub seed: u64,
    pub sources: Section<Source>,
    pub queues: Section<Queue>,
    pub topics: Section<Topic>,
    pub workers: Section<Worker>,
    pub webhooks: Section<Webhook>,
    pub hosts: Section<Host>,
    pub resources: Section<Resource>,
    pub faults: Section<Fault>,
}

impl Spec {
    pub fn read(file: Table) -> Spec {
        let mut keys = Keys(file);
        let mut spec = Spec {
            duration: keys.amount("duration").expect("a duration"),
            seed: keys.amount("seed").unwrap_or(1),
            sources: section(keys.group("source"), Source::read),
            queues: section(keys.group("queue"), Queue::read),
            topics: section(keys.group("topic"), Topic::read),
            workers: section(keys.group("worker"), Worker::read),
            webhooks: section(keys.group("webhook"), Webhook::read),
            hosts: section(keys.group("host"), Host::read),
            resources: section(keys.group("resource"), Resource::read),
            faults: section(keys.group("fault"), Fault::read),
        };
        for (&name, _) in spec.workers.iter().filter(|(name, it)| it.queues.contains(name)) {
            spec.queues.entry(name).or_insert_with(|| Rc::new(Queue::mailbox(name)));
        }
        spec.sources
            .extend(spec.queues.iter().filter_map(|(&name, it)| Some((name, it.backlog.clone()?))));
        let called = spec.called();
        for worker in spec.workers.values_mut().filter_map(Rc::get_mut) {
            worker.is_probed_and_called = worker.probes.iter().any(|it| it.enabled)
                && worker.queues.iter().any(|it| called.contains(it));
        }
        spec
    }

    /// Whatever a `call` or a hedge names.
    fn called(&self) -> Vec<Name> {
        let steps = self.workers.values().flat_map(|it| it.programs.values().flatten());
        let routes = (steps.filter_map(|it| Some(&it.requests()?.route)))
            .chain(self.sources.values().map(|it| &it.route))
            .chain(self.webhooks.values().map(|it| &it.route));
        let calls = routes.filter(|it| it.is_call);
        let hedges =
            calls.clone().filter(|it| it.hedge_after.is_some()).flat_map(|it| &it.hedge_targets);
        calls.flat_map(|it| &it.targets).chain(hedges).map(|it| it.name).collect()
    }

    /// The components that are new since `old`, or whose own keys differ.
    pub fn changes_since(&self, old: &Spec) -> Vec<Part> {
        let own_keys = |workers: &Section<Worker>| -> Section<Worker> {
            let strip = |it: &Worker| Worker { programs: BTreeMap::new(), ..it.clone() };
            workers.iter().map(|(&name, it)| (name, Rc::new(strip(it)))).collect()
        };
        [
            changes(&old.sources, &self.sources, Part::Source),
            changes(&old.queues, &self.queues, Part::Queue),
            changes(&old.topics, &self.topics, Part::Topic),
            changes(&own_keys(&old.workers), &own_keys(&self.workers), Part::Worker),
            changes(&old.hosts, &self.hosts, Part::Host),
            changes(&old.resources, &self.resources, Part::Resource),
            changes(&old.webhooks, &self.webhooks, Part::Webhook),
        ]
        .concat()
    }
}

fn changes<T: PartialEq>(old: &Section<T>, new: &Section<T>, part: fn(Name) -> Part) -> Vec<Part> {
    new.keys().filter(|name| old.get(name) != new.get(name)).copied().map(part).collect()
}

fn section<T>(mut keys: Keys, read: fn(Name, Keys) -> T) -> Section<T> {
    let names: Vec<String> = keys.0.keys().cloned().collect();
    let read = |name: &String| (Name::new(name), Rc::new(read(Name::new(name), keys.group(name))));
    names.iter().map(read).collect()
}

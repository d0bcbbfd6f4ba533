//! Faults, late mitigations, and the values that they put in force.

use std::collections::BTreeMap;
use std::rc::Rc;

use toml::Table;

use super::Sim;
use super::clock::Event;
use super::draws::{Dist, Lineage, Purpose};
use super::replica::Replica;
use super::spec::{Effect, Fault, Mitigation, Name, Part, Spec, merge};

/// One beginning of a fault, or the deployment of the mitigation.
#[derive(Default)]
pub struct Firing {
    pub name: Name,
    /// `None` for the mitigation.
    fault: Option<Rc<Fault>>,
    set: Table,
    is_active: bool,
    /// The indices that it reaches, in each worker of which it does not reach all.
    chosen: BTreeMap<Name, Vec<u64>>,
    /// The release that it began, in each worker that it deploys.
    releases: BTreeMap<Name, u64>,
}

impl Firing {
    /// A bad release reaches only its own.
    pub fn covers(&self, effect: Effect, worker: Name, replica: &Replica) -> bool {
        match self.releases.get(&worker) {
            Some(&release) if matches!(effect, Effect::Slow | Effect::Error) => {
                replica.release == release
            }
            _ => self.chosen.get(&worker).is_none_or(|chosen| chosen.contains(&replica.index)),
        }
    }

    fn imposes(&self, effect: Effect, part: Part) -> bool {
        let has = |it: &Rc<Fault>| it.effects.contains(&(effect, part)) && it.is_lasting(effect);
        self.is_active && self.fault.as_ref().is_some_and(has)
    }
}

/// Each comes with its present keys, since it takes up a new `share`, `factor`, `code` or `takes`.
type Faults = Vec<(Name, Rc<Fault>)>;

impl Sim {
    fn faults_where(&self, test: impl Fn(&Firing) -> bool) -> Faults {
        self.firings
            .iter()
            .filter(|it| test(it))
            .map(|it| (it.name, self.spec.faults[&it.name].clone()))
            .collect()
    }

    pub fn faults_on(&self, effect: Effect, part: Part) -> Faults {
        self.faults_where(|it| it.imposes(effect, part))
    }

    pub fn faults_on_worker(&self, effect: Effect, worker: Name, replica: &Replica) -> Faults {
        self.faults_where(|it| {
            it.imposes(effect, Part::Worker(worker)) && it.covers(effect, worker, replica)
        })
    }

    pub fn faults_on_replica(&self, effect: Effect, id: usize) -> Faults {
        self.faults_on_worker(effect, self.replicas[id].worker, &self.replicas[id])
    }

    pub fn is_under(&self, effect: Effect, part: Part) -> bool {
        self.firings.iter().any(|it| it.imposes(effect, part))
    }

    /// Whether a fault slows any replica that it has, or may come to have.
    pub fn is_slowed(&self, worker: Name) -> bool {
        self.is_under(Effect::Slow, Part::Worker(worker))
    }

    pub fn has_faults(&self, worker: Name) -> bool {
        use Effect::*;
        [Kill, Pause, Freeze, Cut, Slow, Error]
            .into_iter()
            .any(|it| self.is_under(it, Part::Worker(worker)))
    }

    fn fault_time(&self, name: Name, purpose: Purpose, nth: u64, dist: &Dist) -> u64 {
        self.draw(&format!("fault.{name}"), purpose, Lineage::nth(nth)).amount(dist)
    }

    pub fn start_faults(&mut self) {
        for (&name, fault) in &self.spec.clone().faults {
            let first = fault.at.as_ref().or(fault.every.as_ref());
            let first = first.map_or(0, |it| self.fault_time(name, Purpose::Gap, 0, it));
            self.at(first, Event::FaultTick(name));
        }
        if let Some(late) = &self.late {
            self.at(late.at, Event::Deploy);
        }
    }

    pub fn tick_fault(&mut self, name: Name) {
        let fault = self.spec.faults[&name].clone();
        let ticks = self.count(format!("fault.{name}.ticks")) + 1;
        if let Some(every) = &fault.every {
            let gap = self.fault_time(name, Purpose::Gap, ticks, every);
            self.after(gap.max(1), Event::FaultTick(name));
        }
        let set_off = format!("fault.{name}.set_off");
        if fault.enabled && self.counted(&set_off) < fault.count {
            let nth = self.count(set_off);
            let delay = self.fault_time(name, Purpose::Delay, nth, &fault.delay);
            self.after(delay, Event::FaultBegins(name));
        }
    }

    pub fn begin_fault(&mut self, name: Name) {
        let fault = self.spec.faults[&name].clone();
        if !fault.enabled {
            return;
        }
        let nth = self.count(format!("fault.{name}.fired"));
        self.firings.push(Firing {
            name,
            fault: Some(fault.clone()),
            set: fault.set.clone(),
            is_active: true,
            chosen: self.choose_replicas(name, nth, &fault),
            releases: BTreeMap::new(),
        });
        let firing = self.firings.len() - 1;
        if fault.picks_at_random {
            self.mark("a fault picks replicas at random");
        }
        for &effect in &fault.effects {
            if let (Effect::Deploy, part @ Part::Worker(worker)) = effect {
                self.begin_deploy(worker, firing);
                self.firings[firing].releases.insert(worker, self.releases[&worker]);
                self.changed.insert(part);
            }
        }
        if let Some(lasts) = &fault.lasts {
            let lasts = self.fault_time(name, Purpose::Length, nth, lasts);
            self.after(lasts, Event::FaultEnds(firing));
        }
        self.note_firing(firing);
        if fault.effects.iter().any(|(effect, _)| matches!(effect, Effect::Kill | Effect::Purge)) {
            self.reconfigure();
        }
        for &effect in &fault.effects {
            match effect {
                (Effect::Kill, Part::Worker(worker)) => self.kill_worker(worker, firing),
                (Effect::Kill, Part::Queue(queue)) => self.kill_queue(queue.into()),
                (Effect::Purge, Part::Queue(queue)) => self.empty(queue.into(), "purge"),
                (Effect::Purge, Part::Worker(worker)) => self.spec.clone().workers[&worker]
                    .queues
                    .iter()
                    .for_each(|&it| self.empty(it.into(), "purge")),
                (Effect::Purge, Part::Webhook(webhook)) => {
                    let subscriptions =
                        self.subscriptions.iter_mut().filter(|it| it.webhook == webhook);
                    subscriptions.for_each(|it| it.is_live = false);
                }
                // The others are looked up where they matter.
                _ => {}
            }
        }
    }

    /// If those in service are too few, the next to come make up the number.
    fn choose_replicas(&self, name: Name, nth: u64, fault: &Fault) -> BTreeMap<Name, Vec<u64>> {
        let Some(portion) = fault.replicas else { return BTreeMap::new() };
        let firing = Lineage::nth(
            self.draw(&format!("fault.{name}"), Purpose::Pick, Lineage::nth(nth + 1)).bits(),
        );
        let choose = |worker: Name| {
            let mut serving: Vec<_> =
                self.serving(worker).iter().map(|&it| self.replicas[it].index).collect();
            if fault.picks_at_random {
                serving.sort_by_key(|&it| {
                    self.draw(&format!("worker.{worker}"), Purpose::Pick, firing.branch(it)).bits()
                });
            }
            let count = portion.of(serving.len() as u64, f64::round).max(1);
            let to_come = (0..).filter(|index| !serving.contains(index));
            (worker, serving.iter().copied().chain(to_come).take(count as usize).collect())
        };
        let workers = fault
            .effects
            .iter()
            .filter_map(|it| if let Part::Worker(name) = it.1 { Some(name) } else { None });
        workers.map(choose).collect()
    }

    pub fn end_fault(&mut self, firing: usize) {
        self.firings[firing].is_active = false;
        self.note_firing(firing);
    }

    pub fn deploy(&mut self) {
        let Mitigation { add, set, .. } = self.late.take().unwrap();
        self.mark("a mitigation is deployed");
        merge(&mut self.file, &add);
        self.firings.push(Firing { set, is_active: true, ..Firing::default() });
        self.note_firing(self.firings.len() - 1);
    }

    /// Reads the file afresh, under every change that is still active. The latest wins.
    fn note_firing(&mut self, id: usize) {
        if !self.firings[id].set.is_empty() || self.firings[id].fault.is_none() {
            self.mark("a key changes");
            let mut file = self.file.clone();
            for firing in self.firings.iter().filter(|it| it.is_active) {
                merge(&mut file, &with_displaced(firing.set.clone()));
            }
            let mut spec = Spec::read(file);
            // A worker that moves to another queue leaves its mailbox behind.
            for (&name, mailbox) in self.spec.queues.iter().filter(|(_, it)| it.is_mailbox) {
                spec.queues.entry(name).or_insert_with(|| mailbox.clone());
            }
            self.changed.extend(spec.changes_since(&self.spec));
            self.spec = Rc::new(spec);
        }
        if let Some(fault) = &self.firings[id].fault {
            let lasting = fault.effects.iter().filter(|(effect, _)| fault.is_lasting(*effect));
            self.changed.extend(lasting.map(|(_, part)| *part));
        }
        self.after(0, Event::Reconfigure);
    }

    /// Has each component that was acted on take up the keys and faults in force.
    pub fn reconfigure(&mut self) {
        for part in std::mem::take(&mut self.changed) {
            match part {
                // A mitigation has yet to add it.
                Part::Worker(name) if !self.spec.workers.contains_key(&name) => {}
                Part::Host(name) => self.check_host(name),
                Part::Resource(name) => self.reconfigure_resource(name),
                Part::Source(name) => self.retune_source(name),
                Part::Queue(name) => self.wake_queue(name.into()),
                Part::Topic(name) => self.reconfigure_topic(name),
                Part::Worker(name) => self.reconfigure_worker(name),
                Part::Webhook(name) => self.reconfigure_webhook(name),
            }
        }
    }
}

/// A change also takes away the keys that mean nothing beside it.
fn with_displaced(mut keys: Table) -> Table {
    for table in keys.iter_mut().filter_map(|(_, it)| it.as_table_mut()) {
        *table = with_displaced(table.clone());
    }
    if keys.get("partitions").is_some_and(|it| it.is_str()) {
        merge(&mut keys, &toml::toml!(group.protocol = "none"));
    }
    if keys.get("poll").is_some_and(|it| it.as_str() != Some("none")) {
        merge(
            &mut keys,
            &toml::toml! {
                batch.wait = "none"
                pollers.start = "none"
                balance.policy = "none"
            },
        );
    }
    if keys.get("after").is_some_and(|it| it.as_str() == Some("none")) {
        merge(
            &mut keys,
            &toml::toml! {
                call = "none"
                attempts = "none"
            },
        );
    }
    keys
}

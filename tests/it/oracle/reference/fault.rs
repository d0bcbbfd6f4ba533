//! Faults, late mitigations, and the values that they put in force.

use std::rc::Rc;

use toml::{Table, Value};

use super::Sim;
use super::clock::Event;
use super::draws::{Dist, Lineage, Purpose};
use super::keys::{Keys, Name, merge, table};
use super::spec::{Effect, Fault, Part, Spec};

/// One beginning of a fault, or the deployment of the mitigation.
pub struct Firing {
    pub name: Name,
    /// `None` for the mitigation.
    fault: Option<Rc<Fault>>,
    set: Table,
    is_active: bool,
}

pub struct Mitigation {
    at: u64,
    add: Table,
    set: Table,
}

impl Mitigation {
    pub fn read(section: Value) -> Mitigation {
        let mut keys = Keys(table(section)).group("late");
        let mut changes = |key| keys.take(key).map(table).unwrap_or_default();
        Mitigation { add: changes("add"), set: changes("set"), at: keys.limit("at") }
    }
}

impl Sim {
    /// The faults under way that have this effect on the part, or on that replica of a worker.
    pub fn faults_on(&self, effect: Effect, part: Part, replica: u64) -> Vec<(Name, Rc<Fault>)> {
        let active = self.firings.iter().filter(|it| it.is_active);
        let faults = active.filter_map(|it| Some((it.name, it.fault.as_ref()?)));
        faults
            .filter(|(_, fault)| {
                fault.effects.contains(&(effect, part)) && replica < fault.replicas
            })
            .filter(|(_, fault)| effect != Effect::Kill || fault.lasts.is_some())
            .map(|(name, fault)| (name, fault.clone()))
            .collect()
    }

    pub fn is_under(&self, effect: Effect, part: Part) -> bool {
        !self.faults_on(effect, part, 0).is_empty()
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
        let nth = self.count(format!("fault.{name}.ticks"));
        if nth < fault.count {
            self.after(
                self.fault_time(name, Purpose::Delay, nth, &fault.delay),
                Event::FaultBegins(name),
            );
            if let Some(every) = &fault.every {
                let gap = self.fault_time(name, Purpose::Gap, nth + 1, every).max(1);
                self.after(gap, Event::FaultTick(name));
            }
        }
    }

    pub fn begin_fault(&mut self, name: Name) {
        let fault = self.spec.faults[&name].clone();
        let nth = self.count(format!("fault.{name}.fired"));
        self.firings.push(Firing {
            name,
            fault: Some(fault.clone()),
            set: fault.set.clone(),
            is_active: true,
        });
        if let Some(lasts) = &fault.lasts {
            let lasts = self.fault_time(name, Purpose::Length, nth, lasts);
            self.after(lasts, Event::FaultEnds(self.firings.len() - 1));
        }
        self.note_firing(self.firings.len() - 1);
        if fault.effects.iter().any(|(effect, _)| matches!(effect, Effect::Kill | Effect::Purge)) {
            self.reconfigure();
        }
        for &effect in &fault.effects {
            match effect {
                (Effect::Kill, Part::Worker(worker)) => self.kill_worker(worker, fault.replicas),
                (Effect::Kill, Part::Queue(queue)) => self.kill_queue(queue),
                (Effect::Purge, Part::Queue(queue)) => self.empty(queue, "purge"),
                (Effect::Purge, Part::Worker(worker)) => {
                    self.empty(self.spec.workers[&worker].consume, "purge")
                }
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

    pub fn end_fault(&mut self, firing: usize) {
        self.firings[firing].is_active = false;
        self.note_firing(firing);
    }

    pub fn deploy(&mut self) {
        let Mitigation { add, set, .. } = self.late.take().unwrap();
        self.mark("a mitigation is deployed");
        merge(&mut self.file, &add);
        self.note_changes(&add);
        self.firings.push(Firing { name: Name::default(), fault: None, set, is_active: true });
        self.note_firing(self.firings.len() - 1);
    }

    /// Reads the file afresh, under every change that is still active. The latest wins.
    fn note_firing(&mut self, id: usize) {
        if !self.firings[id].set.is_empty() {
            self.mark("a key changes");
            let mut file = self.file.clone();
            for firing in self.firings.iter().filter(|it| it.is_active) {
                merge(&mut file, &firing.set);
            }
            self.spec = Rc::new(Spec::read(file));
            self.note_changes(&self.firings[id].set.clone());
        }
        let effects = self.firings[id].fault.iter().flat_map(|fault| &fault.effects);
        self.changed.extend(effects.map(|(_, part)| *part));
        self.after(0, Event::Reconfigure);
    }

    pub fn note_changes(&mut self, changes: &Table) {
        for section in ["source", "queue", "worker", "webhook"] {
            let names =
                changes.get(section).and_then(Value::as_table).into_iter().flat_map(Table::keys);
            self.changed.extend(names.map(|name| Part::new(section, name)));
        }
    }

    /// Has each component that was acted on take up the keys and faults in force.
    pub fn reconfigure(&mut self) {
        for part in std::mem::take(&mut self.changed) {
            match part {
                Part::Source(name) => {
                    if !self.sources.contains_key(&name) {
                        self.add_source(name);
                    }
                    self.retune_source(name);
                }
                Part::Queue(name) => {
                    self.admit_to_partitions(name);
                    self.arm_ttl(name);
                    self.wake_queue(name);
                }
                Part::Worker(name) => self.reconfigure_worker(name),
                Part::Webhook(name) if self.count(format!("webhook.{name}.changes")) == 0 => {
                    self.add_webhook(name)
                }
                Part::Webhook(_) => {}
            }
        }
    }
}

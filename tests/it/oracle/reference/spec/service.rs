//! The keys of balancers, CPU, probes, rollouts, autoscalers, hosts and resources.

use serde::Deserialize;
use toml::{Table, Value};

use super::{Keys, Name, Portion, SECOND, UNLIMITED};

#[derive(Clone, Copy, PartialEq)]
pub struct Balance {
    pub policy: Policy,
    pub lag: u64,
    pub eject_errors: Option<u64>,
    pub eject_for: u64,
    pub eject_most: f64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    Shared,
    RoundRobin,
    Random,
    LeastBusy,
    TwoChoices,
    Key,
}

impl Balance {
    pub fn read(mut keys: Keys) -> Option<Balance> {
        let mut eject = keys.group("eject");
        let balance = Balance {
            policy: keys.get("policy").unwrap_or(Policy::Shared),
            lag: keys.amount("lag").unwrap_or(0),
            eject_errors: eject.amount("errors"),
            eject_for: eject.amount("for").unwrap_or(30 * SECOND),
            eject_most: eject.number("most").unwrap_or(1.0),
        };
        (balance.policy != Policy::Shared).then_some(balance)
    }
}

/// In 720,720,000ths of a core, the unit to which speeds are rounded down.
pub const CORE: u128 = 720_720_000;

fn cores(keys: &mut Keys, key: &str) -> Option<u128> {
    keys.number(key).map(|cores| (cores * CORE as f64).round() as u128)
}

#[derive(Clone, Copy, PartialEq)]
pub struct Cpu {
    pub cores: Option<u128>,
    pub limit: Option<u128>,
    request: Option<u128>,
}

impl Cpu {
    pub fn read(mut keys: Keys) -> Cpu {
        let [cores, limit, request] = ["cores", "limit", "request"].map(|it| cores(&mut keys, it));
        Cpu { cores, limit, request }
    }

    /// What utilisation is measured against.
    pub fn full_use(&self) -> Option<u128> {
        self.request.or(self.limit).or(self.cores)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Probe {
    pub enabled: bool,
    pub every: u64,
    pub timeout: u64,
    pub failures: u64,
    pub delay: u64,
    pub operation: Option<Name>,
}

impl Probe {
    pub fn read(mut keys: Keys) -> Probe {
        Probe {
            enabled: is_switched_on(&mut keys),
            every: keys.amount("every").unwrap_or(10 * SECOND),
            timeout: keys.amount("timeout").unwrap_or(SECOND),
            failures: keys.amount("failures").unwrap_or(3),
            delay: keys.amount("delay").unwrap_or(0),
            operation: keys.name("operation"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Rollout {
    pub surge: Portion,
    pub unavailable: Portion,
}

impl Rollout {
    pub fn read(mut keys: Keys) -> Option<Rollout> {
        let is_on = is_switched_on(&mut keys);
        let [surge, unavailable] =
            ["surge", "unavailable"].map(|it| keys.portion(it).unwrap_or(Portion::Share(0.25)));
        is_on.then_some(Rollout { surge, unavailable })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Autoscale {
    pub on: Signal,
    pub target: f64,
    pub min: u64,
    pub max: u64,
    pub every: u64,
    pub tolerance: f64,
    pub down_window: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Cpu,
    Slots,
    Depth(Name),
}

impl Autoscale {
    pub fn read(mut keys: Keys) -> Option<Autoscale> {
        let is_on = is_switched_on(&mut keys);
        let on = keys.get::<String>("on").unwrap_or("cpu".into());
        let on = match on.split('.').collect::<Vec<_>>()[..] {
            ["cpu"] => Signal::Cpu,
            ["slots"] => Signal::Slots,
            ["queue", queue, "depth"] => Signal::Depth(Name::new(queue)),
            _ => panic!("the reference lacks the signal {on}"),
        };
        is_on.then_some(Autoscale {
            on,
            target: keys.number("target").unwrap_or(0.8),
            min: keys.amount("min").unwrap_or(1),
            max: keys.limit("max"),
            every: keys.amount("every").unwrap_or(15 * SECOND),
            tolerance: keys.number("tolerance").unwrap_or(0.1),
            down_window: keys.amount("down_window").unwrap_or(300 * SECOND),
        })
    }
}

fn is_switched_on(keys: &mut Keys) -> bool {
    keys.get("enabled").unwrap_or(false)
}

/// To give any key of a probe, a rollout or an autoscaler is to switch that on.
pub fn with_switches(mut set: Table) -> Table {
    let workers = set.get_mut("worker").and_then(Value::as_table_mut).into_iter().flatten();
    for (_, worker) in workers {
        for name in ["startup_probe", "liveness", "readiness", "rollout", "autoscale"] {
            if let Some(Value::Table(group)) = worker.get_mut(name)
                && (group.is_empty() || group.values().any(|it| it.as_str() != Some("none")))
            {
                group.entry("enabled").or_insert(true.into());
            }
        }
    }
    set
}

/// One that kills only its largest replica.
#[derive(Clone, Copy, PartialEq)]
pub struct Host {
    pub memory: u64,
    pub cores: Option<u128>,
}

impl Host {
    pub fn read(_: Name, mut keys: Keys) -> Host {
        assert!(keys.is("at_limit", "kill-largest"), "the reference lacks other hosts");
        Host { memory: keys.limit("memory"), cores: cores(&mut keys, "cores") }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Resource {
    pub capacity: u64,
    /// Makes it a bucket. Per second.
    pub rate: Option<f64>,
    pub by: Option<super::Scope>,
}

impl Resource {
    pub fn read(_: Name, mut keys: Keys) -> Resource {
        let rate = keys.rate("rate");
        let usual = rate.map_or(UNLIMITED, |rate| (rate as u64).max(1));
        let capacity = keys.amount("capacity").unwrap_or(usual);
        let capacity = if keys.get("enabled").unwrap_or(true) { capacity } else { UNLIMITED };
        Resource { capacity, rate, by: keys.get("by") }
    }
}

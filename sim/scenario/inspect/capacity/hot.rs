//! The load on the partition, replica or lock that gets the most common key.

use indexmap::{IndexMap, IndexSet};

use super::network::{Demand, Stage};
use super::{Load, amount, network, replicas};
use crate::plan::*;
use crate::units::*;

/// Each key that is followed costs one pass over the plan.
const MOST_KEYS: usize = 16;
/// A key with less than this much of a lane's even share makes no row.
const NOTABLE: f64 = 0.1;
/// Beyond this many keys, the sum of their weights is taken as an integral.
const SUMMED: u64 = 1000;

/// A key that is the most common of some source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum HotKey {
    /// What the items of every source with no `keys` share. A consumer group spreads these.
    Unset,
    Number(u64),
}

impl HotKey {
    /// `None` if the keys are read from a file.
    fn of(source: &Source) -> Option<HotKey> {
        match source.is_keyed {
            true if source.replay.is_some() && source.keys == 1 => None,
            false if source.first_key == 0 => Some(HotKey::Unset),
            _ => Some(HotKey::Number(source.first_key)),
        }
    }

    /// The share of a source's items that have this key.
    pub fn share_of(self, source: &Source) -> f64 {
        match (self, HotKey::of(source)) {
            (HotKey::Unset, Some(HotKey::Unset)) => 1.0,
            (HotKey::Number(key), Some(HotKey::Number(first))) => {
                let skew = if source.each_key { 0.0 } else { source.skew };
                let position = key.checked_sub(first).filter(|&it| it < source.keys);
                position.map_or(0.0, |it| zipf(it + 1, source.keys, skew))
            }
            _ => 0.0,
        }
    }
}

/// The chance of one rank, from 1, among `count`.
fn zipf(rank: u64, count: u64, skew: f64) -> f64 {
    let weight = |rank: u64| libm::pow(rank as f64, -skew);
    let area = |to: u64| match 1.0 - skew {
        0.0 => libm::log(to as f64 + 0.5),
        power => libm::pow(to as f64 + 0.5, power) / power,
    };
    let summed = count.min(SUMMED);
    weight(rank) / ((1..=summed).map(weight).sum::<f64>() + (area(count) - area(summed)))
}

/// Something whose capacity is split into lanes, where a key always takes the same lane.
struct Lanes {
    part: Part,
    noun: &'static str,
    count: f64,
    each: Room,
    /// Whether items with no key are spread over the lanes.
    spreads: bool,
}

enum Room {
    AtOnce(u64),
    PerSecond(f64),
}

impl Lanes {
    fn of(plan: &Plan, stage: Stage) -> Option<Lanes> {
        let is_group = |id: QueueId| plan.queues[id].group_size().is_some();
        let (part, noun, count, each, spreads) = match stage {
            Stage::Queue(id) => {
                let count = amount(plan.queues[id].partitions?);
                (Part::Queue(id), "partition", count, Room::AtOnce(1), is_group(id))
            }
            Stage::Slots(id) => {
                let worker = &plan.workers[id];
                let count = match plan.queues[worker.consume].group_size() {
                    Some(partitions) => replicas(worker).min(amount(partitions)),
                    None if worker.balance.policy == Policy::Key => replicas(worker),
                    None => return None,
                };
                let each = Room::AtOnce(worker.concurrency);
                (Part::Worker(id), "replica", count, each, is_group(worker.consume))
            }
            Stage::Resource(id, _) => {
                let resource = &plan.resources[id];
                let bucket = resource.rate.map(|Rate(rate)| Room::PerSecond(rate));
                let each = bucket.or(resource.capacity.map(Room::AtOnce));
                let each = each.filter(|_| resource.enabled && resource.by == ResourceBy::Key)?;
                (Part::Resource(id), "key", f64::INFINITY, each, false)
            }
            Stage::Cores(_) | Stage::HostCores(_) | Stage::Link(..) => return None,
        };
        (count > 1.0).then_some(Lanes { part, noun, count, each, spreads })
    }

    /// The hot key's lane has all of that key's items, and an even share of the rest.
    fn load(&self, plan: &Plan, all: Demand, hot: Demand) -> Option<Load> {
        let even = 1.0 / self.count;
        let mut flow = all.flow.times(even);
        flow.add(hot.flow.times(1.0 - even));
        let capacity = match self.each {
            Room::AtOnce(room) => {
                amount(room) * flow.mean / (all.busy * even + hot.busy * (1.0 - even))
            }
            Room::PerSecond(rate) => rate,
        };
        (hot.flow.mean > NOTABLE * even * all.flow.mean && capacity.is_finite()).then(|| Load {
            path: format!("{} (busiest {})", plan.path(self.part), self.noun),
            dimension: Dimension::RATE,
            mean: flow.mean,
            peak: flow.peak,
            capacity,
        })
    }
}

/// `demands` are those of all the traffic.
pub fn loads(plan: &Plan, demands: &IndexMap<Stage, Demand>) -> Vec<Load> {
    let split: Vec<_> = demands.keys().filter_map(|&it| Some((it, Lanes::of(plan, it)?))).collect();
    if split.is_empty() {
        return Vec::new();
    }
    let keys: IndexSet<HotKey> = plan.sources.iter().filter_map(HotKey::of).collect();
    let keys = keys.into_iter().take(MOST_KEYS);
    let of_keys: Vec<_> = keys.map(|key| (key, network(plan, Some(key)).demands)).collect();
    let busiest = |(stage, lanes): (Stage, Lanes)| {
        let kept = of_keys.iter().filter(|(key, _)| *key != HotKey::Unset || !lanes.spreads);
        let loads =
            kept.filter_map(|(_, hot)| lanes.load(plan, demands[&stage], *hot.get(&stage)?));
        loads.max_by(|a, b| (a.peak / a.capacity).total_cmp(&(b.peak / b.capacity)))
    };
    split.into_iter().filter_map(busiest).collect()
}

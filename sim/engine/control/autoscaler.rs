//! Kubernetes' horizontal pod autoscaler, as it behaves with no `behavior` block.

use std::collections::VecDeque;

use super::Control;
use crate::engine::protocol::{ReplicaId, Usage};
use crate::kernel::Lookup;
use crate::plan::{Autoscale, Signal};
use crate::units::*;

/// For this long after a replica starts, its use counts only while it is ready.
const INITIALIZATION: Span = Span::seconds(300);

#[derive(Clone)]
pub struct Autoscaler {
    spec: Autoscale,
    looked: Time,
    due: Time,
    /// Each replica's [`Usage::used`] when it last looked.
    used: Lookup<ReplicaId, i128>,
    /// The counts that it has wanted, each higher than all that follow it.
    wishes: VecDeque<(Time, u64)>,
}

/// What an autoscaler has decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    pub replicas: u64,
    /// Whether it wanted more than its `max`.
    pub is_capped: bool,
}

impl Autoscaler {
    pub fn signal(&self) -> Signal {
        self.spec.on
    }

    /// The count that the replicas' utilisation since the last look calls for.
    pub fn wish_by_utilization(
        &mut self,
        now: Time,
        current: u64,
        replicas: &[Usage],
    ) -> Option<u64> {
        let (window, target) = (i128::from((now - self.looked).0), self.spec.target);
        let (mut used, mut counted, mut unready, mut missing) = (0, 0, 0, 0);
        for replica in replicas {
            let is_settled = replica.started.is_some_and(|started| now - started >= INITIALIZATION);
            let was_ready = replica.first_ready.is_some_and(|first| first <= self.looked);
            match self.used.get(&replica.replica) {
                _ if replica.started.is_none() => missing += 1,
                Some(before) if was_ready && (replica.is_ready || is_settled) => {
                    (used, counted) = (used + replica.used - before, counted + 1);
                }
                _ => unready += 1,
            }
        }
        self.sample(now, replicas);
        let full = window * i128::from(replicas.first()?.full);
        if counted == 0 || full == 0 {
            return None;
        }
        // Utilisation is in whole percent, rounded down.
        let ratio = |used: i128, count: u64| {
            (used * 100 / (full * i128::from(count))) as f64 / (target * 100.0)
        };
        let first = ratio(used, counted);
        // The others are assumed to be whatever argues against a change.
        let (used, count) = match first {
            _ if first > 1.0 => (used, counted + unready + missing),
            _ if first < 1.0 => {
                let percent = (target * 100.0).max(100.0) as i128;
                (used + full * percent / 100 * i128::from(missing), counted + missing)
            }
            _ => (used, counted),
        };
        let second = ratio(used, count);
        let wish = round_up(second * count as f64);
        let has_turned = (first > 1.0) != (second > 1.0) || (second > 1.0) != (wish > current);
        Some(if self.tolerates(second) || count > counted && has_turned { current } else { wish })
    }

    /// The count at which each replica would have the target's share of this value.
    pub fn wish_by_value(&self, current: u64, value: f64) -> u64 {
        let replicas = value.max(0.0) / self.spec.target;
        if self.tolerates(replicas / current as f64) { current } else { round_up(replicas) }
    }

    fn tolerates(&self, ratio: f64) -> bool {
        (ratio - 1.0).abs() <= self.spec.tolerance.0 + 1e-12
    }

    pub fn sample(&mut self, now: Time, replicas: &[Usage]) {
        self.used.clear();
        self.used.extend(replicas.iter().map(|it| (it.replica, it.used)));
        self.looked = now;
    }

    /// Holds a wish to the highest of the recent ones, to a step up, and to the limits.
    pub fn decide(&mut self, now: Time, current: u64, wish: u64) -> Decision {
        while self.wishes.pop_front_if(|(at, _)| *at + self.spec.down_window <= now).is_some() {}
        while self.wishes.pop_back_if(|(_, count)| *count <= wish).is_some() {}
        self.wishes.push_back((now, wish));
        let wanted = self.wishes[0].1.min(current.saturating_mul(2).max(4));
        Decision {
            replicas: wanted.max(self.spec.min).min(self.spec.max),
            is_capped: wanted > self.spec.max,
        }
    }
}

/// A product that is whole but for rounding is not rounded up.
fn round_up(count: f64) -> u64 {
    (count - 1e-9).ceil() as u64
}

impl Control {
    /// Takes up a worker's keys. Returns its autoscaler if that has yet to take its first sample.
    pub fn reconfigure_autoscaler(
        &mut self,
        now: Time,
        id: WorkerId,
        spec: &Autoscale,
        current: u64,
    ) -> Option<&mut Autoscaler> {
        let before = self.autoscalers.remove(&id);
        before.as_ref().inspect(|it| _ = self.looks.remove(&(it.due, id)));
        if !spec.enabled {
            return None;
        }
        let is_new = before.as_ref().is_none_or(|it| it.spec.on != spec.on);
        let mut scaler = before.unwrap_or_else(|| {
            // What it finds counts as wanted, so it does not scale in before its window has passed.
            let wishes = [(now, current)].into();
            Autoscaler {
                spec: spec.clone(),
                looked: now,
                due: now,
                used: Lookup::default(),
                wishes,
            }
        });
        let earliest = if is_new { now + Span(1) } else { now.max(scaler.looked + Span(1)) };
        (scaler.spec, scaler.due) = (spec.clone(), earliest.round_up(spec.every));
        self.looks.insert((scaler.due, id));
        Some(self.autoscalers.entry(id).or_insert(scaler)).filter(|_| is_new)
    }

    /// The next worker whose autoscaler is due to look.
    pub fn next_look(&mut self, now: Time) -> Option<WorkerId> {
        let (_, id) = self.looks.first().copied().filter(|&(due, _)| due == now)?;
        self.looks.pop_first();
        let scaler = self.autoscalers.get_mut(&id)?;
        scaler.due = now + scaler.spec.every;
        self.looks.insert((scaler.due, id));
        Some(id)
    }

    /// The worker must have one.
    pub fn autoscaler(&mut self, id: WorkerId) -> &mut Autoscaler {
        self.autoscalers.get_mut(&id).expect("the worker has an autoscaler")
    }
}

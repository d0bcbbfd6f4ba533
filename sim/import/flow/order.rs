//! Puts the steps in order, and finds those that run side by side.

use super::run::{Run, Target};
use super::slots::{Burst, Slots};
use crate::import::stats::Moments;
use crate::units::OrderBy;

/// Calls in sequence never overlap, so overlap in this share of runs makes two steps parallel.
const PARALLEL: f64 = 0.1;

/// Lanes that begin together and are all waited for. Each lane is slots in sequence.
pub type Group = Vec<Vec<usize>>;

/// How the bursts of two slots lay, in the runs that had both.
#[derive(Clone, Copy, Default)]
struct Pair {
    /// The runs in which the first of the two started first.
    led: u32,
    /// Those of them in which the second started before the first was over.
    overlapped: u32,
}

struct Relations(Vec<Vec<Pair>>);

impl Relations {
    fn new(slots: &Slots) -> Relations {
        let mut pairs = vec![vec![Pair::default(); slots.targets.len()]; slots.targets.len()];
        for bursts in &slots.bursts {
            for (position, first) in bursts.iter().enumerate() {
                for second in &bursts[position + 1..] {
                    let pair = &mut pairs[first.slot][second.slot];
                    pair.led += 1;
                    pair.overlapped += u32::from(overlaps(first, second));
                }
            }
        }
        Relations(pairs)
    }

    fn together(&self, a: usize, b: usize) -> f64 {
        f64::from(self.0[a][b].led + self.0[b][a].led)
    }

    fn overlap(&self, a: usize, b: usize) -> f64 {
        f64::from(self.0[a][b].overlapped + self.0[b][a].overlapped) / self.together(a, b).max(1.0)
    }

    fn is_sequential(&self, a: usize, b: usize) -> bool {
        self.together(a, b) > 0.0 && self.overlap(a, b) < PARALLEL
    }

    /// In how many more runs `a` came before `b` than after it.
    fn lead(&self, a: usize, b: usize) -> u32 {
        let lead = self.0[a][b].led.saturating_sub(self.0[b][a].led);
        if self.is_sequential(a, b) { lead } else { 0 }
    }

    /// Cuts slots that are in order wherever nothing before is parallel to anything after.
    fn groups(&self, order: &[usize], groups: &mut Vec<Group>) {
        let (mut first, mut reach) = (0, 0);
        for (position, &slot) in order.iter().enumerate() {
            let partner = order.iter().rposition(|&it| self.overlap(slot, it) >= PARALLEL);
            reach = reach.max(partner.unwrap_or(0));
            if reach <= position {
                self.group(&order[first..=position], groups);
                first = position + 1;
            }
        }
    }

    fn group(&self, slots: &[usize], groups: &mut Vec<Group>) {
        let mut lanes = Group::new();
        for &slot in slots {
            let follows =
                |lane: &mut Vec<usize>| lane.iter().any(|&it| self.is_sequential(it, slot));
            let joined = lanes.extract_if(.., follows).flatten().chain([slot]).collect();
            lanes.push(joined);
        }
        if lanes.len() > 1 || slots.len() == 1 {
            lanes.order_by(Ord::cmp);
            return groups.push(lanes);
        }
        // No nesting of sequences and forks has this shape, so the weakest overlap gives way.
        let across = |cut: usize| {
            let pairs =
                slots[..cut].iter().flat_map(|&a| slots[cut..].iter().map(move |&b| (a, b)));
            pairs.map(|(a, b)| self.overlap(a, b)).sum::<f64>()
        };
        let cuts = (1..slots.len()).map(|cut| (across(cut), cut));
        let cut = cuts.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |it| it.1);
        self.groups(&slots[..cut], groups);
        self.groups(&slots[cut..], groups);
    }
}

fn overlaps(first: &Burst, second: &Burst) -> bool {
    let shorter = (first.reach - first.start).min(second.reach - second.start);
    shorter > 0 && first.reach - second.start > 2 + shorter / 20
}

pub fn groups(runs: &[Run], slots: &Slots) -> Vec<Group> {
    let relations = Relations::new(slots);
    let mut starts = vec![Moments::default(); slots.targets.len()];
    for (run, bursts) in runs.iter().zip(&slots.bursts) {
        let length = (run.end - run.start).max(1) as f64;
        bursts.iter().for_each(|it| starts[it.slot].add((it.start - run.start) as f64 / length));
    }

    // Each time, the slot that the fewest runs put after one that is still left.
    let mut left = Vec::from_iter(0..slots.targets.len());
    let behind = |&slot: &usize| left.iter().map(|&it| relations.lead(it, slot)).sum();
    let mut behind: Vec<u32> = left.iter().map(behind).collect();
    let mut order = Vec::new();
    while let Some(&next) = left.iter().min_by(|&&a, &&b| {
        behind[a].cmp(&behind[b]).then(starts[a].mean.total_cmp(&starts[b].mean))
    }) {
        left.retain(|&it| it != next);
        left.iter().for_each(|&it| behind[it] -= relations.lead(next, it));
        order.push(next);
    }

    // A send or a release takes no time, so it goes after the group of the call before it.
    let is_instant =
        |slot: usize| !matches!(slots.targets[slot], Target::Call(_) | Target::Lock(_));
    let mut groups = Vec::new();
    relations
        .groups(&Vec::from_iter(order.iter().copied().filter(|&it| !is_instant(it))), &mut groups);
    for (position, &instant) in order.iter().enumerate().filter(|it| is_instant(*it.1)) {
        let is_earlier =
            |group: &Group| group.iter().flatten().any(|it| order[..position].contains(it));
        groups.insert(
            groups.iter().rposition(is_earlier).map_or(0, |at| at + 1),
            vec![vec![instant]],
        );
    }
    groups
}

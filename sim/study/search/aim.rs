//! Instants at which work is in flight. A fault at a random time would miss a job that takes
//! milliseconds once an hour.
//!
//! Each instant is found by zooming: cut a window into parts, run the plan with a probe on each,
//! and go on in one part, chosen in proportion to its work, until there is work at that part's end.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::dice::Dice;
use crate::engine::{self, Options};
use crate::metric::{Metric, QueueStat, WorkerStat};
use crate::plan::{Part, Plan, Probe, Window};
use crate::units::{Span, Time};

/// Busy instants, by the path of a worker or queue.
pub type Moments = BTreeMap<String, Vec<Span>>;

const PARTS: usize = 8;
/// Enough to go from years to nanoseconds.
const MOST_ZOOMS: usize = 32;
/// How many instants to look for, shared among the components.
const INSTANTS: usize = 512;

struct Lens {
    part: Part,
    /// How much work a window has.
    amount: Metric,
    /// Whether there is any at its end.
    level: Metric,
    /// The ends of the window's parts.
    cuts: Vec<u64>,
}

pub fn moments(
    plan: &Plan,
    seed: u64,
    within: &RangeInclusive<Span>,
    options: &Options,
) -> Moments {
    let mut dice = Dice::new(seed, u64::MAX);
    let workers = plan.workers.ids().map(|id| {
        let metrics = [WorkerStat::BusyTime, WorkerStat::Busy].map(|it| Metric::Worker(id, it));
        (Part::Worker(id), metrics)
    });
    let queues = plan.queues.ids().map(|id| {
        (Part::Queue(id), [QueueStat::DepthMean, QueueStat::Depth].map(|it| Metric::Queue(id, it)))
    });
    let each = INSTANTS.div_ceil(plan.workers.len() + plan.queues.len().max(1));
    let whole = vec![within.start().0, within.end().0];
    let mut lenses: Vec<Lens> = (workers.chain(queues))
        .flat_map(|watched| std::iter::repeat_n(watched, each))
        .map(|(part, [amount, level])| Lens { part, amount, level, cuts: whole.clone() })
        .collect();

    let mut moments = Moments::new();
    for _ in 0..MOST_ZOOMS {
        lenses.retain_mut(|lens| lens.divide(&mut dice));
        if lenses.is_empty() {
            break;
        }
        let mut readings = measure(plan, seed, &lenses, options).into_iter();
        lenses.retain_mut(|lens| {
            let readings: Vec<_> = readings.by_ref().take(lens.cuts.len() - 1).collect();
            let Some(chosen) = lens.choose(&readings, &mut dice) else { return false };
            lens.cuts = lens.cuts[chosen..=chosen + 1].to_vec();
            let [_, level] = readings[chosen];
            if level > 0.0 {
                moments.entry(plan.path(lens.part)).or_default().push(Span(lens.cuts[1]));
            }
            level == 0.0
        });
    }
    moments
}

impl Lens {
    /// Cuts at random, so as not to beat with a regular source. False if there is no room.
    fn divide(&mut self, dice: &mut Dice) -> bool {
        let (from, until) = (self.cuts[0], self.cuts[1]);
        if until.saturating_sub(from) < 2 {
            return false;
        }
        self.cuts.extend((1..PARTS).map(|_| dice.roll(from + 1..until)));
        self.cuts.sort_unstable();
        self.cuts.dedup();
        true
    }

    fn choose(&self, readings: &[[f64; 2]], dice: &mut Dice) -> Option<usize> {
        let is_mean = matches!(self.part, Part::Queue(_));
        let running =
            readings.iter().zip(self.cuts.windows(2)).scan(0.0, |sum, ([amount, _], ends)| {
                *sum += if is_mean { amount * (ends[1] - ends[0]) as f64 } else { *amount };
                Some(*sum)
            });
        let running: Vec<f64> = running.collect();
        let mark = running.last()? * f64::from(dice.roll(0..u32::MAX)) / f64::from(u32::MAX);
        running.iter().position(|&sum| sum > mark)
    }
}

/// The amount and the level in each part of each lens, from one run.
fn measure(plan: &Plan, seed: u64, lenses: &[Lens], options: &Options) -> Vec<[f64; 2]> {
    let mut plan = plan.clone();
    let mut names = Vec::new();
    for lens in lenses {
        for ends in lens.cuts.windows(2) {
            let window = Window::Between(Time(ends[0]), Time(ends[1]));
            names.push([lens.amount, lens.level].map(|metric| {
                let name = format!("aim {}", plan.probes.len());
                plan.probes.push(Probe { name: name.clone(), metric, window });
                name
            }));
        }
    }
    plan.index_metrics();
    let metrics = engine::run(&Arc::new(plan), seed, options).metrics;
    names.into_iter().map(|pair| pair.map(|name| metrics.get(&name).unwrap_or(0.0))).collect()
}

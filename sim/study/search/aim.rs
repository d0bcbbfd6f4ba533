//! Instants at which work is in flight. A fault at a random time would miss a job that takes
//! milliseconds once an hour.
//!
//! Each instant is found by zooming: cut a window into parts, run the plan and read each,
//! and go on in one part, chosen in proportion to its work, until there is work at that part's end.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::rng::SearchRng;
use crate::engine::{Options, Track};
use crate::metric::{Metric, QueueStat, WorkerStat};
use crate::plan::{Part, Plan};
use crate::study::Study;
use crate::units::{Span, Time};

/// Busy instants, by the path of a worker or queue.
pub type Moments = BTreeMap<String, Vec<Span>>;

const PARTS: usize = 8;
/// Enough to go from years to nanoseconds.
const MOST_ZOOMS: usize = 32;

struct Lens {
    part: Part,
    /// How much work a window has.
    amount: Metric,
    /// Whether there is any at its end.
    level: Metric,
    /// The ends of the window's parts.
    cuts: Vec<u64>,
}

/// One plan on one seed, to look at as often as it takes.
pub struct Scope<'a> {
    pub study: &'a Study,
    pub plan: &'a Arc<Plan>,
    pub seed: u64,
    pub within: RangeInclusive<Span>,
}

/// About `count` instants, shared among the workers and queues whose paths are `wanted`.
pub fn moments(
    scope: &Scope,
    wanted: impl Fn(&str) -> bool,
    count: usize,
    rng: &mut SearchRng,
) -> Moments {
    let plan = scope.plan;
    let workers = plan.workers.ids().map(|id| {
        let metrics = [WorkerStat::BusyTime, WorkerStat::Busy].map(|it| Metric::Worker(id, it));
        (Part::Worker(id), metrics)
    });
    let queues = plan.queues.ids().map(|id| {
        (Part::Queue(id), [QueueStat::DepthMean, QueueStat::Depth].map(|it| Metric::Queue(id, it)))
    });
    let watched: Vec<_> =
        workers.chain(queues).filter(|(part, _)| wanted(&plan.path(*part))).collect();
    let whole = vec![scope.within.start().0, scope.within.end().0];
    let mut lenses: Vec<Lens> = (watched.iter().cycle().take(count.max(watched.len())))
        .map(|&(part, [amount, level])| Lens { part, amount, level, cuts: whole.clone() })
        .collect();

    let mut moments = Moments::new();
    for _ in 0..MOST_ZOOMS {
        lenses.retain_mut(|lens| lens.divide(rng));
        if lenses.is_empty() {
            break;
        }
        let mut readings = measure(scope, &lenses).into_iter();
        lenses.retain_mut(|lens| {
            let readings: Vec<_> = readings.by_ref().take(lens.cuts.len() - 1).collect();
            let Some(chosen) = lens.choose(&readings, rng) else { return false };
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
    fn divide(&mut self, rng: &mut SearchRng) -> bool {
        let (from, until) = (self.cuts[0], self.cuts[1]);
        if until.saturating_sub(from) < 2 {
            return false;
        }
        self.cuts.extend((1..PARTS).map(|_| rng.roll(from + 1..until)));
        self.cuts.sort_unstable();
        self.cuts.dedup();
        true
    }

    fn choose(&self, readings: &[[f64; 2]], rng: &mut SearchRng) -> Option<usize> {
        let is_mean = matches!(self.part, Part::Queue(_));
        let running =
            readings.iter().zip(self.cuts.windows(2)).scan(0.0, |sum, ([amount, _], ends)| {
                *sum += if is_mean { amount * (ends[1] - ends[0]) as f64 } else { *amount };
                Some(*sum)
            });
        let running: Vec<f64> = running.collect();
        let mark = running.last()? * f64::from(rng.roll(0..u32::MAX)) / f64::from(u32::MAX);
        running.iter().position(|&sum| sum > mark)
    }
}

/// The amount and the level in each part of each lens, from one run.
fn measure(scope: &Scope, lenses: &[Lens]) -> Vec<[f64; 2]> {
    let tracks = lenses.iter().flat_map(|lens| {
        let windows: Arc<[_]> =
            lens.cuts.windows(2).map(|ends| Time(ends[0])..Time(ends[1])).collect();
        [lens.amount, lens.level].map(|metric| Track {
            metric,
            every_item: true,
            windows: windows.clone(),
        })
    });
    let options = Options {
        limits: scope.study.options.limits,
        tracks: tracks.collect(),
        ..Options::default()
    };
    let end =
        lenses.iter().filter_map(|it| it.cuts.last()).max().map_or(Time::ZERO, |&it| Time(it));
    let values = scope.study.engine(scope.plan, scope.seed, &options).read_tracks(end);
    // A run that has stopped has no values for the rest.
    let at =
        |values: &Vec<Option<f64>>, part: usize| values.get(part).copied().flatten().unwrap_or(0.0);
    let pairs = lenses.iter().zip(values.chunks(2));
    pairs
        .flat_map(|(lens, pair)| {
            (0..lens.cuts.len() - 1).map(move |part| [at(&pair[0], part), at(&pair[1], part)])
        })
        .collect()
}

//! A variant beside the baseline, seed by seed. It does not grow with the seeds, and merges in any
//! order to the same result.

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{cost, times};
use crate::engine::Run;
use crate::metric::{Census, Times};
use crate::plan::Plan;
use crate::study::items::Items;
use crate::study::sample::Sample;

/// One figure of the baseline and of the variant, and their difference on each seed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paired {
    before: Sample,
    after: Sample,
    pub change: Sample,
}

/// The figures of one source, or of the totals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub offered: Paired,
    pub completed: Paired,
    /// Completed, or merely in progress at the end.
    pub sound: Paired,
    /// By [`FATES`](crate::study::items::FATES). Items that move between `lost` and `dead_lettered`
    /// count as a change in `lost` alone, since only a dead letter can be recovered.
    pub fates: [Paired; 4],
    /// Their sum.
    pub unfinished: Paired,
    /// The same, with every item that waits at the end or that the variant never offered.
    pub unfinished_or_waiting: Paired,
    pub latency_p99: Paired,
    pub latency_mean: Paired,
    pub response_p99: Paired,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub total: Scope,
    /// By name. Empty where the totals are one source's.
    pub sources: IndexMap<String, Scope>,
    pub cost: Paired,
    pub duplicates: Paired,
    pub out_of_order: Paired,
    /// A digest of each seed's two runs, which is always the same where nothing is random.
    outcomes: Sample,
}

/// One source on one side.
struct Side<'a> {
    items: Items,
    census: &'a Census,
    in_totals: bool,
    /// Whether it offers the same items whatever becomes of them.
    is_open: bool,
}

impl Comparison {
    /// Takes one seed's runs, the baseline's first. Gives the variant's bill as it was compared,
    /// and the components to which it moved work that then went unpriced.
    pub fn record(
        &mut self,
        cost: &str,
        runs: [(&Plan, &Run); 2],
    ) -> Option<(f64, IndexSet<String>)> {
        if runs.iter().any(|(_, run)| run.stopped.is_some()) {
            return None;
        }
        let mut sides = runs.map(|(plan, run)| -> IndexMap<&String, Side> {
            let sources = plan.sources.iter().zip(run.census.iter()).zip(Items::of_run(plan, run));
            sources
                .map(|((it, census), items)| {
                    (
                        &it.name,
                        Side {
                            items,
                            census,
                            in_totals: !it.background,
                            is_open: it.clients.is_none(),
                        },
                    )
                })
                .collect()
        });
        let [before, after] = &mut sides;
        for (name, one) in before {
            after
                .get_mut(name)
                .into_iter()
                .for_each(|other| level(&mut one.items, &mut other.items));
        }
        self.total
            .record(sides.each_ref().map(|it| it.values().filter(|it| it.in_totals).collect()));
        let names: IndexSet<&String> = sides.iter().flat_map(IndexMap::keys).copied().collect();
        if names.len() > 1 || sides.iter().flat_map(IndexMap::values).any(|it| !it.in_totals) {
            for name in names {
                let own = sides.each_ref().map(|side| side.get(name).into_iter().collect());
                self.sources.entry(name.clone()).or_default().record(own);
            }
        }
        let read = |metric| runs.map(|(_, run)| run.metrics.get(metric).unwrap_or(0.0));
        self.duplicates.add(read("duplicates"));
        self.out_of_order.add(read("out_of_order"));
        let [before, after] = runs.map(|(_, run)| run.fingerprint);
        self.outcomes.add(Some(((before ^ after.rotate_left(32)) >> 12) as f64));
        let (bills, unpriced) = cost::compare(cost, runs)?;
        self.cost.add(bills);
        Some((bills[1], unpriced))
    }

    pub fn merge(&mut self, other: Comparison) {
        self.total.merge(other.total);
        for (name, scope) in other.sources {
            self.sources.entry(name).or_default().merge(scope);
        }
        self.cost.merge(other.cost);
        self.duplicates.merge(other.duplicates);
        self.out_of_order.merge(other.out_of_order);
        self.outcomes.merge(other.outcomes);
    }

    /// Whether several seeds have all given the same two runs.
    pub fn is_deterministic(&self) -> bool {
        self.outcomes.count > 1 && self.outcomes.is_constant()
    }
}

/// Where one side's waiting items count as stuck, about as many on the other side do too.
fn level(one: &mut Items, other: &mut Items) {
    let stuck = one.stuck().max(other.stuck());
    for side in [one, other].into_iter().filter(|it| stuck >= 20.0 && it.waiting >= stuck / 2.0) {
        side.unfinished[3] = side.waiting;
    }
}

impl Scope {
    fn record(&mut self, sides: [Vec<&Side>; 2]) {
        let items = sides.each_ref().map(|side| side.iter().map(|it| it.items).sum::<Items>());
        self.offered.add(items.map(|it| it.offered));
        self.completed.add(items.map(|it| it.completed));
        self.sound.add(items.map(|it| it.offered - it.all_unfinished()));

        let [before, mut after] = items;
        let change = |fate: usize| after.unfinished[fate] - before.unfinished[fate];
        let (spared, parked) = (-change(1), change(2));
        after.unfinished[2] -= parked.clamp(spared.min(0.0), spared.max(0.0));
        let items = [before, after];
        for (fate, paired) in self.fates.iter_mut().enumerate() {
            paired.add(items.map(|it| it.unfinished[fate]));
        }
        self.unfinished.add(items.map(|it| it.all_unfinished()));
        let open = |side: &Vec<&Side>| {
            side.iter().filter(|it| it.is_open).map(|it| it.items.offered).sum::<f64>()
        };
        let unoffered = (open(&sides[0]) - open(&sides[1])).max(0.0);
        let [had, has] = items.map(|it| it.all_unfinished() - it.stuck() + it.waiting);
        self.unfinished_or_waiting.add([had, has + unoffered]);

        let compare = |of: fn(&Census) -> &Times| {
            times::compare(
                sides.each_ref().map(|side| side.iter().map(|it| of(it.census)).collect()),
            )
        };
        if let Some([p99, mean]) = compare(|census| &census.latencies) {
            self.latency_p99.add(p99);
            self.latency_mean.add(mean);
        }
        if let Some([p99, _]) = compare(|census| &census.responses) {
            self.response_p99.add(p99);
        }
    }

    fn merge(&mut self, mut other: Scope) {
        self.all().zip(other.all()).for_each(|(ours, theirs)| ours.merge(std::mem::take(theirs)));
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Paired> {
        let counts = [&mut self.offered, &mut self.completed, &mut self.sound];
        let sums = [&mut self.unfinished, &mut self.unfinished_or_waiting];
        let times = [&mut self.latency_p99, &mut self.latency_mean, &mut self.response_p99];
        counts.into_iter().chain(&mut self.fates).chain(sums).chain(times)
    }
}

impl Paired {
    pub fn add(&mut self, [before, after]: [f64; 2]) {
        self.before.add(Some(before));
        self.after.add(Some(after));
        self.change.add(Some(after - before));
    }

    fn merge(&mut self, other: Paired) {
        self.before.merge(other.before);
        self.after.merge(other.after);
        self.change.merge(other.change);
    }

    /// The baseline's and the variant's, or zeros if no seed gave the figure.
    pub fn means(&self) -> [f64; 2] {
        [&self.before, &self.after].map(|side| side.mean().unwrap_or(0.0))
    }

    /// Whether each side has given the same figure on every seed.
    pub fn is_constant(&self) -> bool {
        self.before.is_constant() && self.after.is_constant()
    }

    pub fn mean_change(&self) -> f64 {
        self.change.mean().unwrap_or(0.0)
    }
}

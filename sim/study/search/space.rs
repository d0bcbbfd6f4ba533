//! The schedules that a search may try, and the simpler ones near each.

use proptest::prelude::*;
use proptest::strategy::ValueTree;

use super::Fault;
use super::aim::Moments;
use super::dice::Dice;
use crate::plan::{Keyed, Kind, Part, Plan, Trigger};
use crate::scenario::{Search, Variant};
use crate::units::Span;

/// Every kind of fault, from the mildest.
const KINDS: [&str; 8] = ["pause", "slow", "duplicate", "error", "cut", "freeze", "kill", "purge"];
const FACTORS: [f64; 3] = [2.0, 10.0, 100.0];
const SHARES: [f64; 3] = [0.1, 0.5, 1.0];

/// One kind of fault on one component.
#[derive(Clone, Debug)]
pub struct Action {
    pub kind: &'static str,
    pub target: String,
    /// The mitigation that adds the target, if the baseline lacks it.
    pub variant: Option<String>,
    has_replicas: bool,
}

pub struct Space {
    pub actions: Vec<Action>,
    pub bounds: Search,
    /// Round lengths within the bounds, from the shortest.
    lengths: Vec<Span>,
    /// Round waits between one fault and another that follows it, from zero.
    gaps: Vec<Span>,
}

/// A fault as proptest draws and shrinks it.
#[derive(Clone, Debug)]
pub struct Gene {
    action: u32,
    /// Chooses its moment, and tells it from the schedule's other genes.
    luck: u64,
    /// Its wait after the schedule's first fault. With none it has a moment of its own.
    gap: Option<u32>,
    length: u32,
    strength: u32,
    all_replicas: bool,
}

/// A schedule that can be shrunk.
pub struct Draft<'a> {
    space: &'a Space,
    moments: &'a Moments,
    pub genes: Box<dyn ValueTree<Value = Vec<Gene>>>,
    /// As first drawn, so that those that follow it stay put when it is removed.
    leader: Gene,
}

impl Space {
    pub fn new(bounds: &Search, baseline: &Plan, searched: &[&Variant]) -> Space {
        let mut actions = actions(bounds, baseline, None);
        let shared = actions.len();
        for variant in searched {
            let mut added = self::actions(bounds, &variant.plan, Some(&variant.name));
            added.retain(|action| actions[..shared].iter().all(|it| it.target != action.target));
            actions.append(&mut added);
        }
        let [shortest, longest] =
            [bounds.lasts.start(), bounds.lasts.end()].map(|&it| it.min(baseline.duration));
        let mut lengths = ladder(shortest, longest);
        lengths.retain(|&length| length > Span::ZERO || length == longest);
        let bounds = Search { lasts: lengths[0]..=longest, ..bounds.clone() };
        Space { actions, bounds, lengths, gaps: ladder(Span::ZERO, longest) }
    }

    /// A schedule of one given action, or of any.
    pub fn draft<'a>(
        &'a self,
        only: Option<u32>,
        moments: &'a Moments,
        dice: &mut Dice,
    ) -> Draft<'a> {
        let (actions, most) = match only {
            Some(action) => (action..action + 1, 1),
            None => (0..self.actions.len() as u32, self.bounds.count as usize),
        };
        // Half are at their worst, since shrinking will find how little is enough.
        let up_to = |count: usize| prop_oneof![0..count as u32, Just(count as u32 - 1)];
        let gene = (
            (actions, any::<u64>()).no_shrink(),
            prop::option::weighted(0.7, 0..self.gaps.len() as u32),
            up_to(self.lengths.len() + 1),
            up_to(FACTORS.len()),
            prop::bool::weighted(0.7),
        );
        let gene = gene.prop_map(|((action, luck), gap, length, strength, all_replicas)| Gene {
            action,
            luck,
            gap,
            length,
            strength,
            all_replicas,
        });
        let genes = dice.tree(prop::collection::vec(gene, 1..=most));
        Draft { space: self, moments, leader: genes.current().remove(0), genes: Box::new(genes) }
    }

    /// Schedules one step simpler: a fault fewer, or a milder, shorter or rounder one.
    pub fn simpler(&self, faults: &[Fault]) -> Vec<Vec<Fault>> {
        let with = |index: usize, fault: Option<Fault>| {
            [&faults[..index], fault.as_slice(), &faults[index + 1..]].concat()
        };
        let fewer = (0..faults.len()).filter(|_| faults.len() > 1).map(|index| with(index, None));
        let changed = faults.iter().enumerate().flat_map(|(index, fault)| {
            let changes = self.milder(fault).chain(self.shorter(fault)).chain(self.rounder(fault));
            changes.map(move |fault| with(index, Some(fault)))
        });
        fewer.chain(changed).collect()
    }

    fn milder(&self, fault: &Fault) -> impl Iterator<Item = Fault> {
        let alike = self
            .actions
            .iter()
            .filter(|it| it.target == fault.target && it.variant == fault.variant);
        let kinds = alike.take_while(|action| action.kind != fault.kind && fault.lasts.is_some());
        kinds.map(|action| Fault {
            replicas: fault.replicas,
            ..action.fault(fault.at, fault.lasts, 1)
        })
    }

    fn shorter(&self, fault: &Fault) -> impl Iterator<Item = Fault> {
        let lengths = self.lengths.iter().map(|length| Some(length.as_seconds()));
        let lengths = (fault.kind == "kill").then_some(None).into_iter().chain(lengths);
        lengths.take_while(|&it| it < fault.lasts).map(|lasts| Fault { lasts, ..fault.clone() })
    }

    fn rounder(&self, fault: &Fault) -> impl Iterator<Item = Fault> {
        let at = Span::from_seconds(fault.at).0;
        let grains = [Span::HOUR.0, Span::MINUTE.0]
            .into_iter()
            .chain((1..=10).rev().map(|it| 10u64.pow(it)));
        let divides = |grain: u64, at: f64| Span::from_seconds(at).0.is_multiple_of(grain);
        let coarser = grains.take_while(move |&grain| !at.is_multiple_of(grain));
        let times = coarser.flat_map(move |grain| {
            let near = [at / grain * grain, at.next_multiple_of(grain)].map(Span).into_iter();
            let allowed = near.filter(|at| self.bounds.at.contains(at)).map(Span::as_seconds);
            allowed.filter(move |&at| divides(grain, at))
        });
        times.map(|at| Fault { at, ..fault.clone() })
    }
}

impl Draft<'_> {
    /// The schedule as it now stands, in order of time.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults: Vec<Fault> = self.genes.current().iter().map(|it| self.fault(it)).collect();
        faults.sort_by(|a, b| a.at.total_cmp(&b.at));
        faults
    }

    fn fault(&self, gene: &Gene) -> Fault {
        let Space { actions, bounds, lengths, gaps } = self.space;
        let action = &actions[gene.action as usize];
        let at = match gene.gap.filter(|_| gene.luck != self.leader.luck) {
            Some(gap) => Span(self.moment(&self.leader).0 + gaps[gap as usize].0),
            None => self.moment(gene),
        };
        // The mildest kill has no length: what it kills restarts as usual.
        let lasts = match (action.kind, gene.length as usize) {
            ("purge", _) | ("kill", 0) => None,
            (_, rung) => Some(lengths[rung.saturating_sub(1)].as_seconds()),
        };
        let fault =
            action.fault(at.min(*bounds.at.end()).as_seconds(), lasts, gene.strength as usize);
        Fault { replicas: (action.has_replicas && !gene.all_replicas).then_some(1), ..fault }
    }

    /// Mostly when its target is busy, sometimes when anything is, and now and then at any time.
    fn moment(&self, gene: &Gene) -> Span {
        let (choice, luck) = (gene.luck % 8, gene.luck / 8);
        let pick = |count: usize, luck: u64| luck.checked_rem(count as u64).map(|it| it as usize);
        let own = self.moments.get(&self.space.actions[gene.action as usize].target);
        let any = || self.moments.values().nth(pick(self.moments.len(), luck >> 32)?);
        let busy = own.filter(|_| choice > 2).or_else(any).filter(|_| choice > 0);
        let (from, until) = (self.space.bounds.at.start().0, self.space.bounds.at.end().0);
        let aimed = busy.and_then(|moments| Some(moments[pick(moments.len(), luck)?]));
        aimed.unwrap_or(Span(from + luck % (until - from + 1)))
    }
}

impl Action {
    fn fault(&self, at: f64, lasts: Option<f64>, strength: usize) -> Fault {
        Fault {
            kind: self.kind.to_owned(),
            target: self.target.clone(),
            variant: self.variant.clone(),
            at,
            lasts,
            replicas: None,
            factor: (self.kind == "slow").then_some(FACTORS[strength]),
            share: matches!(self.kind, "error" | "duplicate").then_some(SHARES[strength]),
        }
    }
}

fn actions(bounds: &Search, plan: &Plan, variant: Option<&String>) -> Vec<Action> {
    let parts = (plan.workers.ids().map(Part::Worker))
        .chain(plan.queues.ids().map(Part::Queue))
        .chain(plan.hosts.ids().map(Part::Host))
        .chain(plan.supervisors.ids().map(Part::Supervisor))
        .chain(plan.sources.ids().map(Part::Source))
        .chain(plan.links.ids().map(Part::Link))
        .chain(plan.tables.ids().map(Part::Table))
        .chain(plan.webhooks.ids().map(Part::Webhook));
    let keys = Trigger::default().keys();
    let takes = |kind: &str, section: &str| {
        let mut keys = keys.iter().filter(|key| key.names.contains(&kind));
        keys.any(|key| matches!(key.kind, Kind::Paths(sections) if sections.contains(&section)))
    };
    let mut actions = Vec::new();
    for part in parts {
        let (target, (section, _)) = (plan.path(part), plan.section_and_name(part));
        let wanted = bounds.targets.is_empty() || bounds.targets.contains(&target);
        let several = matches!(part, Part::Worker(id) if plan.workers[id].replicas > 1);
        for kind in KINDS.into_iter().filter(|kind| bounds.faults.iter().any(|it| it == kind)) {
            if wanted && takes(kind, section) {
                let (target, variant) = (target.clone(), variant.cloned());
                actions.push(Action {
                    kind,
                    target,
                    variant,
                    has_replicas: several && kind != "purge",
                });
            }
        }
    }
    actions
}

/// Both ends, and the round spans between them down to a ten-thousandth of the longest.
fn ladder(shortest: Span, longest: Span) -> Vec<Span> {
    const SIXTIETHS: &[u64] = &[1, 2, 3, 5, 7, 10, 15, 20, 30, 45];
    const THOUSANDTHS: &[u64] = &[1, 2, 5, 10, 20, 50, 100, 200, 500];
    let units = [
        (Span(1000), THOUSANDTHS),
        (Span(1_000_000), THOUSANDTHS),
        (Span::SECOND, SIXTIETHS),
        (Span::MINUTE, SIXTIETHS),
        (Span::HOUR, &[1, 2, 3, 6, 12]),
        (Span::DAY, THOUSANDTHS),
    ];
    let round =
        units.into_iter().flat_map(|(unit, counts)| counts.iter().map(move |it| Span(it * unit.0)));
    let between = round.filter(|&it| shortest < it && it < longest && it.0 >= longest.0 / 10_000);
    let mut rungs: Vec<Span> = [shortest].into_iter().chain(between).chain([longest]).collect();
    rungs.dedup();
    rungs
}

//! The schedules that a search may try, and the simpler ones near each.

use indexmap::IndexSet;

use super::Fault;
use crate::plan::{Keyed, Kind, Part, Plan, Policy, Trigger};
use crate::scenario::{Search, Variant};
use crate::units::{OrderBy, Span};

/// Every kind of fault, from the mildest.
const KINDS: [&str; 9] =
    ["pause", "slow", "duplicate", "error", "cut", "freeze", "deploy", "kill", "purge"];
pub const STRENGTHS: usize = 3;
const FACTORS: [f64; STRENGTHS] = [2.0, 10.0, 100.0];
const SHARES: [f64; STRENGTHS] = [0.1, 0.5, 1.0];
/// In seconds.
const FAST_FAILURE: f64 = 0.001;

/// One kind of fault on one component.
#[derive(Clone, Debug)]
pub struct Action {
    pub kind: &'static str,
    pub target: String,
    /// The mitigation that adds the target, if the baseline lacks it.
    pub variant: Option<String>,
    pub has_replicas: bool,
    /// Whether a balancer would send more to a replica that fails fast.
    seeks_idle: bool,
}

#[derive(Clone)]
pub struct Space {
    /// Purges come last.
    pub actions: Vec<Action>,
    pub bounds: Search,
    /// Round lengths within the bounds, from the shortest.
    pub lengths: Vec<Span>,
    /// Round waits between one fault and another that follows it, from zero.
    pub gaps: Vec<Span>,
}

impl Space {
    pub fn new(bounds: &Search, baseline: &Plan, searched: &[&Variant]) -> Space {
        let mut actions = actions(bounds, baseline, None);
        let shared: IndexSet<String> = actions.iter().map(|it| it.target.clone()).collect();
        for variant in searched {
            let mut added = self::actions(bounds, &variant.plan, Some(&variant.name));
            added.retain(|action| !shared.contains(&action.target));
            actions.append(&mut added);
        }
        actions.order_by_key(|action| action.kind == "purge");
        let [shortest, longest] =
            [bounds.lasts.start(), bounds.lasts.end()].map(|&it| it.min(baseline.duration));
        let mut lengths = ladder(shortest, longest);
        lengths.retain(|&length| length > Span::ZERO || length == longest);
        let bounds = Search { lasts: lengths[0]..=longest, ..bounds.clone() };
        Space { actions, bounds, lengths, gaps: ladder(Span::ZERO, longest) }
    }

    /// A fault that begins at the end of the run.
    pub fn idle(&self, end: Span) -> Fault {
        let action = &self.actions[0];
        let lasts = (action.kind != "purge").then_some(1.0);
        action.fault(end.as_seconds(), lasts, 0)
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
        let tighter = faults.iter().enumerate().flat_map(|(index, fault)| {
            self.shorter(fault).map(move |short| {
                let mut faults: Vec<Fault> =
                    faults.iter().map(|it| drawn_in(it, fault, &short)).collect();
                faults[index] = short;
                faults
            })
        });
        fewer.chain(changed).chain(tighter.filter(|_| faults.len() > 1)).collect()
    }

    fn milder(&self, fault: &Fault) -> impl Iterator<Item = Fault> {
        let alike = self
            .actions
            .iter()
            .filter(|it| it.target == fault.target && it.variant == fault.variant);
        let kinds = alike.take_while(|action| action.kind != fault.kind && fault.lasts.is_some());
        kinds.map(|action| Fault {
            replicas: fault.replicas.filter(|_| action.has_replicas),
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

/// Moves a fault so that it stands to `short` as it stood to `long`: during it, or as long after.
fn drawn_in(fault: &Fault, long: &Fault, short: &Fault) -> Fault {
    let nanos = |seconds| Span::from_seconds(seconds).0;
    let [old_end, new_end] = [long, short].map(|it| nanos(it.at) + nanos(it.lasts.unwrap_or(0.0)));
    let at = nanos(fault.at);
    Fault { at: Span(at.min(new_end + at.saturating_sub(old_end))).as_seconds(), ..fault.clone() }
}

impl Action {
    pub fn fault(&self, at: f64, lasts: Option<f64>, strength: usize) -> Fault {
        Fault {
            kind: self.kind.to_owned(),
            target: self.target.clone(),
            variant: self.variant.clone(),
            at,
            lasts: lasts.filter(|_| self.kind != "deploy"),
            replicas: None,
            factor: (self.kind == "slow").then_some(FACTORS[strength]),
            share: matches!(self.kind, "error" | "duplicate").then_some(SHARES[strength]),
            takes: (self.kind == "error" && self.seeks_idle).then_some(FAST_FAILURE),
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
        let worker = if let Part::Worker(id) = part { Some(&plan.workers[id]) } else { None };
        let several = worker.is_some_and(|it| it.replicas > 1 || it.autoscale.enabled);
        let seeks_idle = worker
            .is_some_and(|it| matches!(it.balance.policy, Policy::LeastBusy | Policy::TwoChoices));
        for kind in KINDS.into_iter().filter(|kind| bounds.faults.iter().any(|it| it == kind)) {
            if wanted && takes(kind, section) {
                let (target, variant) = (target.clone(), variant.cloned());
                actions.push(Action {
                    kind,
                    target,
                    variant,
                    has_replicas: several && !["purge", "deploy"].contains(&kind),
                    seeks_idle,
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

//! A random schedule of faults, which proptest draws and shrinks.

use std::ops::{Range, RangeInclusive};

use proptest::prelude::*;
use proptest::strategy::ValueTree;

use super::Fault;
use super::aim::Moments;
use super::rng::SearchRng;
use super::space::{STRENGTHS, Space};
use crate::units::{OrderBy, Span};

/// One fault, as numbers that shrink towards the mildest.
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

pub struct Draft<'a> {
    space: &'a Space,
    moments: &'a Moments,
    pub genes: Box<dyn ValueTree<Value = Vec<Gene>>>,
    /// As first drawn, so that those that follow it stay put when it is removed.
    leader: Gene,
    /// The luck of a gene that has been aimed at what the leader leaves behind, and its time.
    aimed: Option<(u64, Span)>,
}

impl<'a> Draft<'a> {
    /// Up to `most` faults, of the actions at these positions.
    pub fn new(
        space: &'a Space,
        moments: &'a Moments,
        actions: Range<u32>,
        most: usize,
        rng: &mut SearchRng,
    ) -> Draft<'a> {
        // A third are at their worst, since shrinking will find how little is enough.
        let up_to = |count: usize| prop_oneof![1 => Just(0), 3 => 0..count as u32, 2 => Just(count as u32 - 1)];
        let gene = (
            (actions, any::<u64>()).no_shrink(),
            prop::option::weighted(0.8, 0..space.gaps.len() as u32),
            up_to(space.lengths.len() + 1),
            up_to(STRENGTHS),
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
        let genes = rng.tree(prop::collection::vec(gene, 1..=most));
        let leader = genes.current().remove(0);
        Draft { space, moments, leader, genes: Box::new(genes), aimed: None }
    }

    /// The schedule as it now stands, in order of time.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults: Vec<Fault> = self.genes.current().iter().map(|it| self.fault(it)).collect();
        faults.order_by(|a, b| a.at.total_cmp(&b.at));
        faults
    }

    /// The first fault, the target of the second, and the time in which that one should follow.
    pub fn aftermath(&self) -> Option<(Fault, &'a str, RangeInclusive<Span>)> {
        let second = self.genes.current().into_iter().nth(1)?;
        let (first, from) = (self.fault(&self.leader), self.moment(&self.leader));
        let length = Span::from_seconds(first.lasts.unwrap_or(0.0));
        let until = Span(from.0 + length.0 + self.space.gaps[second.gap? as usize].0);
        let target = &self.space.actions[second.action as usize].target;
        Some((first, target, from..=until.min(*self.space.bounds.at.end())))
    }

    pub fn aim_second(&mut self, at: Span) {
        self.aimed = self.genes.current().get(1).map(|second| (second.luck, at));
    }

    fn fault(&self, gene: &Gene) -> Fault {
        let Space { actions, bounds, lengths, gaps } = self.space;
        let action = &actions[gene.action as usize];
        let at = match (self.aimed, gene.gap) {
            (Some((luck, at)), _) if luck == gene.luck => at,
            (_, Some(gap)) if gene.luck != self.leader.luck => {
                Span(self.moment(&self.leader).0 + gaps[gap as usize].0).min(*bounds.at.end())
            }
            _ => self.moment(gene),
        };
        // The mildest kill has no length: what it kills restarts as usual.
        let lasts = match (action.kind, gene.length as usize) {
            ("purge", _) | ("kill", 0) => None,
            (_, rung) => Some(lengths[rung.saturating_sub(1)].as_seconds()),
        };
        let fault = action.fault(at.as_seconds(), lasts, gene.strength as usize);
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

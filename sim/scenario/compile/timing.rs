//! What the file tells of when each fault, rule and deployment is in force.

use indexmap::IndexMap;

use super::Compiler;
use super::sequence::Assigned;
use crate::plan::{Origin, Part, Trigger};
use crate::units::*;

const NEVER: u64 = u64::MAX;

/// A beginning. Those of one instant go in the plan's order.
type Moment = (u64, TriggerId);

pub struct Timing {
    /// Bounds on its beginnings.
    pub first: Moment,
    pub last: Moment,
    /// Bounds on how long each lasts.
    shortest: u64,
    longest: u64,
    /// Whether it is certain to begin, at `first`.
    is_sure: bool,
}

/// Whether one trigger's changes lie beneath another's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bearing {
    Never,
    Perhaps,
    Throughout,
}

impl Timing {
    pub fn on(&self, other: &Timing) -> Bearing {
        let is_over = self.last.0.saturating_add(self.longest) <= other.first.0;
        let outlasts = self.first.0.saturating_add(self.shortest)
            >= other.last.0.saturating_add(other.longest);
        if self.first > other.last || is_over || self.first.0 == NEVER || other.first.0 == NEVER {
            Bearing::Never
        } else if self.is_sure && self.first < other.first && outlasts {
            Bearing::Throughout
        } else {
            Bearing::Perhaps
        }
    }
}

pub fn timings(compiler: &Compiler, changes: &[Assigned]) -> List<TriggerId, Timing> {
    let mut edits: IndexMap<Part, Vec<&Assigned>> = IndexMap::new();
    for change in changes.iter().filter(|it| matches!(it.part, Part::Trigger(_))) {
        edits.entry(change.part).or_default().push(change);
    }
    let of = |id| edits.get(&Part::Trigger(id)).map_or(&[][..], Vec::as_slice);
    compiler.plan.triggers.ids().map(|id| timing(compiler, id, of(id))).collect()
}

/// `edits` are the changes that others make to this trigger's own keys.
fn timing(compiler: &Compiler, id: TriggerId, edits: &[&Assigned]) -> Timing {
    let plan = &compiler.plan;
    let it = &plan.triggers[id];
    let start = |it: &Trigger| it.at.as_ref().or(it.every.as_ref()).map_or((0, 0), bounds);
    let is_rollout = |edit: &&Assigned| {
        edit.given.0.path == "enabled" && plan.triggers[edit.trigger].origin == Origin::Deploy
    };
    if !edits.iter().all(is_rollout) {
        let first = (it.at.as_ref().map_or(0, |at| bounds(at).0), id);
        return Timing { first, last: (NEVER, id), shortest: 0, longest: NEVER, is_sure: false };
    }
    let is_conditional =
        compiler.written.get(&Part::Trigger(id)).is_some_and(|it| it.keys.has("when"));
    let ((earliest, latest), (least, most)) = (start(it), bounds(&it.delay));
    let (first, latest) = (earliest.saturating_add(least), latest.saturating_add(most));
    let last = if is_conditional || (it.every.is_some() && it.count > 1) { NEVER } else { latest };

    let switches = edits
        .iter()
        .map(|edit| (start(&plan.triggers[edit.trigger]).0, edit.given.1.flag().unwrap_or(true)));
    let is_on = switches.clone().rfind(|(at, _)| *at <= first).map_or(it.enabled, |(_, on)| on);
    let switched_on =
        switches.filter(|&(at, on)| on && first < at && at <= last).map(|(at, _)| at).min();
    let begins = if is_on { Some(first) } else { switched_on };
    let begins = begins.filter(|&at| at < plan.duration.0 && it.count > 0).unwrap_or(NEVER);
    let (shortest, longest) = it.lasts.as_ref().map_or((NEVER, NEVER), bounds);
    // One that lasts to the end of the run is as good as one that stays.
    let shortest = if first.saturating_add(shortest) >= plan.duration.0 { NEVER } else { shortest };
    let is_sure = is_on && !is_conditional && first == latest;
    Timing { first: (begins, id), last: (last, id), shortest, longest, is_sure }
}

fn bounds(dist: &Dist) -> (u64, u64) {
    match *dist {
        Dist::Fixed(time) => (time, time),
        Dist::Uniform { low, high } => (low, high),
        _ => (0, NEVER),
    }
}

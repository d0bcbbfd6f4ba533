//! How a rule's `when` conditions stand.

use super::View;
use crate::metric::{Expr, Operator};
use crate::plan::Formula;
use crate::units::{Time, TriggerId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Standing {
    pub holds: bool,
    /// A digest of which way each comparison leans. Two of them may pass through a span in which both
    /// hold, and that must be seen.
    leanings: u64,
}

impl View<'_, '_> {
    pub fn conditions_hold(&self, id: TriggerId) -> bool {
        let spec = self.system.control[id].spec();
        spec.enabled && spec.when.iter().all(|it| self.weigh(it).0)
    }

    /// Each watched rule knows how its conditions stand, though few have been looked at.
    pub fn check_conditions(&self) {
        let (control, plan) = (&self.system.control, &self.system.cx.plan);
        for id in plan.triggers.ids().filter(|&id| control[id].is_watched()) {
            let name = &plan.triggers[id].name;
            assert_eq!(control[id].is_holding(), self.conditions_hold(id), "the `when` of {name}");
        }
    }

    /// As they will be at `now`, if nothing that they read is touched before then.
    pub(super) fn standing(&self, id: TriggerId, now: Time) -> Standing {
        let (view, spec) = (View { now, ..*self }, self.system.control[id].spec());
        spec.when.iter().fold(Standing { holds: spec.enabled, leanings: 0 }, |all, condition| {
            let (holds, leaning) = view.weigh(condition);
            Standing { holds: all.holds && holds, leanings: digest(all.leanings, leaning) }
        })
    }

    /// Whether a condition holds, and a digest of that and of how its sides compare.
    #[inline(always)]
    fn weigh(&self, condition: &Formula) -> (bool, u64) {
        let Expr::Binary(operator, sides) = condition else {
            let holds = self.value(condition).is_some_and(|it| it != 0.0);
            return (holds, holds.into());
        };
        if operator.joins() {
            return self.weigh_both(*operator, sides);
        }
        let Some((left, right)) = self.value(&sides[0]).zip(self.value(&sides[1])) else {
            return (false, 6);
        };
        let holds = operator.apply(left, right).is_some_and(|it| it != 0.0);
        let leaning = left.partial_cmp(&right).map_or(6, |it| 2 * (it as i8 + 1) as u64);
        (holds, leaning + u64::from(holds))
    }

    #[inline(never)]
    fn weigh_both(&self, operator: Operator, sides: &[Formula; 2]) -> (bool, u64) {
        let (left, right) = (self.weigh(&sides[0]), self.weigh(&sides[1]));
        let holds = if operator == Operator::Or { left.0 || right.0 } else { left.0 && right.0 };
        (holds, crate::kernel::mix(digest(left.1, right.1)))
    }
}

fn digest(so_far: u64, next: u64) -> u64 {
    so_far.wrapping_mul(31).wrapping_add(next)
}

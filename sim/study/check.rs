//! How far a condition was from holding, and how its two sides are shown.

use super::run_set::WORST;
use super::{Check, Outcome, Status};
use crate::units::{Dimension, format};

impl Check {
    /// By how much it missed, or zero.
    pub(crate) fn shortfall(&self) -> f64 {
        match (self.status, self.left.zip(self.right)) {
            (Status::Missed, Some((left, right))) => (left - right).abs().max(f64::MIN_POSITIVE),
            (Status::Missed, None) => WORST,
            _ => 0.0,
        }
    }

    pub(crate) fn is_overspent(&self) -> bool {
        self.status == Status::Missed
            && self.dimension == Dimension::MONEY
            && self.left > self.right
    }

    /// `99.88% against 99.9%`.
    pub(crate) fn sides(&self) -> String {
        let side = |it: Option<f64>| {
            it.map_or("null".to_owned(), |it| format::quantity(it, self.dimension))
        };
        let [left, right] = self
            .left
            .and_then(|left| self.beside_target(left))
            .unwrap_or([self.left, self.right].map(side));
        format!("{left} against {right}")
    }

    /// A value and the right side, both written as the condition writes that.
    fn beside_target(&self, value: f64) -> Option<[String; 2]> {
        let target = self.condition.rsplit(['<', '>', '=', '~']).next()?.trim();
        let is_percentage =
            target.strip_suffix('%').is_some_and(|it| it.trim().parse::<f64>().is_ok());
        let as_share = is_percentage && self.dimension == Dimension::COUNT;
        Some(format::against([value, self.right?], self.dimension, as_share))
    }

    /// Whether it sets an exact bound on this metric alone.
    fn is_on(&self, metric: &str) -> bool {
        self.condition.split(['<', '>']).next().map(str::trim) == Some(metric)
    }
}

impl Outcome {
    /// A value of a metric that one of its conditions bounds, written so that it can be told from
    /// that bound.
    pub(crate) fn beside_target(&self, metric: &str, value: f64) -> Option<String> {
        let required = self.goal.iter().flat_map(|goal| &goal.require);
        let check = required.chain(&self.expectations).find(|check| check.is_on(metric))?;
        check.beside_target(value).map(|[value, _]| value)
    }
}

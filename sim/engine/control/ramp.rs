//! Keys on their way from one value to another.

use super::agenda::Due;
use super::{Control, KeyId};
use crate::engine::context::Context;
use crate::plan::{Firing, Kind, Part, Value, Work};
use crate::units::*;

const STEPS: u64 = 1000;

#[derive(Clone)]
pub(super) struct Ramp {
    began: Time,
    over: Span,
    steps: u64,
    /// Each key, and the value that it set out from.
    lines: Vec<(KeyId, Value)>,
}

impl Ramp {
    pub fn new(began: Time, over: Span) -> Ramp {
        Ramp { began, over, steps: 0, lines: Vec::new() }
    }

    pub fn is_over(&self) -> bool {
        self.lines.is_empty() || self.steps > STEPS
    }
}

impl Control {
    /// Has a firing's new override set out from a value, if a line runs between the two. For a
    /// quantity, none is worth a warning.
    pub fn start_ramp(&mut self, cx: &Context, firing: Firing, id: KeyId, from: Value) {
        let (state, active) = (&mut self.settings.keys[&id], &mut self.active[&firing]);
        let (kind, name, to) =
            (state.key.kind, state.key.names[0], state.overrides.in_force().value);
        if partway(kind, &from, &to, 0.5).is_some() {
            if active.ramp.lines.is_empty() {
                self.agenda.add(cx.now, active.trigger, Due::Ramp(firing));
            }
            state.overrides.ramp(firing, Some(from.clone()));
            active.ramp.lines.push((id, from));
        } else if kind.is_numeric() && ![from, Value::None].contains(&to) {
            let [trigger, part] = [Part::Trigger(active.trigger), id.0].map(|it| cx.plan.path(it));
            self.warn(format!(
                "{trigger} set `{name}` of {part} at once: no line runs between its two values"
            ));
        }
    }

    /// Moves a firing's overrides on, and returns their keys. Each step holds the value of its own
    /// middle, so that a ramp's average is right.
    pub fn step_ramp(&mut self, firing: Firing) -> Vec<KeyId> {
        let Some(active) = self.active.get_mut(&firing) else { return Vec::new() };
        let ramp = &mut active.ramp;
        let share = ((ramp.steps as f64 + 0.5) / STEPS as f64).min(1.0);
        ramp.steps += 1;
        if !ramp.is_over() {
            let next = ramp.began + ramp.over.scaled(ramp.steps as f64 / STEPS as f64);
            self.agenda.add(next, active.trigger, Due::Ramp(firing));
        }
        let step = |(id, from): &(KeyId, Value)| {
            let state = &mut self.settings.keys[id];
            let value = partway(state.key.kind, from, &state.overrides.target(firing)?, share);
            let value = value.filter(|it| state.allows(it))?;
            state.overrides.ramp(firing, (share < 1.0).then_some(value));
            Some(*id)
        };
        ramp.lines.iter().filter_map(step).collect()
    }
}

/// The value at this share of the way, if a line runs between the two.
fn partway(kind: Kind, from: &Value, to: &Value, share: f64) -> Option<Value> {
    if let Some((from, to)) = from.number(kind).zip(to.number(kind)) {
        return Value::from_number(kind, between(from, to, share));
    }
    match (from, to) {
        (Value::Dist(from), Value::Dist(to)) => blend(from, to, share).map(Value::Dist),
        (Value::Work(from), Value::Work(to)) => {
            // Times per size are compared in the size that the new one is given for.
            let time = match (from.each, to.each, &from.time) {
                (old, new, time) if old == new => time.clone(),
                (Some(old), Some(new), &Dist::Fixed(time)) => {
                    Dist::Fixed(Span(time).scaled(new.0 as f64 / old.0 as f64).0)
                }
                _ => return None,
            };
            Some(Value::Work(Work { time: blend(&time, &to.time, share)?, each: to.each }))
        }
        _ => None,
    }
}

fn between(from: f64, to: f64, share: f64) -> f64 {
    from * (1.0 - share) + to * share
}

/// Two of one shape move parameter by parameter. Others are mixed, so that the mean moves in a line.
fn blend(from: &Dist, to: &Dist, share: f64) -> Option<Dist> {
    let real = |from, to| between(from, to, share);
    let whole = |from, to| real(from as f64, to as f64).round() as u64;
    Some(match (from, to) {
        (Dist::Fixed(UNLIMITED), _) | (_, Dist::Fixed(UNLIMITED)) => return None,
        _ if share == 1.0 => to.clone(),
        (&Dist::Fixed(from), &Dist::Fixed(to)) => Dist::Fixed(whole(from, to)),
        (&Dist::Exponential { mean: from }, &Dist::Exponential { mean: to }) => {
            Dist::Exponential { mean: real(from, to) }
        }
        (&Dist::Uniform { low, high }, &Dist::Uniform { low: to_low, high: to_high }) => {
            Dist::Uniform { low: whole(low, to_low), high: whole(high, to_high) }
        }
        (&Dist::LogNormal { median, sigma }, &Dist::LogNormal { median: to, sigma: to_sigma }) => {
            Dist::LogNormal { median: real(median, to), sigma: real(sigma, to_sigma) }
        }
        _ => Dist::Weighted([(1.0 - share, from.clone()), (1.0, to.clone())].into()),
    })
}

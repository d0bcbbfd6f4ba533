//! Keys on their way from one value to another.

use super::agenda::Task;
use super::change::allows;
use crate::engine::Engine;
use crate::plan::Firing;
use crate::plan::{self, Field, Kind, Part, Value, Work};
use crate::units::*;

const STEPS: u64 = 1000;

pub struct Ramp {
    began: Time,
    over: Span,
    steps: u64,
    /// Each key, and the value that it set out from.
    lines: Vec<((Part, Field), Value)>,
}

impl Ramp {
    pub fn new(began: Time, over: Span, lines: Vec<((Part, Field), Value)>) -> Ramp {
        Ramp { began, over, steps: 0, lines }
    }
}

impl Engine<'_> {
    /// Where a change would ramp from, if its trigger ramps.
    pub(super) fn ramp_start(
        &mut self,
        spec: &plan::Trigger,
        change: &plan::Change,
    ) -> Option<Value> {
        let knob = (spec.over > Span::ZERO).then(|| self.knob(change.part, change.field))?;
        Some(match (knob.value.clone(), knob.key.names[0], change.part) {
            // The two displace each other, and each stands for the other.
            (Value::None, name @ ("rate" | "every"), Part::Source(id)) => {
                let spec = &self.sources[id].spec;
                let rate = spec.nominal_rate() / spec.batch as f64;
                match name {
                    _ if rate == 0.0 => Value::None,
                    "rate" => Value::Rate(Rate(rate)),
                    _ => Value::Dist(Dist::Fixed(Span::from_seconds(1.0 / rate).0)),
                }
            }
            (value, ..) => value,
        })
    }

    /// Whether a line runs to the key's latest override. For a quantity, none is worth a warning.
    pub(super) fn can_ramp(
        &mut self,
        trigger: TriggerId,
        key: (Part, Field),
        from: &Value,
    ) -> bool {
        let knob = self.knob(key.0, key.1);
        let (kind, name, to) = (knob.key.kind, knob.key.names[0], knob.overrides.in_force().value);
        let can_ramp = partway(kind, from, &to, 0.5).is_some();
        if !can_ramp && kind.is_numeric() && ![from, &Value::None].contains(&&to) {
            let (trigger, part) = (self.plan.path(Part::Trigger(trigger)), self.plan.path(key.0));
            let warning = format!(
                "{trigger} set `{name}` of {part} at once: no line runs between its two values"
            );
            self.control.warnings.insert(warning, ());
        }
        can_ramp
    }

    /// Each step holds the value of its own middle, so that a ramp's average is right.
    pub(super) fn step_ramp(&mut self, firing: Firing) {
        let Some(mut active) = self.control.active.swap_remove(&firing) else { return };
        if let Some(mut ramp) = active.ramp.take() {
            let share = ((ramp.steps as f64 + 0.5) / STEPS as f64).min(1.0);
            for (key, from) in &ramp.lines {
                let knob = self.knob(key.0, key.1);
                let Some(to) = knob.overrides.target(firing) else { continue };
                let value = partway(knob.key.kind, from, &to, share);
                if let Some(value) = value.filter(|it| allows(knob.key, it)) {
                    knob.overrides.ramp(firing, (share < 1.0).then_some(value));
                    self.set_key(&mut active, *key);
                }
            }
            ramp.steps += 1;
            if ramp.steps <= STEPS {
                let next = ramp.began + ramp.over.scaled(ramp.steps as f64 / STEPS as f64);
                self.control.agenda.add(next, active.trigger, Task::Ramp(firing));
                active.ramp = Some(ramp);
            }
        }
        if active.ramp.is_some() || !active.stays {
            self.control.active.insert(firing, active);
        }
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

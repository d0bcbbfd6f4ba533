//! The limits that only a whole part, or the whole plan, can be held to.

use super::Compiler;
use crate::plan::*;
use crate::scenario::Result;
use crate::scenario::limits::{KEY_SPACE, MAX_PERIODS, MAX_RATE};
use crate::units::format::count;
use crate::units::*;

pub fn check(Compiler { plan, written, .. }: &Compiler) -> Result<()> {
    let mut slots = 0;
    for (&part, written) in written {
        let excess = match part {
            Part::Source(id) => source(id, &plan.sources[id]),
            Part::Webhook(id) => match plan.webhooks[id] {
                Webhook { subscribed: UNLIMITED, .. } => None,
                Webhook { first_subscribed, subscribed, .. } => {
                    keys("subscribed.from", first_subscribed + subscribed)
                }
            },
            Part::Worker(id) => {
                let Worker { replicas, concurrency, .. } = plan.workers[id];
                slots += replicas * if concurrency == UNLIMITED { 1 } else { concurrency.max(1) };
                (slots > MAX_SLOTS).then(|| {
                    let most = count(MAX_SLOTS as f64);
                    ("replicas", format!("workers may have at most {most} slots in all"))
                })
            }
            Part::Meter(id) if plan.duration.0 / plan.meters[id].period.0 > MAX_PERIODS => {
                let most = count(MAX_PERIODS as f64);
                Some(("period", format!("a run may span at most {most} billing periods")))
            }
            _ => None,
        };
        if let Some((key, message)) = excess {
            return Err(written.place_of(key).error(message));
        }
    }
    Ok(())
}

/// The key to blame, and why.
type Excess = Option<(&'static str, String)>;

fn source(id: SourceId, source: &Source) -> Excess {
    let peak = source.curve.iter().flat_map(|it| it.iter().copied()).fold(1.0, f64::max);
    if id.index() >= MAX_SOURCES {
        Some(("", format!("a scenario may have at most {} sources", count(MAX_SOURCES as f64))))
    } else if let Some(excess) = keys("keys.from", source.first_key + source.keys) {
        Some(excess)
    } else if source.nominal_rate() * peak > MAX_RATE {
        let key = if source.every.is_some() { "every" } else { "rate" };
        Some((key, format!("a source may offer at most {} items a second", count(MAX_RATE))))
    } else if source.stop <= source.start && source.stop != Span::ZERO {
        Some(("stop", "`stop` must be after `start`".to_owned()))
    } else {
        None
    }
}

fn keys(key: &'static str, end: u64) -> Excess {
    (end > KEY_SPACE).then(|| (key, format!("keys must stay below {}", count(KEY_SPACE as f64))))
}

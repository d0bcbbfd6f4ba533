//! The limits that can be seen before a run starts.

use super::compile::Compiler;
use super::document::{Document, table_of};
use super::node::Place;
use super::{Result, dist};
use crate::plan::*;
use crate::units::format::count;
use crate::units::*;

pub const MAX_FILE: u64 = 10_000_000;
pub const MAX_REPLAY_FILE: u64 = 10_000_000_000;
/// Ten years, with their leap days.
pub const MAX_DURATION: Span = Span::seconds(3653 * 86_400);
pub const MAX_RATE: f64 = 1e8;
pub const MAX_WITH: usize = 200;
pub const MAX_CODES: usize = 256;
pub const MAX_SUPERVISION: usize = 100;
const MAX_COMPONENTS: usize = 100_000;
pub const MAX_STEPS: usize = 1_000_000;
const MAX_MITIGATIONS: usize = 10_000;
/// Components and steps over all variants, each of which has a plan of its own.
const MAX_PARTS: usize = 5_000_000;
const MAX_KEYS: f64 = 1e9;
const MAX_PERIODS: u64 = 1_000_000;
/// Keys are 32-bit integers.
const KEY_SPACE: u64 = 1 << 32;

/// The largest finite value of a key, in base units.
pub fn most(path: &str, kind: Kind) -> f64 {
    match path {
        "rate" => MAX_RATE,
        "keys" | "keys.count" | "subscribed.count" | "subscribed.each" | "partitions" => MAX_KEYS,
        "keys.from" | "subscribed.from" | "priority" => (KEY_SPACE - 1) as f64,
        "replicas" | "concurrency" | "clients" => MAX_SLOTS as f64,
        "max_deliveries" | "max_crashes" => f64::from(u16::MAX),
        "fanout" => 1000.0,
        "keys.skew" => 100.0,
        _ if matches!(kind, Kind::Count | Kind::Limit | Kind::Number) => 1e15,
        _ => f64::INFINITY,
    }
}

pub fn check_components<'a>(mut places: impl Iterator<Item = &'a Place>) -> Result<()> {
    match places.nth(MAX_COMPONENTS) {
        Some(at) => Err(at.error(format!(
            "a scenario may have at most {} components",
            count(MAX_COMPONENTS as f64)
        ))),
        None => Ok(()),
    }
}

/// `parts` are the baseline's components and steps.
pub fn check_variants(document: &Document, parts: usize) -> Result<()> {
    let most = MAX_MITIGATIONS.min((MAX_PARTS / parts.max(1)).saturating_sub(1));
    match table_of(&document.root, "mitigation")?.get_index(most) {
        Some((_, node)) => Err(node.key.error(format!(
            "a scenario of this size may have at most {} mitigations",
            count(most as f64)
        ))),
        None => Ok(()),
    }
}

pub fn check_plan(Compiler { plan, written, .. }: &Compiler) -> Result<()> {
    let mut slots = 0;
    for (part, written) in written {
        let refuse = |key, message: String| Err(written.place_of(key).error(message));
        let keys_end = || format!("keys must stay below {}", count(KEY_SPACE as f64));
        match *part {
            Part::Source(id) => {
                let source = &plan.sources[id];
                if id.index() >= MAX_SOURCES {
                    return refuse(
                        "",
                        format!(
                            "a scenario may have at most {} sources",
                            count(MAX_SOURCES as f64)
                        ),
                    );
                }
                if source.first_key + source.keys > KEY_SPACE {
                    return refuse("keys.from", keys_end());
                }
                let peak =
                    source.curve.iter().flat_map(|it| it.iter().copied()).fold(1.0, f64::max);
                if nominal_rate(source) * peak > MAX_RATE {
                    let key = if source.every.is_some() { "every" } else { "rate" };
                    return refuse(
                        key,
                        format!("a source may offer at most {} items a second", count(MAX_RATE)),
                    );
                }
                if source.stop <= source.start && source.stop != Span::ZERO {
                    return refuse("stop", "`stop` must be after `start`".to_owned());
                }
            }
            Part::Webhook(id) => {
                let webhook = &plan.webhooks[id];
                if webhook.subscribed != UNLIMITED
                    && webhook.first_subscribed + webhook.subscribed > KEY_SPACE
                {
                    return refuse("subscribed.from", keys_end());
                }
            }
            Part::Worker(id) => {
                let Worker { replicas, concurrency, .. } = plan.workers[id];
                slots += replicas * if concurrency == UNLIMITED { 1 } else { concurrency.max(1) };
                if slots > MAX_SLOTS {
                    return refuse(
                        "replicas",
                        format!(
                            "workers may have at most {} slots in all",
                            count(MAX_SLOTS as f64)
                        ),
                    );
                }
            }
            Part::Meter(id) if plan.duration.0 / plan.meters[id].period.0 > MAX_PERIODS => {
                return refuse(
                    "period",
                    format!("a run may span at most {} billing periods", count(MAX_PERIODS as f64)),
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// Items per second from `rate` or `every`, before any curve or burst.
pub fn nominal_rate(source: &Source) -> f64 {
    let each = if source.each_key { source.keys as f64 } else { 1.0 };
    let ticks = source.every.as_ref().map_or(0.0, |every| each * 1e9 / dist::mean(every));
    source.rate.map_or(ticks, |Rate(rate)| rate) * source.batch as f64
}

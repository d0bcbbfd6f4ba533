//! Where items are born.

use std::fmt::Debug;
use std::sync::Arc;

use super::Kind;
use super::key::keyed;
use crate::units::*;

keyed! {
    /// Exactly one of `rate`, `every`, `clients` and `replay` is set.
    Source {
        name: String = String::new(),
        route: RouteId = RouteId(0),
        replay: Option<Arc<dyn Replay>> = None,
        /// Whether the file gives its items keys. Otherwise all have the key zero.
        is_keyed: bool = false,
    }
    keys {
        /// A disabled source creates no items.
        "enabled" enabled: bool = true, Kind::Flag, AtOnce("arrivals stop, or resume");
        /// Multiplies the traffic: `scale = 2` doubles a `rate`, `every`, `clients` or `replay`.
        "scale" scale: f64 = 1.0, Kind::Number,
            AtOnce("it acts as a change to `rate`, `every` or `clients`, or on the rest of a replay");
        /// The average arrival rate, such as `"20/s"`. Arrivals are random (Poisson).
        "rate" rate: Option<Rate> = None, Kind::Rate,
            AtOnce("the current wait is rescaled");
        /// Spaces arrivals evenly instead of randomly, for a `rate` or within each replayed bucket.
        "even" even: bool = false, Kind::Flag, Fixed;
        /// The time between arrivals. The first is at `start`.
        "every" every: Option<Dist> = None, Kind::SpanDist,
            AtOnce("the current wait is rescaled"), Positive;
        /// A fixed number of users, as in a load test. Each waits for its result, pauses for `think`,
        /// and sends again.
        "clients" clients: Option<u64> = None, Kind::Count,
            AtOnce("new ones start, and surplus ones leave before their next item");
        /// How long each of the `clients` pauses between a result and its next request.
        "think" think: Dist = Dist::ZERO, Kind::SpanDist, Next("outcome");
        /// How many items each arrival of `rate` or `every` creates.
        "batch" batch: u64 = 1, Kind::Count, Next("arrival"), Positive;
        /// Stops the source after this many items.
        "count" count: u64 = UNLIMITED, Kind::Limit, AtOnce("the items so far count towards it");
        /// When the source starts.
        "start" start: Span = Span::ZERO, Kind::Span, Fixed;
        /// When the source stops.
        "stop" stop: Span = Span::FOREVER, Kind::Span, Fixed;
        /// The time between the starts of bursts. The source is silent between bursts.
        "burst.every" burst_every: Option<Dist> = None, Kind::SpanDist, Fixed, Positive;
        /// How long a burst lasts.
        "burst.for" burst_for: Dist = Dist::ZERO, Kind::SpanDist, Fixed, Positive;
        /// Varies the rate through each `period`. `[0.5, 1.5]` halves it for the first half, and adds
        /// 50% for the second.
        "curve" curve: Option<Arc<[f64]>> = None, Kind::Numbers, Fixed;
        /// How long `curve` takes before it repeats.
        "period" period: Span = Span::DAY, Kind::Span, Fixed, Positive;
        /// Each item's size.
        "size" size: Dist = Dist::ZERO, Kind::BytesDist, Next("item");
        /// How many different keys (customers, say) the items have. With no `keys`, a consumer group
        /// spreads the items over its partitions.
        "keys.count" keys: u64 = 1, Kind::Count, Next("item"), Positive;
        /// The first key. Keys are integers, shared by all sources.
        "keys.from" first_key: u64 = 0, Kind::Count, Next("item");
        /// Makes some keys hot. It is the exponent of a Zipf distribution: 0 is uniform, and at 1 the
        /// top key is twice as common as the second.
        "keys.skew" skew: f64 = 0.0, Kind::Number, Next("item");
        /// How long a key lives before a new key replaces it.
        "keys.life" key_life: Option<Dist> = None, Kind::SpanDist, Fixed, Positive;
        /// Creates one item for each key in each `every`, evenly staggered.
        "each_key" each_key: bool = false, Kind::Flag, Fixed;
        /// The items' priority in a queue with `order = "priority"`. Highest goes first, unless the
        /// queue sets `priority_first`.
        "priority" priority: u64 = 0, Kind::Count, Fixed;
        /// Leaves this source's items out of the totals. They still load the system.
        "background" background: bool = false, Kind::Flag, Fixed;
    }
}

impl Source {
    /// Items per second from `rate` or `every`, before any curve or burst.
    pub fn nominal_rate(&self) -> f64 {
        let each = if self.each_key { self.keys as f64 } else { 1.0 };
        let ticks = self.every.as_ref().map_or(0.0, |every| each * 1e9 / every.mean());
        self.rate.map_or(ticks, |Rate(rate)| rate) * self.batch as f64 * self.scale
    }

    /// `clients`, scaled.
    pub fn population(&self) -> Option<u64> {
        self.clients.map(|clients| (clients as f64 * self.scale).round() as u64)
    }

    /// In bytes. A replayed item has the source's `size` only if its row gives none.
    pub fn mean_size(&self) -> f64 {
        match self.replay.as_ref().map(|replay| replay.totals()) {
            Some(ReplayTotals { items, sized: sized @ 1.., bytes, .. }) => {
                (bytes + (items - sized) as f64 * self.size.mean()) / items as f64
            }
            _ => self.size.mean(),
        }
    }
}

/// Recorded traffic, already checked. Each run streams it anew.
pub trait Replay: Debug + Send + Sync {
    /// `exponential` gives independent draws with mean 1. If `is_even`, a bucket's items are evenly
    /// spaced, and otherwise independent and uniform.
    fn arrivals(&self, is_even: bool, exponential: Draws) -> Box<dyn Arrivals>;

    fn totals(&self) -> ReplayTotals;
}

/// Two are equal only if they are the same one.
impl PartialEq for dyn Replay {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

pub type Draws = Box<dyn FnMut() -> f64 + Send>;

#[derive(Clone, Copy, Debug, Default)]
pub struct ReplayTotals {
    pub items: u64,
    pub span: Span,
    /// Items per second in the busiest bucket. Zero for events.
    pub peak: f64,
    /// How many items have a size of their own, and the sum of those sizes.
    pub sized: u64,
    pub bytes: f64,
}

pub trait Arrivals: Send {
    /// The next in order of time. An error, such as a file that has changed, stops the run.
    fn peek(&mut self) -> Option<Result<Arrival, String>>;

    /// Moves past the one that `peek` gave.
    fn advance(&mut self);

    /// From `after` on, there are `scale` times the recorded items.
    fn rescale(&mut self, after: Span, scale: f64);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// The time since the source's `start`.
    pub after: Span,
    /// With none, the source's own `size` and `keys` apply.
    pub size: Option<Bytes>,
    pub key: Option<u32>,
}

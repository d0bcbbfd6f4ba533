//! Simulated time, in whole nanoseconds.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// A length of time in nanoseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Span(pub u64);

impl Span {
    pub const ZERO: Span = Span(0);
    pub const SECOND: Span = Span(1_000_000_000);
    pub const MINUTE: Span = Span::seconds(60);
    pub const HOUR: Span = Span::seconds(3600);
    pub const DAY: Span = Span::seconds(86_400);
    pub const FOREVER: Span = Span(u64::MAX);

    pub const fn seconds(seconds: u64) -> Span {
        Span(seconds.saturating_mul(Span::SECOND.0))
    }

    /// Rounds to the nearest nanosecond, and saturates.
    #[inline]
    pub fn from_nanos(nanos: f64) -> Span {
        Span((nanos + 0.5) as u64)
    }

    pub fn from_seconds(seconds: f64) -> Span {
        Span::from_nanos(seconds * 1e9)
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub fn scaled(self, factor: f64) -> Span {
        Span::from_nanos(self.0 as f64 * factor)
    }
}

/// An instant, in nanoseconds since the run began.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Time = Time(0);
    pub const NEVER: Time = Time(u64::MAX);

    pub fn as_seconds(self) -> f64 {
        Span(self.0).as_seconds()
    }

    /// The first multiple of `period` that is not before this instant.
    pub fn round_up(self, period: Span) -> Time {
        Time(self.0.div_ceil(period.0).saturating_mul(period.0))
    }
}

/// Saturates, so a deadline of [`Span::FOREVER`] is [`Time::NEVER`].
impl Add<Span> for Time {
    type Output = Time;

    #[inline]
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Span;

    #[inline]
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

//! Quantities other than time.

use std::ops::{Add, Div, Mul};

/// A size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Bytes = Bytes(0);
    pub const UNLIMITED: Bytes = Bytes(u64::MAX);
}

impl Add for Bytes {
    type Output = Bytes;

    fn add(self, other: Bytes) -> Bytes {
        Bytes(self.0.saturating_add(other.0))
    }
}

/// Bits per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bandwidth(pub u64);

impl Bandwidth {
    pub const UNLIMITED: Bandwidth = Bandwidth(u64::MAX);
}

/// Events per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Rate(pub f64);

/// A fraction from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl Share {
    pub const ALL: Share = Share(1.0);
}

/// Billionths of a dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub i128);

impl Money {
    pub fn from_dollars(dollars: f64) -> Money {
        Money((dollars * 1e9).round() as i128)
    }

    pub fn as_dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl Add for Money {
    type Output = Money;

    fn add(self, other: Money) -> Money {
        Money(self.0.saturating_add(other.0))
    }
}

/// What a number measures, as powers of seconds, bytes and dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Dimension {
    /// The power of seconds: 1 for a duration, -1 for a rate.
    #[serde(skip_serializing_if = "is_zero")]
    pub seconds: i8,
    /// The power of bytes.
    #[serde(skip_serializing_if = "is_zero")]
    pub bytes: i8,
    /// The power of dollars.
    #[serde(skip_serializing_if = "is_zero")]
    pub dollars: i8,
}

fn is_zero(power: &i8) -> bool {
    *power == 0
}

impl Dimension {
    /// A plain number.
    pub const COUNT: Dimension = Dimension { seconds: 0, bytes: 0, dollars: 0 };
    /// Seconds.
    pub const TIME: Dimension = Dimension { seconds: 1, ..Dimension::COUNT };
    /// Things per second.
    pub const RATE: Dimension = Dimension { seconds: -1, ..Dimension::COUNT };
    /// Bytes.
    pub const BYTES: Dimension = Dimension { bytes: 1, ..Dimension::COUNT };
    /// Dollars.
    pub const MONEY: Dimension = Dimension { dollars: 1, ..Dimension::COUNT };

    fn zip(self, other: Dimension, with: fn(i8, i8) -> i8) -> Dimension {
        Dimension {
            seconds: with(self.seconds, other.seconds),
            bytes: with(self.bytes, other.bytes),
            dollars: with(self.dollars, other.dollars),
        }
    }
}

impl Mul for Dimension {
    type Output = Dimension;

    fn mul(self, other: Dimension) -> Dimension {
        self.zip(other, i8::saturating_add)
    }
}

impl Div for Dimension {
    type Output = Dimension;

    fn div(self, other: Dimension) -> Dimension {
        self.zip(other, i8::saturating_sub)
    }
}

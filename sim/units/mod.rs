//! Time, bytes, rates, money, distributions and ids. Integers wherever a total is kept.

mod dist;
pub mod format;
mod id;
mod order;
mod parse;
mod percentiles;
mod quantity;
mod time;

pub use dist::Dist;
pub use id::*;
pub(crate) use order::OrderBy;
pub(crate) use parse::grouped_length;
pub use parse::{Amount, Quantity};
pub use percentiles::Percentiles;
pub use quantity::{Bandwidth, Bytes, Dimension, Money, Rate, Share};
pub use time::{Span, Time};

/// A count with no limit.
pub const UNLIMITED: u64 = u64::MAX;

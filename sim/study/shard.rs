//! Which runs of a study one machine does.

use std::fmt;
use std::str::FromStr;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// One of `count` equal shares, written `K/N` with K from 0. It takes every Nth piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub(super) index: u32,
    pub(super) count: u32,
}

impl Shard {
    /// All the work.
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };

    /// `None` unless `index` is below `count`.
    pub fn new(index: u32, count: u32) -> Option<Shard> {
        (index < count).then_some(Shard { index, count })
    }

    /// About how many of these runs fall to it.
    #[doc(hidden)]
    pub fn portion(self, runs: u64) -> u64 {
        runs.div_ceil(self.count.into())
    }

    /// Its pieces among `0..total`.
    pub(super) fn share_of(self, total: u64) -> impl IndexedParallelIterator<Item = u64> {
        let (index, count) = (u64::from(self.index), u64::from(self.count));
        let pieces = total.saturating_sub(index).div_ceil(count) as usize;
        (0..pieces).into_par_iter().map(move |piece| index + piece as u64 * count)
    }

    /// The same share of what is left once `dealt` pieces have been dealt out.
    pub(super) fn after(self, dealt: u64) -> Shard {
        let (index, count) = (u64::from(self.index), u64::from(self.count));
        Shard { index: ((index + count - dealt % count) % count) as u32, ..self }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let number = |text: &str| text.trim().parse().ok();
        let numbers = text.split_once('/').and_then(|(k, n)| number(k).zip(number(n)));
        let (index, count) = numbers.ok_or("write it as K/N, such as 0/8")?;
        Shard::new(index, count)
            .ok_or_else(|| "K counts from 0, and must be less than N".to_owned())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

//! Pools, locks and token buckets.

use std::collections::BTreeMap;

use crate::kernel::Map;
use crate::plan;
use crate::units::{Span, Time, UNLIMITED};

/// A waiter's place in line.
pub type Ticket = u64;

/// One token. Fine enough that a refill is exact for any rate with nine decimal places.
const TOKEN: u128 = 1_000_000_000_000_000_000;

/// One pool or bucket.
#[derive(Debug)]
struct Stock<W> {
    /// A pool's units that are out. They are apart from a bucket's, as one may become the other.
    held: u64,
    /// What is missing from a full bucket, as of `updated`.
    spent: u128,
    updated: Time,
    waiters: BTreeMap<Ticket, W>,
}

#[derive(Debug)]
pub struct Resource<W> {
    capacity: u64,
    /// What a bucket regains each nanosecond.
    refill: Option<u128>,
    /// Those that differ from `unused`.
    stocks: Map<u32, Stock<W>>,
    unused: Stock<W>,
    sweep_at: usize,
    tickets: Ticket,
}

impl<W> Resource<W> {
    pub fn new(spec: &plan::Resource) -> Self {
        let (stocks, unused) = (Map::default(), Stock::new(0, Time::ZERO));
        let mut resource =
            Resource { capacity: 0, refill: None, stocks, unused, sweep_at: 64, tickets: 0 };
        resource.configure(Time::ZERO, spec);
        resource
    }

    /// A pool that shrinks drains as its holders finish.
    pub fn configure(&mut self, now: Time, spec: &plan::Resource) {
        let (was_limiting, before, refill) = (self.limits_rate(), self.capacity, self.refill);
        let by_default = spec.rate.map_or(UNLIMITED, |rate| (rate.0 as u64).max(1));
        self.capacity = if spec.enabled { spec.capacity.unwrap_or(by_default) } else { UNLIMITED };
        self.refill = spec.rate.map(|rate| (rate.0 * 1e9).round() as u128);
        // A bucket starts full, and from then on keeps the tokens that it has, as far as they fit.
        let goes_on = was_limiting && self.limits_rate() && now > Time::ZERO;
        for stock in self.stocks.values_mut().chain([&mut self.unused]) {
            stock.catch_up(now, refill);
            let left = tokens(before).saturating_sub(stock.spent);
            stock.spent = if goes_on { tokens(self.capacity).saturating_sub(left) } else { 0 };
        }
    }

    fn limits_rate(&self) -> bool {
        self.is_bucket() && self.capacity != UNLIMITED
    }

    pub fn is_bucket(&self) -> bool {
        self.refill.is_some()
    }

    /// Takes a unit if there is one and nobody is ahead in line.
    pub fn try_acquire(&mut self, now: Time, key: u32) -> bool {
        if self.stocks.len() >= self.sweep_at {
            self.unused.catch_up(now, self.refill);
            self.stocks.retain(|_, stock| {
                stock.catch_up(now, self.refill);
                stock.held > 0 || stock.spent != self.unused.spent || !stock.waiters.is_empty()
            });
            self.sweep_at = 64.max(2 * self.stocks.len());
        }
        let unused = || Stock::new(self.unused.spent, self.unused.updated);
        let stock = self.stocks.entry(key).or_insert_with(unused);
        stock.catch_up(now, self.refill);
        stock.waiters.is_empty() && stock.take(self.capacity, self.refill.is_some())
    }

    /// Joins the line, straight after [`try_acquire`](Self::try_acquire) has failed.
    pub fn wait(&mut self, key: u32, waiter: W) -> Ticket {
        self.tickets += 1;
        self.stocks[&key].waiters.insert(self.tickets, waiter);
        self.tickets
    }

    pub fn give_up(&mut self, key: u32, ticket: Ticket) {
        self.stocks[&key].waiters.remove(&ticket);
    }

    pub fn release(&mut self, key: u32) {
        if let Some(stock) = self.stocks.get_mut(&key) {
            stock.held -= 1;
        }
    }

    /// Gives a unit to the first in line, if there are both.
    pub fn grant(&mut self, now: Time, key: u32) -> Option<W> {
        let stock = self.stocks.get_mut(&key).filter(|stock| !stock.waiters.is_empty())?;
        stock.catch_up(now, self.refill);
        let is_granted = stock.take(self.capacity, self.refill.is_some());
        is_granted.then(|| stock.waiters.pop_first())?.map(|(_, waiter)| waiter)
    }

    /// When a bucket will have a token for the first in line.
    pub fn next_token(&self, key: u32) -> Option<Time> {
        let refill = self.refill.filter(|&refill| refill > 0 && self.capacity > 0)?;
        let stock = self.stocks.get(&key).filter(|stock| !stock.waiters.is_empty())?;
        let short = (stock.spent + TOKEN).saturating_sub(tokens(self.capacity));
        Some(stock.updated + Span(short.div_ceil(refill).try_into().ok()?))
    }

    pub fn waiting(&self, key: u32) -> usize {
        self.stocks.get(&key).map_or(0, |stock| stock.waiters.len())
    }

    pub fn keys(&self) -> Vec<u32> {
        self.stocks.keys().copied().collect()
    }
}

impl<W> Stock<W> {
    fn new(spent: u128, updated: Time) -> Self {
        Stock { held: 0, spent, updated, waiters: BTreeMap::new() }
    }

    fn catch_up(&mut self, now: Time, refill: Option<u128>) {
        let regained = refill.unwrap_or(0).saturating_mul((now - self.updated).0.into());
        (self.spent, self.updated) = (self.spent.saturating_sub(regained), now);
    }

    fn take(&mut self, capacity: u64, is_bucket: bool) -> bool {
        match is_bucket {
            true if self.spent + TOKEN <= tokens(capacity) => self.spent += TOKEN,
            false if self.held < capacity => self.held += 1,
            _ => return false,
        }
        true
    }
}

fn tokens(count: u64) -> u128 {
    u128::from(count) * TOKEN
}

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
#[derive(Clone, Debug)]
struct Stock<W> {
    /// A pool's units that are out. They are apart from a bucket's, as one may become the other.
    held: u64,
    /// What is missing from a full bucket, as of `updated`.
    spent: u128,
    updated: Time,
    /// Each with its amount, and the sum of those.
    waiters: BTreeMap<Ticket, (W, u64)>,
    wanted: u128,
}

#[derive(Clone, Debug)]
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
        self.capacity = spec.size();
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

    /// One that is shut, with no capacity at all, may yet open.
    pub fn can_ever_fit(&self, amount: u64) -> bool {
        amount <= self.capacity || self.capacity == 0
    }

    /// Takes the amount if it is there and nobody is ahead in line.
    #[inline(always)]
    pub fn try_acquire(&mut self, now: Time, key: u32, amount: u64) -> bool {
        let position = self.position(key).unwrap_or_else(|| self.add_stock(now, key));
        let stock = &mut self.stocks[position];
        if self.refill.is_some() {
            stock.catch_up(now, self.refill);
        }
        stock.waiters.is_empty() && stock.take(amount, self.capacity, self.refill.is_some())
    }

    /// Most resources have only one stock.
    #[inline(always)]
    fn position(&self, key: u32) -> Option<usize> {
        match self.stocks.first() {
            Some((&first, _)) if first == key => Some(0),
            _ => self.stocks.get_index_of(&key),
        }
    }

    #[inline(never)]
    fn add_stock(&mut self, now: Time, key: u32) -> usize {
        if self.stocks.len() >= self.sweep_at {
            self.unused.catch_up(now, self.refill);
            self.stocks.retain(|_, stock| {
                stock.catch_up(now, self.refill);
                stock.held > 0 || stock.spent != self.unused.spent || !stock.waiters.is_empty()
            });
            self.sweep_at = 64.max(2 * self.stocks.len());
        }
        self.stocks.insert_full(key, Stock::new(self.unused.spent, self.unused.updated)).0
    }

    /// Joins the line, straight after [`try_acquire`](Self::try_acquire) has failed.
    pub fn wait(&mut self, key: u32, waiter: W, amount: u64) -> Ticket {
        self.tickets += 1;
        self.stocks[&key].waiters.insert(self.tickets, (waiter, amount));
        self.stocks[&key].wanted += u128::from(amount);
        self.tickets
    }

    pub fn give_up(&mut self, key: u32, ticket: Ticket) {
        let stock = &mut self.stocks[&key];
        stock.wanted -= stock.waiters.remove(&ticket).map_or(0, |(_, amount)| amount.into());
    }

    #[inline(always)]
    pub fn release(&mut self, key: u32, amount: u64) {
        if let Some(position) = self.position(key) {
            self.stocks[position].held -= amount;
        }
    }

    /// The first in line, if its amount can now be taken or never can.
    pub fn serve(&mut self, now: Time, key: u32) -> Option<(W, u64)> {
        let amount = self.first_amount(key)?;
        let (can_fit, stock) = (self.can_ever_fit(amount), &mut self.stocks[&key]);
        stock.catch_up(now, self.refill);
        let is_served = !can_fit || stock.take(amount, self.capacity, self.refill.is_some());
        let (_, waiter) = is_served.then(|| stock.waiters.pop_first())??;
        stock.wanted -= u128::from(amount);
        Some(waiter)
    }

    pub fn first_amount(&self, key: u32) -> Option<u64> {
        self.stocks.get(&key)?.waiters.values().next().map(|&(_, amount)| amount)
    }

    /// When a bucket will have the tokens for the first in line.
    pub fn next_token(&self, key: u32) -> Option<Time> {
        self.time_with(key, self.first_amount(key)?.into())
    }

    /// When a bucket will have this amount, once all in line are served.
    pub fn time_to_fit(&self, key: u32, amount: u64) -> Option<Time> {
        self.time_with(key, self.stocks.get(&key)?.wanted + u128::from(amount))
    }

    fn time_with(&self, key: u32, amount: u128) -> Option<Time> {
        let refill = self.refill.filter(|&refill| refill > 0 && self.capacity > 0)?;
        let stock = self.stocks.get(&key)?;
        let short = amount
            .saturating_mul(TOKEN)
            .saturating_add(stock.spent)
            .saturating_sub(tokens(self.capacity));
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
        Stock { held: 0, spent, updated, waiters: BTreeMap::new(), wanted: 0 }
    }

    fn catch_up(&mut self, now: Time, refill: Option<u128>) {
        let regained = refill.unwrap_or(0).saturating_mul((now - self.updated).0.into());
        (self.spent, self.updated) = (self.spent.saturating_sub(regained), now);
    }

    #[inline(always)]
    fn take(&mut self, amount: u64, capacity: u64, is_bucket: bool) -> bool {
        match is_bucket {
            true if self.spent + tokens(amount) <= tokens(capacity) => self.spent += tokens(amount),
            false if amount <= capacity.saturating_sub(self.held) => self.held += amount,
            _ => return false,
        }
        true
    }
}

fn tokens(count: u64) -> u128 {
    u128::from(count) * TOKEN
}

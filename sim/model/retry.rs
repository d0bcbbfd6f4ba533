//! Backoff, retry budgets and circuit breakers.

use std::collections::VecDeque;

use crate::kernel::{Draw, Lookup};
use crate::plan::{Backoff, Jitter, Route};
use crate::units::{Share, Span, Time};

/// How many earlier waits a decorrelated one is worked out from. One that reaches the cap owes
/// nothing to those before it.
const LOOK_BACK: u32 = 64;

/// The wait after the `nth` failure, counting from 1. `draws` gives the draw for it, or for the one
/// so many failures before.
#[inline]
pub fn backoff(policy: &Backoff, nth: u32, draws: impl Fn(u32) -> Draw) -> Span {
    let (earlier, mut draw) = (nth.saturating_sub(1), draws(0));
    let wait = match &policy.delays {
        Some(delays) => Span(draw.amount(&delays[(earlier as usize).min(delays.len() - 1)])),
        None if policy.factor == 1.0 => Span(draw.amount(&policy.first)),
        None => Span(draw.amount(&policy.first)).scaled(power(policy.factor, earlier)),
    };
    let Span(wait) = wait.min(policy.cap);
    Span(match policy.jitter {
        Jitter::None => wait,
        Jitter::Full => draw.below(wait),
        Jitter::Equal => wait / 2 + draw.below(wait - wait / 2),
        Jitter::Share(Share(share)) => Span(wait).scaled(1.0 + share * (2.0 * draw.unit() - 1.0)).0,
        Jitter::Decorrelated => decorrelated(policy, earlier, &draws),
    })
}

#[inline(never)]
fn decorrelated(policy: &Backoff, earlier: u32, draws: &dyn Fn(u32) -> Draw) -> u64 {
    let first = policy.delays.as_ref().map_or(&policy.first, |delays| &delays[0]);
    let waits =
        (0..=earlier.min(LOOK_BACK)).rev().map(draws).fold(None, |last: Option<u64>, mut draw| {
            let least = draw.amount(first);
            let most = last.unwrap_or(least).saturating_mul(3);
            Some((least + draw.below(most.saturating_sub(least))).min(policy.cap.0))
        });
    waits.unwrap_or_default()
}

fn power(base: f64, exponent: u32) -> f64 {
    match exponent {
        0 => 1.0,
        _ if exponent % 2 == 1 => base * power(base, exponent - 1),
        _ => power(base * base, exponent / 2),
    }
}

/// Attempts and errors over a sliding window, in steps of a hundredth of it.
#[derive(Clone, Debug, Default)]
pub struct ErrorRate {
    steps: VecDeque<(Time, u64, u64)>,
    calls: u64,
    errors: u64,
}

impl ErrorRate {
    /// How many it has recorded in the window.
    #[inline]
    pub fn count(&mut self, now: Time, window: Span) -> u64 {
        while let Some((_, calls, errors)) = self.steps.pop_front_if(|it| it.0 + window <= now) {
            (self.calls, self.errors) = (self.calls - calls, self.errors - errors);
        }
        self.calls
    }

    pub fn record(&mut self, now: Time, window: Span, failed: bool) {
        self.count(now, window);
        let failed = u64::from(failed);
        match self.steps.back_mut() {
            Some((start, calls, errors)) if (now - *start).0 < window.0 / 100 => {
                (*calls, *errors) = (*calls + 1, *errors + failed);
            }
            _ => self.steps.push_back((now, 1, failed)),
        }
        (self.calls, self.errors) = (self.calls + 1, self.errors + failed);
    }

    pub fn reaches(&self, share: Share, min_calls: u64) -> bool {
        self.calls >= min_calls && self.errors as f64 / self.calls as f64 >= share.0
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Breaker {
    #[default]
    Closed,
    /// Until this time. Then one trial goes through, and the wait starts again.
    Open(Time),
}

/// Millionths, so that ten tenths of a token make exactly one.
const TOKEN: u64 = 1_000_000;

/// What one client remembers of its attempts, to hold back retries or all calls.
#[derive(Clone, Debug, Default)]
pub struct Throttle {
    /// What is missing from a full budget.
    spent: u64,
    first_attempts: u64,
    failures: u64,
    breaker: Breaker,
    /// When the breaker's trial attempt began, if one is out.
    trial: Option<Time>,
    recent: ErrorRate,
}

/// One for each client: a key, a replica, or all alike as client zero.
#[derive(Clone, Debug, Default)]
pub struct Throttles(Lookup<u32, Throttle>);

impl Throttles {
    #[inline(never)]
    pub fn of(&mut self, client: u32) -> &mut Throttle {
        self.0.entry(client).or_default()
    }
}

impl Throttle {
    pub fn is_needed(route: &Route) -> bool {
        route.budget_ratio.or(route.max_errors).or(route.breaker_errors).is_some()
    }

    /// Whether the breaker lets an attempt through.
    pub fn admit(&mut self, now: Time, route: &Route, is_first: bool) -> bool {
        if let (Breaker::Open(until), Some(_)) = (self.breaker, route.breaker_errors) {
            if now < until {
                return false;
            }
            (self.breaker, self.trial) = (Breaker::Open(now + route.breaker_open), Some(now));
        }
        if is_first {
            if let Some(ratio) = route.budget_ratio.filter(|_| self.spent > 0) {
                self.spent = self.spent.saturating_sub((ratio.0 * TOKEN as f64).round() as u64);
            }
            self.first_attempts += 1;
        }
        true
    }

    /// Notes the outcome of an attempt made at `began`, and says whether it opened the breaker.
    pub fn record(&mut self, now: Time, route: &Route, began: Time, failed: bool) -> bool {
        self.failures += u64::from(failed);
        let Some(threshold) = route.breaker_errors else { return false };
        let opens = match self.breaker {
            Breaker::Closed => {
                self.recent.record(now, route.breaker_window, failed);
                failed && self.recent.reaches(threshold, route.breaker_min_calls)
            }
            Breaker::Open(_) if self.trial == Some(began) => failed,
            // An attempt from before it opened.
            Breaker::Open(_) => return false,
        };
        self.trial = None;
        self.breaker =
            if opens { Breaker::Open(now + route.breaker_open) } else { Breaker::Closed };
        if opens {
            self.recent = ErrorRate::default();
        }
        opens
    }

    /// Spends a token if a retry is allowed.
    pub fn allow_retry(&mut self, route: &Route) -> bool {
        let errors = self.failures as f64 / self.first_attempts.max(1) as f64;
        if route.max_errors.is_some_and(|most| errors > most.0) {
            return false;
        }
        let Some(_) = route.budget_ratio else { return true };
        let affordable = self.spent + TOKEN <= route.budget_tokens.saturating_mul(TOKEN);
        self.spent += if affordable { TOKEN } else { 0 };
        affordable
    }
}

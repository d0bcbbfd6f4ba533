//! Backoff, retry budgets and circuit breakers.

use std::collections::VecDeque;

use crate::kernel::{Draw, Lookup};
use crate::plan::{Backoff, Jitter, Route};
use crate::units::{Share, Span, Time};

/// The wait after the `nth` failure, counting from 1.
#[inline]
pub fn backoff(policy: &Backoff, nth: u32, mut draw: Draw) -> Span {
    let earlier = nth.saturating_sub(1);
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
    })
}

fn power(base: f64, exponent: u32) -> f64 {
    match exponent {
        0 => 1.0,
        _ if exponent % 2 == 1 => base * power(base, exponent - 1),
        _ => power(base * base, exponent / 2),
    }
}

/// Attempts and errors over a sliding window, in steps of a hundredth of it.
#[derive(Debug, Default)]
pub struct ErrorRate {
    steps: VecDeque<(Time, u64, u64)>,
    calls: u64,
    errors: u64,
}

impl ErrorRate {
    pub fn record(&mut self, now: Time, window: Span, failed: bool) {
        while let Some((_, calls, errors)) = self.steps.pop_front_if(|it| it.0 + window <= now) {
            (self.calls, self.errors) = (self.calls - calls, self.errors - errors);
        }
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
#[derive(Debug, Default)]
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
#[derive(Debug, Default)]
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

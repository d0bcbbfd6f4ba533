//! The cores of one replica, shared equally by its `cpu` steps, under a quota.
//!
//! Every step advances at the same speed, so one running total tells how far each has come, as in a
//! [pipe](super::pipe).

use super::marks::{Mark, Marks};
use super::pipe::divide;
use crate::units::{Span, Time};

/// A speed, in parts of a core. Thousandths of a core, shared by up to 16 steps, are exact in it.
pub type Speed = u64;

pub const CORE: Speed = 720_720_000;

/// Linux's period for a CPU quota.
pub const PERIOD: Span = Span(100_000_000);

/// A speed times nanoseconds.
type Service = u128;

pub fn speed(cores: f64) -> Speed {
    (cores * CORE as f64).round() as Speed
}

#[derive(Clone, Debug)]
pub struct Processor<T> {
    steps: Marks<T>,
    count: u64,
    /// Of each step.
    speed: Speed,
    /// As of `updated`: what a step that had always been there would have had, and what all have
    /// had in that instant's period.
    attained: Service,
    used: Service,
    updated: Time,
    cores: Option<Speed>,
    quota: Option<Service>,
}

impl<T: Copy> Default for Processor<T> {
    fn default() -> Self {
        let (steps, updated) = (Marks::default(), Time::ZERO);
        Processor {
            steps,
            count: 0,
            speed: 0,
            attained: 0,
            used: 0,
            updated,
            cores: None,
            quota: None,
        }
    }
}

impl<T: Copy> Processor<T> {
    pub fn configure(&mut self, cores: Option<f64>, limit: Option<f64>) {
        self.cores = cores.map(speed);
        self.quota = limit.map(|limit| service(speed(limit), PERIOD));
    }

    /// Call before any change.
    pub fn catch_up(&mut self, now: Time) {
        let (elapsed, in_period) = (now - self.updated, Span(now.0 % PERIOD.0));
        self.attained += service(self.speed, elapsed);
        self.used = match elapsed <= in_period {
            true => self.used + service(self.usage(), elapsed),
            false => service(self.usage(), in_period),
        };
        self.updated = now;
    }

    pub fn join(&mut self, time: Span, step: T) -> Mark {
        self.count += 1;
        self.steps.add(self.attained + service(CORE, time), false, step)
    }

    pub fn leave(&mut self, mark: Mark) {
        self.count -= 1;
        self.steps.remove(mark);
    }

    pub fn take_finished(&mut self) -> Option<T> {
        let (_, step) = (self.steps.next() <= self.attained).then(|| self.steps.pop())??;
        self.count -= 1;
        Some(step)
    }

    pub fn steps(&self) -> u64 {
        self.count
    }

    pub fn is_throttled(&self) -> bool {
        self.count > 0 && self.quota.is_some_and(|quota| self.used >= quota)
    }

    /// The most that its own cores and quota allow each step.
    pub fn top_speed(&self) -> Speed {
        match self.cores {
            _ if self.count == 0 || self.is_throttled() => 0,
            Some(cores) => CORE.min(cores / self.count),
            None => CORE,
        }
    }

    pub fn speed(&self) -> Speed {
        self.speed
    }

    pub fn set_speed(&mut self, speed: Speed) {
        self.speed = speed;
    }

    /// Of all its steps together.
    pub fn usage(&self) -> Speed {
        self.speed * self.count
    }

    /// When a step will finish, or the quota will run out or be renewed.
    pub fn next_time(&self) -> Time {
        if self.count == 0 {
            return Time::NEVER;
        }
        let after = |left: Service, speed: Speed| match (left, speed) {
            (0, _) => self.updated,
            (_, 0) => Time::NEVER,
            _ => self.updated + Span((divide(left - 1, speed) + 1).try_into().unwrap_or(u64::MAX)),
        };
        let finish = after(self.steps.next().saturating_sub(self.attained), self.speed);
        let Some(quota) = self.quota else { return finish };
        let renewal = (self.updated + Span(1)).round_up(PERIOD);
        finish.min(match after(quota.saturating_sub(self.used), self.usage()) {
            _ if self.is_throttled() => renewal,
            spent if spent < renewal => spent,
            _ if service(self.usage(), PERIOD) > quota => renewal,
            _ => Time::NEVER,
        })
    }
}

fn service(speed: Speed, time: Span) -> Service {
    Service::from(speed) * Service::from(time.0)
}

/// The highest speed that any step gets when these share `cores`. Each is a replica's top speed and
/// its number of steps; what a slow one leaves goes to the others.
pub fn fair_speed(mut cores: Speed, demands: &mut [(Speed, u64)]) -> Speed {
    demands.sort_unstable();
    let mut steps: u64 = demands.iter().map(|&(_, count)| count).sum();
    for &(top, count) in demands.iter() {
        if top > cores / steps {
            return cores / steps;
        }
        (cores, steps) = (cores - top * count, steps - count);
    }
    CORE
}

//! Many deadlines behind one timer.

use std::collections::{BTreeMap, VecDeque};

use super::{Calendar, Timer};
use crate::units::Time;

/// Deadlines with a constant delay come in order and cost a push onto a queue; the others go to a
/// sorted map. Nothing is cancelled: the owner says which entries are still `live`, and the rest
/// are skipped.
#[derive(Debug)]
pub struct Lane<T, E> {
    in_order: VecDeque<(Time, T)>,
    out_of_order: BTreeMap<(Time, u64), T>,
    sequence: u64,
    /// The last deadline to go `in_order`, even if it has died, so that ties keep their order.
    latest: Time,
    /// Dead entries are swept out at this length, so that long timeouts do not hoard memory.
    sweep_at: usize,
    due: Time,
    timer: Timer<E>,
}

const FIRST_SWEEP: usize = 4096;

impl<T, E: Copy> Lane<T, E> {
    pub fn new(timer: Timer<E>) -> Self {
        Lane {
            in_order: VecDeque::new(),
            out_of_order: BTreeMap::new(),
            sequence: 0,
            latest: Time::ZERO,
            sweep_at: FIRST_SWEEP,
            due: Time::NEVER,
            timer,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, calendar: &mut Calendar<E>, at: Time, entry: T) {
        if self.latest <= at {
            self.latest = at;
            self.in_order.push_back((at, entry));
        } else {
            self.push_out_of_order(at, entry);
        }
        if at < self.due {
            self.arm(calendar, at);
        }
    }

    #[inline(never)]
    fn push_out_of_order(&mut self, at: Time, entry: T) {
        self.sequence += 1;
        self.out_of_order.insert((at, self.sequence), entry);
    }

    #[inline(never)]
    fn arm(&mut self, calendar: &mut Calendar<E>, at: Time) {
        self.due = at;
        calendar.set(&mut self.timer, at);
    }

    /// Call before a push, on lanes whose entries can die.
    #[inline(always)]
    pub fn sweep(&mut self, live: impl Fn(&T) -> bool) {
        if self.len() >= self.sweep_at {
            self.in_order.retain(|(_, entry)| live(entry));
            self.out_of_order.retain(|_, entry| live(entry));
            self.sweep_at = FIRST_SWEEP.max(2 * self.len());
        }
    }

    /// Answers the lane's timer: takes one live entry that is due, and sets the timer for the next.
    #[inline]
    pub fn fire(
        &mut self,
        calendar: &mut Calendar<E>,
        now: Time,
        live: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let (ordered, unordered) = self.fronts(&live);
        let entry = if ordered.min(unordered) > now {
            None
        } else if ordered <= unordered {
            self.in_order.pop_front().map(|(_, entry)| entry)
        } else {
            self.out_of_order.pop_first().map(|(_, entry)| entry)
        };
        let (ordered, unordered) = self.fronts(&live);
        self.due = ordered.min(unordered);
        if self.due == Time::NEVER && self.len() == 0 {
            self.latest = Time::ZERO;
        }
        calendar.set(&mut self.timer, self.due);
        entry
    }

    #[inline(always)]
    fn fronts(&mut self, live: &impl Fn(&T) -> bool) -> (Time, Time) {
        while self.in_order.pop_front_if(|(_, entry)| !live(entry)).is_some() {}
        let ordered = self.in_order.front().map_or(Time::NEVER, |(at, _)| *at);
        while let Some(first) = self.out_of_order.first_entry() {
            if live(first.get()) {
                return (ordered, first.key().0);
            }
            first.remove();
        }
        (ordered, Time::NEVER)
    }

    pub fn drain(&mut self) -> Vec<T> {
        let ordered = self.in_order.drain(..).map(|(_, entry)| entry);
        ordered.chain(std::mem::take(&mut self.out_of_order).into_values()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.in_order.iter().map(|(_, entry)| entry).chain(self.out_of_order.values())
    }

    fn len(&self) -> usize {
        self.in_order.len() + self.out_of_order.len()
    }
}

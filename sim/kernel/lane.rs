//! Many deadlines behind one timer.

use super::wheel::Wheel;
use super::{Calendar, Fifo, Timer};
use crate::units::Time;

/// Stamps a deadline and its owner, so that the deadline can tell when it is out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u32);

impl Epoch {
    pub(super) const FIRST: Epoch = Epoch(0);

    #[inline(always)]
    pub fn advance(&mut self) -> Epoch {
        self.0 = self.0.wrapping_add(1);
        *self
    }
}

/// Deadlines with a constant delay come in order and cost a push onto a queue; the others go to a
/// wheel. Nothing is cancelled: the owner says which entries are still `live`, and the rest
/// are skipped.
#[derive(Clone, Debug)]
pub struct Lane<T, E> {
    in_order: Fifo<(Time, T)>,
    out_of_order: Option<Box<Wheel<T>>>,
    /// The last deadline to go `in_order`, even if it has died, so that ties keep their order.
    latest: Time,
    /// Dead entries are swept out after so many more pushes, so that long timeouts do not hoard memory.
    room: usize,
    due: Time,
    timer: Timer<E>,
}

const FIRST_SWEEP: usize = 1024;

impl<T: Copy, E: Copy> Lane<T, E> {
    pub fn new(timer: Timer<E>) -> Self {
        Lane {
            in_order: Fifo::default(),
            out_of_order: None,
            latest: Time::ZERO,
            room: FIRST_SWEEP,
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
        self.out_of_order.get_or_insert_default().push(at, entry);
    }

    #[inline(never)]
    fn arm(&mut self, calendar: &mut Calendar<E>, at: Time) {
        self.due = at;
        calendar.set(&mut self.timer, at);
    }

    /// Call before a push, on lanes whose entries can die.
    #[inline(always)]
    pub fn sweep(&mut self, live: impl Fn(&T) -> bool) {
        if self.room == 0 {
            self.sweep_now(live);
        }
        self.room -= 1;
    }

    #[cold]
    fn sweep_now(&mut self, live: impl Fn(&T) -> bool) {
        self.in_order.retain(|(_, entry)| live(entry));
        if let Some(wheel) = &mut self.out_of_order {
            let entries = wheel.drain().into_iter().filter(|(_, entry)| live(entry));
            entries.for_each(|(at, entry)| wheel.push(at, entry));
        }
        self.room = FIRST_SWEEP.max(4 * self.len());
    }

    /// Answers the lane's timer: takes the next entry, if it is due and live, and sets the timer
    /// for the one after.
    #[inline]
    pub fn fire(
        &mut self,
        calendar: &mut Calendar<E>,
        now: Time,
        live: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let entry = match self.in_order.pop_front_if(|(at, _)| *at <= now) {
            Some((_, entry)) => Some(entry),
            None => self
                .out_of_order
                .as_mut()
                .filter(|it| it.next_time() <= now)
                .and_then(|it| it.pop()),
        };
        while self.in_order.pop_front_if(|(_, entry)| !live(entry)).is_some() {}
        self.due = self.in_order.front().map_or(Time::NEVER, |(at, _)| *at);
        if let Some(wheel) = &self.out_of_order {
            self.due = self.due.min(wheel.next_time());
        }
        if self.due == Time::NEVER && self.len() == 0 {
            self.latest = Time::ZERO;
        }
        calendar.set(&mut self.timer, self.due);
        entry.filter(live)
    }

    pub fn drain(&mut self) -> Vec<T> {
        let others = self.out_of_order.iter_mut().flat_map(|wheel| wheel.drain());
        self.in_order.drain().chain(others).map(|(_, entry)| entry).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.in_order
            .iter()
            .map(|(_, entry)| entry)
            .chain(self.out_of_order.iter().flat_map(|it| it.iter()))
    }

    fn len(&self) -> usize {
        self.in_order.len() + self.out_of_order.as_ref().map_or(0, |wheel| wheel.len())
    }
}

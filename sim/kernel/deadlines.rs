//! Deadlines that are set often and seldom reached, such as a slot's timeout.
//!
//! A record has one entry here, however many deadlines it goes through. Setting a later one only
//! writes to the record, and the entry catches up when its own time comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::IndexMut;

use super::{Calendar, Epoch, Timer};
use crate::units::Time;

/// Those at one instant come in the order in which they were set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub at: Time,
    pub epoch: Epoch,
}

impl Deadline {
    pub const NONE: Deadline = Deadline { at: Time::NEVER, epoch: Epoch::FIRST };
}

/// A record that may have a deadline.
pub trait Timed {
    /// The next that stands, or one at [`Time::NEVER`].
    fn deadline(&self) -> Deadline;
    /// The time of its entry. It starts as [`Time::NEVER`], and is kept when the record is reused.
    fn filed(&mut self) -> &mut Time;
}

#[derive(Clone, Debug)]
pub struct Deadlines<I, E> {
    entries: BinaryHeap<Reverse<(Deadline, I)>>,
    timer: Timer<E>,
}

impl<I: Copy + Ord, E: Copy> Deadlines<I, E> {
    pub fn new(timer: Timer<E>) -> Self {
        Deadlines { entries: BinaryHeap::new(), timer }
    }

    /// Call when a record has a new deadline, and after [`fire`](Self::fire) if it has one left.
    #[inline(always)]
    pub fn watch(
        &mut self,
        calendar: &mut Calendar<E>,
        id: I,
        deadline: Deadline,
        filed: &mut Time,
    ) {
        if deadline.at < *filed {
            *filed = deadline.at;
            self.file(calendar, id, deadline);
        }
    }

    #[cold]
    fn file(&mut self, calendar: &mut Calendar<E>, id: I, deadline: Deadline) {
        self.entries.push(Reverse((deadline, id)));
        calendar.set_by(&mut self.timer, deadline.at);
    }

    /// Answers the timer: takes the next deadline, if it is due, and sets the timer for the one after.
    pub fn fire(
        &mut self,
        calendar: &mut Calendar<E>,
        now: Time,
        records: &mut impl IndexMut<I, Output: Timed>,
    ) -> Option<I> {
        let mut passed = None;
        while let Some(&Reverse((entry, id))) = self.entries.peek() {
            let (deadline, filed) = (records[id].deadline(), records[id].filed());
            let is_its_own = *filed == entry.at;
            if is_its_own && deadline == entry && (entry.at > now || passed.is_some()) {
                break;
            }
            self.entries.pop();
            if is_its_own && deadline == entry {
                (passed, *filed) = (Some(id), Time::NEVER);
            } else if is_its_own {
                *filed = deadline.at;
                self.entries
                    .extend((deadline.at != Time::NEVER).then_some(Reverse((deadline, id))));
            }
        }
        calendar.set(&mut self.timer, self.entries.peek().map_or(Time::NEVER, |it| it.0.0.at));
        passed
    }
}

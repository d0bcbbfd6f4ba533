//! What faults and rules are to do next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::plan::Firing;
use crate::units::{Time, TriggerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    End(Firing),
    Ramp(Firing),
    /// Its `at`, or one of its `every`.
    Tick,
    /// Its condition, true since this time, has had its `window`.
    Held(Time),
    Begin,
}

/// At one instant, endings come first, and then the plan's order of triggers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    at: Time,
    is_after_endings: bool,
    trigger: TriggerId,
    sequence: u64,
    what: Due,
}

#[derive(Clone, Default)]
pub struct Agenda {
    entries: BinaryHeap<Reverse<Entry>>,
    sequence: u64,
}

impl Agenda {
    pub fn add(&mut self, at: Time, trigger: TriggerId, what: Due) {
        self.sequence += 1;
        let (is_after_endings, sequence) = (!matches!(what, Due::End(_)), self.sequence);
        self.entries.push(Reverse(Entry { at, is_after_endings, trigger, sequence, what }));
    }

    pub fn forget(&mut self, trigger: TriggerId) {
        self.entries.retain(|it| it.0.trigger != trigger);
    }

    pub fn next_time(&self) -> Time {
        self.entries.peek().map_or(Time::NEVER, |Reverse(entry)| entry.at)
    }

    /// The next entry, if it is due.
    pub fn pop(&mut self, now: Time) -> Option<(TriggerId, Due)> {
        let Reverse(entry) =
            PeekMut::pop(self.entries.peek_mut().filter(|first| first.0.at == now)?);
        Some((entry.trigger, entry.what))
    }
}

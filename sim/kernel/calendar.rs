//! A winner tree over timers that each have a fixed owner.

use std::hint::select_unpredictable;

use crate::units::{Span, Time};

/// The order of events at one instant. Within a phase, components go in order of name.
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Expiry,
    Completion,
    Arrival,
    Poll,
}

const NO_LEAF: u32 = u32::MAX;
/// With this many leaves, stopping early is worth a branch that cannot be predicted.
const DEEP: usize = 512;

/// When a timer is due, and its order among those due then.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub time: Time,
    order: u64,
}

impl Turn {
    /// Its order is zero, so that [`Turn::is_before`] never carries one into the last time.
    const IDLE: Turn = Turn { time: Time::NEVER, order: 0 };

    #[inline(always)]
    pub fn is_before(self, other: Turn) -> bool {
        self.time.0 < other.time.0 + u64::from(self.order < other.order)
    }

    /// Which is earlier cannot be predicted, so it is chosen without a branch.
    #[inline(always)]
    fn min(self, other: Turn) -> Turn {
        let is_later = other.is_before(self);
        Turn {
            time: select_unpredictable(is_later, other.time, self.time),
            order: select_unpredictable(is_later, other.order, self.order),
        }
    }
}

/// One owner's place in the calendar. It takes a leaf of the tree when it is first set.
#[derive(Debug)]
pub struct Timer<E> {
    /// The phase, the component's rank and the leaf, in the order that breaks ties.
    order: u64,
    event: E,
}

impl<E> Timer<E> {
    pub fn new(phase: Phase, rank: u32, event: E) -> Self {
        Timer { order: (phase as u64) << 60 | u64::from(rank) << 32 | u64::from(NO_LEAF), event }
    }

    #[inline(always)]
    fn leaf(&self) -> u32 {
        self.order as u32
    }
}

#[derive(Debug)]
pub struct Calendar<E> {
    /// Node `n` is in pair `n / 2`, and holds the lesser of pair `n`. The second half of the nodes
    /// is the leaves, and node 1 is `first`.
    pairs: Vec<[Turn; 2]>,
    first: Turn,
    events: Vec<E>,
    /// The leaf that fired last. Its owner usually sets it again, so clearing it is put off.
    fired: u32,
}

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Calendar {
            pairs: vec![[Turn::IDLE; 2]],
            first: Turn::IDLE,
            events: Vec::new(),
            fired: NO_LEAF,
        }
    }
}

impl<E: Copy> Calendar<E> {
    /// Sets a timer, or moves it. [`Time::NEVER`] cancels it.
    #[inline(always)]
    pub fn set(&mut self, timer: &mut Timer<E>, at: Time) {
        if at == Time::NEVER || timer.leaf() == NO_LEAF {
            return self.cancel_or_add(timer, at);
        }
        self.move_to(timer, at);
    }

    /// The same as setting it for `now + span`, with fewer tests on the way.
    #[inline(always)]
    pub fn set_after(&mut self, timer: &mut Timer<E>, now: Time, span: Span) {
        // No run lasts long enough for such a sum to overflow.
        if span.0 as i64 >= 0 && timer.leaf() != NO_LEAF {
            self.move_to(timer, Time(now.0 + span.0));
        } else {
            self.cancel_or_add(timer, if (span.0 as i64) < 0 { Time::NEVER } else { now + span });
        }
    }

    #[inline(always)]
    fn move_to(&mut self, timer: &Timer<E>, at: Time) {
        let turn = Turn { time: at, order: timer.order };
        if self.fired == timer.leaf() {
            self.fired = NO_LEAF;
        } else if self.pairs.len() >= DEEP && self.bring_forward(timer.leaf(), turn) {
            return;
        }
        self.update(timer.leaf(), turn);
    }

    /// Says whether `turn` is the leaf's earlier one. That climbs only as far as it wins.
    #[inline(never)]
    fn bring_forward(&mut self, leaf: u32, turn: Turn) -> bool {
        let (start, nodes) = (self.pairs.len() + leaf as usize, self.pairs.as_flattened_mut());
        let mut node = start;
        while node > 1 && turn.is_before(nodes[node]) {
            nodes[node] = turn;
            node /= 2;
        }
        if node == 1 {
            self.first = self.first.min(turn);
        }
        node != start
    }

    #[inline(never)]
    fn cancel_or_add(&mut self, timer: &mut Timer<E>, at: Time) {
        if at != Time::NEVER {
            self.add_leaf(timer);
            self.update(timer.leaf(), Turn { time: at, order: timer.order });
        } else if timer.leaf() != NO_LEAF && timer.leaf() != self.fired {
            self.update(timer.leaf(), Turn::IDLE);
        }
    }

    /// When a timer will fire.
    pub fn due(&self, timer: &Timer<E>) -> Time {
        match timer.leaf() {
            leaf if leaf == NO_LEAF || leaf == self.fired => Time::NEVER,
            _ if self.pairs.len() == 1 => self.first.time,
            leaf => self.pairs.as_flattened()[self.pairs.len() + leaf as usize].time,
        }
    }

    /// Brings a timer forward to `at`, unless it is due sooner.
    pub fn set_by(&mut self, timer: &mut Timer<E>, at: Time) {
        if at < self.due(timer) {
            self.set(timer, at);
        }
    }

    /// The earliest timer's turn.
    #[inline(always)]
    pub fn next_turn(&mut self) -> Turn {
        if self.fired != NO_LEAF {
            self.update(self.fired, Turn::IDLE);
            self.fired = NO_LEAF;
        }
        self.first
    }

    /// Fires the timer whose turn [`next_turn`](Self::next_turn) has just given.
    #[inline(always)]
    pub fn fire(&mut self, turn: Turn) -> E {
        self.fired = turn.order as u32;
        self.events[self.fired as usize]
    }

    #[inline(always)]
    fn update(&mut self, leaf: u32, mut turn: Turn) {
        let mut node = self.pairs.len() + leaf as usize;
        let nodes = self.pairs.as_flattened_mut();
        while node > 1 {
            nodes[node] = turn;
            turn = turn.min(nodes[node ^ 1]);
            node /= 2;
        }
        self.first = turn;
    }

    #[cold]
    fn add_leaf(&mut self, timer: &mut Timer<E>) {
        let leaves = self.pairs.len();
        if self.events.len() == leaves {
            let mut pairs = vec![[Turn::IDLE; 2]; 2 * leaves];
            self.pairs[0][1] = self.first;
            let old_leaves = &self.pairs.as_flattened()[leaves..];
            pairs.as_flattened_mut()[2 * leaves..3 * leaves].copy_from_slice(old_leaves);
            for node in (2..2 * leaves).rev() {
                pairs[node / 2][node % 2] = pairs[node][0].min(pairs[node][1]);
            }
            self.pairs = pairs;
        }
        timer.order = timer.order & !u64::from(NO_LEAF) | self.events.len() as u64;
        self.events.push(timer.event);
    }
}

//! A winner tree over timers that each have a fixed owner.
//!
//! Only a timer that is set has a leaf, and one that fires hands its leaf to the next to be set. So
//! most events climb the tree once, and the tree is no deeper than it must be.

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

const NONE: u32 = u32::MAX;
/// With this many leaves, stopping early is worth a branch that cannot be predicted.
const DEEP: usize = 32;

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

/// One owner's place in the calendar. It gets its number when it is first set.
#[derive(Clone, Debug)]
pub struct Timer<E> {
    /// The phase, the component's rank and the number, in the order that breaks ties.
    order: u64,
    event: E,
}

impl<E> Timer<E> {
    pub fn new(phase: Phase, rank: u32, event: E) -> Self {
        Timer { order: (phase as u64) << 60 | u64::from(rank) << 32 | u64::from(NONE), event }
    }
}

#[derive(Clone, Copy, Debug)]
struct Owner<E> {
    event: E,
    leaf: u32,
}

#[derive(Clone, Debug)]
pub struct Calendar<E> {
    /// Node `n` holds the lesser of nodes `2n` and `2n + 1`. The second half is the leaves, and node 1
    /// is `first`.
    nodes: Vec<Turn>,
    first: Turn,
    /// By the timers' numbers.
    owners: Vec<Owner<E>>,
    free_leaves: Vec<u32>,
    /// The order of the timer that fired last, or `NO_ORDER`, and its leaf, which is yet to be cleared.
    fired: u64,
    fired_leaf: u32,
}

const NO_ORDER: u64 = u64::MAX;

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Calendar {
            nodes: vec![Turn::IDLE; 2],
            first: Turn::IDLE,
            owners: Vec::new(),
            free_leaves: vec![1],
            fired: NO_ORDER,
            fired_leaf: NONE,
        }
    }
}

impl<E: Copy> Calendar<E> {
    /// Sets a timer, or moves it. [`Time::NEVER`] cancels it.
    #[inline(always)]
    pub fn set(&mut self, timer: &mut Timer<E>, at: Time) {
        if at == Time::NEVER { self.cancel(timer) } else { self.move_to(timer, at) }
    }

    /// The same as setting it for `now + span`, with fewer tests on the way.
    #[inline(always)]
    pub fn set_after(&mut self, timer: &mut Timer<E>, now: Time, span: Span) {
        // No run lasts long enough for such a sum to overflow.
        if span.0 as i64 >= 0 {
            self.move_to(timer, Time(now.0 + span.0))
        } else {
            self.cancel(timer)
        }
    }

    #[inline(always)]
    fn move_to(&mut self, timer: &mut Timer<E>, at: Time) {
        if self.fired != timer.order {
            return self.place(timer, at);
        }
        self.fired = NO_ORDER;
        self.update(self.fired_leaf, Turn { time: at, order: timer.order });
    }

    /// For a timer other than the one that has just fired.
    #[inline(never)]
    fn place(&mut self, timer: &mut Timer<E>, at: Time) {
        let Some(owner) = self.owners.get_mut(timer.order as u32 as usize) else {
            return self.add_owner(timer, at);
        };
        let turn = Turn { time: at, order: timer.order };
        if owner.leaf == NONE && self.fired != NO_ORDER {
            owner.leaf = self.fired_leaf;
            self.owners[std::mem::replace(&mut self.fired, NO_ORDER) as u32 as usize].leaf = NONE;
            return self.update(self.fired_leaf, turn);
        }
        if owner.leaf == NONE {
            let Some(leaf) = self.free_leaves.pop() else { return self.add_leaves(timer, at) };
            owner.leaf = leaf;
        }
        let leaf = owner.leaf;
        if self.nodes.len() < 2 * DEEP || !self.bring_forward(leaf, turn) {
            self.update(leaf, turn);
        }
    }

    /// Says whether `turn` is the leaf's earlier one. That climbs only as far as it wins.
    #[inline(always)]
    fn bring_forward(&mut self, leaf: u32, turn: Turn) -> bool {
        let mut node = leaf as usize;
        while node > 1 && turn.is_before(self.nodes[node]) {
            self.nodes[node] = turn;
            node /= 2;
        }
        if node == 1 {
            self.first = self.first.min(turn);
        }
        node != leaf as usize
    }

    #[inline(never)]
    fn cancel(&mut self, timer: &Timer<E>) {
        self.leaf(timer).inspect(|&leaf| self.clear(timer.order, leaf));
    }

    #[inline(always)]
    fn clear(&mut self, order: u64, leaf: u32) {
        self.owners[order as u32 as usize].leaf = NONE;
        self.free_leaves.push(leaf);
        self.update(leaf, Turn::IDLE);
    }

    /// That of a timer which is set.
    fn leaf(&self, timer: &Timer<E>) -> Option<u32> {
        let owner = self.owners.get(timer.order as u32 as usize)?;
        (owner.leaf != NONE && self.fired != timer.order).then_some(owner.leaf)
    }

    /// When a timer will fire.
    pub fn due(&self, timer: &Timer<E>) -> Time {
        match self.leaf(timer) {
            None => Time::NEVER,
            Some(1) => self.first.time,
            Some(leaf) => self.nodes[leaf as usize].time,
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
        if self.fired != NO_ORDER {
            self.clear_fired();
        }
        self.first
    }

    #[inline(never)]
    fn clear_fired(&mut self) {
        let order = std::mem::replace(&mut self.fired, NO_ORDER);
        self.clear(order, self.fired_leaf);
    }

    /// Fires the timer whose turn [`next_turn`](Self::next_turn) has just given.
    #[inline(always)]
    pub fn fire(&mut self, turn: Turn) -> E {
        let Owner { event, leaf } = self.owners[turn.order as u32 as usize];
        (self.fired, self.fired_leaf) = (turn.order, leaf);
        event
    }

    #[inline(always)]
    fn update(&mut self, leaf: u32, mut turn: Turn) {
        let mut node = leaf as usize;
        // The mask changes no node's number, and spares the loop its bounds checks.
        if node > 1
            && let Some(mask) = self.nodes.len().checked_sub(1)
        {
            let nodes = &mut self.nodes[..];
            while node > 1 {
                nodes[node & mask] = turn;
                turn = turn.min(nodes[(node ^ 1) & mask]);
                node /= 2;
            }
        }
        self.first = turn;
    }

    #[cold]
    fn add_owner(&mut self, timer: &mut Timer<E>, at: Time) {
        timer.order = timer.order & !u64::from(NONE) | self.owners.len() as u64;
        self.owners.push(Owner { event: timer.event, leaf: NONE });
        self.place(timer, at);
    }

    /// Doubles the tree. Every leaf is in use, and none has just fired, or it would have been taken.
    #[cold]
    fn add_leaves(&mut self, timer: &mut Timer<E>, at: Time) {
        let leaves = self.nodes.len() / 2;
        self.nodes[1] = self.first;
        self.nodes.extend_from_within(leaves..);
        self.nodes.resize(4 * leaves, Turn::IDLE);
        for &Turn { order, .. } in &self.nodes[2 * leaves..3 * leaves] {
            self.owners[order as u32 as usize].leaf += leaves as u32;
        }
        for node in (2..2 * leaves).rev() {
            self.nodes[node] = self.nodes[2 * node].min(self.nodes[2 * node + 1]);
        }
        self.free_leaves.extend((3 * leaves as u32..4 * leaves as u32).rev());
        self.place(timer, at);
    }
}

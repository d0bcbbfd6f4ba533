//! A winner tree over timers that each have a fixed owner.

use std::hint::select_unpredictable;

use crate::units::Time;

/// The order of events at one instant. Within a phase, components go in order of name.
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Expiry,
    Completion,
    Arrival,
    Poll,
}

const NO_LEAF: u32 = u32::MAX;

/// When a timer is due, and its order among those due then.
#[derive(Clone, Copy, Debug)]
struct Key {
    time: u64,
    order: u64,
}

impl Key {
    /// Its order is zero, so that [`Key::min`] never carries one into the last time.
    const IDLE: Key = Key { time: u64::MAX, order: 0 };

    /// Which is earlier cannot be predicted, so it is chosen without a branch.
    #[inline(always)]
    fn min(self, other: Key) -> Key {
        let is_later = other.time < self.time + u64::from(other.order < self.order);
        Key {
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
    /// Node `n` holds the lesser of nodes `2n` and `2n + 1`. The second half is the leaves.
    tree: Vec<Key>,
    events: Vec<E>,
    /// The leaf that fired last. Its owner usually sets it again, so clearing it is put off.
    fired: u32,
}

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Calendar { tree: vec![Key::IDLE; 4], events: Vec::new(), fired: NO_LEAF }
    }
}

impl<E: Copy> Calendar<E> {
    /// Sets a timer, or moves it. [`Time::NEVER`] cancels it.
    #[inline(always)]
    pub fn set(&mut self, timer: &mut Timer<E>, at: Time) {
        if timer.leaf() == NO_LEAF {
            if at == Time::NEVER {
                return;
            }
            self.add_leaf(timer);
        }
        self.fired = select_unpredictable(self.fired == timer.leaf(), NO_LEAF, self.fired);
        let order = if at == Time::NEVER { Key::IDLE.order } else { timer.order };
        self.update(timer.leaf(), Key { time: at.0, order });
    }

    /// When a timer will fire.
    pub fn due(&self, timer: &Timer<E>) -> Time {
        if timer.leaf() == NO_LEAF || timer.leaf() == self.fired {
            return Time::NEVER;
        }
        Time(self.tree[self.tree.len() / 2 + timer.leaf() as usize].time)
    }

    /// Brings a timer forward to `at`, unless it is due sooner.
    pub fn set_by(&mut self, timer: &mut Timer<E>, at: Time) {
        if at < self.due(timer) {
            self.set(timer, at);
        }
    }

    #[inline(always)]
    pub fn next_time(&mut self) -> Time {
        if self.fired != NO_LEAF {
            self.update(self.fired, Key::IDLE);
            self.fired = NO_LEAF;
        }
        Time(self.tree[1].time)
    }

    /// Fires the earliest timer, if it is due before `limit`.
    #[inline(always)]
    pub fn pop_before(&mut self, limit: Time) -> Option<(Time, E)> {
        let time = self.next_time();
        if time >= limit {
            return None;
        }
        self.fired = self.tree[1].order as u32;
        Some((time, self.events[self.fired as usize]))
    }

    #[inline(always)]
    fn update(&mut self, leaf: u32, mut key: Key) {
        let tree = self.tree.as_mut_slice();
        let mut node = tree.len() / 2 + leaf as usize;
        tree[node] = key;
        loop {
            key = key.min(tree[node ^ 1]);
            node /= 2;
            tree[node] = key;
            if node <= 1 {
                return;
            }
        }
    }

    #[cold]
    fn add_leaf(&mut self, timer: &mut Timer<E>) {
        let leaves = self.tree.len() / 2;
        if self.events.len() == leaves {
            let mut tree = vec![Key::IDLE; 4 * leaves];
            tree[2 * leaves..3 * leaves].copy_from_slice(&self.tree[leaves..]);
            for node in (1..2 * leaves).rev() {
                tree[node] = tree[2 * node].min(tree[2 * node + 1]);
            }
            self.tree = tree;
        }
        timer.order = timer.order & !u64::from(NO_LEAF) | self.events.len() as u64;
        self.events.push(timer.event);
    }
}

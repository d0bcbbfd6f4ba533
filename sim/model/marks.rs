//! What is to happen when a pipe has moved so much, in order.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::pipe::Volume;
use crate::kernel::Slab;
use crate::units::ids;

ids!(MarkId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Its age. At one volume limits come last, so that a transfer which just fits is not killed.
    order: u64,
    id: MarkId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    volume: Volume,
    mark: Mark,
}

impl Ord for Entry {
    fn cmp(&self, other: &Entry) -> Ordering {
        (self.volume, self.mark.order).cmp(&(other.volume, other.mark.order))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Entry) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    /// This is what the heap asks. Its answer cannot be predicted, so it takes no branch.
    #[inline(always)]
    fn le(&self, other: &Entry) -> bool {
        self.volume < other.volume + Volume::from(self.mark.order <= other.mark.order)
    }
}

#[derive(Clone, Debug)]
pub struct Marks<T> {
    /// One that was removed stays here until it comes to the top or they are swept out.
    heap: BinaryHeap<Reverse<Entry>>,
    /// Each live mark's order, and what it stands for.
    live: Slab<MarkId, Option<(u64, T)>>,
    removed: usize,
    sequence: u64,
    next: Volume,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        let (heap, live) = Default::default();
        Marks { heap, live, removed: 0, sequence: 0, next: Volume::MAX }
    }
}

impl<T: Copy> Marks<T> {
    /// The volume of the first, or the greatest volume if there is none.
    #[inline(always)]
    pub fn next(&self) -> Volume {
        self.next
    }

    #[inline]
    pub fn add(&mut self, volume: Volume, is_limit: bool, what: T) -> Mark {
        self.sequence += 1;
        let order = u64::from(is_limit) << 63 | self.sequence;
        let mark = Mark { order, id: self.live.insert(Some((order, what))) };
        self.heap.push(Reverse(Entry { volume, mark }));
        self.next = self.next.min(volume);
        mark
    }

    /// Does nothing if it has been reached.
    #[inline]
    pub fn remove(&mut self, mark: Mark) {
        if self.take(mark).is_some() {
            self.removed += 1;
            self.tidy();
        }
    }

    pub fn pop(&mut self) -> Option<(Volume, T)> {
        let Reverse(Entry { volume, mark }) = self.heap.pop()?;
        let what = self.take(mark)?;
        self.tidy();
        Some((volume, what))
    }

    #[inline(always)]
    fn take(&mut self, mark: Mark) -> Option<T> {
        let (_, what) = self.live[mark.id].take_if(|(order, _)| *order == mark.order)?;
        self.live.free(mark.id);
        Some(what)
    }

    /// Leaves a live mark on top, and fewer removed marks than live ones.
    fn tidy(&mut self) {
        let is_live = |Reverse(Entry { mark, .. }): &Reverse<Entry>| {
            self.live[mark.id].is_some_and(|it| it.0 == mark.order)
        };
        if 2 * self.removed > self.heap.len() {
            self.heap.retain(is_live);
            self.removed = 0;
        }
        while self.removed > 0 && self.heap.peek().is_some_and(|first| !is_live(first)) {
            self.heap.pop();
            self.removed -= 1;
        }
        self.next = self.heap.peek().map_or(Volume::MAX, |Reverse(first)| first.volume);
    }
}

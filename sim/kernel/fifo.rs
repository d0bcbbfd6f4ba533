//! A line whose items are one slice. Each of its moves takes about half the instructions of a
//! `VecDeque`'s, since nothing wraps round.

use std::ops::Deref;

/// When it is full it makes room for four times its items, within these bounds, or else for a quarter.
const SPARE: (usize, usize) = (32, 1 << 12);

#[derive(Clone, Debug)]
pub struct Fifo<T> {
    /// Those before `head` have gone, and are cleared away when their room is needed.
    items: Vec<T>,
    head: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Fifo { items: Vec::new(), head: 0 }
    }
}

impl<T> Deref for Fifo<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[self.head..]
    }
}

impl<T: Copy> Fifo<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.items.len() - self.head
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head >= self.items.len()
    }

    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        size_of_val(&self.items[..])
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&T> {
        self.items.get(self.head)
    }

    #[inline(always)]
    pub fn push_back(&mut self, item: T) {
        while self.items.len() == self.items.capacity() {
            self.make_room();
        }
        self.items.push(item);
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self) {
        // One that is mostly growing is not worth moving.
        if self.head >= self.len() / 2 {
            self.items.drain(..std::mem::take(&mut self.head));
        }
        let len = self.items.len();
        self.items.reserve((4 * len).clamp(SPARE.0, SPARE.1).max(len / 4));
    }

    pub fn push_front(&mut self, item: T) {
        match self.head.checked_sub(1) {
            Some(head) => (self.head, self.items[head]) = (head, item),
            None => self.items.insert(0, item),
        }
    }

    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<T> {
        self.pop_front_if(|_| true)
    }

    #[inline(always)]
    pub fn pop_front_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let first = *self.front().filter(|it| is_wanted(it))?;
        self.head += 1;
        Some(first)
    }

    #[inline(always)]
    pub fn pop_back(&mut self) -> Option<T> {
        if self.is_empty() { None } else { self.items.pop() }
    }

    /// Moves the items on whichever side has fewer.
    pub fn remove(&mut self, position: usize) -> Option<T> {
        let (item, at) = (*self.get(position)?, self.head + position);
        if position < self.len() / 2 {
            self.items.copy_within(self.head..at, self.head + 1);
            self.head += 1;
        } else {
            self.items.remove(at);
        }
        Some(item)
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.items.drain(..std::mem::take(&mut self.head));
        self.items.retain(keep);
    }

    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.items.drain(self.head..)
    }
}

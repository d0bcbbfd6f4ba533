//! Records that are reused, so that a steady run allocates nothing.

use std::ops::{Index, IndexMut};

use crate::units::{Id, List};

/// A freed record stays readable until it is reused, so a record that may be looked at late says
/// for itself whether it is live.
#[derive(Clone, Debug)]
pub struct Slab<I, T> {
    records: List<I, T>,
    free: Vec<I>,
}

impl<I, T> Default for Slab<I, T> {
    fn default() -> Self {
        Slab { records: List::default(), free: Vec::new() }
    }
}

impl<I: Id, T> Slab<I, T> {
    #[inline(always)]
    pub fn insert(&mut self, record: T) -> I {
        let Some(id) = self.free.pop() else { return self.records.push(record) };
        self.records[id] = record;
        id
    }

    /// An [`insert`](Self::insert) that is shown the record whose place it takes.
    #[inline(always)]
    pub fn insert_over(&mut self, make: impl FnOnce(Option<&T>) -> T) -> (I, &mut T) {
        let Some(id) = self.free.pop() else {
            let id = self.records.push(make(None));
            return (id, &mut self.records[id]);
        };
        let record = &mut self.records[id];
        *record = make(Some(record));
        (id, record)
    }

    #[inline(always)]
    pub fn free(&mut self, id: I) {
        self.free.push(id);
    }

    pub fn is_empty(&self) -> bool {
        self.free.len() == self.records.len()
    }

    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        self.records.len() * size_of::<T>()
    }

    /// Every record, freed ones included.
    pub fn records(&self) -> &List<I, T> {
        &self.records
    }
}

impl<I: Id, T> Index<I> for Slab<I, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: I) -> &T {
        &self.records[id]
    }
}

impl<I: Id, T> IndexMut<I> for Slab<I, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.records[id]
    }
}

//! A list that can tell which of its records may have changed.

use std::ops::{Deref, Index, IndexMut};

use crate::units::{Id, List};

/// It lends no record for writing but by its id, so no change can go unseen.
#[derive(Clone, Debug)]
pub struct Watched<I, T> {
    /// The records move from here to the `watch`, so until then its only cost is a bounds check.
    records: List<I, T>,
    watch: Option<Box<Watch<I, T>>>,
}

#[derive(Clone, Debug)]
struct Watch<I, T> {
    records: List<I, T>,
    changed: Vec<I>,
    is_listed: List<I, bool>,
}

impl<I: Id, T> Watched<I, T> {
    pub fn push(&mut self, record: T) -> I {
        let Some(watch) = &mut self.watch else { return self.records.push(record) };
        watch.is_listed.push(false);
        watch.records.push(record)
    }

    /// From now on it notes each record that it lends for writing.
    pub fn watch(&mut self) {
        self.watch.get_or_insert_with(|| {
            let is_listed = self.records.iter().map(|_| false).collect();
            Box::new(Watch {
                records: std::mem::take(&mut self.records),
                changed: Vec::new(),
                is_listed,
            })
        });
    }

    /// A record that has been lent for writing since it was last given here.
    #[inline(always)]
    pub fn next_changed(&mut self) -> Option<I> {
        let watch = self.watch.as_mut()?;
        watch.changed.pop().inspect(|&id| watch.is_listed[id] = false)
    }
}

#[cold]
#[inline(never)]
fn read<I: Id, T>(watch: Option<&Watch<I, T>>, id: I) -> &T {
    &watch.expect("it has the record").records[id]
}

#[cold]
#[inline(never)]
fn lend<I: Id, T>(watch: Option<&mut Watch<I, T>>, id: I) -> &mut T {
    let watch = watch.expect("it has the record");
    if !std::mem::replace(&mut watch.is_listed[id], true) {
        watch.changed.push(id);
    }
    &mut watch.records[id]
}

impl<I, T> Default for Watched<I, T> {
    fn default() -> Self {
        Watched { records: List::default(), watch: None }
    }
}

impl<I, T> FromIterator<T> for Watched<I, T> {
    fn from_iter<V: IntoIterator<Item = T>>(records: V) -> Self {
        Watched { records: records.into_iter().collect(), watch: None }
    }
}

impl<I, T> Deref for Watched<I, T> {
    type Target = List<I, T>;

    fn deref(&self) -> &List<I, T> {
        self.watch.as_ref().map_or(&self.records, |watch| &watch.records)
    }
}

impl<I: Id, T> Index<I> for Watched<I, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: I) -> &T {
        if id.index() < self.records.len() {
            &self.records[id]
        } else {
            read(self.watch.as_deref(), id)
        }
    }
}

impl<I: Id, T> IndexMut<I> for Watched<I, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: I) -> &mut T {
        if id.index() < self.records.len() {
            &mut self.records[id]
        } else {
            lend(self.watch.as_deref_mut(), id)
        }
    }
}

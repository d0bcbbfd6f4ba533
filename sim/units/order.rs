//! Stable sorts for code that does not spend its time sorting.
//!
//! The standard library's sort is compiled anew for each closure, at about 10 kB of machine code a
//! time, which slows a clean build. These all share one copy.

use std::cmp::Ordering;

pub trait OrderBy<T> {
    /// As `sort_by`.
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// As `sort_by_key`.
    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> OrderBy<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = swaps(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        swaps.into_iter().enumerate().for_each(|(at, other)| self.swap(at, other));
    }
}

/// For each position in turn, the one to swap it with.
fn swaps(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.sort_by(|&a, &b| compare(a, b));
    for at in 0..len {
        // An earlier swap may have moved the item on.
        while order[at] < at {
            order[at] = order[order[at]];
        }
    }
    order
}

#[test]
fn it_agrees_with_the_standard_sort() {
    for len in 0..200_usize {
        let mut own = Vec::from_iter((0..len).map(|at| ((at * at + len * at) % 13, len - at)));
        let mut standard = own.clone();
        own.order_by_key(|it| it.0);
        standard.sort_by_key(|it| it.0);
        assert_eq!(own, standard);
    }
}

//! How long a worker, or one of its operations, took over its items.

use std::cell::{RefCell, RefMut};

use super::latency::Latencies;
use crate::units::Span;

/// Reading a percentile rearranges the records, and changes none.
#[derive(Clone, Debug, Default)]
pub struct Responses {
    all: RefCell<Latencies>,
    /// Those since each open window began, by the window's number.
    windows: RefCell<Vec<(usize, Latencies)>>,
}

impl Responses {
    #[inline(always)]
    pub fn record(&mut self, time: Span) {
        self.all.get_mut().record(time);
        if !self.windows.get_mut().is_empty() {
            self.record_in_windows(time);
        }
    }

    #[inline(never)]
    fn record_in_windows(&mut self, time: Span) {
        self.windows.get_mut().iter_mut().for_each(|(_, times)| times.record(time));
    }

    pub fn overall(&self) -> RefMut<'_, Latencies> {
        self.all.borrow_mut()
    }

    pub fn watch(&self, window: usize) {
        self.windows.borrow_mut().push((window, Latencies::default()));
    }

    pub fn unwatch(&self, window: usize) {
        self.windows.borrow_mut().retain(|&(other, _)| other != window);
    }

    pub fn watched(&self, window: usize) -> Option<RefMut<'_, Latencies>> {
        RefMut::filter_map(self.windows.borrow_mut(), |all| {
            all.iter_mut().find(|(other, _)| *other == window).map(|(_, times)| times)
        })
        .ok()
    }
}

//! A run's ties to what is outside it: a tracer, a file that it replays, live code.

use std::ops::{Deref, DerefMut};

/// A copy of the run goes without it.
#[derive(Default)]
pub struct Outside<T>(pub T);

impl<T: Default> Clone for Outside<T> {
    fn clone(&self) -> Self {
        Outside::default()
    }
}

impl<T> Deref for Outside<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Outside<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

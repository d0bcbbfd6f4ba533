//! The values that faults and rules have laid over a key.

use crate::plan::Value;

/// Tells one beginning of a fault or rule from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Firing(pub u64);

/// The latest override wins, and one that ends takes away only itself.
#[derive(Debug)]
pub struct Overrides {
    base: Value,
    /// The firing that set `base`.
    settled: Firing,
    /// In order of firing.
    layers: Vec<(Firing, Value)>,
}

impl Overrides {
    pub fn new(base: Value) -> Overrides {
        Overrides { base, settled: Firing(0), layers: Vec::new() }
    }

    pub fn value(&self) -> &Value {
        self.layers.last().map_or(&self.base, |(_, value)| value)
    }

    /// Sets a firing's value, or moves it along a ramp. One that `stays` buries all before it.
    pub fn set(&mut self, firing: Firing, stays: bool, value: Value) {
        if firing < self.settled {
        } else if stays {
            self.layers.retain(|(other, _)| *other > firing);
            (self.base, self.settled) = (value, firing);
        } else {
            match self.layers.binary_search_by_key(&firing, |(other, _)| *other) {
                Ok(position) => self.layers[position].1 = value,
                Err(position) => self.layers.insert(position, (firing, value)),
            }
        }
    }

    pub fn end(&mut self, firing: Firing) {
        self.layers.retain(|(other, _)| *other != firing);
    }
}

//! The values that faults and rules have laid over a key, and the one that is in force.

use super::{Parameters, Term, Value};

/// Tells one beginning of a fault or rule from another. A later one is greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Firing(pub u64);

/// What one firing gives one key.
#[derive(Clone, Debug)]
pub struct Override {
    pub value: Value,
    pub parameters: Option<Parameters>,
}

impl Override {
    pub fn whole(value: Value) -> Override {
        Override { value, parameters: None }
    }

    /// The parameters that it sets. None, if it sets the whole value.
    fn only(&self) -> &[Term] {
        self.parameters.as_ref().map_or(&[], |it| &it.only)
    }
}

/// The value of a key under its overrides.
#[derive(Clone, Debug)]
pub struct InForce {
    pub value: Value,
    /// Whether a parameter could not be set just as it was asked for.
    pub is_misfit: bool,
}

#[derive(Clone, Debug)]
struct Layer {
    firing: Firing,
    to: Override,
    /// How far a ramp has come.
    partway: Option<Value>,
}

/// For each parameter the latest override wins, and one that ends takes away only itself.
#[derive(Clone, Debug)]
pub struct Overrides {
    base: Value,
    /// In order of firing.
    layers: Vec<Layer>,
}

impl Overrides {
    pub fn new(base: Value) -> Overrides {
        Overrides { base, layers: Vec::new() }
    }

    /// Adds the latest firing's. One that `stays` does away with those that it hides.
    pub fn push(&mut self, firing: Firing, stays: bool, to: Override) {
        if stays {
            self.layers.retain(|layer| !to.only().is_empty() && layer.to.only() != to.only());
        }
        self.layers.push(Layer { firing, to, partway: None });
    }

    /// Holds a firing at a value on the way to its own, or with none lets it arrive.
    pub fn ramp(&mut self, firing: Firing, partway: Option<Value>) {
        if let Some(position) = self.position(firing) {
            self.layers[position].partway = partway;
        }
    }

    pub fn end(&mut self, firing: Firing) {
        self.layers.retain(|layer| layer.firing != firing);
    }

    pub fn in_force(&self) -> InForce {
        match self.layers.last() {
            Some(Layer { partway: Some(value), .. }) => {
                InForce { value: value.clone(), is_misfit: false }
            }
            _ => self.resolve(&self.layers),
        }
    }

    /// Where a firing's ramp is going, unless it has been done away with.
    pub fn target(&self, firing: Firing) -> Option<Value> {
        Some(self.resolve(&self.layers[..=self.position(firing)?]).value)
    }

    fn position(&self, firing: Firing) -> Option<usize> {
        self.layers.binary_search_by_key(&firing, |layer| layer.firing).ok()
    }

    fn resolve(&self, layers: &[Layer]) -> InForce {
        let whole = layers.iter().rposition(|layer| layer.to.only().is_empty());
        let (mut top, patches) = match whole {
            Some(position) => (layers[position].to.clone(), &layers[position + 1..]),
            None => (Override::whole(self.base.clone()), layers),
        };
        let mut is_ignored = false;
        for (to, own) in patches.iter().filter_map(|it| Some((&it.to, it.to.parameters.as_ref()?)))
        {
            let merged = top.parameters.as_ref().and_then(|beneath| own.over(beneath));
            let merged = merged.unwrap_or_else(|| own.clone());
            match merged.dist() {
                Some(dist) => {
                    top = Override { value: to.value.with_dist(dist), parameters: Some(merged) }
                }
                None => is_ignored = true,
            }
        }
        let disagree = top.parameters.is_some_and(|it| !it.agree());
        InForce { value: top.value, is_misfit: is_ignored || disagree }
    }
}

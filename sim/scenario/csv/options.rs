//! A source's `replay` keys.

use super::cell;
use super::clock::DateOrder;
use crate::units::{Dimension, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Events,
    Counts,
    Rates,
    Counter,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub rows: RowKind,
    pub time: Option<String>,
    pub value: Option<String>,
    pub size: Option<String>,
    pub key: Option<String>,
    pub units: Units,
    pub dates: Option<DateOrder>,
    pub decimal: Option<char>,
    pub bucket: Option<Span>,
    /// The source's own `size` and `keys` come before a column that only looks like them.
    pub has_own_size: bool,
    pub has_own_keys: bool,
}

/// What a bare 1 is in each column, in base units. A unit's dimension says which column it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Units {
    pub time: Option<f64>,
    pub rate: Option<f64>,
    pub size: Option<f64>,
}

impl Units {
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let (unit, dimension) = cell::unit(text)?;
        let place = match dimension {
            Dimension::TIME if !(1e-9..=365.0 * 86_400.0).contains(&unit) => {
                return Err(format!("`{text}` is not between a nanosecond and a year"));
            }
            Dimension::TIME => &mut self.time,
            Dimension::RATE => &mut self.rate,
            Dimension::BYTES => &mut self.size,
            _ => return Err(format!("`{text}` is not a unit of time, of size or of a rate")),
        };
        match place.replace(unit) {
            Some(_) => Err(format!("`{text}` is the second unit for {}", dimension.noun())),
            None => Ok(()),
        }
    }
}

//! Counts are written as `3`, never `3.0`.

use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// Serialises anything with its whole floating-point numbers as integers.
pub fn whole_numbers<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    let mut tree = serde_json::to_value(value).map_err(S::Error::custom)?;
    drop_fractions(&mut tree);
    tree.serialize(to)
}

/// The same for a list of large things, holding a copy of only one at a time.
pub fn whole_numbers_in_each<S: Serializer>(
    list: &[impl Serialize],
    to: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Whole<T: Serialize>(#[serde(serialize_with = "whole_numbers")] T);
    to.collect_seq(list.iter().map(Whole))
}

fn drop_fractions(tree: &mut Value) {
    match tree {
        Value::Array(items) => items.iter_mut().for_each(drop_fractions),
        Value::Object(entries) => entries.values_mut().for_each(drop_fractions),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e18);
            if let Some(whole) = whole {
                *tree = Value::from(whole as i64);
            }
        }
        _ => {}
    }
}

//! Reading one key's value, by its kind.

use super::codes::Codes;
use super::dist::DistReader;
use super::files::Shelf;
use super::names::Names;
use crate::plan::{DeadLetter, Kind, Part, Per, Value, Work};
use crate::scenario::Result;
use crate::scenario::resolve::vocabulary::{Entry, Slot};
use crate::scenario::text::node::{Data, Node};
use crate::scenario::text::scalar;
use crate::scenario::text::scalar::{list, number};
use crate::units::*;

pub struct Values<'a> {
    pub names: Names<'a>,
    pub codes: &'a Codes,
    pub files: &'a Shelf<'a>,
}

impl Values<'_> {
    /// The value of a key, within the key's bounds.
    pub fn read(&self, entry: &Entry, slot: &Slot, node: &Node) -> Result<Value> {
        let (path, kind) = (&entry.path, slot.key.kind);
        if node.as_formula().is_some() {
            return Err(node.error("only a fault's or a rule's `set` can give `= EXPRESSION`"));
        }
        let value = match path.as_str() {
            "percentile" => Value::Number(percentile(node)?),
            _ if path.ends_with("jitter") && node.flag().is_ok() => {
                return Err(node.expected("a kind of jitter").help(
                    "write `jitter = \"full\"` to draw from zero to the wait, \"equal\" from half of \
                     it, or \"none\"",
                ));
            }
            _ => self.of_kind(kind, node)?,
        };
        let size = match &value {
            Value::Dist(dist) => Some(dist.mean()),
            _ => value.number(kind),
        };
        if slot.key.positive && size == Some(0.0) {
            return Err(node.error(format!("`{path}` must be more than zero")));
        }
        if size.is_some_and(|size| size > slot.most) {
            let most = format::quantity(slot.most, kind.dimension());
            let or = if kind == Kind::Limit { ", or \"unlimited\"" } else { "" };
            return Err(node.error(format!("`{path}` may be at most {most}{or}")));
        }
        Ok(value)
    }

    pub fn of_kind(&self, kind: Kind, node: &Node) -> Result<Value> {
        let dist = |dimension, node: &Node| DistReader { dimension, files: self.files }.read(node);
        Ok(match kind {
            Kind::Numbers => Value::Numbers(list(node, number)?),
            Kind::SpanDist | Kind::BytesDist => Value::Dist(dist(kind.dimension(), node)?),
            Kind::SpanDists => Value::Dists(list(node, |item| dist(Dimension::TIME, item))?),
            Kind::Name(sections) => Value::Part(self.names.find(sections, node)?),
            Kind::Names(sections) | Kind::Paths(sections) => {
                let parts = node.items().iter().map(|item| self.names.find(sections, item));
                Value::Parts(parts.collect::<Result<_>>()?)
            }
            Kind::Code => Value::Code(self.codes.find(node)?),
            Kind::Codes => Value::Codes(self.codes.matching(node)?),
            Kind::Work => Value::Work(match time_per_size(node) {
                Some(work) => work?,
                None => Work { time: dist(Dimension::TIME, node)?, each: None },
            }),
            Kind::Per => Value::Per(self.per(node)?),
            Kind::DeadLetter => Value::DeadLetter(match self.names.find(&["queue"], node) {
                Ok(Part::Queue(queue)) => DeadLetter::Queue(queue),
                Err(error) if !node.is("discard") => return Err(error),
                _ => DeadLetter::Discard,
            }),
            _ => scalar::read(kind, node)?,
        })
    }

    fn per(&self, node: &Node) -> Result<Per> {
        let table = node.as_text().and_then(|text| text.strip_suffix(".bytes"));
        match table.map(|table| self.names.find(&["table"], &node.with_text(table))).transpose()? {
            Some(Part::Table(table)) => Ok(Per::Table(table)),
            _ if node.is("size") => Ok(Per::Size),
            _ if node.is("concurrency") => Ok(Per::Concurrency),
            _ => Err(node.expected("\"size\", \"concurrency\" or \"table.NAME.bytes\"")),
        }
    }
}

fn percentile(node: &Node) -> Result<f64> {
    let text = node.text("a percentile such as 95")?.trim();
    let percentile = number(&node.with_text(text.trim_end_matches('%').trim_start_matches('p')))?;
    if percentile <= 1.0 || percentile > 100.0 {
        let error = node.error(format!("`percentile = {text}` must be above 1 and at most 100"));
        return Err(error.help("write the 95th percentile as 95"));
    }
    Ok(percentile)
}

/// `"70ms/MB"`, if that is how the value is written.
fn time_per_size(node: &Node) -> Option<Result<Work>> {
    let Data::Text(text) = &node.data else { return None };
    let Quantity { amount, per } = text.parse().ok()?;
    let per =
        per.filter(|per| (amount.dimension, per.dimension) == (Dimension::TIME, Dimension::BYTES))?;
    let (nanos, bytes) = whole_ratio(amount.nanos, per.value);
    Some(match bytes {
        1.0..1e18 if nanos < 1e18 => {
            Ok(Work { time: Dist::Fixed(nanos as u64), each: Some(Bytes(bytes.round() as u64)) })
        }
        _ => Err(node.error("this time per size is out of range")),
    })
}

/// The same ratio with a whole numerator, so that rounding it to an integer loses nothing.
pub fn whole_ratio(mut above: f64, mut below: f64) -> (f64, f64) {
    for _ in 0..3 {
        if (above - above.round()).abs() > above * 1e-12 {
            (above, below) = (above * 1e3, below * 1e3);
        }
    }
    (above.round(), below)
}

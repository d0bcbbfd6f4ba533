//! Reading one key's value, by its kind.

use std::sync::Arc;

use super::Result;
use super::codes::Codes;
use super::dist::{self, DistReader};
use super::files::Shelf;
use super::names::Names;
use super::node::{Data, Node};
use super::vocabulary::{Entry, Slot};
use crate::plan::{DeadLetter, Kind, Part, Per, Value, Work};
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
            _ => self.of_kind(kind, node)?,
        };
        let size = match &value {
            Value::Dist(dist) => Some(dist::mean(dist)),
            _ => value.number(kind),
        };
        if slot.key.positive && size == Some(0.0) {
            return Err(node.error(format!("`{path}` must be more than zero")));
        }
        if size.is_some_and(|size| size > slot.most) {
            let most = format::quantity(slot.most, dimension(kind));
            let or = if kind == Kind::Limit { ", or \"unlimited\"" } else { "" };
            return Err(node.error(format!("`{path}` may be at most {most}{or}")));
        }
        Ok(value)
    }

    pub fn of_kind(&self, kind: Kind, node: &Node) -> Result<Value> {
        let dist = |dimension, node: &Node| DistReader { dimension, files: self.files }.read(node);
        Ok(match kind {
            Kind::Numbers => Value::Numbers(list(node, number)?),
            Kind::SpanDist | Kind::BytesDist => Value::Dist(dist(dimension(kind), node)?),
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
            _ => scalar(kind, node)?,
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

/// A value that names nothing. For a kind that may be a distribution, a fixed amount.
pub fn scalar(kind: Kind, node: &Node) -> Result<Value> {
    let example = || dimension(kind).example();
    Ok(match kind {
        Kind::Limit if is_unlimited(node) => Value::Count(UNLIMITED),
        Kind::Span if is_unlimited(node) => Value::Span(Span::FOREVER),
        Kind::Bytes if is_unlimited(node) => Value::Bytes(Bytes::UNLIMITED),
        Kind::Buffer if is_unlimited(node) || node.is("all") => Value::Bytes(Bytes::UNLIMITED),
        Kind::Bandwidth if is_unlimited(node) => Value::Bandwidth(Bandwidth::UNLIMITED),
        Kind::Flag => Value::Flag(node.flag()?),
        Kind::Count | Kind::Limit => Value::Count(count(node)?),
        Kind::Share => Value::Share(node.parse("a share such as \"5%\"")?),
        Kind::Span | Kind::SpanDist | Kind::Work => Value::Span(span(node)?),
        Kind::Bytes | Kind::Buffer | Kind::BytesDist => Value::Bytes(node.parse(&example())?),
        Kind::Rate => Value::Rate(node.parse(&example())?),
        Kind::Bandwidth => Value::Bandwidth(node.parse(&example())?),
        Kind::Money => Value::Money(node.parse(&example())?),
        Kind::Word(words) => Value::Word(word(words, node)?),
        _ => Value::Number(number(node)?),
    })
}

/// What a numeric kind measures.
pub fn dimension(kind: Kind) -> Dimension {
    match kind {
        Kind::Span | Kind::SpanDist | Kind::Work => Dimension::TIME,
        Kind::Bytes | Kind::Buffer | Kind::BytesDist => Dimension::BYTES,
        Kind::Rate => Dimension::RATE,
        Kind::Bandwidth => Dimension::BYTES / Dimension::TIME,
        Kind::Money => Dimension::MONEY,
        _ => Dimension::COUNT,
    }
}

/// A number in base units as a file would write it, with nothing rounded away.
pub fn spell(number: f64, kind: Kind) -> String {
    let in_largest = |amount: f64, units: [&str; 4]| {
        let mut scales = [1e9, 1e6, 1e3, 1.0].into_iter().zip(units);
        let (scale, unit) = scales.find(|(scale, _)| amount >= *scale).unwrap_or((1.0, units[3]));
        format!("{}{unit}", amount.round() / scale)
    };
    match (kind, dimension(kind)) {
        (Kind::Bandwidth, _) => in_largest(number * 8.0, ["Gbps", "Mbps", "kbps", "bps"]),
        (_, Dimension::BYTES) => in_largest(number, ["GB", "MB", "KB", "B"]),
        (_, Dimension::TIME) => {
            let mut nanos = Span::from_seconds(number).0;
            let mut text = String::new();
            for (Span(size), unit) in [(Span::DAY, "d"), (Span::HOUR, "h"), (Span::MINUTE, "m")] {
                if nanos >= size {
                    text += &format!("{}{unit}", nanos / size);
                    nanos %= size;
                }
            }
            match nanos {
                0 if text.is_empty() => "0s".to_owned(),
                0 => text,
                _ => text + &in_largest(nanos as f64, ["s", "ms", "us", "ns"]),
            }
        }
        (Kind::Rate, _) => format!("{number}/s"),
        (Kind::Money, _) => format!("${number}"),
        (Kind::Share, _) => format!("{}%", (number * 1e14).round() / 1e12),
        _ => number.to_string(),
    }
}

pub fn is_unlimited(node: &Node) -> bool {
    ["unlimited", "never", "forever", "infinite"].iter().any(|word| node.is(word))
}

pub fn span(node: &Node) -> Result<Span> {
    node.parse("a duration such as \"250ms\"")
}

pub fn number(node: &Node) -> Result<f64> {
    let quantity = Quantity::of(node.text("a number")?, Dimension::COUNT);
    Ok(quantity.map_err(|reason| node.error(reason))?.value())
}

pub fn count(node: &Node) -> Result<u64> {
    let text = node.text("a whole number")?;
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let number = number(node)?;
    if number >= UNLIMITED as f64 {
        return Err(node.error(format!("`{text}` is too large")));
    }
    if (number - number.round()).abs() > number * 1e-12 || text.contains('%') {
        return Err(node.expected("a whole number"));
    }
    Ok(number.round() as u64)
}

pub fn word(words: &[&str], node: &Node) -> Result<usize> {
    let choices = || words.join(", ");
    let typed = node.as_text().ok_or_else(|| node.expected(&format!("one of {}", choices())))?;
    let plain = typed.trim().to_lowercase().replace(['_', ' '], "-");
    words.iter().position(|word| *word == plain).ok_or_else(|| {
        node.error(format!("`{typed}` is not one of {}", choices())).suggest(typed, words)
    })
}

/// `[LOW, HIGH]`.
pub fn pair<T: PartialOrd>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<(T, T)> {
    let [low, high] = node.items() else { return Err(node.expected("two values, as [LOW, HIGH]")) };
    let (low, high) = (read(low)?, read(high)?);
    if low > high {
        return Err(node.error("the lower value comes first"));
    }
    Ok((low, high))
}

pub fn list<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<Arc<[T]>> {
    if node.items().is_empty() {
        return Err(node.error("this list cannot be empty"));
    }
    node.items().iter().map(read).collect()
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

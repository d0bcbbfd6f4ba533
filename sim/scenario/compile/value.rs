//! Reading one key's value, by its kind.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::codes::Codes;
use super::dist::DistReader;
use super::files::Shelf;
use super::names::Names;
use crate::plan::{Consume, DeadLetter, Kind, Part, Per, Signal, Targets, Value, Work};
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
    /// The expressions that autoscalers watch, by their text. They are read once metrics have names.
    pub signals: RefCell<IndexMap<String, Node>>,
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
            "cpu" if is_in_thousandths(node) => {
                return Err(node.error(format!("`cpu = {node}` would be minutes of work")).help(
                    "a step takes a time, such as \"5ms\"; a quota goes on the worker, as `cpu.limit`",
                ));
            }
            _ => self.of_kind(kind, node)?,
        };
        let size = match &value {
            // `number` would take the largest count for "unlimited".
            Value::Count(count) if kind == Kind::Count => Some(*count as f64),
            Value::Dist(dist) => Some(dist.mean()),
            Value::Work(work) if kind == Kind::Amount => Some(work.time.mean()),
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
            Kind::CountDist => Value::Dist(self.counts(node)?),
            Kind::Amount => Value::Work(match per_size(node, Dimension::COUNT) {
                Some(amount) => amount?,
                None => Work { time: self.counts(node)?, each: None },
            }),
            Kind::SpanDists => Value::Dists(list(node, |item| dist(Dimension::TIME, item))?),
            Kind::Name(sections) => Value::Part(self.names.find(sections, node)?),
            Kind::Names(sections) | Kind::Paths(sections) => {
                let parts = node.items().iter().map(|item| self.names.find_all(sections, item));
                Value::Parts(parts.collect::<Result<Vec<_>>>()?.concat().into())
            }
            Kind::Targets => Value::Targets(self.targets(Targets::SECTIONS, node)?),
            Kind::Consume => Value::Consume(self.consume(node)?),
            Kind::Operation => Value::Operation(self.names.operation(node)?),
            Kind::Signal => Value::Signal(self.signal(node)?),
            Kind::Code => Value::Code(self.codes.find(node)?),
            Kind::Codes => Value::Codes(self.codes.matching(node)?),
            Kind::Work => Value::Work(match per_size(node, Dimension::TIME) {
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

    fn counts(&self, node: &Node) -> Result<Dist> {
        match node.as_table() {
            Some(_) => DistReader { dimension: Dimension::COUNT, files: self.files }.read(node),
            None => scalar::count(node).map(Dist::Fixed),
        }
    }

    pub fn targets(&self, sections: &[&str], node: &Node) -> Result<Targets> {
        let target = |item: &Node| match item.as_text().and_then(|text| text.split_once('/')) {
            None => Ok((self.names.find(sections, item)?, None)),
            Some((name, operation)) => {
                let part = self.names.find(sections, &item.with_text(name))?;
                Ok((part, Some(self.names.operation(&item.with_text(operation))?)))
            }
        };
        node.items().iter().map(target).collect()
    }

    fn consume(&self, node: &Node) -> Result<Consume> {
        let weighted = node.as_table().into_iter().flatten();
        let names: Vec<Node> = match node.as_table() {
            Some(table) => table.iter().map(|(name, weight)| weight.with_text(name)).collect(),
            None => node.items().to_vec(),
        };
        let mut queues = IndexSet::new();
        for name in &names {
            if !queues.insert(self.names.find(&["queue"], name)?) {
                return Err(name.error(format!("{name} is listed twice")));
            }
        }
        if queues.is_empty() {
            return Err(node.error("`consume` needs a queue"));
        }
        let weight = |(_, node): (_, &Node)| match number(node)? {
            0.0 => Err(node.error("a weight must be more than zero").help("leave the queue out")),
            weight => Ok(weight),
        };
        let weights = weighted.map(weight).collect::<Result<Arc<[f64]>>>()?;
        let queues = queues.iter().filter_map(Part::queue).collect();
        Ok(Consume { queues, weights: (!weights.is_empty()).then_some(weights) })
    }

    fn signal(&self, node: &Node) -> Result<Signal> {
        let text = node.text("\"cpu\", \"slots\" or an expression")?;
        Ok(match node {
            _ if node.is("cpu") => Signal::Cpu,
            _ if node.is("slots") => Signal::Slots,
            _ => {
                let (position, _) =
                    self.signals.borrow_mut().insert_full(text.into(), node.clone());
                Signal::Expression(SignalId::new(position))
            }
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

/// Such as `"500m"`.
fn is_in_thousandths(node: &Node) -> bool {
    let number = node.as_text().and_then(|text| text.trim().strip_suffix('m'));
    number.is_some_and(|it| it.parse::<f64>().is_ok())
}

/// `"70ms/MB"` or `"250/KB"`, if that is how the value is written.
fn per_size(node: &Node, dimension: Dimension) -> Option<Result<Work>> {
    let Data::Text(text) = &node.data else { return None };
    let Quantity { amount, per } = text.parse().ok()?;
    let per =
        per.filter(|per| (amount.dimension, per.dimension) == (dimension, Dimension::BYTES))?;
    let above = if dimension == Dimension::TIME { amount.nanos } else { amount.value };
    let (whole, bytes) = whole_ratio(above, per.value);
    Some(match bytes {
        1.0..1e18 if whole < 1e18 => {
            Ok(Work { time: Dist::Fixed(whole as u64), each: Some(Bytes(bytes.round() as u64)) })
        }
        _ => Err(node.error("this figure per size is out of range")),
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

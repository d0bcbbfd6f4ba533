//! Distributions as tables: `{ median = "400ms", p99 = "4s" }`.

use std::sync::Arc;

use super::files::Shelf;
use crate::scenario::Result;
use crate::scenario::text::dist::{FAMILIES, TAILS};
use crate::scenario::text::node::{Data, Node};
use crate::scenario::text::scalar;
use crate::units::{Bytes, Dimension, Dist};

/// Reads a duration or a size, or a distribution of them.
pub struct DistReader<'a> {
    pub dimension: Dimension,
    pub files: &'a Shelf<'a>,
}

impl DistReader<'_> {
    pub fn read(&self, node: &Node) -> Result<Dist> {
        let Some(table) = node.as_table() else {
            let never = self.dimension == Dimension::TIME && scalar::is_unlimited(node);
            return Ok(Dist::Fixed(if never { u64::MAX } else { self.fixed(node)? }));
        };
        let Some((family, given)) = FAMILIES.iter().find_map(|&it| Some((it, table.get(it)?)))
        else {
            let typed = table.keys().next().map_or("", String::as_str);
            let error = node.error("expected a distribution such as { median = ..., p99 = ... }");
            return Err(error.suggest(typed, FAMILIES));
        };
        match family {
            "median" | "p50" => self.log_normal(node, family),
            "pareto" => self.pareto(node),
            "samples" => self.samples(node),
            _ if table.len() > 1 => node.table_of(&[family]).map(|_| Dist::ZERO),
            "uniform" => {
                let (low, high) = scalar::pair(given, |end| self.fixed(end))?;
                Ok(Dist::Uniform { low, high })
            }
            "weighted" => self.weighted(given),
            _ => Ok(Dist::Exponential { mean: self.fixed(given)? as f64 }),
        }
    }

    fn fixed(&self, node: &Node) -> Result<u64> {
        match self.dimension {
            Dimension::TIME => Ok(scalar::span(node)?.0),
            _ => Ok(node.parse::<Bytes>(&Dimension::BYTES.example())?.0),
        }
    }

    pub fn positive(&self, node: &Node) -> Result<f64> {
        match self.fixed(node)? {
            0 => Err(node.error("this must be more than zero")),
            amount => Ok(amount as f64),
        }
    }

    fn log_normal(&self, node: &Node, middle: &str) -> Result<Dist> {
        let (tail, deviations) =
            TAILS.into_iter().rfind(|(it, _)| node.get(it).is_some()).unwrap_or(TAILS[2]);
        let table = node.table_of(&[middle, tail])?;
        let (median, upper) = (self.positive(&table[middle])?, node.require(tail)?);
        let ratio = self.fixed(upper)? as f64 / median;
        if ratio < 1.0 {
            return Err(upper.error(format!("`{tail}` cannot be less than the median")));
        }
        Ok(Dist::LogNormal { median, sigma: libm::log(ratio) / deviations })
    }

    fn pareto(&self, node: &Node) -> Result<Dist> {
        let table = node.table_of(&["pareto", "shape", "max"])?;
        let min = self.positive(&table["pareto"])?;
        let shape = scalar::number(node.require("shape")?)?;
        let max = table.get("max").map_or(Ok(u64::MAX), |max| self.fixed(max))?;
        if shape == 0.0 {
            return Err(table["shape"].error("`shape` must be more than zero"));
        }
        if (max as f64) < min {
            return Err(table["max"].error("`max` cannot be less than the least value"));
        }
        if shape <= 1.0 && max == u64::MAX {
            return Err(table["shape"]
                .error("a `shape` of 1 or less has no mean")
                .help("give a `max`"));
        }
        Ok(Dist::Pareto { min, shape, max })
    }

    fn weighted(&self, list: &Node) -> Result<Dist> {
        let mut total = 0.0;
        let mut choices = Vec::new();
        for choice in list.items() {
            let [amount, weight] = choice.items() else {
                return Err(choice.expected("[VALUE, WEIGHT]"));
            };
            total += scalar::number(weight)?;
            choices.push((total, self.read(amount)?));
        }
        if total == 0.0 || !total.is_finite() {
            return Err(list.error("the weights must add up to more than zero"));
        }
        Ok(Dist::Weighted(choices.into_iter().map(|(sum, choice)| (sum / total, choice)).collect()))
    }

    fn samples(&self, node: &Node) -> Result<Dist> {
        let table = node.table_of(&["samples", "column", "unit"])?;
        let samples: Arc<[u64]> = match &table["samples"].data {
            Data::List(items) => {
                node.table_of(&["samples"])?;
                items.iter().map(|item| self.fixed(item)).collect::<Result<_>>()?
            }
            _ => self.files.samples(node, self.dimension)?,
        };
        if samples.is_empty() {
            return Err(node.error("there are no samples"));
        }
        Ok(Dist::Samples(samples))
    }
}

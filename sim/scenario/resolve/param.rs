//! `[param]`, and the values that are written as `"= EXPRESSION"` over it.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::config::Config;
use super::setting;
use super::spec::check_name;
use crate::metric::{Expr, Over, Syntax};
use crate::plan::Kind;
use crate::scenario::error::missing;
use crate::scenario::text::dist;
use crate::scenario::text::expression::{Typed, parse, typed};
use crate::scenario::text::node::{Data, Derivation, MAX_DEPTH, Node, Place, Role, Table};
use crate::scenario::text::scalar::spell;
use crate::scenario::{Error, Result};
use crate::units::{Dimension, OrderBy, Quantity};

/// Where a leading `=` is no formula.
const PROSE: [&str; 3] = ["about", "title", "column"];

/// The parameters of one variant, each with its value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params(pub Table);

impl Params {
    /// The file's table, with others over it that may only change what it has.
    pub fn read(written: &Table, changes: &[&Node], files: &Config) -> Result<Params> {
        let mut all = written.clone();
        for (name, node) in
            changes.iter().map(|it| it.table()).collect::<Result<Vec<_>>>()?.into_iter().flatten()
        {
            let old = all
                .get_mut(name)
                .ok_or_else(|| missing("parameter", name, &node.key, written.keys()))?;
            match dist::patched(old, node) {
                Some(patched) => *old = patched,
                None if is_reference(old) && node.table_of(&setting::KEYS).is_ok() => {
                    old.merge(node)
                }
                None => *old = node.clone(),
            }
        }
        let mut params = Params::default();
        all.keys().try_for_each(|name| params.settle(name, &all, &mut IndexSet::new(), files))?;
        params.0.sort_by_cached_key(|name, _| all.get_index_of(name));
        Ok(params)
    }

    /// Works out one parameter, after those that it uses.
    fn settle<'a>(
        &mut self,
        name: &str,
        all: &'a Table,
        open: &mut IndexSet<&'a str>,
        files: &Config,
    ) -> Result<()> {
        let Some((name, node)) = all.get_key_value(name).filter(|_| !self.0.contains_key(name))
        else {
            return Ok(());
        };
        check_name(name, &node.key)?;
        if !open.insert(name) {
            let cycle = open.iter().copied().collect::<Vec<_>>().join(", ");
            return Err(node.error(format!("these parameters use one another: {cycle}")));
        } else if open.len() > MAX_DEPTH {
            return Err(node.error(format!("parameters may use one another {MAX_DEPTH} deep")));
        }
        for used in mentions(node).iter().filter(|it| all.contains_key(*it)) {
            self.settle(used, all, open, files)?;
            if node.as_text().is_none() && self.0[used].as_text().is_none() {
                return Err(node.error(format!("`param.{used}` is not one number")));
            }
        }
        let value = match is_reference(node) {
            true => setting::read(node, files).map_err(|error| error.at(&node.at))?,
            false => Scope { params: self, known: all }.apply(node, false)?.unwrap_or(node.clone()),
        };
        open.pop();
        self.0.insert(name.clone(), value);
        Ok(())
    }

    /// A table of the file, with a value in the place of each formula that needs only parameters.
    pub fn apply(&self, node: &Node) -> Result<Node> {
        Ok(Scope { params: self, known: &self.0 }
            .apply(node, false)?
            .unwrap_or_else(|| node.clone()))
    }

    /// `None` unless the name is `param.NAME`.
    pub fn term<T>(&self, name: &str) -> Option<Result<Typed<T>>> {
        let value = self.0.get(name.strip_prefix("param.")?)?;
        let number = value.as_text().and_then(|text| text.parse::<Quantity>().ok());
        let number =
            number.ok_or_else(|| Error::new(format!("`{name}` is {value}, which is not a number")));
        Some(number.map(|it| Typed { expr: Expr::Number(it.value()), dimension: it.dimension() }))
    }
}

fn is_reference(node: &Node) -> bool {
    node.get("file").or(node.get("path")).is_some()
}

/// The names that follow `param.` anywhere in a value.
pub fn mentions(node: &Node) -> IndexSet<String> {
    let name = |text: &str| {
        text.chars().take_while(|c| c.is_ascii_alphanumeric() || "_-".contains(*c)).collect()
    };
    match &node.data {
        _ if let Some(derived) = &node.derived => {
            mentions(&Node::new(Data::Text(derived.formula.as_str().into()), &node.at))
        }
        Data::Text(text) => text.split("param.").skip(1).map(name).collect(),
        Data::List(items) => items.iter().flat_map(mentions).collect(),
        Data::Table(table) => table.values().flat_map(mentions).collect(),
        Data::Number(_) | Data::Flag(_) => IndexSet::new(),
    }
}

struct Scope<'a> {
    params: &'a Params,
    /// Every parameter, whether or not it has been worked out.
    known: &'a Table,
}

impl Scope<'_> {
    /// `None` if nothing changes. In a fault's or a rule's `set`, a formula may also read the run.
    fn apply(&self, node: &Node, in_set: bool) -> Result<Option<Node>> {
        let data = match &node.data {
            Data::Text(_) => {
                let Some(text) = node.as_formula() else { return Ok(None) };
                return self.formula(node, text, in_set).map_err(|error| error.at(&node.at));
            }
            Data::List(items) => {
                let changed = self.changed(items.iter().map(|item| (item, in_set)).enumerate())?;
                let item = |(at, old)| changed.get(&at).unwrap_or(old).clone();
                (!changed.is_empty())
                    .then(|| Data::List(items.iter().enumerate().map(item).collect()))
            }
            Data::Table(table) => {
                let is_prose =
                    |key: &str, it: &Node| PROSE.contains(&key) && it.as_table().is_none();
                let values = table.iter().filter(|(key, it)| !is_prose(key, it));
                let changed = self
                    .changed(values.map(|(key, it)| (key.clone(), (it, in_set || key == "set"))))?;
                let all = || Table::clone(table).into_iter().chain(changed.clone()).collect();
                (!changed.is_empty()).then(|| Data::Table(Arc::new(all())))
            }
            Data::Number(_) | Data::Flag(_) => None,
        };
        Ok(data.map(|data| node.with(data)))
    }

    fn changed<'n, K: std::hash::Hash + Eq>(
        &self,
        all: impl Iterator<Item = (K, (&'n Node, bool))>,
    ) -> Result<IndexMap<K, Node>> {
        let apply =
            |(key, (node, in_set))| Some(self.apply(node, in_set).transpose()?.map(|it| (key, it)));
        all.filter_map(apply).collect()
    }

    fn formula(&self, node: &Node, text: &str, in_set: bool) -> Result<Option<Node>> {
        let syntax = parse(&node.with_text(text))?;
        let value = |name: &str| self.params.0.get(name.strip_prefix("param.")?);
        let names = syntax.names();
        if in_set && (names.is_empty() || names.iter().any(|it| !it.starts_with("param."))) {
            return Ok(None);
        }
        let data = match &syntax {
            Syntax::Name(name) if let Some(value) = value(name) => value.data.clone(),
            _ => self.evaluate(&syntax, &node.at)?,
        };
        let files = names.iter().filter_map(|name| value(name)).flat_map(|used| {
            let own = Some(used.at.clone()).filter(|_| used.role() == Role::Data);
            own.into_iter().chain(used.derived.iter().flat_map(|it| it.files.clone()))
        });
        let mut files: Vec<Place> = files.collect();
        files.order_by_key(|at| (at.file.name.clone(), at.span.start));
        files.dedup();
        let derived = Derivation { formula: text.trim().to_owned(), files };
        Ok(Some(Node { derived: Some(Arc::new(derived)), ..node.with(data) }))
    }

    fn evaluate(&self, syntax: &Syntax, at: &Place) -> Result<Data> {
        let mut term = |term: &Syntax, over: Option<&Over>| match term {
            Syntax::Name(name) if over.is_none() => {
                self.params.term::<()>(name).unwrap_or_else(|| Err(self.unknown(name, at)))
            }
            _ => Err(Error::new("only a fault's or a rule's `set` can read the run")),
        };
        let Typed { expr, dimension } = typed(syntax, None, &mut term)?;
        match expr.value(&mut |()| None) {
            None => Err(Error::new("this divides by zero, or is too large")),
            Some(value @ ..0.0) => {
                Err(Error::new(format!("this comes to {value}, which is below zero")))
            }
            Some(value) if dimension == Dimension::COUNT => {
                Ok(Data::Number(value.abs().to_string().into()))
            }
            Some(value) => {
                written(value.abs(), dimension).map(|text| Data::Text(text.into())).ok_or_else(
                    || Error::new(format!("no key takes a value that is {}", dimension.noun())),
                )
            }
        }
    }

    fn unknown(&self, name: &str, at: &Place) -> Error {
        match name.strip_prefix("param.") {
            Some(name) => missing("parameter", name, at, self.known.keys()),
            None if self.known.contains_key(name) => {
                Error::new(format!("unknown name `{name}`")).help(format!("write `param.{name}`"))
            }
            None => Error::new(format!("`{name}` is not a parameter"))
                .help("only a fault's or a rule's `set` can give `= EXPRESSION` over metrics"),
        }
    }
}

/// A quantity as a file would write it.
fn written(value: f64, dimension: Dimension) -> Option<String> {
    Some(match (dimension.dollars, dimension.seconds, dimension.bytes) {
        (0, 1, 0) => spell(value, Kind::Span),
        (0, 0, 1) => spell(value, Kind::Bytes),
        (0, -1, 0) => spell(value, Kind::Rate),
        (0, -1, 1) => spell(value, Kind::Bandwidth),
        (0, 0, -1) => format!("{}/MB", value * 1e6),
        (0, 1, -1) => format!("{}/GB", spell(value * 1e9, Kind::Span)),
        (0, 1, 1) => format!("{}GB-s", value / 1e9),
        (1, 0, 0) => spell(value, Kind::Money),
        (1, -1, 0) => format!("${}/h", value * 3600.0),
        (1, 0, -1) => format!("${}/GB", value * 1e9),
        (1, -1, -1) => format!("${}/GB-s", value * 1e9),
        (1, 1, -1) => format!("${}/Mbps", value * 125e3),
        _ => return None,
    })
}

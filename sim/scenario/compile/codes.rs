//! Error codes. Every variant has all that the scenario mentions, so `errors.429` can be asked of
//! a variant that no longer answers 429.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::scenario::resolve::document::Document;
use crate::scenario::resolve::preset;
use crate::scenario::resolve::spec::check_name;
use crate::scenario::text::node::{Data, Node, Role};
use crate::scenario::{Result, limits};
use crate::units::{Code, Id, OrderBy};

#[derive(Debug)]
pub struct Codes {
    pub names: IndexSet<String>,
    /// What `retry.on` lists and nothing produces, in alphabetical order.
    pub idle: Vec<String>,
}

#[derive(Default)]
struct Mentions<'a> {
    produced: Vec<(&'a str, &'a Node)>,
    retried: Vec<&'a str>,
}

impl<'a> Mentions<'a> {
    fn gather(&mut self, key: &str, node: &'a Node) {
        match (key, &node.data) {
            // Its `on` is no list of codes.
            ("autoscale", Data::Table(table))
                if table.values().all(|it| it.as_table().is_none())
                    && !table.contains_key("code") => {}
            (_, Data::Table(table)) => table.iter().for_each(|(key, it)| self.gather(key, it)),
            (_, Data::List(items)) => items.iter().for_each(|item| self.gather(key, item)),
            (_, Data::Flag(_)) => {}
            _ if node.is_none() => {}
            ("fail" | "code", _) => self.produced.extend(node.as_text().map(|code| (code, node))),
            ("on", _) if node.role() != Role::Preset => {
                self.retried.extend(node.as_text().into_iter().flat_map(patterns))
            }
            ("preset", _) if node.role() != Role::Preset => {
                preset::named(node).into_iter().for_each(|preset| self.gather("", preset));
            }
            _ => {}
        }
    }
}

impl Codes {
    pub fn of(document: &Document) -> Result<Codes> {
        let mut mentions = Mentions::default();
        let root =
            document.root.table()?.iter().filter(|(key, _)| *key != "metric" && *key != "expect");
        let tables = root.map(|(_, node)| node).chain(document.overlays());
        tables.for_each(|node| mentions.gather("", node));
        let mut names: IndexSet<String> = Code::BUILT_IN.into_iter().map(String::from).collect();
        mentions.produced.order_by_key(|&(code, _)| code);
        for (code, node) in mentions.produced {
            check_name(code, &node.at)?;
            if names.insert(code.to_owned()) && names.len() > limits::MAX_CODES {
                return Err(
                    node.error(format!("there may be at most {} error codes", limits::MAX_CODES))
                );
            }
        }
        let wanted = mentions.retried.into_iter().filter(|it| !it.starts_with(NOT));
        let idle = wanted.filter(|it| !names.iter().any(|code| matches(it, code)));
        let mut idle: Vec<String> = idle.map(String::from).collect();
        idle.order_by(Ord::cmp);
        idle.dedup();
        Ok(Codes { idle, names })
    }

    pub fn find(&self, node: &Node) -> Result<Code> {
        if node.data == Data::Flag(true) {
            return Ok(Code::ERROR);
        }
        let position = node.as_text().and_then(|code| self.names.get_index_of(code));
        position.map(Code::new).ok_or_else(|| node.expected("an error code such as \"503\""))
    }

    /// The codes that a list such as `["5xx", "timeout", "not 501"]` covers.
    pub fn matching(&self, list: &Node) -> Result<Arc<[Code]>> {
        let texts = list.items().iter().map(|item| item.text("an error code such as \"503\""));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let patterns: Vec<&str> = texts.into_iter().flat_map(patterns).collect();
        let barred: Vec<&str> =
            patterns.iter().filter_map(|it| Some(it.strip_prefix(NOT)?.trim())).collect();
        let only_bars = !barred.is_empty() && barred.len() == patterns.len();
        let any = |patterns: &[&str], code: &str| patterns.iter().any(|it| matches(it, code));
        let covered = |code: &str| (only_bars || any(&patterns, code)) && !any(&barred, code);
        let found = self.names.iter().enumerate().filter(|(_, code)| covered(code));
        Ok(found.map(|(position, _)| Code::new(position)).collect())
    }
}

const NOT: &str = "not ";

/// Those of one text, such as `"429, 503"`.
fn patterns(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '|']).map(str::trim).filter(|pattern| !pattern.is_empty())
}

/// An `x` stands for any digit, `error` for any code but `timeout`, and `all` for any at all.
fn matches(pattern: &str, code: &str) -> bool {
    if ["all", "any", "*"].iter().any(|it| pattern.eq_ignore_ascii_case(it)) {
        return true;
    }
    if pattern.eq_ignore_ascii_case("error") {
        return code != "timeout";
    }
    let alike = |(wanted, found): (u8, u8)| {
        wanted.eq_ignore_ascii_case(&found) || (b"xX".contains(&wanted) && found.is_ascii_digit())
    };
    pattern.len() == code.len() && pattern.bytes().zip(code.bytes()).all(alike)
}

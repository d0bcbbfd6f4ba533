//! `*` in a path: every component, operation or step that has the rest of it.

use std::sync::Arc;

use super::document::fixed_param;
use super::keys::flatten;
use super::spec::{Mode, Spec, StepSpec, operation_path};
use super::system::{System, components};
use super::vocabulary::{Section, Vocabulary};
use crate::scenario::Result;
use crate::scenario::text::dist;
use crate::scenario::text::node::{Data, Node, Table};
use crate::units::OrderBy;

const ANY: &str = "*";

/// One table of keys in an overlay: a component's own, or a step's.
struct Edit<'a> {
    section: Section,
    /// The component's name, and then any keys down to the table.
    path: Vec<&'a str>,
    body: Node,
}

/// Whether an overlay has a `*`, apart from the `set` that it gives to a fault or rule.
pub fn has_any(overlay: &Node) -> bool {
    edits(overlay).is_ok_and(|edits| edits.iter().any(|edit| edit.path.contains(&ANY)))
}

/// Overlays with no `*` that do the same, one after another. The more that a path names, the later
/// it comes, and so it wins.
pub fn expand(overlay: &Node, system: &System, mode: Mode) -> Result<Vec<Node>> {
    if !has_any(overlay) {
        return Ok(vec![overlay.clone()]);
    }
    let mut edits = edits(overlay)?;
    edits.order_by_key(|edit| std::cmp::Reverse(edit.stars()));
    let (mut overlays, mut named) = (Vec::new(), overlay.with(Data::Table(Arc::default())));
    for edit in edits {
        match edit.stars() {
            0 => named.merge(&edit.at(&edit.path)),
            _ => overlays.push(edit.expand(system, mode)?),
        }
    }
    overlays.push(named);
    Ok(overlays)
}

/// Spells out the `set` of every fault and rule.
pub fn expand_triggers(system: &mut System) -> Result<()> {
    for section in [Section::Fault, Section::Rule] {
        for position in 0..system[section].len() {
            let mut sets = Vec::new();
            for set in &system[section][position].sets {
                if let Some(param) = set.get("param") {
                    return Err(fixed_param(param).help("set the keys that use it"));
                }
                sets.extend(expand(set, system, Mode::Set)?);
            }
            system[section][position].sets = sets;
        }
    }
    Ok(())
}

fn edits(overlay: &Node) -> Result<Vec<Edit<'_>>> {
    let mut edits = Vec::new();
    for (section, name, body) in components(overlay)? {
        let (mut own, mut inner) = (Table::new(), Vec::new());
        for (key, node) in body.table()? {
            let depth = match key.as_str() {
                "steps" | "startup" => 1,
                "operation" => 3,
                _ => 0,
            };
            match node.as_table() {
                Some(_) if depth > 0 => descend(vec![name, key], node, depth, &mut inner),
                _ => _ = own.insert(key.clone(), node.clone()),
            }
        }
        let own = (!own.is_empty() || inner.is_empty()).then(|| body.with(Data::Table(own.into())));
        let all = own.map(|own| (vec![name.as_str()], own)).into_iter().chain(inner);
        edits.extend(all.map(|(path, body)| Edit { section, path, body }));
    }
    Ok(edits)
}

fn descend<'a>(
    path: Vec<&'a str>,
    node: &'a Node,
    depth: u8,
    found: &mut Vec<(Vec<&'a str>, Node)>,
) {
    match node.as_table().filter(|_| depth > 0) {
        Some(table) => table.iter().for_each(|(key, inner)| {
            descend([&path[..], &[key]].concat(), inner, depth - 1, found)
        }),
        None => found.push((path, node.clone())),
    }
}

impl Edit<'_> {
    fn stars(&self) -> usize {
        self.path.iter().filter(|name| **name == ANY).count()
    }

    fn at(&self, path: &[&str]) -> Node {
        self.body.clone().nested([self.section.name()].into_iter().chain(path.iter().copied()))
    }

    fn expand(&self, system: &System, mode: Mode) -> Result<Node> {
        if self.path[0] != ANY {
            system.spec(self.section, self.path[0], &self.body.key)?;
        }
        let mut paths = Vec::new();
        for (name, spec) in system[self.section].iter().filter(|it| fits(self.path[0], it.0)) {
            paths.extend(
                self.within(spec, mode)
                    .into_iter()
                    .map(|rest| [vec![name.as_str()], rest].concat()),
            );
        }
        let mut overlays = paths.iter().map(|path| self.at(path));
        let Some(mut overlay) = overlays.next() else {
            let path = format!("{}.{}", self.section.name(), self.path.join("."));
            let keys = self.body.as_table().filter(|_| self.path.len() > 1).and_then(Table::first);
            let with = keys.map(|(key, _)| format!(" and takes `{key}`")).unwrap_or_default();
            return Err(self.body.key.error(format!("nothing fits `{path}`{with}")));
        };
        overlays.for_each(|next| overlay.merge(&next));
        Ok(overlay)
    }

    /// The paths below one component.
    fn within<'a>(&'a self, spec: &'a Spec, mode: Mode) -> Vec<Vec<&'a str>> {
        let steps = |list: &str, wanted: &'a str| {
            let steps = || spec.programs.get(list).into_iter().flatten();
            let found: Vec<&str> = match self.body.get("before").or(self.body.get("after")) {
                // A new step goes into each list that has its neighbour.
                Some(anchor) if mode == Mode::Add => steps()
                    .filter(|it| anchor.as_text() == Some(&it.name))
                    .map(|_| wanted)
                    .collect(),
                _ => steps()
                    .filter(|it| fits(wanted, &it.name) && self.suits(it))
                    .map(|it| &*it.name)
                    .collect(),
            };
            found.into_iter()
        };
        match self.path[1..] {
            ["operation", wanted, ref rest @ ..] => {
                let operations = spec.operations().filter(|name| fits(wanted, name));
                let paths = |name| match rest {
                    ["steps", step] => {
                        let steps = steps(&operation_path(name), step);
                        steps.map(|step| vec!["operation", name, "steps", step]).collect()
                    }
                    _ => vec![[&["operation", name], rest].concat()],
                };
                operations.flat_map(paths).collect()
            }
            [list, step] => steps(list, step).map(|step| vec![list, step]).collect(),
            _ => vec![Vec::new()],
        }
    }

    /// A step is passed over unless it takes every key as it is, so `*` never changes a verb.
    fn suits(&self, step: &StepSpec) -> bool {
        let Some(table) = self.body.as_table() else { return true };
        flatten(Vocabulary::step(step.verb), table).is_ok_and(|given| {
            let mut parts = given.iter().filter(|(_, node)| dist::lone_parameter(node).is_some());
            parts.all(|(entry, node)| {
                step.keys.get(&entry.path).is_some_and(|old| dist::patched(old, node).is_some())
            })
        })
    }
}

pub fn fits(pattern: &str, name: &str) -> bool {
    pattern == ANY || pattern == name
}

//! A file's top level and its mitigations, with `--set` applied.

use std::ops::Range;
use std::sync::OnceLock;

use indexmap::{IndexMap, IndexSet};

use super::config::Config;
use super::keys::flatten;
use super::param::{Params, mentions};
use super::spec::Mode;
use super::system::{Layer, System, check_new_name};
use super::vocabulary::{MITIGATION, Section, TOP_LEVEL};
use super::{callers, deploy, wildcard};
use crate::scenario::error::missing;
use crate::scenario::manifest::Manifests;
use crate::scenario::text::assignment::Assignment;
use crate::scenario::text::node::{Data, Node, Place, Role, Table};
use crate::scenario::text::{dist, scalar};
use crate::scenario::{BASELINE, Error, Result, limits};
use crate::units::{OrderBy, Span, Time};

/// The top-level tables that are not components.
pub const TABLES: [&str; 7] =
    ["param", "mitigation", "metric", "expect", "goal", "observed", "search"];

#[derive(Debug)]
pub struct Document {
    /// The file, less any `--set` that is an overlay, as the baseline's parameters make it.
    pub root: Node,
    pub params: Params,
    pub manifests: Manifests,
    pub title: Option<String>,
    pub about: String,
    pub seed: u64,
    pub duration: Span,
    /// Whether `--set` gave the duration, so that the file's times need not fit it.
    pub resized: bool,
    pub measured: Range<Time>,
    pub mitigations: IndexMap<String, Mitigation>,
    /// Each `--set` on a component.
    pub assignments: Vec<Node>,
    /// More of them, each with the only variant that it applies to.
    pub own_assignments: Vec<(String, Node)>,
    components: Node,
    /// The parameters of each variant that changes one.
    own_params: IndexMap<String, Params>,
    /// Whether the baseline only calls each of its workers.
    called: OnceLock<IndexMap<String, bool>>,
}

#[derive(Debug)]
pub struct Mitigation {
    pub about: String,
    pub what_if: bool,
    pub at: Option<(Span, Place)>,
    with: Vec<Node>,
    overlays: Vec<(Mode, Node)>,
    /// The `param` of each of its `set` tables.
    params: Vec<Node>,
}

impl Document {
    pub fn read(file: &Node, assignments: &[Assignment], files: &Config) -> Result<Document> {
        let mut written = file.clone();
        let (mut on_components, mut on_mitigations, mut on_params) = (vec![], vec![], vec![]);
        for assignment in assignments {
            let path: Vec<&str> = assignment.path.iter().map(String::as_str).collect();
            match path[..] {
                ["mitigation", wanted, ref rest @ ..] => {
                    for name in named(table_of(file, "mitigation")?, wanted, &assignment.value.key)?
                    {
                        match rest {
                            ["set" | "add", ..] => on_mitigations.push((name, assignment.tree(3))),
                            _ => written.merge(
                                &assignment.tree(2).nested(["mitigation", name].into_iter()),
                            ),
                        }
                    }
                }
                ["param", ..] => on_params.push(assignment.tree(1)),
                [first, ..] if Section::named(first).is_some() => {
                    on_components.push(assignment.tree(0))
                }
                _ => written.merge(&assignment.tree(0)),
            }
        }
        written.table_of(&top_level_keys())?;
        let declared = table_of(&written, "param")?;
        if !on_params.is_empty() {
            // A report says what the files hold, whatever is set over it. That may mend a flaw.
            Params::read(declared, &[], files).ok();
        }
        let params = Params::read(declared, &on_params.iter().collect::<Vec<_>>(), files)?;
        let root = worked_out(&written, &params)?;
        let mut mitigations = IndexMap::new();
        for (name, body) in table_of(&root, "mitigation")? {
            check_new_name(name, &body.key)?;
            mitigations.insert(name.clone(), Mitigation::read(body)?);
        }
        for (name, overlay) in on_mitigations {
            if let Some(mitigation) = mitigations.get_mut(name) {
                mitigation.push(Mode::Set, overlay);
            }
        }
        check_format(&root)?;
        let (duration, resized) = duration(&root)?;
        let mut components = root.table()?.clone();
        components.retain(|key, _| Section::named(key).is_some());
        let mut document = Document {
            title: optional(&root, "title", text)?,
            about: optional(&root, "about", text)?.unwrap_or_default(),
            seed: optional(&root, "seed", scalar::count)?.unwrap_or(1),
            measured: measured(&root, duration, resized)?,
            manifests: optional(&root, "manifests", |it| Manifests::read(it, files))?
                .unwrap_or_default(),
            duration,
            resized,
            mitigations,
            assignments: on_components,
            own_assignments: Vec::new(),
            components: root.with(Data::Table(components.into())),
            own_params: IndexMap::new(),
            called: OnceLock::new(),
            params,
            root,
        };
        document.own_params = document.params_of_mitigations(&written, &on_params, files)?;
        Ok(document)
    }

    fn params_of_mitigations(
        &self,
        written: &Node,
        assigned: &[Node],
        files: &Config,
    ) -> Result<IndexMap<String, Params>> {
        let mut all = IndexMap::new();
        if self.mitigations.values().all(|it| it.params.is_empty()) {
            return Ok(all);
        }
        for variant in self.mitigations.keys() {
            let mut changes = Vec::new();
            for (name, at) in self.included(variant)? {
                changes.extend(&self.mitigations[name].params);
                if let Some(late) =
                    self.mitigations[name].params.first().filter(|_| at > Span::ZERO)
                {
                    return Err(fixed_param(late)
                        .help("remove the mitigation's `at`")
                        .in_variant(variant));
                }
            }
            let Some(&first) = changes.first() else { continue };
            changes.extend(assigned);
            let params = Params::read(table_of(written, "param")?, &changes, files);
            let params = params.map_err(|error| error.in_variant(variant))?;
            let own = worked_out(written, &params).map_err(|error| error.in_variant(variant))?;
            let time = |root: &Node| root.get("mitigation")?.get(variant)?.get("at").cloned();
            let differs = TOP_LEVEL.entries.keys().find(|key| own.get(key) != self.root.get(key));
            if let Some(key) =
                differs.map(String::as_str).or((time(&own) != time(&self.root)).then_some("at"))
            {
                let message = format!(
                    "`{key}` is worked out once for all variants, and this would change it"
                );
                return Err(first.key.error(message).in_variant(variant));
            }
            all.insert(variant.clone(), params);
        }
        Ok(all)
    }

    pub fn variants(&self) -> impl Iterator<Item = &str> {
        [BASELINE].into_iter().chain(self.mitigations.keys().map(String::as_str))
    }

    /// A variant's parameters, unless they are the baseline's.
    pub fn own_params(&self, variant: &str) -> Option<&Params> {
        self.own_params.get(variant)
    }

    pub fn params_of(&self, variant: &str) -> &Params {
        self.own_params(variant).unwrap_or(&self.params)
    }

    /// A warning for each parameter that nothing reads.
    pub fn idle_params(&self) -> Vec<String> {
        if self.params.0.is_empty() {
            return Vec::new();
        }
        let used: IndexSet<_> = self.overlays().chain([&self.root]).flat_map(mentions).collect();
        let idle = self.params.0.keys().filter(|name| !used.contains(*name));
        idle.map(|name| format!("Nothing uses param.{name}.")).collect()
    }

    /// The components of a variant, and the times at which it deploys changes to them.
    pub fn system(&self, variant: &str) -> Result<(System, Vec<Span>)> {
        let included = self.included(variant)?;
        let mut times: Vec<Span> =
            included.values().copied().filter(|at| *at > Span::ZERO).collect();
        times.sort_unstable();
        times.dedup();
        let mut stages = Vec::new();
        for &now in [Span::ZERO].iter().chain(&times) {
            let deployed = included.iter().filter(|(_, at)| **at <= now);
            let overlays = deployed.flat_map(|(name, _)| &self.mitigations[*name].overlays);
            let layer = |mode, sections, assignment| Layer { sections, mode, assignment };
            let mut layers = vec![layer(Mode::Define, &self.components, None)];
            layers.extend(overlays.map(|(mode, sections)| layer(*mode, sections, None)));
            let numbered = self.assignments.iter().enumerate();
            layers.extend(numbered.map(|(position, it)| layer(Mode::Set, it, Some(position))));
            let own = self.own_assignments.iter().filter(|(name, _)| name == variant);
            layers.extend(own.map(|(_, it)| layer(Mode::Set, it, None)));
            let mut stage = self.resolve(&layers, self.params_of(variant))?;
            if variant == BASELINE {
                self.called.get_or_init(|| callers::only_called(&stage));
            } else if self.called.get().is_none() {
                self.system(BASELINE)?;
            }
            callers::fill_in(&mut stage, self.called.get_or_init(IndexMap::new))?;
            stages.push(stage);
        }
        let mut system = deploy::merge(stages, &times)?;
        wildcard::expand_triggers(&mut system)?;
        Ok((system, times))
    }

    /// Each `*` stands for what the layers before it have made.
    fn resolve(&self, layers: &[Layer], params: &Params) -> Result<System> {
        let resolve = |plain: &[(Node, &Layer)], manifests| {
            let layers: Vec<_> =
                plain.iter().map(|(sections, it)| Layer { sections, ..**it }).collect();
            System::resolve(&layers, manifests)
        };
        let (mut plain, mut misfits) = (Vec::new(), Vec::new());
        for layer in layers {
            let sections = params.apply(layer.sections)?;
            if layer.mode == Mode::Define || !wildcard::has_any(&sections) {
                plain.push((sections, layer));
                continue;
            }
            match (
                wildcard::expand(&sections, &resolve(&plain, None)?, layer.mode),
                layer.assignment,
            ) {
                (Err(error), Some(position)) => misfits.push((position, error)),
                (overlays, _) => plain.extend(overlays?.into_iter().map(|it| (it, layer))),
            }
        }
        let mut system = resolve(&plain, Some(&self.manifests))?;
        system.misfits.extend(misfits);
        Ok(system)
    }

    /// The mitigations that make up a variant, in the order in which they apply, each with the
    /// time at which it does.
    fn included(&self, variant: &str) -> Result<IndexMap<&str, Span>> {
        let mut included = IndexMap::new();
        if let Some((name, _)) = self.mitigations.get_key_value(variant) {
            self.include(name, None, &mut IndexSet::new(), &mut included)?;
        }
        Ok(included)
    }

    fn include<'a>(
        &'a self,
        name: &'a str,
        covering: Option<Span>,
        open: &mut IndexSet<&'a str>,
        included: &mut IndexMap<&'a str, Span>,
    ) -> Result<()> {
        let mitigation = &self.mitigations[name];
        let at = covering.or(mitigation.at.as_ref().map(|(at, _)| *at));
        open.insert(name);
        let mut others = Vec::new();
        for node in &mitigation.with {
            let other = node.text("a mitigation's name")?;
            if !self.mitigations.contains_key(other) {
                return Err(missing("mitigation", other, &node.at, self.mitigations.keys()));
            }
            others.push((other, node));
        }
        // What is deployed later overrides, wherever it is listed.
        others.order_by_key(|(other, _)| self.time_of(other, at));
        for (other, node) in others {
            if let Some(start) = open.get_index_of(other) {
                let cycle: Vec<&str> = open.iter().skip(start).copied().chain([other]).collect();
                return Err(
                    node.error(format!("`with` goes round in a cycle: {}", cycle.join(", ")))
                );
            }
            if open.len() > limits::MAX_WITH {
                return Err(node.error(format!("`with` may be nested {} deep", limits::MAX_WITH)));
            }
            // One that is reached twice applies once, at the earlier time.
            if included.get(other).is_none_or(|&earlier| self.time_of(other, at) < earlier) {
                self.include(other, at, open, included)?;
            }
        }
        open.pop();
        included.insert(name, at.unwrap_or_default());
        Ok(())
    }

    fn time_of(&self, name: &str, covering: Option<Span>) -> Span {
        covering.or(self.mitigations[name].at.as_ref().map(|(at, _)| *at)).unwrap_or_default()
    }

    /// Every mitigation's overlays, and each `--set`.
    pub fn overlays(&self) -> impl Iterator<Item = &Node> {
        let overlays = self.mitigations.values().flat_map(|mitigation| &mitigation.overlays);
        overlays.map(|(_, overlay)| overlay).chain(&self.assignments)
    }

    /// The paths that a variant's mitigations set or add.
    pub fn overrides(&self, variant: &str) -> Result<Vec<String>> {
        let mut paths = IndexSet::new();
        for name in self.included(variant)?.keys() {
            self.mitigations[*name]
                .overlays
                .iter()
                .for_each(|(_, it)| leaf_paths("", it, &mut paths));
            self.mitigations[*name]
                .params
                .iter()
                .for_each(|it| leaf_paths("param", it, &mut paths));
        }
        Ok(paths.into_iter().collect())
    }
}

/// The keys of a table that a name or `*` stands for.
fn named<'a>(known: &'a Table, wanted: &str, at: &Place) -> Result<Vec<&'a str>> {
    let names = known.keys().map(String::as_str).filter(|name| wildcard::fits(wanted, name));
    let names = Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty());
    names.ok_or_else(|| missing("mitigation", wanted, at, known.keys()))
}

/// The file with its formulas worked out, but for those of components, which vary by variant.
fn worked_out(file: &Node, params: &Params) -> Result<Node> {
    let mut root = file.table()?.clone();
    let mut shared = root.clone();
    shared.retain(|key, _| {
        Section::named(key).is_none() && !["param", "mitigation", "metric"].contains(&&**key)
    });
    root.extend(params.apply(&file.with(Data::Table(shared.into())))?.table()?.clone());
    let mut root = file.with(Data::Table(root.into()));
    for (name, body) in table_of(file, "mitigation")? {
        if let Some(at) = body.get("at").filter(|at| at.as_formula().is_some()) {
            root.merge(&params.apply(at)?.nested(["mitigation", name, "at"].into_iter()));
        }
    }
    Ok(root)
}

pub(super) fn fixed_param(node: &Node) -> Error {
    node.key.error("a parameter cannot change during a run")
}

fn leaf_paths(path: &str, node: &Node, paths: &mut IndexSet<String>) {
    let dot = if path.is_empty() { "" } else { "." };
    match node.as_table().filter(|table| !table.is_empty() && !dist::is_distribution(table)) {
        Some(table) => {
            table.iter().for_each(|(key, it)| leaf_paths(&[path, key].join(dot), it, paths))
        }
        None => paths.extend((!path.is_empty()).then(|| path.to_owned())),
    }
}

impl Mitigation {
    fn read(body: &Node) -> Result<Mitigation> {
        let keys = body.table()?;
        if let Some((key, node)) =
            keys.iter().find(|(key, _)| Section::named(key).is_some() || *key == "param")
        {
            let error = node.key.error(format!("unknown key `{key}` in a mitigation"));
            return Err(error.help(format!("write `set.{key}...` or `add.{key}...`")));
        }
        flatten(&MITIGATION, keys)?;
        let mut mitigation = Mitigation {
            about: optional(body, "about", text)?.unwrap_or_default(),
            what_if: optional(body, "what_if", Node::flag)?.unwrap_or(false),
            at: optional(body, "at", |at| Ok((scalar::span(at)?, at.at.clone())))?,
            with: given(body, "with").map_or(Vec::new(), |with| with.items().to_vec()),
            overlays: Vec::new(),
            params: Vec::new(),
        };
        for (key, mode) in [("add", Mode::Add), ("set", Mode::Set)] {
            given(body, key).into_iter().for_each(|it| mitigation.push(mode, it.clone()));
        }
        Ok(mitigation)
    }

    fn push(&mut self, mode: Mode, mut overlay: Node) {
        if let (Mode::Set, Data::Table(table)) = (mode, &mut overlay.data) {
            self.params.extend(std::sync::Arc::make_mut(table).shift_remove("param"));
        }
        self.overlays.push((mode, overlay));
    }
}

fn top_level_keys() -> Vec<&'static str> {
    TOP_LEVEL.entries.keys().map(String::as_str).chain(Section::NAMES).chain(TABLES).collect()
}

fn given<'a>(table: &'a Node, key: &str) -> Option<&'a Node> {
    table.get(key).filter(|node| !node.is_none())
}

pub fn optional<T>(
    table: &Node,
    key: &str,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<Option<T>> {
    given(table, key).map(read).transpose()
}

/// A table that may be absent.
pub fn table_of<'a>(parent: &'a Node, key: &str) -> Result<&'a Table> {
    static EMPTY: std::sync::LazyLock<Table> = std::sync::LazyLock::new(Table::new);
    given(parent, key).map_or(Ok(&EMPTY), Node::table)
}

fn text(node: &Node) -> Result<String> {
    Ok(node.text("text in quotes")?.trim().to_owned())
}

fn check_format(root: &Node) -> Result<()> {
    match given(root, "format") {
        Some(node) if scalar::count(node)? != 1 => {
            Err(node.error(format!("this version of sim reads `format = 1`, not {node}")))
        }
        _ => Ok(()),
    }
}

fn duration(root: &Node) -> Result<(Span, bool)> {
    let Some(node) = given(root, "duration") else {
        let name = &root.at.file.name;
        let flaw = if root.table()?.is_empty() { "is empty" } else { "has no `duration`" };
        let error = Error::new(format!("{name} {flaw}"));
        return Err(error
            .help("a scenario starts with a line such as `duration = \"1h\"`, before any table"));
    };
    match scalar::span(node)? {
        Span::ZERO => Err(node.error("`duration` must be more than zero")),
        span if span > limits::MAX_DURATION => {
            Err(node.error("`duration` may be at most 10 years"))
        }
        span => Ok((span, node.role() == Role::Argument)),
    }
}

fn measured(root: &Node, duration: Span, resized: bool) -> Result<Range<Time>> {
    let mut range = Time::ZERO..Time::ZERO + duration;
    if let Some(node) = given(root, "measure_until") {
        let until = Time::ZERO + scalar::span(node)?;
        if until == Time::ZERO || (until > range.end && !resized) {
            return Err(node.error(format!("`measure_until` must be within the run of {duration}")));
        }
        range.end = range.end.min(until);
    }
    if let Some(node) = given(root, "measure_from") {
        range.start = Time::ZERO + scalar::span(node)?;
        if range.is_empty() {
            return Err(node.error(format!("`measure_from` must be before {}", range.end)));
        }
    }
    Ok(range)
}

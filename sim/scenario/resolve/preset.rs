//! The presets, and how one applies. A job runner is a queue and a worker, so naming its preset on
//! either gives both their halves.

use std::sync::OnceLock;

use indexmap::IndexMap;

use super::spec::{Mode, Spec};
use super::vocabulary::Section;
use crate::scenario::error::missing;
use crate::scenario::text::node::{File, Node, Place, Role};
use crate::scenario::{Result, built_in};
use crate::units::OrderBy;

/// The tables of a preset that are not sections. `scenarios/presets/README.md` explains them.
const TERMS: [&str; 7] = ["broker", "when", "caller", "retrier", "mailbox", "called", "refuse"];

/// What a preset says of itself. Its `source` is text, where a scenario's is a table.
pub const PROVENANCE: [&str; 5] = ["about", "source", "version", "assumes", "not_modelled"];

/// A real system's defaults.
#[derive(Clone, Debug)]
pub struct Preset {
    pub name: &'static str,
    pub about: String,
    /// The kinds of component that it has keys for.
    pub sections: Vec<&'static str>,
}

/// Every preset, by name.
pub fn presets() -> Result<Vec<Preset>> {
    let describe = |(&name, preset): (&&'static str, &Lazy)| {
        let root = preset.root(name)?;
        let about = root.get("about").and_then(Node::as_text).unwrap_or_default().to_owned();
        let has = |section: &&str| root.get(section).is_some_and(|it| it.as_table().is_some());
        Ok(Preset { name, about, sections: Section::NAMES.into_iter().filter(has).collect() })
    };
    parsed().iter().map(describe).collect()
}

/// A preset, parsed when it is first used.
struct Lazy(&'static str, OnceLock<Result<Node>>);

impl Lazy {
    fn root(&self, name: &str) -> Result<&Node> {
        let parse = || {
            let root = File::new(&format!("preset {name}"), self.0, Role::Preset).parse()?;
            root.table_of(&[&PROVENANCE[..], &Section::NAMES, &TERMS].concat())?;
            Ok(root)
        };
        self.1.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}

fn parsed() -> &'static IndexMap<&'static str, Lazy> {
    static ALL: OnceLock<IndexMap<&str, Lazy>> = OnceLock::new();
    let files = || built_in::preset_files().into_iter();
    ALL.get_or_init(|| files().map(|(name, text)| (name, Lazy(text, OnceLock::new()))).collect())
}

/// The whole of the preset that one name stands for.
pub fn named(name: &Node) -> Result<&'static Node> {
    let typed = name.text("a preset's name")?.to_lowercase().replace(['_', ' '], "-");
    match parsed().get(typed.as_str()) {
        Some(preset) => preset.root(&typed),
        None => Err(missing("preset", &typed, &name.at, parsed().keys())),
    }
}

/// The names that a `preset` key gives.
pub fn listed(key: Option<&Node>) -> &[Node] {
    key.filter(|it| !it.is_none()).map_or(&[], Node::items)
}

/// A component as its `own` presets and its `partner`'s leave it. The partner of a worker is its
/// queue, and that of a queue is its workers. `platform` lies over them all.
pub fn start(
    section: Section,
    at: &Place,
    own: Option<&Node>,
    partner: &[Node],
    platform: Option<Node>,
) -> Result<Spec> {
    let mut spec = Spec::new(at);
    if own.is_some_and(Node::is_none) {
        return Ok(spec);
    }
    let own = listed(own);
    own.iter().try_for_each(|name| check_fit(name, section))?;
    let mut names: Vec<Node> = Vec::new();
    for name in partner.iter().chain(own) {
        named(name)?;
        names.retain(|earlier| !is_same(earlier, name));
        names.push(name.clone());
    }
    names.extend(platform.filter(|it| !names.iter().any(|name| is_same(name, it))));
    // A client's settings lie over its broker's, wherever the two are named.
    let broker = match broker(&names) {
        Err(error) if section == Section::Queue => return Err(error),
        found => found.ok().flatten(),
    };
    let is_broker = |name: &Node| broker.as_ref().is_some_and(|it| is_same(it, name));
    names.order_by_key(|name| !is_broker(name));
    for name in names {
        let over = broker.as_ref().and_then(|broker| terms_over(broker, &name));
        let plain = table(&name, section.name())?;
        let plain = plain.filter(|_| section != Section::Queue || over.is_none());
        let tables: Vec<_> =
            plain.into_iter().chain(over.and_then(|it| it.get(section.name()))).collect();
        tables.iter().try_for_each(|keys| spec.apply(section, keys, Mode::Define))?;
        spec.presets.extend((!tables.is_empty()).then_some(name));
    }
    Ok(spec)
}

pub fn is_same(one: &Node, other: &Node) -> bool {
    matches!((named(one), named(other)), (Ok(one), Ok(other)) if std::ptr::eq(one, other))
}

pub fn table(name: &Node, key: &str) -> Result<Option<&'static Node>> {
    Ok(named(name)?.get(key).filter(|node| node.as_table().is_some()))
}

/// Those that have keys for a queue.
pub fn of_queues(names: &[Node]) -> Vec<Node> {
    names.iter().filter(|name| matches!(table(name, "queue"), Ok(Some(_)))).cloned().collect()
}

/// Of the presets that describe the queue, the one that all the others can run on.
fn broker(names: &[Node]) -> Result<Option<Node>> {
    let names = of_queues(names);
    let misfit = |broker: &Node| {
        names.iter().find(|name| !is_same(name, broker) && terms_over(broker, name).is_none())
    };
    match (names.iter().rfind(|name| misfit(name).is_none()), names.last()) {
        (None, Some(last)) if let Some(client) = misfit(last) => Err(last
            .error(format!("this goes with the preset {client}, which cannot run on {last}"))
            .help("both describe the queue: keep one, and write the keys that differ")),
        (found, _) => Ok(found.cloned()),
    }
}

/// What a client's preset says of itself on this broker, if it can run there.
fn terms_over(broker: &Node, client: &Node) -> Option<&'static Node> {
    let mut brokers = table(client, "broker").ok()??.as_table()?.iter();
    brokers.find(|(name, terms)| is_same(broker, &terms.with_text(name))).map(|(_, terms)| terms)
}

/// A worker and its queue may each name a preset that has keys only for the other.
fn check_fit(name: &Node, section: Section) -> Result<()> {
    let has = |key| table(name, key).map(|table| table.is_some());
    let is_paired = matches!(section, Section::Worker | Section::Queue);
    if has(section.name())? || is_paired && (has("queue")? || has("worker")?) {
        return Ok(());
    }
    let fitting = presets()?.into_iter().filter(|it| it.sections.contains(&section.name()));
    let fitting: Vec<&str> = fitting.map(|preset| preset.name).collect();
    let homes: Vec<&str> =
        Section::NAMES.into_iter().filter(|it| has(it).unwrap_or(false)).collect();
    let (section, homes) = (section.name(), homes.join(" or "));
    let error = name.error(format!("the preset {name} has nothing for a {section}"));
    Err(error.help(match fitting.is_empty() {
        true => format!("it belongs on a {homes}"),
        false => format!("it belongs on a {homes}; a {section} takes {}", fitting.join(", ")),
    }))
}

/// Refuses a key that would not mean what a user of the real system expects.
pub fn check(section: Section, spec: &Spec) -> Result<()> {
    for name in &spec.presets {
        let refused = table(name, "refuse")?.and_then(|it| it.get(section.name()));
        for (key, reason) in refused.and_then(Node::as_table).into_iter().flatten() {
            if let Some(node) = spec.keys.get(key).filter(|node| !node.is("1")) {
                let error = node.key.error(format!("the preset {name} takes no `{key}` but 1"));
                return Err(error.help(reason.text("a reason")?));
            }
        }
    }
    Ok(())
}

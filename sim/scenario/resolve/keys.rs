//! The keys that a component or step has been given, and how later ones override them.

use super::needs;
use super::synonyms::meant_by;
use super::vocabulary::{Entry, Section, Vocabulary};
use crate::plan::Verb;
use crate::scenario::text::node::{Data, Node, Role, Table};
use crate::scenario::text::{dist, scalar};
use crate::scenario::{Error, Result};

/// A key and its value. `"none"` is a value only in a list of changes; [`Keys`] never holds it.
pub type Given = (&'static Entry, Node);

/// Keys that exclude each other.
const RIVALS: &[&[&str]] = &[
    &["rate", "every", "clients", "replay.file"],
    &["send", "call"],
    &["prefetch", "prefetch_per_slot"],
    &["price", "tiers"],
    &["commit", "free"],
    &["retry.backoff", "retry.delays"],
    &["restart.backoff", "restart.delays"],
    &["redeliver.backoff", "redeliver.delays", "redeliver.lease"],
];

pub fn rivals(key: &str) -> impl Iterator<Item = &'static str> {
    let set = RIVALS.iter().find(|set| set.contains(&key)).copied().unwrap_or_default();
    set.iter().copied().filter(move |rival| *rival != key)
}

/// The values, and the user's statements that led to them.
#[derive(Clone, Debug, Default)]
pub struct Keys(pub Vec<Given>, pub Vec<Statement>);

/// A key as some table wrote it. The value that results does not show that a key was unset, given
/// the value that it had already, or given one parameter alone.
#[derive(Clone, Debug)]
pub struct Statement {
    pub entry: &'static Entry,
    pub node: Node,
    /// Whether it was written on a component that this one is `like`.
    inherited: bool,
}

impl Keys {
    pub fn of(given: Vec<Given>) -> Keys {
        Keys(given, Vec::new())
    }

    /// Makes these the keys of a copy, whose own statements will hide those made so far.
    pub fn inherit(&mut self) {
        self.1.iter_mut().for_each(|statement| statement.inherited = true);
    }

    /// Whether the last word on this key was `"none"`.
    pub fn is_unset(&self, path: &str) -> bool {
        self.1.iter().rfind(|it| it.entry.path == path).is_some_and(|it| it.node.is_none())
    }

    /// The statements that `earlier` lacks.
    pub fn stated_since(&self, earlier: &Keys) -> Vec<Given> {
        let is_new = |new: &&Statement| {
            let same =
                |old: &Statement| old.entry.path == new.entry.path && old.node.at == new.node.at;
            !earlier.1.iter().any(same)
        };
        self.1.iter().filter(is_new).map(|it| (it.entry, it.node.clone())).collect()
    }

    pub fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.0.retain(|(entry, _)| keep(entry));
        self.1.retain(|statement| keep(statement.entry));
    }

    fn note(&mut self, (entry, node): &Given) {
        let hides = |old: &Statement| {
            let path = &old.entry.path;
            (*path == entry.path && dist::lone_parameter(node).is_none())
                || (!node.is_none() && rivals(&entry.path).any(|rival| rival == path))
        };
        self.1.retain(|old| !(old.inherited && hides(old)));
        self.1.push(Statement { entry, node: node.clone(), inherited: false });
    }

    pub fn get(&self, path: &str) -> Option<&Node> {
        self.0.iter().find(|(entry, _)| entry.path == path).map(|(_, node)| node)
    }

    pub fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    /// Gives one key a value, whatever else is set.
    pub fn put(&mut self, entry: &'static Entry, node: Node) {
        match self.0.iter_mut().find(|(old, _)| old.path == entry.path) {
            Some((_, old)) => *old = node,
            None => self.0.push((entry, node)),
        }
    }

    /// Applies the keys of one table. Each displaces its rivals, and an older key that they leave
    /// with no meaning goes too.
    pub fn assign(&mut self, changes: &[Given]) -> Result<()> {
        let set = || changes.iter().filter(|(_, node)| !node.is_none());
        let active = |node: &Node| node.data != Data::Flag(false);
        let written = |path: &str| set().any(|(entry, node)| entry.path == path && active(node));
        let meaningful: Vec<_> =
            self.0.iter().filter(|it| needs::unmet(it, self).is_none()).collect();
        let meaningful: Vec<&Entry> = meaningful.iter().map(|(entry, _)| *entry).collect();

        changes.iter().filter(|(_, node)| node.role() != Role::Preset).for_each(|it| self.note(it));
        for (unset, _) in changes.iter().filter(|(_, node)| node.is_none()) {
            self.0.retain(|(entry, _)| entry.path != unset.path);
        }
        for (entry, node) in set() {
            for rival in rivals(&entry.path).filter(|_| active(node)) {
                if written(rival) {
                    let message = format!("`{}` and `{rival}` exclude each other", entry.path);
                    return Err(node.key.error(message).help("keep one of them"));
                }
                self.0.retain(|(entry, _)| entry.path != rival);
            }
            let patched = self.get(&entry.path).and_then(|old| match entry.path.as_str() {
                "consume" => reweighed(old, node),
                _ => dist::patched(old, node),
            });
            self.put(entry, patched.unwrap_or_else(|| node.clone()));
        }
        let stranded = |given: &Given, keys: &Keys| {
            let was_meaningful = meaningful.iter().any(|entry| entry.path == given.0.path);
            was_meaningful && !written(&given.0.path) && needs::unmet(given, keys).is_some()
        };
        while let Some(position) = self.0.iter().position(|given| stranded(given, self)) {
            self.0.remove(position);
        }
        Ok(())
    }

    /// What must be assigned to turn these keys into `other`.
    pub fn differences(&self, other: &Keys) -> Vec<Given> {
        let changed = other.0.iter().filter(|(entry, node)| self.get(&entry.path) != Some(node));
        let removed = self.0.iter().filter(|(entry, _)| !other.has(&entry.path));
        changed
            .cloned()
            .chain(removed.map(|(entry, node)| (*entry, node.with_text("none"))))
            .collect()
    }
}

/// One queue's weight means nothing alone, so it joins the weights that there are.
fn reweighed(old: &Node, new: &Node) -> Option<Node> {
    let (mut weights, one) = (old.as_table()?.clone(), new.as_table().filter(|it| it.len() == 1)?);
    weights.extend(one.clone());
    Some(new.with(Data::Table(weights.into())))
}

/// The parameters that these statements give a key, if they leave the rest of its distribution.
pub fn lone_parameters(stated: &[Given], path: &str) -> Vec<String> {
    let own = stated.iter().filter(|(entry, _)| entry.path == path);
    let lone = own.map(|(_, node)| dist::lone_parameter(node).map(String::from));
    lone.collect::<Option<_>>().unwrap_or_default()
}

/// The keys of a table, with groups opened and shorthands spelled out.
pub fn flatten(vocabulary: &'static Vocabulary, table: &Table) -> Result<Vec<Given>> {
    let mut found = Vec::with_capacity(table.len());
    table.iter().try_for_each(|(key, node)| gather(vocabulary, key, node, &mut found))?;
    Ok(found)
}

fn gather(
    vocabulary: &'static Vocabulary,
    path: &str,
    node: &Node,
    found: &mut Vec<Given>,
) -> Result<()> {
    if let Some(entry) = vocabulary.get(path) {
        found.push((entry, node.clone()));
        return Ok(());
    }
    let Some(example) = vocabulary.under(path).next() else {
        return Err(unknown_key(vocabulary, path, node));
    };
    let shorthand = vocabulary.shorthand(path);
    let inner = |key: &str| format!("{path}.{key}");
    let switch = shorthand.filter(|entry| entry.path == inner("enabled"));
    let is_group =
        |table: &&Table| shorthand.is_none() || switch.is_some() || !dist::is_distribution(table);
    if let Some(table) = node.as_table().filter(is_group) {
        // To describe a probe, a rollout or an autoscaler is to ask for it.
        let is_described = table.is_empty() || table.values().any(|it| !it.is_none());
        let switch = switch.filter(|_| is_described && !table.contains_key("enabled"));
        found.extend(switch.map(|entry| (entry, node.with(Data::Flag(true)))));
        return table
            .iter()
            .try_for_each(|(key, node)| gather(vocabulary, &inner(key), node, found));
    }
    match (shorthand, &node.data) {
        _ if node.is_none() => found.extend(vocabulary.under(path).map(|it| (it, node.clone()))),
        _ if path == "redeliver" && node.is("lease") => {
            gather(vocabulary, &inner("lease"), &node.with(Data::Flag(true)), found)?;
        }
        (Some(_), data) if vocabulary.get(&inner("delays")).is_some() => {
            // A plain wait is the whole backoff, whatever a preset or the baseline had.
            for key in ["factor", "cap", "jitter"] {
                gather(vocabulary, &inner(key), &node.with_text("none"), found)?;
            }
            let key = if matches!(data, Data::List(_)) { "delays" } else { "backoff" };
            gather(vocabulary, &inner(key), node, found)?;
        }
        (Some(entry), _) => found.push((entry, node.clone())),
        (None, Data::Number(_)) if path == "retry" => {
            let count = scalar::count(node)?;
            return Err(node.error("this may count attempts or retries").help(format!(
                "write `retry = {{ attempts = {count} }}` for {count} in all, or \
                 `retry = {{ attempts = {} }}` for {count} after the first",
                count.saturating_add(1)
            )));
        }
        (None, _) => {
            let key = &example.path[path.len() + 1..];
            return Err(node.expected(&format!("a table such as `{path} = {{ {key} = ... }}`")));
        }
    }
    Ok(())
}

fn unknown_key(vocabulary: &Vocabulary, path: &str, node: &Node) -> Error {
    let error = node.key.error(format!("unknown key `{path}` in {}", vocabulary.noun));
    if let Some(key) = meant_by(path).find(|key| vocabulary.under(key).next().is_some()) {
        return error.help(format!("did you mean `{key}`?"));
    }
    let takes = |other: &Vocabulary| other.under(path).next().is_some();
    let sections = Section::ALL.iter().map(|section| section.vocabulary());
    let verbs = Verb::ALL.iter().map(|&verb| Vocabulary::step(verb));
    let homes: Vec<&str> =
        sections.chain(verbs).filter(|it| takes(it)).map(|it| &*it.noun).collect();
    if (1..=5).contains(&homes.len()) {
        return error.help(format!("`{path}` belongs in {}", homes.join(" or ")));
    }
    if takes(&super::vocabulary::TOP_LEVEL) {
        return error.help(format!("`{path}` belongs at the top of the file, before any table"));
    }
    let (group, key) = path.split_at(path.rfind('.').map_or(0, |dot| dot + 1));
    let within = vocabulary.entries.keys().filter_map(|other| other.strip_prefix(group));
    let siblings: indexmap::IndexSet<&str> = within.filter_map(|it| it.split('.').next()).collect();
    error.suggest(key, siblings)
}

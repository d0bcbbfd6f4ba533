//! One component as its tables and overlays describe it, before any name is resolved.

use indexmap::IndexMap;

use super::keys::{Given, Keys, flatten};
use super::synonyms::meant_by;
use super::vocabulary::{Form, GUARDS, Section, Vocabulary, verb_named};
use crate::plan::Verb;
use crate::scenario::error::missing;
use crate::scenario::text::node::{Data, Node, Place, Table};
use crate::scenario::{Error, Result};
use crate::units::Span;

/// What a table may do to a component's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The table that makes the component: it may list, add or change them.
    Define,
    Add,
    Set,
}

/// A change that a late mitigation makes.
#[derive(Clone, Debug)]
pub struct Later {
    /// Its position among the variant's deployments.
    pub stage: usize,
    pub given: Given,
    /// The statements about this key that the deployment brings. With none, it follows from others.
    pub stated: Vec<Given>,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub at: Place,
    pub keys: Keys,
    /// A worker's lists of steps, by their paths: `steps`, `startup` and `operation.NAME.steps`.
    pub programs: IndexMap<String, Vec<StepSpec>>,
    /// A fault's or rule's `set` tables, the later overriding the earlier.
    pub sets: Vec<Node>,
    /// Whether it is a queue that exists only as its worker's mailbox.
    pub mailbox: bool,
    /// The presets that it started from, the later over the earlier.
    pub presets: Vec<Node>,
    /// When a late mitigation adds it.
    pub deployed: Option<Span>,
    pub later: Vec<Later>,
}

#[derive(Clone, Debug)]
pub struct StepSpec {
    pub name: String,
    pub at: Place,
    pub verb: Verb,
    pub keys: Keys,
    pub later: Vec<Later>,
}

impl Spec {
    pub fn new(at: &Place) -> Spec {
        Spec {
            at: at.clone(),
            keys: Keys::default(),
            programs: Default::default(),
            sets: Vec::new(),
            mailbox: false,
            presets: Vec::new(),
            deployed: None,
            later: Vec::new(),
        }
    }

    pub fn apply(&mut self, section: Section, body: &Node, mode: Mode) -> Result<()> {
        let mut changes = Vec::new();
        for given in flatten(section.vocabulary(), body.table()?)? {
            if let Some(lists) = programs_in(&given)? {
                if given.0.form == Form::Operations && given.1.is_none() {
                    self.programs.retain(|path, _| operation_name(path).is_none());
                }
                lists.iter().try_for_each(|(path, node)| self.edit_program(path, node, mode))?;
                continue;
            }
            let (entry, node) = given;
            if mode == Mode::Add {
                return Err(exists(&body.key, &format!("this {}", section.name())));
            }
            match entry.path.as_str() {
                "set" if node.is_none() => self.sets.clear(),
                "set" => self.sets.push(node.clone()),
                _ => {}
            }
            changes.push((entry, node));
        }
        if mode == Mode::Add && body.table()?.is_empty() {
            return Err(exists(&body.key, &format!("this {}", section.name())));
        }
        self.keys.assign(&changes)
    }

    fn edit_program(&mut self, path: &str, node: &Node, mode: Mode) -> Result<()> {
        if mode == Mode::Set {
            self.program(path, &node.key)?;
        }
        if node.is_none() && mode != Mode::Add {
            self.programs.shift_remove(path);
            return Ok(());
        }
        edit_steps(self.programs.entry(path.to_owned()).or_default(), node, mode)
    }

    /// Every worker has `steps` and `startup`, if only empty ones.
    pub fn program(&self, path: &str, at: &Place) -> Result<&[StepSpec]> {
        match (self.programs.get(path), operation_name(path)) {
            (None, Some(name)) => Err(missing("operation", name, at, self.operations())),
            (steps, _) => Ok(steps.map_or(&[], Vec::as_slice)),
        }
    }

    pub fn operations(&self) -> impl Iterator<Item = &str> + Clone {
        self.programs.keys().filter_map(|path| operation_name(path))
    }
}

pub fn operation_path(name: &str) -> String {
    format!("operation.{name}.steps")
}

fn operation_name(path: &str) -> Option<&str> {
    path.strip_prefix("operation.")?.strip_suffix(".steps")
}

/// If a key holds lists of steps: the path of each, and what is written there.
pub fn programs_in((entry, node): &Given) -> Result<Option<Vec<(String, Node)>>> {
    let operation = |(name, body): (&String, &Node)| {
        check_name(name, &body.key)?;
        if name == "steps" && body.get("steps").is_none() {
            return Err(body
                .key
                .error("an operation needs a name")
                .help("write `operation.NAME.steps`"));
        }
        let steps = match body.as_table() {
            Some(_) => body.table_of(&["steps", "about"]).and(body.require("steps"))?,
            None => body,
        };
        Ok((operation_path(name), Node { key: body.key.clone(), ..steps.clone() }))
    };
    Ok(match entry.form {
        Form::Steps => Some(vec![(entry.path.clone(), node.clone())]),
        Form::Operations if node.is_none() => Some(Vec::new()),
        Form::Operations => {
            let table = node.as_table().ok_or_else(|| node.expected("`operation.NAME.steps`"))?;
            Some(table.iter().map(operation).collect::<Result<_>>()?)
        }
        _ => None,
    })
}

pub fn exists(at: &Place, what: &str) -> Error {
    at.error(format!("`add` needs something new, but {what} exists")).help("use `set` to change it")
}

/// Names match `[A-Za-z0-9_-]+`.
pub fn check_name(name: &str, at: &Place) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        let error = at.error(format!("`{name}` cannot be a name"));
        return Err(
            error.help("a name has only the letters A to Z and a to z, digits, `_` and `-`")
        );
    }
    Ok(())
}

/// A list replaces the steps whole, unless it is added and says where. A table changes or adds steps by name.
fn edit_steps(steps: &mut Vec<StepSpec>, node: &Node, mode: Mode) -> Result<()> {
    match &node.data {
        Data::Table(edits) => {
            let adds = |edit: &Node| match mode {
                Mode::Define => is_placed(edit),
                _ => mode == Mode::Add,
            };
            let mut added = Vec::new();
            for (name, body) in edits.iter().filter(|(_, edit)| adds(edit)) {
                refuse_keys(body, &["name"], "an added step is named by its key")?;
                added.push((name.as_str(), body));
            }
            insert_steps(steps, added)?;
            for (name, edit) in edits.iter().filter(|(_, edit)| !adds(edit)) {
                let position = position_of(steps, name, &edit.key)?;
                steps[position].apply(edit)?;
            }
        }
        Data::List(list) if mode == Mode::Add && list.iter().any(is_placed) => {
            let named = list.iter().map(|body| Ok((body.require("name")?.text("a name")?, body)));
            insert_steps(steps, named.collect::<Result<_>>()?)?;
        }
        _ if mode == Mode::Add && !steps.is_empty() => {
            let error = exists(&node.key, "this list of steps");
            return Err(error.help("add one as `steps.NAME = { after = \"STEP\", ... }`"));
        }
        Data::List(list) => *steps = list_steps(list)?,
        _ if node.is_none() => steps.clear(),
        _ => return Err(node.expected("a list of steps such as [{ work = \"20ms\" }]")),
    }
    Ok(())
}

fn is_placed(step: &Node) -> bool {
    step.get("before").or(step.get("after")).is_some()
}

fn list_steps(list: &[Node]) -> Result<Vec<StepSpec>> {
    let mut steps = IndexMap::new();
    for (position, body) in list.iter().enumerate() {
        refuse_keys(body, &["before", "after"], "a step in a list is already in its place")?;
        let name = match body.get("name") {
            Some(name) => name.text("a name")?.to_owned(),
            None => (position + 1).to_string(),
        };
        let step = StepSpec::new(&name, body)?;
        if steps.insert(name.clone(), step).is_some() {
            return Err(body.error(format!("two steps are named `{name}`")));
        }
    }
    Ok(steps.into_values().collect())
}

/// Added steps may be placed by one another, whatever their order in the file.
fn insert_steps(steps: &mut Vec<StepSpec>, mut waiting: Vec<(&str, &Node)>) -> Result<()> {
    let mut added: Vec<&str> = Vec::new();
    while !waiting.is_empty() {
        let placeable = |(_, body): &(&str, &Node)| {
            let anchor = body.get("before").or(body.get("after")).and_then(Node::as_text);
            anchor.is_none_or(|anchor| steps.iter().any(|step| step.name == anchor))
        };
        let (name, body) = waiting.remove(waiting.iter().position(placeable).unwrap_or(0));
        if steps.iter().any(|step| step.name == *name) {
            return Err(exists(&body.key, &format!("the step `{name}`")));
        }
        let step = StepSpec::new(name, body)?;
        let find = |anchor: &Node| position_of(steps, anchor.text("a step's name")?, &anchor.at);
        let position = match (body.get("before"), body.get("after")) {
            (Some(anchor), None) => find(anchor)?,
            (None, Some(anchor)) => {
                // Several after one step keep the file's order.
                let next = find(anchor)? + 1;
                next + steps[next..].iter().take_while(|step| added.contains(&&*step.name)).count()
            }
            (None, None) if steps.is_empty() => 0,
            _ => return Err(body.key.error("an added step needs either `before` or `after`")),
        };
        steps.insert(position, step);
        added.push(name);
    }
    Ok(())
}

pub fn position_of(steps: &[StepSpec], name: &str, at: &Place) -> Result<usize> {
    steps.iter().position(|step| step.name == name).ok_or_else(|| {
        at.error(format!("there is no step `{name}`"))
            .help("list a worker's steps as `steps = [{ name = ..., work = ... }]`")
            .suggest(name, steps.iter().map(|step| &step.name))
    })
}

fn refuse_keys(body: &Node, keys: &[&str], reason: &str) -> Result<()> {
    match keys.iter().find_map(|key| Some((key, body.get(key)?))) {
        Some((key, node)) => Err(node.key.error(format!("`{key}` cannot be given here: {reason}"))),
        None => Ok(()),
    }
}

/// The verb that a step's table gives, if any.
pub fn verb_of(table: &Table) -> Result<Option<(Verb, &Node)>> {
    let given = table.iter().filter(|(_, node)| !node.is_none());
    let mut verbs = given.filter_map(|(key, node)| Some((verb_named(key)?, node)));
    match (verbs.next(), verbs.next()) {
        (Some((first, _)), Some((second, node))) => {
            let message = format!("this step has both `{}` and `{}`", first.word(), second.word());
            Err(node.key.error(message).help("a step does one thing: make it two steps"))
        }
        (verb, _) => Ok(verb),
    }
}

fn is_step_key(key: &str) -> bool {
    Verb::ALL.iter().any(|&verb| Vocabulary::step(verb).under(key).next().is_some())
}

impl StepSpec {
    fn new(name: &str, body: &Node) -> Result<StepSpec> {
        check_name(name, &body.get("name").unwrap_or(body).at)?;
        let table =
            body.as_table().ok_or_else(|| body.expected("a step such as { work = \"20ms\" }"))?;
        let Some((verb, _)) = verb_of(table)? else {
            let typed = table.keys().find(|key| !is_step_key(key)).map_or("", String::as_str);
            let verbs = Verb::ALL.iter().map(|verb| verb.word());
            let unknown =
                if typed.is_empty() { String::new() } else { format!(": `{typed}` is not one") };
            let error = body.error(format!("this step has no action{unknown}"));
            return Err(match meant_by(typed).find(|key| verbs.clone().any(|verb| verb == *key)) {
                Some(verb) => error.help(format!("did you mean `{verb}`?")),
                None => error.suggest(typed, verbs),
            });
        };
        let (name, at) = (name.to_owned(), body.at.clone());
        let mut step = StepSpec { name, at, verb, keys: Keys::default(), later: Vec::new() };
        step.assign(table)?;
        Ok(step)
    }

    /// A different verb replaces the step, and keeps its name, position and guards.
    fn apply(&mut self, edit: &Node) -> Result<()> {
        refuse_keys(edit, &["name", "before", "after"], "`set` neither renames nor moves a step")?;
        let table = edit.table()?;
        if let Some((verb, _)) = verb_of(table)?.filter(|(verb, _)| *verb != self.verb) {
            self.verb = verb;
            self.keys.retain(|entry| GUARDS.contains(&entry.path.as_str()));
        }
        self.assign(table)?;
        if !self.keys.has(self.verb.word()) {
            let error = edit.key.error("this leaves the step with no action");
            return Err(error.help("to remove a step, set `enabled = false`"));
        }
        Ok(())
    }

    fn assign(&mut self, table: &Table) -> Result<()> {
        let vocabulary = Vocabulary::step(self.verb);
        let mut table = table.clone();
        // Unsetting what went with the old verb is harmless.
        table.retain(|key, node| {
            let gone = node.is_none() && vocabulary.under(key).count() == 0 && is_step_key(key);
            !gone && !["name", "before", "after"].contains(&key.as_str())
        });
        self.keys.assign(&flatten(vocabulary, &table)?)
    }
}

//! The components of one variant: the file, its overlays, and then `like` and `preset`.

use indexmap::IndexMap;

use super::keys::Given;
use super::node::{Data, Node, Place, Role, Table};
use super::spec::{Mode, Spec, check_name, exists};
use super::vocabulary::Section;
use super::{Error, Result, embedded, limits};

/// A table of sections, such as a file's top level or a mitigation's `set`.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub sections: &'a Node,
    pub mode: Mode,
    /// The position of the `--set` that it is. One need not fit every variant.
    pub assignment: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct System {
    /// For each section, sorted by name, so that a position is an id.
    sections: [IndexMap<String, Spec>; 13],
    /// Each `--set` that did not fit, with the reason.
    pub misfits: Vec<(usize, Error)>,
}

impl std::ops::Index<Section> for System {
    type Output = IndexMap<String, Spec>;

    fn index(&self, section: Section) -> &Self::Output {
        &self.sections[section as usize]
    }
}

impl std::ops::IndexMut<Section> for System {
    fn index_mut(&mut self, section: Section) -> &mut Self::Output {
        &mut self.sections[section as usize]
    }
}

/// The tables that speak of one component, in order.
#[derive(Default)]
struct History<'a> {
    /// The layer that made it. A worker's own queue can be set, yet is made by none.
    born: Option<usize>,
    edits: Vec<(&'a Node, Mode, Option<usize>)>,
    /// For a worker's own queue, the worker's place.
    implied: Option<Place>,
    /// For a queue, the preset of the worker that consumes it.
    consumer_preset: Option<Node>,
}

type Histories<'a> = IndexMap<String, History<'a>>;

impl History<'_> {
    fn latest(&self, key: &str) -> Option<&Node> {
        self.edits.iter().rev().find_map(|(body, ..)| body.get(key))
    }

    fn place(&self) -> &Place {
        self.implied.as_ref().unwrap_or_else(|| &self.edits[0].0.key)
    }
}

/// Every component's table in a table of sections.
pub fn components(sections: &Node) -> Result<Vec<(Section, &String, &Node)>> {
    let mut found = Vec::new();
    for (key, node) in sections.table()? {
        let section = Section::named(key).ok_or_else(|| {
            node.key
                .error(format!("`{key}` is not a kind of component"))
                .suggest(key, Section::NAMES)
        })?;
        let named = format!("named tables such as [{key}.NAME]");
        for (name, body) in node.as_table().ok_or_else(|| node.expected(&named))? {
            if body.as_table().is_none() {
                let error = body.key.error(format!("`{key}.{name}` must be a table of keys"));
                return Err(error.help(format!("a key's path is `{key}.NAME.KEY`")));
            }
            found.push((section, name, body));
        }
    }
    Ok(found)
}

/// `baseline` and `all` are reserved.
pub fn check_new_name(name: &str, at: &Place) -> Result<()> {
    if name == super::BASELINE || name == "all" {
        return Err(at.error(format!("the name `{name}` is reserved")));
    }
    check_name(name, at)
}

pub fn missing(
    section: &str,
    name: &str,
    at: &Place,
    known: impl Iterator<Item: AsRef<str>>,
) -> Error {
    at.error(format!("there is no {section} `{name}`")).suggest(name, known)
}

impl System {
    pub fn resolve(layers: &[Layer]) -> Result<System> {
        let mut system = System::default();
        let mut histories: [Histories; 13] = Default::default();
        for (position, layer) in layers.iter().enumerate() {
            for (section, name, body) in components(layer.sections)? {
                let histories = &mut histories[section as usize];
                let recorded = record(histories, (section, name, body), layer, position);
                system.excuse(recorded, layer.assignment)?;
            }
        }
        limits::check_components(
            histories.iter().flat_map(|all| all.values().map(History::place)),
        )?;

        // Workers come first, since they imply queues.
        let workers = &histories[Section::Worker as usize];
        system.resolve_section(Section::Worker, workers)?;
        let mut queues = std::mem::take(&mut histories[Section::Queue as usize]);
        system.imply_queues(&mut queues, &histories[Section::Worker as usize])?;
        histories[Section::Queue as usize] = queues;
        for section in Section::ALL.into_iter().filter(|&section| section != Section::Worker) {
            system.resolve_section(section, &histories[section as usize])?;
        }
        Ok(system)
    }

    /// Passes over the failure of a `--set`, which may fit another variant.
    fn excuse(&mut self, result: Result<()>, assignment: Option<usize>) -> Result<()> {
        match (result, assignment) {
            (Err(error), Some(position)) => self.misfits.push((position, error)),
            (result, _) => result?,
        }
        Ok(())
    }

    /// Gives a queue to each worker that consumes an undeclared one of its own name.
    fn imply_queues(&mut self, queues: &mut Histories, workers: &Histories) -> Result<()> {
        for (name, worker) in &self[Section::Worker] {
            let consume = worker.keys.get("consume");
            let consumed = consume.and_then(Node::as_text).unwrap_or(name);
            let consumed = consumed.strip_prefix("queue.").unwrap_or(consumed);
            if consumed == name {
                let queue = queues.entry(name.clone()).or_default();
                match queue.born {
                    None => queue.implied = Some(worker.at.clone()),
                    born if consume.is_none() && born > workers[name].born => {
                        return Err(exists(queue.place(), "this worker's own queue"));
                    }
                    Some(_) => {}
                }
            }
            if let (Some(preset), Some(queue)) =
                (worker.keys.get("preset"), queues.get_mut(consumed))
            {
                queue.adopt_preset(preset, consumed)?;
            }
        }
        let real = |queue: &History| queue.born.is_some() || queue.implied.is_some();
        for (name, queue) in queues.iter().filter(|(_, queue)| !real(queue)) {
            for &(body, _, assignment) in &queue.edits {
                let known = queues.iter().filter(|(_, queue)| real(queue)).map(|(name, _)| name);
                self.excuse(Err(missing("queue", name, &body.key, known)), assignment)?;
            }
        }
        queues.retain(|_, queue| real(queue));
        Ok(())
    }

    fn resolve_section(&mut self, section: Section, histories: &Histories) -> Result<()> {
        let mut steps = 0;
        for name in histories.keys() {
            // The component, what it is like, what that is like, and so on.
            let mut chain: IndexMap<&str, Option<&str>> = IndexMap::new();
            let mut next = Some(name.as_str());
            while let Some(name) = next.filter(|name| !self[section].contains_key(*name)) {
                next = model_of(section, name, histories)?;
                if chain.insert(name, next).is_some() {
                    let cycle = chain.keys().skip_while(|other| **other != name);
                    let cycle: Vec<&str> = cycle.copied().chain([name]).collect();
                    let at = histories[name].latest("like").map(|like| &like.at);
                    let message = format!("`like` goes round in a cycle: {}", cycle.join(", "));
                    return Err(at.unwrap_or(histories[name].place()).error(message));
                }
            }
            for (name, model) in chain.into_iter().rev() {
                let spec = self.build(section, &histories[name], model)?;
                steps += spec.programs.iter().map(Vec::len).sum::<usize>();
                if steps > limits::MAX_STEPS {
                    return Err(spec.at.error("a scenario may have at most a million steps"));
                }
                self[section].insert(name.to_owned(), spec);
            }
        }
        self[section].sort_unstable_keys();
        Ok(())
    }

    fn build(&mut self, section: Section, history: &History, model: Option<&str>) -> Result<Spec> {
        let mut spec = start(section, history, model.map(|model| &self[section][model]))?;
        for &(body, mode, assignment) in &history.edits {
            let before = assignment.map(|_| spec.clone());
            let result = spec.apply(section, body, mode);
            if let (Err(_), Some(before)) = (&result, before) {
                spec = before;
            }
            self.excuse(result, assignment)?;
        }
        Ok(spec)
    }

    pub fn spec(&self, section: Section, name: &str, at: &Place) -> Result<&Spec> {
        self[section]
            .get(name)
            .ok_or_else(|| missing(section.name(), name, at, self[section].keys()))
    }

    pub fn specs(&self) -> impl Iterator<Item = (Section, &String, &Spec)> {
        let of = |section| self[section].iter().map(move |(name, spec)| (section, name, spec));
        Section::ALL.into_iter().flat_map(of)
    }

    /// Turns each queue's `backlog` into a source that fires once, at time zero.
    pub fn add_backlog_sources(&mut self) -> Result<()> {
        let mut sources = std::mem::take(&mut self[Section::Source]);
        for (queue, spec) in &self[Section::Queue] {
            let Some(count) = spec.keys.get("backlog.count") else { continue };
            let mut table = Table::from([
                ("count".to_owned(), count.clone()),
                ("every".to_owned(), count.with_text("100y")),
                ("send".to_owned(), count.with_text(&format!("queue.{queue}"))),
            ]);
            table.extend((!count.is("0")).then(|| ("batch".to_owned(), count.clone())));
            for key in ["size", "keys"] {
                let given = spec.keys.get(&format!("backlog.{key}"));
                table.extend(given.map(|node| (key.to_owned(), node.clone())));
            }
            let mut source = Spec::new(&count.key);
            source.apply(Section::Source, &count.with(Data::Table(table.into())), Mode::Define)?;
            let taken = sources.contains_key(queue);
            let name = if taken { format!("{queue}-backlog") } else { queue.clone() };
            if sources.insert(name.clone(), source).is_some() {
                return Err(count
                    .key
                    .error(format!("this backlog's source cannot be named `{name}`")));
            }
        }
        sources.sort_unstable_keys();
        self[Section::Source] = sources;
        Ok(())
    }
}

fn record<'a>(
    histories: &mut Histories<'a>,
    (section, name, body): (Section, &String, &'a Node),
    layer: &Layer,
    position: usize,
) -> Result<()> {
    let mut mode = layer.mode;
    if !histories.contains_key(name) {
        let mut history = History::default();
        if mode != Mode::Set {
            check_new_name(name, &body.key)?;
            (mode, history.born) = (Mode::Define, Some(position));
        } else if section != Section::Queue {
            let error = missing(section.name(), name, &body.key, histories.keys());
            return Err(
                error.note("`set` changes what exists; a mitigation's `add` makes something new")
            );
        }
        histories.insert(name.clone(), history);
    }
    histories[name].edits.push((body, mode, layer.assignment));
    Ok(())
}

/// The name in a component's `like`.
fn model_of<'a>(section: Section, name: &str, histories: &'a Histories) -> Result<Option<&'a str>> {
    let Some(like) = histories[name].latest("like").filter(|like| !like.is_none()) else {
        return Ok(None);
    };
    let model = like.text("a name")?;
    let model = model.strip_prefix(&format!("{}.", section.name())).unwrap_or(model);
    if !histories.contains_key(model) {
        return Err(missing(section.name(), model, &like.at, histories.keys()));
    }
    Ok(Some(model))
}

/// A component before its own tables apply: its preset, and over that the keys of its model.
fn start(section: Section, history: &History, model: Option<&Spec>) -> Result<Spec> {
    let mut spec = Spec::new(history.place());
    let named = history.latest("preset").or(model.and_then(|model| model.keys.get("preset")));
    let preset = named.or(history.consumer_preset.as_ref()).filter(|preset| !preset.is_none());
    if let (Some(model), None) = (model, history.latest("preset"))
        && (named.is_some() || preset.is_none())
    {
        spec = Spec { at: spec.at, ..model.clone() };
    } else {
        if let Some(table) =
            preset.map(|it| embedded::preset_for(it, section)).transpose()?.flatten()
        {
            spec.apply(section, table, Mode::Define)?;
        }
        if let Some(model) = model {
            let own = model.keys.0.iter().filter(|(_, node)| node.role() != Role::Preset);
            spec.keys.assign(&own.cloned().collect::<Vec<Given>>())?;
            (spec.programs, spec.sets) = (model.programs.clone(), model.sets.clone());
        }
    }
    // A job runner's queue outlives its workers, so a preset for the queue makes it a real one.
    spec.mailbox = history.implied.is_some() && preset.is_none();
    Ok(spec)
}

impl History<'_> {
    /// A worker's preset covers the queue that it consumes, unless the queue names its own.
    fn adopt_preset(&mut self, preset: &Node, name: &str) -> Result<()> {
        if self.latest("preset").is_some() || embedded::preset(preset)?.get("queue").is_none() {
            return Ok(());
        }
        match self.consumer_preset.replace(preset.clone()) {
            Some(other) if other != *preset => Err(preset
                .error(format!(
                    "the queue `{name}` has consumers with the presets {other} and {preset}"
                ))
                .help("give the queue a `preset` of its own, or `preset = \"none\"`")),
            _ => Ok(()),
        }
    }
}

//! What faults, rules and deployments change mid-run, and the conditions that set them off.

use indexmap::IndexMap;

use super::Compiler;
use super::formula::Formulas;
use super::parameters;
use crate::plan::*;
use crate::scenario::resolve::keys::{Given, Keys, flatten, lone_parameters, rivals};
use crate::scenario::resolve::needs;
use crate::scenario::resolve::spec::{Later, Spec, position_of, programs_in, verb_of};
use crate::scenario::resolve::system::components;
use crate::scenario::resolve::vocabulary::{GUARDS, Section, Vocabulary};
use crate::scenario::text::node::{Node, Place};
use crate::scenario::{Error, Result};
use crate::units::OrderBy;
use crate::units::*;

/// The assignments of every trigger, before their values are read.
#[derive(Default)]
pub struct Changes {
    by_trigger: Vec<Assigned>,
    /// Every key that anything gives a part mid-run.
    by_part: IndexMap<Part, Keys>,
}

/// One key that one trigger changes.
pub struct Assigned {
    trigger: TriggerId,
    pub part: Part,
    pub given: Given,
    /// Those that it sets, if it leaves the rest of a distribution.
    pub parameters: Vec<String>,
}

/// What one trigger does to one part.
struct Edit {
    /// The part's keys with the trigger's applied.
    after: Keys,
    written: Vec<Given>,
}

type Edits = IndexMap<Part, Edit>;

impl Changes {
    pub fn collect(compiler: &Compiler) -> Result<Changes> {
        let mut changes = Changes::default();
        for (&part, written) in &compiler.written {
            for Later { stage, given, stated } in written.later {
                changes.push(TriggerId::new(*stage), part, given.clone(), stated);
            }
        }
        for (id, spec) in triggers(compiler) {
            let mut edits = Edits::new();
            for set in &spec.sets {
                for (section, name, body) in components(set)? {
                    edit_component(compiler, &mut edits, section, name, body)?;
                }
            }
            for (part, Edit { after, written }) in edits {
                let mut keys = Keys::default();
                // Keys that it displaces go too, where they can.
                let displaced = compiler.written[&part].keys.differences(&after);
                for (entry, node) in
                    written.iter().cloned().chain(displaced).filter(|it| it.0.can_change())
                {
                    let unset = || node.with_text("none");
                    keys.put(entry, after.get(&entry.path).cloned().unwrap_or_else(unset));
                }
                keys.0.into_iter().for_each(|given| changes.push(id, part, given, &written));
            }
        }
        changes.displace_rivals();
        Ok(changes)
    }

    fn push(&mut self, trigger: TriggerId, part: Part, (entry, node): Given, stated: &[Given]) {
        if !node.is_none() {
            self.by_part.entry(part).or_default().put(entry, node.clone());
        }
        // Whether a new `work` takes `per` away depends on the `per` that is then in force.
        let is_stated = stated.iter().any(|it| it.0.path == entry.path);
        if entry.path == "per" && node.is_none() && !is_stated {
            return;
        }
        let parameters = lone_parameters(stated, &entry.path);
        self.by_trigger.push(Assigned { trigger, part, given: (entry, node), parameters });
    }

    /// A key also displaces a rival that only another trigger gives.
    fn displace_rivals(&mut self) {
        let mut resets = Vec::new();
        let set = self.by_trigger.iter().filter(|it| !it.given.1.is_none());
        for Assigned { trigger, part, given: (entry, node), .. } in set {
            let is_rival = |other: &&Given| rivals(&entry.path).any(|rival| rival == other.0.path);
            for (rival, _) in self.by_part[part].0.iter().filter(is_rival) {
                let (given, parameters) = ((*rival, node.with_text("none")), Vec::new());
                resets.push(Assigned { trigger: *trigger, part: *part, given, parameters });
            }
        }
        self.by_trigger.extend(resets);
    }

    /// Refuses a key that means nothing at the start or at any time after it.
    pub fn check_needs(&self, compiler: &Compiler) -> Result<()> {
        let none = Keys::default();
        let mut parts = compiler.written.iter();
        parts.try_for_each(|(part, it)| {
            needs::check(it.keys, self.by_part.get(part).unwrap_or(&none))
        })
    }

    /// Each value that anything gives one of a part's keys mid-run.
    pub fn given(&self, part: Part) -> impl Iterator<Item = &Given> {
        let assigned = self.by_part.contains_key(&part).then_some(&self.by_trigger);
        assigned.into_iter().flatten().filter(move |it| it.part == part).map(|it| &it.given)
    }

    /// A warning for each part with keys that shape a wait which is always zero.
    pub fn idle_keys(&self, compiler: &Compiler) -> Vec<String> {
        let (none, mut warnings) = (Keys::default(), Vec::new());
        for (part, written) in &compiler.written {
            let later = self.by_part.get(part).unwrap_or(&none);
            let idle: Vec<_> = needs::idle_backoff(written.keys, later)
                .map(|it| format!("`{}`", it.path))
                .collect();
            if !idle.is_empty() {
                let (path, idle) = (compiler.plan.path(*part), idle.join(", "));
                warnings.push(format!(
                    "{path} has {idle} but no `backoff`, so it tries again at once."
                ));
            }
        }
        warnings
    }

    /// The plan's metrics must have been named.
    pub fn write(mut self, compiler: &mut Compiler, formulas: &Formulas) -> Result<()> {
        // In an order that the file's does not affect, with one change for each key.
        fn key(it: &Assigned) -> (Part, &'static str) {
            (it.part, &it.given.0.path)
        }
        self.by_trigger.order_by_key(|it| (key(it), it.trigger));
        self.by_trigger.dedup_by_key(|it| (key(it), it.trigger));
        let by_key = self.by_trigger.chunk_by(|a, b| key(a) == key(b));
        let mut changes: Vec<_> =
            by_key.flat_map(|all| all.iter().map(move |it| (it, all))).collect();
        changes.order_by_key(|(it, _)| it.trigger);
        for (assigned @ Assigned { trigger, part, given: (entry, node), .. }, all) in changes {
            let Some(slot) = &entry.slot else { continue };
            let deployed = compiler.plan.triggers[*trigger].origin == Origin::Deploy;
            let (to, parameters) = match node.as_formula().filter(|_| !deployed) {
                Some(_) if !slot.key.kind.is_numeric() => {
                    return Err(node.error(format!(
                        "`{}` is not a number, so it takes no formula",
                        entry.path
                    )));
                }
                Some(text) => {
                    let (text, wanted) = (node.with_text(text), slot.key.kind.dimension());
                    (Setting::Formula(formulas.setting(&mut compiler.plan, &text, wanted)?), None)
                }
                None => {
                    let to = parameters::read(compiler, slot, assigned, all)?;
                    (Setting::Value(to.value), to.parameters)
                }
            };
            let (part, field) = (compiler.holder(*part, slot), slot.field);
            compiler.plan.triggers[*trigger].changes.push(Change { part, field, to, parameters });
        }
        for (id, spec) in triggers(compiler) {
            for node in spec.keys.get("when").map_or(&[][..], Node::items) {
                let condition = formulas.condition(&mut compiler.plan, node)?;
                compiler.plan.triggers[id].when.push(condition);
            }
        }
        Ok(())
    }
}

fn triggers<'a>(compiler: &Compiler<'a>) -> impl Iterator<Item = (TriggerId, &'a Spec)> + use<'a> {
    let names = compiler.values.names;
    let ids = (names.deployments..).map(TriggerId::new);
    ids.zip(names.triggers.iter().map(move |&(name, section)| &names.system[section][name]))
}

fn fixed(at: &Place, what: &str) -> Error {
    at.error(format!("{what} cannot change during a run"))
        .help("a mitigation can set it from the start")
}

fn edit_component(
    compiler: &Compiler,
    edits: &mut Edits,
    section: Section,
    name: &str,
    body: &Node,
) -> Result<()> {
    let names = compiler.values.names;
    let spec = names.system.spec(section, name, &body.key)?;
    let part = names.part(section, name);
    let mut own = Vec::new();
    for given in flatten(section.vocabulary(), body.table()?)? {
        let (Part::Worker(id), Some(lists)) = (part, programs_in(&given)?) else {
            own.push(given);
            continue;
        };
        if given.1.is_none() {
            return Err(fixed(&given.1.key, "the list of steps"));
        }
        for (list, node) in lists {
            let steps = node.as_table().ok_or_else(|| fixed(&node.key, "the list of steps"))?;
            for (step, body) in steps {
                position_of(spec.program(&list, &node.key)?, step, &body.key)?;
                let path = format!("worker.{name}.{list}.{step}");
                let plan = &compiler.plan;
                let named = (plan.workers[id].all_steps.steps()).filter(|&id| {
                    plan.steps[id].name == *step && plan.path(Part::Step(id)) == path
                });
                edit_step(compiler, edits, &named.collect::<Vec<_>>(), body)?;
            }
        }
    }
    edit(compiler, edits, part, own)
}

/// `steps` are those of one name: several, if a late mitigation replaces it.
fn edit_step(compiler: &Compiler, edits: &mut Edits, steps: &[StepId], body: &Node) -> Result<()> {
    let table = body.table()?;
    let mut results = Vec::new();
    for &id in steps {
        let verb = compiler.plan.steps[id].verb;
        let mut apply = |table| {
            let given = flatten(Vocabulary::step(verb), table)?;
            edit(compiler, edits, Part::Step(id), given)
        };
        let result = match verb_of(table)? {
            Some((other, node)) if other != verb => Err(fixed(&node.key, "a step's action")),
            _ => match table.get(verb.word()).filter(|node| node.is_none()) {
                Some(node) => Err(fixed(&node.key, "a step's action")),
                None => apply(table),
            },
        };
        // What is meant for a namesake's verb still has keys that every step takes.
        let mut guards = table.clone();
        guards.retain(|key, _| GUARDS.contains(&key.as_str()));
        if result.is_err() && steps.len() > 1 {
            apply(&guards)?;
        }
        results.push(result);
    }
    results.into_iter().reduce(Result::or).unwrap_or(Ok(()))
}

fn edit(compiler: &Compiler, edits: &mut Edits, part: Part, given: Vec<Given>) -> Result<()> {
    let keys = compiler.written[&part].keys;
    for (entry, node) in &given {
        let pointless = node.is_none() && !keys.has(&entry.path);
        if !entry.can_change() && !pointless {
            let what = if let Part::Meter(_) = part {
                "a meter".to_owned()
            } else {
                format!("`{}`", entry.path)
            };
            return Err(fixed(&node.key, &what));
        }
        let settled =
            |rival: &&str| ["send", "call", "replay.file"].contains(rival) && keys.has(rival);
        if let Some(rival) = rivals(&entry.path).find(settled) {
            return Err(fixed(
                &node.key,
                &format!("the choice of `{rival}` over `{}`", entry.path),
            ));
        }
    }
    let edit =
        edits.entry(part).or_insert_with(|| Edit { after: keys.clone(), written: Vec::new() });
    edit.after.assign(&given)?;
    edit.written.extend(given);
    Ok(())
}

//! Mid-run changes whose meaning depends on those before them: one parameter of a distribution, and
//! a step's `work` and `per`. A plan holds whole values, so these are worked out from the times in
//! the file, or refused where those leave the value in doubt.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Compiler;
use super::timing::{Bearing, Timing, timings};
use crate::plan::{Part, Verb};
use crate::scenario::resolve::keys::{Given, Keys};
use crate::scenario::resolve::needs;
use crate::scenario::resolve::vocabulary::{Entry, Vocabulary};
use crate::scenario::text::node::{Data, Node};
use crate::scenario::{Error, Result};
use crate::units::*;

/// One key that one trigger changes.
#[derive(Clone)]
pub struct Assigned {
    pub trigger: TriggerId,
    pub part: Part,
    pub given: Given,
    /// Whether the trigger names the key. If not, the change follows from those that it does.
    pub is_stated: bool,
    /// Those that it sets, if it leaves the rest of a distribution.
    pub parameters: Vec<String>,
}

impl Assigned {
    pub fn implied(trigger: TriggerId, part: Part, given: Given) -> Assigned {
        Assigned { trigger, part, given, is_stated: false, parameters: Vec::new() }
    }

    /// Its value on top of another. One that lacks its parameters is replaced whole.
    fn over(&self, base: Option<&Node>) -> Node {
        let node = &self.given.1;
        let patch = || {
            let mut table = base?.as_table()?.clone();
            for key in &self.parameters {
                *table.get_mut(key)? = node.get(key)?.clone();
            }
            Some(node.with(Data::Table(Arc::new(table))))
        };
        patch().unwrap_or_else(|| node.clone())
    }
}

/// A value that a key may have under a trigger, and who gives it, unless that is the file.
type Candidate = (Option<TriggerId>, Option<Node>);

struct Sequence<'a> {
    compiler: &'a Compiler<'a>,
    timings: List<TriggerId, Timing>,
    /// The changes to each key, in order of time.
    by_key: IndexMap<(Part, &'static str), Vec<Assigned>>,
}

pub fn reconcile(compiler: &Compiler, changes: &mut Vec<Assigned>) -> Result<()> {
    let timings = timings(compiler, changes);
    let mut by_key: IndexMap<_, Vec<Assigned>> = IndexMap::new();
    changes.sort_by_key(|it| timings[it.trigger].first);
    for change in changes.drain(..) {
        by_key.entry((change.part, change.given.0.path.as_str())).or_default().push(change);
    }
    let mut sequence = Sequence { compiler, timings, by_key };
    let keys: Vec<_> = sequence.by_key.keys().copied().collect();
    for (part, path) in keys {
        sequence.patch(part, path)?;
        if path == "per" {
            sequence.pair(part)?;
        }
    }
    changes.extend(sequence.by_key.into_values().flatten());
    Ok(())
}

impl Sequence<'_> {
    fn changes(&self, part: Part, path: &'static str) -> &[Assigned] {
        self.by_key.get(&(part, path)).map_or(&[], Vec::as_slice)
    }

    /// What a key may be beneath a trigger while that lasts. The first is what it is unless one
    /// of the others is in force.
    fn beneath(&self, id: TriggerId, part: Part, path: &'static str) -> Vec<Candidate> {
        let others = || self.changes(part, path).iter().filter(|it| it.trigger != id);
        let bearing = |it: &Assigned| self.timings[it.trigger].on(&self.timings[id]);
        let candidate =
            |it: &Assigned| (Some(it.trigger), Some(it.given.1.clone()).filter(|it| !it.is_none()));
        let sure = others().rfind(|it| bearing(it) == Bearing::Throughout);
        let is_buried = |it: &Assigned| {
            sure.is_some_and(|sure| {
                self.timings[it.trigger].last < self.timings[sure.trigger].first
            })
        };
        let in_file = (None, self.compiler.written[&part].keys.get(path).cloned());
        let rivals = others().filter(|it| bearing(it) != Bearing::Never && !is_buried(it));
        [sure.map_or(in_file, candidate)].into_iter().chain(rivals.map(candidate)).collect()
    }

    /// Fills out each change to some parameters with the others that are in force.
    fn patch(&mut self, part: Part, path: &'static str) -> Result<()> {
        let changes = self.changes(part, path);
        if changes.iter().all(|it| it.parameters == changes[0].parameters) {
            return Ok(());
        }
        for position in 0..changes.len() {
            let change = &self.changes(part, path)[position];
            if change.parameters.is_empty() {
                continue;
            }
            let beneath = self.beneath(change.trigger, part, path);
            let value = change.over(beneath[0].1.as_ref());
            if let Some((other, _)) = beneath.iter().find(|it| change.over(it.1.as_ref()) != value)
            {
                let help = format!("give the whole distribution, as in `{path} = {value}`");
                return Err(self.in_doubt(change, path, *other).help(help));
            }
            self.by_key[&(part, path)][position].given.1 = value;
        }
        Ok(())
    }

    /// Keeps a step's `per` to what its `work` can grow with.
    fn pair(&mut self, part: Part) -> Result<()> {
        let per = &Vocabulary::step(Verb::Work).entries["per"];
        for work in self.changes(part, "work").to_vec() {
            self.follow_work(&work, per)?;
        }
        for change in self.changes(part, "per").iter().filter(|it| !it.given.1.is_none()) {
            if self.changes(part, "work").iter().any(|it| it.trigger == change.trigger) {
                continue;
            }
            for (other, work) in self.beneath(change.trigger, part, "work") {
                if let Some(lack) = misfit(&change.given, work) {
                    let from = other.map_or("the file".to_owned(), |id| self.name(id));
                    let message = format!(
                        "`per` means nothing without {lack}, yet may meet the `work` of {from}"
                    );
                    return Err(change.given.1.key.error(message).help("set `work` along with it"));
                }
            }
        }
        Ok(())
    }

    /// A new `work` takes away a `per` that does not fit it, and leaves one that does.
    fn follow_work(&mut self, work: &Assigned, per: &'static Entry) -> Result<()> {
        let Assigned { trigger, part, given: (_, node), .. } = work;
        if self
            .changes(*part, "per")
            .iter()
            .any(|it| it.trigger == *trigger && (it.is_stated || !it.given.1.is_none()))
        {
            return Ok(());
        }
        let beneath = self.beneath(*trigger, *part, "per").into_iter();
        let (fitting, unfit): (Vec<_>, Vec<_>) = beneath
            .filter_map(|(other, value)| Some((other, (per, value?))))
            .partition(|(_, given)| misfit(given, Some(node.clone())).is_none());
        let timings = &self.timings;
        match (fitting.first(), unfit.first()) {
            (Some(one), Some(other)) => {
                let error = self.in_doubt(work, "per", one.0.or(other.0));
                return Err(error.help("set `per` along with it"));
            }
            (None, Some(_)) => {
                let changes = self.by_key.entry((*part, "per")).or_default();
                changes.push(Assigned::implied(*trigger, *part, (per, node.with_text("none"))));
                changes.sort_by_key(|it| timings[it.trigger].first);
            }
            (Some((Some(_), _)), None) => {
                self.by_key[&(*part, "per")].retain(|it| it.trigger != *trigger)
            }
            _ => {}
        }
        Ok(())
    }

    fn name(&self, id: TriggerId) -> String {
        self.compiler.plan.path(Part::Trigger(id))
    }

    fn in_doubt(&self, change: &Assigned, path: &str, other: Option<TriggerId>) -> Error {
        let other = other.map(|id| self.name(id)).unwrap_or_default();
        change.given.1.key.error(format!(
            "this builds on the `{path}` that {other} sets, which may be in force for only part of \
             the time that this is"
        ))
    }
}

/// What a `per` lacks beside this `work`.
fn misfit(per: &Given, work: Option<Node>) -> Option<&'static str> {
    let entry = &Vocabulary::step(Verb::Work).entries["work"];
    needs::unmet(per, &Keys::of(work.map(|work| (entry, work)).into_iter().collect()))
}

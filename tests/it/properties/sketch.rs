//! A scenario file in pieces, so that a failing one can be cut down to what matters.

use std::fmt;
use std::sync::Arc;

use incident_sim::Scenario;
use incident_sim::plan::Plan;
use proptest::prelude::*;
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::TestRunner;

use super::generate::Generator;

#[derive(Clone)]
pub struct Table {
    pub header: String,
    /// Each is one or more lines.
    pub keys: Vec<String>,
}

impl Table {
    pub fn new(path: &str, keys: Vec<String>) -> Table {
        Table { header: if path.is_empty() { String::new() } else { format!("[{path}]") }, keys }
    }

    /// The section and name. A worker's steps have their worker's.
    pub fn component(&self) -> String {
        self.header.trim_matches(['[', ']']).split('.').take(2).collect::<Vec<_>>().join(".")
    }
}

/// The first table is the top level.
#[derive(Clone)]
pub struct Sketch(pub Vec<Table>);

impl Sketch {
    /// That of its last variant, unless the reader refuses it.
    pub fn plan(&self) -> Option<Arc<Plan>> {
        let scenario = Scenario::from_toml("generated", &format!("{self:?}")).ok()?;
        Some(Arc::clone(&scenario.variants().last()?.plan))
    }

    /// Every way to leave out one table, and then one key.
    fn smaller(&self) -> Vec<Sketch> {
        let without = |cut: &dyn Fn(&mut Vec<Table>)| {
            let mut tables = self.0.clone();
            cut(&mut tables);
            Sketch(tables)
        };
        let tables = (1..self.0.len()).rev().map(|index| without(&|all| _ = all.remove(index)));
        let places = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(index, table)| (0..table.keys.len()).map(move |key| (index, key)));
        let keys = places.map(|(index, key)| without(&|all| _ = all[index].keys.remove(key)));
        tables.chain(keys).collect()
    }
}

/// The file's text, ready for `sim run`.
impl fmt::Debug for Sketch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|it| writeln!(out, "{}\n{}", it.header, it.keys.join("\n")))
    }
}

/// A scenario that the reader accepts.
#[derive(Clone)]
pub struct Case {
    pub sketch: Sketch,
    pub plan: Arc<Plan>,
    /// A fault that could be added to it, which ends as it begins.
    pub fleeting_fault: Table,
}

impl fmt::Debug for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.sketch.fmt(out)
    }
}

#[derive(Debug)]
pub struct Cases;

impl Strategy for Cases {
    type Tree = Shrinker;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        loop {
            let mut generator = Generator::new(runner.rng().next_u64());
            let sketch = generator.sketch();
            if let Some(plan) = sketch.plan() {
                let case = Case { sketch, plan, fleeting_fault: generator.fleeting_fault() };
                return Ok(Shrinker { failing: case.clone(), trial: case, cut: 0, misses: 0 });
            }
        }
    }
}

/// Goes round the possible cuts, keeping each that still fails, until none does.
pub struct Shrinker {
    failing: Case,
    trial: Case,
    cut: usize,
    misses: usize,
}

impl Shrinker {
    fn try_next_cut(&mut self) -> bool {
        let smaller = self.failing.sketch.smaller();
        while self.misses < smaller.len() {
            let sketch = smaller[(self.cut + self.misses) % smaller.len()].clone();
            self.misses += 1;
            if let Some(plan) = sketch.plan() {
                self.trial = Case { sketch, plan, ..self.failing.clone() };
                return true;
            }
        }
        self.trial = self.failing.clone();
        false
    }
}

impl ValueTree for Shrinker {
    type Value = Case;

    fn current(&self) -> Case {
        self.trial.clone()
    }

    fn simplify(&mut self) -> bool {
        self.failing = self.trial.clone();
        self.cut += std::mem::take(&mut self.misses).saturating_sub(1);
        self.try_next_cut()
    }

    fn complicate(&mut self) -> bool {
        self.try_next_cut()
    }
}

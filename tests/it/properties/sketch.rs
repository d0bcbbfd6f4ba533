//! A scenario file in pieces, so that a failing one can be cut down to what matters.

use std::fmt;
use std::sync::{Arc, LazyLock};

use incident_sim::Scenario;
use incident_sim::plan::Plan;
use proptest::prelude::*;
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::TestRunner;

use super::change::{Target, case_for, targets};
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

    pub fn with(&self, table: Table) -> Sketch {
        Sketch(self.0.iter().cloned().chain([table]).collect())
    }

    pub fn without_mitigations(&self) -> Sketch {
        Sketch(self.0.iter().filter(|it| !it.header.starts_with("[mitigation")).cloned().collect())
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
    /// The lines by which a mitigation would add a component to it.
    pub addition: String,
    /// From [`ChangedCases`]: a line that sets a key mid-run, and which key that is.
    pub change: String,
    pub key: String,
    /// For whatever else a property must choose.
    pub seed: u64,
}

impl Case {
    /// `None` if the reader refuses what is drawn.
    pub fn draw(generator: &mut Generator) -> Option<Case> {
        let sketch = generator.sketch();
        Some(Case {
            plan: sketch.plan()?,
            sketch,
            fleeting_fault: generator.fleeting_fault(),
            addition: generator.addition(),
            change: String::new(),
            key: String::new(),
            seed: generator.below(1 << 30) as u64,
        })
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Case { sketch, fleeting_fault, addition, change, seed, .. } = self;
        let extras = [&fleeting_fault.keys.join("\n"), addition, change];
        let [fault, addition, change] = extras.map(|lines| lines.replace('\n', "; "));
        write!(out, "{sketch:?}\n# {fault}\n# {addition}\n# {change}\n# seed {seed}")
    }
}

#[derive(Debug)]
pub struct Cases;

impl Strategy for Cases {
    type Tree = Shrinker;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        loop {
            if let Some(case) = Case::draw(&mut Generator::new(runner.rng().next_u64())) {
                return Ok(Shrinker::new(case));
            }
        }
    }
}

/// Cases with a change to one key. Every key that can change is as likely as any other.
#[derive(Debug)]
pub struct ChangedCases;

impl Strategy for ChangedCases {
    type Tree = Shrinker;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        static KEYS: LazyLock<Vec<Target>> =
            LazyLock::new(|| targets().into_iter().filter(|it| it.key.changes()).collect());
        let target = &KEYS[runner.rng().next_u32() as usize % KEYS.len()];
        let case = case_for(target, runner.rng().next_u64());
        Ok(Shrinker::new(case.ok_or_else(|| format!("no scenario takes {target}"))?))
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
    fn new(case: Case) -> Shrinker {
        Shrinker { failing: case.clone(), trial: case, cut: 0, misses: 0 }
    }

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

//! Compiling the baseline and every mitigation of one file.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::compile::codes::Codes;
use super::compile::expectation::Conditions;
use super::compile::files::{Files, Shelf, Used};
use super::compile::formula::{Formulas, ticks};
use super::compile::{Shared, compile};
use super::resolve::document::{Document, table_of};
use super::text::assignment::Assignment;
use super::text::file;
use super::text::node::{File, Node, Role};
use crate::units::format::count;

use super::inspect::lint;
use super::{
    BASELINE, Error, Expectation, Followed, Goal, Observation, Reading, Result, Search, limits,
};
use crate::metric::Expr;
use crate::plan::Plan;

/// The baseline, or one mitigation.
#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub about: String,
    /// Reported, never ranked.
    pub what_if: bool,
    pub plan: Arc<Plan>,
    /// Those keyed `all`, then its own.
    pub expectations: Vec<Expectation>,
    pub goal: Option<Goal>,
    pub observations: Vec<Observation>,
    /// What `--format series --metric` asked for.
    pub followed: Vec<Followed>,
    /// The user's metrics that read another variant, and so are worked out after the runs.
    pub comparisons: Vec<(String, Expr<Reading>)>,
    /// The paths that it sets or adds, with those of the mitigations in its `with`.
    pub overrides: Vec<String>,
}

/// All that a scenario is made from.
#[derive(Clone, Debug)]
pub(super) struct Input {
    pub root: Node,
    pub assignments: Vec<String>,
    /// Assignments to components, each with the only variant that it applies to.
    pub own_assignments: Vec<(String, String)>,
    /// Conditions to read besides the expectations, each with its variant.
    pub conditions: Vec<(String, Node)>,
    /// Conditions whose windows every variant that can is to measure.
    pub measures: Vec<Node>,
    /// Expressions to follow through time.
    pub followed: Vec<Node>,
    pub files: Arc<Files>,
}

#[derive(Debug)]
pub(super) struct Built {
    pub document: Document,
    pub variants: Vec<Variant>,
    pub conditions: Vec<Expectation>,
    pub measures: Vec<Expectation>,
    pub warnings: Vec<String>,
    pub search: Search,
    pub used: Used,
}

/// The errors that stand only if every variant has them.
struct Unanimous<K>(Option<IndexMap<K, Error>>);

impl<K: std::hash::Hash + Eq> Unanimous<K> {
    fn count(&mut self, mut errors: IndexMap<K, Error>) {
        match &mut self.0 {
            Some(standing) => standing.retain(|key, error| match errors.swap_remove(key) {
                // The variant that has what was meant gives the better message.
                Some(other) if other.suggests() && !error.suggests() => {
                    *error = other;
                    true
                }
                other => other.is_some(),
            }),
            None => self.0 = Some(errors),
        }
    }

    fn verdict(self) -> Result<()> {
        self.0.into_iter().flatten().next().map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Input {
    pub fn new(origin: &str, text: &str, files: Arc<Files>) -> Result<Input> {
        if text.len() as u64 > limits::MAX_FILE {
            return Err(file::too_large(origin, "scenario"));
        }
        let root = File::new(origin, text, Role::Scenario).parse()?;
        Ok(Input {
            root,
            assignments: Vec::new(),
            own_assignments: Vec::new(),
            conditions: Vec::new(),
            measures: Vec::new(),
            followed: Vec::new(),
            files,
        })
    }

    pub fn build(&self) -> Result<Built> {
        let files = Shelf::new(&self.files);
        let mut document = Document::read(&self.root, &self.all_assignments()?, &files.config)?;
        for (variant, text) in &self.own_assignments {
            let overlay = Assignment::parse("--set", text)?.tree(0);
            document.own_assignments.push((variant.clone(), overlay));
        }
        let (codes, formulas) = (Codes::of(&document)?, Formulas::read(&document)?);
        let shared =
            Shared { document: &document, codes: &codes, formulas: &formulas, files: &files };
        let mut idle = IndexSet::new();
        let (mut plans, search) = plans(&shared, &mut idle)?;
        let mut warnings = lint::warnings(&plans, &codes);
        warnings.extend(idle);
        warnings.extend(document.idle_params());

        let mut reader = Conditions { formulas: &formulas, plans: &mut plans };
        let mut observations = reader.observations(&document, &files)?;
        let followed = self.followed.iter().map(|node| reader.follow(node));
        let followed: Vec<_> = followed.collect::<Result<_>>()?;
        let used = files.used();
        warnings.extend(used.warnings.iter().cloned());
        warnings.extend(
            observations[0]
                .iter()
                .filter(|it| it.cut.is_some())
                .map(|it| format!("observed.{} is compared only as far as the run goes.", it.name)),
        );
        let comparisons = reader.comparisons()?;
        let goals = reader.goals(&document)?;
        let expectations = reader.expectations(&document, &mut warnings)?;
        let conditions = self.conditions.iter().map(|(variant, node)| reader.read(variant, node));
        let conditions = conditions.collect::<Result<_>>()?;
        let measures = self.measures.iter().map(|node| reader.read_everywhere(node));
        let measures = measures.collect::<Result<_>>()?;
        let mut variants = Vec::new();
        let readings = expectations.into_iter().zip(comparisons).zip(goals);
        for ((name, plan), ((expectations, comparisons), goal)) in plans.into_iter().zip(readings) {
            let mitigation = document.mitigations.get(&name);
            let position = variants.len();
            variants.push(Variant {
                observations: std::mem::take(&mut observations[position]),
                followed: followed.iter().filter_map(|it| it[position].clone()).collect(),
                about: mitigation.map(|it| it.about.clone()).unwrap_or_default(),
                what_if: mitigation.is_some_and(|it| it.what_if),
                overrides: document.overrides(&name)?,
                plan: Arc::new(plan),
                expectations,
                goal,
                comparisons,
                name,
            });
        }
        Ok(Built { document, variants, conditions, measures, warnings, search, used })
    }

    /// Those in the file's own `set` list, and then those that it has been given.
    fn all_assignments(&self) -> Result<Vec<Assignment>> {
        let written = self.root.get("set").into_iter().flat_map(Node::items);
        let written = written.map(|node| {
            Assignment::parse(
                &format!("`set` in {}", node.at.file.name),
                node.text("\"PATH=VALUE\"")?,
            )
        });
        written
            .chain(self.assignments.iter().map(|text| Assignment::parse("--set", text)))
            .collect()
    }
}

fn plans(
    shared: &Shared,
    warnings: &mut IndexSet<String>,
) -> Result<(IndexMap<String, Plan>, Search)> {
    let document = shared.document;
    let (mut misfits, mut lacking) = (Unanimous(None), Unanimous(None));
    let mut build = |variant, baseline| {
        let (mut system, deployments) = document.system(variant)?;
        system.add_backlog_sources()?;
        // The user's metrics may have parameters in them, and are then not the baseline's.
        let baseline = Option::filter(baseline, |_| document.own_params(variant).is_none());
        let shared = Shared { formulas: shared.formulas.of(variant), ..*shared };
        let mut compiled = compile(&shared, variant, &system, &deployments, baseline)?;
        compiled.warnings.extend(document.manifests.warnings(&system));
        document.manifests.taken(&system).for_each(|line| shared.files.config.took(line));
        ticks::align_windows(&mut compiled.plan);
        misfits.count(system.misfits.drain(..).collect());
        lacking.count(compiled.lacking.clone());
        for warning in &compiled.warnings {
            if !warnings.contains(warning) {
                warnings.insert(lint::in_variant(variant, warning.clone()));
            }
        }
        Ok((compiled, system))
    };
    let (baseline, system) = build(BASELINE, None)?;
    check_count(document, baseline.outline.len())?;
    let mut mitigated = Vec::new();
    for variant in document.mitigations.keys() {
        let (compiled, _) =
            build(variant, Some(&baseline)).map_err(|error: Error| error.in_variant(variant))?;
        mitigated.push(compiled.plan);
    }
    let names = document.variants().map(String::from);
    let plans: IndexMap<String, Plan> =
        names.zip([baseline.plan].into_iter().chain(mitigated)).collect();
    misfits.verdict()?;
    lacking.verdict()?;
    if plans.values().all(|plan| plan.sources.is_empty() && plan.workers.is_empty()) {
        let error = Error::new(format!(
            "{} has no source, so nothing would happen",
            document.root.at.file.name
        ));
        return Err(error.help("`sim new` gives a small scenario to start from"));
    }
    Ok((plans, Search::read(document, &system)?))
}

/// `parts` are the baseline's components and steps.
fn check_count(document: &Document, parts: usize) -> Result<()> {
    let most = limits::MAX_MITIGATIONS.min((limits::MAX_PARTS / parts.max(1)).saturating_sub(1));
    match table_of(&document.root, "mitigation")?.get_index(most) {
        Some((_, node)) => Err(node.key.error(format!(
            "a scenario of this size may have at most {} mitigations",
            count(most as f64)
        ))),
        None => Ok(()),
    }
}

//! Runs one scenario on both simulators, and cuts a disagreement down to its cause.

use std::collections::BTreeSet;

use incident_sim::Scenario;
use incident_sim::engine::{self, Limits, Options};
use toml::{Table, Value};

use super::reference;

pub enum Verdict {
    /// With the rules that came into play.
    Agree(BTreeSet<&'static str>),
    /// A line for each metric that differs.
    Differ(Vec<String>),
    /// With the reason.
    Skipped(String),
}

pub fn compare(scenario: &Table) -> Verdict {
    let read = match Scenario::from_toml("generated", &print(scenario)) {
        Ok(read) => read,
        Err(error) => {
            return Verdict::Skipped(error.to_string().lines().next().unwrap_or_default().into());
        }
    };
    let Some(expected) = reference::simulate(scenario) else {
        return Verdict::Skipped("it grows or loops without end".into());
    };
    if expected.excused.contains("") {
        return Verdict::Skipped("it meets a known fault of the engine".into());
    }
    // Far beyond where the reference gives up, so a stop is a disagreement.
    let limits = Limits { max_events: 100_000, max_live: 10_000, max_hops: 10_000 };
    let plan = &read.variants().last().expect("a baseline").plan;
    let run = engine::run(plan, read.seed(), &Options { limits, ..Options::default() });
    if let Some(reason) = run.stopped {
        return Verdict::Differ(vec![format!("only the engine stopped: {reason}")]);
    }
    let (excused, mut differences) = (expected.excused, Vec::new());
    for (name, expected) in expected.metrics {
        if excused.iter().any(|it| name.ends_with(it)) {
            continue;
        }
        assert!(run.metrics.catalog.contains_key(&name), "the engine has no metric {name}");
        let found = run.metrics.get(&name);
        if !is_same(found, expected) {
            differences.push(format!("{name}: engine {found:?}, reference {expected:?}"));
        }
    }
    if differences.is_empty() {
        Verdict::Agree(expected.marks)
    } else {
        Verdict::Differ(differences)
    }
}

/// Allows only for the rounding of a division. One nanosecond in one latency is far more.
fn is_same(first: Option<f64>, second: Option<f64>) -> bool {
    match (first, second) {
        (Some(first), Some(second)) => (first - second).abs() <= 1e-14 * second.abs(),
        _ => first == second,
    }
}

/// A line for each component, in a form that `sim run` reads.
pub fn print(scenario: &Table) -> String {
    let lines = scenario.iter().flat_map(|(key, value)| match value {
        Value::Table(section) => {
            section.iter().map(|(name, it)| format!("{key}.{name} = {it}\n")).collect()
        }
        _ => vec![format!("{key} = {value}\n")],
    });
    lines.collect()
}

/// Makes one cut after another, and keeps each that leaves a disagreement.
pub fn shrink(scenario: Table) -> Table {
    let mut smallest = Value::Table(scenario);
    let (mut next, mut is_smaller) = (0, false);
    loop {
        let mut trial = smallest.clone();
        if !cut(&mut trial, &mut next.clone()) {
            if !std::mem::take(&mut is_smaller) {
                return smallest.try_into().unwrap();
            }
            next = 0;
        } else if matches!(compare(trial.as_table().unwrap()), Verdict::Differ(_)) {
            (smallest, is_smaller) = (trial, true);
        } else {
            next += 1;
        }
    }
}

/// Leaves out one part of a value or makes one number smaller, after passing over `skip` such cuts.
/// Returns whether there were that many.
fn cut(value: &mut Value, skip: &mut isize) -> bool {
    let mut is_next = || {
        *skip -= 1;
        *skip < 0
    };
    let smaller = match value {
        Value::Table(table) if table.contains_key("samples") => Some(table["samples"][0].clone()),
        Value::Table(table) => {
            let key = table.keys().find(|key| *key != "name" && is_next()).cloned();
            return key.and_then(|key| table.remove(&key)).is_some()
                || table.iter_mut().any(|(_, it)| cut(it, skip));
        }
        Value::Array(list) => {
            let nth = (0..list.len()).find(|_| list.len() > 1 && is_next());
            return nth.map(|nth| list.remove(nth)).is_some()
                || list.iter_mut().any(|it| cut(it, skip));
        }
        Value::Integer(count @ 2..=20) => Some((*count - 1).into()),
        Value::String(text) => {
            let seconds = text.strip_suffix('s').and_then(|it| it.parse::<u64>().ok());
            seconds.filter(|&it| it > 1).map(|it| format!("{}s", it - 1).into())
        }
        _ => None,
    };
    smaller.filter(|_| is_next()).map(|smaller| *value = smaller).is_some()
}

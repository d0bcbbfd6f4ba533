//! Keeps a test to the keys that it names. `--set` also reaches whatever is `like` its target.

use indexmap::IndexSet;

use crate::plan::{Key, Kind, Part, Plan, Value};
use crate::scenario::spell;

/// The assignments that put back every key which `test` changed and did not name.
pub fn pins(before: &Plan, after: &Plan, test: &[String]) -> Vec<String> {
    let named: IndexSet<&str> = test.iter().filter_map(|it| Some(it.split_once('=')?.0)).collect();
    let is_tested = |key: &Key| named.iter().any(|it| it.ends_with(&format!(".{}", key.path())));
    let values = |plan: &Plan| {
        let (mut plan, mut values) = (plan.clone(), Vec::new());
        for part in parts(&plan) {
            plan.keys(part).visit("", &mut |key, value| values.push((part, key, value.get())));
        }
        values
    };
    let both = values(before).into_iter().zip(values(after));
    let changed = both
        .filter(|((part, key, was), (same, _, is))| part == same && was != is && is_tested(key));
    let pin = |((part, key, was), _): ((Part, Key, Value), _)| {
        let path = format!("{}.{}", before.path(part), key.path());
        (!named.contains(&*path)).then_some(format!("{path}={}", written(&was, key.kind)?))
    };
    changed.filter_map(pin).collect()
}

/// Everything in a plan that has keys which a test may change.
pub fn parts(plan: &Plan) -> Vec<Part> {
    let (steps, routes) = (plan.steps.ids().map(Part::Step), plan.routes.ids().map(Part::Route));
    plan.components()
        .chain(steps)
        .chain(routes)
        .chain(plan.triggers.ids().map(Part::Trigger))
        .collect()
}

fn written(value: &Value, kind: Kind) -> Option<String> {
    let exact = value.number(kind).map(|number| spell(number, kind));
    exact
        .or_else(|| value.show(kind))
        .or_else(|| (*value == Value::None).then(|| "none".to_owned()))
}

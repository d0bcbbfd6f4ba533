//! Brings a shard that was saved in an earlier layout up to the present one.

use serde_json::{Value, json};

/// Raise it with any change to what a shard holds. Add a step to [`upgrade`], and shards of the old
/// layout to `tests/saved`.
pub const LAYOUT: u32 = 2;

/// Takes a shard's `work`. Gives nothing if that is not laid out as `layout` says.
pub fn upgrade(work: &mut Value, layout: u32) -> Option<()> {
    if layout < 2 {
        partials(work).try_for_each(upgrade_from_1)?;
    }
    Some(())
}

fn partials(work: &mut Value) -> impl Iterator<Item = &mut Value> {
    let list = if work.get("Run").is_some() { "/Run" } else { "/Sweep/1" };
    let partials = work.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
    partials.filter(|partial| !partial.is_null())
}

fn upgrade_from_1(partial: &mut Value) -> Option<()> {
    for role in list(partial, "/outline/roles")? {
        let places = std::mem::take(list(role, "/in_baseline")?);
        let names = list(role, "/metrics")?.iter().map(|name| name.as_str().map(str::to_owned));
        let metrics: Option<_> = names.zip(places).map(|(name, at)| Some((name?, at))).collect();
        role["metrics"] = Value::Object(metrics?);
    }
    for totals in list(partial, "/tally/totals")? {
        totals["judging"] = totals.get_mut("evidence")?.take();
        list(totals, "/metrics")?.iter_mut().try_for_each(upgrade_sample)?;
        list(totals, "/deltas")?.iter_mut().try_for_each(upgrade_sample)?;
        for judging in list(totals, "/judging")? {
            let means = judging.get_mut("means").and_then(Value::as_array_mut);
            means.into_iter().flatten().try_for_each(upgrade_sample)?;
        }
    }
    Some(())
}

fn upgrade_sample(sample: &mut Value) -> Option<()> {
    let (values, squares) = (sample.get_mut("sum")?.take(), sample.get_mut("squares")?.take());
    sample["values"] = json!({ "Varied": { "values": values, "squares": squares } });
    Some(())
}

fn list<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Vec<Value>> {
    value.pointer_mut(path)?.as_array_mut()
}

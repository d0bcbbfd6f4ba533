//! Brings a shard that was saved in an earlier layout up to the present one.

use serde_json::{Value, json};

use super::Verdict;
use super::tally::summary::{Figures, Partial};
use super::verdict::{HEADLINE, Judgement};
use crate::metric::Operator;

/// Raise it with any change to what a shard holds. Add a step to [`upgrade`], and shards of the old
/// layout to `tests/saved`.
pub const LAYOUT: u32 = 3;

/// Takes a shard's `work`. Gives nothing if that is not laid out as `layout` says.
pub fn upgrade(work: &mut Value, layout: u32) -> Option<()> {
    if layout < 2 {
        partials(work).try_for_each(upgrade_from_1)?;
    }
    Some(())
}

/// Shards before layout 3 have none of the figures that verdicts now compare. Once they are merged,
/// they get the verdicts that their own release would have given.
pub fn judged(mut partial: Partial, layout: u32) -> Partial {
    if layout < 3 {
        let (all, seeds) = (partial.figures(), partial.outline.heading.seeds);
        let judgements: Vec<_> = all.iter().map(|&it| judge_as_in_2(it, all[0], seeds)).collect();
        let totals = partial.tally.totals.iter_mut();
        totals.zip(judgements).for_each(|(totals, it)| totals.judgement = Some(it));
    }
    partial
}

fn judge_as_in_2(variant: Figures, baseline: Figures, seeds: u64) -> Judgement {
    let difference = |name: &'static str| {
        let metric = if name == "cost" { "cost.unpadded" } else { name };
        let threshold = match metric {
            "completed" | "pending" => baseline.mean("offered")? / 1000.0,
            "latency.p99" => baseline.mean(metric)? / 10.0,
            _ => baseline.mean(metric)?.abs() / 100.0,
        };
        let paired = &variant.totals.deltas[variant.outline.position(metric)?];
        let change = paired.mean()?;
        let is_sure = seeds == 1 || paired.interval().is_some_and(|[low, high]| low * high > 0.0);
        let is_better = (change > 0.0) == (metric == "completed");
        let matters = Operator::Greater.apply(change.abs(), threshold) == Some(1.0);
        matters.then_some((name, is_better, is_sure))
    };
    let all: Vec<_> = HEADLINE.into_iter().filter_map(difference).collect();
    let names = |keep: &dyn Fn(bool, bool) -> bool| -> Vec<String> {
        all.iter().filter(|it| keep(it.1, it.2)).map(|it| it.0.to_owned()).collect()
    };
    let [improved, worsened] =
        [true, false].map(|side| names(&|is_better, is_sure| is_sure && is_better == side));
    let verdict = Verdict::of(!improved.is_empty(), !worsened.is_empty());
    let if_confirmed = Verdict::of(all.iter().any(|it| it.1), all.iter().any(|it| !it.1));
    let unconfirmed = names(&|_, is_sure| !is_sure && if_confirmed != verdict);
    Judgement { verdict, improved, worsened, unconfirmed, if_confirmed, ..Judgement::default() }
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

//! Reasons not to take a report at its word.

use indexmap::IndexMap;

use super::summary::Figures;
use crate::metric::ItemStat;
use crate::study::Report;
use crate::study::verdict::Judgement;
use crate::units::OrderBy;
use crate::units::format::count;

/// The warnings for a report whose variants are the first of `all`, one for each judgement.
pub fn warnings(report: &Report, all: &[Figures], judgements: &[Judgement]) -> Vec<String> {
    let shown = judgements.len();
    let baseline = all[0];
    let ranked = |variant: &Figures| !variant.outline.what_if && variant.finished();
    let mut sayers = IndexMap::<String, Vec<&str>>::new();
    for (index, &variant) in all[..shown].iter().enumerate() {
        let mut own = from_runs(variant, report.seeds);
        own.extend(gaps(report, variant));
        if index > 0 && baseline.finished() && variant.finished() {
            own.extend(unchanged(report, variant, baseline));
        }
        if index > 0 && baseline.finished() && ranked(&variant) {
            own.extend(differing_load(variant, baseline));
            own.extend(free_replicas(variant, baseline));
            own.extend(half_priced(variant, baseline));
            own.extend(noise(&judgements[index], report.seeds));
        }
        own.into_iter()
            .for_each(|text| sayers.entry(text).or_default().push(&variant.outline.name));
    }

    let mut warnings = Vec::new();
    if all[1..shown].iter().any(ranked) {
        if !baseline.finished() {
            warnings.push("the baseline stopped at a limit, so no mitigation is ranked".to_owned());
        } else if all[..shown].iter().all(|variant| variant.mean("cost").is_none()) {
            warnings.push("unpriced: there is no meter, so the verdicts ignore cost".to_owned());
        } else if report.projected {
            warnings.push(
                "the run is shorter than a billing period with an allowance, a fee, tiers or a \
                 percentile, so the verdicts compare projected bills"
                    .to_owned(),
            );
        }
    }
    warnings.extend(all[shown..].iter().filter_map(|&variant| unread(variant)));
    warnings.extend(sayers.into_iter().map(|(text, names)| match names.len() == shown {
        true => text,
        false => format!("{}: {text}", names.join(", ")),
    }));
    warnings
}

/// What the engine said, in the words of the lowest seed.
fn from_runs(variant: Figures, seeds: u64) -> Vec<String> {
    let warnings = variant.totals.warnings.values();
    let mut said: Vec<_> = warnings.filter_map(|it| Some((it.first.as_ref()?, it.seeds))).collect();
    said.order_by(Ord::cmp);
    let sentence = |((seed, (_, text)), times): (&(u64, (usize, String)), u64)| match times {
        _ if seeds == 1 => text.clone(),
        _ if times == seeds => format!("{text} (on seed {seed} and all the others)"),
        1 => format!("{text} (on seed {seed} alone)"),
        _ => format!("{text} (on seed {seed} and {} more)", count(times as f64 - 1.0)),
    };
    said.into_iter().map(sentence).collect()
}

/// Means that leave some seeds out, where those seeds are likely to be the bad ones.
fn gaps(report: &Report, variant: Figures) -> Vec<String> {
    let finished = report.seeds - variant.totals.stopped.seeds;
    let custom = report.custom_metrics.iter().map(String::as_str);
    let gap = |metric: &str| {
        let given = variant.sample(metric)?.count;
        let (nulls, all) = (count((finished - given) as f64), count(finished as f64));
        (0 < given && given < finished).then(|| {
            format!("{metric} is null on {nulls} of {all} seeds; its mean covers the rest")
        })
    };
    ["latency.p99", "time_to_recover"].into_iter().chain(custom).filter_map(gap).collect()
}

fn unread(variant: Figures) -> Option<String> {
    let (_, (reason, _)) = variant.totals.stopped.first.as_ref()?;
    let name = &variant.outline.name;
    Some(format!("{name}: it stopped, so expectations that read it miss: {reason}"))
}

fn unchanged(report: &Report, variant: Figures, baseline: Figures) -> Option<String> {
    let same = |metric: &str| variant.mean(metric) == baseline.mean(metric);
    let totals = ItemStat::ALL.iter().map(|stat| stat.describe().name);
    let mut metrics =
        report.custom_metrics.iter().map(String::as_str).chain(totals.map(|it| -> &str { it }));
    (variant.totals.fingerprint == baseline.totals.fingerprint && metrics.all(same))
        .then(|| "changed nothing: every item, kill and bill is as in the baseline".to_owned())
}

fn differing_load(variant: Figures, baseline: Figures) -> Option<String> {
    let (ours, theirs) = (variant.mean("offered")?, baseline.mean("offered")?);
    (ours != theirs).then(|| {
        format!(
            "offered is {} against the baseline's {}, so the verdict compares different loads",
            count(ours),
            count(theirs)
        )
    })
}

fn free_replicas(variant: Figures, baseline: Figures) -> Option<String> {
    let replicas = |of: Figures, worker: &str| {
        of.mean(&format!("worker.{worker}.replicas.max")).unwrap_or_default()
    };
    let total =
        |of: Figures| of.outline.workers.iter().map(|(it, _)| replicas(of, it)).sum::<f64>();
    let free: Vec<String> = (variant.outline.workers.iter())
        .filter(|(worker, priced)| {
            !priced && replicas(variant, worker) > replicas(baseline, worker)
        })
        .map(|(worker, _)| format!("worker.{worker}"))
        .collect();
    (!free.is_empty() && total(variant) > total(baseline)).then(|| {
        format!("no meter prices the extra replicas of {}, so they look free", free.join(", "))
    })
}

fn half_priced(variant: Figures, baseline: Figures) -> Option<String> {
    (variant.mean("cost").is_some() != baseline.mean("cost").is_some())
        .then(|| "either it or the baseline is unpriced, so the verdict ignores cost".to_owned())
}

/// Differences that would change the verdict if more seeds bore them out.
fn noise(judgement: &Judgement, seeds: u64) -> Option<String> {
    let metrics = Some(judgement.unconfirmed.join(", ")).filter(|it| !it.is_empty())?;
    Some(match seeds {
        1 => format!(
            "other seeds do not confirm the difference in {metrics}; it is within the noise"
        ),
        _ => format!(
            "the difference in {metrics} is within the noise; more seeds may make the verdict `{}`",
            judgement.if_confirmed.word()
        ),
    })
}

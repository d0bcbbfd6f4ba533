//! The meters and the items that made most of the bill.

use super::census::{Life, item_name};
use super::follow::Subject;
use crate::metric::{ItemStat, LinkStat, MeterStat, Metric, WorkerStat};
use crate::study::explain::evidence::Evidence;
use crate::study::explain::finding::{Finding, Mechanism};
use crate::study::explain::words::{items, list};
use crate::units::MeterId;
use crate::units::format::{self, counted, figures, money, share};

/// One sentence for each of the dearest meters.
pub fn meters(e: &Evidence) -> Vec<String> {
    let total = e.outcome.metric("cost").unwrap_or(0.0);
    let sentence = |id: MeterId| {
        let (meter, cost) = (&e.plan.meters[id], e.get(id, MeterStat::Cost));
        let used = meter.usage.iter().flat_map(|usage| usage.terms()).filter_map(|metric| {
            let (name, _) = e.plan.catalog.iter().find(|(_, it)| *it == metric)?;
            Some(format!(
                "{name} ({})",
                format::quantity(e.outcome.metric(name)?, e.plan.dimension(*metric))
            ))
        });
        let basis = match (list(used), meter.percentile) {
            (used, _) if used.is_empty() => String::new(),
            (used, Some(percentile)) => format!(" for the p{} rate of {used}", figures(percentile)),
            (used, None) => format!(" for {used}"),
        };
        let part = if cost < total { format!(" ({})", share(cost / total)) } else { String::new() };
        format!("{} charged {}{part}{basis}.", e.path(id), money(cost))
    };
    dearest(e).into_iter().map(sentence).collect()
}

fn dearest(e: &Evidence) -> Vec<MeterId> {
    Evidence::top(e.plan.meters.ids(), |id| e.get(id, MeterStat::Cost))
}

/// Says so if a handful of items made most of the bytes billed, or most of the runs of a loop.
/// That takes a traced run, which is spared where neither could be the case.
pub fn handful(e: &Evidence, findings: &[Finding], subject: &Subject) -> Option<String> {
    let terms = dearest(e)
        .into_iter()
        .take(1)
        .flat_map(|id| &e.plan.meters[id].usage)
        .flat_map(|it| it.terms());
    let by_bytes = terms.into_iter().any(|metric| matches!(metric, Metric::Link(..)));
    let loops = [Mechanism::CrashLoop, Mechanism::RedeliveryLoop, Mechanism::Cycle];
    let (weigh, total, what): (fn(&Life) -> u64, f64, _) = if by_bytes {
        let moved = e.plan.links.ids().map(|id| e.get(id, LinkStat::Bytes)).sum();
        (|life| life.moved.0, moved, format!("the {} moved", format::bytes(moved)))
    } else if findings.iter().any(|finding| loops.contains(&finding.mechanism)) {
        let runs = e.plan.workers.ids().map(|id| e.get(id, WorkerStat::Runs)).sum();
        (|life| life.runs, runs, format!("the {}", counted(runs, "run")))
    } else {
        return None;
    };
    let offered = e.total(ItemStat::Offered);
    let mut lives = subject.census(weigh);
    lives.retain(|life| weigh(life) as f64 >= 0.02 * total);
    let part = lives.iter().map(weigh).sum::<u64>() as f64 / total;
    let name = |life: &Life| {
        let size = if life.size.0 > 0 { format!("{}, ", life.size) } else { String::new() };
        format!("{} ({size}{})", item_name(e.plan, life.item), counted(life.runs as f64, "run"))
    };
    let few = lives.len() as f64;
    (part >= 0.5 && few <= offered / 4.0).then(|| {
        format!(
            "{few} of {} made {} of {what}: {}.",
            items(offered),
            share(part),
            list(lives.iter().map(name))
        )
    })
}

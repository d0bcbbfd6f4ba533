//! Which series tell a run's story, and their charts.

use std::ops::Range;

use indexmap::IndexSet;

use super::verdicts;
use crate::metric::*;
use crate::plan::{Meter, Part, Plan};
use crate::report::document::{Chart, Charts, Line, Mark, highest};
use crate::study::explain::{Evidence, Measured, State, backed_up};
use crate::study::{Report, late_start};
use crate::units::*;

const SPARK_POINTS: usize = 60;
const SPARKLINES: usize = 6;
/// Fewer items than this in a window would draw noise.
const ITEMS_PER_POINT: f64 = 20.0;

/// One thing to draw. It goes by name, since ids differ between variants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Subject {
    title: String,
    metric: String,
}

/// The few series of one run that say the most.
pub fn sparklines(evidence: &Evidence) -> Option<Charts> {
    let mut subjects = subjects(evidence);
    subjects.truncate(SPARKLINES);
    charts(std::slice::from_ref(evidence), &subjects, SPARK_POINTS)
}

/// Every variant on each chart that matters to any of them.
pub fn overlaid(report: &Report) -> Option<Charts> {
    let variants: Vec<Evidence> = report.variants.iter().filter_map(Evidence::of).collect();
    let found: Vec<Vec<Subject>> = variants.iter().map(subjects).collect();
    let all: IndexSet<&Subject> = found.iter().flatten().collect();
    let all: Vec<Subject> = all.into_iter().cloned().collect();
    let mut charts = charts(&variants, &all, page_points(variants.first()?))?;
    for chart in &mut charts.charts {
        let caring = variants
            .iter()
            .zip(&found)
            .filter(|(_, it)| it.iter().any(|it| it.title == chart.title));
        chart.only = caring.map(|(e, _)| e.outcome.name.clone()).collect();
    }
    let focus = verdicts::ranked(report).first().map(|best| best.name.clone());
    let marks = variants.iter().flat_map(marks).collect();
    Some(Charts { focus, marks, ..charts })
}

/// Each should stand for a hundred runs or so, or a quiet system's charts would show only noise.
fn page_points(e: &Evidence) -> usize {
    let runs: f64 = e.plan.workers.ids().map(|id| e.get(id, WorkerStat::Runs)).sum();
    (runs / 100.0).clamp(120.0, 720.0) as usize
}

/// In order of interest.
fn subjects(e: &Evidence) -> Vec<Subject> {
    fn of<I: Measured>(e: &Evidence, ids: Vec<I>, stat: I::Stat, what: &str) -> Vec<Subject> {
        let name = |id: I| id.metric(stat).stat().map_or("", |stat| stat.name);
        let subject = |id| Subject {
            title: format!("{} {what}", e.path(id)),
            metric: format!("{}.{}", e.path(id), name(id)),
        };
        ids.into_iter().map(subject).collect()
    }
    let total = |metric: &str, title: &str| {
        let subject = Subject { title: title.to_owned(), metric: metric.to_owned() };
        let shown = metric == "completed" || e.outcome.metric(metric) > Some(0.0);
        Vec::from_iter(shown.then_some(subject))
    };
    let plan = e.plan;
    let depth = |id| e.get(id, QueueStat::DepthMax);
    let mut queues = Evidence::top(plan.queues.ids(), depth);
    let deepest = queues.first().copied();
    let rivals = |id| deepest.is_some_and(|top| backed_up(e, id) && depth(id) >= 0.02 * depth(top));
    queues.retain(|&id| Some(id) == deepest || rivals(id));
    let fullness = |used: f64, limit: Bytes| {
        Some(used / limit.0 as f64).filter(|&it| it >= 0.25).unwrap_or(0.0)
    };
    let hosts = Evidence::top(plan.hosts.ids(), |id| {
        fullness(e.get(id, HostStat::MemoryMax), plan.hosts[id].memory)
    });
    let workers = Evidence::top(plan.workers.ids(), |id| {
        fullness(e.get(id, WorkerStat::MemoryMax), plan.workers[id].memory)
    });
    let dying = Evidence::top(plan.workers.ids(), |id| {
        e.get(id, WorkerStat::Kills) - plan.workers[id].replicas as f64
    });
    let hooks = Evidence::top(plan.webhooks.ids(), |id| e.get(id, WebhookStat::Attempts));
    let link = Evidence::top(plan.links.ids(), |id| e.get(id, LinkStat::Bytes));
    let outward = |&id: &LinkId| e.get(id, LinkStat::BytesOut) > 1.1 * e.get(id, LinkStat::BytesIn);
    let (moved, way) = if link.first().is_some_and(outward) {
        (LinkStat::BytesOut, "out")
    } else {
        (LinkStat::BytesIn, "in")
    };
    let retrying = Evidence::top(plan.sources.ids(), |id| {
        let retries = plan.routes[plan.sources[id].route].attempts > 1;
        f64::from(retries) * (e.get(id, ItemStat::Attempts) - 1.1 * e.get(id, ItemStat::Offered))
    });
    let kinds = [
        of(e, hooks.clone(), WebhookStat::SubscriptionsMax, "subscriptions"),
        of(e, hooks, WebhookStat::Attempts, "requests"),
        of(e, retrying, ItemStat::Attempts, "attempts"),
        of(e, hosts, HostStat::MemoryMax, "memory"),
        of(e, link, moved, way),
        of(e, dying, WorkerStat::Kills, "kills"),
    ];
    let mut subjects: Vec<_> =
        kinds.into_iter().flat_map(|kind| kind.into_iter().take(1)).collect();
    // Items that wait outside any queue show only among the pending.
    let is_hidden = State::of(e.outcome).all.backlog > 2.0 * deepest.map_or(0.0, depth);
    subjects.extend(total("pending.max", "pending").into_iter().filter(|_| is_hidden));
    subjects.extend(of(e, queues, QueueStat::DepthMax, "backlog").into_iter().take(2));
    subjects.extend(
        [total("completed", "completed"), total("failed", "failed"), total("lost", "lost")]
            .concat(),
    );
    subjects.extend(total("cost", "cost so far"));
    subjects.extend(of(e, workers, WorkerStat::MemoryMax, "memory").into_iter().take(1));
    subjects.extend(total("dead_lettered", "dead-lettered"));
    subjects
}

fn charts(variants: &[Evidence], subjects: &[Subject], points: usize) -> Option<Charts> {
    let first = variants.first()?;
    let step = first.outcome.series.values().next()?.step;
    let (edges, closer_from) = edges(first, step, points)?;
    let chart = |subject: &Subject| {
        let mut chart = Chart { title: subject.title.clone(), ..Chart::default() };
        for e in variants {
            let Some(series) = e.outcome.series.get(&subject.metric) else { continue };
            let name = &e.outcome.name;
            let (dimension, values) = resample(e, series, &edges)?;
            chart.dimension = dimension;
            chart.lines.push(Line { name: name.clone(), guide: None, values });
            chart.lines.extend(guides(e, series.metric).into_iter().map(|(label, level)| Line {
                name: name.clone(),
                guide: Some(label),
                values: vec![Some(level); edges.len() - 1],
            }));
        }
        (!chart.lines.is_empty()).then_some(chart)
    };
    Some(Charts {
        x_label: "time".to_owned(),
        x_dimension: Dimension::TIME,
        x: edges[1..].iter().map(|edge| edge.as_seconds()).collect(),
        charts: subjects.iter().filter_map(chart).collect(),
        closer_from,
        ..Charts::default()
    })
}

/// The bounds of the points, each a whole number of the series' windows. A measured sliver at the
/// end of a long run gets half of them.
fn edges(e: &Evidence, step: Span, points: usize) -> Option<(Vec<Time>, Option<usize>)> {
    let windows = Some(e.end().0.div_ceil(step.0)).filter(|&windows| windows > 0)?;
    let spread = |windows: Range<u64>, points: usize| {
        let each = (windows.end - windows.start).div_ceil(points as u64);
        windows.step_by(each as usize).map(|window| Time(window * step.0))
    };
    let late = late_start(e.plan)
        .map(|start| start.0 / step.0)
        .filter(|&late| (1..windows).contains(&late));
    let mut edges: Vec<Time> = match late {
        Some(late) => {
            spread(0..late, points / 2).chain(spread(late..windows, points / 2)).collect()
        }
        None => spread(0..windows, points).collect(),
    };
    edges.push(e.end());
    Some((
        edges.clone(),
        late.and_then(|late| edges.iter().position(|edge| edge.0 == late * step.0)),
    ))
}

/// Totals become rates, except cost, which becomes the cost so far.
fn resample(
    e: &Evidence,
    series: &Series,
    edges: &[Time],
) -> Option<(Dimension, Vec<Option<f64>>)> {
    let stat = series.metric.stat()?;
    let window = |time: Time| (time.0.div_ceil(series.step.0) as usize).min(series.values.len());
    let values = |span: &Range<Time>| &series.values[window(span.start)..window(span.end)];
    let spans = edges.windows(2).map(|pair| pair[0]..pair[1]);
    if stat.shape != Shape::Total {
        return Some((stat.dimension, spans.map(|span| highest(values(&span))).collect()));
    }
    if stat.dimension == Dimension::MONEY {
        let so_far = spans.scan(0.0, |total, span| {
            *total += values(&span).iter().flatten().sum::<f64>();
            Some((span.start < e.end()).then_some(*total))
        });
        return Some((stat.dimension, so_far.collect()));
    }
    // Sparse arrivals are averaged over several points, and so are drawn as a rate, not as spikes.
    let sparse = series.metric == Metric::Items(None, ItemStat::Completed);
    let per_point = e.total(ItemStat::Offered)
        / edges.iter().filter(|it| e.plan.measured.contains(it)).count().max(1) as f64;
    let group = if sparse {
        (ITEMS_PER_POINT / per_point).ceil().clamp(1.0, (edges.len() / 30).max(1) as f64) as usize
    } else {
        1
    };
    // Outcomes cover only the items born in the measured span, so outside it nothing is not zero.
    let is_outcome = matches!(series.metric, Metric::Items(None, _));
    let known = if is_outcome { e.plan.measured.clone() } else { Time::ZERO..Time::NEVER };
    let rate = |point: usize| {
        let first = point / group * group;
        let span = edges[first]..edges[(first + group).min(edges.len() - 1)];
        let total: f64 = values(&span).iter().flatten().sum();
        let length = span.end.min(e.end()) - span.start.max(known.start);
        (length > Span::ZERO && (total > 0.0 || span.start < known.end))
            .then(|| total / length.as_seconds())
    };
    Some((stat.dimension / Dimension::TIME, (0..edges.len() - 1).map(rate).collect()))
}

/// The levels that a series is read against.
fn guides(e: &Evidence, metric: Metric) -> Vec<(String, f64)> {
    let limit = |value: u64| {
        Vec::from_iter((value != UNLIMITED).then(|| ("limit".to_owned(), value as f64)))
    };
    match metric {
        Metric::Worker(id, WorkerStat::MemoryMax) => limit(e.plan.workers[id].memory.0),
        Metric::Host(id, HostStat::MemoryMax) => limit(e.plan.hosts[id].memory.0),
        Metric::Queue(id, QueueStat::DepthMax) => limit(e.plan.queues[id].capacity),
        Metric::Link(link, _) => {
            let meters = e.plan.meters.entries().filter(|(_, meter)| bills(meter, link));
            meters
                .filter_map(|(id, meter)| billed(e.plan, meter, e.get(id, MeterStat::Cost)))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn bills(meter: &Meter, link: LinkId) -> bool {
    meter.usage.iter().all(|usage| matches!(usage, Expr::Term(Metric::Link(id, _)) if *id == link))
}

/// The rate that a percentile meter billed, found from its bill; or the commit, if it was within it.
fn billed(plan: &Plan, meter: &Meter, cost: f64) -> Option<(String, f64)> {
    let percentile = meter.percentile?;
    let mut left = cost - meter.fee.as_dollars();
    if left <= 0.0 || plan.duration > meter.period {
        return Some(("commit".to_owned(), meter.free));
    }
    let mut rate = meter.free;
    for (index, tier) in meter.tiers.iter().enumerate() {
        let price = tier.price.as_dollars() / tier.per;
        let width = meter.tiers.get(index + 1).map_or(f64::INFINITY, |next| next.from - tier.from);
        let used = if left > 0.0 { width.min(left / price) } else { 0.0 };
        rate += used;
        left -= used * price;
    }
    Some((format!("billed p{}", format::figures(percentile)), rate))
}

fn marks(e: &Evidence) -> Vec<Mark> {
    let mark = |id: TriggerId| {
        let (span, times) = (e.active(id)?, e.moment(id, MomentKind::Began)?.count);
        let (path, once) = (e.plan.path(Part::Trigger(id)), times == 1);
        Some(Mark {
            name: e.outcome.name.clone(),
            label: if once { path } else { format!("{path} (first of {times})") },
            from: span.start.as_seconds(),
            until: (once && span.end != Time::NEVER).then(|| span.end.as_seconds()),
        })
    };
    e.plan.triggers.ids().filter_map(mark).collect()
}

//! Which series tell a run's story.

use super::figures::has_own_response;
use crate::metric::*;
use crate::report::document::highest;
use crate::study::explain::{Evidence, Measured, State, backed_up};
use crate::units::*;

/// One thing to draw. It goes by name, since ids differ between variants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub title: String,
    pub metric: String,
}

/// In order of interest.
pub fn subjects(e: &Evidence) -> Vec<Subject> {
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
    // Where every key is subscribed from the start, the count says nothing.
    let counted = hooks.iter().copied().filter(|&id| plan.webhooks[id].subscribed != UNLIMITED);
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
    let throttled = Evidence::top(plan.workers.ids(), |id| {
        e.highest_rate(id, WorkerStat::ThrottledTime) - 0.1 * plan.workers[id].replicas as f64
    });
    let scaled = Evidence::top(plan.workers.ids(), |id| {
        e.moment(id, MomentKind::ScaledOut).map_or(0.0, |_| e.get(id, WorkerStat::ReplicasMax))
    });
    let kinds = [
        of(e, counted.collect(), WebhookStat::SubscriptionsMax, "subscriptions"),
        of(e, hooks, WebhookStat::Attempts, "requests"),
        of(e, retrying, ItemStat::Attempts, "attempts"),
        of(e, hosts, HostStat::MemoryMax, "memory"),
        of(e, link, moved, way),
        of(e, dying, WorkerStat::Kills, "kills"),
        of(e, throttled, WorkerStat::ThrottledTime, "replicas throttled"),
        of(e, scaled, WorkerStat::ReplicasUp, "replicas"),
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

/// A page has room for more: the latency, a load that varies, and what ran short.
pub fn on_a_page(e: &Evidence) -> Vec<Subject> {
    let total =
        |metric: &str| Subject { title: metric.replace('.', " "), metric: metric.to_owned() };
    let mut subjects = subjects(e);
    subjects.extend(e.outcome.metric("latency.p99").map(|_| total("latency.p99")));
    subjects.extend(has_own_response(e.outcome).then(|| total("response.p99")));
    subjects.extend(is_load_uneven(e).then(|| total("offered")));

    let swing = |id: WorkerId| {
        let values = e.series(id.metric(WorkerStat::ReplicasUp)).map_or(&[][..], |it| &it.values);
        // Starting up at time zero is no news.
        let first_up = values.iter().position(|&it| it == highest(&values[..values.len() / 10]));
        let values = &values[first_up.unwrap_or(0)..];
        let lowest = values.iter().flatten().copied().reduce(f64::min);
        highest(values).zip(lowest).map_or(0.0, |(high, low)| high - low)
    };
    let changing = Evidence::top(e.plan.workers.ids(), swing);
    subjects.extend(of(e, changing, WorkerStat::ReplicasUp, "replicas").into_iter().take(2));
    let computing = Evidence::top(e.plan.workers.ids(), |id| e.get(id, WorkerStat::CpuUtilization));
    subjects.extend(of(e, computing, WorkerStat::CpuTime, "cores in use").into_iter().take(2));
    let short = Evidence::top(e.plan.resources.ids(), |id| e.get(id, ResourceStat::WaitingMax));
    subjects.extend(of(e, short, ResourceStat::WaitingMax, "waiting").into_iter().take(1));
    subjects
}

/// Whether some tenth of the measured span had half as many items again as another, beyond chance.
fn is_load_uneven(e: &Evidence) -> bool {
    let (start, length) =
        (e.plan.measured.start, e.plan.measured.end.min(e.end()) - e.plan.measured.start);
    let edge = |nth: u32| start + length.scaled(f64::from(nth) / 10.0);
    let rates = (0..10).filter_map(|nth| {
        e.rate(Metric::Items(None, ItemStat::Offered), &(edge(nth)..edge(nth + 1)))
    });
    let items = rates.map(|rate| rate * length.as_seconds() / 10.0);
    let (low, high) = items.fold((f64::MAX, 0.0), |(low, high), it| (it.min(low), it.max(high)));
    high > 1.5 * low + 4.0 * high.sqrt()
}

fn of<I: Measured>(e: &Evidence, ids: Vec<I>, stat: I::Stat, what: &str) -> Vec<Subject> {
    let name = |id: I| id.metric(stat).stat().map_or("", |stat| stat.name);
    let subject = |id| Subject {
        title: format!("{} {what}", e.path(id)),
        metric: format!("{}.{}", e.path(id), name(id)),
    };
    ids.into_iter().map(subject).collect()
}

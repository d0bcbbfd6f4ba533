//! Typed questions to one variant's plan, figures, timeline and series.

use std::ops::Range;

use indexmap::IndexMap;

use crate::metric::*;
use crate::plan::{Part, Plan, Setting};
use crate::study::{Outcome, Study};
use crate::units::*;

/// A part of a plan that has metrics.
pub trait Measured: Copy {
    type Stat: Copy;
    fn part(self) -> Part;
    fn metric(self, stat: Self::Stat) -> Metric;
}

macro_rules! measured {
    ($($id:ident $part:ident $stat:ident),*) => {$(
        impl Measured for $id {
            type Stat = $stat;

            fn part(self) -> Part {
                Part::$part(self)
            }

            fn metric(self, stat: $stat) -> Metric {
                Metric::$part(self, stat)
            }
        }
    )*};
}

measured!(
    QueueId Queue QueueStat, TopicId Topic TopicStat, WorkerId Worker WorkerStat,
    StepId Step StepStat, SupervisorId Supervisor SupervisorStat, HostId Host HostStat,
    LinkId Link LinkStat, ResourceId Resource ResourceStat, TableId Table TableStat,
    WebhookId Webhook WebhookStat, MeterId Meter MeterStat, TriggerId Trigger TriggerStat
);

impl Measured for SourceId {
    type Stat = ItemStat;

    fn part(self) -> Part {
        Part::Source(self)
    }

    fn metric(self, stat: ItemStat) -> Metric {
        Metric::Items(Some(self), stat)
    }
}

/// What is known of one variant on its first seed.
pub struct Evidence<'a> {
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
    moments: IndexMap<(&'a str, MomentKind), &'a Moment>,
    series: IndexMap<Metric, &'a Series>,
}

impl<'a> Evidence<'a> {
    /// `None` for a result that was read from a file.
    pub fn of(outcome: &'a Outcome) -> Option<Evidence<'a>> {
        let moments = outcome.timeline.iter().map(|it| ((it.component.as_str(), it.kind), it));
        Some(Evidence {
            plan: outcome.plan.as_deref()?,
            outcome,
            moments: moments.collect(),
            series: outcome.series.values().map(|series| (series.metric, series)).collect(),
        })
    }

    pub fn path(&self, id: impl Measured) -> String {
        self.plan.path(id.part())
    }

    /// Zero for a null.
    pub fn get<I: Measured>(&self, id: I, stat: I::Stat) -> f64 {
        let stat = id.metric(stat).stat().map_or("", |stat| stat.name);
        self.outcome.metric(&format!("{}.{stat}", self.path(id))).unwrap_or(0.0)
    }

    pub fn total(&self, stat: ItemStat) -> f64 {
        self.outcome.metric(stat.describe().name).unwrap_or(0.0)
    }

    pub fn moment(&self, id: impl Measured, kind: MomentKind) -> Option<&'a Moment> {
        self.moments.get(&(self.path(id).as_str(), kind)).copied()
    }

    pub fn series(&self, metric: Metric) -> Option<&'a Series> {
        self.series.get(&metric).copied()
    }

    /// When the run ended, or was stopped.
    pub fn end(&self) -> Time {
        Time::ZERO + self.outcome.metric("time").map_or(self.plan.duration, Span::from_seconds)
    }

    /// A total per second, over the windows of its series that the span touches.
    pub fn rate(&self, metric: Metric, span: &Range<Time>) -> Option<f64> {
        let series = self.series(metric)?;
        let last = (span.end.0.div_ceil(series.step.0) as usize).min(series.values.len());
        let first = ((span.start.0 / series.step.0) as usize).min(last.checked_sub(1)?);
        let total: f64 = series.values[first..last].iter().flatten().sum();
        Some(total / (series.step.as_seconds() * (last - first) as f64))
    }

    /// From a fault's or rule's first beginning to its last end; to no end, if it is still on.
    pub fn active(&self, id: TriggerId) -> Option<Range<Time>> {
        let began = self.moment(id, MomentKind::Began)?;
        let ended = self.moment(id, MomentKind::Ended).filter(|ended| ended.count >= began.count);
        let it = &self.plan.triggers[id];
        let lasting = [&it.pause, &it.freeze, &it.cut, &it.slow, &it.error, &it.duplicate];
        let stays = it.lasts.is_some()
            || !it.changes.is_empty()
            || lasting.iter().any(|targets| !targets.is_empty());
        let otherwise = if stays { Time::NEVER } else { began.last };
        Some(began.first..ended.map_or(otherwise, |ended| ended.last))
    }

    /// The plan with the values that faults and rules had set at that time. Computed values are
    /// not known here, and keep those of the file.
    pub fn plan_at(&self, time: Time) -> Plan {
        let spans = self.plan.triggers.ids().filter_map(|id| Some((self.active(id)?, id)));
        let mut active: Vec<_> = spans.filter(|(span, _)| span.contains(&time)).collect();
        active.sort_by_key(|(span, _)| span.start);
        let mut plan = self.plan.clone();
        for change in active.iter().flat_map(|&(_, id)| &self.plan.triggers[id].changes) {
            if let Setting::Value(value) = &change.to {
                plan.keys(change.part).set(change.field, value);
            }
        }
        plan
    }

    /// The few with the highest score above zero, the highest first.
    pub fn top<I: Copy>(ids: impl Iterator<Item = I>, score: impl Fn(I) -> f64) -> Vec<I> {
        let mut scored: Vec<_> = ids.map(|id| (score(id), id)).filter(|it| it.0 > 0.0).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().take(3).map(|(_, id)| id).collect()
    }
}

/// The most values that one run's series may hold.
const VALUES: usize = 1_000_000;
const WINDOWS: usize = 1440;

/// Asks a study for the series that explanations and charts read.
pub fn watched(study: Study) -> Study {
    let windows = windows(&study.scenario().variants()[0].plan);
    study.series(series, windows)
}

/// As [`watched`], sparing the mitigations. The scenario must not change after this.
pub fn baseline_watched(study: Study) -> Study {
    let baseline = study.scenario().variants()[0].plan.clone();
    let windows = windows(&baseline);
    study.series(
        move |plan| if std::ptr::eq(plan, &*baseline) { series(plan) } else { Vec::new() },
        windows,
    )
}

/// A very large plan gets the totals only.
fn series(plan: &Plan) -> Vec<Metric> {
    fn each<I: Measured>(ids: impl Iterator<Item = I>, stats: &[I::Stat]) -> Vec<Metric> {
        ids.flat_map(|id| stats.iter().map(move |&stat| id.metric(stat))).collect()
    }
    use ItemStat::{Attempts, Completed, DeadLettered, Failed, Lost, Offered};
    let totals = [Offered, Completed, Failed, Lost, DeadLettered].map(|it| Metric::Items(None, it));
    let parts = [
        each(plan.sources.ids(), &[Attempts]),
        each(plan.queues.ids(), &[QueueStat::DepthMax, QueueStat::Sends, QueueStat::Rejected]),
        each(plan.workers.ids(), &[WorkerStat::Runs, WorkerStat::BusyTime, WorkerStat::Kills]),
        each(plan.workers.ids(), &[WorkerStat::MemoryMax]),
        each(plan.hosts.ids(), &[HostStat::MemoryMax]),
        each(plan.links.ids(), &[LinkStat::BytesIn, LinkStat::BytesOut]),
        each(plan.resources.ids(), &[ResourceStat::WaitingMax]),
        each(plan.webhooks.ids(), &[WebhookStat::Attempts, WebhookStat::SubscriptionsMax]),
    ];
    let parts = Some(parts.concat()).filter(|parts| parts.len() * WINDOWS <= 4 * VALUES);
    [&totals[..], &[Metric::Run(RunStat::Cost)], &parts.unwrap_or_default()].concat()
}

/// The start of a measured span that is a sliver at the end of the run, after a long build-up.
pub fn late_start(plan: &Plan) -> Option<Time> {
    let start = plan.measured.start;
    (start.0 < plan.duration.0 && plan.duration.0 - start.0 < plan.duration.0 / 8).then_some(start)
}

/// How many windows the series need, so that even such a sliver has dozens. Where it can be, their
/// length is a round one, which keeps the times in a report round too.
fn windows(plan: &Plan) -> usize {
    let whole = plan.duration.as_seconds();
    let for_sliver = |start: Time| 60.0 * whole / (whole - start.as_seconds());
    let most = (VALUES / series(plan).len()).min(20_000) as f64;
    let wanted = late_start(plan).map_or(0.0, for_sliver).max(WINDOWS as f64).min(most);
    let lengths = [0.01, 1.0, 60.0, 3600.0].into_iter().flat_map(|unit| {
        [1.0, 2.0, 5.0, 10.0, 15.0, 20.0, 30.0, 50.0].map(|count| Span::from_seconds(count * unit))
    });
    let counts = lengths
        .filter(|it| plan.duration.0.is_multiple_of(it.0))
        .map(|it| (plan.duration.0 / it.0) as f64);
    let off = |count: f64| (count / wanted).max(wanted / count);
    counts
        .filter(|&count| off(count) <= 2.0)
        .min_by(|&a, &b| off(a).total_cmp(&off(b)))
        .unwrap_or(wanted) as usize
}

//! Typed questions to one variant's plan, figures, timeline and series.

use std::ops::Range;

use indexmap::IndexMap;

use crate::metric::*;
use crate::plan::{Change, Keyed, Part, Plan, Setting, Worker};
use crate::study::{Outcome, Watch};
use crate::units::OrderBy;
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
        self.moment_of(id.part(), kind)
    }

    pub fn moment_of(&self, part: Part, kind: MomentKind) -> Option<&'a Moment> {
        // A worker has the keys of its balancer, which stands at its queue.
        let part = match (part, kind) {
            (Part::Worker(id), MomentKind::Misrouted | MomentKind::Ejected) => {
                Part::Queue(self.plan.workers[id].consume)
            }
            _ => part,
        };
        self.moments.get(&(self.plan.path(part).as_str(), kind)).copied()
    }

    /// The share of a worker's slots that was in use at its busiest.
    pub fn fullness_of_slots(&self, id: WorkerId) -> f64 {
        let each = self.plan.workers[id].concurrency as f64;
        let used = |span| {
            self.rate_or_mean(id, WorkerStat::BusyTime, &span) / self.replicas(id, &span).max(1.0)
        };
        self.twentieths().map(used).fold(0.0, f64::max) / each
    }

    /// How many of a worker's replicas were up, on average. With no series, those that it is given.
    pub fn replicas(&self, id: WorkerId, span: &Range<Time>) -> f64 {
        let worker = &self.plan.workers[id];
        let metric = id.metric(WorkerStat::ReplicasUp);
        let series = self.series(metric).filter(|_| Watch::follows_replicas(worker));
        let mean = series.and_then(|it| Some(self.rate(metric, span)? * it.step.as_seconds()));
        mean.unwrap_or(worker.replicas as f64)
    }

    /// The same of a link's bandwidth.
    pub fn fullness_of_link(&self, id: LinkId) -> f64 {
        let [inward, outward] =
            [LinkStat::BytesIn, LinkStat::BytesOut].map(|it| self.highest_rate(id, it));
        let fullness = 8.0 * inward.max(outward) / self.plan.links[id].bandwidth.0 as f64;
        // A fault may have narrowed it.
        fullness.max(f64::from(self.get(id, LinkStat::Transfers) > 0.0) * 1e-6)
    }

    /// A total per second over the busiest twentieth of the run, or with no series over all of it.
    pub fn highest_rate<I: Measured>(&self, id: I, stat: I::Stat) -> f64 {
        self.twentieths().map(|span| self.rate_or_mean(id, stat, &span)).fold(0.0, f64::max)
    }

    pub fn twentieths(&self) -> impl Iterator<Item = Range<Time>> + use<> {
        let length = self.end().0 / 20;
        (0..20).map(move |nth| Time(length * nth)..Time(length * (nth + 1)))
    }

    /// A total per second over a span, or with no series over the whole run.
    pub fn rate_or_mean<I: Measured>(&self, id: I, stat: I::Stat, span: &Range<Time>) -> f64 {
        let overall = || self.get(id, stat) / self.end().as_seconds();
        self.rate(id.metric(stat), span).unwrap_or_else(overall)
    }

    /// When the most items were pending, if the series show it.
    pub fn time_of_peak(&self) -> Option<Time> {
        let series = self.series(Metric::Items(None, ItemStat::PendingMax))?;
        let top = series.values.iter().position(|&it| it == self.outcome.metric("pending.max"))?;
        Some(Time(series.step.0 * top as u64))
    }

    pub fn worst_time(&self) -> Time {
        self.time_of_peak().unwrap_or(Time::ZERO)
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

    /// The plan with the values that were in force at that time.
    pub fn plan_at(&self, time: Time) -> Plan {
        self.outcome.history.plan_at(self.plan, time)
    }

    /// A fault or rule that began, and that computes how many replicas or slots a worker has.
    pub fn scaler(&self, worker: WorkerId) -> Option<TriggerId> {
        let scales = |change: &Change| {
            change.part == Part::Worker(worker)
                && matches!(change.to, Setting::Formula(_))
                && ["replicas", "concurrency"]
                    .contains(&Worker::default().keys()[change.field.0].names[0])
        };
        let mut scalers =
            self.plan.triggers.entries().filter(|(_, it)| it.changes.iter().any(scales));
        scalers.find(|&(id, _)| self.active(id).is_some()).map(|(id, _)| id)
    }

    /// The few with the highest score above zero, the highest first.
    pub fn top<I: Copy>(ids: impl Iterator<Item = I>, score: impl Fn(I) -> f64) -> Vec<I> {
        let (mut all, mut scores) = (Vec::new(), Vec::new());
        for id in ids {
            all.push(id);
            scores.push(score(id));
        }
        highest(&scores).into_iter().map(|position| all[position]).collect()
    }
}

/// Apart from [`Evidence::top`], so that its many callers share one copy of the sort.
fn highest(scores: &[f64]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..scores.len()).filter(|&at| scores[at] > 0.0).collect();
    positions.order_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    positions.truncate(3);
    positions
}

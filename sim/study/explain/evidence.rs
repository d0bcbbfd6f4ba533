//! Typed questions to one variant's plan, figures, timeline and series.

use std::ops::Range;

use indexmap::IndexMap;

use crate::metric::*;
use crate::plan::{Change, Keyed, Part, Plan, Setting, Worker};
use crate::study::Outcome;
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
    /// not known here, and keep those of the file, except for the replicas at the end.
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
        for id in
            self.plan.workers.ids().filter(|&id| time >= self.end() && self.scaler(id).is_some())
        {
            plan.workers[id].replicas = self.get(id, WorkerStat::Replicas) as u64;
        }
        plan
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
    positions.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    positions.truncate(3);
    positions
}

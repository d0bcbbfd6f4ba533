//! Readings taken at fixed times: meters' samples, windows of metrics and display series. The flow
//! of items does nothing for them; each is the difference between two readings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::engine::Engine;
use crate::kernel::Map;
use crate::metric::{Metric, Series, Shape};
use crate::model::ledger::Cover;
use crate::model::usage::Term;
use crate::plan::{self, Formula, Plan, Setting, Window};
use crate::units::*;

/// Meters come first, so that a window which ends with a period sees its bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Meter(MeterId),
    Probe(ProbeId),
    Series,
    Trend,
    Relapse,
}

/// A window that is open on a metric. Probes have the first ones, and series the rest.
#[derive(Clone, Copy, Debug)]
struct Frame {
    cover: Cover,
    metric: Metric,
    opened: Time,
    /// Totals at that time: the metric's, or those whose ratio it is.
    base: (f64, f64),
    /// The highest level before the metric's last cut.
    peak: u64,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    cover: Cover,
    metric: Metric,
    window: Window,
    /// What its closed windows have given.
    result: Option<f64>,
}

#[derive(Default)]
pub struct Observer {
    tasks: BinaryHeap<Reverse<(Time, Task)>>,
    /// The plan's, and then a twin of each that a rule reads, if that counts other items.
    probes: List<ProbeId, Probe>,
    twins: Map<ProbeId, ProbeId>,
    frames: Vec<Option<Frame>>,
    /// The open frames on each peak, which must all hear of a cut.
    on_peak: Map<(Cover, Metric), Vec<usize>>,
    pub series: Vec<Series>,
    /// Each queue's depth and sends, half way through the run and nine tenths of the way.
    pub trends: Vec<Vec<(u64, u64)>>,
    /// Meters whose usage was null.
    pub blind: Map<MeterId, ()>,
}

impl Observer {
    pub fn next_time(&self) -> Time {
        self.tasks.peek().map_or(Time::NEVER, |Reverse((time, _))| *time)
    }

    pub fn probe(&self, cover: Cover, id: ProbeId) -> ProbeId {
        if cover == Cover::All { *self.twins.get(&id).unwrap_or(&id) } else { id }
    }

    /// Makes the twins that a rule's formula needs.
    fn add_twins(&mut self, plan: &Plan, formula: &Formula) {
        for &metric in formula.terms() {
            match metric {
                Metric::Custom(id) => self.add_twins(plan, &plan.custom[id].formula),
                Metric::Probe(id) if matches!(self.probes[id].metric, Metric::Items(..)) => {
                    let twin = Probe { cover: Cover::All, ..self.probes[id] };
                    self.twins.entry(id).or_insert_with(|| self.probes.push(twin));
                }
                _ => {}
            }
        }
    }

    pub fn add(&mut self, at: Time, task: Task) {
        self.tasks.push(Reverse((at, task)));
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn start_observing(&mut self) {
        let (observer, duration) = (&mut self.control.observer, self.plan.duration);
        for (id, meter) in self.meters.entries().filter(|(_, meter)| meter.spec.enabled) {
            observer.add(meter.next_tick(), Task::Meter(id));
        }
        for &plan::Probe { metric, window, .. } in self.plan.probes.iter() {
            observer.probes.push(Probe { cover: Cover::Measured, metric, window, result: None });
        }
        if self.plan.measured.start > Time::ZERO || self.plan.measured.end < Time::ZERO + duration {
            for trigger in self.plan.triggers.iter() {
                let values = trigger.changes.iter().filter_map(|change| match &change.to {
                    Setting::Formula(formula) => Some(formula),
                    Setting::Value(_) => None,
                });
                trigger.when.iter().chain(values).for_each(|it| observer.add_twins(&self.plan, it));
            }
        }
        for id in observer.probes.ids() {
            let window = observer.probes[id].window;
            let opens = if let Window::Between(from, _) = window { from } else { Time::ZERO };
            observer.add(opens, Task::Probe(id));
        }
        let step = Span(duration.0.div_ceil(self.options.buckets.max(1) as u64).max(1));
        let series = |&metric| Series { metric, step, values: Vec::new() };
        observer.series = self.options.series.iter().map(series).collect();
        observer.frames = vec![None; observer.probes.len() + observer.series.len()];
        if !observer.series.is_empty() {
            observer.add(Time::ZERO, Task::Series);
        }
        observer.add(Time::ZERO + duration.scaled(0.5), Task::Trend);
        observer.add(Time::ZERO + duration.scaled(0.9), Task::Trend);
        self.read_meters(Term::rebase);
    }

    /// Takes the readings that are due. Nothing happens from now until `quiet_until`.
    pub(super) fn observe(&mut self, quiet_until: Time) {
        while self.control.observer.next_time() <= self.now
            && let Some(Reverse((_, task))) = self.control.observer.tasks.pop()
        {
            let next = match task {
                Task::Meter(id) => {
                    self.read_meter(id, Term::accrue);
                    self.meters[id].tick(self.now);
                    self.meters[id].next_tick()
                }
                Task::Probe(id) => self.turn_probe(id, quiet_until),
                Task::Series => self.turn_series(),
                Task::Relapse => match self.look_for_relapse() {
                    Some(next) => next,
                    None => continue,
                },
                Task::Trend => {
                    let trend = self.queues.iter().map(|it| (it.depth.level(), it.counts.sends));
                    self.control.observer.trends.push(trend.collect());
                    continue;
                }
            };
            self.control.observer.add(next, task);
        }
    }

    /// Closes a probe's window or opens its next, and returns when it must turn again.
    fn turn_probe(&mut self, id: ProbeId, quiet_until: Time) -> Time {
        let Probe { cover, metric, window, result: before } = self.control.observer.probes[id];
        let was_open = self.control.observer.frames[id.index()].is_some();
        let result = match window {
            Window::Recent(_) => self.frame_value(id.index()),
            _ => self.read_probe(id),
        };
        self.control.observer.probes[id].result = result;
        self.close_frame(id.index());
        let span = match window {
            Window::Between(..) if was_open => return Time::NEVER,
            Window::Between(from, until) => until - from,
            Window::Peak(span) | Window::Recent(span) => span,
        };
        self.open_frame(id.index(), cover, metric);
        self.events += u64::from(!matches!(window, Window::Between(..)));
        // Idle windows all read the same, so once one has been seen the rest are passed over.
        let is_settled = match window {
            Window::Peak(_) => result.is_some(),
            Window::Recent(_) => was_open && result == before && result.is_none_or(|it| it == 0.0),
            Window::Between(..) => false,
        };
        let is_total = metric.stat().is_some_and(|stat| stat.shape == Shape::Total);
        let idle = (quiet_until - self.now).0 / span.0.max(1);
        let is_still = match metric {
            Metric::Link(..) => self.transfers.is_empty(),
            _ => !self.drifts(metric),
        };
        let skipped = if is_settled && is_total && is_still { idle } else { 0 };
        if self.events > self.options.limits.max_events {
            self.stop_for_events();
        }
        self.now + Span(span.0.saturating_mul(skipped + 1))
    }

    pub(super) fn read_probe(&mut self, id: ProbeId) -> Option<f64> {
        let Probe { window, result: closed, .. } = self.control.observer.probes[id];
        let Some(Frame { metric, opened, .. }) = self.control.observer.frames[id.index()] else {
            return closed;
        };
        match window {
            Window::Between(..) => self.frame_value(id.index()),
            Window::Recent(_) => closed,
            Window::Peak(span) => {
                let shape = metric.stat()?.shape;
                let latest = self.frame_value(id.index());
                // Part of a window can only understate a total or a peak; it may overstate a mean.
                let latest = match shape {
                    Shape::Total => latest.map(|total| total / span.as_seconds()),
                    Shape::Mean if self.now - opened < span => None,
                    _ => latest,
                };
                closed.into_iter().chain(latest).reduce(f64::max)
            }
        }
    }

    pub(super) fn turn_series(&mut self) -> Time {
        let first = self.control.observer.probes.len();
        let mut next = Time::NEVER;
        for position in 0..self.control.observer.series.len() {
            let frame = self.control.observer.frames[first + position];
            if frame.is_some_and(|frame| frame.opened < self.now) {
                let value = self.frame_value(first + position);
                self.control.observer.series[position].values.push(value);
            }
            let Series { metric, step, .. } = self.control.observer.series[position];
            self.close_frame(first + position);
            self.open_frame(first + position, Cover::Measured, metric);
            next = self.now + step;
        }
        next
    }

    fn open_frame(&mut self, index: usize, cover: Cover, metric: Metric) {
        let mut frame = Frame { cover, metric, opened: self.now, base: (0.0, 0.0), peak: 0 };
        match (metric, metric.stat().map(|stat| stat.shape)) {
            (_, Some(Shape::Total)) => frame.base.0 = self.read(cover, metric).unwrap_or_default(),
            (_, Some(Shape::Mean)) => frame.base = self.ratio(cover, metric).unwrap_or_default(),
            (_, Some(Shape::Peak)) => {
                let (peak, level) = self.peak(cover, metric);
                let highest = peak.recent().max(level);
                peak.cut(level);
                let Observer { frames, on_peak, .. } = &mut self.control.observer;
                let others = on_peak.entry((cover, metric)).or_default();
                for &other in others.iter() {
                    frames[other].iter_mut().for_each(|frame| frame.peak = frame.peak.max(highest));
                }
                others.push(index);
            }
            (Metric::Items(source, stat), _) if let Some((timing, _)) = stat.timing() => {
                self.ledger.watch(index, cover, source, timing);
            }
            _ => {}
        }
        self.control.observer.frames[index] = Some(frame);
    }

    fn close_frame(&mut self, index: usize) {
        let Some(frame) = self.control.observer.frames[index].take() else { return };
        self.ledger.unwatch(index);
        if let Some(frames) = self.control.observer.on_peak.get_mut(&(frame.cover, frame.metric)) {
            frames.retain(|&other| other != index);
        }
    }

    fn frame_value(&mut self, index: usize) -> Option<f64> {
        let Frame { cover, metric, base, peak: earlier, .. } = self.control.observer.frames[index]?;
        match (metric, metric.stat()?.shape) {
            (_, Shape::Total) => Some(self.read(cover, metric)? - base.0),
            (_, Shape::Mean) => {
                let (above, below) = self.ratio(cover, metric)?;
                (below > base.1).then(|| (above - base.0) / (below - base.1))
            }
            (_, Shape::Peak) => {
                let (peak, level) = self.peak(cover, metric);
                Some(earlier.max(peak.recent()).max(level) as f64)
            }
            (Metric::Items(_, stat), Shape::Latency) => {
                self.ledger.watched(index)?.statistic(stat.timing()?.1)
            }
            _ => self.read(cover, metric),
        }
    }
}

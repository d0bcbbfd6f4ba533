//! Windows that are open on metrics, for probes and for display series.

use super::{Observer, Reading, View};
use crate::engine::{Options, System};
use crate::kernel::Map;
use crate::metric::{Metric, Series, Shape};
use crate::model::ledger::ItemScope;
use crate::plan::{self, Formula, Plan, Setting, Window};
use crate::units::*;

/// A window that is open on a metric. Probes have the first ones, and then series. Next are those of
/// sliding probes, which have several open, and last those of tracks.
#[derive(Clone, Copy, Debug)]
struct Frame {
    scope: ItemScope,
    metric: Metric,
    opened: Time,
    /// Totals at that time: the metric's, or those whose ratio it is.
    base: (f64, f64),
    /// The highest level before the metric's last cut.
    peak: u64,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    scope: ItemScope,
    metric: Metric,
    window: Window,
    /// What its closed windows have given.
    result: Option<f64>,
    /// The first of its frames, if it slides.
    frames: usize,
    /// The plan's probe that it is, or stands in for.
    original: ProbeId,
}

#[derive(Clone, Default)]
pub(super) struct Windows {
    /// The plan's, and then one over all items for each that a rule reads, if that is different.
    probes: List<ProbeId, Probe>,
    for_rules: Map<ProbeId, ProbeId>,
    frames: Vec<Option<Frame>>,
    /// The open frames on each peak, which must all hear of a cut.
    on_peak: Map<(ItemScope, Metric), Vec<usize>>,
    pub series: Vec<Series>,
}

impl Windows {
    pub fn new(plan: &Plan, options: &Options) -> Windows {
        let probe = |(original, &plan::Probe { metric, window, .. })| Probe {
            original,
            scope: ItemScope::Measured,
            metric,
            window,
            result: None,
            frames: 0,
        };
        let step = Span(plan.duration.0.div_ceil(options.buckets.max(1) as u64).max(1));
        let series =
            options.series.iter().map(|&metric| Series { metric, step, values: Vec::new() });
        let (probes, series) = (plan.probes.entries().map(probe).collect(), series.collect());
        let mut windows = Windows { probes, series, ..Windows::default() };
        if plan.measured != (Time::ZERO..Time::ZERO + plan.duration) {
            for trigger in plan.triggers.iter() {
                let values = trigger.changes.iter().filter_map(|change| match &change.to {
                    Setting::Formula(formula) => Some(formula),
                    Setting::Value(_) => None,
                });
                trigger.when.iter().chain(values).for_each(|it| windows.add_for_rule(plan, it));
            }
            plan.signals.iter().for_each(|it| windows.add_for_rule(plan, it));
        }
        windows.frames = vec![None; windows.probes.len() + windows.series.len()];
        for probe in windows.probes.iter_mut() {
            if let Window::Sliding { span, step, .. } = probe.window {
                probe.frames = windows.frames.len();
                windows.frames.resize(probe.frames + span.0.div_ceil(step.0) as usize, None);
            }
        }
        windows
    }

    fn add_for_rule(&mut self, plan: &Plan, formula: &Formula) {
        for &metric in formula.terms() {
            match metric {
                Metric::Custom(id) => self.add_for_rule(plan, &plan.custom[id].formula),
                Metric::Probe(id) if matches!(self.probes[id].metric, Metric::Items(..)) => {
                    let probe = Probe { scope: ItemScope::All, ..self.probes[id] };
                    self.for_rules.entry(id).or_insert_with(|| self.probes.push(probe));
                }
                _ => {}
            }
        }
    }

    pub fn first_readings(&self) -> impl Iterator<Item = (Time, Reading)> {
        let probes = self.probes.entries().map(|(id, probe)| match probe.window {
            Window::Between(from, _) | Window::Sliding { from, .. } => (from, Reading::Probe(id)),
            Window::Peak(_) | Window::Recent(_) => (Time::ZERO, Reading::Probe(id)),
        });
        probes.chain(self.series.first().map(|_| (Time::ZERO, Reading::Series)))
    }

    pub fn add_frame(&mut self) -> usize {
        self.frames.push(None);
        self.frames.len() - 1
    }

    pub fn is_open(&self, frame: usize) -> bool {
        self.frames[frame].is_some()
    }

    pub fn original(&self, id: ProbeId) -> ProbeId {
        self.probes[id].original
    }

    pub fn repeats(&self, id: ProbeId) -> bool {
        !matches!(self.probes[id].window, Window::Between(..))
    }
}

impl Observer {
    /// Closes a probe's window or opens its next, and returns when it must turn again.
    pub(super) fn turn_probe(&mut self, system: &System, id: ProbeId, quiet_until: Time) -> Time {
        let Probe { scope, metric, window, result: before, .. } = self.windows.probes[id];
        let (view, was_open) = (View::new(system, self), self.windows.frames[id.index()].is_some());
        let result = match window {
            Window::Sliding { from, span, step } => {
                return self.slide(system, id, from, span, step);
            }
            Window::Recent(_) => view.frame_value(id.index()),
            Window::Between(..) | Window::Peak(_) => view.probe_value(id),
        };
        self.windows.probes[id].result = result;
        self.close_frame(system, id.index());
        let span = match window {
            Window::Between(..) if was_open => return Time::NEVER,
            Window::Between(from, until) => until - from,
            Window::Peak(span) | Window::Recent(span) | Window::Sliding { span, .. } => span,
        };
        self.open_frame(system, id.index(), scope, metric);
        // Idle windows all read the same, so once one has been seen the rest are passed over.
        let is_settled = match window {
            Window::Peak(_) => result.is_some(),
            Window::Recent(_) => was_open && result == before && result.is_none_or(|it| it == 0.0),
            Window::Between(..) | Window::Sliding { .. } => false,
        };
        let is_total = metric.stat().is_some_and(|stat| stat.shape == Shape::Total);
        let is_still = match metric {
            Metric::Link(..) => !system.shared.has_transfers(),
            _ => !system.cx.plan.drifts(metric),
        };
        let idle = (quiet_until - system.cx.now).0 / span.0.max(1);
        let skipped = if is_settled && is_total && is_still { idle } else { 0 };
        system.cx.now + Span(span.0.saturating_mul(skipped + 1))
    }

    /// Closes the window that ends now and opens the one that begins, where there is one.
    fn slide(&mut self, system: &System, id: ProbeId, from: Time, span: Span, step: Span) -> Time {
        let (Probe { scope, metric, frames, .. }, now) = (self.windows.probes[id], system.cx.now);
        let frame = |since: u64| frames + (since / step.0 % span.0.div_ceil(step.0)) as usize;
        let (began, ended) = ((now - from).0, (now - from).0.checked_sub(span.0));
        if let Some(index) = ended.filter(|it| it.is_multiple_of(step.0)).map(frame) {
            self.windows.probes[id].result = View::new(system, self).frame_value(index);
            self.close_frame(system, index);
        }
        if began.is_multiple_of(step.0) {
            self.open_frame(system, frame(began), scope, metric);
        }
        let wait = |since: u64| step.0 - since % step.0;
        now + Span(wait(began).min(ended.map_or_else(|| span.0 - began, wait)))
    }

    pub(super) fn turn_series(&mut self, system: &System) -> Time {
        let (now, first) = (system.cx.now, self.windows.probes.len());
        for position in 0..self.windows.series.len() {
            if self.windows.frames[first + position].is_some_and(|frame| frame.opened < now) {
                let value = View::new(system, self).frame_value(first + position);
                self.windows.series[position].values.push(value);
            }
            self.close_frame(system, first + position);
            self.open_frame(
                system,
                first + position,
                ItemScope::Measured,
                self.windows.series[position].metric,
            );
        }
        self.windows.series.first().map_or(Time::NEVER, |series| now + series.step)
    }

    pub(super) fn open_frame(
        &mut self,
        system: &System,
        index: usize,
        scope: ItemScope,
        metric: Metric,
    ) {
        let view = View::new(system, self);
        let mut frame = Frame { scope, metric, opened: view.now, base: (0.0, 0.0), peak: 0 };
        match (metric, metric.stat().map(|stat| stat.shape)) {
            (_, Some(Shape::Total)) => frame.base.0 = view.read(scope, metric).unwrap_or_default(),
            (_, Some(Shape::Mean)) => frame.base = view.ratio(scope, metric),
            (_, Some(Shape::Peak)) => {
                let (peak, level) = view.peak(scope, metric);
                let highest = peak.recent().max(level);
                peak.cut(level);
                let Windows { frames, on_peak, .. } = &mut self.windows;
                let others = on_peak.entry((scope, metric)).or_default();
                for &other in others.iter() {
                    frames[other].iter_mut().for_each(|frame| frame.peak = frame.peak.max(highest));
                }
                others.push(index);
            }
            (Metric::Items(source, stat), _) if let Some((timing, _)) = stat.timing() => {
                system.cx.ledger.watch(index, scope, source, timing);
            }
            _ if let Some(responses) = view.responses(metric) => responses.watch(index),
            _ => {}
        }
        self.windows.frames[index] = Some(frame);
    }

    pub(super) fn close_frame(&mut self, system: &System, index: usize) {
        let Some(frame) = self.windows.frames[index].take() else { return };
        if let Metric::Items(source, _) = frame.metric {
            system.cx.ledger.unwatch(index, source);
        }
        View::new(system, self).responses(frame.metric).inspect(|it| it.unwatch(index));
        if let Some(frames) = self.windows.on_peak.get_mut(&(frame.scope, frame.metric)) {
            frames.retain(|&other| other != index);
        }
    }
}

impl View<'_, '_> {
    pub(super) fn read_probe(&self, scope: ItemScope, id: ProbeId) -> Option<f64> {
        let for_rules =
            self.observer.windows.for_rules.get(&id).filter(|_| scope == ItemScope::All);
        self.probe_value(*for_rules.unwrap_or(&id))
    }

    fn probe_value(&self, id: ProbeId) -> Option<f64> {
        let Probe { window, result: closed, .. } = self.observer.windows.probes[id];
        let Some(Frame { metric, opened, .. }) = self.observer.windows.frames[id.index()] else {
            return closed;
        };
        match window {
            Window::Between(..) => self.frame_value(id.index()),
            Window::Recent(_) | Window::Sliding { .. } => closed,
            Window::Peak(span) => {
                let latest = self.frame_value(id.index());
                // Part of a window can only understate a total or a peak; it may overstate a mean.
                let latest = match metric.stat()?.shape {
                    Shape::Total => latest.map(|total| total / span.as_seconds()),
                    Shape::Mean if self.now - opened < span => None,
                    _ => latest,
                };
                closed.into_iter().chain(latest).reduce(f64::max)
            }
        }
    }

    pub(super) fn frame_value(&self, index: usize) -> Option<f64> {
        let Frame { scope, metric, base, peak: earlier, .. } = self.observer.windows.frames[index]?;
        match (metric, metric.stat()?.shape) {
            (_, Shape::Total) => Some(self.read(scope, metric)? - base.0),
            (_, Shape::Mean) => {
                let (above, below) = self.ratio(scope, metric);
                (below > base.1).then(|| (above - base.0) / (below - base.1))
            }
            (_, Shape::Peak) => {
                let (peak, level) = self.peak(scope, metric);
                Some(earlier.max(peak.recent()).max(level) as f64)
            }
            (Metric::Items(source, stat), Shape::Latency) => {
                self.system.cx.ledger.watched(index, source)?.statistic(stat.timing()?.1)
            }
            (_, Shape::Latency) => {
                self.responses(metric)?.watched(index)?.statistic(metric.stat()?.thousandths())
            }
            _ => self.read(scope, metric),
        }
    }
}

//! Stops a run that would never end or would not fit in memory, and says why.

use std::sync::atomic::Ordering::Relaxed;

use super::clock::Action;
use super::flow::ReplicaId;
use super::{Engine, Item, Progress, StageId};
use crate::kernel::Map;
use crate::plan::Part;
use crate::units::{Span, Time, format};

/// All items and replicas together may make this many times the hops that one may.
const CROWD: u64 = 100;

/// Something that could go round and round while no time passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hopper {
    Item(Item),
    Replica(ReplicaId),
    Part(Part),
}

#[derive(Debug, Default)]
pub struct Hops {
    instant: Time,
    count: u64,
    /// Kept only once `count` is suspicious.
    by_hopper: Map<Hopper, u64>,
    cycle: Map<Part, ()>,
}

impl Engine<'_> {
    #[inline]
    pub(super) fn hop_item(&mut self, stage: StageId, at: Part) {
        self.hop(Hopper::Item(self.ledger[stage].item()), at);
    }

    /// Counts a move that may take no time, and so could be part of an endless loop.
    #[inline]
    pub(super) fn hop(&mut self, hopper: Hopper, at: Part) {
        let same_instant = std::mem::replace(&mut self.hops.instant, self.now) == self.now;
        self.hops.count = if same_instant { self.hops.count + 1 } else { 1 };
        if self.hops.count > self.options.limits.max_hops {
            self.suspect_loop(hopper, at);
        }
        if self.ledger.live() > self.options.limits.max_live {
            self.stop_for_live();
        }
    }

    #[cold]
    fn suspect_loop(&mut self, hopper: Hopper, at: Part) {
        let (hops, most) = (&mut self.hops, self.options.limits.max_hops);
        if hops.count == most + 1 {
            hops.by_hopper.clear();
            hops.cycle.clear();
        }
        let count = hops.by_hopper.entry(hopper).or_default();
        *count += 1;
        let left =
            most.saturating_sub(*count).min(most.saturating_mul(CROWD).saturating_sub(hops.count));
        // The cycle is named from the last hops alone.
        if left <= most / 100 {
            hops.cycle.insert(at, ());
        }
        if left == 0 {
            let mut cycle: Vec<_> = hops.cycle.keys().map(|&part| self.plan.path(part)).collect();
            cycle.sort();
            cycle.dedup();
            self.stop(format!(
                "a loop that takes no time, or a fan-out that keeps growing, made over {} hops at \
                 one instant, in the cycle through {}; give it some work, a backoff or a limit",
                format::count(most as f64),
                cycle.join(", ")
            ));
        }
    }

    #[inline(always)]
    pub(super) fn check_live(&mut self) {
        if self.ledger.copies() > self.options.limits.max_live {
            self.stop_for_live();
        }
    }

    #[cold]
    pub(super) fn stop_for_live(&mut self) {
        if self.stopped.is_some() {
            return;
        }
        let queues = self.queues.entries().map(|(id, it)| (it.holding(), Part::Queue(id)));
        let tables = self.tables.entries().map(|(id, it)| (it.rows.entries(), Part::Table(id)));
        let routes = self.requests_by_route().into_iter().map(|(id, n)| (n, Part::Route(id)));
        let fullest = queues.chain(tables).chain(routes).max_by_key(|(held, _)| *held);
        let place = fullest.map(|(_, part)| format!("; most are in {}", self.plan.path(part)));
        self.stop(format!(
            "more than {} items and copies were live at once (--max-live){}",
            self.options.limits.max_live,
            place.unwrap_or_default()
        ));
    }

    #[cold]
    pub(super) fn stop_for_events(&mut self) {
        let busiest = self.plan.components().max_by_key(|&part| self.activity(part));
        let place = busiest.map(|part| format!("; the busiest part is {}", self.plan.path(part)));
        self.stop(format!(
            "the run passed {} events (--max-events){}",
            self.options.limits.max_events,
            place.unwrap_or_default()
        ));
    }

    #[cold]
    pub(super) fn stop(&mut self, reason: String) {
        self.stopped.get_or_insert_with(|| format!("at {}, {reason}", Span(self.now.0)));
        self.defer(Action::Halt);
    }

    pub(super) fn report_progress(&mut self) {
        let Some(progress) = &self.options.progress else { return };
        let share = if self.is_over() { 1.0 } else { self.now.0 as f64 / self.end().0 as f64 };
        let done = (share * Progress::PER_RUN as f64) as u64;
        if done > self.control.progress {
            progress.done.fetch_add(done - self.control.progress, Relaxed);
            self.control.progress = done;
        }
        if progress.cancelled.load(Relaxed) && !self.is_over() {
            self.stop("the run was interrupted".into());
        }
    }
}

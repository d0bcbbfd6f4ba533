//! The passing of time: which comes next of events, readings and faults.

use std::sync::atomic::Ordering::Relaxed;

use super::limit::Stop;
use super::observe::View;
use super::{Engine, Progress};
use crate::units::*;

/// Limits and progress are looked at after at most this many events.
const BATCH: u64 = 1 << 16;

impl<'a> Engine<'a> {
    pub fn now(&self) -> Time {
        self.system.cx.now
    }

    /// Whether the run has reached its end or a limit.
    pub fn is_over(&self) -> bool {
        self.system.cx.is_over()
    }

    /// When something will next happen, or else the end of the run.
    pub fn next_time(&mut self) -> Time {
        let (control, cx) = (self.next_control(), &mut self.system.cx);
        if cx.has_deferred() { cx.now } else { cx.next_event().min(control).min(cx.end()) }
    }

    /// Handles everything that is due up to and including `until`, but stops short as soon as
    /// there is a notice for live code.
    pub fn run_until(&mut self, until: Time) {
        let end = self.system.cx.end();
        let until = until.clamp(self.now(), end);
        let limit = (until + Span(1)).min(end);
        let is_stepwise = self.system.cx.is_traced() || self.system.compute.has_handlers();
        while !self.system.cx.is_stopped() {
            let control = self.next_control();
            if control > self.now() {
                self.system.settle();
                self.system.flush_trace();
            }
            if self.system.live.has_notices() {
                return;
            }
            let event = self.system.cx.next_event();
            let next = control.min(event);
            if self.system.cx.is_stopped() {
                return;
            }
            if let Some(changed) = (next > self.now()).then(|| self.look(next.min(until))).flatten()
            {
                self.note_conditions(changed);
                continue;
            }
            if next >= limit {
                self.system.cx.now = until;
                return;
            }
            if control <= event {
                self.system.cx.now = control;
                self.run_control(event.min(limit));
            } else {
                let (limit, most) = (control.min(limit), if is_stepwise { 1 } else { BATCH });
                match self.system.broker.has_limits() {
                    true => self.run_events::<true>(limit, most),
                    false => self.run_events::<false>(limit, most),
                }
            }
            if self.system.cx.guard.is_due_for_weighing() {
                self.system.has_memory_for(0, None);
            }
            self.report_progress();
        }
    }

    fn next_control(&self) -> Time {
        self.observer.next_time().min(self.system.control.next_time())
    }

    /// Takes the readings due now, and then lets faults and rules act. No event is due before
    /// `quiet_until`.
    fn run_control(&mut self, quiet_until: Time) {
        let (control, now) = (&self.system.control, self.now());
        self.observe(if control.conditions_drift() {
            now
        } else {
            quiet_until.min(control.next_time())
        });
        if self.system.control.next_time() == now {
            self.run_agenda();
        }
    }

    pub(super) fn observe(&mut self, quiet_until: Time) {
        let windows =
            self.observer.observe(&self.system, quiet_until, |id| self.lookout.note_probe(id));
        self.system.cx.count_events(windows);
    }

    /// The loop in which nearly all time is spent. Without `LIMITS`, a queue that has some is only slower.
    #[inline(never)]
    fn run_events<const LIMITS: bool>(&mut self, limit: Time, most: u64) {
        let guard = &self.system.cx.guard;
        let quota = most.min(guard.limits.max_events.saturating_sub(guard.events));
        if quota == 0 {
            return self.system.cx.stop(Stop::MaxEvents);
        }
        // A countdown is all that an event pays for limits and conditions.
        let is_watching = self.system.control.is_watching() || self.observer.awaits_recovery();
        let stride = if is_watching { 1 } else { quota };
        let (mut left, end) = (stride, guard.events + quota);
        loop {
            let system = &mut self.system;
            let (step, event) = (system.cx.task_timers.next_turn(), system.cx.calendar.next_turn());
            if step.is_before(event) {
                if step.time >= limit {
                    break;
                }
                system.cx.now = step.time;
                let task = system.cx.task_timers.fire(step);
                system.on_task_timer::<LIMITS>(task);
            } else {
                if event.time >= limit {
                    break;
                }
                system.cx.now = event.time;
                let event = system.cx.calendar.fire(event);
                system.on_event::<LIMITS>(event);
            }
            if system.cx.has_deferred() {
                system.settle();
                if system.cx.is_stopped() {
                    left -= 1;
                    break;
                }
            }
            left -= 1;
            if left == 0 {
                system.cx.guard.events += stride;
                if system.cx.guard.events >= end || self.has_news(limit) {
                    return;
                }
                left = stride;
            }
        }
        self.system.cx.guard.events += stride - left;
    }

    /// Whether a condition has changed, if the instant is over.
    #[inline(never)]
    fn has_news(&mut self, limit: Time) -> bool {
        let next = self.system.cx.next_event();
        (next > self.now() && next < limit) && self.look(next).is_some()
    }

    /// The instant is over, and nothing happens before `next`. Notes a recovery, and finds a time
    /// up to `next` by which a watched condition has changed.
    fn look(&mut self, next: Time) -> Option<Time> {
        self.observer.look_for_recovery(&self.system);
        if !self.system.control.is_watching() {
            return None;
        }
        self.system.take_changed(|part| self.lookout.note_part(part));
        self.lookout.change_by(View::new(&self.system, &self.observer), next)
    }

    /// Moves time to the first change of a condition, which is no later than `by`.
    fn note_conditions(&mut self, by: Time) {
        self.system.cx.now = self.lookout.first_change(self.view(), by);
        let watched = self.lookout.suspects().iter();
        let states: Vec<_> = watched.map(|&id| (id, self.view().conditions_hold(id))).collect();
        for (id, holds) in states {
            self.system.control.note_condition(self.system.cx.now, id, holds);
        }
    }

    #[inline(always)]
    pub(super) fn view(&self) -> View<'_, 'a> {
        View::new(&self.system, &self.observer)
    }

    pub(super) fn report_progress(&mut self) {
        let (Some(progress), cx) = (&self.options.progress, &mut self.system.cx) else { return };
        let share = if cx.is_over() { 1.0 } else { cx.now.0 as f64 / cx.end().0 as f64 };
        let done = (share * Progress::PER_RUN as f64) as u64;
        if done > self.progress {
            progress.done.fetch_add(done - self.progress, Relaxed);
            self.progress = done;
        }
        if progress.cancelled.load(Relaxed) && !cx.is_over() {
            cx.stop(Stop::Other("the run was interrupted".into()));
        }
    }
}

//! A queue that sets aside what finds every consumer busy, and offers it again later.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::kernel::Purpose;
use crate::units::Span;

impl Queue {
    /// The first wait, if it is one line that pushes its copies to consumers.
    #[inline(always)]
    pub(super) fn busy_backoff(&self) -> Option<Span> {
        let is_apt = || {
            !self.is_polled
                && !self.backlog.is_in_lines()
                && !self.is_forwarding
                && !self.is_member()
        };
        self.spec.busy.backoff.filter(|_| is_apt() && self.spec.partitions.is_none())
    }

    /// Call when it has given out all that it can. A consumer may yet come to have room at this instant.
    #[inline(always)]
    pub fn note_given_out(&mut self, cx: &mut Context) {
        if self.busy_backoff().is_some() && self.has_next() {
            cx.calendar.set_by(&mut self.busy_timer, cx.now);
        }
    }

    /// What is set aside still counts as waiting.
    pub fn set_rest_aside(&mut self, cx: &mut Context) {
        let Some(first) = self.busy_backoff().filter(|_| self.is_giving()) else { return };
        while let Some(message) = self.backlog.pop(false) {
            // A wait as long as all before it makes each twice the last. Without jitter, a burst would
            // come back all at once for ever.
            let age = cx.now - message.since;
            let Span(most) = Span(age.0.saturating_add(first.0)).min(self.spec.busy.cap);
            let lineage = cx.lineage(message.stage).copy(message.salt, 0).branch(age.0);
            let wait = Span(most - self.site.draw(Purpose::Delay, lineage).below(most / 2));
            let place = self.backlog.set_aside(message, self.label(cx, &message));
            self.reoffers.push(&mut cx.calendar, cx.now + wait, place);
        }
        self.choose_path();
    }

    pub fn on_reoffer(&mut self, cx: &mut Context) {
        let place = self.reoffers.fire(&mut cx.calendar, cx.now, |_| true);
        if place.is_some_and(|it| self.backlog.bring_back(it)) {
            cx.defer(Action::Wake(self.id));
        }
        self.choose_path();
    }
}

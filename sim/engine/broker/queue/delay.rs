//! Copies that are not yet due. A copy's `since` is its due time.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::model::backlog::Message;
use crate::model::ledger::{Item, StageId};
use crate::plan::Delayed;
use crate::units::*;

impl Queue {
    pub fn delay(&mut self, cx: &mut Context, mut message: Message) {
        message.since =
            self.spec.due_check.map_or(message.since, |it| { message.since }.round_up(it));
        self.delayed.insert(message.since, message);
        cx.calendar.set_by(&mut self.due_timer, message.since);
        if self.has_early() {
            cx.defer(Action::Wake(self.id));
        }
    }

    /// The first delayed copy, if it is due.
    pub fn on_due(&mut self, cx: &mut Context) -> Option<Message> {
        let due = self.delayed.pop_due(cx.now);
        cx.calendar.set(&mut self.due_timer, self.delayed.next_time());
        due
    }

    /// Whether it has copies for its consumers to keep until they are due.
    #[inline(always)]
    pub fn has_early(&self) -> bool {
        !self.delayed.is_empty() && self.is_giving() && self.has_keepers()
    }

    fn has_keepers(&self) -> bool {
        self.spec.delayed == Delayed::Consumer && !self.is_forwarding && !self.is_grouped()
    }

    /// Whether a delayed copy would be behind others on its way to a consumer. Under partitions it
    /// goes straight there, so that it holds none up.
    pub fn lines_up_delayed(&self) -> bool {
        self.has_keepers() && self.depth() > 0 && self.spec.partitions.is_none()
    }

    /// For a copy that is to wait in line, where its `since` is when it joined.
    pub fn note_due_time(&mut self, cx: &Context, message: &Message) {
        self.due_times.insert(key(cx, message), message.since);
        self.choose_path();
    }

    /// Returns a copy that has just been taken, or else delays it for a consumer to keep.
    #[inline(always)]
    pub fn unless_early(&mut self, cx: &mut Context, message: Message) -> Option<Message> {
        if self.due_times.is_empty() {
            return Some(message);
        }
        match self.take_due_time(cx, &message).filter(|&due| due > cx.now) {
            Some(due) => self.delay(cx, Message { since: due, ..message }),
            None => return Some(message),
        }
        None
    }

    #[cold]
    fn take_due_time(&mut self, cx: &Context, message: &Message) -> Option<Time> {
        let due = self.due_times.remove(&key(cx, message));
        // Any that are left are of copies that were dropped.
        if self.depth() == 0 {
            self.due_times.clear();
        }
        self.choose_path();
        due
    }

    pub fn pop_delayed(&mut self) -> Option<Message> {
        self.delayed.pop_due(Time::NEVER)
    }

    pub fn delayed(&self) -> impl Iterator<Item = &Message> {
        self.delayed.iter()
    }
}

/// A copy that is dropped leaves its due time behind, and its stage's id may be used again.
fn key(cx: &Context, message: &Message) -> (StageId, Item, u32) {
    (message.stage, cx.ledger[message.stage].item(), message.salt)
}

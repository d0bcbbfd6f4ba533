//! What a subsystem needs in order to be tested alone.

use std::sync::Arc;

use super::context::Context;
use super::event::Event;
use super::{Limits, StageId};
use crate::plan::Plan;
use crate::units::*;

pub fn context(plan: Plan) -> Context<'static> {
    Context::new(&Arc::new(Plan { duration: Span::HOUR, ..plan }), 1, Limits::default(), None)
}

/// A stage with one hold.
pub fn stage(cx: &mut Context) -> StageId {
    cx.ledger.open_without_item(cx.now, 0)
}

/// Moves the time on to the next timer, and fires it.
pub fn next_event(cx: &mut Context) -> Event {
    let turn = cx.calendar.next_turn();
    assert_ne!(turn.time, Time::NEVER, "no timer is set");
    cx.now = turn.time;
    cx.calendar.fire(turn)
}

pub fn at(seconds: u64) -> Time {
    Time::ZERO + Span::seconds(seconds)
}

pub fn fixed(seconds: u64) -> Dist {
    Dist::Fixed(Span::seconds(seconds).0)
}

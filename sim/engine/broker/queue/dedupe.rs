//! The messages that a queue has lately accepted, so that it can ignore one that is sent again.

use std::collections::VecDeque;

use super::Queue;
use crate::engine::context::Context;
use crate::kernel::Lookup;
use crate::model::backlog::Message;
use crate::model::ledger::Item;
use crate::units::Time;

#[derive(Clone, Default)]
pub(super) struct Recent {
    /// Until when each counts.
    until: Lookup<(Item, u32), Time>,
    in_order: VecDeque<((Item, u32), Time)>,
}

impl Recent {
    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        3 * self.in_order.len() * size_of::<((Item, u32), Time)>()
    }
}

impl Queue {
    /// Whether a send is to be ignored. If not, it is remembered.
    #[inline(never)]
    pub fn is_repeat(&mut self, cx: &Context, message: &Message) -> bool {
        let Some(window) =
            self.spec.dedupe.filter(|_| !message.is_call() && !self.is_taking_letter)
        else {
            return false;
        };
        let Recent { until, in_order } = &mut self.recent;
        while let Some((old, end)) = in_order.pop_front_if(|it| it.1 <= cx.now) {
            if until.get(&old) == Some(&end) {
                until.remove(&old);
            }
        }
        let key = cx.ledger.identity(message.stage);
        if until.get(&key).is_some_and(|&it| cx.now < it) {
            self.requests.more += 1;
            return true;
        }
        until.insert(key, cx.now + window);
        in_order.push_back((key, cx.now + window));
        false
    }
}

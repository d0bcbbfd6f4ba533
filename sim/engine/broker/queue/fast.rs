//! A fast queue's half of the moves in `compute::fast`. They come to the same as those in `delivery`,
//! less what such a queue cannot need. Without `LIMITS` they leave out leases and hosts too.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::protocol::{Acked, Delivery, ReplicaId};
use crate::model::backlog::Message;
use crate::plan::Order;
use crate::units::*;

impl Queue {
    /// Whether [`turn_over`](Self::turn_over) may be called.
    #[inline(always)]
    pub fn can_turn_over<const LIMITS: bool>(&self, now: Time) -> bool {
        let is_fast = match LIMITS {
            false => self.turns_over,
            true => {
                self.turns_over_within_limits && now < self.next_expiry && self.blocked.is_empty()
            }
        };
        is_fast && !self.backlog.has_returned()
    }

    /// Acknowledges a run that has finished. Returns the [footprint](Self::footprint) that this frees.
    #[inline(always)]
    pub fn note_finished<const LIMITS: bool>(
        &mut self,
        cx: &Context,
        done: &Delivery,
    ) -> Option<(QueueId, Bytes)> {
        self.counts.acks += u64::from(done.ack.is_none());
        if !LIMITS || done.ack.is_some() {
            return None;
        }
        self.end_lease(done);
        self.footprint(cx, done.message.stage)
    }

    /// Ends a delivery that has [finished](Self::note_finished), and gives out the next in its place.
    #[inline(always)]
    pub fn turn_over<const LIMITS: bool>(
        &mut self,
        cx: &mut Context,
        to: ReplicaId,
    ) -> Option<Delivery> {
        let Some(next) = self.backlog.pop_fresh(self.spec.order == Order::Lifo) else {
            self.in_flight -= 1;
            return None;
        };
        self.take_from_depth(cx.now, cx.ledger[next.stage].size);
        Some(self.give_out::<LIMITS>(cx, to, next))
    }

    /// Gives out a copy that has not had to wait.
    #[inline(always)]
    pub fn deliver_fast<const LIMITS: bool>(
        &mut self,
        cx: &mut Context,
        to: ReplicaId,
        message: Message,
    ) -> Delivery {
        self.in_flight += 1;
        self.give_out::<LIMITS>(cx, to, message)
    }

    #[inline(always)]
    fn give_out<const LIMITS: bool>(
        &mut self,
        cx: &mut Context,
        to: ReplicaId,
        message: Message,
    ) -> Delivery {
        let message =
            self.count_delivery(Message { deliveries: 0, counted: 0, crashes: 0, ..message });
        let is_leased = LIMITS && self.spec.lease != Span::FOREVER;
        let lease = is_leased.then(|| self.grant_lease(cx, to, message, false)).into();
        Delivery { lease, ..Delivery::new(self.id, message) }
    }

    /// A delivery's run is to start.
    #[inline(always)]
    pub fn note_started<const LIMITS: bool>(&mut self, delivery: Delivery) -> Delivery {
        let is_early = self.acks_early();
        if LIMITS && is_early {
            self.end_lease(&delivery);
        }
        self.counts.acks += u64::from(is_early);
        Delivery { ack: is_early.then_some(Acked::Accepted), ..delivery }
    }
}

//! Whether a queue takes a copy that is offered to it, and the senders that it keeps waiting.

use super::Queue;
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::{AttemptId, Blocker, Offer};
use crate::kernel::Purpose;
use crate::model::backlog::Message;
use crate::model::ledger::{Fate, Need, Stage};
use crate::model::partitions::PartitionKey;
use crate::plan::{Overflow, Part};
use crate::units::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Down,
    Full,
    TooLarge,
    TooFast,
    Wait(Blocker),
}

impl Queue {
    /// Whether it is fast, has room for an item and is not optional, so that it need not be asked. With
    /// `LIMITS`, its host may yet be blocked.
    #[inline(always)]
    pub fn accepts<const LIMITS: bool>(&self, size: Bytes) -> bool {
        match LIMITS {
            false => self.depth.level() < self.unchecked_below,
            true => self.depth.level() < self.limited_below && self.has_bytes_for(size),
        }
    }

    /// Whether it is not optional, and has room for an item, no fault upon it and no sender waiting.
    #[inline(always)]
    pub fn has_room_for(&self, size: Bytes) -> bool {
        self.depth.level() < self.open_below && self.has_bytes_for(size)
    }

    #[inline(always)]
    fn has_bytes_for(&self, size: Bytes) -> bool {
        self.bytes + u128::from(size.0) <= self.spec.max_bytes.0.into() && self.blocked.is_empty()
    }

    /// Whether an item is within its limits on size and rate. What is there at time zero was sent
    /// before the run, at no rate that is known.
    #[inline(always)]
    pub fn check_limits(&self, now: Time, size: Bytes) -> Result<(), Refusal> {
        match self.is_metered && self.is_open {
            true if size > self.spec.max_size => Err(Refusal::TooLarge),
            true if now > Time::ZERO && !self.quota.has_room(now, &self.spec.throttle) => {
                Err(Refusal::TooFast)
            }
            _ => Ok(()),
        }
    }

    /// Whether it refuses a call because that would have to wait.
    #[inline(always)]
    pub fn turns_away(&self, stage: &Stage, has_taker: impl FnOnce() -> bool) -> bool {
        self.spec.direct_calls && self.is_open && !(self.is_next(stage) && has_taker())
    }

    /// Whether it would take a copy of `stage` from a sender connected to `via`. A copy that can go
    /// straight to a replica needs no room, and need not let blocked senders that are ahead go first.
    #[inline(always)]
    pub fn admit(
        &self,
        stage: &Stage,
        via: Option<HostId>,
        is_ahead: impl FnMut(AttemptId) -> bool,
        is_blocked: impl FnOnce(HostId) -> bool,
        has_taker: impl FnOnce() -> bool,
    ) -> Result<(), Refusal> {
        if self.accepts::<false>(stage.size) {
            return Ok(());
        }
        let wait = Refusal::Wait(Blocker::Queue(self.id));
        if !self.is_open {
            return Err(if via.is_some() && self.is_bound() { wait } else { Refusal::Down });
        }
        if let Some(host) = self.spec.host.filter(|&host| via.is_none() && is_blocked(host)) {
            return Err(Refusal::Wait(Blocker::Host(host)));
        }
        let is_behind = self.spec.overflow == Overflow::Block && self.blocked().any(is_ahead);
        match self.spec.overflow {
            Overflow::DropOldest => Ok(()),
            _ if self.fits(stage, is_behind, has_taker) => Ok(()),
            Overflow::Reject => Err(Refusal::Full),
            Overflow::Block => Err(wait),
        }
    }

    /// A dead letter has no sender to hold up, so it passes an alarm, a block, and an outage that
    /// the queue's items survive. The error is how it is lost.
    pub fn admit_dead_letter(
        &mut self,
        stage: &Stage,
        has_taker: impl FnOnce() -> bool,
    ) -> Result<(), Fate> {
        let is_keeping = !self.is_wiped && self.spec.mailbox_of.is_none();
        let loss = if !self.is_bound() || self.is_dead && !is_keeping {
            Fate::LostRefused
        } else if self.spec.overflow == Overflow::Reject && !self.fits(stage, false, has_taker) {
            Fate::LostOverflow
        } else {
            return Ok(());
        };
        self.counts.rejected += 1;
        Err(loss)
    }

    #[inline(always)]
    fn fits(&self, stage: &Stage, is_behind: bool, has_taker: impl FnOnce() -> bool) -> bool {
        !is_behind && !self.is_over(1, stage.size) || self.is_next(stage) && has_taker()
    }

    #[inline(always)]
    pub(super) fn is_over(&self, items: u64, size: Bytes) -> bool {
        self.depth.level() + items > self.spec.capacity
            || self.spec.max_bytes != Bytes::UNLIMITED
                && self.bytes + u128::from(size.0) > self.spec.max_bytes.0.into()
    }

    /// Whether a new copy could be given out without passing any that waits.
    #[inline(always)]
    pub fn is_next(&self, stage: &Stage) -> bool {
        let is_first = match self.partitions.as_ref().filter(|_| self.by_partition) {
            Some(_) if self.spreads_from != Time::NEVER => false,
            Some(partitions) => {
                !self.backlog.has_next() && !partitions.is_busy(PartitionKey::Key(stage.key))
            }
            None => self.depth.level() == self.backlog.aside(),
        };
        is_first && self.is_giving()
    }

    /// Whether a new copy may be left waiting though it could be taken, or should be set aside.
    #[inline(always)]
    pub fn needs_waking(&self) -> bool {
        self.is_forwarding
            || self.spreads_from != Time::NEVER && !self.is_grouped()
            || self.busy_backoff().is_some()
    }

    pub fn refuse(&mut self, now: Time, refusal: Refusal) -> Offer {
        match refusal {
            Refusal::TooLarge => self.counts.too_large.note(now),
            Refusal::TooFast => self.counts.rate_limited.note(now),
            Refusal::Wait(Blocker::Host(_)) => {}
            _ if self.is_open => self.counts.full.note(now),
            _ => {}
        }
        self.counts.rejected += u64::from(!matches!(refusal, Refusal::Wait(_)));
        match refusal {
            Refusal::Down => Offer::Refused(Code::DOWN),
            Refusal::Full | Refusal::TooLarge | Refusal::TooFast => Offer::Refused(self.spec.code),
            Refusal::Wait(blocker) => Offer::Blocked(blocker),
        }
    }

    #[inline(always)]
    pub fn need(&self) -> Need {
        if self.spec.optional { Need::Optional } else { Need::Required }
    }

    /// Enters an admitted copy in the ledger.
    #[inline(always)]
    pub fn register(&self, cx: &mut Context, message: &Message) {
        let need =
            if message.is_call() && !self.spec.optional { Need::Called } else { self.need() };
        cx.ledger.hold(message.stage);
        cx.ledger.accept(cx.now, message.stage, need);
        cx.trace(message.stage, Part::Queue(self.id), TraceEvent::Accepted { need });
    }

    #[inline(always)]
    pub fn has_faults(&self) -> bool {
        !self.effects.is_empty()
    }

    /// The further copies that faults would have it store, each with its fault.
    pub fn duplicates(&self, cx: &Context, message: Message) -> Vec<(TriggerId, Message)> {
        let lineage = cx.lineage(message.stage).copy(message.salt, 0);
        let lineage = lineage.branch(self.site.draw(Purpose::Branch, lineage).bits());
        let duplicates = self.effects.duplicates().filter_map(|((trigger, site), share)| {
            let mut draw = site.draw(Purpose::Chance, lineage);
            (draw.unit() < share.0)
                .then(|| (trigger, Message { salt: draw.bits() as u32, ..message }))
        });
        duplicates.collect()
    }

    pub fn block(&mut self, sender: AttemptId) {
        self.blocked.push_back(sender);
        self.counts.held_up += 1;
    }

    pub fn blocked(&self) -> impl Iterator<Item = AttemptId> {
        self.blocked.iter().copied()
    }

    pub fn take_blocked(&mut self) -> Option<AttemptId> {
        self.blocked.pop_front()
    }

    pub fn leave_line(&mut self, sender: AttemptId) {
        self.blocked.retain(|&other| other != sender);
    }

    /// The first sender is blocked still.
    pub fn block_again(&mut self, sender: AttemptId) {
        self.blocked.push_front(sender);
    }

    /// A blocked sender has tried again. The queue had [`answered`](Self::answered) so many before.
    pub fn note_retried(&mut self, answered: u64) {
        self.counts.held_up -= u64::from(self.answered() > answered);
    }

    /// The copies that it has accepted or refused.
    pub fn answered(&self) -> u64 {
        self.counts.sends + self.counts.rejected
    }

    /// Has blocked senders try again.
    #[inline(always)]
    pub fn offer_room(&self, cx: &mut Context) {
        if !self.blocked.is_empty() {
            cx.defer(Action::Unblock(Blocker::Queue(self.id)));
        }
    }
}

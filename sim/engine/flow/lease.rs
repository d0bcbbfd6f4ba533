//! Leases, and the copies that they make when they run out under a live holder.

use super::ReplicaId;
use super::delivery::Delivery;
use crate::engine::clock::Action;
use crate::engine::{Engine, Fate, Happening, StageId};
use crate::kernel::Epoch;
use crate::model::backlog::Message;
use crate::plan::{LateAck, Part};
use crate::units::*;

ids!(LeaseId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tenure {
    Held,
    /// It ran out, and the queue has issued another copy.
    Lost,
    /// Its holder has gone, so the lease itself holds the copy until it runs out.
    Abandoned,
    Ended,
}

#[derive(Clone, Copy, Debug)]
pub struct Lease {
    message: Message,
    holder: ReplicaId,
    tenure: Tenure,
    granted: Time,
    length: Span,
    renew: Option<Span>,
    /// When its holder stopped renewing it.
    silent: Time,
    epoch: Epoch,
}

impl Lease {
    fn is_running(&self, epoch: Epoch) -> bool {
        self.epoch == epoch && matches!(self.tenure, Tenure::Held | Tenure::Abandoned)
    }

    pub fn held_stage(&self) -> Option<StageId> {
        (self.tenure == Tenure::Abandoned).then_some(self.message.stage)
    }
}

/// What the queue knows of a message that has outlived a lease. It has at most one current copy,
/// and any number of stale holders.
#[derive(Clone, Copy, Debug, Default)]
pub struct Twins {
    stale: u32,
    is_acknowledged: bool,
    /// Whether the current copy has left the queue's keeping.
    is_retired: bool,
    /// For a call: how the current copy ended, if it was dropped.
    dropped: Option<Fate>,
}

impl Engine<'_> {
    pub(super) fn grant_lease(
        &mut self,
        holder: ReplicaId,
        delivery: &Delivery,
    ) -> Optional<LeaseId> {
        let length = self.queues[delivery.queue].spec.lease;
        if length == Span::FOREVER {
            return Optional::NONE;
        }
        let (message, epoch, granted) = (delivery.message, self.epoch.advance(), self.now);
        let lease = Lease {
            message,
            holder,
            tenure: Tenure::Held,
            granted,
            length,
            renew: self.queues[delivery.queue].spec.renew,
            silent: Time::NEVER,
            epoch,
        };
        let id = self.leases.insert(lease);
        self.queues[delivery.queue].leases_out += 1;
        let deadlines = &mut self.queues[delivery.queue].lease_deadlines;
        deadlines.sweep(|&(id, epoch)| self.leases[id].is_running(epoch));
        deadlines.push(&mut self.calendar, granted + length, (id, epoch));
        Optional::some(id)
    }

    pub(super) fn has_lost_lease(&self, delivery: &Delivery) -> bool {
        delivery.lease.get().is_some_and(|id| self.leases[id].tenure == Tenure::Lost)
    }

    /// The copies that are left with their leases.
    pub(super) fn abandoned(&self, queue: QueueId) -> impl Iterator<Item = &Message> {
        self.queues[queue].lease_deadlines.iter().filter_map(|&(id, epoch)| {
            let lease = &self.leases[id];
            (lease.is_running(epoch) && lease.tenure == Tenure::Abandoned).then_some(&lease.message)
        })
    }

    pub(super) fn end_lease(&mut self, delivery: &Delivery) {
        if let Some(id) = delivery.lease.get() {
            self.free_lease(delivery.queue, id);
        }
    }

    fn free_lease(&mut self, queue: QueueId, id: LeaseId) {
        self.leases[id].tenure = Tenure::Ended;
        self.leases.free(id);
        self.queues[queue].leases_out -= 1;
        self.queues[queue].choose_path();
    }

    pub(super) fn stop_renewing(&mut self, delivery: &Delivery) {
        if let Some(id) = delivery.lease.get() {
            let lease = &mut self.leases[id];
            lease.message = delivery.message;
            lease.silent = self.now.min(self.replicas[lease.holder].frozen_since);
        }
    }

    /// Leaves the copy with its lease, if it has one.
    pub(super) fn wait_out_lease(&mut self, delivery: &Delivery) -> bool {
        self.stop_renewing(delivery);
        delivery.lease.get().map(|id| self.leases[id].tenure = Tenure::Abandoned).is_some()
    }

    pub(in crate::engine) fn on_lease(&mut self, queue_id: QueueId) {
        let (now, queue) = (self.now, &mut self.queues[queue_id]);
        let is_live = |&(id, epoch): &_| self.leases[id].is_running(epoch);
        let Some((id, epoch)) = queue.lease_deadlines.fire(&mut self.calendar, now, is_live) else {
            return;
        };
        let lease = &mut self.leases[id];
        if let Some(renew) = lease.renew {
            let frozen = self.replicas[lease.holder].frozen_since;
            let heard = if lease.silent == Time::NEVER { now.min(frozen) } else { lease.silent };
            let renewed = Span((heard - lease.granted).0 / renew.0 * renew.0);
            let deadline = lease.granted + renewed + lease.length;
            if deadline > now {
                return queue.lease_deadlines.push(&mut self.calendar, deadline, (id, epoch));
            }
        }
        queue.counts.leases_expired.note(now);
        let message = lease.message;
        if lease.tenure == Tenure::Abandoned {
            self.free_lease(queue_id, id);
        } else {
            lease.tenure = Tenure::Lost;
            queue.twins.entry((message.stage, message.salt)).or_default().stale += 1;
            queue.in_flight += 1;
            self.ledger.hold(message.stage);
        }
        self.trace(message.stage, Part::Queue(queue_id), Happening::LeaseExpired);
        self.give_back(queue_id, message, Span::ZERO);
    }

    /// An acknowledgement from a holder whose lease ran out. One that counts deletes the message.
    pub(super) fn acknowledge_late(&mut self, delivery: &Delivery) -> bool {
        let Delivery { message, queue: id, .. } = *delivery;
        let is_accepted = self.queues[id].spec.late_ack == LateAck::Accept;
        if is_accepted {
            self.update_twins(id, &message, |twins| twins.is_acknowledged = true);
            self.withdraw(id, &message);
        }
        self.forget_stale(delivery);
        is_accepted
    }

    /// A holder whose lease ran out has failed or died, which is nothing to the queue.
    pub(super) fn close_stale(&mut self, delivery: &Delivery) {
        self.queues[delivery.queue].in_flight -= 1;
        self.forget_stale(delivery);
        self.close(delivery);
    }

    fn forget_stale(&mut self, delivery: &Delivery) {
        self.end_lease(delivery);
        self.update_twins(delivery.queue, &delivery.message, |twins| twins.stale -= 1);
    }

    /// Says whether a call that the queue has dropped is still held, and so may yet be answered.
    pub(super) fn leave_to_stale_holders(
        &mut self,
        id: QueueId,
        call: &Message,
        ending: Fate,
    ) -> bool {
        let twins = self.queues[id].twins.get_mut(&(call.stage, call.salt));
        twins.map(|twins| twins.dropped = Some(ending)).is_some()
    }

    #[inline(always)]
    pub(super) fn retire_twin(&mut self, id: QueueId, message: &Message) {
        if !self.queues[id].twins.is_empty() {
            self.update_twins(id, message, |twins| twins.is_retired = true);
        }
    }

    pub(super) fn was_acknowledged(&self, id: QueueId, message: &Message) -> bool {
        let twins = self.queues[id].twins.get(&(message.stage, message.salt));
        twins.is_some_and(|twins| twins.is_acknowledged)
    }

    fn update_twins(&mut self, id: QueueId, message: &Message, update: impl FnOnce(&mut Twins)) {
        let (all, key) = (&mut self.queues[id].twins, (message.stage, message.salt));
        let Some(twins) = all.get_mut(&key) else { return };
        update(twins);
        if twins.stale == 0 && (twins.is_retired || !twins.is_acknowledged) {
            let dropped = twins.dropped.filter(|_| !twins.is_acknowledged);
            all.remove(&key);
            self.queues[id].choose_path();
            if let Some((ending, caller)) = dropped.zip(self.caller(message)) {
                self.defer(Action::Forget(caller, self.requests[caller].epoch, ending));
            }
        }
    }
}

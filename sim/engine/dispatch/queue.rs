//! The way into a queue, and the ways out of its line.

use crate::engine::broker::{Layout, Release, Resize};
use crate::engine::client::Clients;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::ReplicaId;
use crate::engine::{Fate, Need, System, TraceEvent};
use crate::model::backlog::Message;
use crate::plan::Part;
use crate::units::*;

impl System<'_> {
    /// Whether a new item would be accepted, and waited for, with no need to ask.
    #[inline(always)]
    pub(super) fn takes_at_once(&self, id: QueueId, size: Bytes) -> bool {
        let queue = &self.broker[id];
        let is_unblocked = queue.spec().host.is_none_or(|host| !self.shared[host].is_blocked());
        queue.has_room_for(size) && is_unblocked
    }

    /// [Accepts](Self::accept) a new copy if the queue need not be asked, and says whether it did.
    #[inline(never)]
    pub(super) fn accept_fast(&mut self, id: QueueId, message: Message) -> bool {
        let hold = |cx: &mut Context, _: &mut Clients| {
            cx.ledger.hold(message.stage);
            if !message.is_call() {
                cx.ledger.accept(cx.now, message.stage, Need::Required);
            }
            message
        };
        self.cx.now == { message.since }
            && self.store_fast::<true>(id, self.cx.ledger[message.stage].size, hold)
    }

    /// Enters a copy that has been admitted in the ledger, and stores it.
    #[inline(never)]
    pub(super) fn accept(&mut self, id: QueueId, message: Message) {
        let front = self.broker[id].front();
        if self.broker[id].spec().dedupe.is_some()
            && self.broker[front].is_repeat(&self.cx, &message)
        {
            return;
        }
        self.broker[id].register(&mut self.cx, &message);
        self.store_when_due(id, message);
        if self.broker[id].has_faults() {
            self.duplicate(id, message);
        }
    }

    /// Stores a copy again for each fault that says so.
    #[cold]
    fn duplicate(&mut self, id: QueueId, original: Message) {
        for (trigger, message) in self.broker[id].duplicates(&self.cx, original) {
            let (stage, is_blocked) =
                (&self.cx.ledger[message.stage], |host: HostId| self.shared[host].is_blocked());
            if self.broker[id]
                .admit(stage, None, |_| false, is_blocked, || self.compute.has_room_at(id))
                .is_ok()
            {
                self.control[trigger].add_hits(1);
                self.broker[id].register(&mut self.cx, &message);
                self.store_when_due(id, message);
            }
        }
    }

    #[inline(always)]
    fn store_when_due(&mut self, id: QueueId, message: Message) {
        if { message.since } <= self.cx.now {
            return self.store(id, message);
        }
        self.broker[id].note_accepted(&self.cx, message.stage);
        self.charge_queue(id, &message);
        self.delay(id, message);
    }

    /// A copy that a consumer is to keep until it is due must first wait its turn to be fetched.
    pub(super) fn delay(&mut self, id: QueueId, message: Message) {
        if !self.broker[id].lines_up_delayed() {
            return self.broker[id].delay(&mut self.cx, message);
        }
        self.broker[id].note_due_time(&self.cx, &message);
        let message = Message { since: self.cx.now, ..message };
        self.broker[id].push(&self.cx, message);
        self.trim_line(id, message.since);
    }

    pub(super) fn on_due(&mut self, id: QueueId) {
        self.broker[id].on_due(&mut self.cx).inspect(|&message| self.line_up(id, message));
    }

    /// If the queue need not be asked, has a new copy of this size made, and stores it. It comes to the
    /// same as [`store`](Self::store), less the checks.
    #[inline(always)]
    pub(super) fn store_fast<const LIMITS: bool>(
        &mut self,
        id: QueueId,
        size: Bytes,
        make: impl FnOnce(&mut Context, &mut Clients) -> Message,
    ) -> bool {
        let mut queue = &mut self.broker[id];
        let host = queue.spec().host.filter(|_| LIMITS);
        if !queue.accepts::<LIMITS>(size) || host.is_some_and(|it| self.shared[it].is_blocked()) {
            return false;
        }
        let message = make(&mut self.cx, &mut self.clients);
        queue.note_send();
        if host.is_some() {
            self.resize_queue((id, size), true);
            queue = &mut self.broker[id];
        }
        if queue.depth() == 0
            && let Some(replica) = self.compute.next_taker(id)
        {
            self.deliver_fast::<LIMITS>(id, replica, message);
        } else {
            queue.push_simple::<LIMITS>(&mut self.cx, message, size);
        }
        true
    }

    /// The one way into a queue, for a copy that holds its stage: it is delivered, or it waits.
    #[inline(always)]
    pub(super) fn store(&mut self, id: QueueId, message: Message) {
        self.broker[id].note_accepted(&self.cx, message.stage);
        self.charge_queue(id, &message);
        self.line_up(id, message);
    }

    /// A queue has come to keep a copy, which takes memory on its host.
    #[inline(always)]
    pub(super) fn charge_queue(&mut self, id: QueueId, message: &Message) {
        if let Some(footprint) = self.broker[id].footprint(&self.cx, message.stage) {
            self.resize_queue(footprint, true);
        }
    }

    #[inline(never)]
    pub(super) fn resize_queue(&mut self, (id, size): (QueueId, Bytes), is_kept: bool) {
        let Resize { host, from, to } = self.broker[id].resize(size, is_kept);
        match to > from || to == from && is_kept {
            true => self.shared.charge_host(&mut self.cx, host, Bytes(to.0 - from.0)),
            false => self.shared.refund_host(&mut self.cx, host, Bytes(from.0 - to.0)),
        }
    }

    /// A copy that is due is delivered, or it waits.
    #[inline(always)]
    pub(super) fn line_up(&mut self, id: QueueId, message: Message) {
        let queue = &self.broker[id];
        if queue.is_next(&self.cx.ledger[message.stage]) && self.compute.has_taker(id) {
            if let Some(message) = self.shed_if_late(id, message)
                && let Some(replica) = self.compute.next_taker(id)
            {
                self.deliver(id, replica, message, true);
            }
            return;
        }
        self.broker[id].push(&self.cx, message);
        if self.broker[id].must_be_pulled() {
            self.pull_now(id);
        }
        self.trim_line(id, message.since);
    }

    /// A copy has joined the line, which may now be too long.
    #[inline(always)]
    fn trim_line(&mut self, id: QueueId, since: Time) {
        while let Some(oldest) = self.broker[id].pop_overflow(&mut self.cx) {
            self.discard(id, oldest, Fate::LostOverflow);
        }
        self.broker[id].note_waiting(&mut self.cx, since);
        self.note_waiting(id);
    }

    /// A copy has been left to wait in a queue that is not simple.
    #[inline(always)]
    pub(super) fn note_waiting(&mut self, id: QueueId) {
        let front = self.broker[id].front();
        if front != id {
            self.broker[front].note_family_peak();
        }
        if self.broker[id].needs_waking() {
            self.cx.defer(Action::Wake(id));
        }
        self.arm_pollers(id);
    }

    /// The next copy to deliver.
    #[inline(always)]
    pub(super) fn take(&mut self, id: QueueId) -> Option<Message> {
        loop {
            let message = self.broker[id].pop(&mut self.cx)?;
            if let Some(message) = self.shed_if_late(id, message) {
                return Some(message);
            }
        }
    }

    /// In a group, only the replica's own partitions count.
    pub(super) fn take_own(&mut self, id: QueueId, replica: ReplicaId) -> Option<Message> {
        loop {
            let message = self.broker[id].pop_for(&mut self.cx, replica)?;
            if let Some(message) = self.shed_if_late(id, message) {
                return Some(message);
            }
        }
    }

    /// Returns the copy if it is worth delivering, and is due.
    #[inline(always)]
    fn shed_if_late(&mut self, id: QueueId, message: Message) -> Option<Message> {
        let deadline = || self.clients.caller(&message).map(|it| self.clients[it.call].deadline());
        if !self.broker[id].is_too_late(self.cx.now, &message, deadline) {
            return self.broker[id].unless_early(&mut self.cx, message);
        }
        self.broker[id].note_expired(self.cx.now);
        self.discard(id, message, Fate::LostExpiry);
        None
    }

    /// Gives waiting copies to replicas that have room.
    #[inline]
    pub(super) fn wake(&mut self, id: QueueId) {
        if self.broker[id].is_forwarding() {
            return self.forward_waiting(id);
        }
        while self.broker[id].has_next()
            && self.broker[id].is_giving()
            && self.compute.has_taker(id)
            && let Some(message) = self.take(id)
            && let Some(replica) = self.compute.next_taker(id)
        {
            self.deliver(id, replica, message, true);
            // A replica that this has filled past its memory takes no more.
            if self.compute[replica].weighs_prefetch() && self.cx.is_oom_kill_due() {
                return self.cx.defer(Action::Wake(id));
            }
        }
        self.broker[id].note_given_out(&mut self.cx);
        if self.broker[id].has_early() {
            self.deliver_early(id);
        }
        self.arm_pollers(id);
        if let Some(owner) = self.compute.owner_of(id) {
            self.answer_probes(owner);
            self.exit_if_drained(owner);
        }
    }

    pub(super) fn on_ttl(&mut self, id: QueueId) {
        while let Some(message) = self.broker[id].pop_expired(&mut self.cx) {
            self.discard(id, message, Fate::LostExpiry);
        }
    }

    pub(super) fn on_idle(&mut self, id: QueueId) {
        let copies = self.empty_queue(id, Fate::LostExpiry);
        self.broker[id].delete(self.cx.now, copies);
        self.reconfigure_queue(id);
    }

    pub(super) fn kill_queue(&mut self, id: QueueId) {
        let forgets = !self.broker[id].spec().durable && self.broker.family(id).load() > 0;
        let held = if forgets { self.compute.deliveries() } else { Vec::new() };
        for queue in self.broker.family_ids(id) {
            self.broker[queue].kill(&mut self.cx, &held);
        }
        if !self.broker[id].spec().durable {
            self.empty_queue(id, Fate::LostCrash);
        }
    }

    /// Destroys every copy that waits or is backing off, there or for one of its replicas, and
    /// returns how many.
    pub(super) fn empty_queue(&mut self, id: QueueId, ending: Fate) -> u64 {
        self.broker.family_ids(id).into_iter().map(|it| self.empty_one_queue(it, ending)).sum()
    }

    fn empty_one_queue(&mut self, id: QueueId, ending: Fate) -> u64 {
        let waiting = self.broker[id].depth();
        while let Some(message) = self.broker[id].pop_oldest(&mut self.cx) {
            self.destroy(id, message, ending);
        }
        let backing_off = self.broker[id].take_backing_off();
        for &message in &backing_off {
            self.end_flight(id, &message);
            self.destroy(id, message, ending);
        }
        let mut delayed = 0;
        while let Some(message) = self.broker[id].pop_delayed() {
            self.destroy(id, message, ending);
            delayed += 1;
        }
        waiting + backing_off.len() as u64 + delayed
    }

    /// A copy has expired, or has been pushed out.
    #[inline(never)]
    pub(super) fn discard(&mut self, id: QueueId, message: Message, ending: Fate) {
        if !self.broker[id].dead_letters_drops(ending) {
            return self.destroy(id, message, ending);
        }
        self.broker[id].begin_drop(ending);
        self.dead_letter(id, message);
        self.broker[id].end_drop();
    }

    /// Ends a copy that is in the queue's keeping but in none of its containers.
    #[inline(never)]
    pub(super) fn destroy(&mut self, id: QueueId, message: Message, ending: Fate) {
        let release = self.broker[id].destroy(&self.cx, &message);
        self.on_release(&message, release);
        self.drop_copy(id, message, ending);
    }

    #[inline(always)]
    pub(super) fn on_release(
        &mut self,
        message: &Message,
        Release { memory, unanswered }: Release,
    ) {
        if let Some(footprint) = memory {
            self.resize_queue(footprint, false);
        }
        if let Some(ending) = unanswered
            && let Some(caller) = self.clients.caller(message)
        {
            self.cx.defer(Action::Forget(caller, ending));
        }
    }

    /// Ends a copy that did not finish its stage, with no word to its caller.
    pub(super) fn drop_copy(&mut self, id: QueueId, message: Message, ending: Fate) {
        self.cx.trace(message.stage, Part::Queue(id), TraceEvent::Dropped { ending });
        match self.clients.caller(&message) {
            Some(_) if self.broker[id].has_stale_holders(&message) => {
                self.broker[id].leave_to_stale_holders(&message, ending)
            }
            Some(caller) => self.forget(caller, ending),
            None if message.is_call() => {}
            None => self.cx.ledger.end_copy(message.stage, ending),
        }
        self.cx.release(message.stage);
    }

    pub(super) fn reconfigure_queue(&mut self, id: QueueId) {
        let (was_grouped, is_grouped) =
            (self.broker[id].is_grouped(), self.broker[id].wants_group());
        if was_grouped && !is_grouped {
            let departures = self.broker[id].dissolve_group(&mut self.cx);
            departures.into_iter().for_each(|it| self.follow_departure(id, it));
        }
        self.compute.set_grouped(id, is_grouped);
        let was_balanced = self.broker[id].is_balanced();
        let demand = self.compute.demand(id, self.broker[id].spec().mailbox_of);
        let layout = self.broker.reconfigure_queue(&mut self.cx, id, demand);
        let (cx, queue) = (&mut self.cx, &mut self.broker[id]);
        if layout != Layout::Same {
            let startable = queue.repartition();
            if layout == Layout::NewlyPartitioned {
                queue.hold_partitions(cx, self.compute.started_deliveries());
                for replica in self.compute.replica_ids() {
                    self.compute[replica].retain_prefetched(|&it| {
                        !queue.is_current(&it) || queue.enter_partition(cx, replica, it).is_some()
                    });
                }
            }
            queue.sort(cx);
            if layout == Layout::NewlyPartitioned {
                for replica in self.compute.replica_ids() {
                    if self.compute[replica].weighs_prefetch() {
                        self.weigh_anew(replica);
                    }
                }
            }
            startable.into_iter().for_each(|(replica, delivery)| self.assign(replica, delivery));
        }
        self.broker[id].resume(&mut self.cx);
        if self.broker[id].is_balanced() || !self.broker[id].members().is_empty() {
            self.reconfigure_members(id, was_balanced);
        }
        if is_grouped != was_grouped {
            // Their other queues must hear that they now pull, or no longer do.
            for worker in self.compute.workers_on(id).to_vec() {
                self.reconfigure_queues_of(worker);
                self.compute.clear_pullers(worker);
            }
            self.compute.replicas_of(id).into_iter().for_each(|it| self.reconfigure_replica(it));
        }
    }
}

//! What holds of the engine's state between instants: each count agrees with what it counts, and
//! nothing waits for what it could have.

use std::fmt::{self, Display};

use super::delivery::Delivery;
use super::replica::Life;
use super::{Account, Blocker, Duty, ReplicaId, Slot, Status, Wait};
use crate::engine::Engine;
use crate::engine::control::Effect;
use crate::kernel::Epoch;
use crate::model::backlog::Message;
use crate::model::ledger::Cover;
use crate::model::pipe::{self, Volume};
use crate::plan::{AtLimit, Part};
use crate::units::*;

impl Engine<'_> {
    /// Looks for leaks and stalls. It is slow, and meant for tests; call it after
    /// [`run_until`](Self::run_until).
    ///
    /// # Panics
    ///
    /// If it finds one.
    pub fn check(&mut self) {
        if self.is_over() {
            return;
        }
        let mut found: List<SourceId, _> = self.sources.ids().map(|_| Time::NEVER).collect();
        self.audit(|item| found[item.source] = found[item.source].min(item.born));
        for id in self.sources.ids() {
            let oldest = self.ledger.oldest_pending(Cover::Measured, Some(id));
            assert_eq!(oldest, found[id], "the oldest pending item");
        }
        assert!(!self.is_drained() || self.ledger.is_empty(), "stages outlived every copy");
        self.queues.ids().for_each(|id| self.check_queue(id));
        self.workers.ids().for_each(|id| self.check_worker(id));
        self.replicas.ids().for_each(|id| self.check_replica(id));
        self.hosts.ids().for_each(|id| self.check_host(id));
        self.resources.ids().for_each(|id| self.check_resource(id));
        self.queues.ids().for_each(|id| self.check_blocked(id));
        self.check_calls();
    }

    /// Whether no copy of any item is left.
    pub fn is_drained(&self) -> bool {
        self.ledger.copies() == 0
    }

    /// Worked out only if it is shown.
    fn path(&self, part: Part) -> impl Display {
        fmt::from_fn(move |out| out.write_str(&self.plan.path(part)))
    }

    fn busy_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.wait != Wait::Free)
    }

    /// Those that count against a replica's room.
    fn held_deliveries(&self) -> impl Iterator<Item = (ReplicaId, &Delivery)> {
        let running = self.busy_slots().filter(|it| it.duty == Duty::Run);
        let replicas = self.replicas.entries();
        let parked = self.queues.iter().flat_map(|it| &it.partitions).flat_map(|it| it.parked());
        running
            .map(|slot| (slot.replica, &slot.delivery))
            .chain(replicas.flat_map(|(id, it)| it.prefetched.iter().map(move |it| (id, it))))
            .chain(parked.map(|(id, delivery)| (*id, delivery)))
    }

    /// A queue's copies in flight, each with whether the queue still keeps it.
    fn in_flight(&self, id: QueueId) -> impl Iterator<Item = (&Message, bool)> {
        let reserved = self.replicas.iter().flat_map(|it| &it.reserved);
        let delivered = self.held_deliveries().map(|(_, it)| it).chain(reserved);
        let waiting = self.queues[id].backing_off().chain(self.abandoned(id));
        delivered
            .filter(move |it| it.queue == id)
            .map(|it| (&it.message, it.ack.is_none() && !self.has_lost_lease(it)))
            .chain(waiting.map(|message| (message, true)))
    }

    fn check_queue(&self, id: QueueId) {
        let (queue, path) = (&self.queues[id], self.path(Part::Queue(id)));
        let sizes = || queue.backlog.iter().map(|it| u128::from(self.ledger[it.stage].size.0));
        assert_eq!(queue.depth.level(), sizes().count() as u64, "depth of {path}");
        assert_eq!(queue.bytes, sizes().sum(), "bytes of {path}");
        let acked = self.held_deliveries().filter(|(_, it)| it.queue == id && it.ack.is_some());
        let (out, acked) = (self.in_flight(id).count(), acked.count());
        assert_eq!(queue.in_flight, (out - acked) as u64, "in flight at {path}");
        let is_fresh = |it: &Message| it.since + queue.spec.ttl > self.now;
        assert!(queue.backlog.iter().all(is_fresh), "a copy outlived its TTL in {path}");
        if out == 0 {
            let mut busy = queue.partitions.iter().flat_map(|it| it.busy());
            assert!(busy.next().is_none(), "an empty partition is busy in {path}");
            assert!(queue.twins.is_empty(), "a lease is remembered for ever in {path}");
            assert_eq!(queue.backlog.has_next(), queue.depth.level() > 0, "{path} is shut");
        }
    }

    /// A sender that is blocked is in line, and the first in line is blocked for a reason.
    fn check_blocked(&mut self, id: QueueId) {
        let is_waiting = |&(request, epoch): &(_, Epoch)| self.requests[request].is_at(epoch);
        let line: Vec<_> = self.queues[id].blocked.iter().copied().filter(is_waiting).collect();
        let status = Status::Blocked(Blocker::Queue(id));
        assert_eq!(line.len(), self.open_requests().filter(|it| it.status == status).count());
        if let Some(&(first, _)) = line.first() {
            let request = self.requests[first];
            let admission = self.admission_in_line(
                id,
                request.stage,
                self.routes[request.route].spec.via,
                false,
            );
            assert!(admission.is_err(), "a sender is blocked by a queue that has room");
        }
    }

    /// A caller with no timeout waits only for a copy that exists.
    fn check_calls(&self) {
        let copies = self.queues.entries().flat_map(|(id, queue)| {
            queue.backlog.iter().chain(self.in_flight(id).map(|(message, _)| message))
        });
        let callers: Vec<_> = copies.filter_map(|message| self.caller(message)).collect();
        for (id, request) in self.requests.records().entries() {
            let is_waiting = request.status == Status::Waiting && request.deadline == Time::NEVER;
            assert!(!is_waiting || callers.contains(&id), "a caller waits for a call that is gone");
        }
    }

    fn check_worker(&self, id: WorkerId) {
        let (worker, path) = (&self.workers[id], self.path(Part::Worker(id)));
        let replicas = || worker.replicas.iter().map(|&it| &self.replicas[it]);
        let count =
            |lives: &[Life]| replicas().filter(|it| lives.contains(&it.life)).count() as u64;
        assert_eq!(worker.up, count(&[Life::Up]), "replicas up in {path}");
        assert_eq!(worker.alive, count(&[Life::Up, Life::Starting]), "replicas alive in {path}");
        let provisioned = count(&[Life::Up, Life::Starting, Life::Down]);
        assert_eq!(worker.counts.provisioned.level(), provisioned, "replicas paid for in {path}");
        let serving = replicas().filter(|it| it.life != Life::Retired && !it.is_draining);
        assert_eq!(worker.wanted, serving.count() as u64, "replicas in service in {path}");
        let running: u64 = replicas().map(|it| it.running).sum();
        assert_eq!(worker.counts.busy.level(), running, "runs in progress in {path}");
    }

    fn check_replica(&self, id: ReplicaId) {
        let replica = &self.replicas[id];
        let (worker, queue) = (&self.workers[replica.worker], &self.queues[replica.queue]);
        let (spec, path) = (&worker.spec, self.path(Part::Worker(replica.worker)));
        let held = self.held_deliveries().filter(|(holder, _)| *holder == id).count() as u64;
        assert_eq!(replica.held, held, "deliveries held in {path}");
        assert_eq!(replica.is_polling, held < replica.poll_room, "the pollers of {path}");
        assert_eq!(replica.surplus, replica.running.saturating_sub(spec.concurrency), "{path}");
        assert!(replica.prefetched.is_empty() || replica.running >= replica.width, "{path} idles");
        if queue.is_giving && queue.backlog.has_next() {
            assert!(!replica.has_room(), "a copy waits while there is room in {path}");
            let is_free = replica.width > 0 && !replica.is_draining && held == 0;
            let will_poll = self.calendar.due(&worker.poll_timer) != Time::NEVER;
            assert!(!is_free || will_poll, "a copy waits for a poll that never comes in {path}");
        }
        match replica.life {
            Life::Down => {
                let is_held_down = worker.effects.has_on(Effect::Down, replica.index.into());
                assert!(is_held_down || replica.restart_at > self.now, "{path} never restarts");
            }
            Life::Retired => assert!(replica.reserved.is_empty(), "{path} retired with an item"),
            _ => assert!(!replica.is_draining || held > 0, "{path} drains for ever"),
        }

        let slots = || self.busy_slots().filter(|slot| slot.replica == id);
        for slot in slots() {
            let is_due = self.slot_timers.due(&slot.timer) != Time::NEVER;
            let is_timed = matches!(slot.wait, Wait::Work | Wait::Failing(_) | Wait::Latency(_));
            assert_eq!(is_due, is_timed, "the timer of a slot in {path}");
            let is_halted = matches!(slot.wait, Wait::Start | Wait::Frozen(..) | Wait::Done(_));
            assert!(!is_halted || replica.frozen_since != Time::NEVER, "a slot hangs in {path}");
        }
        let base = if replica.is_alive() { spec.base_memory } else { Bytes::ZERO };
        let kept = pipe::volume(slots().fold(base, |total, slot| total + slot.memory));
        let growing: Volume = slots().map(|slot| self.buffered(slot.wait)).sum();
        let used = self.used(Account::Replica(id));
        assert_eq!(used, kept + growing, "memory of {path}");
        assert!(pipe::bytes(used) <= spec.memory, "a replica lives past its memory in {path}");
    }

    fn check_host(&self, id: HostId) {
        let (host, path) = (&self.hosts[id], self.path(Part::Host(id)));
        let replicas = self.workers.iter().filter(|it| it.spec.host == Some(id));
        let replicas = replicas.flat_map(|it| &it.replicas);
        let mut expected: Volume = replicas.map(|&it| self.used(Account::Replica(it))).sum();
        for (queue_id, queue) in self.queues.entries().filter(|it| it.1.spec.host == Some(id)) {
            let unacknowledged = self.in_flight(queue_id).filter(|it| it.1).map(|it| it.0);
            for message in queue.backlog.iter().chain(unacknowledged) {
                expected += pipe::volume(self.ledger[message.stage].size + queue.spec.overhead);
            }
        }
        let used = self.used(Account::Host(id));
        assert_eq!(used, expected + pipe::volume(host.spec.base_memory), "memory of {path}");
        let blocks = host.spec.enabled && host.spec.at_limit == AtLimit::Block;
        let is_full = used >= pipe::volume(host.spec.memory);
        assert_eq!(host.has_alarm(), blocks && is_full, "the alarm of {path}");
        let status = Status::Blocked(Blocker::Host(id));
        let is_waited_for = self.open_requests().any(|request| request.status == status);
        assert!(!is_waited_for || host.stalls_connections(), "a sender is left waiting for {path}");
    }

    fn check_resource(&self, id: ResourceId) {
        let (resource, path) = (&self.resources[id], self.path(Part::Resource(id)));
        let holdings = || self.slots.iter().flat_map(|it| &it.holdings).filter(|it| it.0 == id);
        assert_eq!(resource.in_use, holdings().count() as u64, "units in use of {path}");
        let waits =
            |slot: &Slot| matches!(slot.wait, Wait::Resource { resource, .. } if resource == id);
        let waiters = || self.slots.entries().filter(|(_, slot)| waits(slot));
        assert_eq!(resource.waiting, waiters().count() as u64, "waiters of {path}");
        for key in waiters().map(|(slot, _)| self.stock_key(slot, id)) {
            let is_spent = if resource.stock.is_bucket() {
                resource.stock.next_token(key).is_none_or(|due| due > self.now)
            } else {
                Some(holdings().filter(|it| it.1 == key).count() as u64) >= resource.spec.capacity
            };
            assert!(resource.spec.enabled && is_spent, "a slot waits for a free unit of {path}");
        }
    }
}

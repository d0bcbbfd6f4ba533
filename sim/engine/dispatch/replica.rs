//! Replicas are scaled, start, die and retire, and their queues and deliveries follow.

use crate::engine::compute::{Life, ScaleDown};
use crate::engine::event::Action;
use crate::engine::protocol::{Account, Death, Live, ReplicaId, TaskId};
use crate::engine::{Notice, System, TraceEvent};
use crate::plan::Part;
use crate::units::*;

impl System<'_> {
    pub(super) fn reconfigure_worker(&mut self, id: WorkerId) {
        let before = self.compute[id].wanted() as usize;
        self.compute.reconfigure_worker(&mut self.cx, id);
        self.join_queue(id);
        self.compute.reconfigure_polls(&mut self.cx, id);
        // First, so that the queue knows its terms before a replica takes from it.
        self.reconfigure_queues_of(id);
        let wanted = self.compute[id].wanted() as usize;
        for index in (wanted..before).rev() {
            let replica = self.compute[id].replicas()[index];
            match self.compute.scale_in(&mut self.cx, replica) {
                ScaleDown::Retire => self.retire_replica(replica),
                ScaleDown::Kill => self.kill_replica(replica, Death::Killed),
                ScaleDown::Drain => {}
            }
        }
        for index in before..wanted {
            self.shared.open_account(self.compute.scale_out(self.cx.now, id, index), id);
        }
        for index in 0..self.compute[id].replicas().len() {
            let replica = self.compute[id].replicas()[index];
            if self.compute[replica].life() != Life::Retired {
                // A restart that is due at this instant waits its turn.
                if !self.compute[replica].is_timer_due(&self.cx) {
                    self.start_if_due(replica);
                }
                self.reconfigure_replica(replica);
                self.set_base_memory(replica);
                self.shared.review(&mut self.cx, Account::Replica(replica), true);
            }
        }
    }

    /// What the worker did at its former queue stays counted there, and what is waiting at the new
    /// one is work that has come to it.
    fn join_queue(&mut self, id: WorkerId) {
        let (former, queue) = (self.compute[id].queue(), self.compute[id].spec().consume);
        if former != Some(queue) {
            let past = self.broker[queue].activity().saturating_sub(self.broker[queue].load());
            let before = former.map_or(0, |it| self.broker[it].activity());
            self.compute.join_queue(self.cx.now, id, past.wrapping_sub(before));
            former.inspect(|&former| self.reconfigure_queue(former));
        }
    }

    /// Its queue and its mailbox, which are usually the same.
    fn reconfigure_queues_of(&mut self, id: WorkerId) {
        let (present, first) = (self.compute[id].spec().consume, self.cx.plan.workers[id].consume);
        self.reconfigure_queue(present);
        if first != present {
            self.reconfigure_queue(first);
        }
    }

    fn reconfigure_replica(&mut self, id: ReplicaId) {
        let (worker, was_frozen) = (self.compute[id].worker(), self.compute[id].is_frozen());
        self.compute.reconfigure_replica(&mut self.cx, id);
        if self.compute[id].is_frozen() != was_frozen && self.compute[worker].live().is_some() {
            self.live.notify(Notice::Frozen(self.live.process(id, worker), !was_frozen));
        }
        self.start_prefetched(id);
        self.compute.count_poller(self.cx.now, id);
        self.compute.list_if_ready(id);
        if self.compute[id].is_working() {
            let queue = self.compute[id].queue();
            if self.broker[queue].depth() > 0 {
                self.cx.defer(Action::Wake(queue));
            }
            self.broker[queue].offer_room(&mut self.cx);
        }
    }

    fn set_base_memory(&mut self, id: ReplicaId) {
        self.shared.set_base_memory(&mut self.cx, id, self.compute.base_memory(id));
    }

    pub(super) fn on_replica_timer(&mut self, id: ReplicaId) {
        if self.compute[id].is_draining() {
            self.kill_replica(id, Death::Killed);
        } else {
            self.start_if_due(id);
        }
    }

    fn start_if_due(&mut self, id: ReplicaId) {
        if !self.compute.is_due_to_start(self.cx.now, id) {
            return;
        }
        self.compute.start(self.cx.now, id);
        let worker = self.compute[id].worker();
        if self.compute[worker].alive() == 1 {
            self.reconfigure_queues_of(worker);
        }
        self.set_base_memory(id);
        if !self.compute.has_startup(worker) {
            return self.come_up(id);
        }
        let task = self.compute.start_up(&mut self.cx, id);
        if self.compute[worker].live() == Some(Live::StepsAndStartup) {
            self.open_job(task);
        }
        self.reconfigure_replica(id);
    }

    #[inline(never)]
    pub(super) fn finish_startup(&mut self, task: TaskId) {
        self.end_task(task);
        self.cx.release(self.compute.delivery(task).message.stage);
        self.come_up(self.compute[task].replica());
    }

    fn come_up(&mut self, id: ReplicaId) {
        let (worker, index) = (self.compute[id].worker(), self.compute[id].index());
        let was_dead = self.compute[worker].is_dead();
        self.compute.come_up(self.cx.now, id);
        if was_dead {
            self.reconfigure_queues_of(worker);
        }
        self.cx.trace_part(Part::Worker(worker), TraceEvent::Up { replica: Some(index) });
        self.reconfigure_replica(id);
        self.reclaim(id);
        self.compute.count_poller(self.cx.now, id);
    }

    /// Does nothing unless it is alive.
    pub(super) fn kill_replica(&mut self, id: ReplicaId, death: Death) {
        if !self.compute[id].is_alive() {
            return;
        }
        self.compute.note_death(&mut self.cx, id, death);
        self.shared.note_death(id);
        self.shut_down(id);
        if self.compute[id].is_draining() {
            self.retire_replica(id);
        }
    }

    pub(super) fn retire_replica(&mut self, id: ReplicaId) {
        if self.compute[id].is_alive() {
            self.shut_down(id);
        }
        self.compute.retire(&mut self.cx, id);
        self.reclaim(id);
    }

    /// Ends everything that a replica is doing, and gives up what it holds.
    fn shut_down(&mut self, id: ReplicaId) {
        self.compute.shut_down(self.cx.now, id);
        let (worker, will_restart) = (self.compute[id].worker(), !self.compute[id].is_draining());
        let (is_last, is_dead) =
            (self.compute[worker].alive() == 0, self.compute[worker].is_dead());
        if self.compute[worker].live().is_some() {
            self.end_process(id);
        }
        let mut deliveries = self.abort_runs(id);
        for delivery in &mut deliveries {
            let release = self.broker[delivery.queue].on_run_died(&self.cx, delivery);
            self.on_release(&delivery.message, release);
        }
        deliveries.extend(self.compute[id].take_prefetched());
        if deliveries.len() < self.compute[id].held() as usize {
            self.cx
                .plan
                .queues
                .ids()
                .for_each(|queue| deliveries.extend(self.broker[queue].unpark(id)));
        }
        let silent = self.compute.clear(self.cx.now, id);
        self.set_base_memory(id);
        if is_last {
            self.reconfigure_queues_of(worker);
        }
        deliveries.into_iter().for_each(|it| self.on_holder_died(id, it, silent, will_restart));
        let mailbox = self.cx.plan.workers[worker].consume;
        if is_last && is_dead && self.broker[mailbox].spec().mailbox_of == Some(worker) {
            self.kill_queue(mailbox);
        }
    }
}

//! A replica stops gracefully or is killed, and gives up what it holds.

use crate::engine::System;
use crate::engine::compute::StopCause;
use crate::engine::protocol::{Casualty, Death, Delivery, ReplicaId};
use crate::plan::{OnShutdown, OnStop, ScaleIn};

impl System<'_> {
    /// For one that has left service.
    pub(super) fn stop(&mut self, id: ReplicaId, cause: StopCause) {
        let scale_in = self.compute[self.compute[id].worker()].spec().scale_in;
        if !self.compute[id].is_alive() {
            self.retire_replica(id);
        } else if (cause, scale_in) == (StopCause::ScaleIn, ScaleIn::Kill) {
            self.kill_replica(id, Death::Killed);
        } else {
            self.compute.begin_stop(&mut self.cx, id, cause);
            self.drain(id);
        }
    }

    /// A replica that has begun to stop gives back what it has not started, unless its `on_stop` says
    /// otherwise. What a balancer has committed to it is its own to serve.
    pub(super) fn drain(&mut self, id: ReplicaId) {
        match self.compute[id].on_stop() {
            None => return,
            Some(OnStop::Hold) => {}
            _ if self.broker[self.compute[id].queue()].is_member() => {}
            Some(OnStop::GiveBack) => self.give_back_unstarted(id),
            Some(OnStop::Finish) => {
                self.compute[id].take_early().into_iter().for_each(|it| self.return_unstarted(it));
                self.weigh_anew(id);
            }
        }
        self.reconfigure_replica(id);
        self.exit_if_drained(id);
    }

    fn give_back_unstarted(&mut self, id: ReplicaId) {
        for delivery in self.take_unstarted(id, self.compute[id].running()) {
            self.return_unstarted(delivery);
        }
        self.set_base_memory(id);
    }

    #[inline(always)]
    pub(super) fn exit_if_drained(&mut self, id: ReplicaId) {
        let replica = &self.compute[id];
        let has_own_work =
            || self.broker[replica.queue()].is_member() && self.broker[replica.queue()].depth() > 0;
        if replica.has_drained() && (replica.on_stop() == Some(OnStop::Hold) || !has_own_work()) {
            self.exit(id, OnShutdown::Abort);
        }
    }

    /// A stopping replica ends by itself, and `runs` says what becomes of any that it still has.
    #[inline(never)]
    pub(super) fn exit(&mut self, id: ReplicaId, runs: OnShutdown) {
        if self.compute[id].on_stop() == Some(OnStop::Hold) {
            self.give_back_unstarted(id);
        }
        self.compute.note_exit(&mut self.cx, id);
        let is_orderly = runs == OnShutdown::Requeue || self.compute[id].held() == 0;
        self.shut_down(id, runs, is_orderly);
    }

    /// Does nothing unless it is alive.
    pub(super) fn kill_replica(&mut self, id: ReplicaId, death: Death) {
        if self.compute[id].is_alive() {
            self.compute.note_death(&mut self.cx, id, death);
            self.shut_down(id, OnShutdown::Abort, false);
        }
    }

    fn retire_replica(&mut self, id: ReplicaId) {
        self.compute.retire(&mut self.cx, id);
        self.reclaim(id);
        self.review_member(id, self.compute[id].queue());
    }

    /// Ends everything that a replica is doing, and gives up what it holds. Unless that is orderly, its
    /// consumer groups are not told.
    fn shut_down(&mut self, id: ReplicaId, runs: OnShutdown, is_orderly: bool) {
        self.shared.note_death(id);
        self.compute.shut_down(self.cx.now, id);
        let (worker, will_restart) = (self.compute[id].worker(), self.compute[id].is_serving());
        let (is_last, is_dead) =
            (self.compute[worker].alive() == 0, self.compute[worker].is_dead());
        if self.compute[worker].live().is_some() {
            self.end_process(id);
        }
        let (aborted, queue) = (self.abort_runs(id), self.compute[id].queue());
        let unstarted = self.take_unstarted(id, aborted.len() as u64);
        let can_requeue =
            |it: &Delivery| runs == OnShutdown::Requeue && self.broker[it.queue].takes_back(it);
        let (requeued, mut orphans): (Vec<_>, Vec<_>) = aborted.into_iter().partition(can_requeue);
        let casualty = Casualty::Replica { will_restart };
        let started = orphans.len();
        orphans.extend(unstarted);
        for (nth, delivery) in orphans.iter_mut().enumerate() {
            if nth >= started && !self.broker[delivery.queue].loses_unstarted() {
                continue;
            }
            let release = self.broker[delivery.queue].on_run_died(&self.cx, delivery, casualty);
            self.on_release(&delivery.message, release);
        }
        let silent = self.compute.clear(self.cx.now, id);
        self.set_base_memory(id);
        if is_last {
            self.reconfigure_queues_of(worker);
        }
        self.review_member(id, queue);
        requeued.into_iter().for_each(|it| self.requeue_run(it));
        orphans.into_iter().for_each(|it| self.on_holder_died(id, it, silent, casualty));
        if is_orderly {
            self.leave_groups(id, &self.compute[worker].spec().queues.clone());
        }
        self.review_membership(id, false);
        if self.broker[queue].is_member() {
            self.lose_own_queue(queue);
        }
        let mut own = self.cx.plan.workers[worker].queues.iter().copied();
        let mailbox = own.find(|&it| self.broker[it].spec().mailbox_of == Some(worker));
        if let Some(mailbox) = mailbox.filter(|_| is_last && is_dead) {
            self.kill_queue(mailbox);
        }
        if !will_restart {
            self.retire_replica(id);
        }
        self.note_readiness(id);
        // Its runs no longer take up pollers.
        if self.compute[worker].has_pollers() {
            self.compute.arm_pull(&mut self.cx, worker);
        }
    }
}

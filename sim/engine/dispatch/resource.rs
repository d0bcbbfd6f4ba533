//! What a task holds: memory, and the units of resources.

use crate::engine::System;
use crate::engine::protocol::{Pool, Reply, TaskId};
use crate::engine::shared::Acquire;
use crate::units::*;

impl System<'_> {
    pub(super) fn hold_memory(&mut self, id: TaskId, bytes: Bytes) {
        let task = &mut self.compute[id];
        self.shared.charge(&mut self.cx, task.replica(), task.add_memory(bytes));
    }

    pub(super) fn acquire(
        &mut self,
        id: TaskId,
        resource_id: ResourceId,
        patience: Span,
    ) -> Option<Reply> {
        let resource = &mut self.shared[resource_id];
        let key = resource.key_for(&self.cx.ledger[self.compute.delivery(id).message.stage]);
        match resource.acquire(&mut self.cx, key, id, patience) {
            Acquire::Granted if resource.lends() => self.compute[id].add_unit((resource_id, key)),
            Acquire::Granted => {}
            Acquire::Refused => return Some(Err(Code::TIMEOUT.into())),
            Acquire::Queued(ticket) => {
                self.compute.await_unit(&mut self.cx, id, (resource_id, key), ticket, patience);
                return None;
            }
        }
        Some(Ok(()))
    }

    /// Gives back one unit, if the task has one.
    pub(super) fn release(&mut self, id: TaskId, resource: ResourceId) {
        self.compute[id].take_unit(resource).inspect(|&pool| self.return_unit(pool));
    }

    #[inline(never)]
    pub(super) fn release_all(&mut self, id: TaskId) {
        let task = &mut self.compute[id];
        if let bytes @ Bytes(1..) = task.take_memory() {
            self.shared.refund(&mut self.cx, task.replica(), bytes);
        }
        while let Some(pool) = self.compute[id].take_last_unit() {
            self.return_unit(pool);
        }
    }

    #[inline(always)]
    fn return_unit(&mut self, pool @ (resource, key): Pool) {
        self.shared[resource].release(key);
        self.grant(pool);
    }

    /// Serves as many of a line as it can, and returns how many.
    #[inline(always)]
    fn grant(&mut self, pool @ (id, key): Pool) -> u64 {
        let (resource, mut served) = (&mut self.shared[id], 0);
        while let Some(task) = resource.grant(self.cx.now, key) {
            if resource.lends() {
                self.compute[task].add_unit(pool);
            }
            self.compute[task].resume(&mut self.cx, task, Ok(()));
            served += 1;
        }
        served
    }

    pub(super) fn on_token(&mut self, id: ResourceId) {
        let due = self.shared[id].on_token(&mut self.cx);
        // A wake-up that finds no token was one of two for the same line; the other carries on.
        if let Some(key) = due.filter(|&key| self.grant((id, key)) > 0) {
            self.shared[id].await_token(&mut self.cx, key);
        }
    }

    pub(super) fn reconfigure_resource(&mut self, id: ResourceId) {
        for key in self.shared[id].reconfigure(self.cx.now) {
            self.grant((id, key));
            self.shared[id].await_token(&mut self.cx, key);
        }
    }
}

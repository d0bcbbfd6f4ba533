//! Finds the tasks that wait for something that can never come.

use super::View;
use crate::engine::System;
use crate::engine::client::{Sender, Status};
use crate::engine::compute::Wait;
use crate::engine::protocol::{Blocker, Pool, TaskId};
use crate::kernel::Map;
use crate::model::backlog::CallId;
use crate::plan::Part;
use crate::units::*;

/// What a task with no timeout is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Awaited {
    /// Any holder of this pool to finish.
    Pool(Pool),
    /// Any consumer of this queue to take from it.
    Queue(QueueId),
    /// The run that has its call, or a task that it has forked.
    Run(TaskId),
    /// A reply to a call that was dropped.
    Nothing,
}

impl View<'_, '_> {
    /// Starts from every task that waits, and frees those whose wait depends on one that is free.
    pub(super) fn deadlocked(&self) -> Map<TaskId, Awaited> {
        let System { clients, compute, live, .. } = self.system;
        let calls =
            compute.tasks().filter_map(|(id, _, it)| Some((clients.caller(&it.message)?.call, id)));
        let callees: Map<_, _> = calls.collect();
        let waits = compute.tasks().filter_map(|(id, ..)| Some((id, self.awaited(id, &callees)?)));
        let mut stuck: Map<_, _> = waits.collect();
        if stuck.is_empty() {
            return stuck;
        }
        let operations = live.awaited_operations(|run| compute.has_timeout(run));
        // What each task would let go on, if it moved.
        let mut behind: Map<TaskId, Vec<Awaited>> = Map::default();
        for (id, task, delivery) in compute.tasks() {
            let pools = task.holdings().iter().map(|it| Awaited::Pool(it.pool));
            let own = pools.chain([Awaited::Run(id), Awaited::Queue(delivery.queue)]);
            behind.entry(*operations.get(&id).unwrap_or(&id)).or_default().extend(own);
        }
        for (id, call) in clients.open_calls() {
            // A source's or a webhook's call is behind no task, and is taken to be able to end.
            let task =
                if let Sender::Task(task, _) = call.sender() { task } else { TaskId(u32::MAX) };
            behind.entry(task).or_default().extend(clients.holds(id).unit.map(Awaited::Pool));
        }
        free(&mut stuck, &behind);
        stuck
    }

    /// Forked tasks take no slots of their own.
    pub(super) fn deadlocked_slots(&self) -> usize {
        self.deadlocked().keys().filter(|&&id| !self.system.compute[id].kind().is_child()).count()
    }

    fn awaited(&self, id: TaskId, callees: &Map<CallId, TaskId>) -> Option<Awaited> {
        let System { clients, compute, .. } = self.system;
        match compute[id].wait() {
            _ if compute.has_timeout(id) => None,
            Wait::Resource(pool, _) => Some(Awaited::Pool(pool)),
            Wait::Join(join) if !compute.has_quorum(join) => {
                let mut children = compute.children(join).into_iter();
                children.find(|&child| self.awaited(child, callees).is_some()).map(Awaited::Run)
            }
            Wait::Call(id) if clients[id].deadline() == Time::NEVER && !clients.is_racing(id) => {
                let queue = match (clients[id].status(), callees.get(&id)) {
                    (Status::Forgotten, _) => return Some(Awaited::Nothing),
                    (Status::Waiting, Some(&callee)) => return Some(Awaited::Run(callee)),
                    (Status::Waiting, None) => clients.queue_of(id)?,
                    (Status::Connecting, _) => {
                        return Some(Awaited::Pool(clients.holds(id).ticket?.0));
                    }
                    (Status::Blocked(Blocker::Queue(queue)), _) => queue,
                    (Status::Blocked(Blocker::Host(_)) | Status::Over, _) => return None,
                };
                // A consumer that is down, paused or has room is no part of a deadlock.
                compute.are_consumers_full(queue).then_some(Awaited::Queue(queue))
            }
            _ => None,
        }
    }

    pub(super) fn deadlock_warnings(&self) -> Vec<String> {
        let (compute, plan) = (&self.system.compute, &self.system.cx.plan);
        let mut groups: Map<(StepId, Option<Part>), u64> = Map::default();
        let stuck = self.deadlocked();
        for (mut id, mut awaited) in
            stuck.iter().map(|(&id, &it)| (id, it)).filter(|it| !compute[it.0].kind().is_child())
        {
            while let (Awaited::Run(child), Wait::Join(_)) = (awaited, compute[id].wait()) {
                (id, awaited) = (child, stuck[&child]);
            }
            let part = match awaited {
                Awaited::Pool((resource, _)) => Some(Part::Resource(resource)),
                Awaited::Queue(queue) => Some(self.system.cx.front(Part::Queue(queue))),
                Awaited::Run(callee) => Some(Part::Worker(compute[callee].worker())),
                Awaited::Nothing => None,
            };
            *groups.entry((compute[id].step(), part)).or_default() += 1;
        }
        groups.sort_unstable_keys();
        let describe = |((step, part), slots): ((StepId, Option<Part>), u64)| {
            let cause =
                part.map_or("a reply to a call that was dropped".into(), |it| plan.path(it));
            let waits = if slots == 1 { "slot waits" } else { "slots wait" };
            format!(
                "deadlock: {slots} {waits} for ever at {} for {cause}",
                plan.path(Part::Step(step))
            )
        };
        groups.into_iter().map(describe).collect()
    }
}

/// Each task is visited once, since a chain of calls may be millions long.
fn free(stuck: &mut Map<TaskId, Awaited>, behind: &Map<TaskId, Vec<Awaited>>) {
    let mut waiters: Map<Awaited, Vec<TaskId>> = Map::default();
    for (&id, &awaited) in stuck.iter().filter(|it| *it.1 != Awaited::Nothing) {
        waiters.entry(awaited).or_default().push(id);
    }
    let held: Map<Awaited, ()> = behind.values().flatten().map(|&it| (it, ())).collect();
    let unheld = waiters.keys().filter(|it| !held.contains_key(*it));
    let free = behind.iter().filter(|(id, _)| !stuck.contains_key(*id)).flat_map(|(_, it)| it);
    let mut moving: Vec<Awaited> = unheld.chain(free).copied().collect();
    while let Some(awaited) = moving.pop() {
        for id in waiters.swap_remove(&awaited).into_iter().flatten() {
            stuck.swap_remove(&id);
            moving.extend(behind.get(&id).into_iter().flatten());
        }
    }
}

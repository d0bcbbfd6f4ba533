//! Finds the slots that wait for something that can never come.

use crate::engine::Engine;
use crate::engine::flow::{Blocker, SlotId, Status, Wait};
use crate::kernel::Map;
use crate::plan::Part;
use crate::units::*;

/// What a slot with no timeout is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    /// Any holder of this pool, by key, to finish.
    Pool(ResourceId, u32),
    /// Any consumer of this queue to take from it.
    Queue(QueueId),
    /// The run that has its call.
    Run(SlotId),
    /// A reply to a call that was dropped.
    Nothing(RouteId),
}

impl Engine<'_> {
    /// Starts from every slot that waits, and frees those whose wait depends on one that is free.
    pub(super) fn deadlocked(&self) -> Map<SlotId, Awaited> {
        let busy = || self.slots.entries().filter(|(_, slot)| slot.wait != Wait::Free);
        let calls =
            busy().filter_map(|(id, slot)| Some((self.caller(&slot.delivery.message)?, id)));
        let callees: Map<_, _> = calls.collect();
        let mut stuck: Map<_, _> =
            busy().filter_map(|(id, _)| Some((id, self.awaited(id, &callees)?))).collect();
        if stuck.is_empty() {
            return stuck;
        }
        let operations = self.awaited_operations();
        // What each slot would let go on, if it moved.
        let mut behind: Map<SlotId, Vec<Awaited>> = Map::default();
        for (id, slot) in busy() {
            let pools = slot.holdings.iter().map(|&(resource, key)| Awaited::Pool(resource, key));
            let own = pools.chain([Awaited::Run(id), Awaited::Queue(slot.delivery.queue)]);
            behind.entry(*operations.get(&id).unwrap_or(&id)).or_default().extend(own);
        }
        free(&mut stuck, &behind);
        stuck
    }

    fn awaited(
        &self,
        id: SlotId,
        callees: &Map<crate::model::backlog::RequestId, SlotId>,
    ) -> Option<Awaited> {
        let slot = Some(&self.slots[id]).filter(|slot| slot.run_epoch.is_none())?;
        match slot.wait {
            Wait::Resource { resource, has_deadline: false, .. } => {
                Some(Awaited::Pool(resource, self.stock_key(id, resource)))
            }
            Wait::Request(id) => {
                let request = Some(&self.requests[id]).filter(|it| it.deadline == Time::NEVER)?;
                let queue = match (request.status, callees.get(&id)) {
                    (Status::Forgotten, _) => return Some(Awaited::Nothing(request.route)),
                    (Status::Waiting, Some(&callee)) => return Some(Awaited::Run(callee)),
                    (Status::Waiting, None) => request.target?.queue()?,
                    (Status::Blocked(Blocker::Queue(queue)), _) => queue,
                    _ => return None,
                };
                // A consumer that is down, paused or has room is no part of a deadlock.
                let workers = self.queues[queue].consumers.iter().map(|&id| &self.workers[id]);
                let mut replicas =
                    workers.flat_map(|it| it.replicas.iter().take(it.wanted as usize));
                let is_full = replicas
                    .all(|&id| (1..=self.replicas[id].running).contains(&self.replicas[id].width));
                is_full.then_some(Awaited::Queue(queue))
            }
            _ => None,
        }
    }

    pub(super) fn deadlock_warnings(&self) -> Vec<String> {
        let mut groups: Map<(StepId, Option<Part>), u64> = Map::default();
        for (id, awaited) in self.deadlocked() {
            let part = match awaited {
                Awaited::Pool(resource, _) => Some(Part::Resource(resource)),
                Awaited::Queue(queue) => Some(Part::Queue(queue)),
                Awaited::Run(callee) => Some(Part::Worker(self.slots[callee].worker)),
                Awaited::Nothing(_) => None,
            };
            *groups.entry((self.slots[id].program.start, part)).or_default() += 1;
        }
        groups.sort_unstable_keys();
        let describe = |((step, part), slots): ((StepId, Option<Part>), u64)| {
            let cause =
                part.map_or("a reply to a call that was dropped".into(), |it| self.plan.path(it));
            let (step, waits) = (
                self.plan.path(Part::Step(step)),
                if slots == 1 { "slot waits" } else { "slots wait" },
            );
            format!("deadlock: {slots} {waits} for ever at {step} for {cause}")
        };
        groups.into_iter().map(describe).collect()
    }
}

/// Each slot is visited once, since a chain of calls may be millions long.
fn free(stuck: &mut Map<SlotId, Awaited>, behind: &Map<SlotId, Vec<Awaited>>) {
    let mut waiters: Map<Awaited, Vec<SlotId>> = Map::default();
    for (&id, &awaited) in stuck.iter().filter(|it| !matches!(it.1, Awaited::Nothing(_))) {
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

//! What holds of the system between instants: each count agrees with what it counts, and nothing
//! waits for what it could have. Each subsystem checks its own, and is told what the others hold.

use super::audit::audit;
use crate::engine::System;
use crate::engine::client::Status;
use crate::engine::compute::{TaskKind, Wait};
use crate::engine::protocol::{Account, Blocker, Delivery, ReplicaId};
use crate::model::ledger::ItemScope;
use crate::model::pipe::{self, Volume};
use crate::plan::Part;
use crate::units::*;

pub fn check(system: &System) {
    let (System { cx, compute, .. }, plan) = (system, &system.cx.plan);
    let mut oldest: List<SourceId, _> = plan.sources.ids().map(|_| Time::NEVER).collect();
    audit(system, |item| oldest[item.source] = oldest[item.source].min(item.born));
    for (id, &oldest) in oldest.entries() {
        assert_eq!(
            cx.ledger.oldest_pending(ItemScope::Measured, Some(id)),
            oldest,
            "the oldest item"
        );
    }
    assert!(cx.ledger.copies() > 0 || cx.ledger.is_empty(), "stages outlived every copy");
    plan.queues.ids().for_each(|id| check_queue(system, id));
    plan.workers.ids().for_each(|id| compute.check_worker(cx, id));
    compute.replica_ids().for_each(|id| check_replica(system, id));
    plan.hosts
        .ids()
        .filter(|&id| cx.is_present(Part::Host(id)))
        .for_each(|id| check_host(system, id));
    plan.resources.ids().for_each(|id| check_resource(system, id));
    check_calls(system);
}

/// A queue's deliveries that are in the hands of replicas.
fn held<'a>(System { broker, compute, .. }: &'a System, id: QueueId) -> Vec<&'a Delivery> {
    let running = compute.tasks().filter(|it| it.1.kind() == TaskKind::Run).map(|it| it.2);
    let parked = broker[id].parked().map(|(_, delivery)| delivery);
    running.chain(compute.idle_deliveries()).chain(parked).filter(|it| it.queue == id).collect()
}

/// A sender that is blocked is in line, and the first in line is blocked for a reason.
fn check_queue(system @ System { cx, clients, broker, compute, shared, .. }: &System, id: QueueId) {
    broker[id].check(cx, &held(system, id));
    let blocker = Some(Blocker::Queue(id));
    let line: Vec<_> = broker[id].blocked().filter(|&it| clients[it.call].is_at(it)).collect();
    assert_eq!(line.len(), clients.open_calls().filter(|(_, it)| it.blocker() == blocker).count());
    if let Some(call) = line.first().map(|it| &clients[it.call]) {
        let (stage, via) = (&cx.ledger[call.stage()], clients[call.route()].spec().via);
        let has_taker =
            || compute.replica_ids().any(|it| compute[it].queue() == id && compute[it].has_room());
        let admission =
            broker[id].admit(stage, via, |_| false, |it| shared[it].is_blocked(), has_taker);
        assert!(admission.is_err(), "a sender is blocked by a queue that has room");
    }
}

/// A caller with no timeout waits only for a copy that exists.
fn check_calls(system @ System { cx, clients, broker, .. }: &System) {
    let held = cx.plan.queues.ids().flat_map(|id| held(system, id)).map(|it| &it.message);
    let copies = cx.plan.queues.ids().flat_map(|id| broker[id].copies()).chain(held);
    let callers: Vec<_> =
        copies.filter_map(|message| Some(clients.caller(message)?.call)).collect();
    for (id, call) in clients.open_calls() {
        let is_waiting = call.status() == Status::Waiting && call.deadline() == Time::NEVER;
        assert!(!is_waiting || callers.contains(&id), "a caller waits for a call that is gone");
    }
}

fn check_replica(System { cx, broker, compute, shared, .. }: &System, id: ReplicaId) {
    let (queue, worker) = (&broker[compute[id].queue()], compute[compute[id].worker()].spec());
    let parked = cx.plan.queues.ids().flat_map(|it| broker[it].parked()).filter(|it| it.0 == id);
    compute.check_replica(cx, id, parked.count(), queue.is_giving() && queue.has_next());
    let in_tasks = compute.tasks_on(id).map(|task| match compute[task].wait() {
        Wait::Transfer(it) => pipe::volume(compute[task].memory()) + shared.buffered(cx.now, it),
        _ => pipe::volume(compute[task].memory()),
    });
    let used = shared.used(cx.now, Account::Replica(id));
    let expected = pipe::volume(compute.base_memory(id)) + in_tasks.sum::<Volume>();
    assert_eq!(used, expected, "memory of worker.{}", worker.name);
    assert!(pipe::bytes(used) <= worker.memory, "worker.{} lives past its memory", worker.name);
}

fn check_host(system @ System { cx, clients, broker, compute, shared, .. }: &System, id: HostId) {
    let in_use = |&part: &Part| -> Volume {
        match part {
            Part::Worker(id) => compute[id]
                .replicas()
                .iter()
                .map(|&it| shared.used(cx.now, Account::Replica(it)))
                .sum(),
            Part::Queue(id) => {
                let held = held(system, id)
                    .into_iter()
                    .filter(|it| it.ack.is_none() && !broker[id].is_stale(it));
                let kept = broker[id].copies().chain(held.map(|it| &it.message));
                kept.filter_map(|it| broker[id].footprint(cx, it.stage))
                    .map(|it| pipe::volume(it.1))
                    .sum()
            }
            _ => unreachable!("a host has only workers and queues on it"),
        }
    };
    shared.check_host(cx, id, shared.members(Part::Host(id)).iter().map(in_use).sum());
    let is_awaited = clients.open_calls().any(|(_, it)| it.blocker() == Some(Blocker::Host(id)));
    assert!(!is_awaited || shared[id].stalls_connections(), "a sender is left waiting for a host");
}

fn check_resource(System { cx, compute, shared, .. }: &System, id: ResourceId) {
    let key = |(resource, key)| (resource == id).then_some(key);
    let held: Vec<_> =
        compute.tasks().flat_map(|it| it.1.holdings()).copied().filter_map(key).collect();
    let awaited = compute
        .tasks()
        .filter_map(|it| if let Wait::Resource(pool, ..) = it.1.wait() { key(pool) } else { None });
    shared[id].check(cx.now, &cx.plan.resources[id].name, &held, &awaited.collect::<Vec<_>>());
}

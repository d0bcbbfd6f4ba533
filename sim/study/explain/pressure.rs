//! What fills up or locks up: unread queues, full hosts and deadlocks.

use super::evidence::Evidence;
use super::finding::{Finding, Mechanism};
use super::harm::is_backlog;
use super::wiring::{self, consumers};
use super::words::{items, list, times};
use crate::metric::{HostStat, ItemStat, MomentKind, QueueStat, ResourceStat, WorkerStat};
use crate::plan::{DeadLetter, Part, Plan, Route};
use crate::units::format::{counted, duration};
use crate::units::*;

pub fn deadlocks(e: &Evidence) -> Vec<Finding> {
    let Some(slots) = e.outcome.metric("deadlocked").filter(|&slots| slots > 0.0) else {
        return Vec::new();
    };
    let workers = Evidence::top(e.plan.workers.ids(), |id| e.get(id, WorkerStat::Busy));
    let workers: Vec<String> = workers.into_iter().map(|id| e.path(id)).collect();
    let pools = Evidence::top(e.plan.resources.ids(), |id| e.get(id, ResourceStat::Waiting));
    let wanted = match list(pools.iter().map(|&id| e.path(id))) {
        pools if pools.is_empty() => "a reply that only a waiting slot could give".to_owned(),
        pools => format!("{pools}, which only waiting slots hold"),
    };
    let wait = if slots == 1.0 { "waits" } else { "wait" };
    let text =
        format!("Deadlock: {} of {} {wait} for {wanted}.", counted(slots, "slot"), list(&workers));
    let root = workers.into_iter().next().unwrap_or_default();
    vec![Finding::new(Mechanism::Deadlock, root, e.total(ItemStat::Offered), text)]
}

/// Whether the queue grew beyond the ordinary swing of a busy one.
pub fn backed_up(e: &Evidence, id: QueueId) -> bool {
    let get = |stat| e.get(id, stat);
    is_backlog(get(QueueStat::DepthMax), get(QueueStat::DepthMean), get(QueueStat::Sends))
}

/// Whether the queue had no consumer for most of the run, as against one that was slow or down.
pub(super) fn is_unread(e: &Evidence, id: QueueId) -> bool {
    let idle = e.get(id, QueueStat::Deliveries) < 0.9 * e.get(id, QueueStat::Sends);
    let serves = |plan: &Plan| {
        consumers(plan, id).any(|id| plan.workers[id].enabled && plan.workers[id].replicas > 0)
    };
    let scaled_up = || consumers(e.plan, id).any(|it| e.get(it, WorkerStat::Replicas) > 0.0);
    idle && !scaled_up() && !serves(&e.plan_at(e.end()))
}

pub fn unread_queues(e: &Evidence) -> Vec<Finding> {
    let parks = |id| e.plan.queues.iter().any(|it| it.dead_letter == Some(DeadLetter::Queue(id)));
    let deep = e.plan.queues.ids().filter(|&id| backed_up(e, id));
    let deep = Evidence::top(deep, |id| e.get(id, QueueStat::DepthMax));
    let unread = deep.into_iter().filter(|&id| is_unread(e, id) && !parks(id));
    let finding = |id: QueueId| {
        let wires = wiring::wires(e.plan).into_iter();
        let senders = wires.filter(|it| it.to == Part::Queue(id)).map(|it| e.plan.path(it.from));
        let peak = e.get(id, QueueStat::DepthMax);
        let mut text = format!(
            "Nothing consumes {}, yet it still receives from {}. It grew to {}",
            e.path(id),
            list(senders),
            items(peak)
        );
        match e.plan.queues[id].host.and_then(|host| filled(e, host)) {
            Some(filled) => text += &format!(" and filled {filled}."),
            None => text += ".",
        }
        Finding::new(Mechanism::UnreadQueue, e.path(id), peak, text)
    };
    unread.map(finding).collect()
}

pub fn full_hosts(e: &Evidence) -> Vec<Finding> {
    let hosts = Evidence::top(e.plan.hosts.ids(), |id| f64::from(reached_limit(e, id).is_some()));
    let finding = |host: HostId| {
        let queues = e.plan.queues.ids().filter(|&id| e.plan.queues[id].host == Some(host));
        let queue = Evidence::top(queues, |id| e.get(id, QueueStat::DepthMax)).first().copied();
        let queue = queue.filter(|&id| backed_up(e, id));
        if queue.is_some_and(|id| is_unread(e, id)) {
            return None;
        }
        let workers = e.plan.workers.ids().filter(|&id| e.plan.workers[id].host == Some(host));
        let workers = Evidence::top(workers, |id| e.get(id, WorkerStat::MemoryMax));
        let filler = match queue {
            Some(id) => format!("The backlog of {}", e.path(id)),
            None if workers.is_empty() => "What its queues held".to_owned(),
            None => format!("The memory of {}", list(workers.iter().map(|&id| e.path(id)))),
        };
        let text = format!("{filler} filled {}.", filled(e, host)?);
        Some(Finding::new(Mechanism::FullHost, e.path(host), e.total(ItemStat::Offered), text))
    };
    hosts.into_iter().filter_map(finding).collect()
}

fn reached_limit(e: &Evidence, id: HostId) -> Option<Time> {
    let full = e.get(id, HostStat::MemoryMax) >= 0.99 * e.plan.hosts[id].memory.0 as f64;
    let blocked = e.moment(id, MomentKind::Blocked).filter(|_| full);
    e.moment(id, MomentKind::OutOfMemory).or(blocked).map(|moment| moment.first)
}

/// The host, when it filled, and what followed.
fn filled(e: &Evidence, id: HostId) -> Option<String> {
    let at = reached_limit(e, id)?;
    let then = match e.moment(id, MomentKind::OutOfMemory) {
        Some(deaths) => format!("which died {} with everything on it", times(deaths.count as f64)),
        None => {
            let routes = e.plan.routes.iter().filter(|route| blocker(e, route).is_some());
            let senders = routes.map(|route| e.plan.section_and_name(route.owner));
            let senders: indexmap::IndexSet<_> = senders.map(|(a, b)| format!("{a}.{b}")).collect();
            let time =
                e.plan.hosts.ids().map(|id| e.get(id, HostStat::BlockedTime)).fold(0.0, f64::max);
            let senders =
                if senders.is_empty() { "its publishers".to_owned() } else { list(senders) };
            format!("which then blocked {senders} for {}", duration(time))
        }
    };
    Some(format!("the {} of {} at {at}, {then}", e.plan.hosts[id].memory, e.path(id)))
}

/// The host that held up this route's sender, if one did.
pub(super) fn blocker(e: &Evidence, route: &Route) -> Option<HostId> {
    let reached = route.targets.iter().flat_map(|target| match target {
        Part::Topic(id) => &e.plan.topics[*id].queues,
        _ => std::slice::from_ref(target),
    });
    let reached: Vec<Part> = reached.copied().collect();
    let of_targets = wiring::queues(&reached).filter_map(|id| e.plan.queues[id].host);
    let mut hosts = route.via.into_iter().chain(of_targets.filter(|_| route.via.is_none()));
    hosts.find(|&id| e.get(id, HostStat::BlockedTime) > 0.0)
}

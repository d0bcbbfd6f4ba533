//! Workers and hosts that ran short of CPU, and autoscalers that could add no more.

use super::bottleneck::SATURATED;
use super::evidence::{Evidence, Measured};
use super::finding::{Finding, Mechanism};
use super::words::{cores, list, period};
use crate::metric::{MomentKind, WorkerStat};
use crate::plan::{Key, Part, Plan, Signal};
use crate::units::format::{counted, duration, share};
use crate::units::*;

/// Below this share of its replicas' time, throttling is the ordinary cost of a limit.
const HALTED: f64 = 0.1;

/// The share of the time for which a worker's runs were halted by its limit, when that was worst.
pub(super) fn throttling(e: &Evidence, id: WorkerId) -> f64 {
    let halted = |span| {
        let busy = e.rate_or_mean(id, WorkerStat::BusyTime, &span);
        e.rate_or_mean(id, WorkerStat::ThrottledTime, &span) / busy.min(e.replicas(id, &span))
    };
    // One that stood still for longer held more up.
    let length =
        e.highest_rate(id, WorkerStat::ThrottledTime) / e.plan.workers[id].replicas.max(1) as f64;
    e.twentieths().map(halted).fold(0.0, f64::max).min(1.0) * length.min(1.0).sqrt()
}

/// The share of a worker's or a host's cores that was in use at its busiest.
pub(super) fn fullness(e: &Evidence, part: Part) -> f64 {
    let used = |span| match part {
        Part::Worker(id) => {
            let all = e.plan.workers[id].cpu.cores? * e.replicas(id, &span);
            Some(e.rate_or_mean(id, WorkerStat::CpuTime, &span) / all)
        }
        Part::Host(host) => {
            let each = tenants(e, host).map(|id| e.rate_or_mean(id, WorkerStat::CpuTime, &span));
            Some(each.sum::<f64>() / e.plan.hosts[host].cores?)
        }
        _ => None,
    };
    e.twentieths().filter_map(used).fold(0.0, f64::max).min(1.0)
}

/// The assignment that leaves an autoscaler its request, if that defaults to the key being lifted.
pub(super) fn kept_request(plan: &Plan, part: Part, key: Key) -> Option<String> {
    let Part::Worker(id) = part else { return None };
    let (cpu, autoscale) = (&plan.workers[id].cpu, &plan.workers[id].autoscale);
    let request = match &*key.path() {
        "cpu.limit" => cpu.limit,
        "cpu.cores" if cpu.limit.is_none() => cpu.cores,
        _ => None,
    }?;
    (autoscale.enabled && autoscale.on == Signal::Cpu && cpu.request.is_none())
        .then(|| format!("{}.cpu.request={request}", plan.path(part)))
}

fn tenants(e: &Evidence, host: HostId) -> impl Iterator<Item = WorkerId> {
    e.plan.workers.ids().filter(move |&id| e.plan.workers[id].host == Some(host))
}

/// A worker's path. One that is short of CPU despite an autoscaler also needs to say why.
fn subject(e: &Evidence, id: WorkerId) -> String {
    let Some(capped) = e.moment(id, MomentKind::AtMaxReplicas) else { return e.path(id) };
    let most = counted(e.plan_at(capped.first).workers[id].autoscale.max as f64, "replica");
    format!("{}, which reached its autoscaler's max of {most},", e.path(id))
}

pub fn throttled(e: &Evidence) -> Vec<Finding> {
    let finding = |id: WorkerId| {
        let began = e.moment(id, MomentKind::Throttled)?.first;
        let limit = e.plan_at(began).workers[id].cpu.limit?;
        let used = e.get(id, WorkerStat::CpuTime) / (limit * e.get(id, WorkerStat::ReplicaTime));
        let text = format!(
            "{} was throttled by its CPU limit of {}. Its replicas stood still for {} in all, and on \
             average used {} of the limit.",
            subject(e, id),
            cores(limit),
            duration(e.get(id, WorkerStat::ThrottledTime)),
            share(used)
        );
        Some(Finding::new(Mechanism::Throttling, e.path(id), text).about(e.path(id), "cpu.limit"))
    };
    let worst = Evidence::top(e.plan.workers.ids(), |id| throttling(e, id));
    let is_notable =
        |&id: &WorkerId| throttling(e, id) >= HALTED.max(0.7 * throttling(e, worst[0]));
    worst.iter().copied().filter(is_notable).filter_map(finding).collect()
}

pub fn out_of_cores(e: &Evidence) -> Vec<Finding> {
    let finding = |part: Part| {
        let (path, began) = (e.plan.path(part), e.moment_of(part, MomentKind::CpuShared)?.first);
        let (key, text) = match part {
            Part::Worker(id) => {
                let each = cores(e.plan_at(began).workers[id].cpu.cores?);
                let worker = subject(e, id);
                ("cpu.cores", format!("{worker} had more to compute than the {each} of a replica."))
            }
            Part::Host(id) => {
                let all = cores(e.plan_at(began).hosts[id].cores?);
                let users = Evidence::top(tenants(e, id), |id| e.get(id, WorkerStat::CpuTime));
                let users = list(users.into_iter().map(|id| e.path(id)));
                ("cores", format!("The {all} of {path} could not keep up with {users}."))
            }
            _ => return None,
        };
        Some(Finding::new(Mechanism::Bottleneck, path.clone(), text).about(path, key))
    };
    let parts = e.plan.workers.ids().map(Part::Worker).chain(e.plan.hosts.ids().map(Part::Host));
    let full = Evidence::top(parts, |part| fullness(e, part) - SATURATED);
    full.into_iter().filter_map(finding).collect()
}

pub fn capped(e: &Evidence) -> Vec<Finding> {
    let looks = |id: WorkerId| e.moment_of(id.part(), MomentKind::AtMaxReplicas);
    let finding = |id: WorkerId| {
        let (path, looks) = (e.path(id), looks(id)?);
        let most = e.plan_at(looks.first).workers[id].autoscale.max;
        let text = format!(
            "The autoscaler of {path} wanted more than its max of {} {}.",
            counted(most as f64, "replica"),
            period(looks)
        );
        Some(Finding::new(Mechanism::Bottleneck, path.clone(), text).about(path, "autoscale.max"))
    };
    let capped =
        Evidence::top(e.plan.workers.ids(), |id| looks(id).map_or(0.0, |it| it.count as f64));
    capped.into_iter().filter_map(finding).collect()
}

//! The queues that could not keep up, and what held their workers back.

use std::ops::Range;

use super::evidence::{Evidence, Measured};
use super::finding::{Finding, Mechanism};
use super::harm::SLIGHT;
use super::pressure::{backed_up, blocker, is_unread};
use super::wiring::{consumers, queues, steps};
use super::words::cores;
use crate::metric::*;
use crate::plan::{Key, Overflow, Part, Plan, Resource, ResourceBy, Route, Step, Verb};
use crate::study::Watch;
use crate::study::items::{peak_depth, warm_up};
use crate::units::format::{beside, count, counted, duration, figures, rate, roundest};
use crate::units::*;

/// The share of a capacity in use at which it is the limit.
pub(super) const SATURATED: f64 = 0.85;
/// How many calls deep a wait is followed.
const DEPTH: usize = 6;

/// How many copies a queue held up, turned away or let expire.
pub(super) fn strain(e: &Evidence, id: QueueId) -> f64 {
    let held = if backed_up(e, id) { e.get(id, QueueStat::DepthMax) } else { 0.0 };
    let refused = e.moment(id, MomentKind::Full).map_or(0.0, |full| full.count as f64);
    held + refused + e.get(id, QueueStat::Expired)
}

pub fn bottlenecks(e: &Evidence) -> Vec<Finding> {
    let strained = Evidence::top(e.plan.queues.ids(), |id| strain(e, id));
    strained.into_iter().filter(|&id| !is_unread(e, id)).filter_map(|id| finding(e, id)).collect()
}

fn finding(e: &Evidence, id: QueueId) -> Option<Finding> {
    let (text, Limit { part, key, .. }) =
        falling_behind(e, id, |scene| scene.limit(scene.busiest_consumer(id)?, DEPTH))?;
    let path = e.plan.path(part);
    Some(Finding::new(Mechanism::Bottleneck, path.clone(), text).about(path, key))
}

/// The same account for a key that a rerun confirmed, where `finding` suspected another.
pub(super) fn at_limit(e: &Evidence, (part, key): (Part, Key), setting: &str) -> Option<String> {
    let queues = match part {
        Part::Worker(id) => e.plan.workers[id].queues.to_vec(),
        Part::Queue(id) => vec![id],
        _ => return None,
    };
    let queue = *Evidence::top(queues.into_iter(), |id| strain(e, id)).first()?;
    let limit = |scene: &Scene| {
        let slots = match (part, key.names[0]) {
            (Part::Worker(id), "concurrency") => scene.busy_slots(id),
            _ => None,
        };
        let clause = slots.unwrap_or_else(|| format!("{} has {setting}", e.plan.path(part)));
        Some(Limit { part, key: key.names[0], clause })
    };
    Some(falling_behind(e, queue, limit)?.0)
}

/// A sentence with the queue's rates in and out, which ends with the limit that `blame` finds.
fn falling_behind(
    e: &Evidence,
    id: QueueId,
    blame: impl Fn(&Scene) -> Option<Limit>,
) -> Option<(String, Limit)> {
    let (span, is_sudden) = hard_times(e, id)?;
    let plan = e.plan_at(span.start + (span.end - span.start).scaled(0.5));
    let scene = Scene { e, plan: &plan, span };
    let limit = blame(&scene)?;
    let arrived = scene.rate(id, QueueStat::Sends) + scene.rate(id, QueueStat::Rejected);
    let started: f64 = match consumers(&plan, id).all(|it| plan.workers[it].runs_count_items()) {
        true => consumers(&plan, id).map(|id| scene.rate(id, WorkerStat::Runs)).sum(),
        false => scene.rate(id, QueueStat::Deliveries),
    };
    let (from, until) = (scene.span.start, scene.span.end);
    let when = if from.to_string() == until.to_string() {
        format!("At {from}")
    } else {
        format!("From {from} to {until}")
    };
    let flow = if is_sudden {
        let backlog = counted(peak_depth(e.outcome, &e.path(id)), "item");
        format!("held a sudden backlog of {backlog}, of which {} were taken", rate(started))
    } else if started < 0.001 * arrived {
        format!("received {} and next to none were taken", rate(arrived))
    } else if arrived > 1.02 * started {
        let started = beside(started, arrived, Dimension::RATE);
        format!("received {} and only {started} were taken", rate(arrived))
    } else {
        "fell behind".to_owned()
    };
    Some((format!("{when}, {} {flow}: {}.", e.path(id), limit.clause), limit))
}

/// While the queue climbed to its peak and stayed there. With no series, the whole run. If it
/// filled in an instant, which the flag says, what needs explaining is the time that it took to drain.
fn hard_times(e: &Evidence, id: QueueId) -> Option<(Range<Time>, bool)> {
    let Some(series) = e.series(id.metric(QueueStat::DepthMax)) else {
        return Some((Time::ZERO..e.end(), false));
    };
    let depths: Vec<f64> = series.values.iter().map(|depth| depth.unwrap_or(0.0)).collect();
    let warm_up = warm_up(e.plan, series);
    let peak = depths[warm_up..].iter().copied().fold(0.0, f64::max);
    let top = (warm_up..depths.len()).find(|&at| depths[at] >= peak)?;
    let above = |level: f64| depths[top..].iter().take_while(|&&depth| depth >= level).count();
    let climbing = |at: usize| {
        depths[at] > SLIGHT * peak || (depths[at] > 1.0 && depths[at] <= depths[at + 1])
    };
    let foot = (0..top).rfind(|&at| !climbing(at)).map_or(0, |at| at + 1);
    // A climb from the very first windows began with the run.
    let foot = if foot * 100 < top { 0 } else { foot };
    // A busy queue is never empty, so its ordinary length can pass for the start of the climb.
    let lull = (foot..top).rfind(|&at| depths[at] <= 0.1 * peak);
    let foot = lull.filter(|&lull| lull - foot > top - lull).unwrap_or(foot);
    let time = |window: usize| Time(series.step.0.saturating_mul(window as u64)).min(e.end());
    let drain = depths[top..].iter().take_while(|&&depth| depth > SLIGHT * peak).count();
    // A full queue hovers just below its capacity.
    let plateau = above(if e.moment(id, MomentKind::Full).is_some() { 0.9 * peak } else { peak });
    let is_sudden = top == foot && drain > 10 * above(peak);
    Some((time(foot)..time(top + if is_sudden { drain } else { plateau }), is_sudden))
}

/// The key that seems to have held a worker back, and the clause that says so.
struct Limit {
    part: Part,
    key: &'static str,
    clause: String,
}

/// The system as it was during one span.
struct Scene<'a> {
    e: &'a Evidence<'a>,
    plan: &'a Plan,
    span: Range<Time>,
}

impl Scene<'_> {
    fn rate<I: Measured>(&self, id: I, stat: I::Stat) -> f64 {
        self.e.rate_or_mean(id, stat, &self.span)
    }

    fn replicas(&self, id: WorkerId) -> f64 {
        match Watch::follows_replicas(&self.plan.workers[id]) {
            true => self.e.replicas(id, &self.span),
            false => self.plan.workers[id].replicas as f64,
        }
    }

    fn busiest_consumer(&self, queue: QueueId) -> Option<WorkerId> {
        let runs = |id| 1.0 + self.e.get(id, WorkerStat::Runs);
        Evidence::top(consumers(self.plan, queue), runs).first().copied()
    }

    /// The mean number of runs in progress, and the slots that there were for them.
    fn load(&self, id: WorkerId) -> (f64, f64) {
        let each = self.plan.workers[id].concurrency as f64;
        (self.rate(id, WorkerStat::BusyTime), self.replicas(id).round() * each)
    }

    /// The mean length of a run. Those that straddle the span's ends skew its own figure, so where
    /// they can account for the difference, it is that of the whole simulation.
    fn run_time(&self, id: WorkerId) -> f64 {
        let (busy, starts) = (self.rate(id, WorkerStat::BusyTime), self.rate(id, WorkerStat::Runs));
        let get = |stat| self.e.get(id, stat);
        // Runs in progress at the end leave a range, and its roundest figure claims the least.
        let (total, runs) = (get(WorkerStat::BusyTime), get(WorkerStat::Runs));
        let (low, high) = (total / runs, total / (runs - get(WorkerStat::Busy)).max(1.0));
        let overall = roundest(low, high);
        let odd_runs =
            (starts - busy / overall).abs() * (self.span.end - self.span.start).as_seconds();
        if odd_runs <= 1.5 * busy { overall } else { busy / starts }
    }

    fn limit(&self, id: WorkerId, depth: usize) -> Option<Limit> {
        let (worker, name) = (&self.plan.workers[id], self.e.path(id));
        let (busy, _) = self.load(id);
        let own = |key, clause| Some(Limit { part: Part::Worker(id), key, clause });
        let is_used_up = |each: u64| busy >= SATURATED * (each as f64 * self.replicas(id));
        if self.rate(id, WorkerStat::Runs) == 0.0 {
            None
        } else if let Some(it) =
            worker.prefetch.filter(|&it| it < worker.concurrency && is_used_up(it))
        {
            let slots = slots_text(worker.concurrency as f64);
            own(
                "prefetch",
                format!(
                    "{name} has {slots} in each replica, but prefetch = {it} lets it use only {it}"
                ),
            )
        } else if let Some(cores) = self.cores(id) {
            Some(cores)
        } else if let Some(wait) = steps(self.plan, id).find_map(|(_, step)| self.wait(step, depth))
        {
            Some(Limit { clause: format!("{name} {}", wait.clause), ..wait })
        } else if let Some(scaler) = self.e.scaler(id) {
            let (scaler, busy) = (self.e.path(scaler), figures(busy));
            own(
                "concurrency",
                format!("{name}, as {scaler} scaled it, averaged {busy} runs in progress"),
            )
        } else if let Some(clause) = self.busy_slots(id) {
            own("concurrency", clause)
        } else if self.plan.queues[worker.consume].partitions.is_some() {
            let clause = format!(
                "each partition allows one item at a time, so {name} averaged {} runs in progress",
                figures(busy)
            );
            Some(Limit { part: Part::Queue(worker.consume), key: "partitions", clause })
        } else {
            own("poll", format!("{name} takes items only every {}", worker.poll?))
        }
    }

    /// Says so if nearly all of a worker's slots were in use.
    fn busy_slots(&self, id: WorkerId) -> Option<String> {
        let (worker, (busy, slots)) = (&self.plan.workers[id], self.load(id));
        let is_used_up = busy >= SATURATED * (worker.concurrency as f64 * self.replicas(id));
        (is_used_up && slots > 0.0).then(|| {
            let each = duration(self.run_time(id));
            // Some replicas may have been down for a part of the time.
            let has_died = self.rate(id, WorkerStat::Kills) > 0.0;
            let slots = match worker.autoscale.enabled {
                _ if has_died => "slots".to_owned(),
                true => format!("slots ({} on average)", count(slots)),
                false => slots_text(slots),
            };
            let run = if worker.batch.mode.is_some() { "batch" } else { "run" };
            format!("{} had its {slots} busy, at {each} a {run}", self.e.path(id))
        })
    }

    /// The quota or the cores that a worker was using to the full.
    fn cores(&self, id: WorkerId) -> Option<Limit> {
        let (worker, name) = (&self.plan.workers[id], self.e.path(id));
        let used = |id| self.rate(id, WorkerStat::CpuTime);
        let is_used_up = |each: &f64| used(id) >= SATURATED * each * self.replicas(id);
        let own = |key, clause| Some(Limit { part: Part::Worker(id), key, clause });
        if let Some(limit) = worker.cpu.limit.filter(is_used_up) {
            own("cpu.limit", format!("{name} was throttled by its CPU limit of {}", cores(limit)))
        } else if let Some(each) = worker.cpu.cores.filter(is_used_up) {
            own("cpu.cores", format!("{name} was using the {} of each replica", cores(each)))
        } else {
            let host = worker.host.filter(|_| used(id) > 0.0)?;
            let tenants = self.plan.workers.entries().filter(|(_, it)| it.host == Some(host));
            let used: f64 = tenants.map(|(id, _)| used(id)).sum();
            let all = self.plan.hosts[host].cores.filter(|all| used >= SATURATED * all)?;
            let clause = format!("{name} was short of the {} of {}", cores(all), self.e.path(host));
            Some(Limit { part: host.part(), key: "cores", clause })
        }
    }

    fn resource(&self, id: ResourceId) -> Option<Limit> {
        let waiting = self.e.series(id.metric(ResourceStat::WaitingMax))?;
        let window = (self.span.end.0.saturating_sub(1) / waiting.step.0) as usize;
        waiting.values.get(window)?.filter(|&waiting| waiting > 0.0)?;
        let size = size_of_resource(&self.plan.resources[id])?;
        let clause = format!("was waiting for {}, which {size}", self.e.path(id));
        Some(Limit { part: id.part(), key: "enabled", clause })
    }

    /// What a step kept its slot waiting for, if that was itself at a limit.
    fn wait(&self, step: &Step, depth: usize) -> Option<Limit> {
        let e = self.e;
        match step.verb {
            Verb::Acquire => self.resource(step.resource),
            Verb::Transfer => {
                let moved = [LinkStat::BytesIn, LinkStat::BytesOut][step.direction as usize];
                let speed = self.plan.links[step.link].bandwidth;
                let clause = format!("was waiting for {}, full at {speed}", e.path(step.link));
                (self.rate(step.link, moved) * 8.0 >= SATURATED * speed.0 as f64).then_some(Limit {
                    part: step.link.part(),
                    key: "bandwidth",
                    clause,
                })
            }
            Verb::Send | Verb::Call => {
                let route = &self.plan.routes[step.route];
                if let Some(host) = blocker(e, route) {
                    let clause = format!("was blocked by {}", e.path(host));
                    return Some(Limit { part: host.part(), key: "memory", clause });
                }
                // A pool fills when its callee is slow, so the callee comes first.
                self.callee(route, depth).or_else(|| self.resource(route.pool?))
            }
            _ => None,
        }
    }

    fn callee(&self, route: &Route, depth: usize) -> Option<Limit> {
        let queue = queues(&route.targets).next()?;
        let blocks = self.plan.queues[queue].overflow == Overflow::Block;
        let callee =
            self.busiest_consumer(queue).filter(|_| depth > 0 && (route.waits || blocks))?;
        let limit = self.limit(callee, depth - 1)?;
        let clause = format!("was waiting on {}, where {}", self.e.path(queue), limit.clause);
        Some(Limit { clause, ..limit })
    }
}

pub(super) fn size_of_resource(resource: &Resource) -> Option<String> {
    let each = if resource.by == ResourceBy::Replica { " in each replica" } else { "" };
    Some(match (resource.rate, resource.capacity) {
        (Some(rate), _) => format!("allows only {rate}{each}"),
        (None, capacity) => format!("has a capacity of only {}{each}", count(capacity? as f64)),
    })
}

fn slots_text(slots: f64) -> String {
    if slots >= UNLIMITED as f64 { "unlimited slots".to_owned() } else { counted(slots, "slot") }
}

//! Follows the sources' traffic through the plan, and adds up what it asks of each stage.

use indexmap::IndexMap;

use super::run::{Entry, Group, Timing, groups, hedge_targets, requests, shared_by, work};
use super::slots;
use super::times::Times;
use crate::plan::*;
use crate::units::*;

/// Something with a capacity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Slots(WorkerId),
    Cores(WorkerId),
    HostCores(HostId),
    Queue(QueueId),
    Link(LinkId, &'static str),
    /// With the worker, if each of its replicas has one.
    Resource(ResourceId, Option<WorkerId>),
}

/// Per second.
#[derive(Clone, Copy, Default)]
pub struct Flow {
    pub mean: f64,
    pub peak: f64,
    /// The mean flow times the size of its items.
    pub bytes: f64,
}

impl Flow {
    pub fn times(self, factor: f64) -> Flow {
        Flow { mean: self.mean * factor, peak: self.peak * factor, bytes: self.bytes * factor }
    }

    pub fn add(&mut self, other: Flow) {
        self.mean += other.mean;
        self.peak += other.peak;
        self.bytes += other.bytes;
    }

    fn size(self) -> f64 {
        if self.mean > 0.0 { self.bytes / self.mean } else { 0.0 }
    }

    pub fn sized(self, size: f64) -> Flow {
        Flow { bytes: self.mean * size, ..self }
    }

    /// The part of the flow that takes a step, at the size that the step gives it.
    fn through(self, plan: &Plan, group: &Group, step: &Step) -> Flow {
        let items = shared_by(plan, step);
        let size = step.size.as_ref().map_or(self.size() * items, Dist::mean);
        self.sized(size).times(group.reached * step.chance.0 / items)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub flow: Flow,
    /// How many slots or units the mean flow holds.
    pub busy: f64,
}

pub struct Network<'a> {
    plan: &'a Plan,
    consumers: List<QueueId, Vec<WorkerId>>,
    /// Each after all that feed it.
    order: Vec<Entry>,
    /// Whether it follows one key's items, which go no further than a step that gives them new keys.
    is_of_one_key: bool,
    pub demands: IndexMap<Stage, Demand>,
    /// Per second.
    pub timed_steps: f64,
}

/// One worker's `share` of what comes to an entry.
struct Visit<'a> {
    entry: Entry,
    worker: WorkerId,
    share: f64,
    flow: Flow,
    groups: Vec<Group<'a>>,
}

impl<'a> Network<'a> {
    pub fn new(plan: &'a Plan, is_of_one_key: bool) -> Network<'a> {
        let mut consumers: List<QueueId, Vec<WorkerId>> =
            plan.queues.iter().map(|_| Vec::new()).collect();
        for (id, worker) in plan.workers.entries().filter(|(_, it)| it.enabled) {
            worker.queues.iter().for_each(|&queue| consumers[queue].push(id));
        }
        let order = order(plan, &consumers);
        Network {
            plan,
            consumers,
            order,
            is_of_one_key,
            demands: IndexMap::new(),
            timed_steps: 0.0,
        }
    }

    pub fn follow(&mut self, from: Option<SourceId>, sources: &[(RouteId, Flow)]) {
        let mut timing = Timing { plan: self.plan, runs: IndexMap::new() };
        let mut visits = self.visits(from, sources, &timing);
        // A caller's slot is held for as long as its callee works.
        for together in visits.chunk_by(|a, b| a.entry == b.entry).rev() {
            let each = together.iter().map(|it| (run_time(&timing, it), it.share));
            timing.runs.insert(together[0].entry, Times::mixed(each));
        }
        // How many calls are hedged depends on those times.
        if self.plan.routes.iter().any(|route| route.hedge_after.is_some()) {
            visits = self.visits(from, sources, &timing);
        }
        sources.iter().for_each(|&(route, flow)| self.use_pool(&timing, route, None, flow));
        visits.iter().for_each(|visit| self.add_up(&timing, visit));
    }

    fn visits(
        &self,
        from: Option<SourceId>,
        sources: &[(RouteId, Flow)],
        timing: &Timing,
    ) -> Vec<Visit<'a>> {
        let plan = self.plan;
        let mut arriving: IndexMap<Entry, Flow> = IndexMap::new();
        let send = |arriving: &mut IndexMap<Entry, Flow>, id: RouteId, flow: Flow| {
            for (entry, copies) in destinations(plan, id, timing.request(id).hedges) {
                arriving.entry(entry).or_default().add(flow.times(copies));
            }
        };
        sources.iter().for_each(|&(route, flow)| send(&mut arriving, route, flow));
        let mut visits = Vec::new();
        for &entry @ (queue, operation) in &self.order {
            let Some(&all) = arriving.get(&entry) else { continue };
            let weight = |&id: &WorkerId| slots(plan, id).min(1e18);
            let total: f64 = self.consumers[queue].iter().map(weight).sum();
            for &worker in &self.consumers[queue] {
                let share = weight(&worker) / total.max(1.0);
                let flow = all.times(share);
                let groups = groups(plan, plan.program(worker, operation), from, flow.size());
                for group in &groups {
                    for step in group.steps.iter().filter(|it| it.verb.is_routed()) {
                        let is_followed = !self.is_of_one_key || step.keys.is_none();
                        let requests = requests(step) * f64::from(is_followed);
                        let flow = flow.through(plan, group, step).times(requests);
                        send(&mut arriving, step.route, flow);
                    }
                }
                visits.push(Visit { entry, worker, share, flow, groups });
            }
        }
        visits
    }

    fn demand(&mut self, stage: Stage) -> &mut Demand {
        self.demands.entry(stage).or_default()
    }

    fn resource(&mut self, id: ResourceId, user: Option<WorkerId>) -> &mut Demand {
        let owner = user.filter(|_| self.plan.resources[id].by == ResourceBy::Replica);
        self.demand(Stage::Resource(id, owner))
    }

    fn use_pool(&mut self, timing: &Timing, id: RouteId, user: Option<WorkerId>, flow: Flow) {
        if let Some(pool) = self.plan.routes[id].pool {
            let (request, pool) = (timing.request(id), self.resource(pool, user));
            pool.flow.add(flow.times(1.0 + request.hedges));
            pool.busy += flow.mean * request.open;
        }
    }

    /// Each group's time counts against the slot, and against the units that are then held.
    fn add_up(&mut self, timing: &Timing, &Visit { entry, worker, flow, ref groups, .. }: &Visit) {
        self.demand(Stage::Queue(entry.0)).flow.add(flow);
        self.demand(Stage::Slots(worker)).flow.add(flow);
        let mut held = Vec::new();
        for group in groups {
            for step in &group.steps {
                self.take_step(timing, step, flow.through(self.plan, group, step), &mut held);
            }
            let busy = flow.mean * group.reached * timing.group(group, flow.size()).mean();
            self.demand(Stage::Queue(entry.0)).busy += busy;
            self.demand(Stage::Slots(worker)).busy += busy;
            for &(resource, units) in &held {
                self.resource(resource, Some(worker)).busy += busy * units;
            }
        }
    }

    /// `held` has the mean units that each `acquire` so far has left a run with.
    fn take_step(
        &mut self,
        timing: &Timing,
        step: &Step,
        flow: Flow,
        held: &mut Vec<(ResourceId, f64)>,
    ) {
        let user = Some(step.worker);
        match step.verb {
            Verb::Work => self.timed_steps += flow.mean,
            Verb::Cpu => {
                self.timed_steps += flow.mean;
                let cores = flow.times(work(step, flow.size()).mean());
                let host = self.plan.workers[step.worker].host.map(Stage::HostCores);
                for stage in [Stage::Cores(step.worker)].into_iter().chain(host) {
                    self.demand(stage).flow.add(cores);
                }
            }
            Verb::Transfer => {
                self.timed_steps += flow.mean;
                let stage = Stage::Link(step.link, step.direction.word());
                self.demand(stage).flow.add(flow.times(flow.size()));
            }
            Verb::Send | Verb::Call => {
                self.use_pool(timing, step.route, user, flow.times(requests(step)))
            }
            Verb::Acquire => {
                let Units { count, each } = &step.amount;
                let units = count.mean() * each.map_or(1.0, |each| flow.size() / each.0 as f64);
                self.resource(step.resource, user).flow.add(flow.times(units));
                held.push((step.resource, units * step.chance.0));
            }
            Verb::Release => {
                let last = held.iter_mut().rfind(|it| it.0 == step.resource && it.1 > 0.0);
                last.into_iter().for_each(|(_, units)| *units *= 1.0 - step.chance.0);
            }
            Verb::Hold | Verb::Leak | Verb::Read | Verb::Write | Verb::Delete => {}
            Verb::Subscribe | Verb::Unsubscribe | Verb::Done | Verb::Fail | Verb::Crash => {}
        }
    }
}

fn run_time(timing: &Timing, visit: &Visit) -> Times {
    visit.groups.iter().rfold(Times::fixed(0.0), |rest, group| {
        timing.group(group, visit.flow.size()).with(&rest.sometimes(group.passes()), |a, b| a + b)
    })
}

/// The entries that the sources reach, each after all that feed it. One in a cycle never comes.
fn order(plan: &Plan, consumers: &List<QueueId, Vec<WorkerId>>) -> Vec<Entry> {
    let entries = |route| destinations(plan, route, 1.0).map(|(entry, _)| entry);
    let fed = |(queue, operation): Entry| {
        let steps =
            consumers[queue].iter().flat_map(move |&id| plan.program(id, operation).steps());
        let routed = steps.map(|id| &plan.steps[id]).filter(|it| it.enabled && it.verb.is_routed());
        routed.flat_map(|step| entries(step.route))
    };
    let first = plan.sources.iter().flat_map(|source| entries(source.route));
    let mut feeders: IndexMap<Entry, usize> = first.map(|entry| (entry, 0)).collect();
    let mut found = 0;
    while let Some((&entry, _)) = feeders.get_index(found) {
        found += 1;
        fed(entry).for_each(|next| *feeders.entry(next).or_default() += 1);
    }
    let mut order: Vec<Entry> = feeders.keys().copied().filter(|it| feeders[it] == 0).collect();
    let mut done = 0;
    while let Some(&entry) = order.get(done) {
        done += 1;
        for next in fed(entry) {
            feeders[&next] -= 1;
            order.extend((feeders[&next] == 0).then_some(next));
        }
    }
    order
}

/// Where a route's requests go, with the copies that each place gets of one that has these hedges.
fn destinations(plan: &Plan, id: RouteId, hedges: f64) -> impl Iterator<Item = (Entry, f64)> {
    fn shared(
        targets: &Targets,
        all: f64,
    ) -> impl Iterator<Item = (Part, Option<OperationName>, f64)> {
        targets
            .entries()
            .map(move |(part, operation)| (part, operation, all / targets.len() as f64))
    }
    let route = &plan.routes[id];
    let hedged =
        route.hedge_after.into_iter().flat_map(move |_| shared(hedge_targets(route), hedges));
    let onward = |(target, operation, copies): (Part, _, f64)| match target {
        Part::Topic(id) => {
            plan.topics[id].queues.iter().map(|&it| (it, operation, copies)).collect()
        }
        Part::Webhook(id) => {
            let Webhook { route, dedupe, subscriptions_each, .. } = plan.webhooks[id];
            let each = if dedupe { 1.0 } else { subscriptions_each as f64 };
            shared(&plan.routes[route].targets, copies * each).collect()
        }
        _ => vec![(target, operation, copies)],
    };
    shared(&route.targets, 1.0).chain(hedged).flat_map(onward).filter_map(
        |(part, operation, copies)| {
            Some(((part.queue().filter(|&id| plan.queues[id].enabled)?, operation), copies))
        },
    )
}

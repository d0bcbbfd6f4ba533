//! The [`Limits`] of a run, and its [`Progress`].

// The engine owns the models and routes between them.
//
// `flow` follows an item from its source to its last step, one file for each leg. `control`
// stands outside the flow of items: it injects faults, fires rules and takes readings.
//
// The engine calls straight along offer, delivery and step. Whatever would re-enter that path (a
// reply, a wake-up, a retry, a kill) is an `Action`, and those are drained before time moves on.

mod clock;
mod control;
mod flow;
mod limit;
#[warn(missing_docs)]
mod options;
mod result;
mod trace;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use clock::{Action, Event};
use control::{Control, Meter};
use flow::*;
#[doc(hidden)]
pub use flow::{
    Chunk, Failure, JobId, Live, Loan, Notice, Operation, OperationId, Parcel, Process, ReplicaId,
    Reply, Terms, Yield,
};
use limit::Hops;
#[doc(hidden)]
pub use options::Options;
pub use options::{Limits, Progress};
#[doc(hidden)]
pub use result::Run;
#[doc(hidden)]
pub use trace::{Happening, Trace, Tracer};

use crate::kernel::{Calendar, Epoch, Lane, Map, Phase, Site, Slab, Timer};
use crate::model::backlog::RequestId;
use crate::model::ledger::Ledger;
#[doc(hidden)]
pub use crate::model::ledger::{Fate, Item, Need, StageId};
use crate::plan::{Part, Plan};
use crate::units::*;

/// Runs one plan to its end.
#[doc(hidden)]
pub fn run(plan: &Arc<Plan>, seed: u64, options: &Options) -> Run {
    Engine::new(plan, seed, options, None).finish()
}

/// One run in progress. Whoever owns it decides when time passes.
#[doc(hidden)]
pub struct Engine<'a> {
    plan: Arc<Plan>,
    seed: u64,
    now: Time,
    calendar: Calendar<Event>,
    /// Slots may be many, so they are kept apart and no other timer has to pass them.
    slot_timers: Calendar<SlotId>,
    deferred: VecDeque<Action>,
    ledger: Ledger,

    // Each of these keeps its own copy of its part of the plan, which faults and rules change.
    sources: List<SourceId, Source>,
    routes: List<RouteId, Route>,
    queues: List<QueueId, Queue>,
    topics: List<TopicId, Topic>,
    workers: List<WorkerId, Worker>,
    steps: List<StepId, Step>,
    supervisors: List<SupervisorId, Supervisor>,
    hosts: List<HostId, Host>,
    links: List<LinkId, Link>,
    resources: List<ResourceId, Resource>,
    tables: List<TableId, Table>,
    webhooks: List<WebhookId, Webhook>,
    meters: List<MeterId, Meter>,
    triggers: List<TriggerId, control::Trigger>,

    replicas: List<ReplicaId, Replica>,
    slots: List<SlotId, Slot>,
    requests: Slab<RequestId, Request>,
    leases: Slab<LeaseId, Lease>,
    transfers: Slab<TransferId, Transfer>,
    /// Where each source's items get their lineage, and a last one for start-up work.
    origins: List<SourceId, Site>,
    epoch: Epoch,
    /// When a worker last polled, and its rank.
    last_poll: (Time, u32),
    /// The queue whose first blocked sender is trying again.
    unblocking: Option<QueueId>,
    /// The parts that a late mitigation has yet to add.
    absent: BTreeSet<Part>,

    outside: Outside,
    /// Whether any worker is live.
    is_live: bool,

    control: Control,
    options: Options,
    events: u64,
    hops: Hops,
    /// Why the run was cut short.
    stopped: Option<String>,
    tracer: Option<&'a mut Tracer<'a>>,
    /// Those whose depth the tracer has yet to hear.
    traced_queues: BTreeSet<QueueId>,
}

impl<'a> Engine<'a> {
    /// A tracer is told of everything that happens, and changes no result.
    pub fn new(
        plan: &Arc<Plan>,
        seed: u64,
        options: &Options,
        tracer: Option<&'a mut Tracer<'a>>,
    ) -> Self {
        Engine::build(plan, seed, options, tracer, &[])
    }

    /// The runs of these workers wait for live code, which [`Engine::next_notice`] tells of them.
    pub fn live(plan: &Arc<Plan>, seed: u64, options: &Options, live: &[(WorkerId, Live)]) -> Self {
        Engine::build(plan, seed, options, None, live)
    }

    fn build(
        plan: &Arc<Plan>,
        seed: u64,
        options: &Options,
        tracer: Option<&'a mut Tracer<'a>>,
        live: &[(WorkerId, Live)],
    ) -> Self {
        let setup = Setup::new(plan, seed);
        macro_rules! build {
            ($list:ident, $state:ty) => {
                plan.$list.ids().map(|id| <$state>::new(&setup, id)).collect()
            };
        }
        let sources = plan.sources.iter().map(|it| (!it.background, plan.routes[it.route].waits));
        let mut ledger = Ledger::new(plan.measured.clone(), sources);
        ledger.decisions = tracer.is_some().then(Vec::new);
        let origins = plan.sources.ids().map(|id| setup.site(Part::Source(id)));
        let mut engine = Engine {
            plan: Arc::clone(plan),
            seed,
            now: Time::ZERO,
            calendar: Calendar::default(),
            slot_timers: Calendar::default(),
            deferred: VecDeque::new(),
            ledger,
            sources: build!(sources, Source),
            routes: build!(routes, Route),
            queues: build!(queues, Queue),
            topics: build!(topics, Topic),
            workers: build!(workers, Worker),
            steps: build!(steps, Step),
            supervisors: build!(supervisors, Supervisor),
            hosts: build!(hosts, Host),
            links: build!(links, Link),
            resources: build!(resources, Resource),
            tables: build!(tables, Table),
            webhooks: build!(webhooks, Webhook),
            meters: plan.meters.iter().cloned().map(Meter::new).collect(),
            triggers: build!(triggers, control::Trigger),
            replicas: List::default(),
            slots: List::default(),
            requests: Slab::default(),
            leases: Slab::default(),
            transfers: Slab::default(),
            origins: origins.chain([Site::new(seed, "startup")]).collect(),
            epoch: Epoch::default(),
            last_poll: (Time::ZERO, 0),
            unblocking: None,
            absent: plan.triggers.iter().flat_map(|it| &it.adds).copied().collect(),
            outside: Outside::default(),
            is_live: !live.is_empty(),
            control: Control::default(),
            options: options.clone(),
            events: 0,
            hops: Hops::default(),
            stopped: None,
            tracer,
            traced_queues: BTreeSet::new(),
        };
        live.iter().for_each(|&(id, live)| engine.workers[id].live = Some(live));
        engine.start();
        engine
    }

    fn start(&mut self) {
        self.gather_groups();
        self.routes.ids().for_each(|id| self.sync(Part::Route(id)));
        self.hosts.ids().for_each(|id| self.sync(Part::Host(id)));
        self.workers.ids().for_each(|id| self.sync(Part::Worker(id)));
        self.queues.ids().for_each(|id| self.sync(Part::Queue(id)));
        self.start_observing();
        for part in self.plan.components().chain(self.triggers.ids().map(Part::Trigger)) {
            if !self.absent.contains(&part) {
                self.attach(part);
            }
        }
        self.sources.ids().for_each(|id| self.sync(Part::Source(id)));
    }

    /// Gives a part what it starts with. It takes its place among the others when it is synced.
    fn attach(&mut self, part: Part) {
        self.absent.remove(&part);
        match part {
            Part::Source(id) => self.read_ahead(id),
            Part::Webhook(id) => self.start_webhook(id),
            Part::Table(id) => self.tables[id].start(self.now),
            Part::Trigger(id) => self.start_trigger(id),
            _ => {}
        }
    }

    /// Brings a part's state in line with its keys and with the faults upon it.
    fn sync(&mut self, part: Part) {
        match part {
            _ if self.absent.contains(&part) => {}
            Part::Source(id) => self.sync_source(id),
            Part::Route(id) => self.routes[id].sync(self.tracer.is_some()),
            Part::Queue(id) => self.sync_queue(id),
            Part::Worker(id) => self.sync_worker(id),
            Part::Step(id) => {
                self.warn_of_unfit_per(id);
                self.sync_step(id)
            }
            Part::Host(id) => self.sync_host(id),
            Part::Link(id) => self.sync_link(id),
            Part::Resource(id) => self.sync_resource(id),
            Part::Webhook(id) => self.webhooks[id].sync(),
            Part::Trigger(id) => self.sync_trigger(id),
            Part::Topic(_) | Part::Supervisor(_) | Part::Table(_) | Part::Meter(_) => {}
        }
    }
}

/// What each part needs in order to be built.
struct Setup<'a> {
    plan: &'a Plan,
    seed: u64,
    /// Each name's place in alphabetical order, which breaks ties in time.
    ranks: Map<(&'a str, &'static str), ()>,
}

impl<'a> Setup<'a> {
    fn new(plan: &'a Plan, seed: u64) -> Self {
        let names = plan.components().map(|part| plan.section_and_name(part));
        let mut ranks: Map<_, _> = names.map(|(section, name)| ((name, section), ())).collect();
        ranks.sort_unstable_keys();
        Setup { plan, seed, ranks }
    }

    fn site(&self, part: Part) -> Site {
        Site::new(self.seed, &self.plan.path(part))
    }

    fn rank(&self, part: Part) -> u32 {
        let (section, name) = self.plan.section_and_name(part);
        let place = self.ranks.get_index_of(&(name, section)).unwrap_or_default() as u32;
        // A component's own timers come before those of its sends and calls.
        2 * place + u32::from(matches!(part, Part::Route(_)))
    }

    fn timer(&self, part: Part, phase: Phase, event: Event) -> Timer<Event> {
        Timer::new(phase, self.rank(part), event)
    }

    fn lane<T>(&self, part: Part, phase: Phase, event: Event) -> Lane<T, Event> {
        Lane::new(self.timer(part, phase, event))
    }
}

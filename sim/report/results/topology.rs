//! Each variant's components as a diagram, with the tested causes and the harm marked.

use indexmap::{IndexMap, IndexSet};

use crate::metric::*;
use crate::plan::{Part, Plan};
use crate::report::document::{Blame, Block, Diagram, Edge, Node, Views};
use crate::study::Report;
use crate::study::explain::{Cause, Evidence, State, targets};
use crate::units::format::{bytes, count, counted, duration, money, share};
use crate::units::{SourceId, WorkerId};

/// A meter is drawn if the bill is a harm, and it made this share of the bill.
const MUCH_OF_BILL: f64 = 0.1;

/// The reader chooses the variant. Only the first has tested causes.
pub fn diagrams(report: &Report) -> Block {
    let view = |(at, outcome)| {
        let e = Evidence::of(outcome)?;
        let diagnosis = report.diagnosis().filter(|_| at == 0);
        let causes = diagnosis.map_or(&[][..], |it| &it.causes);
        let mut harms = harms(&e, causes.first());
        harms.extend(bills(&e).filter(|_| at == 0 && report.is_bill_harm()));
        let note = match report.seeds {
            1 => "",
            _ => "The figures are means. To have the causes tested and marked, run one seed.",
        };
        let diagram = diagram(&e, &blames(e.plan, causes), &harms);
        Some((e.outcome.name.clone(), vec![Block::Diagram(diagram), Block::Note(note.to_owned())]))
    };
    Block::Views(Views::named("Variant", report.variants.iter().enumerate().filter_map(view)))
}

fn diagram(
    e: &Evidence,
    blames: &IndexMap<Part, Blame>,
    harms: &IndexMap<Part, String>,
) -> Diagram {
    let marked = || blames.keys().chain(harms.keys()).copied();
    let wires = e.plan.wires().into_iter().chain(e.plan_at(e.end()).wires());
    let wires = wires.filter(|wire| drawn_as(e.plan, wire.from) != wire.to || wire.from == wire.to);
    let dependences =
        marked().flat_map(|to| users(e.plan, to).into_iter().map(move |it| (it, to, false)));
    let mut parts = IndexSet::new();
    let mut edges = IndexSet::new();
    for (from, to, carries) in wires.map(|it| (it.from, it.to, it.carries)).chain(dependences) {
        let [from, to] = [from, to].map(|part| parts.insert_full(drawn_as(e.plan, part)).0);
        edges.insert(Edge { from, to, carries });
    }
    parts.extend(marked());
    let node = |part: Part| {
        let (section, name) = e.plan.section_and_name(part);
        let host =
            host(e.plan, part).map(|host| format!(" on {}", e.plan.section_and_name(host).1));
        Node {
            kind: section.to_owned() + &host.unwrap_or_default(),
            name: name.to_owned(),
            detail: harms.get(&part).cloned().unwrap_or_else(|| activity(e, part)),
            is_harmed: harms.contains_key(&part),
            blame: blames.get(&part).cloned(),
        }
    };
    Diagram {
        title: format!("The topology of {}", e.outcome.name),
        nodes: parts.into_iter().map(node).collect(),
        edges: edges.into_iter().collect(),
    }
}

/// A step, a route and a mailbox have no box of their own.
fn drawn_as(plan: &Plan, part: Part) -> Part {
    match part {
        Part::Queue(id) => plan.queues[id].mailbox_of.map_or(part, Part::Worker),
        Part::Step(id) => Part::Worker(plan.steps[id].worker),
        Part::Route(id) => drawn_as(plan, plan.routes[id].owner),
        _ => part,
    }
}

fn host(plan: &Plan, part: Part) -> Option<Part> {
    match part {
        Part::Queue(id) => plan.queues[id].host.map(Part::Host),
        Part::Worker(id) => plan.workers[id].host.map(Part::Host),
        _ => None,
    }
}

/// What to join a host, supervisor or meter to. They have no wires, and are drawn only if marked.
fn users(plan: &Plan, part: Part) -> Vec<Part> {
    let metered = |metric: &Metric| match *metric {
        Metric::Queue(id, _) => Some(Part::Queue(id)),
        Metric::Worker(id, _) => Some(Part::Worker(id)),
        Metric::Step(id, _) => Some(Part::Step(id)),
        Metric::Link(id, _) => Some(Part::Link(id)),
        Metric::Resource(id, _) => Some(Part::Resource(id)),
        Metric::Table(id, _) => Some(Part::Table(id)),
        Metric::Webhook(id, _) => Some(Part::Webhook(id)),
        _ => None,
    };
    match part {
        Part::Host(_) => plan.components().filter(|&it| host(plan, it) == Some(part)).collect(),
        Part::Supervisor(id) => plan.supervisors[id].children.to_vec(),
        Part::Meter(id) => {
            plan.meters[id].usage.iter().flat_map(Expr::terms).filter_map(metered).collect()
        }
        _ => Vec::new(),
    }
}

/// The components that the causes lie in, or that they struck. Each has its strongest.
fn blames(plan: &Plan, causes: &[Cause]) -> IndexMap<Part, Blame> {
    let mut blames = IndexMap::new();
    for cause in causes {
        let owns =
            |part: &Part| format!("{}.", cause.component).starts_with(&(plan.path(*part) + "."));
        let Some(part) = plan.components().chain(plan.triggers.ids().map(Part::Trigger)).find(owns)
        else {
            continue;
        };
        let (struck, how) = match part {
            Part::Trigger(id) => (targets(&plan.triggers[id]).collect(), cause.component.clone()),
            _ => (vec![part], super::causes::role(cause)),
        };
        let blame = Blame { leads: cause.test == causes[0].test, how };
        for part in struck {
            blames.entry(drawn_as(plan, part)).or_insert_with(|| blame.clone());
        }
    }
    blames
}

/// The components that "What went wrong" would name, or whose items it counts, each with its
/// gravest harm.
fn harms(e: &Evidence, leading: Option<&Cause>) -> IndexMap<Part, String> {
    let state = State::of(e.outcome);
    let backed_up: IndexMap<_, _> = state.backed_up_queues().into_iter().collect();
    let of = |value: f64, what: &str| (value > 0.0).then(|| format!("{} {what}", count(value)));
    let many = |value: f64, noun: &str| (value > 0.0).then(|| counted(value, noun));
    let dead: IndexMap<_, _> = state.harmful_deaths().into_iter().collect();
    let deaths = |part| many(*dead.get(&*e.plan.path(part))?, "death");
    let harm = |part: Part| match part {
        Part::Source(id) => {
            let items = state.sources.get(&*e.path(id))?;
            let fates =
                items.unfinished.into_iter().zip(["failed", "lost", "dead-lettered", "unfinished"]);
            let (most, fate) = fates.max_by(|a, b| a.0.total_cmp(&b.0))?;
            of(most, fate).or(of(items.backlog, "held up")).or_else(|| delay(e, id, leading?))
        }
        Part::Queue(id) => {
            let if_any =
                |own: QueueStat, fate: usize| e.get(id, own).min(state.all.unfinished[fate]);
            let backlog =
                backed_up.get(&*e.path(id)).map(|&it| format!("backlog of {}", count(it)));
            of(e.get(id, QueueStat::Lost), "destroyed")
                .filter(|_| if_any(QueueStat::Lost, 1) > 0.0)
                .or(backlog)
                .or(of(if_any(QueueStat::DeadLettered, 2), "dead-lettered"))
        }
        Part::Worker(id) => deaths(part).or(many(e.get(id, WorkerStat::Duplicates), "duplicate")
            .filter(|_| state.get("duplicates") > 0.0)),
        Part::Host(id) => Some(e.get(id, HostStat::BlockedTime))
            .filter(|&it| it > 0.0)
            .map(|it| format!("blocked for {}", duration(it)))
            .or(deaths(part)),
        _ => None,
    };
    let mut harms = IndexMap::new();
    for (part, harm) in e.plan.components().filter_map(|part| Some((part, harm(part)?))) {
        harms.entry(drawn_as(e.plan, part)).or_insert(harm);
    }
    harms
}

/// Slowness is a harm only where a test has shown it to be one.
fn delay(e: &Evidence, id: SourceId, cause: &Cause) -> Option<String> {
    let own = format!("{}.", e.path(id));
    let total = (!e.plan.sources[id].background).then_some(&*cause.metric);
    let stat = cause.metric.strip_prefix(&own).or(total)?;
    let is_time = stat.starts_with("latency.") || stat.starts_with("response.");
    let value = e
        .outcome
        .metric(&(own.clone() + stat))
        .filter(|&it| is_time && Some(it) > cause.without)?;
    Some(format!("{} {}", stat.replace('.', " "), duration(value)))
}

fn bills<'a>(e: &'a Evidence) -> impl Iterator<Item = (Part, String)> + 'a {
    let whole = e.outcome.metric("cost").unwrap_or(0.0);
    let bills = e.plan.meters.ids().map(|id| (Part::Meter(id), e.get(id, MeterStat::Cost)));
    bills.filter(move |it| it.1 > MUCH_OF_BILL * whole).map(|(part, cost)| (part, money(cost)))
}

/// The figure of a component that came to no harm.
fn activity(e: &Evidence, part: Part) -> String {
    match part {
        Part::Source(id) => counted(e.get(id, ItemStat::Offered), "item"),
        Part::Queue(id) => format!("peak {}", count(e.get(id, QueueStat::DepthMax))),
        Part::Worker(id) => runs(e, id),
        Part::Topic(id) => counted(e.get(id, TopicStat::Sends), "send"),
        Part::Link(id) => bytes(e.get(id, LinkStat::Bytes)),
        Part::Table(id) => counted(e.get(id, TableStat::Writes), "write"),
        Part::Resource(id) if e.get(id, ResourceStat::Timeouts) > 0.0 => {
            format!("{} refused", count(e.get(id, ResourceStat::Timeouts)))
        }
        Part::Resource(id) => format!("{} granted", count(e.get(id, ResourceStat::Acquired))),
        Part::Webhook(id) if e.get(id, WebhookStat::Redundant) > 0.0 => {
            format!("{} redundant", count(e.get(id, WebhookStat::Redundant)))
        }
        Part::Webhook(id) => counted(e.get(id, WebhookStat::Attempts), "request"),
        Part::Host(id) => format!("peak {}", bytes(e.get(id, HostStat::MemoryMax))),
        Part::Supervisor(id) => counted(e.get(id, SupervisorStat::Restarts), "restart"),
        _ => String::new(),
    }
}

/// Errors show the way from a harmed caller to the service at fault.
fn runs(e: &Evidence, id: WorkerId) -> String {
    let [runs, errors] = [WorkerStat::Runs, WorkerStat::Errors].map(|stat| e.get(id, stat));
    if errors > 0.01 * runs {
        format!("{} errors", share(errors / runs))
    } else {
        counted(runs, "run")
    }
}

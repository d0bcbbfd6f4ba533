//! Each variant's components as a diagram, with the figure that matters on each.

use indexmap::IndexSet;

use crate::metric::*;
use crate::plan::Part;
use crate::report::document::{Diagram, Edge, Node, Tone};
use crate::study::Report;
use crate::study::explain::{Evidence, backed_up, wires};
use crate::units::format::{bytes, count, counted};

pub fn diagrams(report: &Report) -> Vec<Diagram> {
    let variants = report.variants.iter().filter_map(Evidence::of);
    variants.map(|it| diagram(&it)).filter(Diagram::is_drawable).collect()
}

fn diagram(e: &Evidence) -> Diagram {
    let mut wires = wires(e.plan);
    wires.extend(self::wires(&e.plan_at(e.end())));
    // A mailbox is drawn as part of its worker.
    let shown = |part: Part| match part {
        Part::Queue(id) => e.plan.queues[id].mailbox_of.map_or(part, Part::Worker),
        _ => part,
    };
    let mut parts = IndexSet::new();
    let mut edges = IndexSet::new();
    for wire in wires.iter().filter(|wire| shown(wire.from) != wire.to) {
        let [from, to] = [wire.from, wire.to].map(|part| parts.insert_full(shown(part)).0);
        edges.insert((from, to, wire.carries));
    }
    Diagram {
        name: e.outcome.name.clone(),
        nodes: parts.into_iter().map(|part| node(e, part)).collect(),
        edges: edges.into_iter().map(|(from, to, carries)| Edge { from, to, carries }).collect(),
    }
}

fn node(e: &Evidence, part: Part) -> Node {
    let of = |tone: Tone, value: f64, what: &str| {
        (value > 0.0).then(|| (tone, format!("{} {what}", count(value))))
    };
    let plain = |text: String| (Tone::Plain, text);
    let (tone, detail) = match part {
        Part::Source(id) => of(Tone::Bad, e.get(id, ItemStat::Lost), "lost")
            .or(of(Tone::Bad, e.get(id, ItemStat::Failed), "failed"))
            .unwrap_or(plain(counted(e.get(id, ItemStat::Offered), "item"))),
        Part::Queue(id) => {
            let peak = e.get(id, QueueStat::DepthMax);
            of(Tone::Bad, e.get(id, QueueStat::Lost), "destroyed")
                .or(of(Tone::Bad, e.get(id, QueueStat::Rejected), "refused"))
                .unwrap_or((
                    if peak >= 1000.0
                        || (backed_up(e, id) && e.get(id, QueueStat::DepthMean) >= 5.0)
                    {
                        Tone::Mixed
                    } else {
                        Tone::Plain
                    },
                    format!("peak {}", count(peak)),
                ))
        }
        Part::Worker(id) => {
            let kills = e.get(id, WorkerStat::Kills);
            let dying = kills > e.plan.workers[id].replicas as f64;
            (dying.then(|| (Tone::Bad, counted(kills, "kill"))))
                .or(of(Tone::Mixed, e.get(id, WorkerStat::Wasted), "wasted"))
                .unwrap_or(plain(counted(e.get(id, WorkerStat::Runs), "run")))
        }
        Part::Topic(id) => plain(counted(e.get(id, TopicStat::Sends), "send")),
        Part::Link(id) => plain(bytes(e.get(id, LinkStat::Bytes))),
        Part::Table(id) => plain(counted(e.get(id, TableStat::Writes), "write")),
        Part::Resource(id) => of(Tone::Mixed, e.get(id, ResourceStat::Timeouts), "refused")
            .unwrap_or(plain(format!("{} granted", count(e.get(id, ResourceStat::Acquired))))),
        Part::Webhook(id) => of(Tone::Bad, e.get(id, WebhookStat::Redundant), "redundant")
            .unwrap_or(plain(counted(e.get(id, WebhookStat::Attempts), "request"))),
        _ => plain(String::new()),
    };
    let (section, name) = e.plan.section_and_name(part);
    let host = match part {
        Part::Queue(id) => e.plan.queues[id].host,
        Part::Worker(id) => e.plan.workers[id].host,
        _ => None,
    };
    let kind =
        host.map_or(section.to_owned(), |host| format!("{section} on {}", e.plan.hosts[host].name));
    Node { kind, name: name.to_owned(), detail, tone }
}

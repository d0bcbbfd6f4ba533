//! Joins spans into trees, and mends what real traces get wrong.

use std::cmp::Reverse;
use std::ops::Range;

use super::span::{Kind, Span, SpanId, Spans, TraceId};
use crate::units::{Id, List, Optional, OrderBy, ids};

ids!(
    /// A span's position among the sorted spans.
    Node
);

/// The children of every member of a tree, in one allocation.
#[derive(Default)]
pub struct Children<I> {
    all: Vec<I>,
    /// Where each member's children begin.
    firsts: Vec<u32>,
}

impl<I: Id + Default> Children<I> {
    /// Siblings are sorted by `key`, and then by id.
    pub fn new<K: Ord>(size: usize, parent: impl Fn(I) -> Option<I>, key: impl Fn(I) -> K) -> Self {
        let pairs = || (0..size).map(I::new).filter_map(|child| Some((parent(child)?, child)));
        let mut firsts = vec![0; size + 1];
        pairs().for_each(|(parent, _)| firsts[parent.index()] += 1);
        (1..=size).for_each(|at| firsts[at] += firsts[at - 1]);
        let mut all = vec![I::default(); firsts[size] as usize];
        for (parent, child) in pairs().rev() {
            firsts[parent.index()] -= 1;
            all[firsts[parent.index()] as usize] = child;
        }
        for pair in firsts.windows(2) {
            all[pair[0] as usize..pair[1] as usize].order_by_key(|&child| key(child));
        }
        Children { all, firsts }
    }

    pub fn of(&self, parent: I) -> &[I] {
        &self.all[self.firsts[parent.index()] as usize..self.firsts[parent.index() + 1] as usize]
    }
}

/// How a span came by its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// It is where it says it is.
    Stated,
    /// Its parent is not among the spans.
    Orphan,
    /// It hangs from the span that it links to.
    Linked,
    /// It only fetched messages, whose spans now hang from their producers.
    Emptied,
    /// Its message was handled in a batch, whose span hangs from a later producer.
    Batched,
}

/// The order of the spans follows from their content alone.
pub struct Forest {
    pub spans: Spans,
    pub roots: Vec<Node>,
    pub children: Children<Node>,
    pub ties: List<Node, Tie>,
}

impl Forest {
    pub fn new(mut spans: Spans) -> Forest {
        sort(&mut spans);
        let (mut parents, mut ties) = (List::default(), List::default());
        let mut first = 0;
        for trace in spans.all.chunk_by(|a, b| a.trace == b.trace) {
            for span in trace {
                let partner = client_with_same_id(trace, span);
                let parent = partner.or_else(|| parent(trace, span));
                let is_orphan = parent.is_none() && span.parent != SpanId(0);
                parents.push(
                    parent.map_or(Optional::NONE, |at| Optional::some(Node::new(first + at))),
                );
                ties.push(if is_orphan { Tie::Orphan } else { Tie::Stated });
                spans.repairs.shared_ids += u64::from(partner.is_some());
                spans.repairs.missing_kinds += u64::from(span.kind == Kind::Unknown);
                spans.repairs.instant += u64::from(span.duration() == 0);
            }
            first += trace.len();
        }
        follow_links(&mut spans, &mut parents, &mut ties);
        let count = |tie| ties.iter().filter(|&&it| it == tie).count() as u64;
        (spans.repairs.orphans, spans.repairs.linked) = (count(Tie::Orphan), count(Tie::Linked));

        let start = |node: Node| spans.all[node.index()].start;
        let children = Children::new(parents.len(), |node| parents[node].get(), start);
        let roots = parents.ids().filter(|&node| parents[node].get().is_none()).collect();
        Forest { spans, roots, children, ties }
    }

    pub fn span(&self, node: Node) -> &Span {
        &self.spans.all[node.index()]
    }

    /// Frees the spans, and keeps their processes and labels.
    pub fn into_names(self) -> Spans {
        Spans { all: Vec::new(), ..self.spans }
    }

    /// Parents come before their children. Spans whose parents form a cycle are not among them.
    pub fn top_down(&self) -> Vec<Node> {
        let mut order = self.roots.clone();
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            order.extend(self.children.of(node));
            next += 1;
        }
        order
    }
}

/// Also drops a span that was read twice, and a part of one that Zipkin got on its own.
fn sort(spans: &mut Spans) {
    let mut all = std::mem::take(&mut spans.all);
    let rest = |it: &Span| {
        let figures = (Reverse(it.duration()), it.start, it.parent, it.failed, it.weight.to_bits());
        (it.kind, spans.process(it), figures, spans.label(it))
    };
    all.sort_unstable_by(|a, b| {
        (a.trace, a.id).cmp(&(b.trace, b.id)).then_with(|| rest(a).cmp(&rest(b)))
    });
    let read = all.len();
    all.dedup_by(|later, kept| {
        (later.trace, later.id, later.process) == (kept.trace, kept.id, kept.process)
            && (later.kind == kept.kind && later.start == kept.start
                || later.duration() == 0
                    && (later.kind == kept.kind || later.kind == Kind::Unknown))
    });
    spans.repairs.duplicates = (read - all.len()) as u64;
    spans.all = all;
}

/// The positions of a trace's spans with this id, clients first. Only a few are looked at, since
/// a broken tracer may give every span the same id.
fn with_id(trace: &[Span], id: SpanId) -> Range<usize> {
    let first = trace.partition_point(|span| span.id < id);
    first..first + trace[first..].iter().take(8).take_while(|span| span.id == id).count()
}

fn client_with_same_id(trace: &[Span], span: &Span) -> Option<usize> {
    let sends = |&at: &usize| matches!(trace[at].kind, Kind::Client | Kind::Producer);
    span.kind.receives().then(|| with_id(trace, span.id).find(sends))?
}

/// Of spans that share the parent's id, the one in the child's own process.
fn parent(trace: &[Span], span: &Span) -> Option<usize> {
    let mut all = with_id(trace, span.parent).rev().filter(|_| span.parent != span.id);
    all.clone().find(|&at| trace[at].process == span.process).or(all.next())
}

/// A consumer often begins a trace of its own, or hangs from the poll that fetched its message.
/// One that handles a batch is joined to the last of its producers.
fn follow_links(
    spans: &mut Spans,
    parents: &mut List<Node, Optional<Node>>,
    ties: &mut List<Node, Tie>,
) {
    spans.links.sort_unstable();
    let all = &spans.all;
    let find = |key: (TraceId, SpanId)| {
        let at = all.partition_point(|span| (span.trace, span.id) < key);
        all.get(at).filter(|span| (span.trace, span.id) == key).map(|_| Node::new(at))
    };
    for links in spans.links.chunk_by(|a, b| a.from == b.from) {
        let Some(node) = find(links[0].from) else { continue };
        let (span, parent) = (&all[node.index()], parents[node].get());
        let is_cause = |cause: &Node| match (all[cause.index()].kind, parent) {
            (Kind::Producer, Some(parent)) => {
                span.kind == Kind::Consumer && all[parent.index()].kind != Kind::Producer
            }
            (_, Some(_)) => false,
            (Kind::Producer, None) => true,
            (Kind::Client, None) if span.kind == Kind::Server => true,
            (_, None) => span.kind != Kind::Server && all[cause.index()].start < span.start,
        };
        let causes = links.iter().filter_map(|link| find(link.to)).filter(is_cause);
        let mut causes = Vec::from_iter(causes);
        causes.order_by_key(|cause| all[cause.index()].start);
        let Some(cause) = causes.pop() else { continue };
        causes.retain(|&it| ties[it] == Tie::Stated && all[it.index()].kind == Kind::Producer);
        causes.into_iter().for_each(|it| ties[it] = Tie::Batched);
        if let Some(poll) = parent.filter(|it| all[it.index()].process == span.process) {
            ties[poll] = Tie::Emptied;
        }
        (parents[node], ties[node]) = (Optional::some(cause), Tie::Linked);
    }
}

//! Boxes and arrows, with the trouble marked. `page/diagram.js` pans and zooms them.

use indexmap::IndexSet;
use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::layout::{Layout, Rect};
use crate::report::escape::plain;
use crate::units::OrderBy;
use crate::units::format::count;

#[derive(Clone, Debug, Default)]
pub struct Diagram {
    pub title: String,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub kind: String,
    pub name: String,
    /// One figure about it: its harm, if it came to any.
    pub detail: String,
    pub is_harmed: bool,
    pub blame: Option<Blame>,
}

/// A rerun that changed this component ended the harm.
#[derive(Clone, Debug)]
pub struct Blame {
    /// Whether it is the strongest cause.
    pub leads: bool,
    /// Its part in the harm, such as `limit`, or the fault that struck it.
    pub how: String,
}

/// Between positions in `nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether items travel along it, as against one component using another.
    pub carries: bool,
}

/// More would make a heavy page, and nobody could read them.
const MOST_NODES: usize = 200;
const MOST_EDGES: usize = 600;

impl Diagram {
    pub(super) fn html(&self) -> Markup {
        let shown = self.around_trouble();
        let sizes: Vec<_> = shown.nodes.iter().map(Node::size).collect();
        let ends: Vec<_> = shown.edges.iter().map(|edge| [edge.from, edge.to]).collect();
        let Layout { size: [width, height], boxes, routes } = Layout::new(&sizes, &ends);
        html! {
            figure.diagram {
                div.window tabindex="0" role="group" aria-label=(plain(&self.title)) {
                    div.sheet style={ "--width:" (width) ";--height:" (height) } {
                        svg viewBox={ "0 0 " (width) " " (height) } aria-hidden="true" {
                            @for (edge, route) in shown.edges.iter().zip(&routes) { (edge.svg(route)) }
                        }
                        @for (node, rect) in shown.nodes.iter().zip(boxes) { (node.html(rect)) }
                    }
                }
                figcaption.key {
                    (shown.key())
                    @if shown.nodes.len() < self.nodes.len() {
                        span {
                            (shown.nodes.len()) " of the " (count(self.nodes.len() as f64))
                            " components are drawn, from those that are marked outwards."
                        }
                    }
                }
            }
        }
    }

    /// As much as can be drawn, outwards from the gravest mark.
    fn around_trouble(&self) -> Diagram {
        let mut neighbours = vec![Vec::new(); self.nodes.len()];
        for edge in &self.edges {
            neighbours[edge.from].push(edge.to);
            neighbours[edge.to].push(edge.from);
        }
        let mut ranked: Vec<usize> = (0..self.nodes.len()).collect();
        ranked.order_by_key(|&at| self.nodes[at].rank());
        let marked = ranked.iter().filter(|&&at| self.nodes[at].is_marked()).take(MOST_NODES / 4);
        let mut found: IndexSet<usize> = marked.copied().collect();
        let (mut kept, mut edges) = (IndexSet::new(), 0);
        while kept.len() < MOST_NODES.min(self.nodes.len()) {
            if found.len() == kept.len() {
                found.extend(ranked.iter().find(|it| !kept.contains(*it)));
            }
            let next = found[kept.len()];
            edges += neighbours[next].iter().filter(|it| kept.contains(*it)).count();
            if edges > MOST_EDGES {
                break;
            }
            kept.insert(next);
            found.extend(&neighbours[next]);
        }
        kept.sort();
        let edge = |it: &Edge| {
            Some(Edge { from: kept.get_index_of(&it.from)?, to: kept.get_index_of(&it.to)?, ..*it })
        };
        Diagram {
            title: self.title.clone(),
            nodes: kept.iter().map(|&at| self.nodes[at].clone()).collect(),
            edges: self.edges.iter().filter_map(edge).collect(),
        }
    }

    /// It explains only the marks that are there.
    fn key(&self) -> Markup {
        let blames = |leads| self.nodes.iter().flat_map(|it| &it.blame).any(|it| it.leads == leads);
        let has_edge = |carries| self.edges.iter().any(|it| it.carries == carries);
        let entries = [
            (blames(true), "cause", "The cause, confirmed by a rerun"),
            (blames(false), "factor", "Plays a part, also confirmed"),
            (self.nodes.iter().any(|it| it.is_harmed), "harm", "Where the harm showed"),
            (has_edge(true), "carries", "sends or calls"),
            (has_edge(false), "uses", "uses"),
        ];
        html! {
            @for (_, class, words) in entries.iter().filter(|it| it.0) { span { i class=(class) {} (words) } }
        }
    }
}

impl Node {
    fn is_marked(&self) -> bool {
        self.is_harmed || self.blame.is_some()
    }

    /// The lowest is the gravest.
    fn rank(&self) -> (bool, bool, bool) {
        (!self.blame.as_ref().is_some_and(|it| it.leads), self.blame.is_none(), !self.is_harmed)
    }

    /// For a wide font. What is longer still ends in an ellipsis.
    fn size(&self) -> [f64; 2] {
        let label = self.blame.as_ref().map(Blame::label).unwrap_or_default();
        let detail = if self.is_harmed { 8.0 } else { 7.0 };
        let lines = [(&label, 7.6), (&self.kind, 7.0), (&self.name, 8.8), (&self.detail, detail)];
        let widths = lines.map(|(words, letter)| plain(words).width() as f64 * letter);
        let width = widths.into_iter().fold(72.0, f64::max).min(260.0).round() + 20.0;
        [width, if self.blame.is_some() { 82.0 } else { 60.0 }]
    }

    fn html(&self, Rect { left, middle, width, height }: Rect) -> Markup {
        let leads = self.blame.as_ref().map(|it| it.leads);
        let [kind, name, detail] = [&self.kind, &self.name, &self.detail].map(|it| plain(it));
        html! {
            div.node.cause[leads == Some(true)].factor[leads == Some(false)].harm[self.is_harmed]
                title={ (kind) " " (name) ": " (detail) }
                style={ "--x:" (left) ";--y:" (middle - height / 2.0) ";--w:" (width) ";--h:" (height) } {
                @if let Some(blame) = &self.blame { span.blame { (plain(&blame.label())) } }
                span.kind { (kind) }
                span.name { (name) }
                span.detail { (detail) }
            }
        }
    }
}

impl Blame {
    fn label(&self) -> String {
        format!("{}: {}", if self.leads { "Cause" } else { "Also" }, self.how)
    }
}

impl Edge {
    fn svg(&self, route: &[Rect]) -> Markup {
        // An edge that closes a cycle runs leftwards, and a little lower, clear of its opposite.
        let is_back = route[1].left < route[0].left;
        let (way, drop) = if is_back { (-1.0, 14.0) } else { (1.0, 0.0) };
        let side = |it: &Rect, way: f64| {
            let drop = if it.height > 0.0 { drop } else { 0.0 };
            (it.left + if way > 0.0 { it.width } else { 0.0 }, it.middle + drop)
        };
        let (mut x, mut y) = side(&route[0], way);
        let mut path = format!("M{x},{y}");
        let mut heading = way;
        if self.from == self.to {
            path += "c26,0 26,-18 7,-18";
            (y, heading) = (y - 18.0, -1.0);
        } else {
            for next in &route[1..] {
                let (to_x, to_y) = side(next, -way);
                let (bend, is_box) = ((x + to_x) / 2.0, next.height > 0.0);
                let stop = if is_box { to_x - 7.0 * way } else { to_x };
                path += &format!("C{bend},{y} {},{to_y} {stop},{to_y}", bend - (to_x - stop));
                (x, y) = if is_box { (to_x, to_y) } else { side(next, way) };
                path += &format!("H{x}");
            }
        }
        html! {
            g.uses[!self.carries] data-from=(self.from) data-to=(self.to) {
                path d=(path) {}
                path.tip d={ "M" (x) "," (y) "l" (-8.0 * heading) ",4v-8z" } {}
            }
        }
    }
}

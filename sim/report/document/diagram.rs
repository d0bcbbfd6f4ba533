//! Boxes and arrows, laid out from left to right.

use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use maud::{Markup, html};

use super::Tone;
use crate::report::escape::plain;

#[derive(Clone, Debug, Default)]
pub struct Diagram {
    /// It is shown while the charts' lines of this name are.
    pub name: String,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: String,
    pub name: String,
    /// One figure about it.
    pub detail: String,
    pub tone: Tone,
}

/// Between positions in `nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether items travel along it, as against one component using another.
    pub carries: bool,
}

/// A larger diagram would be too slow to lay out, and too dense to read.
const MOST_EDGES: usize = 150;
/// The layout walks every path, and a few dozen edges can make billions.
const MOST_PATHS: usize = 100_000;

const LETTER: f64 = 7.8;
const HEIGHT: f64 = 56.0;
const MARGIN: f64 = 8.0;

impl Diagram {
    /// Whether there is something to draw, and not too much.
    pub fn is_drawable(&self) -> bool {
        let mut left = MOST_PATHS;
        (1..=MOST_EDGES).contains(&self.edges.len())
            && (0..self.nodes.len()).all(|node| self.walk(node, &mut Vec::new(), &mut left))
    }

    /// Counts off each path that goes on from `path` through `node`. False if none are `left`.
    fn walk(&self, node: usize, path: &mut Vec<usize>, left: &mut usize) -> bool {
        if path.contains(&node) {
            return true;
        }
        *left -= 1;
        path.push(node);
        let mut onward = self.edges.iter().filter(|edge| edge.from == node);
        let is_within = *left > 0 && onward.all(|edge| self.walk(edge.to, path, left));
        path.pop();
        is_within
    }

    pub(super) fn svg(&self) -> Markup {
        let mut graph = VisualGraph::new(Orientation::LeftToRight);
        // Its checks of its own work walk every path again after each edge.
        graph.dag.set_validate(false);
        let handles: Vec<_> =
            self.nodes.iter().map(|node| graph.add_node(node.element())).collect();
        for edge in &self.edges {
            let properties = (!edge.carries).then(|| "uses".to_owned());
            let arrow = Arrow { properties, ..Arrow::default() };
            graph.add_edge(arrow, handles[edge.from], handles[edge.to]);
        }
        let mut arrows = Arrows::default();
        graph.do_it(false, false, false, &mut arrows);

        let boxes: Vec<_> = handles.iter().map(|&handle| graph.pos(handle).bbox(false)).collect();
        let points =
            || boxes.iter().flat_map(|&(near, far)| [near, far]).chain(arrows.bends.clone());
        let extent = |along: fn(Point) -> f64| {
            let low = points().map(along).fold(f64::MAX, f64::min) - MARGIN;
            (low.round(), (points().map(along).fold(f64::MIN, f64::max) + MARGIN - low).round())
        };
        let ((left, width), (top, height)) = (extent(|point| point.x), extent(|point| point.y));
        html! {
            svg viewBox={ (left) " " (top) " " (width) " " (height) } role="img"
                aria-label={ "The topology of " (self.name) }
                style={ "max-width:" (width) "px;min-width:" ((width * 0.55).round()) "px" } {
                @for path in &arrows.paths { (path) }
                @for (node, &(near, far)) in self.nodes.iter().zip(&boxes) { (node.svg(near, far)) }
            }
        }
    }
}

impl Node {
    fn element(&self) -> Element {
        let letters = [self.kind.len(), self.name.len(), self.detail.len()].into_iter().max();
        let size = Point::new(letters.unwrap_or(0) as f64 * LETTER + 18.0, HEIGHT);
        let shape = ShapeKind::Box(String::new());
        let mut element =
            Element::create(shape, StyleAttr::simple(), Orientation::LeftToRight, size);
        element.pos = Position::new(Point::zero(), size, Point::zero(), Point::new(34.0, 14.0));
        element
    }

    fn svg(&self, near: Point, far: Point) -> Markup {
        let width = (far.x - near.x).round();
        let lines =
            [("kind", &self.kind, 15), ("name", &self.name, 31), ("detail", &self.detail, 47)];
        html! {
            g class=[self.tone.class()] transform={ "translate(" (place(near)) ")" } {
                rect width=(width) height=(HEIGHT) rx="7" {}
                @for (class, words, y) in lines {
                    text class=(class) x=(width / 2.0) y=(y) { (plain(words)) }
                }
            }
        }
    }
}

/// Whole pixels, which hide any difference between platforms' maths.
fn place(point: Point) -> String {
    format!("{},{}", point.x.round() as i64, point.y.round() as i64)
}

/// Takes the curves from the layout, and leaves the boxes to [`Node::svg`].
#[derive(Default)]
struct Arrows {
    paths: Vec<Markup>,
    bends: Vec<Point>,
}

impl RenderBackend for Arrows {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _dashed: bool,
        (backwards, _): (bool, bool),
        _look: &StyleAttr,
        class: Option<String>,
        _text: &str,
    ) {
        // The first pair is a point and its control; each later one is a control and its point.
        let (start, leaving) = path[0];
        let mut curve = format!("M{} C{}", place(start), place(leaving));
        for (index, &(control, point)) in path[1..].iter().enumerate() {
            let command = if index == 0 { "" } else { "S" };
            curve += &format!(" {command}{} {}", place(control), place(point));
            self.bends.push(point);
        }
        let (from, tip) = if backwards { (leaving, start) } else { path[path.len() - 1] };
        let angle = libm::atan2(tip.y - from.y, tip.x - from.x).to_degrees().round() as i64;
        self.paths.push(html! {
            g class=[class] {
                path.edge d=(curve) {}
                path.tip d="M0,0 -8,4 -8,-4z" transform={ "translate(" (place(tip)) ") rotate(" (angle) ")" } {}
            }
        });
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }
    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}
    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

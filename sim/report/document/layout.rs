//! Where the boxes of a directed graph go: in columns from left to right, after Sugiyama, Tagawa
//! and Toda. An edge crosses a column in a lane between its boxes, and the edges that leave one box
//! share their lanes, so that a dense graph stays small.

use indexmap::IndexMap;

use crate::units::OrderBy;

const COLUMN_GAP: f64 = 40.0;
const BOX_GAP: f64 = 16.0;
const LANE_GAP: f64 = 8.0;
const MARGIN: f64 = 24.0;
const SWEEPS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub left: f64,
    /// The height of its centre.
    pub middle: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Layout {
    pub size: [f64; 2],
    /// Each is as wide as its column.
    pub boxes: Vec<Rect>,
    /// For each edge, the box that it leaves, its lanes, and the box that it enters.
    pub routes: Vec<Vec<Rect>>,
}

/// A box, or a lane, which has no height.
#[derive(Default)]
struct Slot {
    column: usize,
    rect: Rect,
    /// Its neighbours in the column to the left, and in that to the right.
    sides: [Vec<usize>; 2],
}

impl Layout {
    /// `sizes` are each box's least width and its height.
    pub fn new(sizes: &[[f64; 2]], edges: &[[usize; 2]]) -> Layout {
        let order = flow_order(sizes.len(), edges);
        let slot = |(column, &[width, height]): (usize, &[f64; 2])| Slot {
            column,
            rect: Rect { width, height, ..Rect::default() },
            ..Slot::default()
        };
        let mut slots: Vec<Slot> = ranks(&order, edges).into_iter().zip(sizes).map(slot).collect();
        let routes = add_lanes(&mut slots, edges);

        let mut columns = vec![Vec::new(); slots.iter().map(|it| it.column + 1).max().unwrap_or(0)];
        for at in order.into_iter().chain(sizes.len()..slots.len()) {
            columns[slots[at].column].push(at);
        }
        place_down(&mut slots, &mut columns);
        let size = [place_across(&mut slots, &columns), move_to_top(&mut slots)];
        let rects = |route: Vec<usize>| route.into_iter().map(|at| slots[at].rect).collect();
        Layout {
            size,
            boxes: rects((0..sizes.len()).collect()),
            routes: routes.into_iter().map(rects).collect(),
        }
    }
}

/// The boxes, in an order that only the edges which close a cycle go against.
fn flow_order(boxes: usize, edges: &[[usize; 2]]) -> Vec<usize> {
    fn visit(at: usize, edges: &[[usize; 2]], seen: &mut [bool], left: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[at], true) {
            let onward = edges.iter().rev().filter(|edge| edge[0] == at);
            onward.for_each(|edge| visit(edge[1], edges, seen, left));
            left.push(at);
        }
    }
    let (mut seen, mut left) = (vec![false; boxes], Vec::new());
    let entries = (0..boxes).rev().filter(|&at| edges.iter().all(|edge| edge[1] != at));
    entries.chain(0..boxes).for_each(|at| visit(at, edges, &mut seen, &mut left));
    left.reverse();
    left
}

/// Each box's column: as far left as its inputs allow, or with none, beside its nearest output.
fn ranks(order: &[usize], edges: &[[usize; 2]]) -> Vec<usize> {
    let position = |at: usize| order.iter().position(|&it| it == at);
    let forward: Vec<_> =
        edges.iter().filter(|edge| position(edge[0]) < position(edge[1])).collect();
    let inputs = |at: usize| forward.iter().filter(move |edge| edge[1] == at).map(|edge| edge[0]);
    let mut ranks = vec![0; order.len()];
    for &at in order {
        ranks[at] = inputs(at).map(|from| ranks[from] + 1).max().unwrap_or(0);
    }
    for &at in order.iter().filter(|&&at| inputs(at).next().is_none()) {
        let outputs = forward.iter().filter(|edge| edge[0] == at);
        ranks[at] = outputs.map(|edge| ranks[edge[1]] - 1).min().unwrap_or(0);
    }
    ranks
}

/// Returns the slots along each edge.
fn add_lanes(slots: &mut Vec<Slot>, edges: &[[usize; 2]]) -> Vec<Vec<usize>> {
    let mut lanes = IndexMap::new();
    let route = |&[from, to]: &[usize; 2]| {
        let (start, end) = (slots[from].column, slots[to].column);
        let mut route = vec![from];
        for step in 1..start.abs_diff(end) {
            let column = if start < end { start + step } else { start - step };
            route.push(*lanes.entry((from, column)).or_insert_with(|| {
                slots.push(Slot { column, ..Slot::default() });
                slots.len() - 1
            }));
        }
        route.push(to);
        for pair in route.windows(2).filter(|_| from != to) {
            let [left, right] = if start < end { [pair[0], pair[1]] } else { [pair[1], pair[0]] };
            if !slots[left].sides[1].contains(&right) {
                slots[left].sides[1].push(right);
                slots[right].sides[0].push(left);
            }
        }
        route
    };
    edges.iter().map(route).collect()
}

/// Sweeps to and fro, and draws each slot towards its neighbours in the column just placed.
fn place_down(slots: &mut [Slot], columns: &mut [Vec<usize>]) {
    for sweep in 0..SWEEPS {
        let side = sweep % 2;
        for step in 0..columns.len() {
            let column = &mut columns[if side == 0 { step } else { columns.len() - 1 - step }];
            for &at in column.iter() {
                let sides = &slots[at].sides;
                let near = if sides[side].is_empty() { &sides[1 - side] } else { &sides[side] };
                let sum: f64 = near.iter().map(|&it| slots[it].rect.middle).sum();
                slots[at].rect.middle = sum / near.len().max(1) as f64;
            }
            column.order_by(|&a, &b| slots[a].rect.middle.total_cmp(&slots[b].rect.middle));
            separate(slots, column);
        }
    }
}

/// Moves a column's slots as little as keeps them apart: those that would touch move as one block.
fn separate(slots: &mut [Slot], column: &[usize]) {
    let (mut offsets, mut bottom) = (Vec::new(), 0.0);
    // Each has the sum of its slots' wanted shifts, and how many they are.
    let mut blocks: Vec<(f64, usize)> = Vec::new();
    let shift = |(sum, count): (f64, usize)| sum / count as f64;
    for &at in column {
        let Rect { middle, height, .. } = slots[at].rect;
        let room = if height > 0.0 { height + BOX_GAP } else { LANE_GAP };
        offsets.push(bottom + room / 2.0);
        let mut block = (middle - (bottom + room / 2.0), 1);
        while let Some(above) = blocks.pop_if(|above| shift(*above) > shift(block)) {
            block = (block.0 + above.0, block.1 + above.1);
        }
        blocks.push(block);
        bottom += room;
    }
    let shifts = blocks.into_iter().flat_map(|block| std::iter::repeat_n(shift(block), block.1));
    for ((&at, offset), shift) in column.iter().zip(offsets).zip(shifts) {
        slots[at].rect.middle = (offset + shift).round();
    }
}

/// Returns the whole width.
fn place_across(slots: &mut [Slot], columns: &[Vec<usize>]) -> f64 {
    let mut left = MARGIN;
    for column in columns {
        let width = column.iter().map(|&at| slots[at].rect.width).fold(0.0, f64::max);
        column.iter().for_each(|&at| slots[at].rect = Rect { left, width, ..slots[at].rect });
        left += width + COLUMN_GAP;
    }
    left - COLUMN_GAP + MARGIN
}

/// Returns the whole height.
fn move_to_top(slots: &mut [Slot]) -> f64 {
    let top = slots.iter().map(|it| it.rect.middle - it.rect.height / 2.0).fold(f64::MAX, f64::min);
    slots.iter_mut().for_each(|it| it.rect.middle += MARGIN - top);
    slots.iter().map(|it| it.rect.middle + it.rect.height / 2.0).fold(0.0, f64::max) + MARGIN
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn a_chain_is_a_straight_line() {
        let layout = Layout::new(&[[100.0, 50.0], [80.0, 70.0], [90.0, 50.0]], &[[2, 0], [0, 1]]);
        let places: Vec<_> = layout.boxes.iter().map(|it| (it.left, it.middle)).collect();
        assert_eq!(places, [(154.0, 59.0), (294.0, 59.0), (24.0, 59.0)]);
        assert_eq!(layout.size, [398.0, 118.0]);
    }

    #[test]
    fn nothing_lies_over_a_box_in_any_graph() {
        let property = |edges: Vec<[usize; 2]>| {
            let layout = Layout::new(&[[100.0, 56.0]; 16], &edges);
            let lanes = layout.routes.iter().flat_map(|route| &route[1..route.len() - 1]);
            for (at, it) in layout.boxes.iter().enumerate() {
                for other in layout.boxes[..at].iter().chain(lanes.clone()) {
                    let apart = (it.middle - other.middle).abs() > (it.height + other.height) / 2.0;
                    assert!(it.left != other.left || apart, "{it:?} and {other:?} in {edges:?}");
                }
            }
            for (route, [from, to]) in layout.routes.iter().zip(edges) {
                let steps = route.windows(2).map(|pair| (pair[0].left - pair[1].left).abs());
                assert!(from == to || steps.into_iter().all(|step| step == 100.0 + COLUMN_GAP));
            }
            Ok(())
        };
        let edges = prop::collection::vec([0..16usize, 0..16usize], 0..40);
        TestRunner::deterministic().run(&edges, property).unwrap();
    }
}

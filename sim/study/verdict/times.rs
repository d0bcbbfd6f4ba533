//! Compares how long items took, in a way that survivors cannot flatter.

use crate::metric::Times;
use crate::units::Span;

/// The p99 and the mean of both sides, in seconds. A difference must show among all their items,
/// and also among the N fastest of each, where N is all that the smaller side has. So a fix is not
/// charged for the items that it rescued, nor credited for those that it dropped. Of the two
/// differences, this gives the smaller.
pub fn compare(sides: [Vec<&Times>; 2]) -> Option<[[f64; 2]; 2]> {
    let sides = sides.map(|sources| {
        let mut times: Vec<_> = sources.iter().flat_map(|it| it.0.iter().copied()).collect();
        times.sort();
        times
    });
    let counts = sides.each_ref().map(|times| times.iter().map(|&(_, count)| count).sum::<u64>());
    let fewest = counts.into_iter().min().filter(|&count| count > 0)?;
    let [whole, fastest] = [counts, [fewest; 2]]
        .map(|counts| [0, 1].map(|side| summarise(&sides[side], counts[side])));
    Some([0, 1].map(|figure| smaller([whole, fastest].map(|both| both.map(|it| it[figure])))))
}

fn smaller([whole, fastest]: [[f64; 2]; 2]) -> [f64; 2] {
    let change =
        |[before, after]: [f64; 2]| (after - before) / before.max(after).max(f64::MIN_POSITIVE);
    match (change(whole), change(fastest)) {
        (one, other) if one * other < 0.0 => [whole[0]; 2],
        (one, other) if one.abs() <= other.abs() => whole,
        _ => fastest,
    }
}

fn summarise(ascending: &[(Span, u64)], count: u64) -> [f64; 2] {
    let rank = (count * 99).div_ceil(100);
    let (mut seen, mut p99, mut total) = (0, 0.0, 0.0);
    for &(time, items) in ascending {
        let items = items.min(count - seen);
        if seen < rank {
            p99 = time.as_seconds();
        }
        seen += items;
        total += items as f64 * time.as_seconds();
    }
    [p99, total / count as f64]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_must_hold_among_all_items_and_among_the_fastest() {
        let times = |all: &[(u64, u64)]| {
            Times(all.iter().map(|&(seconds, count)| (Span::seconds(seconds), count)).collect())
        };
        let compared = |before, after| compare([vec![&times(before)], vec![&times(after)]]);
        // A hundred rescued items are slow, and the rest are as they were.
        assert_eq!(compared(&[(1, 100)], &[(900, 100), (1, 100)]), Some([[1.0; 2]; 2]));
        assert_eq!(compared(&[(900, 100), (1, 100)], &[(1, 100)]), Some([[1.0; 2]; 2]));
        // The fastest hundred take 1 s, but all two hundred show the smaller gain.
        assert_eq!(compared(&[(8, 100)], &[(1, 100), (3, 100)]), Some([[8.0, 3.0], [8.0, 2.0]]));
        // As many items, of which two wait far longer.
        assert_eq!(compared(&[(2, 100)], &[(1, 98), (51, 2)]), Some([[2.0, 51.0], [2.0, 2.0]]));
        assert_eq!(compared(&[(1, 100)], &[]), None);
    }
}

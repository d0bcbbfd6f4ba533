//! Running totals, such as a Prometheus counter, and how to tell one from counts.

use indexmap::IndexMap;

use super::columns::Row;
use super::sheet::Sheet;
use crate::units::Span;
use crate::units::format::count;

/// Turns readings, in order of time, into the rise from each to the next of its series. Also gives
/// the lines at which a counter began again from zero.
pub fn rises(mut rows: Vec<Row>, sheet: &Sheet) -> Result<(Vec<Row>, Vec<u64>), String> {
    let mut latest: IndexMap<Option<u32>, usize> = IndexMap::new();
    let (mut falls, mut greatest) = (Vec::new(), 0.0_f64);
    for at in 0..rows.len() {
        let now = rows[at];
        if now.is_missing {
            // The next reading makes up for it, unless its series has had none yet.
            rows[at].is_missing = !latest.contains_key(&now.key);
            continue;
        }
        let Some(before) = latest.insert(now.key, at).map(|it| &mut rows[it]) else { continue };
        if before.time == now.time {
            return Err(sheet.same_time(before.line, now.line));
        }
        before.length = Span((now.time - before.time).min(i64::MAX.into()) as u64);
        if now.value < before.value {
            falls.push((now, before.value));
            before.value = now.value;
        } else {
            before.value = now.value - before.value;
            greatest = greatest.max(before.value);
        }
    }
    // A sum of counters also falls when one of them goes, and what is left is no new traffic.
    if let Some((row, from)) = falls.iter().find(|(row, _)| row.value > 10.0 * greatest) {
        let reason = format!(
            "the counter falls from {} to {}, which is too high for a restart: export each series \
             with its `key`, or export their increase",
            count(*from),
            count(row.value)
        );
        return Err(sheet.flaw(Some(row.line), &reason));
    }
    rows.retain(|row| row.length > Span::ZERO || row.is_missing);
    if rows.iter().all(|row| row.is_missing) {
        return Err(sheet.flaw(None, "a counter needs two readings"));
    }
    Ok((rows, falls.iter().map(|(row, _)| row.line).collect()))
}

/// How a column's values move from row to row, within each series.
#[derive(Default)]
pub struct Trend {
    latest: IndexMap<Option<u32>, f64>,
    highest: f64,
    greatest_rise: f64,
    rises: u64,
    /// Falls to under half, as at a restart.
    restarts: u64,
    /// Whether it has a smaller fall or a fraction, as no counter of items does.
    is_varied: bool,
}

#[derive(PartialEq)]
pub enum Likeness {
    Unlike,
    /// A ramp would look the same.
    Possible,
    Likely,
}

impl Trend {
    pub fn of(rows: &[Row]) -> Trend {
        let mut trend = Trend::default();
        for &Row { key, value, .. } in rows.iter().filter(|row| !row.is_missing) {
            let before = trend.latest.insert(key, value).unwrap_or(value);
            trend.highest = trend.highest.max(value);
            trend.greatest_rise = trend.greatest_rise.max(value - before);
            trend.rises += u64::from(value > before);
            trend.restarts += u64::from(value < before / 2.0);
            trend.is_varied |= value.fract() != 0.0 || (before / 2.0..before).contains(&value);
        }
        trend
    }

    /// `is_named` says whether the header is that of a counter.
    pub fn likeness(&self, is_named: bool) -> Likeness {
        let Trend { highest, greatest_rise, rises, restarts, .. } = *self;
        let dwarfs = |times: f64| rises >= 2 && highest > times * greatest_rise;
        if self.is_varied || highest == 0.0 || (restarts > 0 && rises <= restarts) {
            Likeness::Unlike
        } else if is_named || dwarfs(100.0) {
            Likeness::Likely
        } else if dwarfs(10.0) || rises >= 10 * (restarts + 1) {
            Likeness::Possible
        } else {
            Likeness::Unlike
        }
    }
}

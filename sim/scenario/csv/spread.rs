//! From rows in order of time to single arrivals.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::iter::Peekable;

use indexmap::IndexMap;

use super::columns::Row;
use super::number::Flaw;
use super::options::RowKind;
use crate::plan::{Arrival, Arrivals, Draws};
use crate::units::{Bytes, Span};

/// So many items within `length` of `start`. An event is a bucket of one with no length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket {
    pub start: Span,
    pub key: Option<u32>,
    pub size: Option<Bytes>,
    pub length: Span,
    pub items: u64,
    pub blank: bool,
    pub line: u64,
}

pub struct Buckets<I: Iterator> {
    rows: Peekable<I>,
    kind: RowKind,
    usual: Span,
    origin: Option<i128>,
    /// The buckets of one instant, in an order that the file's does not affect.
    ready: VecDeque<Bucket>,
    /// For each key, the part of an item that its rows have left over.
    owed: IndexMap<Option<u32>, f64>,
    /// Whether a row has come before the one above it.
    pub disordered: bool,
}

impl<I: Iterator<Item = Result<Row, Flaw>>> Buckets<I> {
    pub fn new(rows: I, kind: RowKind, usual: Span) -> Self {
        let (ready, owed) = Default::default();
        Buckets { rows: rows.peekable(), kind, usual, origin: None, ready, owed, disordered: false }
    }

    fn read_instant(&mut self, first: Row) {
        let span = |nanos: i128| Span(nanos.clamp(0, u64::MAX.into()) as u64);
        let start = span(first.time - *self.origin.get_or_insert(first.time));
        let mut rows = Vec::new();
        while let Some(Ok(row)) =
            self.rows.next_if(|it| it.as_ref().is_ok_and(|it| it.time == first.time))
        {
            rows.push(row);
        }
        let step = self.rows.peek().and_then(|next| Some(next.as_ref().ok()?.time - first.time));
        self.disordered |= step.is_some_and(|step| step < 0);
        // Timestamps jitter, so a bucket runs up to the next unless that leaves a clear gap.
        let length =
            step.filter(|step| step * 2 <= i128::from(self.usual.0) * 3).map_or(self.usual, span);
        for row @ Row { value, size, key, blank, line, .. } in [first].into_iter().chain(rows) {
            let length = if row.length > Span::ZERO { row.length } else { length };
            let items = match self.kind {
                RowKind::Rates => self.whole(key, value * length.as_seconds()),
                _ if value.fract() != 0.0 => self.whole(key, value),
                _ => value,
            };
            self.ready.push_back(Bucket {
                start,
                key,
                size,
                length,
                items: items as u64,
                blank,
                line,
            });
        }
        self.ready.make_contiguous().sort();
    }

    fn whole(&mut self, key: Option<u32>, items: f64) -> f64 {
        let owed = self.owed.entry(key).or_default();
        let whole = (*owed + items).round().max(0.0);
        *owed += items - whole;
        whole
    }
}

impl<I: Iterator<Item = Result<Row, Flaw>>> Iterator for Buckets<I> {
    type Item = Result<Bucket, Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() {
            match self.rows.next()? {
                Ok(row) => self.read_instant(row),
                Err(flaw) => return Some(Err(flaw)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// The further items that `scale` makes of an event follow it within the time that this many events
/// took. So a steady flow stays random, and a burst stays a burst.
const NEIGHBOURS: usize = 50;

/// Merges the items of buckets, several of which may be open at once.
pub struct Spread<I: Iterator> {
    buckets: Peekable<I>,
    is_even: bool,
    scale: f64,
    exponential: Draws,
    /// The time of each open bucket's next item, the bucket, and that item's position in it.
    open: BinaryHeap<Reverse<(Span, Bucket, u64)>>,
    /// When the latest events came, while they are being scaled.
    recent: VecDeque<Span>,
}

impl<I: Iterator> Spread<I> {
    pub fn new(buckets: I, is_even: bool, exponential: Draws) -> Self {
        let (open, recent) = Default::default();
        Spread { buckets: buckets.peekable(), is_even, scale: 1.0, exponential, open, recent }
    }

    /// A part of an item becomes a whole one with that chance, which favours no key.
    fn scaled(&mut self, items: u64, scale: f64) -> u64 {
        let wanted = items as f64 * scale;
        (wanted + libm::exp(-(self.exponential)())).floor().min(wanted.ceil()) as u64
    }

    #[cold]
    fn schedule_scaled(&mut self, bucket: Bucket) {
        let items = self.scaled(bucket.items, self.scale);
        if bucket.length > Span::ZERO {
            return self.schedule(Bucket { items, ..bucket }, 0, bucket.start);
        }
        self.recent.pop_front_if({
            let is_full = self.recent.len() > NEIGHBOURS;
            move |_| is_full
        });
        self.recent.push_back(bucket.start);
        let (kept, length) =
            (items.min(bucket.items), Span(bucket.start.0.saturating_sub(self.recent[0].0)));
        self.schedule(Bucket { items: kept, ..bucket }, 0, bucket.start);
        self.schedule(Bucket { items: items - kept, length, ..bucket }, 0, bucket.start);
    }

    /// Opens the item at `position`, given the time of the one before it.
    fn schedule(&mut self, bucket: Bucket, position: u64, previous: Span) {
        if position >= bucket.items {
            return;
        }
        let length = bucket.length.0;
        let offset = match &mut self.exponential {
            exponential if !self.is_even && length > 0 => {
                // The items to come are uniform over the rest of the bucket, and the earliest of n
                // uniforms is 1 - exp(-E / n). So they are drawn in order, with none kept.
                let share = -libm::expm1(-exponential() / (bucket.items - position) as f64);
                let passed = previous.0 - bucket.start.0;
                let gap = ((length - passed) as f64 * share).round() as u64;
                (passed + gap).min(length - 1)
            }
            _ => (u128::from(length) * u128::from(position) / u128::from(bucket.items)) as u64,
        };
        self.open.push(Reverse((Span(bucket.start.0.saturating_add(offset)), bucket, position)));
    }
}

impl<I: Iterator<Item = Result<Bucket, String>> + Send> Arrivals for Spread<I> {
    fn peek(&mut self) -> Option<Result<Arrival, String>> {
        loop {
            let next = self.open.peek().map_or(Span::FOREVER, |Reverse((after, ..))| *after);
            match self.buckets.next_if(|bucket| bucket.as_ref().map_or(true, |it| it.start < next))
            {
                Some(Ok(bucket)) if self.scale == 1.0 => self.schedule(bucket, 0, bucket.start),
                Some(Ok(bucket)) => self.schedule_scaled(bucket),
                Some(Err(reason)) => return Some(Err(reason)),
                None => break,
            }
        }
        let &Reverse((after, bucket, _)) = self.open.peek()?;
        Some(Ok(Arrival { after, size: bucket.size, key: bucket.key }))
    }

    fn advance(&mut self) {
        if let Some(Reverse((after, bucket, position))) = self.open.pop() {
            self.schedule(bucket, position + 1, after);
        }
    }

    fn rescale(&mut self, after: Span, scale: f64) {
        // A source with no traffic passes over its rows as their times come.
        let scale = if scale == 0.0 { 1.0 } else { scale };
        let ratio = scale / std::mem::replace(&mut self.scale, scale);
        if ratio == 1.0 {
            return;
        }
        // A row may cover hours, so what is left of each open one is spread anew.
        for Reverse((_, bucket, position)) in std::mem::take(&mut self.open).into_sorted_vec() {
            let start = bucket.start.max(after);
            let length = Span(bucket.length.0.saturating_sub(start.0 - bucket.start.0));
            let items = self.scaled(bucket.items - position, ratio);
            self.schedule(Bucket { start, length, items, ..bucket }, 0, start);
        }
    }
}

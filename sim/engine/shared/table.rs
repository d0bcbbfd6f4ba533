//! A table that steps read and write.

use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::setup::Setup;
use crate::kernel::{Lane, Phase};
use crate::metric::TableStat;
use crate::model::ledger::{Stage, StageId};
use crate::model::table::{self, Row};
use crate::plan::{self, Keyed, Outcome, Part, TableBy};
use crate::units::*;

#[derive(Clone)]
pub struct Table {
    spec: plan::Table,
    rows: table::Table,
    evictions: Lane<Row, Event>,
    /// When its `warm` entries were written, unless they have been purged.
    warmed: Option<Time>,
    reads: u64,
    hits: u64,
    writes: u64,
    deletes: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read,
    Write { size: Bytes, append: bool },
    Delete,
}

impl Table {
    pub(super) fn new(setup: &Setup, id: TableId) -> Table {
        Table {
            spec: setup.plan.tables[id].clone(),
            rows: table::Table::new(Time::ZERO),
            evictions: setup.lane(Part::Table(id), Phase::Expiry, Event::Evict(id)),
            warmed: None,
            reads: 0,
            hits: 0,
            writes: 0,
            deletes: 0,
        }
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn attach(&mut self, now: Time) {
        (self.rows, self.warmed) = (table::Table::new(now), self.spec.warm.then_some(now));
        self.reconfigure(now);
    }

    /// Changes come before anything else at their instant, and so before the `warm` entries.
    pub fn reconfigure(&mut self, now: Time) {
        if self.warmed == Some(now) {
            self.rows.keep_warm_until(now + self.spec.ttl);
        }
    }

    fn row(&self, stage: &Stage) -> Row {
        match self.spec.by {
            TableBy::Key => stage.key.into(),
            TableBy::Item => {
                Row::from(stage.item().source.0) << 32 | Row::from(stage.item().ordinal)
            }
        }
    }

    pub fn stored_bytes(&self, stage: &Stage) -> Bytes {
        if self.spec.enabled { self.rows.bytes_of(self.row(stage)) } else { Bytes::ZERO }
    }

    /// It is a hit if the item's entry was there.
    pub fn access(&mut self, cx: &mut Context, stage: StageId, access: Access) -> Outcome {
        let row = self.row(&cx.ledger[stage]);
        let is_hit = self.spec.enabled && self.rows.contains(cx.now, row);
        match access {
            Access::Read => {
                (self.reads, self.hits) = (self.reads + 1, self.hits + u64::from(is_hit))
            }
            Access::Write { size, append } => {
                self.writes += 1;
                let expires = cx.now + self.spec.ttl;
                if self.spec.enabled && self.rows.write(row, expires, size, append) {
                    self.evictions.push(&mut cx.calendar, expires, row);
                }
                cx.check_live(self.rows.entries());
            }
            Access::Delete => {
                self.deletes += 1;
                self.rows.delete(cx.now, row);
            }
        }
        if is_hit { Outcome::Hit } else { Outcome::Miss }
    }

    /// A row that has been written again since is looked at again when its new time is up.
    pub fn on_evict(&mut self, cx: &mut Context) {
        let Some(row) = self.evictions.fire(&mut cx.calendar, cx.now, |_| true) else { return };
        if let Some(later) = self.rows.evict(cx.now, row) {
            self.evictions.push(&mut cx.calendar, later, row);
        }
    }

    /// Empties it, and returns how much there was to lose.
    pub fn purge(&mut self, now: Time) -> u64 {
        self.warmed = None;
        self.rows.clear(now)
    }

    pub fn entries(&self) -> u64 {
        self.rows.entries()
    }

    pub fn activity(&self) -> u64 {
        self.reads + self.writes
    }

    pub fn read(&self, stat: TableStat) -> f64 {
        match stat {
            TableStat::Reads => self.reads as f64,
            TableStat::Writes => self.writes as f64,
            TableStat::Deletes => self.deletes as f64,
            TableStat::Hits => self.hits as f64,
            TableStat::Misses => (self.reads - self.hits) as f64,
            TableStat::Entries => self.entries() as f64,
            TableStat::Bytes => self.rows.bytes() as f64,
        }
    }
}

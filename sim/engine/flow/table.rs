//! Steps that read and write tables.

use super::SlotId;
use crate::engine::clock::Event;
use crate::engine::{Engine, Setup};
use crate::kernel::{Lane, Phase};
use crate::model::table::{self, Row};
use crate::plan::{self, Part, TableBy, Verb};
use crate::units::*;

pub struct Table {
    pub spec: plan::Table,
    pub rows: table::Table,
    evictions: Lane<Row, Event>,
    pub reads: u64,
    pub hits: u64,
    pub writes: u64,
    pub deletes: u64,
}

impl Table {
    pub fn new(setup: &Setup, id: TableId) -> Table {
        let spec = setup.plan.tables[id].clone();
        Table {
            rows: table::Table::new(Time::ZERO),
            evictions: setup.lane(Part::Table(id), Phase::Expiry, Event::Evict(id)),
            reads: 0,
            hits: 0,
            writes: 0,
            deletes: 0,
            spec,
        }
    }

    pub fn start(&mut self, now: Time) {
        self.rows = table::Table::new(if self.spec.warm { now + self.spec.ttl } else { now });
    }
}

impl Engine<'_> {
    fn row(&self, slot: SlotId, id: TableId) -> Row {
        let stage = &self.ledger[self.slots[slot].delivery.message.stage];
        match self.tables[id].spec.by {
            TableBy::Key => stage.key.into(),
            TableBy::Item => {
                Row::from(stage.item().source.0) << 32 | Row::from(stage.item().ordinal)
            }
        }
    }

    pub(super) fn stored_bytes(&self, slot: SlotId, id: TableId) -> Bytes {
        let table = &self.tables[id];
        if table.spec.enabled { table.rows.bytes_of(self.row(slot, id)) } else { Bytes::ZERO }
    }

    /// Reads, writes or deletes the item's entry, and says whether it was there.
    pub(super) fn access(
        &mut self,
        slot: SlotId,
        id: TableId,
        verb: Verb,
        size: Bytes,
        append: bool,
    ) -> bool {
        let (row, table) = (self.row(slot, id), &mut self.tables[id]);
        let was_present = table.spec.enabled && table.rows.contains(self.now, row);
        match verb {
            Verb::Write => {
                table.writes += 1;
                let expires = self.now + table.spec.ttl;
                if table.spec.enabled && table.rows.write(row, expires, size, append) {
                    table.evictions.push(&mut self.calendar, expires, row);
                }
                if table.rows.entries() > self.options.limits.max_live {
                    self.stop_for_live();
                }
            }
            Verb::Delete => {
                table.deletes += 1;
                table.rows.delete(self.now, row);
            }
            _ => (table.reads, table.hits) = (table.reads + 1, table.hits + u64::from(was_present)),
        }
        was_present
    }

    /// A row that has been written again since is looked at again when its new time is up.
    pub(in crate::engine) fn on_evict(&mut self, id: TableId) {
        let table = &mut self.tables[id];
        let Some(row) = table.evictions.fire(&mut self.calendar, self.now, |_| true) else {
            return;
        };
        if let Some(later) = table.rows.evict(self.now, row) {
            table.evictions.push(&mut self.calendar, later, row);
        }
    }
}

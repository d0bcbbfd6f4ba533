//! The memory that a run itself takes. It is worked out from counts of records, so that a run stops at
//! the same point on every machine.

use crate::engine::System;
use crate::engine::limit::Stop;
use crate::engine::protocol::Delivery;
use crate::plan::Part;

impl System<'_> {
    /// Whether it can take so many `more` bytes, for this part. If not, it stops.
    pub(in crate::engine) fn has_memory_for(&mut self, more: usize, part: Option<Part>) -> bool {
        let fits = (self.weight() + more) as u64 <= self.cx.guard.memory().0;
        if !fits {
            self.cx.stop(Stop::Memory(part));
        }
        fits
    }

    pub(in crate::engine) fn weight(&self) -> usize {
        let System { cx, clients, broker, compute, shared, .. } = self;
        let queues = || broker.queue_ids().map(|id| &broker[id]);
        let elsewhere = cx.ledger.copies() - queues().map(|it| it.depth()).sum::<u64>();
        queues().map(|it| it.weight()).sum::<usize>()
            + elsewhere as usize * size_of::<Delivery>()
            + cx.weight()
            + clients.weight()
            + compute.weight()
            + shared.weight()
    }
}

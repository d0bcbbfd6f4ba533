//! What a queue's copies cost: its host's memory, and the requests that its provider bills.

use super::Queue;
use crate::engine::context::Context;
use crate::model::ledger::StageId;
use crate::units::*;

/// The copies that a queue with a limit on `resident` bodies keeps.
#[derive(Clone, Default)]
pub(super) struct Kept {
    count: u64,
    bytes: u128,
}

/// A change in the host memory that a queue takes.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Resize {
    pub host: HostId,
    pub from: Bytes,
    pub to: Bytes,
}

/// The difference between the requests that are billed and one for each send, delivery and
/// acknowledgement.
#[derive(Clone, Default)]
pub(super) struct Requests {
    pub more: u64,
    pub fewer: u64,
    /// The items and bytes of the receive under way.
    receiving: (u64, Bytes),
}

impl Queue {
    /// For a queue on a host: the plan's queue that is charged for a copy, and that copy's size.
    #[inline(always)]
    pub fn footprint(&self, cx: &Context, stage: StageId) -> Option<(QueueId, Bytes)> {
        self.spec.host.map(|_| (self.front, cx.ledger[stage].size))
    }

    /// Bodies beyond `resident` are on disk. Those in memory are taken to be of the mean size.
    pub fn host_memory(&self, count: u64, bytes: u128) -> Bytes {
        let resident = match self.spec.resident {
            most if most < count => bytes * u128::from(most) / u128::from(count),
            _ => bytes,
        };
        let overhead = u128::from(count) * u128::from(self.spec.overhead.0);
        Bytes((resident + overhead).try_into().unwrap_or(u64::MAX))
    }

    /// It, or one of its members, keeps a copy of this size, or no longer does.
    #[inline]
    pub fn resize(&mut self, size: Bytes, is_kept: bool) -> Resize {
        let host = self.spec.host.expect("only a queue on a host has a footprint");
        if self.spec.resident == UNLIMITED {
            let bytes = size + self.spec.overhead;
            let (from, to) = if is_kept { (Bytes::ZERO, bytes) } else { (bytes, Bytes::ZERO) };
            return Resize { host, from, to };
        }
        let (Kept { count, bytes }, size) = (&self.kept, u128::from(size.0));
        let from = self.host_memory(*count, *bytes);
        let (count, bytes) =
            if is_kept { (count + 1, bytes + size) } else { (count - 1, bytes - size) };
        self.kept = Kept { count, bytes };
        Resize { host, from, to: self.host_memory(count, bytes) }
    }

    /// How many requests one of this size counts as.
    fn chunks(&self, Bytes(size): Bytes) -> u64 {
        size.div_ceil(self.spec.request_size.0).max(1)
    }

    pub(super) fn bill_send(&mut self, size: Bytes) {
        self.requests.more += self.chunks(size) - 1;
    }

    /// The deliveries of one poll or batch share their requests.
    #[inline(always)]
    pub fn bill_delivery(&mut self, cx: &Context, stage: StageId, is_first: bool) {
        if self.is_polled || self.spec.request_size != Bytes::UNLIMITED {
            self.bill_receive(cx.ledger[stage].size, is_first);
        }
    }

    #[inline(never)]
    fn bill_receive(&mut self, size: Bytes, is_first: bool) {
        let (items, bytes) = self.requests.receiving;
        let is_shared = !is_first && (1..self.spec.request_items).contains(&items);
        let (items, bytes, billed) =
            if is_shared { (items, bytes, self.chunks(bytes)) } else { (0, Bytes::ZERO, 0) };
        self.requests.receiving = (items + 1, bytes + size);
        self.requests.more += self.chunks(bytes + size) - billed;
        self.requests.fewer += 1;
    }

    pub fn acks(&self) -> u64 {
        self.counts.acks
    }

    /// The acknowledgements since it had had so many were those of one batch.
    pub fn bill_together(&mut self, acks_before: u64) {
        let acks = self.counts.acks - acks_before;
        self.requests.fewer += acks - acks.div_ceil(self.spec.request_items);
    }
}

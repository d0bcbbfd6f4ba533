//! The memory of a replica or host: what is held, and what is growing as transfers arrive.

use super::marks::Mark;
use super::pipe::{self, Flows, Volume};
use crate::plan::Direction;
use crate::units::{Bytes, LinkId};

pub type PipeId = (LinkId, Direction);

/// The transfers of one pipe that are being buffered.
#[derive(Clone, Debug)]
pub struct Growth {
    pub pipe: PipeId,
    flows: Flows,
    /// Where this memory is to be looked at again.
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub bytes: Bytes,
    /// Whether reaching it stops publishers, where passing it would kill.
    pub blocks: bool,
}

impl Limit {
    pub fn is_reached(self, used: Volume) -> bool {
        self.bytes != Bytes::UNLIMITED && used >= pipe::volume(self.bytes)
    }

    /// What is killed at its limit never gets any further.
    #[inline]
    pub fn clamp(self, level: Bytes) -> Bytes {
        if self.blocks { level } else { level.min(self.bytes) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    held: u128,
    /// The most that the growing buffers will come to.
    pledged: u128,
    pub growth: Vec<Growth>,
}

impl Memory {
    pub fn charge(&mut self, bytes: Bytes) {
        self.held += u128::from(bytes.0);
    }

    pub fn refund(&mut self, bytes: Bytes) {
        self.held -= u128::from(bytes.0);
    }

    pub fn exchange(&mut self, old: Bytes, new: Bytes) {
        self.refund(old);
        self.charge(new);
    }

    pub fn start_growing(&mut self, pipe: PipeId, start: Volume, most: Bytes) {
        self.pledged += u128::from(most.0);
        let known = self.growth.iter().position(|growth| growth.pipe == pipe);
        let position = known.unwrap_or_else(|| {
            self.growth.push(Growth { pipe, flows: Flows::default(), mark: None });
            self.growth.len() - 1
        });
        self.growth[position].flows.join(start);
    }

    /// Ends a buffer's growth. What it has `gathered` stays held.
    pub fn stop_growing(&mut self, pipe: PipeId, start: Volume, most: Bytes, gathered: Bytes) {
        self.pledged -= u128::from(most.0);
        for growth in self.growth.iter_mut().filter(|growth| growth.pipe == pipe) {
            growth.flows.leave(start);
        }
        self.charge(gathered);
    }

    pub fn is_growing(&self) -> bool {
        self.pledged > 0
    }

    /// What it holds, if nothing is growing and that is less than `limit`.
    #[inline(always)]
    pub fn steady_below(&self, limit: Bytes) -> Option<Bytes> {
        (!self.is_growing() && self.held < limit.0.into()).then_some(Bytes(self.held as u64))
    }

    /// Given each pipe's present volume.
    #[inline(always)]
    pub fn used(&self, volume_of: impl Fn(PipeId) -> Volume) -> Volume {
        let growing = self.growth.iter().filter(|growth| growth.is_growing());
        let grown: Volume = growing.map(|growth| growth.flows.moved(volume_of(growth.pipe))).sum();
        self.held * pipe::volume(Bytes(1)) + grown
    }

    /// How far every buffer can grow before `limit` is reached, if they can get there at all. On
    /// one pipe that is exact; on several, the first to get there shares out what is left again.
    pub fn allowance(&self, used: Volume, limit: Bytes) -> Option<Volume> {
        if self.pledged == 0
            || limit == Bytes::UNLIMITED
            || self.held + self.pledged < limit.0.into()
        {
            return None;
        }
        let buffers: u64 = self.growth.iter().map(|growth| growth.flows.count).sum();
        let headroom = pipe::volume(limit).saturating_sub(used);
        Some(pipe::divide(headroom + Volume::from(buffers - 1), buffers))
    }
}

impl Growth {
    pub fn is_growing(&self) -> bool {
        self.flows.count > 0
    }
}

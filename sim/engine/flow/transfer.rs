//! Transfers over links, and the buffers that they fill.

use super::{Account, Reply, SlotId, Wait};
use crate::engine::clock::Event;
use crate::engine::control::{Effect, Effects};
use crate::engine::{Engine, Happening, Setup};
use crate::kernel::{Draw, Phase, Timer};
use crate::model::marks::Mark;
use crate::model::memory::PipeId;
use crate::model::pipe::{self, Pipe, Volume};
use crate::plan::{self, Direction, Part};
use crate::units::*;

ids!(TransferId);

/// What happens at a mark.
#[derive(Clone, Copy, Debug)]
pub enum Milestone {
    Arrived(TransferId),
    BufferFull(TransferId),
    MemoryLimit(Account),
}

pub struct Link {
    pub spec: plan::Link,
    pub effects: Effects,
    /// By [`Direction`].
    pub pipes: [Pipe<Milestone>; 2],
    timers: [Timer<Event>; 2],
    pub transfers: u64,
}

impl Link {
    pub fn new(setup: &Setup, id: LinkId) -> Link {
        let spec = setup.plan.links[id].clone();
        let timer = |way| setup.timer(Part::Link(id), Phase::Completion, Event::Pipe(id, way));
        Link {
            effects: Effects::default(),
            pipes: [Pipe::new(spec.bandwidth), Pipe::new(spec.bandwidth)],
            timers: [timer(Direction::In), timer(Direction::Out)],
            transfers: 0,
            spec,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Transfer {
    slot: SlotId,
    pipe: PipeId,
    size: Bytes,
    /// The most that it keeps in memory; zero once its buffer has stopped growing.
    buffer: Bytes,
    start: Volume,
    marks: [Option<Mark>; 2],
}

impl Engine<'_> {
    pub(super) fn pipe(&mut self, (link, direction): PipeId) -> &mut Pipe<Milestone> {
        &mut self.links[link].pipes[direction as usize]
    }

    /// Call after any change to a pipe.
    pub(super) fn arm_pipe(&mut self, (link, direction): PipeId) {
        let Link { pipes, timers, .. } = &mut self.links[link];
        let next = pipes[direction as usize].next_time().max(self.now);
        self.calendar.set(&mut timers[direction as usize], next);
    }

    pub(in crate::engine) fn sync_link(&mut self, id: LinkId) {
        let (link, now) = (&self.links[id], self.now);
        let bandwidth =
            if link.effects.has(Effect::Cut) { Bandwidth(0) } else { link.spec.bandwidth };
        for &direction in Direction::ALL {
            self.pipe((id, direction)).set_bandwidth(now, bandwidth);
            self.arm_pipe((id, direction));
        }
    }

    /// With no `latency` to draw, it carries on from a chunk that has just arrived.
    pub(super) fn transfer(
        &mut self,
        slot: SlotId,
        pipe: PipeId,
        size: Bytes,
        buffer: Bytes,
        latency: Option<Draw>,
    ) -> Option<Reply> {
        let link = &mut self.links[pipe.0];
        link.transfers += u64::from(latency.is_some());
        if !link.spec.enabled {
            return Some(Err(Code::DOWN.into()));
        }
        let buffer = buffer.min(size);
        let id = self.transfers.insert(Transfer {
            slot,
            pipe,
            size,
            buffer,
            start: 0,
            marks: [None; 2],
        });
        match latency.map_or(Span::ZERO, |latency| latency.span(&link.spec.latency)) {
            Span::ZERO => self.start_flowing(id),
            latency => {
                self.slots[slot].wait = Wait::Latency(id);
                self.slot_timers.set(&mut self.slots[slot].timer, self.now + latency);
            }
        }
        None
    }

    pub(super) fn start_flowing(&mut self, id: TransferId) {
        let (Transfer { slot, pipe: pipe_id, size, buffer, .. }, now) =
            (self.transfers[id], self.now);
        let pipe = self.pipe(pipe_id);
        let start = pipe.join(now);
        let arrived = pipe.marks.add(start + pipe::volume(size), false, Milestone::Arrived(id));
        let full = (Bytes::ZERO < buffer && buffer < size).then(|| {
            pipe.marks.add(start + pipe::volume(buffer), false, Milestone::BufferFull(id))
        });
        let transfer = &mut self.transfers[id];
        (transfer.start, transfer.marks[0], transfer.marks[1]) = (start, Some(arrived), full);
        self.slots[slot].wait = Wait::Transfer(id);
        if buffer > Bytes::ZERO {
            let replica = self.slots[slot].replica;
            self.change_memory(replica, false, |memory| {
                memory.start_growing(pipe_id, start, buffer)
            });
        }
        self.arm_pipe(pipe_id);
    }

    pub(in crate::engine) fn on_pipe(&mut self, pipe: PipeId) {
        let now = self.now;
        match self.pipe(pipe).reach(now) {
            Some(Milestone::Arrived(id)) => {
                self.leave_pipe(id);
                self.resume(self.transfers[id].slot, Ok(()));
            }
            Some(Milestone::BufferFull(id)) => self.stop_buffering(id),
            Some(Milestone::MemoryLimit(account)) => self.reach_limit(account),
            None => {}
        }
        self.arm_pipe(pipe);
    }

    /// Cuts a transfer short. The bytes that it moved stay billed.
    pub(super) fn end_transfer(&mut self, id: TransferId) {
        self.leave_pipe(id);
        self.arm_pipe(self.transfers[id].pipe);
    }

    fn leave_pipe(&mut self, id: TransferId) {
        let Transfer { slot, pipe: (link, direction), start, ref marks, .. } = self.transfers[id];
        let pipe = &mut self.links[link].pipes[direction as usize];
        let bytes = pipe::bytes(pipe.leave(self.now, start));
        marks.iter().flatten().for_each(|&mark| pipe.marks.remove(mark));
        self.stop_buffering(id);
        self.transfers.free(id);
        let stage = self.slots[slot].delivery.message.stage;
        self.trace(stage, Part::Link(link), Happening::Moved { slot: slot.0, bytes });
    }

    /// Whether a transfer has all of its link's bandwidth.
    pub(in crate::engine) fn flows_alone(&self, id: TransferId) -> bool {
        let (link, direction) = self.transfers[id].pipe;
        self.links[link].pipes[direction as usize].is_unshared()
    }

    /// What a slot's growing buffer has gathered so far.
    pub(super) fn buffered(&self, wait: Wait) -> Volume {
        let Wait::Transfer(id) = wait else { return 0 };
        let Transfer { pipe: (link, direction), buffer, start, .. } = self.transfers[id];
        let moved = self.links[link].pipes[direction as usize].volume(self.now) - start;
        if buffer > Bytes::ZERO { moved } else { 0 }
    }

    fn stop_buffering(&mut self, id: TransferId) {
        let (transfer, now) = (&mut self.transfers[id], self.now);
        let Transfer { slot, pipe, start, .. } = *transfer;
        let most = std::mem::take(&mut transfer.buffer);
        if most > Bytes::ZERO {
            let gathered = pipe::bytes(self.pipe(pipe).volume(now) - start);
            let slot = &mut self.slots[slot];
            slot.memory = slot.memory + gathered;
            let replica = slot.replica;
            self.change_memory(replica, false, |memory| {
                memory.stop_growing(pipe, start, most, gathered)
            });
        }
    }
}

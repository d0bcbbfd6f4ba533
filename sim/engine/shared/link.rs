//! Transfers over links, and the buffers that they fill.

use super::Shared;
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::effect::{Effect, Effects};
use crate::engine::event::Event;
use crate::engine::limit::Stop;
use crate::engine::protocol::{Account, ReplicaId, TaskId, TransferId};
use crate::engine::setup::Setup;
use crate::kernel::{Draw, Phase, Timer};
use crate::metric::LinkStat;
use crate::model::ledger::StageId;
use crate::model::marks::Mark;
use crate::model::memory::PipeId;
use crate::model::pipe::{self, Pipe, Volume};
use crate::plan::{self, Direction, Keyed, Part};
use crate::units::*;

/// What happens at a mark.
#[derive(Clone, Copy, Debug)]
pub(super) enum Milestone {
    Arrived(TransferId),
    BufferFull(TransferId),
    MemoryLimit(Account),
}

#[derive(Clone)]
pub struct Link {
    spec: plan::Link,
    effects: Effects,
    /// By [`Direction`].
    pub(super) pipes: [Pipe<Milestone>; 2],
    timers: [Timer<Event>; 2],
    transfers: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    owner: (TaskId, ReplicaId, StageId),
    pipe: PipeId,
    size: Bytes,
    /// The most that it keeps in memory; zero once its buffer has stopped growing.
    buffer: Bytes,
    /// What the buffer held when it stopped.
    gathered: Bytes,
    start: Volume,
    marks: [Option<Mark>; 2],
}

/// A transfer has ended. What its buffer gathered stays charged, and is now its task's.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Arrived {
    pub task: TaskId,
    pub gathered: Bytes,
}

impl Link {
    pub(super) fn new(setup: &Setup, id: LinkId) -> Link {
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

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    /// The wait before the first byte, or `None` if the link is down. With no `latency` to draw, it
    /// carries on from a chunk that has just arrived.
    pub fn connect(&mut self, latency: Option<Draw>) -> Option<Span> {
        self.transfers += u64::from(latency.is_some());
        self.spec.enabled.then(|| latency.map_or(Span::ZERO, |it| it.span(&self.spec.latency)))
    }

    /// The transfers that are flowing.
    pub fn load(&self) -> u64 {
        self.pipes.iter().map(Pipe::transfers).sum()
    }

    pub fn read(&self, now: Time, stat: LinkStat) -> u64 {
        let moved = |direction: Direction| self.pipes[direction as usize].moved(now);
        match stat {
            LinkStat::Bytes => (moved(Direction::In) + moved(Direction::Out)).0,
            LinkStat::BytesIn => moved(Direction::In).0,
            LinkStat::BytesOut => moved(Direction::Out).0,
            LinkStat::Transfers => self.transfers,
        }
    }
}

impl Shared {
    pub(super) fn pipe(&mut self, (link, direction): PipeId) -> &mut Pipe<Milestone> {
        &mut self.links[link].pipes[direction as usize]
    }

    /// Call after any change to a pipe.
    pub(super) fn arm_pipe(&mut self, cx: &mut Context, (link, direction): PipeId) {
        let Link { pipes, timers, .. } = &mut self.links[link];
        let next = pipes[direction as usize].next_time().max(cx.now);
        cx.calendar.set(&mut timers[direction as usize], next);
    }

    pub fn reconfigure_link(&mut self, cx: &mut Context, id: LinkId) {
        let link = &self.links[id];
        let bandwidth =
            if link.effects.has(Effect::Cut) { Bandwidth(0) } else { link.spec.bandwidth };
        for &direction in Direction::ALL {
            self.pipe((id, direction)).set_bandwidth(cx.now, bandwidth);
            self.arm_pipe(cx, (id, direction));
        }
    }

    pub fn check_link_counts(&self, cx: &mut Context) {
        self.links.ids().for_each(|id| self.check_link_count(cx, id));
    }

    fn check_link_count(&self, cx: &mut Context, id: LinkId) {
        if self.links[id].read(cx.now, LinkStat::Bytes) == u64::MAX {
            let path = cx.plan.path(Part::Link(id));
            cx.stop(Stop::Other(format!(
                "{path} had moved more bytes than can be counted, about 18,000 PB"
            )));
        }
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    /// Makes a transfer, which is yet to [start](Self::start_transfer).
    pub fn open_transfer(
        &mut self,
        owner: (TaskId, ReplicaId, StageId),
        pipe: PipeId,
        size: Bytes,
        buffer: Bytes,
    ) -> TransferId {
        let (buffer, gathered) = (buffer.min(size), Bytes::ZERO);
        self.transfers.insert(Transfer {
            owner,
            pipe,
            size,
            buffer,
            gathered,
            start: 0,
            marks: [None; 2],
        })
    }

    /// Gives up a transfer that has not started.
    pub fn drop_transfer(&mut self, id: TransferId) {
        self.transfers.free(id);
    }

    pub fn start_transfer(&mut self, cx: &mut Context, id: TransferId) {
        let Transfer { owner: (_, replica, _), pipe: pipe_id, size, buffer, .. } =
            self.transfers[id];
        let pipe = self.pipe(pipe_id);
        let start = pipe.join(cx.now);
        let arrived = pipe.marks.add(start + pipe::volume(size), false, Milestone::Arrived(id));
        let full = (Bytes::ZERO < buffer && buffer < size).then(|| {
            pipe.marks.add(start + pipe::volume(buffer), false, Milestone::BufferFull(id))
        });
        (self.transfers[id].start, self.transfers[id].marks) = (start, [Some(arrived), full]);
        if buffer > Bytes::ZERO {
            self.change_memory(cx, replica, false, |it| it.start_growing(pipe_id, start, buffer));
        }
        self.arm_pipe(cx, pipe_id);
    }

    pub fn on_pipe(&mut self, cx: &mut Context, pipe: PipeId) -> Option<Arrived> {
        match self.pipe(pipe).reach(cx.now) {
            Some(Milestone::Arrived(id)) => return Some(self.end_transfer(cx, id)),
            Some(Milestone::BufferFull(id)) => self.stop_buffering(cx, id),
            Some(Milestone::MemoryLimit(account)) => self.reach_limit(cx, account),
            None => {}
        }
        self.arm_pipe(cx, pipe);
        None
    }

    /// The bytes that it has moved stay billed, even if it is cut short.
    pub fn end_transfer(&mut self, cx: &mut Context, id: TransferId) -> Arrived {
        let Transfer { owner: (task, _, stage), pipe: pipe_id, start, marks, .. } =
            self.transfers[id];
        let pipe = self.pipe(pipe_id);
        let bytes = pipe::bytes(pipe.leave(cx.now, start));
        marks.into_iter().flatten().for_each(|mark| pipe.marks.remove(mark));
        self.stop_buffering(cx, id);
        self.transfers.free(id);
        if self.pipe(pipe_id).is_near_its_end() {
            self.check_link_count(cx, pipe_id.0);
        }
        cx.trace(stage, Part::Link(pipe_id.0), TraceEvent::Moved { slot: task.0, bytes });
        self.arm_pipe(cx, pipe_id);
        Arrived { task, gathered: self.transfers[id].gathered }
    }

    fn stop_buffering(&mut self, cx: &mut Context, id: TransferId) {
        let Transfer { owner: (_, replica, _), pipe, start, buffer: most, .. } = self.transfers[id];
        if most > Bytes::ZERO {
            let gathered = pipe::bytes(self.pipe(pipe).volume(cx.now) - start);
            (self.transfers[id].buffer, self.transfers[id].gathered) = (Bytes::ZERO, gathered);
            self.change_memory(cx, replica, false, |it| {
                it.stop_growing(pipe, start, most, gathered)
            });
        }
    }

    /// Whether no other transfer slows it down.
    pub fn flows_alone(&self, id: TransferId) -> bool {
        let (link, direction) = self.transfers[id].pipe;
        self.links[link].pipes[direction as usize].is_unshared()
    }

    /// What a transfer's buffer has gathered so far.
    pub fn buffered(&self, now: Time, id: TransferId) -> Volume {
        let Transfer { pipe: (link, direction), buffer, gathered, start, .. } = self.transfers[id];
        let moved = self.links[link].pipes[direction as usize].volume(now) - start;
        if buffer > Bytes::ZERO { moved } else { pipe::volume(gathered) }
    }
}

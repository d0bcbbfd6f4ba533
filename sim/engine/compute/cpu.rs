//! `cpu` steps, on the cores of their replicas and hosts.

use super::{Compute, Life, Wait};
use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::protocol::{ReplicaId, Reply, TaskId};
use crate::kernel::{Map, Phase, Timer};
use crate::metric::MomentKind;
use crate::model::gauge::{Gauge, Occurrences};
use crate::model::marks::Mark;
use crate::model::processor::{self, CORE, Processor, Speed};
use crate::units::*;

/// A replica's, from its first `cpu` step on.
#[derive(Clone)]
pub(super) struct Cpu {
    processor: Processor<TaskId>,
    timer: Timer<Event>,
    pub usage: Gauge,
    /// How it stands in its worker's counts.
    is_up: bool,
    is_throttled: bool,
    is_shared: bool,
}

/// A worker's.
#[derive(Clone, Default)]
pub(super) struct CpuCounts {
    pub usage: Gauge,
    /// Of the replicas that are up and have a reference: what they use, and that reference.
    pub measured: Gauge,
    pub reference: Gauge,
    pub throttled: Gauge,
    pub throttlings: Occurrences,
    pub sharings: Occurrences,
}

#[derive(Clone, Default)]
pub(super) struct HostCpu {
    cores: Option<Speed>,
    /// Its replicas that have steps under way, with how many, and the sum of those.
    busy: Map<ReplicaId, u64>,
    steps: u64,
    demands: Vec<(Speed, u64)>,
    is_shared: bool,
    sharings: Occurrences,
}

impl Compute {
    /// Has a task need a core for this long, and then end in `error` if there is one. Returns its
    /// outcome at once if that takes no time.
    #[inline(never)]
    pub fn compute(
        &mut self,
        cx: &mut Context,
        id: TaskId,
        time: Span,
        error: Option<Code>,
    ) -> Option<Reply> {
        let on = self.tasks[id].replica;
        let replica = &mut self.replicas[on];
        let time = if replica.slowdown == 1.0 { time } else { time.scaled(replica.slowdown) };
        if time == Span::ZERO {
            return Some(reply(error));
        }
        let worker = &self.workers[replica.worker];
        let cpu = replica.cpu.get_or_insert_with(|| {
            let (mut processor, usage) = (Processor::default(), Gauge::default());
            processor.configure(worker.spec.cpu.cores, worker.spec.cpu.limit);
            // After the worker's `work`, whose timers are in another calendar.
            let timer = Timer::new(Phase::Completion, worker.rank + 1, Event::Cpu(on));
            Box::new(Cpu {
                processor,
                timer,
                usage,
                is_up: false,
                is_throttled: false,
                is_shared: false,
            })
        });
        cpu.processor.catch_up(cx.now);
        self.tasks[id].wait = Wait::Cpu(cpu.processor.join(time, id), error);
        self.share_cores(cx, on);
        None
    }

    /// A task gives up its `cpu` step.
    pub fn leave_cpu(&mut self, cx: &mut Context, id: ReplicaId, mark: Mark) {
        self.change_cpu(cx, id, |processor| processor.leave(mark));
    }

    pub fn on_cpu(&mut self, cx: &mut Context, id: ReplicaId) {
        let Some(cpu) = &mut self.replicas[id].cpu else { return };
        cpu.processor.catch_up(cx.now);
        while let Some(done) = cpu.processor.take_finished() {
            let task = &mut self.tasks[done];
            let Wait::Cpu(_, error) = task.wait else {
                unreachable!("only such tasks are on a core")
            };
            task.resume(cx, done, reply(error));
        }
        self.share_cores(cx, id);
    }

    /// Takes up a replica's keys, its life and whether it is frozen.
    pub(super) fn reconfigure_cpu(&mut self, cx: &mut Context, id: ReplicaId) {
        let spec = &self.workers[self.replicas[id].worker].spec.cpu;
        let (cores, limit) = (spec.cores, spec.limit);
        self.change_cpu(cx, id, |processor| processor.configure(cores, limit));
    }

    fn change_cpu(
        &mut self,
        cx: &mut Context,
        id: ReplicaId,
        change: impl FnOnce(&mut Processor<TaskId>),
    ) {
        if let Some(cpu) = &mut self.replicas[id].cpu {
            cpu.processor.catch_up(cx.now);
            change(&mut cpu.processor);
            self.share_cores(cx, id);
        }
    }

    pub fn set_host_cores(&mut self, cx: &mut Context, id: HostId, cores: Option<f64>) {
        let cores = cores.map(processor::speed);
        if std::mem::replace(&mut self.hosts[id].cores, cores) != cores {
            self.share_host(cx, id);
        }
    }

    pub fn host_moments(&self, id: HostId) -> (MomentKind, Occurrences) {
        (MomentKind::CpuShared, self.hosts[id].sharings)
    }

    /// Whether a replica's `cpu` steps each have a whole core.
    pub fn is_at_full_speed(&self, id: ReplicaId) -> bool {
        self.replicas[id].cpu.as_ref().is_some_and(|cpu| cpu.processor.speed() == CORE)
    }

    /// After a change to one replica's steps.
    fn share_cores(&mut self, cx: &mut Context, id: ReplicaId) {
        let replica = &self.replicas[id];
        let Some(on) = self.workers[replica.worker].spec.host else {
            return self.set_speed(cx, id, CORE);
        };
        let host = &mut self.hosts[on];
        let steps = replica.cpu.as_ref().map_or(0, |it| it.processor.steps());
        let before =
            if steps > 0 { host.busy.insert(id, steps) } else { host.busy.swap_remove(&id) };
        host.steps = host.steps - before.unwrap_or(0) + steps;
        // With a core for every step, no replica affects another.
        let is_tight = host.is_shared || host.cores.is_some_and(|it| it / CORE < host.steps);
        if steps == 0 || !is_tight {
            self.set_speed(cx, id, CORE);
        }
        if is_tight {
            self.share_host(cx, on);
        }
    }

    fn share_host(&mut self, cx: &mut Context, id: HostId) {
        let host = &mut self.hosts[id];
        host.demands.clear();
        for &busy in host.busy.keys() {
            let replica = &mut self.replicas[busy];
            let is_frozen = replica.is_frozen();
            let Some(Cpu { processor, .. }) = replica.cpu.as_deref_mut() else { continue };
            processor.catch_up(cx.now);
            host.demands
                .push((if is_frozen { 0 } else { processor.top_speed() }, processor.steps()));
        }
        let most = host.cores.map_or(CORE, |cores| processor::fair_speed(cores, &mut host.demands));
        if !std::mem::replace(&mut host.is_shared, most < CORE) && most < CORE {
            host.sharings.note(cx.now);
        }
        for position in 0..host.busy.len() {
            let busy = self.hosts[id].busy.keys()[position];
            self.set_speed(cx, busy, most);
        }
    }

    /// Its processor has caught up.
    fn set_speed(&mut self, cx: &mut Context, id: ReplicaId, most: Speed) {
        let (now, replica) = (cx.now, &mut self.replicas[id]);
        let (worker, is_frozen) = (&mut self.workers[replica.worker], replica.is_frozen());
        let is_up = replica.life == Life::Up && worker.spec.cpu.reference().is_some();
        let (Some(cpu), counts) = (&mut replica.cpu, &mut worker.counts.cpu) else { return };
        let (before, top) = (cpu.usage.level(), cpu.processor.top_speed());
        cpu.processor.set_speed(if is_frozen { 0 } else { top.min(most) });
        cx.calendar.set(&mut cpu.timer, cpu.processor.next_time());

        let (usage, is_throttled) = (cpu.processor.usage(), cpu.processor.is_throttled());
        let is_shared = (1..CORE).contains(&top);
        let exchange =
            |gauge: &mut Gauge, old: u64, new: u64| gauge.set(now, gauge.level() - old + new);
        cpu.usage.set(now, usage);
        exchange(&mut counts.usage, before, usage);
        exchange(&mut counts.measured, before * u64::from(cpu.is_up), usage * u64::from(is_up));
        exchange(&mut counts.throttled, cpu.is_throttled.into(), is_throttled.into());
        if is_throttled && !cpu.is_throttled {
            counts.throttlings.note(now);
        }
        if is_shared && !cpu.is_shared {
            counts.sharings.note(now);
        }
        (cpu.is_up, cpu.is_throttled, cpu.is_shared) = (is_up, is_throttled, is_shared);
    }
}

fn reply(error: Option<Code>) -> Reply {
    error.map_or(Ok(()), |code| Err(code.into()))
}

//! The liveness, readiness and start-up probes of each replica.

use super::{Compute, Life, Replica, TaskKind};
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::protocol::{ReplicaId, TaskId};
use crate::kernel::Epoch;
use crate::plan::{Part, ProbeKind};
use crate::units::*;

/// One of a replica's probes, and when that is due or was asked.
pub type ProbeAt = (ReplicaId, ProbeKind, Time);

#[derive(Clone, Copy, Debug)]
struct Probe {
    is_on: bool,
    is_passing: bool,
    failures_in_a_row: u64,
    /// When the last was made, and the next is due.
    made: Time,
    due: Time,
    /// That of the next.
    epoch: Epoch,
    /// Whether the last still has no answer, and whether it has a slot.
    is_out: bool,
    is_running: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Health {
    probes: [Probe; 3],
    /// Slots that probes take up, those that have timed out included.
    running: u64,
}

/// What a probe's result means for its replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Diagnosis {
    Same,
    /// It may have become ready, or unready.
    Changed,
    Restart,
}

impl Health {
    fn new(is_trusted: bool, now: Time) -> Health {
        let probe = Probe {
            is_on: false,
            is_passing: is_trusted,
            failures_in_a_row: 0,
            made: now,
            due: Time::NEVER,
            epoch: Epoch::default(),
            is_out: false,
            is_running: false,
        };
        Health { probes: [probe; 3], running: 0 }
    }

    fn has_passed(&self, kind: ProbeKind) -> bool {
        !self.probes[kind as usize].is_on || self.probes[kind as usize].is_passing
    }

    pub fn is_ready(&self) -> bool {
        self.has_passed(ProbeKind::Startup) && self.has_passed(ProbeKind::Readiness)
    }

    pub fn needs_a_slot(&self) -> bool {
        self.running > 0 || self.probes.iter().any(|probe| probe.is_out)
    }

    pub fn running(&self) -> u64 {
        self.running
    }
}

impl Replica {
    fn probe(&mut self, kind: ProbeKind) -> Option<&mut Probe> {
        self.health.as_mut().map(|health| &mut health.probes[kind as usize])
    }

    fn probe_is(&self, kind: ProbeKind, test: impl Fn(&Probe) -> bool) -> bool {
        self.health.as_ref().is_some_and(|health| test(&health.probes[kind as usize]))
    }

    /// When the probe was asked, if it waits for a slot and one is free.
    pub fn answerable(&self, kind: ProbeKind) -> Option<Time> {
        let probe = self.health.as_ref()?.probes[kind as usize];
        (probe.is_out && !probe.is_running && self.running < self.width).then_some(probe.made)
    }
}

impl Compute {
    /// As a replica starts or goes down.
    pub(super) fn reset_probes(&mut self, id: ReplicaId, is_trusted: bool) {
        let replica = &mut self.replicas[id];
        let spec = &self.workers[replica.worker].spec;
        let is_probed =
            replica.is_alive() && ProbeKind::ALL.iter().any(|&kind| spec.probe(kind).enabled);
        replica.health = is_probed.then(|| Box::new(Health::new(is_trusted, replica.started)));
        for &kind in ProbeKind::ALL {
            replica.probe(kind).into_iter().for_each(|it| it.is_on = spec.probe(kind).enabled);
        }
    }

    /// Takes up the probes' keys, and sets the time of each one's next.
    pub(super) fn schedule_probes(&mut self, cx: &mut Context, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let worker = &mut self.workers[replica.worker];
        let (is_ready, started) = (replica.is_ready, replica.started);
        let is_probed = replica.is_alive() && replica.stopping.is_none();
        for &kind in ProbeKind::ALL {
            let spec = worker.spec.probe(kind);
            if spec.enabled && is_probed {
                replica.health.get_or_insert_with(|| Box::new(Health::new(is_ready, started)));
            }
            let Some(probe) = replica.probe(kind) else { continue };
            if std::mem::replace(&mut probe.is_on, spec.enabled) != spec.enabled {
                (probe.is_passing, probe.failures_in_a_row) = (is_ready, 0);
            }
            if !spec.enabled || !is_probed || kind == ProbeKind::Startup && probe.is_passing {
                (probe.due, probe.is_out) = (Time::NEVER, false);
                continue;
            }
            let earliest = (cx.now.max(probe.made + Span(1)) - started).max(spec.delay);
            let due = started + ((Time::ZERO + earliest).round_up(spec.every) - Time::ZERO);
            if std::mem::replace(&mut probe.due, due) != due {
                probe.epoch = cx.next_epoch();
                worker.probes.push(&mut cx.calendar, due, (id, kind, probe.epoch));
            }
        }
    }

    /// Makes the probe that is due, unless it is held off or the last is still out.
    pub fn on_probe(&mut self, cx: &mut Context, worker: WorkerId) -> Option<ProbeAt> {
        let stands = |&(id, kind, epoch): &(ReplicaId, _, _)| {
            self.replicas[id].probe_is(kind, |it| it.epoch == epoch && it.due != Time::NEVER)
        };
        let (id, kind, epoch) =
            self.workers[worker].probes.fire(&mut cx.calendar, cx.now, stands)?;
        let at = (id, kind, cx.now);
        let health = self.replicas[id].health.as_mut()?;
        let is_held_off = kind != ProbeKind::Startup && !health.has_passed(ProbeKind::Startup);
        let probe = &mut health.probes[kind as usize];
        let is_made = !is_held_off && !probe.is_out;
        let worker = &mut self.workers[worker];
        let spec = worker.spec.probe(kind);
        probe.due = cx.now + spec.every;
        worker.probes.push(&mut cx.calendar, probe.due, (id, kind, epoch));
        if is_made {
            (probe.made, probe.is_out, probe.is_running) = (cx.now, true, false);
            worker.probe_timeouts.push(&mut cx.calendar, cx.now + spec.timeout, at);
        }
        is_made.then_some(at)
    }

    pub fn on_probe_timeout(&mut self, cx: &mut Context, worker: WorkerId) -> Option<ProbeAt> {
        let stands = |&(id, kind, made): &ProbeAt| {
            self.replicas[id].probe_is(kind, |it| it.is_out && it.made == made)
        };
        self.workers[worker].probe_timeouts.fire(&mut cx.calendar, cx.now, stands)
    }

    /// Has a slot run a probe's operation. `None` if the probe names none.
    pub fn run_probe(&mut self, cx: &mut Context, (id, kind, made): ProbeAt) -> Option<TaskId> {
        let replica = &mut self.replicas[id];
        let worker = &mut self.workers[replica.worker];
        let program = worker.program(Optional::some(worker.spec.probe(kind).operation?));
        let health = replica.health.as_mut()?;
        (health.probes[kind as usize].is_running, health.running) = (true, health.running + 1);
        (replica.held, replica.running) = (replica.held + 1, replica.running + 1);
        worker.counts.busy.rise(cx.now);
        replica.meter_slots(cx.now);
        let nth = made.0.wrapping_mul(3) + kind as u64;
        Some(self.run_without_item(cx, id, (TaskKind::Probe(kind), program), (made, nth)))
    }

    /// The slot of a probe is free again.
    pub fn note_probe_ran(&mut self, id: ReplicaId) {
        self.replicas[id].health.iter_mut().for_each(|health| health.running -= 1);
        self.replicas[id].held -= 1;
    }

    /// A result that comes after its probe has timed out is none.
    pub fn diagnose(
        &mut self,
        cx: &mut Context,
        (id, kind, made): ProbeAt,
        has_passed: bool,
    ) -> Diagnosis {
        let replica = &mut self.replicas[id];
        let (part, index, is_up) =
            (Part::Worker(replica.worker), replica.index(), replica.life == Life::Up);
        let worker = &mut self.workers[replica.worker];
        let Some(probe) = replica.probe(kind).filter(|it| it.is_out && it.made == made) else {
            return Diagnosis::Same;
        };
        probe.is_out = false;
        probe.failures_in_a_row = if has_passed { 0 } else { probe.failures_in_a_row + 1 };
        let has_failed = probe.failures_in_a_row >= worker.spec.probe(kind).failures;
        if has_failed && kind != ProbeKind::Readiness {
            return Diagnosis::Restart;
        }
        if kind == ProbeKind::Liveness
            || probe.is_passing == has_passed
            || !has_passed && !has_failed
        {
            return Diagnosis::Same;
        }
        probe.is_passing = has_passed;
        if is_up && kind == ProbeKind::Readiness {
            cx.trace_part(part, TraceEvent::Ready { replica: index, is_ready: has_passed });
        }
        if has_failed {
            worker.counts.unready.note(cx.now);
        }
        Diagnosis::Changed
    }
}

//! Ends a run: checks the ledger against the containers, and gathers the result.

use std::sync::Arc;

use crate::engine::flow::{Death, Wait};
use crate::engine::{Engine, Fate, Run};
use crate::kernel::mix;
use crate::metric::{MeterStat, Metrics, Moment, MomentKind};
use crate::model::gauge::Occurrences;
use crate::model::ledger::{Cover, Pending};
use crate::model::usage::Term;
use crate::plan::{Origin, Part};
use crate::units::*;

impl Engine<'_> {
    /// Runs whatever is left, and reads every metric.
    pub fn finish(mut self) -> Run {
        self.run_until(self.end());
        self.trace_decisions();
        self.report_progress();
        self.observe(self.now);
        self.turn_series();
        self.read_meters(Term::accrue);
        self.ledger.forget_combined();
        let census = self.take_census();
        let catalog = Arc::clone(&self.plan.catalog);
        let values = catalog.values().map(|&metric| self.read(Cover::Measured, metric)).collect();
        Run {
            metrics: Metrics { catalog, values },
            fingerprint: self.fingerprint(),
            warnings: self.warnings(),
            events: self.events,
            census,
            timeline: self.timeline(),
            series: self.control.observer.series,
            history: self.control.history,
            stopped: self.stopped,
        }
    }

    /// Finds every copy where it lies, and has the ledger check its counts against them.
    pub(in crate::engine) fn audit(&self, each: impl FnMut(Pending)) {
        let queued = self.queues.iter().flat_map(|queue| {
            let parked =
                queue.partitions.iter().flat_map(|it| it.parked()).map(|(_, it)| &it.message);
            queue.backlog.iter().chain(queue.backing_off()).chain(parked)
        });
        let running = self.slots.iter().filter(|it| it.wait != Wait::Free).map(|it| &it.delivery);
        let held = self.replicas.iter().flat_map(|it| it.prefetched.iter().chain(&it.reserved));
        let messages = queued.chain(running.chain(held).map(|delivery| &delivery.message));
        let stages = messages
            .map(|message| message.stage)
            .chain(self.open_requests().map(|request| request.stage))
            .chain(self.leases.records().iter().filter_map(|lease| lease.held_stage()))
            .chain(self.webhooks.iter().flat_map(|webhook| webhook.held_stages()));
        self.ledger.audit(stages, each)
    }

    /// A sum, so that it depends on what happened and not on the order of the plan's lists.
    fn fingerprint(&mut self) -> u64 {
        let tallies =
            self.sources.ids().flat_map(|id| self.ledger.tallies(Cover::Measured, Some(id)));
        let pending = tallies.map(|tally| tally.count(Fate::Pending));
        let hosts = self.hosts.iter().map(|host| host.group.deaths()).filter(|&deaths| deaths > 0);
        let kills = self.workers.iter().map(|worker| worker.kills()).chain(hosts);
        let duplicates = self.workers.iter().map(|worker| worker.counts.duplicates);
        let items = duplicates.fold(self.ledger.digest, u64::wrapping_add);
        let mut parts = vec![items, pending.sum(), kills.map(mix).fold(0, u64::wrapping_add)];
        let bills = self.meters.ids().map(|id| mix(self.bill(id, MeterStat::Cost).0 as u64));
        parts.push(bills.fold(0, u64::wrapping_add));
        parts.into_iter().fold(0, |digest, part| mix(digest ^ part))
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.deadlock_warnings();
        warnings.extend(self.control.warnings.keys().cloned());
        for &id in self.control.observer.blind.keys() {
            let path = self.plan.path(Part::Meter(id));
            warnings.push(format!("the usage of {path} was null at times, and went unbilled"));
        }
        if self.stopped.is_none() {
            warnings.extend(self.triggers.ids().filter_map(|id| self.idle_trigger_warning(id)));
            warnings.extend(self.queues.ids().filter_map(|id| self.growth_warning(id)));
        }
        warnings
    }

    fn idle_trigger_warning(&self, id: TriggerId) -> Option<String> {
        let (trigger, path) = (&self.triggers[id], self.plan.path(Part::Trigger(id)));
        let spec = &trigger.spec;
        let lists = [
            &spec.kill,
            &spec.pause,
            &spec.freeze,
            &spec.purge,
            &spec.cut,
            &spec.slow,
            &spec.error,
            &spec.duplicate,
        ];
        let acts = !spec.changes.is_empty() || lists.iter().any(|parts| !parts.is_empty());
        let reason = match (trigger.began.count, spec.origin) {
            _ if !spec.enabled || !self.plan.triggers[id].enabled => return None,
            (0, Origin::Rule) => "it never fired",
            (0, _) => "it never began within the run",
            _ if !acts && spec.origin == Origin::Rule || self.hits(id) > 0 => return None,
            _ => "it changed nothing that any work met",
        };
        Some(format!("{path} had no effect: {reason}"))
    }

    /// Growth counts if it is more than a queue's chance wandering would explain.
    fn growth_warning(&self, id: QueueId) -> Option<String> {
        let queue = &self.queues[id];
        let (depth, trends) = (queue.depth.level(), &self.control.observer.trends);
        let grew = |trend: &Vec<(u64, u64)>| {
            let (then, sends) = trend[id.index()];
            depth.saturating_sub(then) > 5.max(2 * (queue.counts.sends - sends).isqrt())
        };
        let is_growing = depth > trends.last()?[id.index()].0 && trends.iter().any(grew);
        let path = self.plan.path(Part::Queue(id));
        is_growing.then(|| {
            let depth = format::count(depth as f64);
            format!("the backlog of {path} was still growing at the end, with {depth} waiting")
        })
    }

    fn timeline(&self) -> Vec<Moment> {
        use MomentKind::*;
        let mut moments = Vec::new();
        let mut add = |part, kinds: &[(MomentKind, Occurrences)]| {
            for &(kind, Occurrences { count, first, last }) in
                kinds.iter().filter(|it| it.1.count > 0)
            {
                moments.push(Moment { kind, component: self.plan.path(part), first, last, count });
            }
        };
        let deaths = |all: [Occurrences; 3], crashed| {
            let of = |death: Death| all[death as usize];
            [
                (OutOfMemory, of(Death::OutOfMemory)),
                (crashed, of(Death::Crashed)),
                (Killed, of(Death::Killed)),
            ]
        };
        for (id, it) in self.triggers.entries() {
            add(Part::Trigger(id), &[(Began, it.began), (Ended, it.ended)]);
        }
        for (id, it) in self.routes.entries() {
            add(Part::Route(id), &[(TimedOut, it.timeouts), (BreakerOpened, it.breaker_opened)]);
        }
        for (id, it) in self.resources.entries() {
            add(Part::Resource(id), &[(TimedOut, it.timeouts)]);
        }
        for (id, it) in self.hosts.entries() {
            add(Part::Host(id), &deaths(it.group.deaths, Crashed));
            add(Part::Host(id), &[(Blocked, it.blocks), (Unblocked, it.unblocks)]);
        }
        for (id, it) in self.workers.entries() {
            add(Part::Worker(id), &deaths(it.counts.deaths, Crashed));
            add(Part::Worker(id), &[(TimedOut, it.counts.timed_out)]);
        }
        for (id, it) in self.supervisors.entries() {
            add(Part::Supervisor(id), &deaths(it.group.deaths, GaveUp));
        }
        for (id, queue) in self.queues.entries() {
            let it = &queue.counts;
            add(Part::Queue(id), &[(Full, it.full), (Expired, it.expired), (Killed, it.killed)]);
            add(
                Part::Queue(id),
                &[(LeaseExpired, it.leases_expired), (DeadLettered, it.dead_lettered)],
            );
            add(Part::Queue(id), &[(Disabled, it.deleted)]);
        }
        for (id, it) in self.webhooks.entries() {
            add(Part::Webhook(id), &[(Disabled, it.disabled)]);
        }
        moments.sort_by_key(|moment| moment.first);
        moments
    }
}

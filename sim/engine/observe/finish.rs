//! Gathers the result of a run: its metrics, fingerprint, warnings and timeline.

use std::sync::Arc;

use super::{Observer, View};
use crate::engine::Limits;
use crate::engine::client::Status;
use crate::engine::limit::Stop;
use crate::engine::{Fate, Options, Run, System};
use crate::kernel::{Map, mix};
use crate::metric::{MeterStat, Metrics, Moment};
use crate::model::gauge::Occurrences;
use crate::model::ledger::ItemScope;
use crate::model::usage::Term;
use crate::plan::{Origin, Part, Worker};
use crate::units::*;

impl Observer {
    pub fn finish(mut self, system: &System, options: &Options) -> Run {
        self.turn_series(system);
        self.read_meters(system, Term::accrue);
        system.cx.plan.sources.ids().for_each(|id| system.cx.ledger.forget_combined(id));
        let census = self.take_census(system, options);
        // A run that began as another's copy may have followed more metrics.
        let mut series = std::mem::take(&mut self.windows.series);
        if !series.iter().map(|it| &it.metric).eq(&options.series) {
            let all: Map<_, _> = series.into_iter().map(|it| (it.metric, it)).collect();
            series = options.series.iter().map(|it| all[it].clone()).collect();
        }
        let tracks = self.take_tracks();
        let (view, catalog) = (View::new(system, &self), Arc::clone(&system.cx.plan.catalog));
        let values =
            catalog.values().map(|&metric| view.read(ItemScope::Measured, metric)).collect();
        Run {
            metrics: Metrics { catalog, values },
            fingerprint: view.fingerprint(),
            warnings: view.warnings(),
            events: system.cx.guard.events,
            census,
            timeline: view.timeline(),
            series,
            tracks,
            history: system.control.history().clone(),
            stopped: system.cx.guard.stopped.as_ref().map(|stop| view.explain(stop)),
        }
    }
}

impl View<'_, '_> {
    /// A sum, so that it depends on what happened and not on the order of the plan's lists.
    fn fingerprint(&self) -> u64 {
        let System { cx, compute, shared, .. } = self.system;
        let workers = || cx.plan.workers.ids().map(|id| &compute[id]);
        let tallies =
            cx.plan.sources.ids().flat_map(|id| cx.ledger.tallies(ItemScope::Measured, Some(id)));
        let hosts = cx.plan.hosts.ids().map(|id| shared[id].kills()).filter(|&kills| kills > 0);
        let bills = cx.plan.meters.ids().map(|id| self.bill(id, MeterStat::Cost).0 as u64);
        let parts = [
            workers().map(|it| it.duplicates()).fold(cx.ledger.digest, u64::wrapping_add),
            tallies.map(|tally| tally.count(Fate::Pending)).sum(),
            workers().map(|it| it.kills()).chain(hosts).map(mix).fold(0, u64::wrapping_add),
            bills.map(mix).fold(0, u64::wrapping_add),
        ];
        parts.into_iter().fold(0, |digest, part| mix(digest ^ part))
    }

    fn explain(&self, stop: &Stop) -> String {
        let (plan, limits) = (&self.system.cx.plan, self.system.cx.guard.limits);
        let place = |words, part: Option<Part>| {
            part.map(|it| format!("; {words} {}", plan.path(it))).unwrap_or_default()
        };
        let reason = match stop {
            Stop::MaxEvents => {
                let busiest =
                    plan.components().max_by_key(|&it| self.system.activity(self.now, it));
                let place = place("the busiest part is", busiest);
                format!("the run passed {} events (--max-events){place}", limits.max_events)
            }
            Stop::MaxLive(part) => {
                let (most, place) =
                    (limits.max_live, place("most are in", part.or_else(|| self.fullest())));
                format!("more than {most} items and copies were live at once (--max-live){place}")
            }
            Stop::Memory(part) => {
                let (most, place) = (
                    self.system.cx.guard.memory(),
                    place("most is for", part.or_else(|| self.fullest())),
                );
                let twice = 2 * limits.max_live.max(Limits::default().max_live);
                format!(
                    "the run needed more than {most} of memory (--max-live {twice} allows twice that){place}"
                )
            }
            Stop::Other(reason) => reason.clone(),
        };
        format!("at {}, {reason}", Span(self.now.0))
    }

    fn fullest(&self) -> Option<Part> {
        let System { cx, clients, broker, shared, .. } = self.system;
        let mut held: Map<Part, u64> = Map::default();
        held.extend(cx.plan.queues.ids().map(|id| (Part::Queue(id), broker.family(id).load())));
        held.extend(cx.plan.tables.ids().map(|id| (Part::Table(id), shared[id].entries())));
        for (_, call) in clients.open_calls().filter(|(_, it)| it.status() != Status::Waiting) {
            *held.entry(Part::Route(call.route())).or_default() += 1;
        }
        held.into_iter().max_by_key(|&(_, count)| count).map(|(part, _)| part)
    }

    fn warnings(&self) -> Vec<String> {
        let (plan, mut warnings) = (&self.system.cx.plan, self.deadlock_warnings());
        warnings.extend(self.system.control.warnings());
        for &id in self.observer.blind.borrow().keys() {
            let path = plan.path(Part::Meter(id));
            warnings.push(format!("the usage of {path} was null at times, and went unbilled"));
        }
        if !self.system.cx.is_stopped() {
            warnings.extend(plan.triggers.ids().filter_map(|id| self.idle_trigger_warning(id)));
            warnings.extend(plan.queues.ids().filter_map(|id| self.growth_warning(id)));
        }
        warnings.extend(self.extrapolation_warning());
        warnings
    }

    /// A longer run has a higher peak by chance alone, so only a clear excess counts.
    fn extrapolation_warning(&self) -> Option<String> {
        let plan = &self.system.cx.plan;
        let excess = |(id, spec): (WorkerId, &Worker)| {
            let seen = spec.concurrency_seen.filter(|_| spec.concurrency == UNLIMITED)? as f64;
            let (path, peak) = (plan.path(Part::Worker(id)), self.system.compute[id].busy_peak());
            let [had, saw] = [peak as f64, seen].map(format::count);
            (peak as f64 > 1.5 * seen + 4.0).then(|| format!("{path} ({had} against {saw})"))
        };
        let workers = Vec::from_iter(plan.workers.entries().filter_map(excess)).join(", ");
        (!workers.is_empty()).then(|| {
            format!(
                "far more ran at once than was ever seen, so a real limit may come first: {workers}"
            )
        })
    }

    fn idle_trigger_warning(&self, id: TriggerId) -> Option<String> {
        let (plan, trigger) = (&self.system.cx.plan, &self.system.control[id]);
        let it = trigger.spec();
        let acts =
            !it.changes.is_empty() || it.actions().iter().any(|(_, parts)| !parts.is_empty());
        let reason = match (trigger.began().count, it.origin) {
            _ if !it.enabled || !plan.triggers[id].enabled => return None,
            (0, Origin::Rule) => "it never fired",
            (0, _) => "it never began within the run",
            _ if !acts && it.origin == Origin::Rule || self.hits(id) > 0 => return None,
            _ => "it changed nothing that any work met",
        };
        Some(format!("{} had no effect: {reason}", plan.path(Part::Trigger(id))))
    }

    /// Growth counts if it is more than a queue's chance wandering would explain.
    fn growth_warning(&self, id: QueueId) -> Option<String> {
        let (queue, trends) = (self.system.broker.family(id), &self.observer.trends);
        let grew = |(depth, sends): (u64, u64)| {
            queue.depth().saturating_sub(depth) > 5.max(2 * (queue.sends() - sends).isqrt())
        };
        let is_growing =
            queue.depth() > trends.last()?[id].0 && trends.iter().any(|it| grew(it[id]));
        is_growing.then(|| {
            let (path, depth) =
                (self.system.cx.plan.path(Part::Queue(id)), format::count(queue.depth() as f64));
            format!("the backlog of {path} was still growing at the end, with {depth} waiting")
        })
    }

    fn timeline(&self) -> Vec<Moment> {
        let System { cx, clients, broker, compute, shared, control, .. } = self.system;
        let plan = &cx.plan;
        let parts = (plan.triggers.ids().map(|id| (Part::Trigger(id), control[id].moments())))
            .chain(plan.routes.ids().map(|id| (Part::Route(id), clients[id].moments())))
            .chain(plan.resources.ids().map(|id| (Part::Resource(id), shared[id].moments())))
            .chain(plan.hosts.ids().map(|id| (Part::Host(id), shared[id].moments())))
            .chain(plan.workers.ids().map(|id| (Part::Worker(id), compute[id].moments())))
            .chain(plan.supervisors.ids().map(|id| (Part::Supervisor(id), shared[id].moments())))
            .chain(plan.queues.ids().map(|id| (Part::Queue(id), broker.family(id).moments())))
            .chain(
                plan.queues.ids().filter_map(|id| {
                    Some((Part::Queue(id), clients.balancer(id)?.moments().into()))
                }),
            )
            .chain(plan.hosts.ids().map(|id| (Part::Host(id), vec![compute.host_moments(id)])))
            .chain(plan.webhooks.ids().map(|id| (Part::Webhook(id), broker[id].moments())));
        let mut moments = Vec::new();
        for (part, kinds) in parts {
            for (kind, Occurrences { count, first, last }) in
                kinds.into_iter().filter(|it| it.1.count > 0)
            {
                moments.push(Moment { kind, component: plan.path(part), first, last, count });
            }
        }
        moments.sort_by_key(|moment| moment.first);
        moments
    }
}

//! The present value of any metric, in seconds, bytes and dollars. Reading changes no result.

use std::sync::Arc;

use crate::engine::flow::{Account, Death};
use crate::engine::{Engine, Fate};
use crate::metric::*;
use crate::model::gauge::Peak;
use crate::model::ledger::{Cover, Tally};
use crate::plan::{Direction, Verb};
use crate::units::*;

fn count(count: u64) -> Option<f64> {
    Some(count as f64)
}

impl Engine<'_> {
    pub(super) fn read(&mut self, cover: Cover, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Items(source, stat) => self.read_items(cover, source, stat),
            Metric::Run(stat) => self.read_run(stat),
            Metric::Queue(id, stat) => self.read_queue(id, stat),
            Metric::Topic(id, TopicStat::Sends) => count(self.topics[id].sends),
            Metric::Worker(id, stat) => self.read_worker(id, stat),
            Metric::WorkerErrors(id, code) => {
                count(self.workers[id].counts.errors.get(&code).copied().unwrap_or(0))
            }
            Metric::Step(id, stat) => self.read_step(id, stat),
            Metric::Supervisor(id, SupervisorStat::Restarts) => {
                count(self.supervisors[id].group.deaths())
            }
            Metric::Host(id, HostStat::Kills) => count(self.hosts[id].group.deaths()),
            Metric::Host(id, HostStat::Memory) => count(self.memory_level(Account::Host(id)).0),
            Metric::Host(_, HostStat::MemoryMax) => self.read_peak(metric),
            Metric::Host(id, HostStat::BlockedTime) => {
                Some(self.hosts[id].blocked_time.area(self.now))
            }
            Metric::Link(id, stat) => self.read_link(id, stat),
            Metric::Resource(id, stat) => self.read_resource(id, stat),
            Metric::Table(id, stat) => self.read_table(id, stat),
            Metric::Webhook(id, stat) => self.read_webhook(id, stat),
            Metric::Meter(id, stat) => Some(self.bill(id, stat).as_dollars()),
            Metric::Trigger(id, TriggerStat::Fired) => count(self.triggers[id].began.count),
            Metric::Trigger(id, TriggerStat::Hits) => count(self.hits(id)),
            Metric::Trigger(id, TriggerStat::First) => {
                let began = self.triggers[id].began;
                (began.count > 0).then(|| began.first.as_seconds())
            }
            Metric::Probe(id) => self.read_probe(self.control.observer.probe(cover, id)),
            Metric::Custom(id) => {
                Arc::clone(&self.plan).custom[id].formula.value(&mut |&it| self.read(cover, it))
            }
        }
    }

    fn read_items(
        &mut self,
        cover: Cover,
        source: Option<SourceId>,
        stat: ItemStat,
    ) -> Option<f64> {
        let sum =
            |of: &dyn Fn(&Tally) -> u64| count(self.ledger.tallies(cover, source).map(of).sum());
        let fated = |fate| sum(&|tally| tally.count(fate));
        let routes =
            || self.ledger.sources(source).map(|id| &self.routes[self.sources[id].spec.route]);
        match stat {
            ItemStat::Offered => sum(&|tally| tally.offered),
            ItemStat::Completed => fated(Fate::Completed),
            ItemStat::Failed => fated(Fate::Failed),
            ItemStat::Lost => {
                sum(&|tally| Fate::LOSSES.iter().map(|&fate| tally.count(fate)).sum())
            }
            ItemStat::LostCrash => fated(Fate::LostCrash),
            ItemStat::LostOverflow => fated(Fate::LostOverflow),
            ItemStat::LostExpiry => fated(Fate::LostExpiry),
            ItemStat::LostPurge => fated(Fate::LostPurge),
            ItemStat::LostRefused => fated(Fate::LostRefused),
            ItemStat::LostWebhook => fated(Fate::LostWebhook),
            ItemStat::LostDiscarded => fated(Fate::LostDiscarded),
            ItemStat::DeadLettered => fated(Fate::DeadLettered),
            ItemStat::Pending => fated(Fate::Pending),
            ItemStat::PendingMax => count(self.ledger.pending_peak(cover, source).0.overall()),
            ItemStat::DuplicatesSpared => sum(&|tally| tally.spared),
            ItemStat::PendingOldest => self.oldest_pending(cover, source).map(Span::as_seconds),
            ItemStat::Duplicates => sum(&|tally| tally.duplicates),
            ItemStat::OutOfOrder => sum(&|tally| tally.out_of_order),
            ItemStat::Attempts => count(routes().map(|route| route.attempts).sum()),
            ItemStat::Timeouts => count(routes().map(|route| route.timeouts.count).sum()),
            ItemStat::Throughput => self.read_mean(cover, Metric::Items(source, stat)),
            _ => {
                let (timing, thousandths) = stat.timing().expect("the rest are times");
                self.ledger.times(cover, source, timing).statistic(thousandths)
            }
        }
    }

    fn oldest_pending(&mut self, cover: Cover, source: Option<SourceId>) -> Option<Span> {
        let born = match self.control.oldest.as_ref().filter(|_| cover == Cover::Measured) {
            Some(oldest) => self.ledger.sources(source).map(|id| oldest[id]).min()?,
            None => self.ledger.oldest_pending(cover, source),
        };
        (born != Time::NEVER).then(|| self.now - born)
    }

    fn read_run(&mut self, stat: RunStat) -> Option<f64> {
        match stat {
            RunStat::Cost => self.total_bill(false).map(Money::as_dollars),
            RunStat::CostUnpadded => self.total_bill(true).map(Money::as_dollars),
            RunStat::CostProjected => self.projected_bill().map(Money::as_dollars),
            RunStat::Deadlocked => count(self.deadlocked().len() as u64),
            RunStat::TimeToDetect => self.control.time_to_detect.map(Span::as_seconds),
            RunStat::TimeToRecover => self.time_to_recover().map(Span::as_seconds),
            RunStat::Elapsed => Some(self.now.as_seconds()),
        }
    }

    fn read_queue(&mut self, id: QueueId, stat: QueueStat) -> Option<f64> {
        let queue = &self.queues[id];
        let counts = &queue.counts;
        count(match stat {
            QueueStat::Sends => counts.sends,
            QueueStat::Rejected => counts.rejected,
            QueueStat::Deliveries => counts.deliveries,
            QueueStat::Redeliveries => counts.redeliveries,
            QueueStat::Acks => counts.acks,
            QueueStat::Dropped => counts.dropped,
            QueueStat::Expired => counts.expired.count,
            QueueStat::Lost => counts.lost,
            QueueStat::DeadLettered => counts.dead_lettered.count,
            QueueStat::LeasesExpired => counts.leases_expired.count,
            QueueStat::EmptyPolls => {
                let polls = queue.consumers.iter().map(|&it| &self.workers[it].polls);
                counts.empty_polls + polls.map(|it| it.unbanked(self.now)).sum::<u64>()
            }
            QueueStat::Depth => queue.depth.level(),
            QueueStat::InFlight => queue.in_flight,
            QueueStat::Bytes => return Some(queue.bytes as f64),
            QueueStat::DepthMax => return self.read_peak(Metric::Queue(id, stat)),
            QueueStat::DepthMean => return self.read_mean(Cover::All, Metric::Queue(id, stat)),
            QueueStat::Age => {
                return Some((self.now - queue.backlog.oldest().unwrap_or(self.now)).as_seconds());
            }
        })
    }

    fn read_worker(&mut self, id: WorkerId, stat: WorkerStat) -> Option<f64> {
        let worker = &self.workers[id];
        let counts = &worker.counts;
        count(match stat {
            WorkerStat::Runs => counts.runs,
            WorkerStat::Finished => counts.finished,
            WorkerStat::Errors => counts.errors.values().sum(),
            WorkerStat::Duplicates => counts.duplicates,
            WorkerStat::Wasted => counts.wasted,
            WorkerStat::Kills => worker.kills(),
            WorkerStat::MemoryKills => counts.deaths[Death::OutOfMemory as usize].count,
            WorkerStat::Replicas => worker.asked_for(),
            WorkerStat::ReplicasUp => worker.up,
            WorkerStat::Busy => counts.busy.level(),
            WorkerStat::Memory => Some(worker.spec.memory).filter(|&it| it != Bytes::UNLIMITED)?.0,
            WorkerStat::ReplicaTime => return Some(counts.provisioned.area(self.now)),
            WorkerStat::BusyTime => return Some(counts.busy.area(self.now)),
            WorkerStat::Utilization => return self.read_mean(Cover::All, Metric::Worker(id, stat)),
            WorkerStat::ReplicasMax | WorkerStat::MemoryMax => {
                return self.read_peak(Metric::Worker(id, stat));
            }
        })
    }

    fn read_step(&self, id: StepId, stat: StepStat) -> Option<f64> {
        let spec = &self.steps[id].spec;
        // A step that a late mitigation replaces is followed by its namesake.
        let namesakes = self
            .steps
            .iter()
            .skip(id.index())
            .take_while(|it| (it.spec.worker, &it.spec.name) == (spec.worker, &spec.name));
        let counts = namesakes.map(|step| {
            let route = matches!(step.spec.verb, Verb::Send | Verb::Call)
                .then(|| &self.routes[step.spec.route]);
            match stat {
                StepStat::Runs => step.runs,
                StepStat::Errors => step.errors,
                StepStat::Attempts => route.map_or(0, |route| route.attempts),
                StepStat::Timeouts => route.map_or(0, |route| route.timeouts.count),
            }
        });
        count(counts.sum())
    }

    fn read_link(&self, id: LinkId, stat: LinkStat) -> Option<f64> {
        let moved = |direction: Direction| self.links[id].pipes[direction as usize].moved(self.now);
        count(match stat {
            LinkStat::Bytes => (moved(Direction::In) + moved(Direction::Out)).0,
            LinkStat::BytesIn => moved(Direction::In).0,
            LinkStat::BytesOut => moved(Direction::Out).0,
            LinkStat::Transfers => self.links[id].transfers,
        })
    }

    fn read_resource(&mut self, id: ResourceId, stat: ResourceStat) -> Option<f64> {
        let resource = &self.resources[id];
        count(match stat {
            ResourceStat::Acquired => resource.acquired,
            ResourceStat::Timeouts => resource.timeouts.count,
            ResourceStat::InUse => resource.in_use,
            ResourceStat::Waiting => resource.waiting,
            ResourceStat::InUseMax | ResourceStat::WaitingMax => {
                return self.read_peak(Metric::Resource(id, stat));
            }
        })
    }

    fn read_table(&self, id: TableId, stat: TableStat) -> Option<f64> {
        let table = &self.tables[id];
        count(match stat {
            TableStat::Reads => table.reads,
            TableStat::Writes => table.writes,
            TableStat::Deletes => table.deletes,
            TableStat::Hits => table.hits,
            TableStat::Misses => table.reads - table.hits,
            TableStat::Entries => table.rows.entries(),
            TableStat::Bytes => return Some(table.rows.bytes() as f64),
        })
    }

    fn read_webhook(&mut self, id: WebhookId, stat: WebhookStat) -> Option<f64> {
        let webhook = &self.webhooks[id];
        count(match stat {
            WebhookStat::Events => webhook.events,
            WebhookStat::Deliveries => webhook.deliveries,
            WebhookStat::Redundant => webhook.redundant,
            WebhookStat::Attempts => self.routes[webhook.spec.route].attempts,
            WebhookStat::Failed => webhook.failed,
            WebhookStat::Subscribes => webhook.subscribes,
            WebhookStat::Unsubscribes => webhook.unsubscribes,
            WebhookStat::Subscriptions => webhook.subscriptions.total(),
            WebhookStat::Disabled => webhook.disabled.count,
            WebhookStat::SubscriptionsMax => return self.read_peak(Metric::Webhook(id, stat)),
        })
    }

    fn read_mean(&mut self, cover: Cover, metric: Metric) -> Option<f64> {
        self.ratio(cover, metric)
            .filter(|&(_, below)| below > 0.0)
            .map(|(above, below)| above / below)
    }

    /// The two totals of a [`Shape::Mean`].
    pub(super) fn ratio(&mut self, cover: Cover, metric: Metric) -> Option<(f64, f64)> {
        let now = self.now;
        match metric {
            Metric::Items(source, _) => {
                let span = match cover {
                    Cover::Measured => now.min(self.plan.measured.end) - self.plan.measured.start,
                    Cover::All => now - Time::ZERO,
                };
                Some((self.read_items(cover, source, ItemStat::Completed)?, span.as_seconds()))
            }
            Metric::Queue(id, _) => Some((self.queues[id].depth.area(now), now.as_seconds())),
            Metric::Worker(id, _) => {
                let counts = &self.workers[id].counts;
                Some((
                    counts.limited_busy_time(now),
                    counts.slots.area(now) + counts.surplus.area(now),
                ))
            }
            _ => None,
        }
    }

    fn read_peak(&mut self, metric: Metric) -> Option<f64> {
        // Only a transfer makes memory grow unnoticed.
        if let Metric::Worker(id, WorkerStat::MemoryMax) = metric {
            let worker = &self.workers[id];
            let replicas = if self.transfers.is_empty() { &[][..] } else { &worker.replicas };
            let growing = replicas.iter().filter(|&&it| self.replicas[it].memory.is_growing());
            let levels = growing.map(|&it| self.memory_level(Account::Replica(it)).0);
            return count(levels.fold(worker.counts.memory_peak.overall(), u64::max));
        }
        let (peak, level) = self.peak(Cover::All, metric);
        count(peak.overall().max(level))
    }

    /// The record of a [`Shape::Peak`], and its present level.
    pub(super) fn peak(&mut self, cover: Cover, metric: Metric) -> (&mut Peak, u64) {
        match metric {
            Metric::Items(source, _) => self.ledger.pending_peak(cover, source),
            Metric::Queue(id, _) => {
                let queue = &mut self.queues[id];
                (&mut queue.peak, queue.depth.level())
            }
            Metric::Worker(id, WorkerStat::MemoryMax) => {
                let levels = self.workers[id]
                    .replicas
                    .iter()
                    .map(|&it| self.memory_level(Account::Replica(it)));
                let level = levels.max().unwrap_or_default();
                (&mut self.workers[id].counts.memory_peak, level.0)
            }
            Metric::Worker(id, _) => {
                let worker = &mut self.workers[id];
                (&mut worker.counts.replicas_peak, worker.wanted)
            }
            Metric::Host(id, _) => {
                let level = self.memory_level(Account::Host(id));
                (&mut self.hosts[id].memory_peak, level.0)
            }
            Metric::Resource(id, stat) => {
                let resource = &mut self.resources[id];
                match stat {
                    ResourceStat::InUseMax => (&mut resource.in_use_peak, resource.in_use),
                    _ => (&mut resource.waiting_peak, resource.waiting),
                }
            }
            Metric::Webhook(id, _) => {
                let webhook = &mut self.webhooks[id];
                (&mut webhook.peak, webhook.subscriptions.total())
            }
            _ => unreachable!("{metric:?} is not a peak"),
        }
    }
}

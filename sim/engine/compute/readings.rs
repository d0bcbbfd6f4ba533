//! What a worker has counted, and the check that its counts agree with its replicas.

use super::{Compute, Life, TaskKind, Wait, Worker};
use crate::engine::context::Context;
use crate::engine::effect::Effect;
use crate::engine::protocol::{Death, Delivery, ReplicaId};
use crate::kernel::Map;
use crate::metric::{MomentKind, WorkerStat};
use crate::model::gauge::{Gauge, Occurrences, Peak};
use crate::plan::Part;
use crate::units::*;

#[derive(Default)]
#[repr(C)] // The busiest fields come first.
pub(super) struct Counts {
    pub runs: u64,
    pub finished: u64,
    pub busy: Gauge,
    errors: Map<Code, u64>,
    duplicates: u64,
    wasted: u64,
    pub timed_out: Occurrences,
    /// By [`Death`].
    pub deaths: [Occurrences; 3],
    /// Replicas that are not retired.
    pub provisioned: Gauge,
    /// The slots of the replicas that are up, unless those are unlimited.
    slots: Gauge,
    /// Slots that have been taken away, and are still finishing their runs.
    pub surplus: Gauge,
    /// The integral of `busy` while slots were unlimited, and its value when they last became so.
    unlimited_busy: i128,
    unlimited_from: Option<i128>,
    pub replicas_peak: Peak,
    /// Added to its queue's activity, this gives the work that has come to the worker.
    pub activity: u64,
}

impl Counts {
    /// `None` if they are unlimited.
    pub fn set_slots(&mut self, now: Time, slots: Option<u64>) {
        let busy = self.busy.integral(now);
        self.unlimited_busy += self.unlimited_from.map_or(0, |from| busy - from);
        self.unlimited_from = slots.is_none().then_some(busy);
        self.slots.set(now, slots.unwrap_or(0));
    }
}

impl Worker {
    #[inline(always)]
    pub fn note_finished(&mut self) {
        self.counts.finished += 1;
    }

    pub fn note_error(&mut self, code: Code) {
        *self.counts.errors.entry(code).or_default() += 1;
    }

    #[inline(always)]
    pub fn note_needless(&mut self, is_wasted: bool, is_duplicate: bool) {
        self.counts.wasted += u64::from(is_wasted);
        self.counts.duplicates += u64::from(is_duplicate);
    }

    pub fn busy(&self) -> u64 {
        self.counts.busy.level()
    }

    pub fn kills(&self) -> u64 {
        self.counts.deaths.iter().map(|deaths| deaths.count).sum()
    }

    pub fn duplicates(&self) -> u64 {
        self.counts.duplicates
    }

    pub fn errors(&self, code: Code) -> u64 {
        self.counts.errors.get(&code).copied().unwrap_or(0)
    }

    /// All the work that has come to it, given all that has come to its queue.
    pub fn activity(&self, now: Time, of_queue: u64) -> u64 {
        of_queue.wrapping_add(self.counts.activity).saturating_add(self.polls.empty(now))
    }

    /// Its replicas' accounts have its `memory_peak`.
    pub fn read(
        &self,
        now: Time,
        stat: WorkerStat,
        memory_peak: impl FnOnce() -> u64,
    ) -> Option<f64> {
        let counts = &self.counts;
        let count = match stat {
            WorkerStat::Runs => counts.runs,
            WorkerStat::Finished => counts.finished,
            WorkerStat::Errors => counts.errors.values().sum(),
            WorkerStat::Duplicates => counts.duplicates,
            WorkerStat::Wasted => counts.wasted,
            WorkerStat::Kills => self.kills(),
            WorkerStat::MemoryKills => counts.deaths[Death::OutOfMemory as usize].count,
            WorkerStat::Replicas => self.asked_for(),
            WorkerStat::ReplicasMax => counts.replicas_peak.overall(),
            WorkerStat::ReplicasUp => self.up,
            WorkerStat::Busy => self.busy(),
            WorkerStat::Memory => Some(self.spec.memory).filter(|&it| it != Bytes::UNLIMITED)?.0,
            WorkerStat::MemoryMax => memory_peak(),
            WorkerStat::ReplicaTime => return Some(counts.provisioned.area(now)),
            WorkerStat::BusyTime => return Some(counts.busy.area(now)),
            WorkerStat::Utilization => {
                let (used, all) = self.slot_time(now);
                return (all > 0.0).then(|| used / all);
            }
        };
        Some(count as f64)
    }

    /// In use and in all, in seconds, while its slots were limited.
    pub fn slot_time(&self, now: Time) -> (f64, f64) {
        let counts = &self.counts;
        let busy = counts.unlimited_from.unwrap_or_else(|| counts.busy.integral(now));
        (
            (busy - counts.unlimited_busy) as f64 / 1e9,
            counts.slots.area(now) + counts.surplus.area(now),
        )
    }

    pub fn replicas_peak(&self) -> (&Peak, u64) {
        (&self.counts.replicas_peak, self.wanted)
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        use MomentKind::*;
        let deaths = [OutOfMemory, Crashed, Killed].into_iter().zip(self.counts.deaths);
        deaths.chain([(TimedOut, self.counts.timed_out)]).collect()
    }
}

impl Compute {
    /// The deliveries that runs are serving, and those that are kept for a restart.
    pub fn started_deliveries(&self) -> impl Iterator<Item = &Delivery> {
        let running = self.tasks().filter(|it| it.1.kind == TaskKind::Run).map(|it| it.2);
        running.chain(self.replicas.iter().flat_map(|it| &it.reserved))
    }

    /// The deliveries that replicas hold and no task serves.
    pub fn idle_deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.replicas.iter().flat_map(|it| it.prefetched.iter().chain(&it.reserved))
    }

    pub fn check_worker(&self, cx: &Context, id: WorkerId) {
        let (worker, path) = (&self.workers[id], || cx.plan.path(Part::Worker(id)));
        let replicas = || worker.replicas.iter().map(|&it| &self.replicas[it]);
        let count =
            |lives: &[Life]| replicas().filter(|it| lives.contains(&it.life)).count() as u64;
        assert_eq!(worker.up, count(&[Life::Up]), "replicas up in {}", path());
        assert_eq!(
            worker.alive,
            count(&[Life::Up, Life::Starting]),
            "replicas alive in {}",
            path()
        );
        let provisioned = count(&[Life::Up, Life::Starting, Life::Down]);
        assert_eq!(
            worker.counts.provisioned.level(),
            provisioned,
            "replicas paid for in {}",
            path()
        );
        let serving = replicas().filter(|it| it.life != Life::Retired && !it.is_draining);
        assert_eq!(worker.wanted, serving.count() as u64, "replicas in service in {}", path());
        assert_eq!(
            worker.busy(),
            replicas().map(|it| it.running).sum::<u64>(),
            "runs in {}",
            path()
        );
    }

    /// Queues have `parked` deliveries for it, and its own `is_offering` a copy or not.
    pub fn check_replica(&self, cx: &Context, id: ReplicaId, parked: usize, is_offering: bool) {
        let replica = &self.replicas[id];
        let (worker, path) =
            (&self.workers[replica.worker], || cx.plan.path(Part::Worker(replica.worker)));
        let tasks = || self.tasks_on(id).map(|task| &self.tasks[task]);
        let running = tasks().filter(|task| task.kind == TaskKind::Run).count();
        let held = (running + replica.prefetched.len() + parked) as u64;
        assert_eq!(
            (replica.held, replica.running),
            (held, running as u64),
            "deliveries in {}",
            path()
        );
        assert_eq!(replica.is_polling, held < replica.poll_room, "the pollers of {}", path());
        assert_eq!(replica.surplus, replica.running.saturating_sub(worker.spec.concurrency));
        assert!(!replica.has_prefetched() || replica.running >= replica.width, "{} idles", path());
        if is_offering {
            assert!(!replica.has_room(), "a copy waits while there is room in {}", path());
            let is_free = replica.width > 0 && !replica.is_draining && held == 0;
            let will_poll = cx.calendar.due(&worker.poll_timer) != Time::NEVER;
            assert!(
                !is_free || will_poll,
                "a copy waits for a poll that never comes in {}",
                path()
            );
        }
        match replica.life {
            Life::Down => {
                let is_held_down = worker.effects.has_on(Effect::Down, replica.index.into());
                assert!(is_held_down || replica.restart_at > cx.now, "{} never restarts", path());
            }
            Life::Retired => {
                assert!(replica.reserved.is_empty(), "{} retired with an item", path())
            }
            Life::Starting | Life::Up => {
                assert!(!replica.has_drained(), "{} drains for ever", path())
            }
        }
        for task in tasks() {
            let is_due = cx.task_timers.due(&task.timer) != Time::NEVER;
            let is_timed = matches!(task.wait, Wait::Work | Wait::Failing(_) | Wait::Latency(_));
            assert_eq!(is_due, is_timed, "the timer of a task in {}", path());
            let is_halted = matches!(task.wait, Wait::Start | Wait::Frozen(..) | Wait::Done(_));
            assert!(!is_halted || replica.is_frozen(), "a task hangs in {}", path());
        }
    }
}

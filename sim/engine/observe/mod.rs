//! Metrics, meters, recovery, deadlock and the audit. It is lent the system only to read.
//!
//! The flow of items does nothing for a window, a sample or a series: each is the difference
//! between two readings, taken at fixed times.

mod audit;
mod billing;
mod check;
mod conditions;
mod deadlock;
mod finish;
mod inputs;
mod lookout;
mod read;
mod recovery;
mod track;
mod window;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub use check::check;
pub use lookout::Lookout;
pub use read::View;
use recovery::Recovery;
use track::Tracked;
use window::Windows;

use super::{Options, System};
use crate::kernel::Map;
use crate::model::meter::Meter;
use crate::model::usage::Term;
use crate::units::*;

/// Meters come first, so that a window which ends with a period sees its bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    Meter(MeterId),
    Probe(ProbeId),
    Series,
    Track(usize),
    Trend,
    Relapse,
}

#[derive(Clone, Default)]
pub struct Observer {
    schedule: BinaryHeap<Reverse<(Time, Reading)>>,
    meters: List<MeterId, Meter>,
    /// Meters whose usage was null.
    blind: RefCell<Map<MeterId, ()>>,
    windows: Windows,
    tracks: Vec<Tracked>,
    recovery: Recovery,
    /// Each queue's depth and sends, half way through the run and nine tenths of the way.
    trends: Vec<List<QueueId, (u64, u64)>>,
    /// Once the audit has found it: when each source's oldest measured, pending item was born.
    oldest: Option<List<SourceId, Time>>,
}

impl Observer {
    pub fn new(system: &System, options: &Options) -> Observer {
        let plan = &system.cx.plan;
        let meters = plan.meters.iter().cloned().map(Meter::new).collect();
        let mut observer =
            Observer { meters, windows: Windows::new(plan, options), ..Observer::default() };
        for id in plan.meters.ids().filter(|&id| plan.meters[id].enabled) {
            observer.add(observer.meters[id].next_tick(), Reading::Meter(id));
        }
        observer.add_tracks(system, &options.tracks);
        observer.schedule.extend(observer.windows.first_readings().map(Reverse));
        observer.add(Time::ZERO + plan.duration.scaled(0.5), Reading::Trend);
        observer.add(Time::ZERO + plan.duration.scaled(0.9), Reading::Trend);
        observer.read_meters(system, Term::rebase);
        observer
    }

    pub fn next_time(&self) -> Time {
        self.schedule.peek().map_or(Time::NEVER, |Reverse((time, _))| *time)
    }

    fn add(&mut self, at: Time, reading: Reading) {
        self.schedule.push(Reverse((at, reading)));
    }

    /// Takes the readings that are due. Nothing happens from now until `quiet_until`. Returns how
    /// many repeating windows it opened, which count as events.
    pub fn observe(
        &mut self,
        system: &System,
        quiet_until: Time,
        mut turned: impl FnMut(ProbeId),
    ) -> u64 {
        let (now, mut events) = (system.cx.now, 0);
        while self.next_time() <= now
            && let Some(Reverse((_, reading))) = self.schedule.pop()
        {
            let next = match reading {
                Reading::Meter(id) => {
                    self.read_meter(system, id, Term::accrue);
                    self.meters[id].tick(now);
                    Some(self.meters[id].next_tick())
                }
                Reading::Probe(id) => {
                    events += u64::from(self.windows.repeats(id));
                    turned(self.windows.original(id));
                    Some(self.turn_probe(system, id, quiet_until))
                }
                Reading::Series => Some(self.turn_series(system)),
                Reading::Track(id) => self.turn_track(system, id),
                Reading::Relapse => self.recovery.look_for_relapse(system),
                Reading::Trend => {
                    let queues = system.cx.plan.queues.ids().map(|id| system.broker.family(id));
                    self.trends.push(queues.map(|it| (it.depth(), it.sends())).collect());
                    None
                }
            };
            next.inspect(|&next| self.add(next, reading));
        }
        events
    }
}

//! Work that takes longer in a crowd, and not in turn, as it does when cores are shared.
//!
//! With `cores` cores and n runs at work, each goes at `cores / n` of its speed. The number of cores
//! is the one at which the work that a request needed no longer depends on how many arrived with it.

use std::collections::BTreeMap;

use super::Limits;
use crate::import::span::Micros;
use crate::import::stats::{Moments, median, quantile, sorted};
use crate::import::traffic::{OperationId, RequestId, Seen, ServiceId, Traffic};
use crate::units::{List, OrderBy};

/// Work must take this much longer in a large crowd than in a small one.
const LEAST_SLOWDOWN: f64 = 0.15;
/// In standard errors: a slowdown that is worth a look, and one that is believed.
const NOTABLE: f64 = 3.0;
const CONVINCING: f64 = 6.0;
/// If this many services slow down, and at least half of all, they share a host.
const FEWEST_ON_HOST: usize = 3;

/// The cores of each replica of one service, or those of a host that several share.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub services: Vec<ServiceId>,
    /// None if no number of cores explains the slowdown.
    pub cores: Option<f64>,
    /// The share by which work took longer in a large crowd.
    pub slowdown: f64,
    /// For each replica: the times at which the number at work changed, with the work done by then.
    clocks: BTreeMap<u32, Vec<(Micros, f64)>>,
}

impl Cpu {
    pub fn is_host(&self) -> bool {
        self.services.len() > 1
    }

    /// The work that a run on this replica would have done by some time, had it never paused.
    pub fn work_by(&self, replica: u32, time: Micros) -> Micros {
        let Some(clock) = self.clocks.get(&if self.is_host() { 0 } else { replica }) else {
            return time;
        };
        let next = clock.partition_point(|it| it.0 <= time);
        let (before, done) = clock[next.saturating_sub(1)];
        let speed = clock
            .get(next)
            .filter(|_| next > 0)
            .map_or(1.0, |it| (it.1 - done) / (it.0 - before) as f64);
        (done + speed * (time - before) as f64).round() as Micros
    }

    fn set_cores(&mut self, cores: f64, changes: &BTreeMap<u32, Vec<(Micros, i32)>>) {
        for (&replica, changes) in changes {
            let (mut last, mut done, mut working) = (changes[0].0, 0.0, 0);
            let clock = changes.iter().map(|&(time, change)| {
                done += (time - last) as f64 * (cores / f64::from(working)).min(1.0);
                (last, working) = (time, working + change);
                (time, done)
            });
            self.clocks.insert(replica, clock.collect());
        }
        self.cores = Some(cores);
    }
}

struct Search<'a> {
    traffic: &'a Traffic,
    limits: &'a Limits,
    /// For each request, its entry's position in `crowds`.
    entries: List<RequestId, Option<u32>>,
    /// For each entry, how many others arrived within a typical response time of it.
    crowds: Vec<Micros>,
}

pub fn find(traffic: &Traffic, limits: &Limits) -> Vec<Cpu> {
    let search = Search::new(traffic, limits);
    let traced =
        Vec::from_iter(traffic.services.ids().filter(|&it| traffic.services[it].is_traced));
    let is_slow = |&&service: &&ServiceId| search.slow(vec![service], NOTABLE).is_some();
    let slow = Vec::from_iter(traced.iter().filter(is_slow).map(|&it| vec![it]));
    let is_host = slow.len() >= FEWEST_ON_HOST && 2 * slow.len() >= traced.len();
    let groups = if is_host { vec![traced] } else { slow };
    groups
        .into_iter()
        .filter_map(|it| search.slow(it, CONVINCING))
        .map(|it| search.fit(it))
        .collect()
}

impl<'a> Search<'a> {
    fn new(traffic: &'a Traffic, limits: &'a Limits) -> Self {
        let all = Vec::from_iter(traffic.recordings.iter().flat_map(|it| &it.entries).copied());
        let times = Vec::from_iter(all.iter().map(|&it| traffic.requests[it].sent));
        let reach = median(all.iter().map(|&it| traffic.requests[it].response()));
        let until = |time| times.partition_point(|&it| it < time) as Micros;
        let crowds = times.iter().map(|it| until(it + reach) - until(it - reach)).collect();
        let mut entries: List<RequestId, _> = traffic.requests.iter().map(|_| None).collect();
        all.iter().zip(0..).for_each(|(&id, position)| entries[id] = Some(position));
        for (id, request) in traffic.requests.entries() {
            entries[id] = request.caller.get().map_or(entries[id], |it| entries[it]);
        }
        Search { traffic, limits, entries, crowds }
    }

    fn runs(&self, cpu: &Cpu) -> impl Iterator<Item = RequestId> {
        let runs = cpu.services.iter().flat_map(|&it| self.traffic.requests_to(it));
        runs.filter(|&it| self.traffic.requests[it].seen != Seen::Client)
    }

    /// The intervals in which a run waited for no call and no limit.
    fn at_work(&self, id: RequestId) -> impl Iterator<Item = (Micros, Micros)> + use<> {
        let (traffic, limits, run) = (self.traffic, self.limits, &self.traffic.requests[id]);
        let call = |&it: &RequestId| {
            (traffic.requests[it].sent - limits.waits[it].before, traffic.requests[it].returned)
        };
        let mut pauses = Vec::from_iter(traffic.calls.of(id).iter().map(call));
        pauses.extend(limits.sections_of(id).iter().map(|it| (it.asked, it.granted)));
        pauses.sort_unstable();
        let (mut free, end) = (run.start + limits.waits[id].inside, run.end);
        let gaps = pauses.into_iter().chain([(end, end)]).map(move |(start, over)| {
            let gap = (free, start.min(end));
            free = free.max(over);
            gap
        });
        gaps.filter(|it| it.0 < it.1)
    }

    /// Whether some of a run's own time is hidden in a wait, and so is only an estimate.
    fn is_guessed(&self, id: RequestId) -> bool {
        self.traffic.calls.of(id).iter().any(|&it| self.limits.waits[it].before > 0)
            || self.limits.sections_of(id).iter().any(|it| it.granted > it.asked)
    }

    /// By what share more work went into a request in a large crowd than in a small one, and how
    /// many standard errors that is.
    fn slowdown(&self, cpu: &Cpu) -> (f64, f64) {
        let (mut usual, mut works) = (BTreeMap::<OperationId, Moments>::new(), Vec::new());
        for id in self.runs(cpu).filter(|&it| !self.is_guessed(it)) {
            let (run, Some(entry)) = (&self.traffic.requests[id], self.entries[id]) else {
                continue;
            };
            let done =
                |(start, end)| cpu.work_by(run.replica, end) - cpu.work_by(run.replica, start);
            let work = self.at_work(id).map(done).sum::<Micros>() as f64;
            usual.entry(run.operation).or_default().add(work);
            works.push((entry, run.operation, work));
        }
        works.order_by_key(|it| it.0);
        let requests = || works.chunk_by(|a, b| a.0 == b.0);
        let crowds = sorted(requests().map(|it| self.crowds[it[0].0 as usize]));
        let crowd = Moments::of(crowds.iter().copied());
        let (mut products, mut totals) = (Moments::default(), Moments::default());
        for runs in requests() {
            let excess = runs.iter().map(|it| it.2 - usual[&it.1].mean).sum::<f64>();
            products.add(excess * (self.crowds[runs[0].0 as usize] as f64 - crowd.mean));
            totals.add(runs.iter().map(|it| it.2).sum());
        }
        let range = (quantile(&crowds, 0.95) - quantile(&crowds, 0.05)) as f64;
        let error = (products.variance() / products.count).sqrt();
        (products.mean / crowd.variance() * range / totals.mean, products.mean / error)
    }

    fn slow(&self, services: Vec<ServiceId>, errors: f64) -> Option<Cpu> {
        let cpu = Cpu { services, cores: None, slowdown: 0.0, clocks: BTreeMap::new() };
        let (slowdown, excess) = self.slowdown(&cpu);
        (slowdown > LEAST_SLOWDOWN && excess > errors).then_some(Cpu { slowdown, ..cpu })
    }

    fn fit(&self, mut cpu: Cpu) -> Cpu {
        let mut changes = BTreeMap::<u32, Vec<_>>::new();
        for id in self.runs(&cpu) {
            let replica = if cpu.is_host() { 0 } else { self.traffic.requests[id].replica };
            for (start, end) in self.at_work(id) {
                changes.entry(replica).or_default().extend([(start, 1), (end, -1)]);
            }
        }
        changes.values_mut().for_each(|it| it.sort_unstable());
        let mut slowdown_with = |cores: f64| {
            cpu.set_cores(cores, &changes);
            self.slowdown(&cpu)
        };
        let (slowdown, excess) = slowdown_with(1.0);
        if !self.limits.were_sought || excess > NOTABLE {
            return Cpu { cores: None, clocks: BTreeMap::new(), ..cpu };
        }
        let (mut low, mut high) = (1.0, if slowdown < 0.0 { 1024.0 } else { 1.0 });
        while high > 1.02 * low {
            let cores = f64::sqrt(low * high);
            *if slowdown_with(cores).0 > 0.0 { &mut high } else { &mut low } = cores;
        }
        // One core is by far the commonest, so it stands if it is near and not ruled out.
        let is_one = high < 1.5 && excess > -NOTABLE;
        cpu.set_cores(if is_one { 1.0 } else { (10.0 * high).round() / 10.0 }, &changes);
        cpu
    }
}
